"""How remote each row is as a whole.

Cell scores miss a row whose values fit each other but no other row's, and a small group of such
rows, which are each other's donors.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._prediction.columnwise.copula import NormalScores
from vicinal._prediction.columnwise.fitter import ColumnModelFitter
from vicinal._prediction.columnwise.model import exclude_own_rows
from vicinal._search import build_index

_MAX_NEIGHBORS = 40
_MIN_DISTINCT_VALUES = 10
_MIN_DISTANCE = 0.05  # in standard deviations: no row is remote from a tight cluster within this
_MIN_FACTOR_SPREAD = 0.05


class RowScores(NamedTuple):
    """A score on the scale of the cell scores, and the nearest rows, for each row."""

    scores: ndarray
    neighbors: ndarray


def score_rows(fitter: ColumnModelFitter, donor_count: int, n_jobs: int | None) -> RowScores | None:
    """Score rows by a simplified local outlier factor. Return None without continuous features."""
    points = _standardize_continuous_features(fitter)
    if not points.shape[1]:
        return None
    donor_rows = fitter.row_order[:donor_count]
    k = min(_MAX_NEIGHBORS, len(donor_rows) // 3)
    index = build_index(points[donor_rows])
    row_filter = exclude_own_rows(donor_rows, np.arange(len(points)))
    neighbors = index.query_knn(points, k, n_jobs, row_filter=row_filter)
    nearest = donor_rows[neighbors.rows.reshape(-1, k)]
    # Only the farther half counts, so a group of fewer than k / 2 outliers does not hide itself.
    distances = neighbors.distances.reshape(-1, k)[:, k // 2 :].mean(axis=1) + _MIN_DISTANCE
    factors = distances / np.median(distances[nearest], axis=1)
    median, upper = np.quantile(factors, [0.5, 0.9])
    excess = (factors - median) / max(upper - median, _MIN_FACTOR_SPREAD)
    # Correct rows of real tables have a heavy tail, so the evidence grows only logarithmically.
    return RowScores(2.5 * np.arcsinh(excess / 2), nearest)


def _standardize_continuous_features(fitter: ColumnModelFitter) -> ndarray:
    """Return the features with many distinct values. In the others, any rare value is remote."""
    encoder = fitter.encoder
    features = encoder.fill_missing(fitter.features.copy())
    blocks = [features[:, :0]]
    for values in features.T[(encoder.kinds == "number") & ~encoder.is_derived]:
        counts = np.unique(values, return_counts=True)[1]
        if len(counts) >= _MIN_DISTINCT_VALUES and 2 * counts.max() < len(values):
            scaled = (values - values.mean()) / np.ptp(values)
            # Normal scores limit the effect of skew, and z-scores keep that of gross errors.
            normal_scores = NormalScores.fit(values).transform(values)
            blocks.append((scaled / scaled.std() + normal_scores)[:, None] / 2)
    for block in encoder.get_feature_blocks("vector"):
        if spread := np.linalg.norm(features[:, block].std(axis=0)):
            blocks.append(features[:, block] / spread)
    return np.hstack(blocks)
