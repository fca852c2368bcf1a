"""A study as a table of runs, each a learner on a split.

``plan`` turns settings into experiments, ``table`` lays those out as runs, and ``runner`` does the
runs that have no record yet. The runner knows no design: each is a splitter or a learner.
"""
