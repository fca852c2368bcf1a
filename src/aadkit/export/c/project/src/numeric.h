/* Arithmetic on numbers and short vectors, which all the stages share. */
#ifndef AAD_NUMERIC_H
#define AAD_NUMERIC_H

#include <math.h>

#include "aad.h"

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "NaN marks a missing sample, so build without -ffast-math and -ffinite-math-only."
#endif

static inline float aad_min(float a, float b)
{
    return a < b ? a : b;
}

static inline float aad_max(float a, float b)
{
    return a > b ? a : b;
}

/* Limits x to a range. NaN gives `least`. */
static inline float aad_clamp(float x, float least, float most)
{
    return aad_min(aad_max(x, least), most);
}

/* Divides, and gives 0 unless the denominator is positive. */
static inline float aad_ratio(float numerator, float denominator)
{
    return denominator > 0.0f ? numerator / denominator : 0.0f;
}

static inline bool aad_is_missing(float sample)
{
    return !(fabsf(sample) <= AAD_LARGEST_SAMPLE);
}

static inline float aad_or_zero(float sample)
{
    return aad_is_missing(sample) ? 0.0f : sample;
}

/* A retriggerable hold. Tells whether `event` was true in any of the last `count` calls. */
static inline bool aad_held(int32_t *left, bool event, int count)
{
    *left = event ? count : *left - (*left > 0);
    return *left > 0;
}

void aad_fill(float *x, float value, int count);
void aad_copy(float *to, const float *from, int count);
void aad_scale(float *x, float factor, int count);
void aad_add_scaled(float *sum, float factor, const float *x, int count);
float aad_sum(const float *x, int count);
float aad_dot(const float *x, const float *y, int count);

/* Returns the index of the greatest value, and of several equal ones the first. */
int aad_argmax(const float *x, int count);

#endif
