#include "gammatone.h"

#include "numeric.h"

enum { ORDER = 4, OCTAVES = 256, CURVE_TERMS = 7, MOST_BANDS = 64 };

typedef struct {
    float re, im;
} phasor;

/* A band's four filters. At the end of a frame, sk is the past weighted by C(age, k) p^age. */
typedef struct {
    phasor s0, s1, s2, s3;
} cascade;

void aad_gammatone_init(aad_gammatone *g, aad_setup *s, int talkers)
{
    g->talkers = talkers;
    g->bands = aad_read_int(s, 1, MOST_BANDS);
    g->width = aad_read_int(s, 1, MOST_BANDS);
    g->step = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    g->length = aad_read_int(s, g->step, AAD_MOST_ROWS);
    g->weights = aad_read_floats(s, g->bands, 2 * g->step);
    g->poles = aad_read_floats(s, g->bands, 2);
    g->cut_bands = aad_read_int(s, 0, g->bands);
    g->cut_frames = g->length / g->step;
    g->cut_mix = aad_read_floats(s, 1, ORDER);
    g->cut_gain = aad_read_floats(s, g->cut_bands, 2);
    g->octaves = aad_read_floats(s, 1, OCTAVES);
    g->curve = aad_read_floats(s, 1, CURVE_TERMS);
    g->sums = aad_read_floats(s, g->bands, g->width);

    g->filled = g->step - 1; /* The first frame ends with the first sample. */
    g->frames = aad_reserve_floats(s, talkers, g->step);
    g->states = aad_reserve_floats(s, talkers, g->bands * ORDER * 2);
    g->tails = aad_reserve_floats(s, talkers, g->cut_frames * g->cut_bands * 2);
    g->sounds = aad_reserve_ints(s, 1, talkers);
    g->gaps = aad_reserve_ints(s, 1, talkers);
    g->output = aad_reserve_floats(s, talkers, g->width);
}

static inline phasor get(const float *pairs, int index)
{
    return (phasor){pairs[2 * index], pairs[2 * index + 1]};
}

static inline void put(float *pairs, int index, phasor z)
{
    pairs[2 * index] = z.re;
    pairs[2 * index + 1] = z.im;
}

static inline phasor plus(phasor a, phasor b)
{
    return (phasor){a.re + b.re, a.im + b.im};
}

static inline phasor times(phasor a, phasor b)
{
    return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline phasor scaled(float factor, phasor z)
{
    return (phasor){factor * z.re, factor * z.im};
}

/* Adds some samples of a frame. This loop is most of the decoder's work. */
static inline cascade advance(cascade c, const float *frame, const float *weights, int from, int to)
{
    for (int i = from; i < to; i++) {
        c.s3 = plus(c.s3, c.s2);
        c.s2 = plus(c.s2, c.s1);
        c.s1 = plus(c.s1, c.s0);
        c.s0 = plus(c.s0, scaled(frame[i], get(weights, i)));
    }
    return c;
}

/* Returns what will be left of the samples so far once they are all past the cut. */
static phasor tail(const aad_gammatone *g, int band, cascade c)
{
    const float *mix = g->cut_mix;
    const phasor low = plus(scaled(mix[0], c.s0), scaled(mix[1], c.s1));
    const phasor high = plus(scaled(mix[2], c.s2), scaled(mix[3], c.s3));
    return times(get(g->cut_gain, band), plus(low, high));
}

/* Takes one band through a frame, and returns its output. `tails` are those that are due now. */
static phasor filter(const aad_gammatone *g, int band, const float *frame, float *state,
                     float *tails)
{
    const float *weights = g->weights + band * 2 * g->step;
    const phasor pole = get(g->poles, band);
    cascade c = {times(pole, get(state, 0)), times(pole, get(state, 1)),
                 times(pole, get(state, 2)), times(pole, get(state, 3))};
    phasor due = {0.0f, 0.0f};
    int done = 0;
    if (band < g->cut_bands) {
        done = g->step - g->length % g->step; /* A later frame ends one length after this. */
        c = advance(c, frame, weights, 0, done);
        due = get(tails, band);
        put(tails, band, tail(g, band, c));
    }
    c = advance(c, frame, weights, done, g->step);
    put(state, 0, c.s0);
    put(state, 1, c.s1);
    put(state, 2, c.s2);
    put(state, 3, c.s3);
    /* n^3 = C(n, 1) + 6 C(n, 2) + 6 C(n, 3) */
    return plus(plus(c.s1, scaled(6.0f, plus(c.s2, c.s3))), scaled(-1.0f, due));
}

/* Applies the power law to a squared magnitude, in a fraction of the time that powf takes. */
static float compress(const aad_gammatone *g, float power)
{
    union {
        float value;
        uint32_t bits;
    } number = {power};
    const float octave = g->octaves[(number.bits >> 23) & 0xFFu];
    number.bits = (number.bits & 0x007FFFFFu) | 0x3F800000u; /* the mantissa, from 1 to 2 */
    const float x = number.value - 1.5f, *k = g->curve;
    return octave * (k[0] + x * (k[1] + x * (k[2] + x * (k[3] + x * (k[4] + x * (k[5] + x * k[6]))))));
}

static void end_frame(aad_gammatone *g, int talker)
{
    const int state_size = g->bands * ORDER * 2, tail_size = g->cut_bands * 2;
    float *states = g->states + talker * state_size, *output = g->output + talker * g->width;
    float *tails = g->tails + talker * g->cut_frames * tail_size;
    aad_fill(output, g->gaps[talker] ? NAN : 0.0f, g->width);
    if (!g->sounds[talker]) { /* The states would otherwise decay into slow subnormal numbers. */
        aad_fill(states, 0.0f, state_size);
        aad_fill(tails, 0.0f, g->cut_frames * tail_size);
        return;
    }
    const float *frame = g->frames + talker * g->step;
    float *due = tails + g->oldest_tail * tail_size;
    for (int band = 0; band < g->bands; band++) {
        const phasor z = filter(g, band, frame, states + band * ORDER * 2, due);
        const float level = compress(g, z.re * z.re + z.im * z.im);
        aad_add_scaled(output, level, g->sums + band * g->width, g->width);
    }
}

const float *aad_gammatone_run(aad_gammatone *g, const float *sample)
{
    for (int talker = 0; talker < g->talkers; talker++) {
        const bool is_missing = aad_is_missing(sample[talker]);
        const float x = is_missing ? 0.0f : sample[talker];
        g->frames[talker * g->step + g->filled] = x;
        aad_held(g->gaps + talker, is_missing, g->length);
        aad_held(g->sounds + talker, x != 0.0f, g->length);
    }
    if (++g->filled < g->step)
        return NULL;
    for (int talker = 0; talker < g->talkers; talker++)
        end_frame(g, talker);
    g->filled = 0;
    g->oldest_tail = (g->oldest_tail + 1) % g->cut_frames;
    return g->output;
}
