#include "speech.h"

#include "numeric.h"

void aad_speech_init(aad_speech *p, aad_setup *s, int talkers, int given_features)
{
    int width = given_features;
    p->has_gammatone = aad_read_flag(s);
    if (p->has_gammatone) {
        aad_require(s, width == 1);
        aad_gammatone_init(&p->gammatone, s, talkers);
        width = p->gammatone.width;
    }
    aad_resample_init(&p->resample, s, talkers, width);
    p->has_onsets = aad_read_flag(s);
    if (p->has_onsets)
        width = aad_onsets_init(&p->onsets, s, talkers, width);
    p->talkers = talkers;
    p->features = width;
    aad_biquads_init(&p->band_pass, s, talkers * width);
    aad_normalise_init(&p->normalise, s, talkers, width);
    p->row = aad_reserve_floats(s, 1, talkers * width + 1);
    aad_fifo_init(&p->output, s, talkers * width + 1);
}

static void finish(aad_speech *p, const float *resampled)
{
    bool are_valid = true;
    for (int k = 0; k < p->talkers; k++) {
        const bool valid = aad_resample_is_valid(&p->resample, k);
        const float *own = resampled + k * p->resample.width;
        if (p->has_onsets)
            aad_onsets_run(&p->onsets, k, own, valid, p->row + k * p->features);
        else
            aad_copy(p->row + k * p->features, own, p->features);
        are_valid = are_valid && valid;
    }
    aad_biquads_run(&p->band_pass, p->row);
    for (int k = 0; k < p->talkers; k++) {
        const bool valid = aad_resample_is_valid(&p->resample, k);
        aad_normalise_run(&p->normalise, k, p->row + k * p->features, valid);
    }
    p->row[p->talkers * p->features] = are_valid;
    aad_fifo_put(&p->output, p->row);
}

int aad_speech_room(const aad_speech *p)
{
    if (aad_fifo_room(&p->output) < p->resample.most_outputs)
        return 0;
    return p->has_gammatone ? aad_gammatone_left_in_frame(&p->gammatone) : 1;
}

void aad_speech_push(aad_speech *p, const float *samples, int count)
{
    const float *envelopes =
        p->has_gammatone ? aad_gammatone_run(&p->gammatone, samples, count) : samples;
    if (!envelopes)
        return;
    aad_resample_push(&p->resample, envelopes, true);
    for (const float *resampled; (resampled = aad_resample_pull(&p->resample)) != NULL;)
        finish(p, resampled);
}
