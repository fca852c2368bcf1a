/* Re-referencing. Each channel loses a mean of some channels, such as all, or those of its side. */
#ifndef AAD_REFERENCE_H
#define AAD_REFERENCE_H

#include "setup.h"

enum { AAD_MOST_REFERENCES = 3 }; /* for the left, the right, and any channel between them */

typedef struct {
    int channels, count;
    const float *weights;  /* [count][channels] */
    const int32_t *chosen; /* [channels], the reference of each */
} aad_reference;

void aad_reference_init(aad_reference *r, aad_setup *s, int channels);
void aad_reference_run(const aad_reference *r, float *sample);

#endif
