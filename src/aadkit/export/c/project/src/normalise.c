#include "normalise.h"

#include "numeric.h"

void aad_normalise_init(aad_normalise *n, aad_setup *s, int signals, int columns)
{
    n->enabled = aad_read_flag(s);
    if (!n->enabled)
        return;
    n->pooled = aad_read_flag(s);
    n->columns = columns;
    n->factor = aad_read_float(s);
    n->clip = aad_read_float(s);
    aad_mean_init(&n->spread, s, signals, n->pooled ? 1 : columns);
    n->sizes = aad_reserve_floats(s, 1, columns);
}

void aad_normalise_run(aad_normalise *n, int signal, float *row, bool valid)
{
    if (!n->enabled)
        return;
    for (int c = 0; c < n->columns; c++)
        n->sizes[c] = fabsf(row[c]);
    if (n->pooled)
        n->sizes[0] = aad_sum(n->sizes, n->columns) / (float)n->columns;
    const float *spread = aad_mean_update(&n->spread, signal, n->sizes, valid);
    const float most = n->clip > 0.0f ? n->clip : INFINITY;
    for (int c = 0; c < n->columns; c++)
        row[c] = aad_clamp(aad_ratio(row[c], n->factor * spread[n->pooled ? 0 : c]), -most, most);
}
