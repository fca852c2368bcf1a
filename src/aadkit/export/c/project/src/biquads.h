/* A cascade of second-order IIR sections, which starts in the steady state of its first row.
 *
 * They are in direct form I, where a high-pass takes a constant to 0 without a residue of rounding.
 */
#ifndef AAD_BIQUADS_H
#define AAD_BIQUADS_H

#include "setup.h"

typedef struct {
    int sections, columns;
    const float *coefficients; /* [sections][b0, b1, b2, a1, a2, gain at 0 Hz] */
    float *past;               /* [sections][columns][x1, x2, y1, y2] */
    bool started;
} aad_biquads;

void aad_biquads_init(aad_biquads *b, aad_setup *s, int columns);

/* Filters the next row in place. */
void aad_biquads_run(aad_biquads *b, float *row);

#endif
