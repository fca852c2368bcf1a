"""EEG recordings: their time axis, channels and triggers, and a reader for each format."""
