#include "windows.h"

#include "numeric.h"

void aad_windows_init(aad_windows *w, aad_setup *s, int columns)
{
    w->samples = aad_read_int(s, 1, AAD_MOST_ROWS);
    w->columns = columns;
    w->next_start = aad_read_int(s, -1, 0); /* A window's length is rounded, and its end is not. */
    aad_clock_init(&w->hop, s);
    w->slots = aad_read_int(s, 1, AAD_MOST_ROWS);
    w->sums = aad_reserve_floats(s, w->slots, columns);
    w->filled = aad_reserve_ints(s, 1, w->slots);
}

bool aad_windows_is_due(const aad_windows *w)
{
    return w->open > 0 && w->filled[w->oldest] == w->samples;
}

void aad_windows_add(aad_windows *w, const float *row)
{
    while (w->next_start <= 0 && w->open < w->slots) {
        const int slot = (w->oldest + w->open++) % w->slots;
        aad_fill(w->sums + slot * w->columns, 0.0f, w->columns);
        w->filled[slot] = 0;
        w->next_start += aad_clock_tick(&w->hop);
    }
    w->next_start -= w->next_start > 0;
    for (int i = 0; i < w->open; i++) {
        const int slot = (w->oldest + i) % w->slots;
        aad_add_scaled(w->sums + slot * w->columns, 1.0f, row, w->columns);
        w->filled[slot]++;
    }
}

const float *aad_windows_take(aad_windows *w)
{
    const float *sums = w->sums + w->oldest * w->columns;
    w->oldest = (w->oldest + 1) % w->slots;
    w->open--;
    return sums;
}
