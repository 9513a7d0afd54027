"""Explanations of predictions, and model summaries."""
