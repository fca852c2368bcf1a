/* Bad-channel interpolation, by the mean of a Gaussian given the good channels.
 *
 * With P the inverse covariance of the training EEG, the bad channels f solve
 * P[f, f] x[f] = -P[f, g] x[g]. The Cholesky factor of P[f, f] is kept until f changes.
 */
#ifndef AAD_INTERPOLATE_H
#define AAD_INTERPOLATE_H

#include "setup.h"

typedef struct {
    int channels;
    const float *precision; /* [channels][channels] */
    int lost_count;
    int32_t *lost;   /* [channels], of which the first lost_count are the bad ones */
    float *factor;   /* The lower triangle, row by row. */
    float *solution; /* [channels] */
} aad_interpolate;

void aad_interpolate_init(aad_interpolate *p, aad_setup *s, int channels);

/* Replaces the channels for which `bad` is true, in place. If all are, they become 0. */
void aad_interpolate_run(aad_interpolate *p, float *sample, const int32_t *bad);

#endif
