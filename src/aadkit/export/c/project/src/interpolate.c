#include "interpolate.h"

#include <float.h>

#include "numeric.h"

static int triangle(int rows)
{
    return rows * (rows + 1) / 2;
}

void aad_interpolate_init(aad_interpolate *p, aad_setup *s, int channels)
{
    p->channels = channels;
    p->precision = aad_read_floats(s, channels, channels);
    p->lost = aad_reserve_ints(s, 1, channels);
    p->factor = aad_reserve_floats(s, 1, triangle(channels));
    p->solution = aad_reserve_floats(s, 1, channels);
}

/* Lists the bad channels, and returns how many at the front of the list are as they were. */
static int list_lost(aad_interpolate *p, const int32_t *bad)
{
    int count = 0, unchanged = 0;
    for (int c = 0; c < p->channels; c++) {
        if (!bad[c])
            continue;
        if (unchanged == count && count < p->lost_count && p->lost[count] == c)
            unchanged++;
        p->lost[count++] = c;
    }
    p->lost_count = count;
    return unchanged;
}

/* A row of the factor depends only on those above it, so the rows before `first` stay. */
static void factorise(aad_interpolate *p, int first)
{
    for (int i = first; i < p->lost_count; i++) {
        const float *given = p->precision + p->lost[i] * p->channels;
        float *row = p->factor + triangle(i);
        for (int j = 0; j < i; j++) {
            const float *above = p->factor + triangle(j);
            row[j] = (given[p->lost[j]] - aad_dot(row, above, j)) / above[j];
        }
        /* Where all the channels of one reference are lost, the last pivot is near rounding. */
        const float diagonal = given[p->lost[i]];
        row[i] = sqrtf(aad_max(diagonal - aad_dot(row, row, i), FLT_EPSILON * diagonal));
    }
}

void aad_interpolate_run(aad_interpolate *p, float *sample, const int32_t *bad)
{
    factorise(p, list_lost(p, bad));
    float *x = p->solution;
    for (int i = 0; i < p->lost_count; i++)
        sample[p->lost[i]] = 0.0f;
    for (int i = 0; i < p->lost_count; i++) {
        const float *row = p->factor + triangle(i);
        const float known = aad_dot(p->precision + p->lost[i] * p->channels, sample, p->channels);
        x[i] = (-known - aad_dot(row, x, i)) / row[i];
    }
    for (int i = p->lost_count - 1; i >= 0; i--) {
        const float *row = p->factor + triangle(i);
        x[i] /= row[i];
        aad_add_scaled(x, -x[i], row, i);
        sample[p->lost[i]] = x[i];
    }
}
