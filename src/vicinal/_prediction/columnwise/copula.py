"""A Gaussian copula that fills missing predictors from correlated ones."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy.special import ndtri

_EM_ITERATIONS = 8
_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A monotone map from values to quantiles of the standard normal distribution."""

    values: ndarray
    scores: ndarray

    @classmethod
    def fit(cls, values: ndarray) -> Self:
        """Return the map for the finite `values`. Equal values get their middle rank."""
        unique, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if not len(unique):
            return cls(np.zeros(1), np.zeros(1))
        return cls(unique, ndtri((counts.cumsum() - counts / 2) / counts.sum()))

    def transform(self, values: ndarray) -> ndarray:
        """Return the scores of `values`, and NaN for non-finite ones."""
        return np.where(np.isfinite(values), np.interp(values, self.values, self.scores), np.nan)

    def invert_scores(self, scores: ndarray) -> ndarray:
        return np.interp(scores, self.scores, self.values)


class _Conditional(NamedTuple):
    filled: ndarray  # the scores, with conditional means for the missing ones
    covariance_sum: ndarray  # the conditional covariance, summed over the rows


@dataclass(frozen=True, eq=False)
class GaussianCopula:
    """A joint distribution in which the columns' normal scores are multivariate normal."""

    marginals: list[NormalScores]
    precision: ndarray

    @classmethod
    def fit(cls, values: ndarray) -> Self:
        """Fit (n_rows, n_columns) `values`, with NaN where missing, by expectation-maximization."""
        marginals = [NormalScores.fit(column) for column in values.T]
        scores = _compute_scores(marginals, values)
        identity = precision = np.eye(len(marginals))
        # The prior is worth one row, and keeps collinear columns invertible.
        prior = (1 + _RIDGE * len(values)) * identity
        for _ in range(_EM_ITERATIONS if np.isnan(scores).any() else 1):
            filled, covariance_sum = _compute_conditional(scores, precision)
            precision = np.linalg.inv((filled.T @ filled + covariance_sum + prior) / len(values))
        return cls(marginals, precision)

    def fill_missing(self, values: ndarray) -> ndarray:
        """Return `values` with the conditional median for each non-finite value."""
        is_missing = ~np.isfinite(values)
        rows = np.flatnonzero(is_missing.any(axis=1))
        scores = _compute_conditional(_compute_scores(self.marginals, values[rows]), self.precision)
        filled = values.copy()
        for column, marginal in enumerate(self.marginals):
            selected = is_missing[rows, column]
            filled[rows[selected], column] = marginal.invert_scores(scores.filled[selected, column])
        return filled


def _compute_scores(marginals: list[NormalScores], values: ndarray) -> ndarray:
    scores = np.empty(values.shape)
    for column, marginal in enumerate(marginals):
        scores[:, column] = marginal.transform(values[:, column])
    return scores


def _compute_conditional(scores: ndarray, precision: ndarray) -> _Conditional:
    """Given the known set K, the missing set M has covariance P[M, M]⁻¹ and mean −that × P[M, K] z.

    Rows with the same number of missing values are solved as one batch.
    """
    is_missing = np.isnan(scores)
    filled, covariance_sum = np.nan_to_num(scores), np.zeros_like(precision)
    missing_counts = is_missing.sum(axis=1)
    for count in np.unique(missing_counts[missing_counts > 0]):
        rows = np.flatnonzero(missing_counts == count)
        columns = np.nonzero(is_missing[rows])[1].reshape(-1, count)
        blocks = columns[:, :, None], columns[:, None, :]
        covariances = np.linalg.inv(precision[blocks])
        products = np.einsum("rmk,rk->rm", precision[columns], filled[rows])
        filled[rows[:, None], columns] = -np.einsum("rij,rj->ri", covariances, products)
        np.add.at(covariance_sum, blocks, covariances)
    return _Conditional(filled, covariance_sum)
