/* One level for each talker in each short frame, from which speech is detected.
 *
 * For sound it is the compressed standard deviation, and for features their mean.
 */
#ifndef AAD_LEVELS_H
#define AAD_LEVELS_H

#include "setup.h"

typedef struct {
    int talkers, features;
    int step; /* samples in a frame */
    bool is_audio;
    float exponent;
    int filled;
    /* These are [talkers]. Sums count from a frame's first value, so an offset costs no digits. */
    float *firsts, *sums, *squares;
} aad_levels;

void aad_levels_init(aad_levels *l, aad_setup *s, int talkers, int features);

static inline int aad_levels_left_in_frame(const aad_levels *l)
{
    return l->step - l->filled;
}

/* Takes [count][talkers][features] samples, from 1 to as many as are left in the frame.
 *
 * If they end the frame, it sets the [talkers] `levels` and returns true.
 */
bool aad_levels_run(aad_levels *l, const float *samples, int count, float *levels);

#endif
