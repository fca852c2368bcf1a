/* The front end of the talkers: its stages in their order, from sound or envelopes to features. */
#ifndef AAD_SPEECH_H
#define AAD_SPEECH_H

#include "biquads.h"
#include "fifo.h"
#include "gammatone.h"
#include "normalise.h"
#include "onsets.h"
#include "resample.h"

typedef struct {
    int talkers, features; /* of the output */
    bool has_gammatone, has_onsets;
    aad_gammatone gammatone;
    aad_resample resample;
    aad_onsets onsets;
    aad_biquads band_pass;
    aad_normalise normalise;
    float *row;
    aad_fifo output; /* Rows of [talkers][features], and then 1 if all the talkers are valid. */
} aad_speech;

void aad_speech_init(aad_speech *p, aad_setup *s, int talkers, int given_features);

/* Returns how many samples aad_speech_push can take now. */
int aad_speech_room(const aad_speech *p);

void aad_speech_push(aad_speech *p, const float *samples, int count);

#endif
