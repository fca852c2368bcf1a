"""Metrics, controls and statistics. Nothing here knows how or where a fold is run."""
