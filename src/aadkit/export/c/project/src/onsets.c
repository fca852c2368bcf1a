#include "onsets.h"

#include "numeric.h"

static int form_count(const aad_onsets *o)
{
    return AAD_WHOLE_FORMS + o->width - 1;
}

int aad_onsets_init(aad_onsets *o, aad_setup *s, int talkers, int width)
{
    o->width = width;
    o->lift = aad_read_float(s);
    o->loudest = aad_read_float(s);
    o->adaptation = aad_read_float(s);
    o->adaptation_floor = aad_read_float(s);
    o->log_floor = aad_read_float(s);
    aad_mean_init(&o->means, s, talkers, 2 * width);
    o->has_active_level = aad_read_flag(s);
    if (o->has_active_level) {
        o->of_active = aad_read_float(s);
        o->settling_samples = aad_read_int(s, 0, AAD_MOST_ROWS);
        aad_mean_init(&o->activity, s, talkers, 1);
        aad_mean_init(&o->active_means, s, talkers, 2 * width);
    }
    o->ages = aad_reserve_ints(s, 1, talkers);
    o->recent = aad_reserve_floats(s, 1, talkers);
    o->forms = aad_reserve_floats(s, talkers, form_count(o));
    o->scratch = aad_reserve_floats(s, 2, width);
    return AAD_WHOLE_FORMS + form_count(o);
}

/* Returns the running means of the envelopes, and then those of their dips below 0.
 *
 * For the active level, each sample counts by the square of the recent level. Otherwise a talker
 * who speaks half of the time would seem twice as loud.
 */
static const float *mean_levels(aad_onsets *o, int talker, const float *envelopes, bool valid)
{
    float *both = o->scratch;
    for (int c = 0; c < o->width; c++) {
        both[c] = envelopes[c];
        both[o->width + c] = aad_max(-envelopes[c], 0.0f);
    }
    const float *means = aad_mean_update(&o->means, talker, both, valid);
    if (!o->has_active_level)
        return means;

    const float size = fabsf(envelopes[0]);
    const float lately = *aad_mean_update(&o->activity, talker, &size, valid);
    const float weight = valid ? lately * lately : 0.0f;
    const float *active = aad_mean_update(&o->active_means, talker, both, weight);
    if (o->ages[talker] < o->settling_samples)
        return means;
    for (int c = 0; c < 2 * o->width; c++)
        both[c] = aad_max(means[c], o->of_active * active[c]);
    return both;
}

void aad_onsets_run(aad_onsets *o, int talker, const float *envelopes, bool valid, float *output)
{
    const float *means = mean_levels(o, talker, envelopes, valid);
    const bool is_first = o->ages[talker] == 0;
    float *forms = output + AAD_WHOLE_FORMS, *last = o->forms + talker * form_count(o);
    for (int c = 0; c < o->width; c++) {
        /* A band-passed envelope has lost its floor. Its dips show about where that was. */
        const float lift = o->lift * means[o->width + c];
        const float unclipped = aad_ratio(envelopes[c] + lift, means[c] + lift);
        const float level = aad_clamp(unclipped, -o->loudest, o->loudest);
        const float positive = aad_max(level, 0.0f);
        forms[AAD_WHOLE_FORMS - 1 + c] = logf(positive + o->log_floor);
        if (c == 0) {
            const float recent = is_first ? positive : o->recent[talker];
            forms[0] = level;
            forms[1] = positive / (o->adaptation_floor + recent);
            o->recent[talker] = recent + o->adaptation * (positive - recent);
        }
    }
    aad_copy(output, forms, AAD_WHOLE_FORMS);
    for (int f = 0; f < form_count(o); f++) {
        const float form = forms[f];
        forms[f] = is_first ? 0.0f : aad_max(form - last[f], 0.0f);
        last[f] = form;
    }
    o->ages[talker] += o->ages[talker] <= o->settling_samples;
}
