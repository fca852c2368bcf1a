"""The report, from result tables alone."""
