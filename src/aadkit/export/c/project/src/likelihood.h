/* The tracker's emission model: how likely a window's scores are in each of its states.
 *
 * Scores are brought to a running power of 1. At the true delay the attended talker's then stands
 * out by d' (a "strength"), in proportion to how much they speak, and the talkers' mean rises too.
 * The first strength is 0, in which the EEG follows nobody.
 */
#ifndef AAD_LIKELIHOOD_H
#define AAD_LIKELIHOOD_H

#include "cast.h"
#include "mean.h"

typedef struct {
    int talkers, delays, strengths;
    const float *gains, *costs; /* [strengths], on the two terms of a matched filter */
    float common, common_noise; /* The lift and the power of the talkers' mean; 0 if unknown. */
    float faintest;             /* The power below which scores are only rounding. */
    float wildest;              /* times the usual power, at which a window is limited */
    float settled;              /* The windows after which the usual power is known. */
    float most_imbalance;       /* among the powers of conversations */
    aad_mean power;
    aad_mean balance; /* The power of each talker's scores while they speak. */
    float *sums;      /* [delays], over the conversations that speak */
    float *matches;   /* [talkers][delays], the first term for the last window */
    float *energies;  /* [talkers], and the second */
} aad_likelihood;

void aad_likelihood_init(aad_likelihood *l, aad_setup *s, int talkers, int delays);

/* Takes the next window's [talkers][delays] scores. */
void aad_likelihood_run(aad_likelihood *l, const float *scores, bool valid, const aad_cast *cast);

/* Fills [talkers][strengths][delays] with that window's likelihood to a power. The best is 1. */
void aad_likelihood_of_states(const aad_likelihood *l, float power, float *states);

#endif
