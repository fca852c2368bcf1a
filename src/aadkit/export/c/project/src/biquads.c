#include "biquads.h"

enum { B0, B1, B2, A1, A2, DC_GAIN, COEFFICIENTS };
enum { X1, X2, Y1, Y2, PAST };
enum { MOST_SECTIONS = 16 };

void aad_biquads_init(aad_biquads *b, aad_setup *s, int columns)
{
    b->sections = aad_read_int(s, 1, MOST_SECTIONS);
    b->columns = columns;
    b->coefficients = aad_read_floats(s, b->sections, COEFFICIENTS);
    b->past = aad_reserve_floats(s, b->sections * columns, PAST);
}

void aad_biquads_run(aad_biquads *b, float *row)
{
    float *past = b->past;
    for (int section = 0; section < b->sections; section++) {
        const float *k = b->coefficients + section * COEFFICIENTS;
        for (int c = 0; c < b->columns; c++, past += PAST) {
            const float x = row[c];
            if (!b->started) {
                past[X1] = past[X2] = x;
                past[Y1] = past[Y2] = k[DC_GAIN] * x;
            }
            const float fed = k[B0] * x + k[B1] * past[X1] + k[B2] * past[X2];
            row[c] = fed - k[A1] * past[Y1] - k[A2] * past[Y2];
            past[X2] = past[X1];
            past[X1] = x;
            past[Y2] = past[Y1];
            past[Y1] = row[c];
        }
    }
    b->started = true;
}
