#include "mean.h"

void aad_mean_init(aad_mean *m, aad_setup *s, int signals, int columns)
{
    m->forget = aad_read_float(s);
    m->columns = columns;
    m->weights = aad_reserve_floats(s, 1, signals);
    m->means = aad_reserve_floats(s, signals, columns);
}

const float *aad_mean_update(aad_mean *m, int signal, const float *row, float weight)
{
    float *means = m->means + signal * m->columns;
    m->weights[signal] += weight - m->forget * m->weights[signal];
    if (weight > 0.0f) {
        const float share = weight / m->weights[signal];
        for (int c = 0; c < m->columns; c++)
            means[c] += share * (row[c] - means[c]);
    }
    return means;
}
