"""Conformal prediction intervals for regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
lazy from scipy.optimize import nnls

from vicinal._prediction.raw_predictions import RawValuePredictions

_DIFFICULTY_QUANTILE = 0.85
_MIN_DIFFICULTY = 0.1  # as a fraction of the mean error, so that no interval has zero width


@dataclass(frozen=True)
class ConformalCalibrator:
    """Normalized split-conformal intervals: a row's error is divided by its *difficulty*.

    The difficulty is linear in the spread of the neighbors' targets, the size of the prediction
    and the distance to the nearest row. The highest predictions, whose errors have the longest
    tail, get a further factor of up to 2.
    """

    prediction_quantiles: ndarray  # the minimum, and where `tail_factor` starts and fully applies
    coefficients: ndarray  # of the four difficulty features
    tail_factor: float
    nonconformity_scores: ndarray  # error / difficulty of the held-out rows, sorted

    @classmethod
    def fit(cls, predictions: RawValuePredictions, actual: ndarray) -> Self:
        """Fit on `predictions` for held-out rows whose targets are `actual`."""
        errors = np.abs(predictions.outputs - actual)
        quantiles = np.quantile(predictions.outputs, [0, 0.5, 0.8])
        calibrator = cls(quantiles, np.zeros(4), 1.0, errors)
        if not errors.any():
            return calibrator
        features = calibrator._compute_difficulty_features(predictions)
        calibrator = replace(calibrator, coefficients=_fit_upper_quantile(features, errors))

        scores = errors / calibrator._compute_difficulty(predictions)
        overall_bound = np.quantile(scores, 0.9, method="higher")
        tail_bound = np.quantile(scores[predictions.outputs >= quantiles[2]], 0.9, method="higher")
        if overall_bound > 0:
            tail_factor = float(np.clip(tail_bound / overall_bound, 1, 2))
            calibrator = replace(calibrator, tail_factor=tail_factor)

        scores = errors / calibrator._compute_difficulty(predictions)
        return replace(calibrator, nonconformity_scores=np.sort(scores))

    def compute_half_widths(self, predictions: RawValuePredictions, coverage: float) -> ndarray:
        """Return half-widths; inf if ceil(coverage * (n + 1)) exceeds the n calibration rows."""
        row_count = len(self.nonconformity_scores)
        rank = int(np.ceil(coverage * (row_count + 1) - 1e-9))
        if rank > row_count:
            return np.full(len(predictions.outputs), np.inf)
        # The difficulty was fitted on these same rows, which understates about two of the scores.
        score = self.nonconformity_scores[min(rank + 2, row_count) - 1]
        return score * self._compute_difficulty(predictions)

    def _compute_difficulty_features(self, predictions: RawValuePredictions) -> ndarray:
        sizes = np.maximum(predictions.outputs - self.prediction_quantiles[0], 0)
        # Without a neighbor the distance is infinite, and a zero coefficient would raise a warning.
        distances = np.where(np.isnan(sizes), np.nan, predictions.nearest_distances)
        return np.column_stack([np.ones(len(sizes)), predictions.target_std, sizes, distances])

    def _compute_difficulty(self, predictions: RawValuePredictions) -> ndarray:
        features = self._compute_difficulty_features(predictions)
        factors = np.interp(
            predictions.outputs, self.prediction_quantiles[1:], [1, self.tail_factor]
        )
        return (features * self.coefficients).sum(axis=1) * factors


def _fit_upper_quantile(features: ndarray, errors: ndarray) -> ndarray:
    """Fit a quantile regression with non-negative coefficients by reweighted least squares."""
    feature_means, mean_error = features.mean(axis=0) + np.finfo(float).tiny, errors.mean()
    features, errors = features / feature_means, errors / mean_error
    weights = np.ones(len(errors))
    for _ in range(20):
        coefficients = nnls(features * weights[:, None], errors * weights)[0]
        residuals = errors - features @ coefficients
        pinball_slopes = np.abs(_DIFFICULTY_QUANTILE - (residuals <= 0))
        weights = np.sqrt(pinball_slopes / np.maximum(np.abs(residuals), 0.05))
    coefficients[0] += _MIN_DIFFICULTY
    return coefficients / feature_means * mean_error
