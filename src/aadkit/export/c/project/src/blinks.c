#include "blinks.h"

#include "numeric.h"

void aad_blinks_init(aad_blinks *b, aad_setup *s, int channels, const float *precision)
{
    b->enabled = aad_read_flag(s);
    if (!b->enabled)
        return;
    b->channels = channels;
    b->precision = precision;
    b->outlier = aad_read_float(s);
    b->excess = aad_read_float(s);
    aad_mean_init(&b->usual, s, 1, 1);
    aad_mean_init(&b->pattern, s, 1, channels);
    b->whitened = aad_reserve_floats(s, 1, channels);
    b->scratch = aad_reserve_floats(s, 1, channels);
}

/* Sets `whitened` to P x, and returns x P x. */
static float squared_distance(aad_blinks *b, const float *x)
{
    for (int c = 0; c < b->channels; c++)
        b->whitened[c] = aad_dot(b->precision + c * b->channels, x, b->channels);
    return aad_max(aad_dot(b->whitened, x, b->channels), 0.0f);
}

/* Returns the sign of the first channel that lies furthest from the mean of all.
 *
 * Counting from channel 0 lets two channels tie exactly, so rounding does not choose between them.
 */
static float polarity(const float *x, int channels)
{
    float mean = 0.0f, furthest = 0.0f;
    for (int c = 0; c < channels; c++)
        mean += (x[c] - x[0]) / (float)channels;
    for (int c = 0; c < channels; c++) {
        const float away = (x[c] - x[0]) - mean;
        if (fabsf(away) > fabsf(furthest))
            furthest = away;
    }
    return aad_ratio(furthest, fabsf(furthest));
}

void aad_blinks_run(aad_blinks *b, float *sample, bool valid)
{
    if (!b->enabled)
        return;
    const int channels = b->channels;
    const float distance = sqrtf(squared_distance(b, sample));
    const float usual = *aad_mean_update(&b->usual, 0, &distance, valid);
    aad_fill(b->scratch, 0.0f, channels);
    if (distance > b->outlier * usual)
        aad_add_scaled(b->scratch, distance * polarity(sample, channels), sample, channels);
    const float *pattern = aad_mean_update(&b->pattern, 0, b->scratch, valid);

    /* With a the pattern, a (a P x) / (a P a + half^2) is subtracted. Those terms are fourth powers
     * of the EEG's unit, so both a and half are first brought to a size of at most 1. */
    float half = b->excess / (float)channels * usual * usual, size = half;
    for (int c = 0; c < channels; c++)
        size = aad_max(size, fabsf(pattern[c]));
    half = aad_ratio(half, size);
    for (int c = 0; c < channels; c++)
        b->scratch[c] = aad_ratio(pattern[c], size);
    const float power = squared_distance(b, b->scratch) + half * half;
    const float amount = aad_ratio(aad_dot(b->whitened, sample, channels), power);
    aad_add_scaled(sample, -amount, b->scratch, channels);
}
