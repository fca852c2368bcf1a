#include "markov.h"

#include "numeric.h"

enum { MOST_RATES = 64, MOST_STAGES = 16 };
enum { FROM_BELOW, SAME_DELAY, FROM_ABOVE, FROM_ANYWHERE, DELAY_MOVES };
enum { SAME_STRENGTH, TO_NOBODY, FROM_NOBODY, STRENGTH_MOVES };

void aad_markov_init(aad_markov *m, aad_setup *s, int talkers, int strengths, int delays)
{
    m->rates = aad_read_int(s, 1, MOST_RATES);
    m->stages = aad_read_int(s, 1, MOST_STAGES);
    m->talkers = talkers;
    m->strengths = strengths;
    m->delays = delays;
    m->plane = strengths * delays;
    m->leave = aad_read_floats(s, 1, m->rates);
    m->rate_prior = aad_read_floats(s, 1, m->rates);
    m->plane_prior = aad_read_floats(s, strengths, delays);
    m->delay_moves = aad_read_floats(s, delays, DELAY_MOVES);
    m->strength_moves = aad_read_floats(s, strengths, STRENGTH_MOVES);
    m->returning = aad_read_float(s);

    const int planes = m->stages * talkers; /* of one rate */
    m->belief = aad_reserve_floats(s, m->rates * planes, m->plane);
    m->total = 1.0f;
    m->switching = aad_reserve_floats(s, planes, planes);
    m->scratch = aad_reserve_floats(s, planes, delays);
    if (!aad_has_memory(s))
        return;
    for (int i = 0; i < m->rates * planes; i++)
        aad_add_scaled(m->belief + i * m->plane, m->rate_prior[i / planes], m->plane_prior,
                       m->plane);
}

/* Returns the probability that a dwell time with talker `from` ends with one on talker `to`. */
static float switch_share(const aad_cast *cast, int to, int from)
{
    const int rivals = aad_conversation_count(cast) - 1;
    const bool can_switch = cast->groups[from] != AAD_ABSENT && rivals > 0 &&
                            aad_sum(cast->speaking, cast->talkers) > 0.0f;
    if (aad_are_together(cast, to, from))
        return can_switch ? 0.0f : 1.0f;
    return can_switch && cast->groups[to] != AAD_ABSENT ? 1.0f / (float)rivals : 0.0f;
}

/* Returns the probability of one hop's move between two pairs of a stage and a talker. */
static float move(const aad_markov *m, const aad_cast *cast, float leave, int to, int from)
{
    const int to_stage = to / m->talkers, from_stage = from / m->talkers;
    const int j = to % m->talkers, k = from % m->talkers;
    const bool is_last = from_stage == m->stages - 1;
    float chance = 0.0f;
    if (!aad_are_together(cast, j, k))
        chance = is_last && to_stage == 0 ? leave * switch_share(cast, j, k) : 0.0f;
    else if (to_stage == from_stage)
        chance = 1.0f - leave + (is_last ? leave * switch_share(cast, j, k) : 0.0f);
    else if (to_stage == from_stage + 1)
        chance = leave;
    return chance / (float)aad_group_size(cast, k); /* It is the mean over k's conversation. */
}

/* Moves one rate's belief among its planes, a row at a time, and divides it by the total. */
static void move_talkers(aad_markov *m, const aad_cast *cast, float leave, float *belief)
{
    const int planes = m->stages * m->talkers, delays = m->delays;
    for (int i = 0; i < planes * planes; i++)
        m->switching[i] = move(m, cast, leave, i / planes, i % planes) / m->total;
    for (float *rows = belief; rows < belief + m->plane; rows += delays) {
        for (int from = 0; from < planes; from++)
            aad_copy(m->scratch + from * delays, rows + from * m->plane, delays);
        for (int to = 0; to < planes; to++) {
            const float *chances = m->switching + to * planes;
            aad_fill(rows + to * m->plane, 0.0f, delays);
            for (int from = 0; from < planes; from++)
                if (chances[from] > 0.0f)
                    aad_add_scaled(rows + to * m->plane, chances[from], m->scratch + from * delays,
                                   delays);
        }
    }
}

static void move_delays(const aad_markov *m, float *plane)
{
    for (float *row = plane; row < plane + m->plane; row += m->delays) {
        const float anywhere = aad_sum(row, m->delays), *moves = m->delay_moves;
        float below = 0.0f, same = row[0];
        for (int d = 0; d < m->delays; d++, moves += DELAY_MOVES) {
            const float above = d + 1 < m->delays ? row[d + 1] : 0.0f;
            row[d] = moves[FROM_BELOW] * below + moves[FROM_ABOVE] * above +
                     moves[FROM_ANYWHERE] * anywhere + moves[SAME_DELAY] * same;
            below = same;
            same = above;
        }
    }
}

static void move_strengths(const aad_markov *m, float *plane)
{
    for (int d = 0; d < m->delays; d++) {
        const float nobody = plane[d], *moves = m->strength_moves;
        float lapsing = 0.0f;
        for (int i = d + m->delays; i < m->plane; i += m->delays) {
            moves += STRENGTH_MOVES;
            lapsing += moves[TO_NOBODY] * plane[i];
            plane[i] = moves[SAME_STRENGTH] * plane[i] + moves[FROM_NOBODY] * nobody;
        }
        plane[d] = m->strength_moves[SAME_STRENGTH] * nobody + lapsing;
    }
}

void aad_markov_forward(aad_markov *m, const float *likelihood, const aad_cast *cast)
{
    float *plane = m->belief, total = 0.0f;
    for (int rate = 0; rate < m->rates; rate++) {
        const float returning = m->returning * m->rate_prior[rate];
        move_talkers(m, cast, m->leave[rate], plane);
        for (int n = 0; n < m->stages * m->talkers; n++, plane += m->plane) {
            const float *own = likelihood + n % m->talkers * m->plane;
            move_delays(m, plane);
            move_strengths(m, plane);
            for (int i = 0; i < m->plane; i++)
                plane[i] = (plane[i] + returning * m->plane_prior[i]) * own[i];
            total += aad_sum(plane, m->plane);
        }
    }
    m->total = total;
}

void aad_markov_sum(const aad_markov *m, const float *weights, float *sums)
{
    const int size = m->talkers * m->plane;
    aad_fill(sums, 0.0f, size);
    for (int n = 0; n < m->rates * m->stages; n++) {
        const float weight = weights ? weights[n / m->stages] : 1.0f;
        aad_add_scaled(sums, weight / m->total, m->belief + n * size, size);
    }
}
