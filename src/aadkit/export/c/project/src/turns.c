#include "turns.h"

#include <limits.h>

#include "numeric.h"

void aad_turns_init(aad_turns *t, aad_setup *s, int talkers, int features)
{
    t->cast.talkers = talkers;
    for (int k = 0; k < talkers; k++) {
        t->cast.groups[k] = k;
        t->cast.speaking[k] = 1.0f;
    }
    t->enabled = aad_read_flag(s);
    if (!t->enabled)
        return;
    aad_levels_init(&t->levels, s, talkers, features);
    aad_activity_init(&t->activity, s, talkers);
    aad_conversations_init(&t->conversations, s, talkers);
    aad_fifo_init(&t->frames, s, 2 * talkers);
    t->frames_due = aad_read_int(s, 0, AAD_MOST_ROWS);
    aad_clock_init(&t->hop, s);
    t->echo_frames = aad_read_int(s, 1, AAD_MOST_ROWS);
    t->echoes = aad_reserve_ints(s, 1, talkers);
    aad_history_init(&t->heard, s, aad_read_int(s, 1, AAD_MOST_ROWS), talkers);
}

int aad_turns_room(const aad_turns *t)
{
    if (!t->enabled)
        return INT_MAX;
    return aad_fifo_room(&t->frames) > 0 ? aad_levels_left_in_frame(&t->levels) : 0;
}

void aad_turns_push(aad_turns *t, const float *samples, int count)
{
    float levels[AAD_MOST_TALKERS], frame[2 * AAD_MOST_TALKERS];
    bool speaking[AAD_MOST_TALKERS];
    int groups[AAD_MOST_TALKERS];
    if (!t->enabled || !aad_levels_run(&t->levels, samples, count, levels))
        return;
    const bool can_tell = aad_activity_run(&t->activity, levels, speaking);
    aad_conversations_run(&t->conversations, can_tell, speaking, groups);
    for (int k = 0; k < t->levels.talkers; k++) {
        frame[k] = speaking[k];
        frame[t->levels.talkers + k] = (float)groups[k];
    }
    aad_fifo_put(&t->frames, frame);
}

bool aad_turns_catch_up(aad_turns *t)
{
    for (; t->frames_due > 0 && aad_fifo_count(&t->frames) > 0; t->frames_due--) {
        float frame[2 * AAD_MOST_TALKERS];
        aad_fifo_get(&t->frames, frame);
        for (int k = 0; k < t->cast.talkers; k++) {
            frame[k] = aad_held(t->echoes + k, frame[k] > 0.0f, t->echo_frames);
            t->cast.groups[k] = (int)frame[t->cast.talkers + k];
        }
        aad_history_push(&t->heard, frame);
        t->heard_count += t->heard_count < t->heard.rows;
    }
    return t->frames_due == 0;
}

const aad_cast *aad_turns_next(aad_turns *t)
{
    if (t->enabled)
        t->frames_due = aad_clock_tick(&t->hop);
    for (int k = 0; k < t->cast.talkers && t->heard_count; k++) {
        float frames = 0.0f;
        for (int age = 0; age < t->heard_count; age++)
            frames += aad_history_at(&t->heard, age)[k];
        t->cast.speaking[k] = frames / (float)t->heard_count;
    }
    return &t->cast;
}
