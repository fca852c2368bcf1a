/* Voice activity detection by minimum statistics, for talkers who may leak into each other.
 *
 * A talker speaks where their level is clear of two things. One is their noise floor, the least
 * recent level. The other is leakage: the least recent ratio of their level to another talker's
 * tells how much of that talker their stream holds.
 */
#ifndef AAD_ACTIVITY_H
#define AAD_ACTIVITY_H

#include "history.h"

typedef struct {
    int talkers;
    float depth;      /* The rise, as a share of the floor, that steady noise stays below. */
    float clear;      /* The rise that some talker must lately have had, or nothing can be told. */
    float of_range;   /* The share of the way from the floor to the peak at which speech begins. */
    float above_leak; /* times the level that leakage explains */
    float apart;      /* The product of two talkers' leakage up to which they are two talkers. */
    float most_ratio;
    int clear_frames, hangover_frames;

    aad_history floors;  /* of the levels */
    aad_history lasting; /* of the levels, over the length of a click */
    aad_history peaks;   /* of the least of those */
    aad_history ratios;  /* [talkers][talkers] */
    float *leaks;        /* [talkers][talkers] */
    int32_t clear_left;
    int32_t *hangovers; /* [talkers] */
} aad_activity;

void aad_activity_init(aad_activity *a, aad_setup *s, int talkers);

/* Takes a frame's levels, and sets who speaks. If it cannot tell, it returns false and none does.
 */
bool aad_activity_run(aad_activity *a, const float *levels, bool *speaking);

#endif
