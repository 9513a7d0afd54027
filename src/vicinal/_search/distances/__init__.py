"""Metrics: their names, their lower-bound embeddings, and the function that computes distances."""
