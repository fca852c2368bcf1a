/* Divides by the running standard deviation, as the mean magnitude estimates it, and clips. */
#ifndef AAD_NORMALISE_H
#define AAD_NORMALISE_H

#include "mean.h"

typedef struct {
    bool enabled;
    bool pooled; /* Whether all the columns share one deviation. */
    int columns;
    float factor; /* from a mean magnitude to a standard deviation */
    float clip;   /* With 0 nothing is clipped. */
    aad_mean spread;
    float *sizes; /* [columns] */
} aad_normalise;

void aad_normalise_init(aad_normalise *n, aad_setup *s, int signals, int columns);

/* Scales the next row of one signal in place. */
void aad_normalise_run(aad_normalise *n, int signal, float *row, bool valid);

#endif
