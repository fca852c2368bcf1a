#include "gains.h"

#include "numeric.h"

/* No tables can ask for more, whatever they hold. */
#define MOST_BOOST 30.0f

void aad_gains_init(aad_gains *g, aad_setup *s, int talkers)
{
    g->boost = aad_read_float(s);
    g->most_change = aad_read_float(s);
    aad_require(s, g->boost > 0.0f && g->boost <= MOST_BOOST && g->most_change > 0.0f);
    g->rule = (aad_gain_rule)aad_read_int(s, AAD_PROPORTIONAL, AAD_HOLD);
    if (g->rule == AAD_PROPORTIONAL) {
        g->unsure = aad_read_float(s);
        g->sure = aad_read_float(s);
    } else {
        g->threshold = aad_read_float(s);
        g->patience = aad_read_int(s, 0, AAD_MOST_WORDS);
    }
    g->held = AAD_ABSENT;
    g->gains = aad_reserve_floats(s, 1, talkers);
}

static float confidence(const aad_cast *cast, const aad_decision *decision, int k)
{
    const int count = aad_conversation_count(cast);
    if (count < 2)
        return 0.0f;
    const float chance = 1.0f / (float)count;
    return (aad_group_sum(cast, decision->probabilities, k) - chance) / (1.0f - chance);
}

static void choose_held(aad_gains *g, const aad_cast *cast, const aad_decision *decision)
{
    if (!aad_held(&g->patience_left, decision->valid, g->patience + 1))
        g->held = AAD_ABSENT;
    for (int k = 0; k < cast->talkers && decision->valid; k++)
        if (confidence(cast, decision, k) >= g->threshold)
            g->held = decision->decoded;
}

/* Returns the share of the boost that the rule gives to a talker. */
static float share(const aad_gains *g, const aad_cast *cast, const aad_decision *decision, int k)
{
    if (aad_conversation_count(cast) < 2)
        return 0.0f;
    if (g->rule == AAD_HOLD)
        return g->held != AAD_ABSENT && aad_are_together(cast, g->held, k) ? 1.0f : 0.0f;
    const float along = (confidence(cast, decision, k) - g->unsure) / (g->sure - g->unsure);
    return decision->valid ? aad_clamp(along, 0.0f, 1.0f) : 0.0f;
}

void aad_gains_run(aad_gains *g, const aad_cast *cast, aad_decision *decision)
{
    if (g->rule == AAD_HOLD)
        choose_held(g, cast, decision);
    for (int k = 0; k < cast->talkers; k++) {
        const float target = g->boost * share(g, cast, decision, k), now = g->gains[k];
        g->gains[k] = aad_clamp(target, now - g->most_change, now + g->most_change);
        decision->gains[k] = g->gains[k];
    }
}
