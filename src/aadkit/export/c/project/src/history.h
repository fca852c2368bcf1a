/* A delay line, which holds the last rows of a signal. */
#ifndef AAD_HISTORY_H
#define AAD_HISTORY_H

#include "setup.h"

typedef struct {
    float *values; /* [rows][columns], as a ring */
    int rows, columns, newest;
    bool started;
} aad_history;

void aad_history_init(aad_history *h, aad_setup *s, int rows, int columns);

/* Adds a row. Before the first, the signal is taken to be 0. */
void aad_history_push(aad_history *h, const float *row);

/* Adds a row. Before the first, the signal is taken to rest at that row. */
void aad_history_push_from_rest(aad_history *h, const float *row);

/* Returns the row that was pushed `age` rows ago, where 0 is the newest. */
static inline const float *aad_history_at(const aad_history *h, int age)
{
    const int row = h->newest + age;
    return h->values + (row < h->rows ? row : row - h->rows) * h->columns;
}

/* These return the extreme of one column over all the rows. */
float aad_history_least(const aad_history *h, int column);
float aad_history_greatest(const aad_history *h, int column);

#endif
