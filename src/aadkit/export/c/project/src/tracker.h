/* The tracker, which takes a window's scores to the probabilities, nobody and the delay.
 *
 * The chain takes overlapping windows at a fraction of their weight each, and so trails them. A
 * window is then decided by its own likelihood in full, with the belief from before it began.
 */
#ifndef AAD_TRACKER_H
#define AAD_TRACKER_H

#include "likelihood.h"
#include "markov.h"

typedef struct {
    aad_likelihood likelihood;
    aad_markov markov;
    float fresh_share;  /* of a window, which the one before did not hold */
    float delay_step;   /* seconds */
    float without_turn; /* What a talker who does not have the turn keeps of a probability. */
    float *states;      /* [talkers][plane], for a likelihood and then for the belief */

    bool is_direct;     /* Whether windows are decided from an earlier belief. */
    const float *stale; /* [rates], the share of a belief that is lost over a window */
    int hops, oldest;   /* to a window that shares no sample; the place of that one */
    float *earlier;     /* [hops][talkers][plane], what each recent belief expects by then */
} aad_tracker;

void aad_tracker_init(aad_tracker *t, aad_setup *s, int talkers, int delays);

/* Takes the next [talkers][delays] scores, and fills in a decision that has only `valid` set. */
void aad_tracker_run(aad_tracker *t, const float *scores, const aad_cast *cast,
                     aad_decision *decision);

#endif
