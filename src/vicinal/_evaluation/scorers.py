"""Scoring functions.

Each score is computed as one value per sample, whose mean is the score. For a score that is not a
plain mean (F1, AUC, R²), that value is the score plus the sample's first-order influence on it.
The variance of the values then gives every confidence interval and paired comparison without
resampling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vicinal._evaluation.intervals import (
    compute_log_interval,
    compute_standard_error,
    compute_wilson_interval,
)


class Score(NamedTuple):
    """A score and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float


def _compute_accuracy(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return (probabilities.argmax(axis=1) == actual).astype(float)


def _compute_balanced_accuracy(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    is_correct, support = _compute_accuracy(actual, probabilities), np.bincount(actual)
    recall = np.bincount(actual, is_correct) / np.maximum(support, 1)
    influence = (is_correct - recall[actual]) * len(actual) / support[actual]
    return (recall.sum() + influence) / np.count_nonzero(support)


def _compute_macro_f1(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    predicted, class_count = probabilities.argmax(axis=1), probabilities.shape[1]
    is_correct = predicted == actual
    # F1 = 2 × true positives / (actual count + predicted count)
    counts = np.bincount(np.concatenate([actual, predicted]), minlength=class_count)
    f1 = 2 * np.bincount(actual, is_correct, class_count) / np.maximum(counts, 1)
    influence = (2 * is_correct - f1[actual]) / counts[actual] - f1[predicted] / counts[predicted]
    return (f1.sum() + influence * len(actual)) / np.count_nonzero(counts)


def _compute_placements(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the fraction of `reference` below each of `values`, counting ties as half."""
    reference = np.sort(reference)
    rank_sums = reference.searchsorted(values) + reference.searchsorted(values, "right")
    return rank_sums / (2 * len(reference))


def _compute_auc(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the macro-averaged one-vs-rest ROC AUC, from DeLong's placement values."""
    present_codes = np.unique(actual)
    if len(present_codes) < 2:
        return np.full(len(actual), np.nan)
    values = np.zeros(len(actual))
    for code in present_codes:
        is_positive = actual == code
        positives, negatives = probabilities[is_positive, code], probabilities[~is_positive, code]
        positive_placements = _compute_placements(positives, negatives)
        negative_placements = 1 - _compute_placements(negatives, positives)
        auc, prevalence = positive_placements.mean(), is_positive.mean()
        values[is_positive] += auc + (positive_placements - auc) / prevalence
        values[~is_positive] += auc + (negative_placements - auc) / (1 - prevalence)
    return values / len(present_codes)


def _compute_log_loss(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    likelihoods = probabilities[np.arange(len(actual)), actual]
    return 0.0 - np.log(np.clip(likelihoods, np.finfo(float).eps, 1))  # 0.0 - 0.0 is not -0.0


def _compute_brier_score(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the squared error of the probabilities; halved for two classes, as in scikit-learn."""
    likelihoods = probabilities[np.arange(len(actual)), actual]
    squared_errors = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * likelihoods + 1
    return squared_errors / 2 if probabilities.shape[1] <= 2 else squared_errors


def _compute_squared_errors(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (predicted - actual) ** 2


def _compute_absolute_errors(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(predicted - actual)


def _compute_unexplained_variance(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if np.ptp(actual) == 0:
        return np.full(len(actual), np.nan)
    errors, deviations = (predicted - actual) ** 2, (actual - actual.mean()) ** 2
    fraction = errors.mean() / deviations.mean()
    return fraction + (errors - fraction * deviations) / deviations.mean()


def _compute_coverage(actual: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    return ((intervals[:, 0] <= actual) & (actual <= intervals[:, 1])).astype(float)


# Ranking scores take each user's count of relevant items, and `is_hit` of shape (users, n).
def _compute_precision(relevant_counts: np.ndarray, is_hit: np.ndarray) -> np.ndarray:
    return is_hit.mean(axis=1)


def _compute_recall(relevant_counts: np.ndarray, is_hit: np.ndarray) -> np.ndarray:
    return is_hit.sum(axis=1) / relevant_counts


def _compute_ndcg(relevant_counts: np.ndarray, is_hit: np.ndarray) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(is_hit.shape[1]) + 2)
    ideal_gains = discounts.cumsum()[np.minimum(relevant_counts, len(discounts)) - 1]
    return is_hit @ discounts / ideal_gains


@dataclass(frozen=True)
class Scorer:
    """A scoring function and its display format.

    The mean of `compute_values(actual, output)` is a proportion, where higher is better, or a
    loss. `transform` maps that mean to the reported score, such as MSE to RMSE.
    """

    label: str
    loss_label: str
    compute_values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    kind: Literal["proportion", "loss"]
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    unit: Literal["percent", "target", "none"] = "none"

    def compute_score(self, values: np.ndarray, groups: np.ndarray | None = None) -> Score:
        """Return the score of the per-sample `values`, with its confidence interval."""
        mean = float(np.clip(values.mean(), 0, 1 if self.kind == "proportion" else None))
        error = compute_standard_error(values, groups)
        if self.kind == "proportion":
            # The number of Bernoulli trials whose mean would have this standard error.
            effective_size = mean * (1 - mean) / error.value**2 if error.value > 1e-12 else 0
            bounds = compute_wilson_interval(
                mean, effective_size or len(values), error.critical_value
            )
        else:
            bounds = compute_log_interval(mean, error)
        value, *transformed_bounds = self.transform(np.array([mean, *bounds])).tolist()
        return Score(value, min(*transformed_bounds, value), max(*transformed_bounds, value))

    def to_losses(self, values: np.ndarray) -> np.ndarray:
        """Orient the per-sample `values` so that lower is better."""
        return 1 - values if self.kind == "proportion" else values


SCORERS = {
    "accuracy": Scorer("Accuracy", "Error rate", _compute_accuracy, "proportion", unit="percent"),
    "balanced_accuracy": Scorer(
        "Balanced accuracy",
        "Balanced error rate",
        _compute_balanced_accuracy,
        "proportion",
        unit="percent",
    ),
    "f1": Scorer("Macro F1", "1 − macro F1", _compute_macro_f1, "proportion"),
    "auc": Scorer("AUC", "1 − AUC", _compute_auc, "proportion"),
    "log_loss": Scorer("Log loss", "Log loss", _compute_log_loss, "loss"),
    "brier": Scorer("Brier score", "Brier score", _compute_brier_score, "loss"),
    "rmse": Scorer("RMSE", "RMSE", _compute_squared_errors, "loss", np.sqrt, unit="target"),
    "mae": Scorer("MAE", "MAE", _compute_absolute_errors, "loss", unit="target"),
    "r2": Scorer("R²", "1 − R²", _compute_unexplained_variance, "loss", lambda mean: 1 - mean),
    "coverage": Scorer(
        "Coverage of the {coverage} prediction interval",
        "Miscoverage",
        _compute_coverage,
        "proportion",
        unit="percent",
    ),
    "precision": Scorer("Precision at {n}", "1 − precision", _compute_precision, "proportion"),
    "recall": Scorer("Recall at {n}", "1 − recall", _compute_recall, "proportion"),
    "ndcg": Scorer("nDCG at {n}", "1 − nDCG", _compute_ndcg, "proportion"),
}
SCORINGS = {
    "classification": ("accuracy", "balanced_accuracy", "f1", "auc", "log_loss", "brier"),
    "regression": ("rmse", "mae", "r2"),
}


def compute_row_losses(scoring: str, actual: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Return one loss per row, whose mean decreases as the score named `scoring` improves.

    For classification, `actual` holds class codes and `output` has shape (rows, classes).
    """
    scorer = SCORERS[scoring]
    return scorer.to_losses(scorer.compute_values(actual, output))
