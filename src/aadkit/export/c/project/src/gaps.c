#include "gaps.h"

#include "numeric.h"

void aad_gaps_init(aad_gaps *g, aad_setup *s, int channels, int given_channels)
{
    g->channels = channels;
    g->columns = aad_read_indices(s, channels, given_channels);
    g->short_samples = aad_read_int(s, 0, AAD_MOST_ROWS);
    g->starts_at_zero = aad_read_flag(s);
    g->held = aad_reserve_floats(s, 1, channels);
    g->anchors = aad_reserve_floats(s, 1, channels);
    g->bases = aad_reserve_floats(s, 1, channels);
    g->inputs = aad_reserve_floats(s, 1, channels);
    g->ages = aad_reserve_ints(s, 1, channels);
    g->swallowed = aad_reserve_ints(s, 1, channels);
}

/* Passes a sample on. A wild anchor or base would round a channel away for good, so one that has
 * stopped answering to its input starts from zero again. */
static void follow(aad_gaps *g, int c, float x)
{
    const float output = (x - g->anchors[c]) + g->bases[c];
    g->swallowed[c] = output == g->held[c] ? g->swallowed[c] + (x != g->inputs[c]) : 0;
    g->inputs[c] = x;
    g->held[c] = output;
    if (g->swallowed[c] > g->short_samples) {
        g->anchors[c] = x;
        g->bases[c] = g->held[c] = 0.0f;
        g->swallowed[c] = 0;
    }
}

bool aad_gaps_run(aad_gaps *g, const float *sample)
{
    int missing = 0;
    for (int c = 0; c < g->channels; c++) {
        const float x = sample[g->columns[c]];
        if (!g->started && (g->starts_at_zero || aad_is_missing(x)))
            g->ages[c] = g->short_samples + 1; /* as if it had long been held at 0 */
        const bool was_long = g->ages[c] > g->short_samples;
        if (aad_is_missing(x)) {
            g->ages[c] += !was_long;
            missing++;
            continue;
        }
        if (was_long) {
            g->anchors[c] = x;
            g->bases[c] = g->held[c];
        }
        g->ages[c] = 0;
        follow(g, c, x);
    }
    g->started = true;
    return 2 * missing <= g->channels;
}
