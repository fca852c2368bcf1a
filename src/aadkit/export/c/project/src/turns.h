/* Follows who speaks and with whom, from the talkers' raw streams to the cast of each window. */
#ifndef AAD_TURNS_H
#define AAD_TURNS_H

#include "activity.h"
#include "cast.h"
#include "clock.h"
#include "conversations.h"
#include "fifo.h"
#include "levels.h"

typedef struct {
    bool enabled;

    /* These belong to aad_push_speech. */
    aad_levels levels;
    aad_activity activity;
    aad_conversations conversations;
    aad_fifo frames; /* Rows of [talkers] that are 1 for speech, and then of their groups. */

    /* These belong to aad_decide. */
    aad_clock hop;   /* in frames */
    int frames_due;  /* until the end of the next window */
    int echo_frames; /* for which the EEG still answers to speech, with the frame itself */
    int32_t *echoes; /* [talkers] */
    aad_history heard;
    int heard_count; /* of the rows that hold a frame */
    aad_cast cast;
} aad_turns;

void aad_turns_init(aad_turns *t, aad_setup *s, int talkers, int features);

/* Returns how many samples aad_turns_push can take now. */
int aad_turns_room(const aad_turns *t);

void aad_turns_push(aad_turns *t, const float *samples, int count);

/* Takes in the frames that end within the next window, and tells whether they have all come. */
bool aad_turns_catch_up(aad_turns *t);

/* Returns the cast of that window, and moves on to the one after it. */
const aad_cast *aad_turns_next(aad_turns *t);

#endif
