#include "bad_channels.h"

#include "numeric.h"

enum { STEP, SWING, MEASURES };

void aad_bad_channels_init(aad_bad_channels *b, aad_setup *s, int channels)
{
    const int count = aad_read_int(s, 1, channels);
    b->channels = channels;
    b->count = count;
    b->judged = aad_read_indices(s, count, channels);
    b->still_samples = aad_read_int(s, 1, AAD_MOST_ROWS);
    b->faint = aad_read_float(s);
    b->noisy = aad_read_float(s);
    b->at_once = aad_read_float(s);
    b->quantile.denominator = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    b->quantile.numerator = aad_read_int(s, 0, (int)b->quantile.denominator);
    if (aad_read_flag(s)) {
        b->sizes = aad_read_floats(s, MEASURES, count);
        b->same_gain = aad_read_float(s);
        b->unit_count = aad_read_int(s, 1, AAD_MOST_COLUMNS);
        b->units = aad_read_floats(s, 1, b->unit_count);
        b->settled_samples = aad_read_int(s, 0, AAD_MOST_ROWS);
    }
    aad_biquads_init(&b->high_pass, s, count);
    aad_mean_init(&b->means, s, 1, MEASURES * count);
    b->instant = aad_reserve_floats(s, MEASURES, count);
    b->last = aad_reserve_floats(s, 1, count);
    b->order = aad_reserve_ints(s, MEASURES, count);
    b->still_for = aad_reserve_ints(s, 1, count);
    b->bad = aad_reserve_ints(s, 1, channels);
    if (!aad_has_memory(s))
        return;
    for (int i = 0; i < MEASURES * count; i++)
        b->order[i] = i % count;
    for (int c = 0; c < channels; c++)
        b->bad[c] = true;
}

/* Sets `instant`, and counts for how long some channel has been moving. */
static void measure(aad_bad_channels *b, const float *sample, bool valid)
{
    float *steps = b->instant, *swings = b->instant + b->count;
    bool moves = false;
    for (int i = 0; i < b->count; i++) {
        const float x = sample[b->judged[i]];
        steps[i] = b->high_pass.started ? fabsf(x - b->last[i]) : 0.0f;
        moves = moves || steps[i] > 0.0f;
        b->last[i] = swings[i] = x;
    }
    aad_biquads_run(&b->high_pass, swings);
    for (int i = 0; i < MEASURES * b->count; i++)
        b->instant[i] = fabsf(b->instant[i]) / (b->sizes ? b->sizes[i] : 1.0f);
    if (valid)
        b->moving_for = moves ? b->moving_for + (b->moving_for < b->settled_samples) : 0;
}

/* An insertion sort, which takes about one pass, since running means seldom change places. */
static void sort(int32_t *order, const float *values, int count)
{
    for (int i = 1; i < count; i++) {
        const int32_t channel = order[i];
        int place = i;
        for (; place > 0 && values[order[place - 1]] > values[channel]; place--)
            order[place] = order[place - 1];
        order[place] = channel;
    }
}

static int rank(const aad_bad_channels *b, int count, bool round_up)
{
    const aad_fraction q = b->quantile;
    return (int)((q.numerator * (count - 1) + (round_up ? q.denominator - 1 : 0)) / q.denominator);
}

static bool is_as_in_training(const aad_bad_channels *b, float amplitude)
{
    for (int i = 0; i < b->unit_count; i++) {
        const float gain = amplitude * b->units[i];
        if (gain * b->same_gain > 1.0f && gain < b->same_gain)
            return b->moving_for >= b->settled_samples;
    }
    return false;
}

/* Returns the running mean of a working electrode, even where most of them fail.
 *
 * If some moving channels are far smaller than the quantile, either they are faint or the rest are
 * noisy. The side that is as in training is believed, and where that does not tell, the majority.
 */
static float typical(aad_bad_channels *b, int which)
{
    const float *means = b->means.means + which * b->count, *steps = b->instant;
    int32_t *order = b->order + which * b->count;
    sort(order, means, b->count);
    if (!b->sizes)
        return means[order[rank(b, b->count, false)]];

    const float loud = means[order[rank(b, b->count, true)]];
    int moving = 0, smaller = 0;
    for (int i = 0; i < b->count; i++) {
        moving += steps[i] > 0.0f;
        smaller += steps[i] > 0.0f && b->noisy * means[i] < loud;
    }
    if (!smaller)
        return loud;

    float quiet = loud;
    for (int i = 0, left = rank(b, smaller, false); i < b->count && left >= 0; i++) {
        quiet = means[order[i]];
        left -= steps[order[i]] > 0.0f;
    }
    const bool is_familiar = is_as_in_training(b, quiet);
    if (is_familiar != is_as_in_training(b, loud))
        return is_familiar ? quiet : loud;
    return (is_familiar ? 2 * smaller > moving : 2 * smaller >= moving) ? quiet : loud;
}

static bool exceeds(const aad_bad_channels *b, const float *values, int i, const float *limits)
{
    return values[i] > limits[STEP] || values[b->count + i] > limits[SWING];
}

bool aad_bad_channels_run(aad_bad_channels *b, const float *sample, bool valid)
{
    float still = 0.0f;
    float limits[MEASURES] = {INFINITY, INFINITY}, jump_limits[MEASURES] = {INFINITY, INFINITY};
    measure(b, sample, valid);
    const float *means = aad_mean_update(&b->means, 0, b->instant, valid);
    for (int which = 0; which < MEASURES && b->noisy > 0.0f; which++) {
        const float usual = typical(b, which);
        if (which == STEP)
            still = b->faint * usual;
        if (usual > 0.0f) {
            limits[which] = b->noisy * usual;
            jump_limits[which] = b->at_once * limits[which];
        }
    }

    int failing = 0, jumping = 0;
    for (int i = 0; i < b->count; i++) {
        int32_t *run = b->still_for + i;
        *run = b->instant[i] <= still ? *run + (*run < b->still_samples) : 0;
        const bool fails = *run >= b->still_samples || exceeds(b, means, i, limits);
        b->bad[b->judged[i]] = fails;
        failing += fails;
        jumping += exceeds(b, b->instant, i, jump_limits);
    }

    /* A jump in a few channels is those electrodes' fault, and one in many is not. */
    const aad_fraction q = b->quantile;
    if (jumping && jumping * q.denominator <= b->count * (q.denominator - q.numerator))
        for (int i = 0; i < b->count; i++)
            b->bad[b->judged[i]] |= exceeds(b, b->instant, i, jump_limits);
    return valid && failing <= b->count / 2;
}
