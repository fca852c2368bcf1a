#include "scores.h"

#include "numeric.h"

void aad_scores_init(aad_scores *m, aad_setup *s, int channels, int talkers, int features)
{
    m->channels = channels;
    m->talkers = talkers;
    m->features = features;
    m->components = aad_read_int(s, 1, AAD_MOST_CHANNELS);
    m->reach = aad_read_int(s, 0, AAD_MOST_COLUMNS);
    m->delays = 2 * m->reach + 1;
    m->eeg_taps = aad_read_int(s, 1, AAD_MOST_COLUMNS) * channels;
    m->speech_taps = aad_read_int(s, 1, AAD_MOST_COLUMNS) * features;
    m->eeg_filters = aad_read_floats(s, m->components, m->eeg_taps);
    m->speech_filters = aad_read_floats(s, m->components, m->speech_taps);
    m->usual_power = aad_read_float(s);

    const int term_count = talkers * m->delays + m->reach + 2;
    m->eeg = aad_reserve_floats(s, 1, m->eeg_taps);
    m->speech = aad_reserve_floats(s, talkers, m->speech_taps);
    aad_history_init(&m->response, s, m->reach + 1, m->components);
    aad_history_init(&m->sound, s, m->reach + 1, talkers * m->components);
    m->input = aad_reserve_floats(s, 1, channels + 1 + talkers * features + 1);
    m->scratch = aad_reserve_floats(s, talkers, m->components);
    m->terms = aad_reserve_floats(s, 1, term_count);
    aad_windows_init(&m->windows, s, term_count);
    m->output = aad_reserve_floats(s, talkers, m->delays);
}

/* The past stays in one piece, newest row first, so that a filter is a single dot product. */
static void shift_in(float *past, int taps, const float *row, int width)
{
    for (int i = taps - 1; i >= width; i--)
        past[i] = past[i - width];
    aad_copy(past, row, width);
}

static void filter(const aad_scores *m, const float *filters, const float *past, int taps,
                   float *components)
{
    for (int c = 0; c < m->components; c++)
        components[c] = aad_dot(filters + c * taps, past, taps);
}

/* The side that is early is held back: the EEG for the first delays, and then the sound. */
static int eeg_age(const aad_scores *m, int delay)
{
    return delay < m->reach ? m->reach - delay : 0;
}

static int sound_age(const aad_scores *m, int delay)
{
    return delay > m->reach ? delay - m->reach : 0;
}

void aad_scores_add(aad_scores *m)
{
    const float *eeg = m->input, *speech = m->input + m->channels + 1;
    shift_in(m->eeg, m->eeg_taps, eeg, m->channels);
    filter(m, m->eeg_filters, m->eeg, m->eeg_taps, m->scratch);
    aad_history_push(&m->response, m->scratch);
    for (int k = 0; k < m->talkers; k++) {
        float *past = m->speech + k * m->speech_taps;
        shift_in(past, m->speech_taps, speech + k * m->features, m->features);
        filter(m, m->speech_filters, past, m->speech_taps, m->scratch + k * m->components);
    }
    aad_history_push(&m->sound, m->scratch);

    float *term = m->terms;
    for (int k = 0; k < m->talkers; k++) {
        for (int d = 0; d < m->delays; d++) {
            const float *sound = aad_history_at(&m->sound, sound_age(m, d)) + k * m->components;
            *term++ = aad_dot(aad_history_at(&m->response, eeg_age(m, d)), sound, m->components);
        }
    }
    for (int age = 0; age <= m->reach; age++) {
        const float *response = aad_history_at(&m->response, age);
        *term++ = aad_dot(response, response, m->components);
    }
    *term = 1.0f - eeg[m->channels] * speech[m->talkers * m->features];
    aad_windows_add(&m->windows, m->terms);
}

/* A conversation's score is the sum over those who speak, or in a silence the last speaker's. */
static bool counts(const aad_cast *cast, int k)
{
    if (aad_group_speaking(cast, k) > 0.0f)
        return cast->speaking[k] > 0.0f;
    return aad_has_turn(cast, k) || cast->groups[k] == AAD_ABSENT;
}

bool aad_scores_take(aad_scores *m, const aad_cast *cast)
{
    const int count = m->talkers * m->delays;
    const float *matches = aad_windows_take(&m->windows), *powers = matches + count;
    const float faults = powers[m->reach + 1];
    aad_fill(m->output, 0.0f, count);
    /* Sums that have overflowed are no evidence either, and must not reach the tracker's state. */
    if (2.0f * faults > (float)m->windows.samples || !isfinite(aad_sum(matches, count)) ||
        !isfinite(aad_sum(powers, m->reach + 1)))
        return false;

    for (int j = 0; j < m->talkers; j++) {
        if (!counts(cast, j))
            continue;
        for (int d = 0; d < m->delays; d++) {
            const float size = sqrtf(m->usual_power * powers[eeg_age(m, d)]);
            const float score = aad_ratio(matches[j * m->delays + d], size);
            for (int k = 0; k < m->talkers; k++)
                if (aad_are_together(cast, j, k))
                    m->output[k * m->delays + d] += score;
        }
    }
    return true;
}
