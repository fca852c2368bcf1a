/* Whole numbers of steps that follow a fractional period exactly, by Bresenham's method.
 *
 * Only intervals are counted, so nothing drifts or overflows however long the decoder runs.
 */
#ifndef AAD_CLOCK_H
#define AAD_CLOCK_H

#include "setup.h"

typedef struct {
    int whole, numerator, denominator; /* The period is whole + numerator / denominator. */
    int remainder;
} aad_clock;

static inline void aad_clock_init(aad_clock *c, aad_setup *s)
{
    c->whole = aad_read_int(s, 0, AAD_MOST_WORDS);
    c->denominator = aad_read_int(s, 1, 1 << 30);
    c->numerator = aad_read_int(s, c->whole ? 0 : 1, c->denominator - 1);
    c->remainder = aad_read_int(s, 0, c->denominator - 1);
}

/* Returns the number of steps to the next tick. */
static inline int aad_clock_tick(aad_clock *c)
{
    c->remainder += c->numerator;
    if (c->remainder < c->denominator)
        return c->whole;
    c->remainder -= c->denominator;
    return c->whole + 1;
}

#endif
