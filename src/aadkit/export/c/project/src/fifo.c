#include "fifo.h"

void aad_fifo_init(aad_fifo *f, aad_setup *s, int columns)
{
    f->slots = aad_read_int(s, 2, AAD_MOST_ROWS);
    f->columns = columns;
    f->values = aad_reserve_floats(s, f->slots, columns);
}

void aad_fifo_put(aad_fifo *f, const float *row)
{
    const int slot = f->next_in;
    for (int c = 0; c < f->columns; c++)
        f->values[slot * f->columns + c] = row[c];
    f->next_in = (slot + 1) % f->slots;
}

void aad_fifo_get(aad_fifo *f, float *row)
{
    const int slot = f->next_out;
    for (int c = 0; c < f->columns; c++)
        row[c] = f->values[slot * f->columns + c];
    f->next_out = (slot + 1) % f->slots;
}
