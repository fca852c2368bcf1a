"""Plans, fits and resumes the folds of a cross-validation."""
