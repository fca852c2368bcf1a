#include "history.h"

#include "numeric.h"

void aad_history_init(aad_history *h, aad_setup *s, int rows, int columns)
{
    h->values = aad_reserve_floats(s, rows, columns);
    h->rows = rows;
    h->columns = columns;
}

void aad_history_push(aad_history *h, const float *row)
{
    h->newest = (h->newest ? h->newest : h->rows) - 1;
    aad_copy(h->values + h->newest * h->columns, row, h->columns);
}

void aad_history_push_from_rest(aad_history *h, const float *row)
{
    for (int copies = h->started ? 1 : h->rows; copies > 0; copies--)
        aad_history_push(h, row);
    h->started = true;
}

float aad_history_least(const aad_history *h, int column)
{
    float least = INFINITY;
    for (int row = 0; row < h->rows; row++)
        least = aad_min(least, h->values[row * h->columns + column]);
    return least;
}

float aad_history_greatest(const aad_history *h, int column)
{
    float greatest = -INFINITY;
    for (int row = 0; row < h->rows; row++)
        greatest = aad_max(greatest, h->values[row * h->columns + column]);
    return greatest;
}
