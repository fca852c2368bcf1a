#include "likelihood.h"

#include "numeric.h"

enum { MOST_STRENGTHS = 64 };

/* A likelihood is never 0, and its product with a belief stays within the range of a float. */
#define LEAST_LOG_LIKELIHOOD (-60.0f)

void aad_likelihood_init(aad_likelihood *l, aad_setup *s, int talkers, int delays)
{
    l->talkers = talkers;
    l->delays = delays;
    l->strengths = aad_read_int(s, 1, MOST_STRENGTHS);
    l->gains = aad_read_floats(s, 1, l->strengths);
    l->costs = aad_read_floats(s, 1, l->strengths);
    l->common = aad_read_float(s);
    l->common_noise = aad_read_float(s);
    l->faintest = aad_read_float(s);
    l->wildest = aad_read_float(s);
    l->settled = aad_read_float(s);
    l->most_imbalance = aad_read_float(s);
    const float prior_windows = aad_read_float(s), prior_power = aad_read_float(s);
    aad_mean_init(&l->power, s, 1, 1);
    aad_mean_init(&l->balance, s, talkers, 1);
    l->sums = aad_reserve_floats(s, 1, delays);
    l->matches = aad_reserve_floats(s, talkers, delays);
    l->energies = aad_reserve_floats(s, 1, talkers);
    if (aad_has_memory(s))
        aad_mean_update(&l->power, 0, &prior_power, prior_windows);
}

/* Brings all conversations to one running power once any has formed, or a pair would win more. */
static void balance(aad_likelihood *l, float *scores, bool valid, const aad_cast *cast)
{
    float total = 0.0f, counted = 0.0f;
    bool is_grouped = false;
    for (int k = 0; k < l->talkers; k++) {
        const float *own = scores + k * l->delays, said = aad_group_speaking(cast, k);
        const float now = aad_ratio(aad_dot(own, own, l->delays), said * (float)l->delays);
        const float power = *aad_mean_update(&l->balance, k, &now, valid ? said : 0.0f);
        if (aad_has_turn(cast, k) && power > l->faintest) {
            total += power;
            counted += 1.0f;
        }
        is_grouped = is_grouped || aad_group_size(cast, k) > 1;
    }
    for (int k = 0; k < l->talkers && is_grouped; k++) {
        const float ratio = aad_ratio(aad_ratio(total, counted), l->balance.means[k]);
        const float limited = aad_clamp(ratio, 1.0f / l->most_imbalance, l->most_imbalance);
        aad_scale(scores + k * l->delays, sqrtf(limited), l->delays);
    }
}

static bool contends(const aad_cast *cast, int k)
{
    return aad_has_turn(cast, k) && aad_group_speaking(cast, k) > 0.0f;
}

/* Sets `sums`, and returns the variance over `count` conversations, as a mean over the delays.
 *
 * Most delays are wrong, so this is nearly the power of the noise. A silent conversation scores 0.
 */
static float variance(aad_likelihood *l, const float *scores, const aad_cast *cast, float count)
{
    float silent = count, squares = 0.0f;
    aad_fill(l->sums, 0.0f, l->delays);
    for (int k = 0; k < l->talkers; k++) {
        if (contends(cast, k)) {
            aad_add_scaled(l->sums, 1.0f, scores + k * l->delays, l->delays);
            silent -= 1.0f;
        }
    }
    for (int k = 0; k < l->talkers; k++) {
        if (!contends(cast, k))
            continue;
        for (int d = 0; d < l->delays; d++) {
            const float away = scores[k * l->delays + d] - l->sums[d] / count;
            squares += away * away;
        }
    }
    squares += silent * aad_dot(l->sums, l->sums, l->delays) / (count * count);
    return squares / ((float)l->delays * (count - 1.0f));
}

/* Returns the factor that brings a window to the usual power of 1, and limits a wild one.
 *
 * The window counts by the share of it that is `filled` with speech, so a pause changes nothing.
 */
static float standardise(aad_likelihood *l, float power, float filled)
{
    float limited = power;
    if (l->power.weights[0] > l->settled)
        limited = aad_min(power, l->wildest * filled * l->power.means[0]);
    const float if_full = limited / filled;
    return sqrtf(aad_ratio(limited / power, *aad_mean_update(&l->power, 0, &if_full, filled)));
}

void aad_likelihood_run(aad_likelihood *l, const float *scores, bool valid, const aad_cast *cast)
{
    aad_copy(l->matches, scores, l->talkers * l->delays);
    if (l->talkers > 2)
        balance(l, l->matches, valid, cast);
    const float count = aad_max((float)aad_conversation_count(cast), 2.0f), even = 1.0f / count;
    const float power = variance(l, l->matches, cast, count);
    if (!valid || !(power > l->faintest) || !isfinite(power)) {
        aad_fill(l->matches, 0.0f, l->talkers * l->delays);
        aad_fill(l->energies, 0.0f, l->talkers);
        return;
    }

    float all_said = 0.0f;
    for (int k = 0; k < l->talkers; k++)
        all_said += aad_has_turn(cast, k) ? aad_group_speaking(cast, k) : 0.0f;
    const float factor = standardise(l, power, all_said / count);
    const float common = l->common > 0.0f ? l->common : even;
    const float noise = l->common_noise > 0.0f ? l->common_noise : even;
    const float share = (common / noise - 1.0f) * even; /* of all scores in each talker's match */

    for (int k = 0; k < l->talkers; k++) {
        const float said = aad_group_speaking(cast, k);
        float *matches = l->matches + k * l->delays;
        aad_scale(matches, said > 0.0f ? factor : 0.0f, l->delays);
        aad_add_scaled(matches, factor * share, l->sums, l->delays);
        l->energies[k] = (1.0f - even + common * common / noise) * said +
                         share * share * (all_said - said * count);
    }
}

void aad_likelihood_of_states(const aad_likelihood *l, float power, float *states)
{
    float best = -INFINITY, *state = states;
    for (int k = 0; k < l->talkers; k++) {
        for (int p = 0; p < l->strengths; p++) {
            for (int d = 0; d < l->delays; d++, state++) {
                *state = l->gains[p] * l->matches[k * l->delays + d] + l->costs[p] * l->energies[k];
                best = aad_max(best, *state);
            }
        }
    }
    for (; states < state; states++)
        *states = expf(aad_max(power * (*states - best), LEAST_LOG_LIKELIHOOD));
}
