/* Causal polyphase resampling to the working rate, of one signal or of several side by side.
 *
 * Each signal has a further column that is 1 where it is missing, which is resampled with it.
 */
#ifndef AAD_RESAMPLE_H
#define AAD_RESAMPLE_H

#include "clock.h"
#include "history.h"

typedef struct {
    int signals, width;
    int phases;           /* Positions are counted in 1 / phases of an input sample. */
    aad_clock spacing;    /* of the outputs' positions */
    int ahead;            /* of the next output, from the next input */
    int most_outputs;     /* that one input can complete */
    int centre;           /* The age of the heaviest tap. */
    const float *kernels; /* [phases][taps], newest tap first */
    float most_missing;   /* The share of a kernel's weight at which an output is not valid. */
    aad_history inputs;
    float *row; /* [signals][width], and then the [signals] flags */
} aad_resample;

void aad_resample_init(aad_resample *r, aad_setup *s, int signals, int width);

/* Takes the next [signals][width] input. Then call aad_resample_pull until it returns null. */
void aad_resample_push(aad_resample *r, const float *sample, bool valid);

/* Returns the next [signals][width] output if it is complete. The caller may alter it. */
float *aad_resample_pull(aad_resample *r);

/* Tells whether one signal is valid in the output that was pulled last. */
bool aad_resample_is_valid(const aad_resample *r, int signal);

#endif
