/* A lock-free queue of rows, from one push function to aad_decide.
 *
 * Each side writes only its own index, and does so after the row. All that both sides touch is
 * volatile, so the compiler keeps that order. That is enough on one core.
 */
#ifndef AAD_FIFO_H
#define AAD_FIFO_H

#include "setup.h"

typedef struct {
    volatile float *values; /* [slots][columns]; one slot always stays free */
    int slots, columns;
    volatile int next_in, next_out;
} aad_fifo;

void aad_fifo_init(aad_fifo *f, aad_setup *s, int columns);

static inline int aad_fifo_count(const aad_fifo *f)
{
    const int in = f->next_in, out = f->next_out;
    return in >= out ? in - out : in - out + f->slots;
}

static inline int aad_fifo_room(const aad_fifo *f)
{
    return f->slots - 1 - aad_fifo_count(f);
}

/* The caller has made sure that there is room, or that there is a row. */
void aad_fifo_put(aad_fifo *f, const float *row);
void aad_fifo_get(aad_fifo *f, float *row);

#endif
