"""From recordings to what models read: referenced, resampled, filtered and scaled signals."""
