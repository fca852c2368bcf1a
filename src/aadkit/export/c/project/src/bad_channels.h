/* Detects electrodes that are flat, at a rail or noisy, sample by sample.
 *
 * There are two measures. A channel's step is the size of its change since the last sample, and
 * its swing is its size after a high-pass. Each is divided by what it was for that channel in
 * training, and is then compared with the typical channel's running mean.
 */
#ifndef AAD_BAD_CHANNELS_H
#define AAD_BAD_CHANNELS_H

#include "biquads.h"
#include "mean.h"

typedef struct {
    int channels;
    int count;             /* of the channels that are judged; the others are always bad */
    const int32_t *judged; /* [count] */
    int still_samples;     /* after which a channel is flat */
    float faint;           /* The share of the typical step up to which a channel is still. */
    float noisy;           /* The ratio to the typical at which one fails; with 0, none does. */
    float at_once;         /* The factor on that limit for a single sample. */
    aad_fraction quantile; /* The rank among the channels that stands for a working one. */

    const float *sizes; /* [2][count], from training; null if the model does not know them */
    float same_gain;    /* The factor within which an amplitude is as it was in training. */
    int unit_count;
    const float *units;  /* Gains that are only another unit, such as volts for microvolts. */
    int settled_samples; /* of movement, after which amplitudes can tell the gain */

    aad_biquads high_pass;
    aad_mean means;     /* [2][count] */
    float *instant;     /* [2][count], the steps and then the swings */
    float *last;        /* [count] */
    int32_t *order;     /* [2][count], the channels by rising mean */
    int32_t *still_for; /* [count] */
    int moving_for;
    int32_t *bad; /* [channels], the output */
} aad_bad_channels;

void aad_bad_channels_init(aad_bad_channels *b, aad_setup *s, int channels);

/* Sets `bad` for the next sample. That stays valid if at least half of the electrodes work. */
bool aad_bad_channels_run(aad_bad_channels *b, const float *sample, bool valid);

#endif
