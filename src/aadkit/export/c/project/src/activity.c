#include "activity.h"

#include "numeric.h"

void aad_activity_init(aad_activity *a, aad_setup *s, int talkers)
{
    a->talkers = talkers;
    a->depth = aad_read_float(s);
    a->clear = aad_read_float(s);
    a->of_range = aad_read_float(s);
    a->above_leak = aad_read_float(s);
    a->apart = aad_read_float(s);
    a->most_ratio = aad_read_float(s);
    a->clear_frames = aad_read_int(s, 1, AAD_MOST_ROWS);
    a->hangover_frames = aad_read_int(s, 1, AAD_MOST_ROWS);
    aad_history_init(&a->floors, s, aad_read_int(s, 1, AAD_MOST_ROWS), talkers);
    aad_history_init(&a->lasting, s, aad_read_int(s, 1, AAD_MOST_ROWS), talkers);
    aad_history_init(&a->peaks, s, aad_read_int(s, 1, AAD_MOST_ROWS), talkers);
    aad_history_init(&a->ratios, s, aad_read_int(s, 1, AAD_MOST_ROWS), talkers * talkers);
    a->leaks = aad_reserve_floats(s, talkers, talkers);
    a->hangovers = aad_reserve_ints(s, 1, talkers);
}

/* Sets leaks[k][j] to the share of talker j's level that talker k's stream holds. */
static void measure_leaks(aad_activity *a, const float *own)
{
    const int talkers = a->talkers;
    for (int k = 0; k < talkers; k++)
        for (int j = 0; j < talkers; j++)
            a->leaks[k * talkers + j] =
                own[j] > 0.0f ? aad_min(own[k] / own[j], a->most_ratio) : a->most_ratio;
    aad_history_push_from_rest(&a->ratios, a->leaks);
    for (int pair = 0; pair < talkers * talkers; pair++)
        a->leaks[pair] = aad_history_least(&a->ratios, pair);
}

/* Returns how much of talker k's level another talker could explain. */
static float leakage(const aad_activity *a, const float *own, int k)
{
    float most = 0.0f;
    for (int j = 0; j < a->talkers; j++) {
        const float share = a->leaks[k * a->talkers + j], back = a->leaks[j * a->talkers + k];
        if (j != k && share * back < a->apart)
            most = aad_max(most, share * own[j]);
    }
    return most;
}

bool aad_activity_run(aad_activity *a, const float *levels, bool *speaking)
{
    float own[AAD_MOST_TALKERS];
    aad_history_push_from_rest(&a->floors, levels);
    aad_history_push_from_rest(&a->lasting, levels);
    for (int k = 0; k < a->talkers; k++)
        own[k] = aad_history_least(&a->lasting, k);
    aad_history_push_from_rest(&a->peaks, own);

    bool rises_clearly = false;
    for (int k = 0; k < a->talkers; k++) {
        const float least = aad_history_least(&a->floors, k);
        const float range = aad_history_greatest(&a->peaks, k) - least, above = levels[k] - least;
        const float rise = aad_max(range, 0.5f * above);
        rises_clearly = rises_clearly || rise > a->clear * fabsf(least);
        speaking[k] = rise > a->depth * fabsf(least) && above > a->of_range * range;
        own[k] = levels[k] - aad_min(least, 0.0f); /* A standardised envelope goes negative. */
    }
    const bool can_tell = aad_held(&a->clear_left, rises_clearly, a->clear_frames);

    measure_leaks(a, own);
    for (int k = 0; k < a->talkers; k++) {
        const bool now = can_tell && speaking[k] && own[k] > a->above_leak * leakage(a, own, k);
        speaking[k] = aad_held(a->hangovers + k, now, a->hangover_frames) && can_tell;
    }
    return can_tell;
}
