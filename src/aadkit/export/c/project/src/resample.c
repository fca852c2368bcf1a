#include "resample.h"

#include "numeric.h"

void aad_resample_init(aad_resample *r, aad_setup *s, int signals, int width)
{
    const int columns = signals * (width + 1);
    r->signals = signals;
    r->width = width;
    r->phases = aad_read_int(s, 1, AAD_MOST_COLUMNS);
    aad_clock_init(&r->spacing, s);
    aad_require(s, r->spacing.whole > 0);
    r->most_outputs = s->failed ? 1 : (r->phases - 1) / r->spacing.whole + 1;
    const int taps = aad_read_int(s, 1, AAD_MOST_ROWS);
    r->centre = aad_read_int(s, 0, taps - 1);
    r->kernels = aad_read_floats(s, r->phases, taps);
    r->most_missing = aad_read_float(s);
    aad_history_init(&r->inputs, s, taps, columns);
    r->row = aad_reserve_floats(s, 1, columns);
}

void aad_resample_push(aad_resample *r, const float *sample, bool valid)
{
    float *flags = r->row + r->signals * r->width;
    for (int signal = 0, c = 0; signal < r->signals; signal++) {
        flags[signal] = valid ? 0.0f : 1.0f;
        for (; c < (signal + 1) * r->width; c++) {
            r->row[c] = sample[c];
            if (aad_is_missing(sample[c])) {
                r->row[c] = 0.0f;
                flags[signal] = 1.0f;
            }
        }
    }
    aad_history_push_from_rest(&r->inputs, r->row);
    r->ahead -= r->phases;
}

float *aad_resample_pull(aad_resample *r)
{
    if (r->ahead >= 0)
        return NULL;
    const int taps = r->inputs.rows, columns = r->inputs.columns;
    const float *kernel = r->kernels + (r->ahead + r->phases) * taps;
    r->ahead += aad_clock_tick(&r->spacing);

    /* A kernel sums to 1, so it can weigh the differences from its centre. A constant then passes
     * exactly, where a plain sum would ripple, and a flat electrode would not look flat. */
    const float *centre = aad_history_at(&r->inputs, r->centre);
    float *output = r->row;
    aad_fill(output, 0.0f, columns);
    for (int age = 0; age < taps; age++) {
        const float *input = aad_history_at(&r->inputs, age), weight = kernel[age];
        for (int c = 0; c < columns; c++)
            output[c] += weight * (input[c] - centre[c]);
    }
    aad_add_scaled(output, 1.0f, centre, columns);
    return output;
}

bool aad_resample_is_valid(const aad_resample *r, int signal)
{
    return r->row[r->signals * r->width + signal] < r->most_missing;
}
