"""Analyses of recordings that need no decoder: inspection, timing and response functions."""
