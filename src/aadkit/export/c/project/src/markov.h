/* The tracker's Markov chain, with the forward algorithm done in place.
 *
 * A state is a switch rate, a dwell stage, a talker, a strength and a delay. The last two make a
 * "plane". In one hop, three things move independently of each other:
 *
 * - A dwell time passes through its stages, and the last ends in a switch to another conversation.
 *   Nobody switches while all are silent. Each talker holds the belief in their whole conversation.
 * - The delay wanders to a neighbour or jumps anywhere: a tridiagonal matrix, and one of rank 1.
 * - The EEG lapses into following nobody, or comes back: a diagonal, with one row and one column.
 */
#ifndef AAD_MARKOV_H
#define AAD_MARKOV_H

#include "cast.h"
#include "setup.h"

typedef struct {
    int rates, stages, talkers, strengths, delays;
    int plane;                   /* strengths * delays */
    const float *leave;          /* [rates], the probability that a stage ends in one hop */
    const float *rate_prior;     /* [rates], for one stage and talker */
    const float *plane_prior;    /* [plane] */
    const float *delay_moves;    /* [delays][from below, staying, from above, from anywhere] */
    const float *strength_moves; /* [strengths][staying, to nobody, from nobody] */
    float returning;             /* The share of the prior that is added at each hop. */

    float *belief;    /* [rates][stages][talkers][plane], times `total` */
    float total;      /* Dividing by it waits for the next hop, which saves a pass. */
    float *switching; /* [stages * talkers][stages * talkers], to and from, for one rate */
    float *scratch;   /* [stages * talkers][delays] */
} aad_markov;

void aad_markov_init(aad_markov *m, aad_setup *s, int talkers, int strengths, int delays);

/* Predicts one hop ahead, and weighs the belief by a window's [talkers][plane] likelihood. */
void aad_markov_forward(aad_markov *m, const float *likelihood, const aad_cast *cast);

/* Sums the belief into [talkers][plane]. The rates count by their `weights`, unless that is null.
 */
void aad_markov_sum(const aad_markov *m, const float *weights, float *sums);

#endif
