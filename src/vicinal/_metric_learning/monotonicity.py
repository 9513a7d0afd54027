"""Making a GAM's effects monotone wherever the training rows do not contradict it.

A ridge fit leaves wiggles that are noise. They cost little accuracy, but they produce adjustments
that nobody can defend, such as a lower value for a larger garage.
"""

import numpy as np
from numpy import ndarray
from scipy.optimize import isotonic_regression

from vicinal._metric_learning.knots import KnotGrid
from vicinal._metric_learning.splines import KnotPositions
from vicinal._preprocessing import TableEncoder, TrainingSet, normalize_label

# A constraint is rejected if it raises the sum of squared errors by more than this many residual
# variances, and also by more than this fraction of the sum.
_MAX_CHI_SQUARED = 12.0
_MAX_RELATIVE_ERROR = 0.005
_RATING_SCALES = [
    [normalize_label(level) for level in scale.split(",")]
    for scale in (
        "very poor,poor,fair,below average,average,typical,above average,good,very good,"
        "excellent,very excellent",
        "very low,low,medium,high,very high",
        "very small,small,medium,large,very large",
    )
]


def constrain_effects(
    effects: ndarray,
    grid: KnotGrid,
    positions: KnotPositions,
    training_set: TrainingSet,
    targets: ndarray,
    residual_variance: float,
) -> ndarray:
    """Return (n_knots, 1) `effects` of `targets`, each spline monotone unless the data reject it.

    Of a category, only levels that belong to a rating scale (poor, fair, good) have an order.
    """
    effects, row_count = effects.copy(), len(targets)
    weights = (
        np.ones(row_count) if training_set.sample_weight is None else training_set.sample_weight
    )
    knot_weights = _sum_at_knots(positions, weights, len(effects)) + 1e-3
    deviations = weights * (targets - np.average(targets, weights=weights))
    knot_deviations = _sum_at_knots(positions, deviations, len(effects))
    max_error = residual_variance * max(_MAX_CHI_SQUARED, _MAX_RELATIVE_ERROR * row_count)

    for spline, feature in enumerate(grid.knots.feature_indices):
        knots = np.arange(len(effects))[grid.knots.get_range(spline)]
        if grid.is_category[spline]:
            # The first and last knots are those of unseen and of rare levels.
            codes = _order_rating_levels(training_set.encoder, feature)
            knots = knots[1 + codes[codes < len(knots) - 2]]
        if len(knots) < 2:
            continue
        curve, masses = effects[knots, 0], knot_weights[knots]
        ranks = masses.cumsum() - masses / 2
        is_rising = (ranks - np.average(ranks, weights=masses)) @ knot_deviations[knots] >= 0
        along, against = (
            isotonic_regression(curve, weights=masses, increasing=increasing).x
            for increasing in (is_rising, not is_rising)
        )
        along_error, against_error = ((np.array([along, against]) - curve) ** 2) @ masses
        # The direction in which the feature alone moves the target is what users expect, so the
        # opposite one needs significant evidence.
        if along_error <= against_error + _MAX_CHI_SQUARED * residual_variance:
            effects[knots, 0] = along if along_error <= max_error else curve
        elif against_error <= max_error:
            effects[knots, 0] = against
    return effects


def _sum_at_knots(positions: KnotPositions, values: ndarray, knot_count: int) -> ndarray:
    """Divide each row's value between its two knots on every spline, and sum by knot."""
    knots, upper_parts = positions.lower_knots.ravel(), positions.fractions * values[:, None]
    lower_sums = np.bincount(knots, (values[:, None] - upper_parts).ravel(), knot_count)
    return lower_sums + np.bincount(knots + 1, upper_parts.ravel(), knot_count)


def _order_rating_levels(encoder: TableEncoder, feature: int) -> ndarray:
    """Return the codes of a category's levels that are on one rating scale, lowest first."""
    if encoder.is_derived[feature]:
        return np.empty(0, np.intp)
    levels = encoder.get_levels(encoder.features[feature].column)
    codes = {normalize_label(str(level).replace("_", " ")): i for i, level in enumerate(levels)}
    orders = ([codes[level] for level in scale if level in codes] for scale in _RATING_SCALES)
    return np.array(max(orders, key=len), np.intp)
