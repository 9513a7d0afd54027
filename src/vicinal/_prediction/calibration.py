"""Probability calibration of the classes' vote shares."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy import ndarray

_POWERS = (0.02, 0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15, 1.3, 1.6, 2.0)
_MAX_FITTED_SHARES = 30_000


@dataclass(frozen=True)
class ProbabilityCalibrator:
    """probability ∝ (share + floor) ** power, which keeps the classes in the vote's order."""

    floor: float
    power: float

    @classmethod
    def fit(cls, shares: ndarray, codes: ndarray, sample_weight: ndarray | None = None) -> Self:
        """Minimize the log loss over a grid, given held-out vote `shares` and class `codes`."""
        step = 1 + shares.size // _MAX_FITTED_SHARES
        shares, codes = shares[::step], codes[::step]
        row_count, class_count = shares.shape
        # Label smoothing by one pseudo-row: a few dozen correct votes do not prove certainty.
        labels = (np.eye(class_count)[codes] * row_count + 1 / class_count) / (row_count + 1)
        if sample_weight is not None:
            labels *= sample_weight[::step, None]
        floors = np.geomspace(1e-3, 1, 10) / class_count
        candidates = [cls(floor, power) for floor, power in product(floors.tolist(), _POWERS)]
        return min(candidates, key=lambda c: -np.vdot(labels, np.log(c.transform(shares))))

    def transform(self, shares: ndarray) -> ndarray:
        """Return probabilities for vote `shares` of shape (queries, classes)."""
        scores = (shares + self.floor) ** self.power
        return scores / scores.sum(axis=1, keepdims=True)
