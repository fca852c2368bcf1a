#include "reference.h"

#include "numeric.h"

void aad_reference_init(aad_reference *r, aad_setup *s, int channels)
{
    r->channels = channels;
    r->count = aad_read_int(s, 1, AAD_MOST_REFERENCES);
    r->weights = aad_read_floats(s, r->count, channels);
    r->chosen = aad_read_indices(s, channels, r->count);
}

void aad_reference_run(const aad_reference *r, float *sample)
{
    float references[AAD_MOST_REFERENCES];
    for (int i = 0; i < r->count; i++)
        references[i] = aad_dot(r->weights + i * r->channels, sample, r->channels);
    for (int c = 0; c < r->channels; c++)
        sample[c] -= references[r->chosen[c]];
}
