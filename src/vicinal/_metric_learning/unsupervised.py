"""The default metric of a table without a target, in which no column dominates.

It is a Manhattan distance in which two random rows differ by about 1 in a number.

- A number is compared mostly by rank, so skew and outliers do not inflate its differences.
- A category weighs less the more levels it has. Otherwise its rare matches would decide.
- Columns that repeat each other divide the weight of one.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.stats import rankdata

from vicinal._metric_learning.fixed_learner import build_norm
from vicinal._metric_learning.fixed_metrics import FeatureSelection
from vicinal._metric_learning.spline_metric import SplineMetric
from vicinal._metric_learning.splines import AdditiveModel, Knots
from vicinal._preprocessing import TableEncoder, compute_content_order

_MAX_SAMPLE_ROWS = 2000
_MAX_KNOTS = 64
# Two uniform ranks differ by 1/3 on average, and two normal z-scores by 1.13.
_RANK_WEIGHT, _Z_SCORE_WEIGHT = 2.25, 0.25
_TAIL_Z_SCORES = 4.0 ** np.arange(-1, 12)
_MISMATCH_WEIGHT = 1.5  # a balanced binary column then counts like the ranks of 0 and 1
_MIN_MISMATCH_WEIGHT = 0.08
_MISSING_WEIGHT = 0.5
_MAX_ASSOCIATION_LEVELS = 32


def build_unsupervised_metric(
    encoder: TableEncoder, features: ndarray, column_weights: Mapping[str, float]
) -> SplineMetric:
    """Return the metric for `features`, with each column's weight times its `column_weights`."""
    sample = features[compute_content_order(features)[:_MAX_SAMPLE_ROWS]]
    is_missing_indicator = np.array([feature.part == "missing" for feature in encoder.features])
    is_number = (encoder.kinds == "number") & ~encoder.is_derived
    numbers = np.flatnonzero(is_number)
    others = np.flatnonzero(~is_number & ~encoder.is_derived | is_missing_indicator)

    weights = np.where(is_missing_indicator, _MISSING_WEIGHT, 1.0)
    for block in encoder.get_feature_blocks("category"):
        weights[block] = _compute_mismatch_weight(features[:, block.start])
    for block in [*encoder.get_feature_blocks("latitude"), *encoder.get_feature_blocks("vector")]:
        weights[block] = 1 / _estimate_mean_distance(encoder, block, sample)
    for block in encoder.get_feature_blocks("text"):
        # If few words recur, most texts are zero, and scaling up would make the others remote.
        weights[block] = 1 / max(1.0, _estimate_mean_distance(encoder, block, sample))
    factors = np.array([column_weights.get(name, 1.0) for name in encoder.columns])
    weights *= (factors / _estimate_redundancy(encoder, sample))[encoder.column_indices]

    splines = [_fit_rank_spline(features[:, index]) for index in numbers]
    offsets = np.cumsum([0, *(spline.shape[1] for spline in splines)])
    values, heights = np.hstack([np.empty((2, 0)), *splines])
    selected = np.append(others, numbers)
    selection = FeatureSelection(selected, np.full(len(selected), np.nan))
    return SplineMetric(
        feature_indices=others,
        spline_indices=np.arange(len(numbers)),
        knot_heights=heights,
        model=AdditiveModel(Knots(numbers, offsets, values), np.empty((len(values), 0))),
        norm=build_norm(encoder, selection, weights[selected], p=1),
    )


def restrict_metric(
    metric: SplineMetric, encoder: TableEncoder, columns: Collection[str]
) -> SplineMetric:
    """Return the result of `build_unsupervised_metric` with zero weight outside `columns`."""
    is_kept = np.array([feature.column in columns for feature in encoder.features])
    for block in encoder.get_feature_blocks("latitude"):
        is_kept[block] = is_kept[block].all()
    sources = np.append(metric.feature_indices, metric.model.knots.feature_indices)
    return replace(
        metric, norm=replace(metric.norm, weights=metric.norm.weights * is_kept[sources])
    )


def _fit_rank_spline(values: ndarray) -> ndarray:
    """Return knots and their heights, as two rows."""
    unique, counts = np.unique(values, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(values)
    median = np.median(values)
    spread = 1.25 * np.abs(unique - median) @ counts / len(values) or abs(median) or 1.0
    quantiles = unique[ranks.searchsorted(np.linspace(ranks[0], ranks[-1], _MAX_KNOTS))]
    # A spline is constant beyond its ends, so knots far outside the data keep queries there apart.
    tails = unique[0] - spread * _TAIL_Z_SCORES, unique[-1] + spread * _TAIL_Z_SCORES
    knots = np.unique(np.concatenate([quantiles, *tails, np.nextafter(unique[-1:], np.inf)]))
    z_scores = np.arcsinh((knots - median) / spread)
    return np.array(
        [knots, _RANK_WEIGHT * np.interp(knots, unique, ranks) + _Z_SCORE_WEIGHT * z_scores]
    )


def _compute_mismatch_weight(codes: ndarray) -> float:
    frequencies = np.bincount(codes.astype(np.intp)) / len(codes)
    effective_level_count = max(2.0, 1 / np.sum(frequencies**2))
    return max(_MIN_MISMATCH_WEIGHT, _MISMATCH_WEIGHT * (2 / effective_level_count) ** 0.75)


def _estimate_mean_distance(encoder: TableEncoder, block: slice, sample: ndarray) -> float:
    """Return the mean unweighted distance in one block of features, or 1 if it is constant."""
    indices = np.arange(block.start, block.stop)
    selection = FeatureSelection(indices, np.full(len(indices), np.nan))
    norm = build_norm(encoder, selection, np.ones(len(indices)), p=1)
    values = sample[:, block]
    differences = norm.compute_differences(values, np.roll(values, len(values) // 2, axis=0))
    return float(differences.sum(axis=1).mean()) or 1.0


def _estimate_redundancy(encoder: TableEncoder, sample: ndarray) -> ndarray:
    """Return, for each column, how many columns carry the same information, itself included.

    The association of two columns is the mean squared canonical correlation between their ranks or
    level indicators. It is 1 for a copy. Squaring it keeps weak associations from adding up.
    """
    bases, column_indices = [np.empty((len(sample), 0))], []
    for index in np.flatnonzero(
        np.isin(encoder.kinds, ["number", "category"]) & ~encoder.is_derived
    ):
        values = sample[:, index]
        if encoder.kinds[index] == "number":
            terms = rankdata(values)[:, None]
        else:
            terms = values[:, None] == np.unique(values)[:_MAX_ASSOCIATION_LEVELS]
        basis, singular_values, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
        bases.append(basis[:, singular_values > 1e-6])
        column_indices += [encoder.column_indices[index]] * bases[-1].shape[1]
    membership = np.equal.outer(np.arange(len(encoder.columns)), column_indices).astype(float)
    sizes = membership.sum(axis=1)
    basis = np.hstack(bases)
    overlaps = membership @ (basis.T @ basis) ** 2 @ membership.T
    overlaps -= np.outer(sizes, sizes) / len(sample)  # the expected overlap of unrelated columns
    associations = overlaps.clip(min=0) / np.maximum.outer(sizes, sizes).clip(min=1)
    np.fill_diagonal(associations, 1)
    return np.sum(associations**2, axis=1)
