/* Gain control: from a decision to each talker's gain in dB, with a limit on its slew rate.
 *
 * The rules read a conversation's confidence, which runs from 0 at chance to 1 at certainty. A
 * conversation is raised as one, and one without a rival is not raised.
 */
#ifndef AAD_GAINS_H
#define AAD_GAINS_H

#include "cast.h"
#include "setup.h"

typedef enum {
    AAD_PROPORTIONAL, /* Raises a talker by as much as the decoder is sure. */
    AAD_HOLD          /* Keeps one fully raised until another takes over. */
} aad_gain_rule;

typedef struct {
    float boost, most_change; /* dB */
    aad_gain_rule rule;
    float unsure, sure; /* The confidences at which a proportional gain begins, and is full. */
    float threshold;    /* The confidence at which a conversation takes over. */
    int patience;       /* The windows without evidence for which it is still held. */
    int32_t patience_left;
    int held;     /* a talker, or AAD_ABSENT */
    float *gains; /* [talkers] */
} aad_gains;

void aad_gains_init(aad_gains *g, aad_setup *s, int talkers);

/* Sets the gains of a decision that is otherwise complete. */
void aad_gains_run(aad_gains *g, const aad_cast *cast, aad_decision *decision);

#endif
