/* The public functions, and the way from the front ends to a decision:
 *
 *   aad_push_eeg     eeg.c ----+
 *   aad_push_speech  speech.c -+-> queues -> aad_decide  scores.c -> tracker.c -> gains.c
 *                    turns.c --+
 */
#include "aad.h"

#include <string.h>

#include "eeg.h"
#include "gains.h"
#include "numeric.h"
#include "scores.h"
#include "speech.h"
#include "tracker.h"
#include "turns.h"

struct aad_state {
    int eeg_width, speech_width; /* The values in one of the caller's samples. */
    aad_eeg eeg;
    aad_speech speech;
    aad_turns turns;
    aad_scores scores;
    aad_tracker tracker;
    aad_gains gains;
};

/* These fail to compile if they do not hold. */
typedef char base_holds_the_state[sizeof(aad_state) <= AAD_STATE_BASE_BYTES ? 1 : -1];
typedef char words_have_four_bytes[sizeof(int) == 4 && sizeof(float) == 4 ? 1 : -1];

/* Reads all the tables into a state of zeros, and describes them in `model`. */
static void set_up(aad_state *state, aad_setup *s, aad_model *model)
{
    model->channels = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    model->channel_crc = (uint32_t)aad_read_int(s, INT32_MIN, INT32_MAX);
    model->talkers = aad_read_int(s, 2, AAD_MOST_TALKERS);
    model->features = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    model->eeg_rate = aad_read_fraction(s);
    model->speech_rate = aad_read_fraction(s);
    model->window = aad_read_fraction(s);
    model->hop = aad_read_fraction(s);

    const int talkers = model->talkers;
    state->eeg_width = model->channels;
    state->speech_width = talkers * model->features;
    aad_eeg_init(&state->eeg, s, model->channels);
    aad_speech_init(&state->speech, s, talkers, model->features);
    aad_turns_init(&state->turns, s, talkers, model->features);
    aad_scores_init(&state->scores, s, state->eeg.channels, talkers, state->speech.features);
    aad_tracker_init(&state->tracker, s, talkers, state->scores.delays);
    aad_gains_init(&state->gains, s, talkers);
    aad_require(s, s->words_left == 0);

    model->finds_conversations = state->turns.enabled;
    model->state_bytes = AAD_STATE_BASE_BYTES + s->words_reserved * sizeof(float);
}

aad_status aad_load(aad_model *model, const void *tables, size_t bytes)
{
    aad_setup setup;
    const aad_status status = model ? aad_open_tables(&setup, tables, bytes) : AAD_BAD_ARGUMENT;
    if (status != AAD_OK)
        return status;
    const volatile float missing = NAN;
    if (!aad_is_missing(missing) || isfinite(missing))
        return AAD_BAD_BUILD;

    aad_state measured = {0};
    aad_model found = {.tables = tables};
    set_up(&measured, &setup, &found);
    if (setup.failed)
        return AAD_BAD_TABLES;
    found.table_bytes = (size_t)(setup.next - (const unsigned char *)tables);
    *model = found;
    return AAD_OK;
}

aad_status aad_init(aad_state **state, const aad_model *model, void *memory, size_t bytes)
{
    if (!state || !model || !memory || (uintptr_t)memory % sizeof(void *))
        return AAD_BAD_ARGUMENT;
    aad_setup setup;
    const aad_status status = aad_open_tables(&setup, model->tables, model->table_bytes);
    if (status != AAD_OK)
        return status;
    if (bytes < model->state_bytes || model->state_bytes < AAD_STATE_BASE_BYTES)
        return AAD_TOO_SMALL;

    aad_model found;
    memset(memory, 0, model->state_bytes);
    setup.memory = (unsigned char *)memory + AAD_STATE_BASE_BYTES;
    setup.capacity = (model->state_bytes - AAD_STATE_BASE_BYTES) / sizeof(float);
    set_up(memory, &setup, &found);
    *state = setup.failed ? NULL : memory; /* It fails if the tables have changed since aad_load. */
    return setup.failed ? AAD_BAD_TABLES : AAD_OK;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

static aad_status report(aad_status status, size_t done, size_t *taken)
{
    if (taken)
        *taken = done;
    return status;
}

aad_status aad_push_eeg(aad_state *state, const float *samples, size_t count, size_t *taken)
{
    if (!state || (count && !samples))
        return report(AAD_BAD_ARGUMENT, 0, taken);
    for (size_t n = 0; n < count; n++, samples += state->eeg_width) {
        if (!aad_eeg_has_room(&state->eeg))
            return report(AAD_FULL, n, taken);
        aad_eeg_push(&state->eeg, samples);
    }
    return report(AAD_OK, count, taken);
}

aad_status aad_push_speech(aad_state *state, const float *samples, size_t count, size_t *taken)
{
    if (!state || (count && !samples))
        return report(AAD_BAD_ARGUMENT, 0, taken);
    for (size_t n = 0; n < count;) {
        const int room = least(aad_speech_room(&state->speech), aad_turns_room(&state->turns));
        const int run = count - n < (size_t)room ? (int)(count - n) : room;
        if (run == 0)
            return report(AAD_FULL, n, taken);
        aad_speech_push(&state->speech, samples, run);
        aad_turns_push(&state->turns, samples, run);
        samples += run * state->speech_width;
        n += (size_t)run;
    }
    return report(AAD_OK, count, taken);
}

aad_status aad_decide(aad_state *state, aad_decision *decision)
{
    if (!state || !decision)
        return AAD_BAD_ARGUMENT;
    aad_fifo *eeg = &state->eeg.output, *speech = &state->speech.output;
    aad_scores *scores = &state->scores;
    while (!aad_windows_is_due(&scores->windows) && aad_fifo_count(eeg) && aad_fifo_count(speech)) {
        aad_fifo_get(eeg, scores->input);
        aad_fifo_get(speech, scores->input + eeg->columns);
        aad_scores_add(scores);
    }
    if (!aad_turns_catch_up(&state->turns) || !aad_windows_is_due(&scores->windows))
        return AAD_WAIT;

    const aad_cast *cast = aad_turns_next(&state->turns);
    memset(decision, 0, sizeof *decision);
    decision->valid = aad_scores_take(scores, cast);
    aad_tracker_run(&state->tracker, scores->output, cast, decision);
    aad_gains_run(&state->gains, cast, decision);
    return AAD_OK;
}
