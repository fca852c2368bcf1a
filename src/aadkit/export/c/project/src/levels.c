#include "levels.h"

#include "numeric.h"

void aad_levels_init(aad_levels *l, aad_setup *s, int talkers, int features)
{
    l->talkers = talkers;
    l->features = features;
    l->step = aad_read_int(s, 1, AAD_MOST_ROWS);
    l->is_audio = aad_read_flag(s);
    l->exponent = aad_read_float(s);
    l->firsts = aad_reserve_floats(s, 1, talkers);
    l->sums = aad_reserve_floats(s, 1, talkers);
    l->squares = aad_reserve_floats(s, 1, talkers);
}

static float level(const aad_levels *l, int talker)
{
    const float count = (float)l->step * (float)l->features, mean = l->sums[talker] / count;
    if (!l->is_audio)
        return l->firsts[talker] + mean;
    const float variance = l->squares[talker] / count - mean * mean;
    return variance > 0.0f ? expf(0.5f * l->exponent * logf(variance)) : 0.0f;
}

bool aad_levels_run(aad_levels *l, const float *sample, float *levels)
{
    for (int k = 0; k < l->talkers; k++) {
        for (int f = 0; f < l->features; f++, sample++) {
            const float x = aad_is_missing(*sample) ? 0.0f : *sample;
            if (l->filled == 0 && f == 0)
                l->firsts[k] = x;
            const float away = x - l->firsts[k];
            l->sums[k] += away;
            l->squares[k] += away * away;
        }
    }
    if (++l->filled < l->step)
        return false;
    for (int k = 0; k < l->talkers; k++) {
        levels[k] = level(l, k);
        l->sums[k] = l->squares[k] = 0.0f;
    }
    l->filled = 0;
    return true;
}
