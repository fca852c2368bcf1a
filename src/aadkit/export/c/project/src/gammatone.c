#include "gammatone.h"

#include "numeric.h"

enum { ORDER = 4, PAIR = 4, OCTAVES = 256, CURVE_TERMS = 7, MOST_BANDS = 64 };

/* A complex number for each of two bands. That is one vector of SSE or NEON, and a Cortex-M has
 * just enough registers for a cascade of them. */
typedef struct {
    float re0, im0, re1, im1;
} pair;

/* The four filters. At the end of a frame, sk is the past weighted by C(age, k) p^age. */
typedef struct {
    pair s0, s1, s2, s3;
} cascade;

void aad_gammatone_init(aad_gammatone *g, aad_setup *s, int talkers)
{
    g->talkers = talkers;
    g->pairs = aad_read_int(s, 1, MOST_BANDS / 2);
    g->width = aad_read_int(s, 1, MOST_BANDS);
    g->step = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    g->length = aad_read_int(s, g->step, AAD_MOST_ROWS);
    g->weights = aad_read_floats(s, g->pairs, g->step * PAIR);
    g->poles = aad_read_floats(s, g->pairs, PAIR);
    g->cut_pairs = aad_read_int(s, 0, g->pairs);
    g->cut_frames = g->length / g->step;
    g->cut_mix = aad_read_floats(s, 1, ORDER);
    g->cut_gain = aad_read_floats(s, g->cut_pairs, PAIR);
    g->octaves = aad_read_floats(s, 1, OCTAVES);
    g->curve = aad_read_floats(s, 1, CURVE_TERMS);
    g->sums = aad_read_floats(s, g->width, 2 * g->pairs);

    g->filled = g->step - 1; /* The first frame ends with the first sample. */
    g->frames = aad_reserve_floats(s, talkers, g->step);
    g->states = aad_reserve_floats(s, talkers, g->pairs * ORDER * PAIR);
    g->tails = aad_reserve_floats(s, talkers, g->cut_frames * g->cut_pairs * PAIR);
    g->sounds = aad_reserve_ints(s, 1, talkers);
    g->gaps = aad_reserve_ints(s, 1, talkers);
    g->levels = aad_reserve_floats(s, 2, g->pairs);
    g->output = aad_reserve_floats(s, talkers, g->width);
}

static inline pair plus(pair a, pair b)
{
    return (pair){a.re0 + b.re0, a.im0 + b.im0, a.re1 + b.re1, a.im1 + b.im1};
}

static inline pair scaled(float factor, pair a)
{
    return (pair){factor * a.re0, factor * a.im0, factor * a.re1, factor * a.im1};
}

static inline pair times(pair a, pair b)
{
    return (pair){a.re0 * b.re0 - a.im0 * b.im0, a.re0 * b.im0 + a.im0 * b.re0,
                  a.re1 * b.re1 - a.im1 * b.im1, a.re1 * b.im1 + a.im1 * b.re1};
}

/* Adds some samples of a frame. This loop is most of the decoder's work. */
static void advance(cascade *state, const float *frame, const pair *weights, int count)
{
    cascade c = *state;
    for (int i = 0; i < count; i++) {
        c.s3 = plus(c.s3, c.s2);
        c.s2 = plus(c.s2, c.s1);
        c.s1 = plus(c.s1, c.s0);
        c.s0 = plus(c.s0, scaled(frame[i], weights[i]));
    }
    *state = c;
}

/* Returns what will be left of the samples so far once they are all past the cut. */
static pair tail(const aad_gammatone *g, int p, const cascade *c)
{
    const float *mix = g->cut_mix;
    const pair low = plus(scaled(mix[0], c->s0), scaled(mix[1], c->s1));
    const pair high = plus(scaled(mix[2], c->s2), scaled(mix[3], c->s3));
    return times(((const pair *)g->cut_gain)[p], plus(low, high));
}

/* Takes pair p through a frame, and returns its output. `tails` are those that are due now. */
static pair filter(const aad_gammatone *g, int p, const float *frame, cascade *c, pair *tails)
{
    const pair *weights = (const pair *)g->weights + p * g->step;
    const pair pole = ((const pair *)g->poles)[p];
    *c = (cascade){times(pole, c->s0), times(pole, c->s1), times(pole, c->s2), times(pole, c->s3)};
    const int rest = g->length % g->step, first = g->step - rest;
    advance(c, frame, weights, first); /* A later frame ends one length after these samples. */
    pair due = {0};
    if (p < g->cut_pairs) {
        due = tails[p];
        tails[p] = scaled(-1.0f, tail(g, p, c));
    }
    if (rest)
        advance(c, frame + first, weights + first, rest);
    /* n^3 = C(n, 1) + 6 C(n, 2) + 6 C(n, 3) */
    return plus(plus(c->s1, scaled(6.0f, plus(c->s2, c->s3))), due);
}

/* Applies the power law to a squared magnitude, in a fraction of the time that powf takes. */
static inline float compress(const aad_gammatone *g, float power)
{
    union {
        float value;
        uint32_t bits;
    } number = {power};
    const float octave = g->octaves[(number.bits >> 23) & 0xFFu];
    number.bits = (number.bits & 0x007FFFFFu) | 0x3F800000u; /* the mantissa, from 1 to 2 */
    const float x = number.value - 1.5f, *k = g->curve;
    return octave *
           (k[0] + x * (k[1] + x * (k[2] + x * (k[3] + x * (k[4] + x * (k[5] + x * k[6]))))));
}

static void end_frame(aad_gammatone *g, int talker)
{
    const int bands = 2 * g->pairs, state_size = g->pairs * ORDER * PAIR;
    const int tail_size = g->cut_frames * g->cut_pairs * PAIR;
    float *states = g->states + talker * state_size, *tails = g->tails + talker * tail_size;
    if (g->sounds[talker] > 0) {
        pair *due = (pair *)tails + g->oldest_tail * g->cut_pairs;
        for (int p = 0; p < g->pairs; p++) {
            const pair z = filter(g, p, g->frames + talker * g->step, (cascade *)states + p, due);
            g->levels[2 * p] = compress(g, z.re0 * z.re0 + z.im0 * z.im0);
            g->levels[2 * p + 1] = compress(g, z.re1 * z.re1 + z.im1 * z.im1);
        }
    } else { /* In silence, the states would decay into slow subnormal numbers. */
        aad_fill(states, 0.0f, state_size);
        aad_fill(tails, 0.0f, tail_size);
        aad_fill(g->levels, 0.0f, bands);
    }
    for (int c = 0; c < g->width; c++)
        g->output[talker * g->width + c] =
            g->gaps[talker] > 0 ? NAN : aad_dot(g->sums + c * bands, g->levels, bands);
}

static void add_to_frame(aad_gammatone *g, int talker, const float *samples, int count)
{
    float *frame = g->frames + talker * g->step + g->filled;
    int32_t gap = g->gaps[talker], sound = g->sounds[talker];
    for (int n = 0; n < count; n++) {
        const float x = samples[n * g->talkers + talker];
        frame[n] = aad_or_zero(x);
        aad_held(&gap, aad_is_missing(x), g->length);
        aad_held(&sound, frame[n] != 0.0f, g->length);
    }
    g->gaps[talker] = gap;
    g->sounds[talker] = sound;
}

const float *aad_gammatone_run(aad_gammatone *g, const float *samples, int count)
{
    for (int talker = 0; talker < g->talkers; talker++)
        add_to_frame(g, talker, samples, count);
    g->filled += count;
    if (g->filled < g->step)
        return NULL;
    for (int talker = 0; talker < g->talkers; talker++)
        end_frame(g, talker);
    g->filled = 0;
    g->oldest_tail = (g->oldest_tail + 1) % g->cut_frames;
    return g->output;
}
