/* The front end of the EEG: its stages in their order, from raw samples to what is scored. */
#ifndef AAD_EEG_H
#define AAD_EEG_H

#include "bad_channels.h"
#include "blinks.h"
#include "fifo.h"
#include "gaps.h"
#include "interpolate.h"
#include "normalise.h"
#include "reference.h"
#include "resample.h"

typedef struct {
    int channels; /* that the model reads */
    aad_gaps gaps;
    aad_resample resample;
    aad_bad_channels bad_channels;
    aad_biquads band_pass;
    aad_interpolate interpolate;
    aad_blinks blinks;
    aad_reference reference;
    bool is_centred; /* Whether a running mean is subtracted. */
    aad_mean centre;
    aad_normalise normalise;
    aad_fifo output; /* Rows of [channels], and then 1 if the row is valid. */
} aad_eeg;

void aad_eeg_init(aad_eeg *e, aad_setup *s, int given_channels);

static inline bool aad_eeg_has_room(const aad_eeg *e)
{
    return aad_fifo_room(&e->output) >= e->resample.most_outputs;
}

void aad_eeg_push(aad_eeg *e, const float *sample);

#endif
