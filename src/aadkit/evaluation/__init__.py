"""Cross-validated studies: plan the fits, run the folds, and tabulate the results."""
