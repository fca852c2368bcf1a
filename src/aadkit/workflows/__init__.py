"""Whole jobs, which read a study or its results from files and write a folder."""
