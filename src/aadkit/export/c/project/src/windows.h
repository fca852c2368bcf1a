/* Sums rows over windows that may overlap. Each has its own sum, so no rounding builds up. */
#ifndef AAD_WINDOWS_H
#define AAD_WINDOWS_H

#include "clock.h"

typedef struct {
    int samples; /* in a window */
    int columns;
    aad_clock hop;  /* in samples */
    int next_start; /* The samples until another window opens. */
    int slots, oldest, open;
    float *sums;     /* [slots][columns], as a ring */
    int32_t *filled; /* [slots] */
} aad_windows;

void aad_windows_init(aad_windows *w, aad_setup *s, int columns);

/* Tells whether the oldest window is complete. If it is, take it before adding another row. */
bool aad_windows_is_due(const aad_windows *w);

void aad_windows_add(aad_windows *w, const float *row);

/* Returns the sums of the oldest window, which last until the next row is added. */
const float *aad_windows_take(aad_windows *w);

#endif
