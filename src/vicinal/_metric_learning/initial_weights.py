"""The starting point of NCA: weights derived from the GAM's effects and the tree's splits."""

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.gam import GAMFit
from vicinal._metric_learning.knots import KnotGrid
from vicinal._metric_learning.nca_coordinates import CoordinateLayout, FeatureBlock
from vicinal._metric_learning.nca_parameters import MetricWeights
from vicinal._metric_learning.splines import KnotPositions
from vicinal._preprocessing import TrainingSet

_TINY = np.finfo(float).tiny
_MAX_SAMPLE_ROWS = 2000
_MIN_RELATIVE_IMPORTANCE = 0.2  # of the mean: a feature may matter only in interactions
_TOTAL_IMPORTANCE = 4.5  # for one feature; it grows with the fourth root of the feature count
_FEATURES_PER_VECTOR = 4
_SLOPE_INFLUENCE = 0.3


def compute_initial_weights(
    training_set: TrainingSet,
    layout: CoordinateLayout,
    positions: KnotPositions,
    gam: GAMFit,
    encoding_spreads: ndarray,
    score_spreads: ndarray,
) -> MetricWeights:
    """Return weights under which a feature's typical difference is about its importance.

    The spreads are the standard deviations of the target encodings and of the GAM's scores.
    """
    importances = _compute_importances(layout, positions, gam.effects)
    knot_splines = layout.grid.knots.spline_indices
    # Two uniform values are a third of their range apart on average.
    lengths = 3 * importances[knot_splines] * np.isin(knot_splines, layout.numbers)
    # A target-encoded category divides its importance between its two coordinates.
    mismatch_fractions = np.where(np.isin(layout.categories, layout.target_encoded), 0.5, 1)
    encoding_spreads = encoding_spreads + 1e-9 * score_spreads[0]
    score_count = len(score_spreads)

    def compute_block_weight(block: FeatureBlock) -> float:
        values = training_set.features[:, block.features]
        spread = block.distance_function(values, np.median(values, axis=0)).mean() + 1e-9
        if not block.is_vector:
            return 4 * importances.max() / spread
        own_importances = importances[layout.find_splines(block.features)]
        return 2 * _FEATURES_PER_VECTOR * own_importances.max(initial=0) / spread

    return MetricWeights(
        segments=lengths * _compute_segment_fractions(layout.grid, gam.effects),
        mismatches=importances[layout.categories] * mismatch_fractions,
        target_encodings=importances[layout.target_encoded] * 0.5 / encoding_spreads,
        scores=(
            np.full(score_count, score_count**-0.5)
            if training_set.is_classification
            else 1 / score_spreads
        ),
        blocks=np.array([compute_block_weight(block) for block in layout.blocks]),
    )


def _compute_importances(
    layout: CoordinateLayout, positions: KnotPositions, effects: ndarray
) -> ndarray:
    """Return each spline's importance, from the spread of its effect or its gain in the tree."""
    sample_effects = positions.select_rows(slice(_MAX_SAMPLE_ROWS)).interpolate(effects)
    spreads = np.sqrt(sample_effects.var(axis=0).sum(axis=1))
    gains = np.bincount(layout.grid.knots.spline_indices, layout.grid.split_gains)
    importances = np.maximum(
        spreads / (spreads.max() + _TINY), np.sqrt(gains / (gains.max() + _TINY))
    )
    importances = np.sqrt(importances + _MIN_RELATIVE_IMPORTANCE * importances.mean() + 1e-6)
    # A vector's hundreds of components must not dilute the other columns.
    counts = np.ones(len(importances))
    for features in layout.encoder.get_feature_blocks("vector"):
        splines = layout.find_splines(features)
        counts[splines] = _FEATURES_PER_VECTOR / max(len(splines), 1)
    return importances * _TOTAL_IMPORTANCE * counts.sum() ** 0.25 / (importances * counts).sum()


def _compute_segment_fractions(grid: KnotGrid, effects: ndarray) -> ndarray:
    """Return each segment's fraction of its spline's length.

    The base is the mean of a rank and a z-score transformation. A segment is longer where the
    GAM's effect is steep or the tree splits.
    """
    knot_splines = grid.knots.spline_indices

    def normalize_per_spline(lengths: ndarray) -> ndarray:
        lengths = lengths.copy()
        lengths[grid.knots.offsets[:-1]] = 0  # no segment ends at a spline's first knot
        return lengths / (np.bincount(knot_splines, lengths)[knot_splines] + _TINY)

    base = (grid.row_fractions + normalize_per_spline(np.diff(grid.z_scores, prepend=0))) / 2
    slopes = normalize_per_spline(np.linalg.norm(np.diff(effects, axis=0, prepend=0), axis=1))
    splits = np.sqrt(grid.split_gains) * normalize_per_spline(grid.split_gains)
    return normalize_per_spline(base + _SLOPE_INFLUENCE * slopes + splits)
