"""The generalized additive model, against known effects and direct refits."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from vicinal._metric_learning import AdditiveModel, Knots
from vicinal._metric_learning.design_matrix import build_design_matrix
from vicinal._metric_learning.gam import (
    fit_discriminants,
    fit_least_squares,
    fit_logistic,
    fit_regression,
)
from vicinal._metric_learning.knots import build_knot_grid
from vicinal._preprocessing import TableEncoder

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
X = pl.DataFrame(
    {
        "x": RNG.uniform(-3, 3, ROW_COUNT),
        "noise": RNG.normal(size=ROW_COUNT),
        "level": RNG.choice(["a", "b", "c"], ROW_COUNT),
    }
)
SIGNAL = 2 * np.sin(X["x"].to_numpy()) + (X["level"] == "b").to_numpy()
ENCODER, FEATURES = TableEncoder.fit_transform(
    X, {"x": "number", "noise": "number", "level": "category"}
)


def build_design(targets, sample_weight=None):
    outputs = targets.reshape(ROW_COUNT, -1)
    grid = build_knot_grid(FEATURES, ENCODER, outputs - outputs.mean(axis=0))
    positions = grid.knots.locate_values(FEATURES)
    return grid.knots, build_design_matrix(grid, positions, sample_weight)


def compute_rmse(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def test_least_squares_recovers_the_effects_and_shrinks_a_noise_column():
    targets = SIGNAL + np.random.default_rng(1).normal(0, 0.5, ROW_COUNT)
    knots, design = build_design(targets)
    fit = fit_least_squares(design, targets[:, None])
    assert compute_rmse(fit.scores[:, 0], SIGNAL) < 0.12
    assert_allclose(AdditiveModel(knots, fit.effects).compute_scores(FEATURES), fit.scores)
    noise_spline = knots.feature_indices.tolist().index(1)
    assert np.ptp(fit.effects[knots.get_range(noise_spline)]) < 0.2


@pytest.mark.parametrize("is_weighted", [False, True])
def test_leave_one_out_score_ignores_the_row_s_own_target(is_weighted):
    targets = SIGNAL + np.random.default_rng(1).normal(0, 0.5, ROW_COUNT)
    _, design = build_design(targets, np.tile([1.8, 0.2], ROW_COUNT // 2) if is_weighted else None)
    shifted = targets.copy()
    shifted[0] += 1
    before, after = (fit_least_squares(design, values[:, None]) for values in (targets, shifted))
    in_sample_change = after.scores[0, 0] - before.scores[0, 0]
    assert abs(after.loo_scores[0, 0] - before.loo_scores[0, 0]) < 0.15 * in_sample_change


def test_logistic_fit_recovers_the_probabilities():
    labels = (np.random.default_rng(1).random(ROW_COUNT) < expit(SIGNAL)).astype(float)
    fit = fit_logistic(build_design(labels)[1], labels)
    assert compute_rmse(expit(fit.scores[:, 0]), expit(SIGNAL)) < 0.08
    # Leaving a row out moves its score away from its label.
    assert ((fit.loo_scores - fit.scores)[:, 0] * (2 * labels - 1) <= 0).all()


def test_discriminants_have_unit_variance_within_classes():
    classes = np.digitize(SIGNAL + np.random.default_rng(1).normal(0, 0.5, ROW_COUNT), [-0.5, 1])
    indicators = np.eye(3)[classes]
    scores = fit_discriminants(build_design(indicators)[1], indicators).scores
    means = np.array([scores[classes == code].mean(axis=0) for code in range(3)])
    assert_allclose((scores - means[classes]).std(axis=0), 1, atol=0.15)
    assert np.ptp(means[:, 0]) > 3


def test_regression_selects_the_logarithm_only_for_multiplicative_effects():
    values = SIGNAL + np.random.default_rng(1).normal(0, 0.1, ROW_COUNT)
    assert fit_regression(build_design(values)[1], values + 4).link.offset is None
    assert fit_regression(build_design(values)[1], np.exp(values)).link.offset is not None


def test_regression_limits_the_influence_of_one_extreme_target():
    targets = SIGNAL + np.random.default_rng(1).normal(0, 0.1, ROW_COUNT)
    _, design = build_design(targets)
    targets[0] = -100
    robust, plain = fit_regression(design, targets).gam, fit_least_squares(design, targets[:, None])
    robust_error, plain_error = (compute_rmse(fit.scores[:, 0], SIGNAL) for fit in (robust, plain))
    assert robust_error < 0.5 * plain_error


def test_sample_weights_decide_between_conflicting_rows():
    signs = np.tile([1, -1], ROW_COUNT // 2)
    targets = signs * SIGNAL
    labels = (np.random.default_rng(1).random(ROW_COUNT) < expit(targets)).astype(float)
    _, design = build_design(targets, np.where(signs > 0, 1.98, 0.02))
    assert compute_rmse(fit_least_squares(design, targets[:, None]).scores[:, 0], SIGNAL) < 0.1
    assert compute_rmse(expit(fit_logistic(design, labels).scores[:, 0]), expit(SIGNAL)) < 0.1


def test_only_the_most_correlated_of_very_many_features_get_splines():
    values = np.random.default_rng(0).normal(size=(100, 450))
    X = pl.DataFrame(values)
    encoder, features = TableEncoder.fit_transform(X, dict.fromkeys(X.columns, "number"))
    selected = build_knot_grid(features, encoder, values[:, -1:]).knots.feature_indices
    assert len(selected) == 400
    assert 449 in selected


def test_inconsistent_knots_are_rejected():
    with pytest.raises(ValueError, match="offsets"):
        Knots(np.array([0]), np.array([0, 5]), np.zeros(3))
    with pytest.raises(ValueError, match="2 features"):
        Knots(np.array([2]), np.array([0, 2]), np.arange(2.0)).check_feature_count(2)
