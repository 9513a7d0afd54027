"""Scores with confidence intervals, and comparison with baselines."""

from vicinal._evaluation.evaluation import Evaluation
from vicinal._evaluation.evaluation_data import BOOSTING, LINEAR, MAJORITY_CLASS, MEAN
from vicinal._evaluation.from_predictions import score_classes, score_numbers, score_ratings
from vicinal._evaluation.intervals import compute_standard_error
from vicinal._evaluation.scorers import SCORERS, SCORINGS, Score, compute_row_losses

__all__ = [
    "BOOSTING",
    "LINEAR",
    "MAJORITY_CLASS",
    "MEAN",
    "SCORERS",
    "SCORINGS",
    "Evaluation",
    "Score",
    "compute_row_losses",
    "compute_standard_error",
    "score_classes",
    "score_numbers",
    "score_ratings",
]
