/* A gammatone filter bank, whose magnitudes are compressed by a power law and then summed.
 *
 * A band's impulse response is n^3 p^n, with a complex pole p. Since n^3 is a sum of the binomial
 * coefficients C(n, 1) to C(n, 3), four one-pole filters in a row give it. Only one output is
 * needed for each frame of about a millisecond. So the samples of a frame are weighted by their
 * powers of p first, the four filters become plain sums, and p is applied once a frame.
 *
 * aadkit cuts the response off, as an FIR filter. In the low bands, which still ring by then, the
 * tail is therefore cancelled by a delayed mix of the same four states (a truncated IIR filter).
 */
#ifndef AAD_GAMMATONE_H
#define AAD_GAMMATONE_H

#include "setup.h"

typedef struct {
    int talkers, width;
    int pairs;             /* Bands are filtered in twos, each as [2 bands][re, im]: a "pair". */
    int step;              /* samples in a frame */
    int length;            /* samples in the impulse response */
    const float *weights;  /* [pairs][step] pairs, oldest sample first */
    const float *poles;    /* [pairs] pairs, to the power of step */
    int cut_pairs;         /* The number of low pairs whose tail is cancelled. */
    int cut_frames;        /* The whole frames in the length. */
    const float *cut_mix;  /* [4], the weight of each state in the tail */
    const float *cut_gain; /* [cut_pairs] pairs, the poles to the power of those frames' samples */
    const float *octaves;  /* [256], the power law at each exponent of a float */
    const float *curve;    /* The polynomial that gives it between 1 and 2, around 1.5. */
    const float *sums;     /* [width][bands] */

    int filled;             /* samples in the frame so far */
    int oldest_tail;        /* among the cut_frames */
    float *frames;          /* [talkers][step] */
    float *states;          /* [talkers][pairs][4] pairs */
    float *tails;           /* [talkers][cut_frames][cut_pairs] pairs */
    int32_t *sounds, *gaps; /* [talkers], the samples for which each is still in the response */
    float *levels;          /* [bands] */
    float *output;          /* [talkers][width] */
} aad_gammatone;

void aad_gammatone_init(aad_gammatone *g, aad_setup *s, int talkers);

static inline int aad_gammatone_left_in_frame(const aad_gammatone *g)
{
    return g->step - g->filled;
}

/* Takes [count][talkers] samples, from 1 to as many as are left in the frame.
 *
 * If they end the frame it returns `output`, and otherwise null. A talker's output is NaN while a
 * missing sample lies under the response.
 */
const float *aad_gammatone_run(aad_gammatone *g, const float *samples, int count);

#endif
