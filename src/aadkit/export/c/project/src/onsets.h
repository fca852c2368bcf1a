/* Acoustic onsets, with compressed and adapted envelopes, none of which depends on the level.
 *
 * The input is a talker's whole envelope, followed by any sub-bands. The forms of the whole are its
 * level, that level over its recent past, and its logarithm; a sub-band has only the last. The
 * output is the three forms of the whole, followed by the half-wave rectified rise of every form.
 */
#ifndef AAD_ONSETS_H
#define AAD_ONSETS_H

#include "mean.h"

enum { AAD_WHOLE_FORMS = 3 };

typedef struct {
    int width;        /* of the input */
    float lift;       /* times the mean dip below 0, by which an envelope is raised */
    float loudest;    /* times the mean level */
    float adaptation; /* The share by which the recent past follows the level in one sample. */
    float adaptation_floor, log_floor;
    aad_mean means; /* [talkers][2][width], of the envelopes and of their dips */

    bool has_active_level; /* Whether the mean level is taken from while a talker speaks. */
    float of_active;
    aad_mean activity, active_means;
    int settling_samples;

    int32_t *ages;  /* [talkers], the samples so far, counted until they have settled */
    float *recent;  /* [talkers] */
    float *forms;   /* [talkers][width + 2], at the last sample */
    float *scratch; /* [2][width] */
} aad_onsets;

/* Returns the width of the output. */
int aad_onsets_init(aad_onsets *o, aad_setup *s, int talkers, int width);

void aad_onsets_run(aad_onsets *o, int talker, const float *envelopes, bool valid, float *output);

#endif
