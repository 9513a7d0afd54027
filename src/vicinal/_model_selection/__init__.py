"""Splits, hyperparameter search and cross-validation."""
