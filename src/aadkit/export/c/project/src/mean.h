/* Exponentially weighted running means, without a bias at the start.
 *
 * The mean itself is kept, and not a sum over a weight. Those would both decay through a long gap,
 * and in float32 their ratio would be lost.
 */
#ifndef AAD_MEAN_H
#define AAD_MEAN_H

#include "setup.h"

typedef struct {
    float forget; /* The share of the past that is lost at each update. */
    int columns;
    float *weights; /* [signals] */
    float *means;   /* [signals][columns] */
} aad_mean;

void aad_mean_init(aad_mean *m, aad_setup *s, int signals, int columns);

/* Adds a row to one signal's means, and returns those. With a weight of 0 only time passes. */
const float *aad_mean_update(aad_mean *m, int signal, const float *row, float weight);

#endif
