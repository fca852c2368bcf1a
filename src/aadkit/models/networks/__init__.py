"""Networks and their training. Only this package imports torch for a model."""
