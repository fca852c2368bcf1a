#include "numeric.h"

void aad_fill(float *x, float value, int count)
{
    for (int i = 0; i < count; i++)
        x[i] = value;
}

void aad_copy(float *to, const float *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

void aad_scale(float *x, float factor, int count)
{
    for (int i = 0; i < count; i++)
        x[i] *= factor;
}

void aad_add_scaled(float *sum, float factor, const float *x, int count)
{
    for (int i = 0; i < count; i++)
        sum[i] += factor * x[i];
}

float aad_sum(const float *x, int count)
{
    float sum = 0.0f;
    for (int i = 0; i < count; i++)
        sum += x[i];
    return sum;
}

/* Four sums go side by side, so that no addition waits for the one before. */
float aad_dot(const float *x, const float *y, int count)
{
    float a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f;
    for (; count >= 4; count -= 4, x += 4, y += 4) {
        a += x[0] * y[0];
        b += x[1] * y[1];
        c += x[2] * y[2];
        d += x[3] * y[3];
    }
    for (int i = 0; i < count; i++)
        a += x[i] * y[i];
    return (a + b) + (c + d);
}

int aad_argmax(const float *x, int count)
{
    int best = 0;
    for (int i = 1; i < count; i++)
        if (x[i] > x[best])
            best = i;
    return best;
}
