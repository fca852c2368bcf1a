/* Picks the model's channels, and bridges their missing samples by sample-and-hold.
 *
 * After a short gap a channel returns to its true level. After a long one it goes on from where it
 * was held, so that a jump of its DC offset makes no filter ring.
 */
#ifndef AAD_GAPS_H
#define AAD_GAPS_H

#include "setup.h"

typedef struct {
    int channels;
    const int32_t *columns; /* [channels], in the caller's samples */
    int short_samples;
    bool starts_at_zero, started;
    float *held;            /* [channels], the output */
    float *anchors, *bases; /* [channels]; an input of `anchor` gives an output of `base` */
    float *inputs;          /* [channels], the last that was not missing */
    int32_t *ages;          /* [channels], the samples for which each has been missing */
    int32_t *swallowed;     /* [channels], the changes of the input since the output last moved */
} aad_gaps;

void aad_gaps_init(aad_gaps *g, aad_setup *s, int channels, int given_channels);

/* Takes a raw sample to `held`. It is valid unless most of the channels are missing. */
bool aad_gaps_run(aad_gaps *g, const float *sample);

#endif
