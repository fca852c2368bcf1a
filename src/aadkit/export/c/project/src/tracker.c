#include "tracker.h"

#include "numeric.h"

/* Probabilities as close as this differ only by rounding, and the first of them is decoded. */
#define TIE 1e-5f

static float *oldest_belief(const aad_tracker *t)
{
    return t->earlier + t->oldest * t->markov.talkers * t->markov.plane;
}

/* Puts the belief in `states` in the place of the oldest, with its stale part spread evenly. */
static void remember(aad_tracker *t)
{
    const aad_markov *m = &t->markov;
    float *kept = oldest_belief(t);
    aad_markov_sum(m, t->stale, kept);
    for (int i = 0; i < m->plane; i++) {
        float lost = 0.0f;
        for (int at = i; at < m->talkers * m->plane; at += m->plane)
            lost += kept[at];
        for (int at = i; at < m->talkers * m->plane; at += m->plane)
            kept[at] = t->states[at] - kept[at] + lost / (float)m->talkers;
    }
    t->oldest = (t->oldest + 1) % t->hops;
}

void aad_tracker_init(aad_tracker *t, aad_setup *s, int talkers, int delays)
{
    aad_likelihood_init(&t->likelihood, s, talkers, delays);
    aad_markov_init(&t->markov, s, talkers, t->likelihood.strengths, delays);
    t->fresh_share = aad_read_float(s);
    t->delay_step = aad_read_float(s);
    t->without_turn = aad_read_float(s);
    t->states = aad_reserve_floats(s, talkers, t->markov.plane);
    t->is_direct = aad_read_flag(s);
    if (!t->is_direct)
        return;
    t->stale = aad_read_floats(s, 1, t->markov.rates);
    t->hops = aad_read_int(s, 1, AAD_MOST_ROWS);
    t->earlier = aad_reserve_floats(s, t->hops, talkers * t->markov.plane);
    if (!aad_has_memory(s))
        return;
    aad_markov_sum(&t->markov, NULL, t->states);
    for (int i = 0; i < t->hops; i++)
        remember(t);
}

/* A conversation's states count once in all. Those of an absent talker only wait for them. */
static float counted(const aad_cast *cast, int k)
{
    return cast->groups[k] == AAD_ABSENT ? 0.0f : 1.0f / (float)aad_group_size(cast, k);
}

/* Sums [talkers][plane] states into the weight of each talker's conversation.
 *
 * Following nobody counts for all conversations alike. Its probability is returned.
 */
static float sum_talkers(const aad_markov *m, const float *states, const aad_cast *cast,
                         float *weights)
{
    float attending[AAD_MOST_TALKERS], nobody = 0.0f;
    for (int k = 0; k < m->talkers; k++) {
        const float *plane = states + k * m->plane;
        nobody += counted(cast, k) * aad_sum(plane, m->delays);
        attending[k] = counted(cast, k) * aad_sum(plane + m->delays, m->plane - m->delays);
    }
    const float undecided = nobody / (float)aad_conversation_count(cast);
    for (int k = 0; k < m->talkers; k++)
        weights[k] = aad_group_sum(cast, attending, k) + undecided;
    return aad_ratio(nobody, nobody + aad_sum(attending, m->talkers));
}

/* The delay is the mode, refined between its neighbours. Its error is the spread around that.
 *
 * The belief in `states` is used up.
 */
static void find_delay(aad_tracker *t, const aad_cast *cast, aad_decision *decision)
{
    const aad_markov *m = &t->markov;
    float *chances = t->states;
    aad_scale(chances, counted(cast, 0), m->delays);
    for (int row = 1; row < m->talkers * m->strengths; row++)
        aad_add_scaled(chances, counted(cast, row / m->strengths), t->states + row * m->delays,
                       m->delays);

    const int best = aad_argmax(chances, m->delays);
    const float below = best > 0 ? chances[best - 1] : 0.0f;
    const float above = best + 1 < m->delays ? chances[best + 1] : 0.0f;
    const float mode = (float)best + aad_ratio(above - below, below + chances[best] + above);
    float spread = 0.0f;
    for (int d = 0; d < m->delays; d++)
        spread += ((float)d - mode) * ((float)d - mode) * chances[d];
    const float rounding = m->delays > 1 ? 1.0f / 12.0f : 0.0f; /* the variance within a step */
    decision->delay = t->delay_step * (mode - (float)(m->delays / 2));
    decision->delay_error =
        t->delay_step * sqrtf(aad_ratio(spread, aad_sum(chances, m->delays)) + rounding);
}

void aad_tracker_run(aad_tracker *t, const float *scores, const aad_cast *cast,
                     aad_decision *decision)
{
    aad_markov *m = &t->markov;
    float *probabilities = decision->probabilities;
    aad_likelihood_run(&t->likelihood, scores, decision->valid, cast);
    if (t->is_direct) {
        const float *before = oldest_belief(t);
        aad_likelihood_of_states(&t->likelihood, 1.0f, t->states);
        for (int i = 0; i < m->talkers * m->plane; i++)
            t->states[i] *= before[i];
        sum_talkers(m, t->states, cast, probabilities);
    }

    float by_chain[AAD_MOST_TALKERS];
    aad_likelihood_of_states(&t->likelihood, t->fresh_share, t->states);
    aad_markov_forward(m, t->states, cast);
    aad_markov_sum(m, NULL, t->states);
    decision->nobody = sum_talkers(m, t->states, cast, by_chain);
    if (t->is_direct)
        remember(t);
    else
        aad_copy(probabilities, by_chain, m->talkers);
    find_delay(t, cast, decision);

    for (int k = 0; k < m->talkers; k++)
        probabilities[k] *= aad_has_turn(cast, k) ? 1.0f : t->without_turn;
    const float total = aad_sum(probabilities, m->talkers);
    for (int k = 0; k < m->talkers; k++) {
        probabilities[k] = aad_ratio(probabilities[k], total);
        decision->groups[k] = cast->groups[k];
    }
    const float most = probabilities[aad_argmax(probabilities, m->talkers)];
    while (probabilities[decision->decoded] < most - TIE * fabsf(most))
        decision->decoded++;
}
