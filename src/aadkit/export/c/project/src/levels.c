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

/* Adds every `stride`th value to a talker's sums. */
static void add(aad_levels *l, int talker, const float *values, int count, int stride)
{
    const float first = l->firsts[talker];
    float sum = l->sums[talker], squares = l->squares[talker];
    for (int n = 0; n < count; n++) {
        const float away = aad_or_zero(values[n * stride]) - first;
        sum += away;
        squares += away * away;
    }
    l->sums[talker] = sum;
    l->squares[talker] = squares;
}

bool aad_levels_run(aad_levels *l, const float *samples, int count, float *levels)
{
    for (int k = 0; k < l->talkers; k++) {
        const float *own = samples + k * l->features;
        if (l->filled == 0)
            l->firsts[k] = aad_or_zero(own[0]);
        if (l->features == 1)
            add(l, k, own, count, l->talkers);
        else /* The order of the sum must not depend on the chunks. */
            for (int n = 0; n < count; n++)
                add(l, k, own + n * l->talkers * l->features, l->features, 1);
    }
    l->filled += count;
    if (l->filled < l->step)
        return false;
    for (int k = 0; k < l->talkers; k++) {
        levels[k] = level(l, k);
        l->sums[k] = l->squares[k] = 0.0f;
    }
    l->filled = 0;
    return true;
}
