"""Simple models fitted to a model's predictions."""
