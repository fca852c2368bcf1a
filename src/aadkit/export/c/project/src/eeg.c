#include "eeg.h"

#include "numeric.h"

void aad_eeg_init(aad_eeg *e, aad_setup *s, int given_channels)
{
    const int channels = aad_read_int(s, 1, AAD_MOST_CHANNELS);
    e->channels = channels;
    aad_gaps_init(&e->gaps, s, channels, given_channels);
    aad_resample_init(&e->resample, s, 1, channels);
    aad_bad_channels_init(&e->bad_channels, s, channels);
    aad_biquads_init(&e->band_pass, s, channels);
    aad_interpolate_init(&e->interpolate, s, channels);
    aad_blinks_init(&e->blinks, s, channels, e->interpolate.precision);
    aad_reference_init(&e->reference, s, channels);
    e->is_centred = aad_read_flag(s);
    if (e->is_centred)
        aad_mean_init(&e->centre, s, 1, channels);
    aad_normalise_init(&e->normalise, s, 1, channels);
    aad_fifo_init(&e->output, s, channels + 1);
}

void aad_eeg_push(aad_eeg *e, const float *sample)
{
    const bool has_come = aad_gaps_run(&e->gaps, sample);
    aad_resample_push(&e->resample, e->gaps.held, has_come);
    for (float *row; (row = aad_resample_pull(&e->resample)) != NULL;) {
        bool valid = aad_resample_is_valid(&e->resample, 0);
        valid = aad_bad_channels_run(&e->bad_channels, row, valid);
        aad_biquads_run(&e->band_pass, row);
        aad_interpolate_run(&e->interpolate, row, e->bad_channels.bad);
        aad_blinks_run(&e->blinks, row, valid);
        aad_reference_run(&e->reference, row);
        if (e->is_centred)
            aad_add_scaled(row, -1.0f, aad_mean_update(&e->centre, 0, row, valid), e->channels);
        aad_normalise_run(&e->normalise, 0, row, valid);
        row[e->channels] = valid; /* in the place of the resampler's flag */
        aad_fifo_put(&e->output, row);
    }
}
