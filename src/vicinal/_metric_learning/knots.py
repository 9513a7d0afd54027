"""Knot placement: at quantiles of each feature, and at the thresholds of a small tree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray
lazy from sklearn.tree import DecisionTreeRegressor

from vicinal._metric_learning.splines import Knots
from vicinal._preprocessing import TableEncoder, TrainingSet

_MAX_FEATURES = 400
_MAX_CLASSES = 64
_MAX_SEGMENTS_PER_FEATURE = 24
_MAX_TOTAL_SEGMENTS = 320
_MAX_TOTAL_LEVELS = 320
_MIN_ROWS_PER_SEGMENT = 40
_MIN_ROWS_PER_LEAF = 100  # on average
_MAX_LEAVES = 32
_MAX_TREE_ROWS = 12_000
_MAX_TREE_OUTPUTS = 8


@dataclass(frozen=True, eq=False)
class KnotGrid:
    """Knots, with statistics of the training rows at each.

    Attributes
    ----------
    knots : Knots
    is_category : ndarray of shape (n_splines,)
    row_fractions : ndarray of shape (n_knots,)
        The fraction of the rows in the segment that ends at the knot.
    z_scores : ndarray of shape (n_knots,)
        The knot's standard score, with the tails compressed.
    split_gains : ndarray of shape (n_knots,)
        The fraction of the target's variance that tree splits in that segment explain.
    """

    knots: Knots
    is_category: ndarray
    row_fractions: ndarray
    z_scores: ndarray
    split_gains: ndarray


class _SplineKnots(NamedTuple):
    """One spline's part of each array of `KnotGrid`."""

    values: ndarray
    row_fractions: ndarray
    z_scores: ndarray
    split_gains: ndarray


class _TreeSplits(NamedTuple):
    splines: ndarray
    thresholds: ndarray
    gains: ndarray

    def select_spline(self, spline: int) -> _TreeSplits:
        is_selected = self.splines == spline
        return _TreeSplits(*(values[is_selected] for values in self))


_NO_SPLITS = _TreeSplits(np.empty(0, np.intp), np.empty(0), np.empty(0))


def build_knot_grid(features: ndarray, encoder: TableEncoder, targets: ndarray) -> KnotGrid | None:
    """Return knots for centered (n_rows, n_outputs) `targets`, or None if no feature varies."""
    selected = select_features(features, targets)
    if not len(selected):
        return None
    is_category = encoder.kinds[selected] == "category"
    is_embedding = np.isin(encoder.kinds[selected], ["text", "vector"])
    nonlinear_count = max(1, int(np.sum(~is_category & ~is_embedding)))
    budget = min(len(features) // _MIN_ROWS_PER_SEGMENT, _MAX_TOTAL_SEGMENTS // nonlinear_count)
    segment_count = min(max(budget, 2), _MAX_SEGMENTS_PER_FEATURE)
    level_counts = iter(
        count_frequent_levels(features[:, selected[is_category]], _MAX_TOTAL_LEVELS)
    )
    splits = _find_tree_splits(features[:, selected], targets)
    dates = [encoder.get_feature_index(column) for column in encoder.date_columns]

    splines = []
    for spline, index in enumerate(selected):
        if is_category[spline]:
            codes = np.arange(-1.0, next(level_counts) + 1)
            splines.append(_SplineKnots(codes, *np.zeros((3, len(codes)))))
        elif index in dates:
            # A date is linear: a curve would follow the last season and extrapolate it.
            splines.append(_select_knots(features[:, index], 1, _NO_SPLITS))
        else:
            count = 1 if is_embedding[spline] else segment_count
            splines.append(_select_knots(features[:, index], count, splits.select_spline(spline)))
    offsets = np.cumsum([0] + [len(spline.values) for spline in splines])
    merged = _SplineKnots(*map(np.concatenate, zip(*splines, strict=True)))
    knots = Knots(selected, offsets, merged.values)
    return KnotGrid(knots, is_category, merged.row_fractions, merged.z_scores, merged.split_gains)


def encode_outputs(training_set: TrainingSet) -> ndarray:
    """Return the target scaled to a range of 1, or indicators of the most frequent classes."""
    target = training_set.target
    if not training_set.is_classification:
        return (target / (np.ptp(target) or 1))[:, None]
    counts = np.bincount(target)
    classes = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MAX_CLASSES)]
    return (target[:, None] == classes).astype(float)


def select_features(features: ndarray, targets: ndarray) -> ndarray:
    """Return the non-constant features; of too many, those most correlated with the targets.

    They are ordered by a hash of their values, so that a fit does not depend on the column order.
    """
    ranges = np.ptp(features, axis=0)
    selected = np.flatnonzero(ranges > 0)
    columns = np.ascontiguousarray(features.T[selected]) / ranges[selected, None]
    hashes = (columns * np.random.default_rng(0).normal(size=len(features))).sum(axis=1)
    order = np.argsort(hashes, kind="stable")
    if len(selected) > _MAX_FEATURES:
        centered = columns[order] - columns.mean(axis=1)[order, None]
        explained = ((centered @ targets) ** 2).sum(axis=1) / (centered**2).sum(axis=1)
        order = order[np.sort(np.argsort(-explained, kind="stable")[:_MAX_FEATURES])]
    return selected[order]


def count_frequent_levels(codes: ndarray, max_total: int) -> list[int]:
    """Return how many levels of each column of `codes` get an effect of their own."""
    frequencies = [np.bincount(np.maximum(column, 0).astype(np.intp)) for column in codes.T]
    pooled = np.sort(np.concatenate([np.zeros(max_total + 1), *frequencies]))
    threshold = max(1, pooled[-max_total - 1])
    return [max(1, int(np.sum(counts > threshold))) for counts in frequencies]


def _find_tree_splits(features: ndarray, targets: ndarray) -> _TreeSplits:
    leaf_count = min(len(features) // _MIN_ROWS_PER_LEAF, _MAX_LEAVES)
    if leaf_count < 4 or targets.shape[1] > _MAX_TREE_OUTPUTS:
        return _NO_SPLITS
    # The tree works in single precision, so the features are scaled to [0, 1].
    minimums, ranges = features.min(axis=0), np.ptp(features, axis=0)
    stride = 1 + len(features) // _MAX_TREE_ROWS
    model = DecisionTreeRegressor(max_leaf_nodes=leaf_count, min_samples_leaf=10, random_state=0)
    tree = model.fit((features[::stride] - minimums) / ranges, targets[::stride]).tree_
    nodes = np.flatnonzero(tree.children_left >= 0)
    errors = tree.impurity * tree.n_node_samples
    gains = errors[nodes] - errors[tree.children_left[nodes]] - errors[tree.children_right[nodes]]
    splines = tree.feature[nodes]
    thresholds = minimums[splines] + tree.threshold[nodes] * ranges[splines]
    return _TreeSplits(splines, thresholds, np.maximum(gains, 0) / max(errors[0], 1e-300))


def _select_knots(values: ndarray, segment_count: int, splits: _TreeSplits) -> _SplineKnots:
    """Return knots at quantiles of `values`, and on both sides of each split threshold."""
    unique, counts = np.unique(values, return_counts=True)
    last = len(unique) - 1
    if last <= segment_count:
        quantiles = np.arange(last)
    else:
        # The square root keeps one very frequent value, such as zero, from taking every knot.
        cumulative = np.sqrt(counts).cumsum()
        steps = np.linspace(cumulative[0], cumulative[-1], segment_count + 1)
        quantiles = cumulative.searchsorted(steps).clip(0, last)
    above_split = unique.searchsorted(splits.thresholds).clip(1, last)
    chosen = np.unique([*quantiles, *above_split, *above_split - 1, 0, last])

    ranks = (counts.cumsum() - counts / 2)[chosen]
    scaled = (unique - unique[0]) / (unique[-1] - unique[0])
    deviations = scaled - np.average(scaled, weights=counts)
    z_scores = deviations / np.sqrt(np.average(deviations**2, weights=counts))
    return _SplineKnots(
        values=unique[chosen],
        row_fractions=np.diff(ranks, prepend=ranks[0]) / np.ptp(ranks),
        z_scores=3 * np.arcsinh(z_scores[chosen] / 3),
        split_gains=np.bincount(chosen.searchsorted(above_split), splits.gains, len(chosen)),
    )
