/* Projects out a spatial pattern that keeps coming back far stronger than in training.
 *
 * The pattern is the running mean of the samples that are outliers by their Mahalanobis distance.
 */
#ifndef AAD_BLINKS_H
#define AAD_BLINKS_H

#include "mean.h"

typedef struct {
    bool enabled;
    int channels;
    const float *precision; /* [channels][channels] */
    float outlier;          /* times the usual distance */
    float excess;           /* times its power in training, at which a pattern is half removed */
    aad_mean usual, pattern;
    float *whitened, *scratch; /* [channels] */
} aad_blinks;

void aad_blinks_init(aad_blinks *b, aad_setup *s, int channels, const float *precision);

/* Cleans the next sample in place. */
void aad_blinks_run(aad_blinks *b, float *sample, bool valid);

#endif
