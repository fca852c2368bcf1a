/* The listener's model: a prewhitened matched filter, at every delay that the tracker considers.
 *
 * FIR filters take the EEG and each talker's features to the same few components. A score is their
 * product, summed over a window and divided by the EEG's size in it. Delay d of `delays` stands for
 * EEG that is d - reach samples late.
 */
#ifndef AAD_SCORES_H
#define AAD_SCORES_H

#include "cast.h"
#include "history.h"
#include "windows.h"

typedef struct {
    int channels, talkers, features, components, reach, delays;
    int eeg_taps, speech_taps;   /* of one filter: its lags times its columns */
    const float *eeg_filters;    /* [components][lags][channels], newest lag first */
    const float *speech_filters; /* [components][lags][features], newest lag first */
    float usual_power;           /* of a talker's components in a window */

    float *eeg;           /* [lags][channels], the filters' input */
    float *speech;        /* [talkers][lags][features] */
    aad_history response; /* The EEG's components. */
    aad_history sound;    /* [talkers][components] */
    float *input;         /* A row of the EEG's front end, and then one of the talkers'. */
    float *scratch;       /* [talkers][components] */
    float *terms;         /* [talkers][delays] products, [reach + 1] powers, and 1 for a fault */
    aad_windows windows;
    float *output; /* [talkers][delays] */
} aad_scores;

void aad_scores_init(aad_scores *m, aad_setup *s, int channels, int talkers, int features);

/* Adds the two rows in `input` to the open windows. */
void aad_scores_add(aad_scores *m);

/* Scores the window that is due, with one score for all the talkers of a conversation.
 *
 * It returns false, and all the scores are 0, if most of that window is not valid.
 */
bool aad_scores_take(aad_scores *m, const aad_cast *cast);

#endif
