/* Finds conversations: talkers who take turns seldom hold the floor together.
 *
 * Each pair is compared with two talkers who speak as much but independently. Pairs who overlap far
 * less are joined, unless that would put two in one conversation who compete.
 */
#ifndef AAD_CONVERSATIONS_H
#define AAD_CONVERSATIONS_H

#include "setup.h"

typedef struct {
    int talkers;
    float frame_seconds;
    float turn_forget, memory_forget, recent_forget; /* The share of a sum that a frame takes. */
    float holds_floor; /* The recent share of speech above which a talker holds the floor. */
    float of_chance;   /* The overlap, as a share of independent talkers', that parts two. */
    float clearly;     /* The seconds by which that must be missed or passed. */
    float competing;   /* The seconds of recent overlap that part two whatever came before. */
    int absent_frames, early_frames;

    float seconds;      /* that are remembered */
    float *shares;      /* [talkers], of speech */
    float *overlaps;    /* [talkers][talkers], the seconds for which both held the floor */
    float *recent;      /* The same with a short memory. */
    int32_t *relations; /* [talkers][talkers] */
    int32_t *ranks;     /* [talkers][talkers], for the order in which pairs are joined */
    int32_t *labels;    /* [talkers], equal within a conversation */
    int32_t *heard;     /* [talkers], the frames until each is absent */
    int32_t early_left;
} aad_conversations;

void aad_conversations_init(aad_conversations *c, aad_setup *s, int talkers);

/* Takes a frame's voice activity, and sets `groups` as in aad_decision.
 *
 * Without any voice to go by, all the talkers are alone, and `speaking` becomes true for all.
 */
void aad_conversations_run(aad_conversations *c, bool can_tell, bool *speaking, int *groups);

#endif
