"""Temporal response functions to attended and ignored speech. ``study.py`` has the whole job."""
