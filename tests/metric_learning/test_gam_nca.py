"""The NCA gradient, and the metric that the GAM + NCA learner returns."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from vicinal._metric_learning import FixedMetricLearner, GamNcaLearner
from vicinal._metric_learning.design_matrix import build_design_matrix
from vicinal._metric_learning.gam import fit_logistic, fit_regression
from vicinal._metric_learning.knots import build_knot_grid
from vicinal._metric_learning.nca_coordinates import CoordinateLayout
from vicinal._metric_learning.nca_optimizer import NCAOptimizer
from vicinal._preprocessing import TrainingSet, prepare_labeled_table
from vicinal._search import build_index


def make_training_set(is_classification=False, row_count=200):
    """Return a table with every kind of coordinate."""
    rng = np.random.default_rng(0)
    shop, x = rng.integers(6, size=row_count), rng.normal(size=row_count)
    X = pl.DataFrame(
        {
            "x": x,
            "noise": rng.normal(size=row_count),
            "shop": [f"s{index}" for index in shop],
            "open": rng.random(row_count) < 0.5,
            "lat": rng.uniform(40, 50, row_count),
            "lon": rng.uniform(0, 10, row_count),
            "embedding": rng.normal(size=(row_count, 3)),
        }
    )
    y = np.exp(x + shop / 4 + rng.normal(0, 0.3, row_count))
    table = prepare_labeled_table(X, y > 2 if is_classification else y, None, is_classification)
    return TrainingSet.from_table(table)


def compute_column_shares(metric, training_set):
    features = training_set.features
    shares = metric.compute_feature_contributions(features, np.roll(features, 1, axis=0))
    totals = training_set.encoder.sum_by_column(shares).mean(axis=0)
    return dict(zip(training_set.encoder.columns, totals, strict=True))


@pytest.mark.parametrize("is_classification", [False, True])
def test_nca_gradient_equals_finite_differences(is_classification):
    rng = np.random.default_rng(1)
    data = replace(
        make_training_set(is_classification),
        sample_weight=rng.uniform(0.5, 1.5, 200),
        exclusion_groups=rng.integers(20, size=200),
    )
    target = data.target.astype(float)
    grid = build_knot_grid(data.features, data.encoder, (target - target.mean())[:, None])
    positions = grid.knots.locate_values(data.features)
    design = build_design_matrix(grid, positions, data.sample_weight)
    if is_classification:
        gam, link = fit_logistic(design, target), None
    else:
        gam, link = fit_regression(design, target)
    layout = CoordinateLayout.from_grid(grid, data.encoder)
    optimizer = NCAOptimizer(data, layout, positions, gam, link)
    objective = optimizer.build_objective()

    parameters = rng.normal(0, 0.2, len(optimizer.parameters))
    _, gradient = optimizer.compute_penalized_loss(parameters, objective)
    step = 0.01  # the loss is computed in single precision
    losses = [
        [optimizer.compute_penalized_loss(parameters + shift, objective)[0] for shift in shifts]
        for shifts in (step * np.eye(len(parameters)), -step * np.eye(len(parameters)))
    ]
    assert_allclose(gradient, np.subtract(*losses) / (2 * step), rtol=0.005, atol=0.005)


@pytest.mark.parametrize("learner", [GamNcaLearner(), FixedMetricLearner()])
def test_differences_sum_to_the_search_distance(learner):
    data = make_training_set()
    metric = learner.fit(data)
    points = metric.transform(data.features)
    neighbors = build_index(points, metric.search_metric).query_knn(points[:1], 50)
    differences = metric.norm.compute_differences(points[[0] * 50], points[neighbors.rows])
    assert_allclose(differences.sum(axis=1), neighbors.distances)


def test_informative_column_gets_a_larger_share_than_noise():
    data = make_training_set()
    shares = compute_column_shares(GamNcaLearner().fit(data), data)
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["x"] > 2 * shares["noise"]


def test_feature_adjustments_sum_to_the_adjusted_target():
    data = make_training_set()
    adjustment = GamNcaLearner().fit(data).adjustment
    queries, neighbors, targets = data.features[:50], data.features[50:100], data.target[50:100]
    residuals = adjustment.link.compute_residuals(targets, adjustment.compute_scores(neighbors))
    expected = adjustment.link.restore_targets(residuals, adjustment.compute_scores(queries))
    parts = adjustment.compute_feature_adjustments(queries, neighbors, targets)
    assert_allclose(targets + parts.sum(axis=1), expected)
    assert GamNcaLearner(adjust=False).fit(data).adjustment is None


def test_sample_weights_select_the_informative_column():
    rng = np.random.default_rng(0)
    X, is_first = pl.DataFrame(rng.normal(size=(600, 2)), ["a", "b"]), np.arange(600) < 300
    y = np.where(is_first, X["a"], X["b"]) + rng.normal(0, 0.1, 600)
    data = TrainingSet.from_table(prepare_labeled_table(X, y, None, False))
    for column, is_heavy in (("a", is_first), ("b", ~is_first)):
        weighted = replace(data, sample_weight=np.where(is_heavy, 100.0, 1.0))
        metric = GamNcaLearner(adjust=False).fit(weighted)
        assert compute_column_shares(metric, data)[column] > 0.7


def test_equal_sample_weights_change_nothing():
    data = make_training_set()
    weighted = replace(data, sample_weight=np.full(data.row_count, 1000.0))
    first, second = (GamNcaLearner().fit(rows).norm.weights for rows in (data, weighted))
    assert_array_equal(first, second)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_unit_of_the_target_does_not_change_the_metric(unit):
    data = make_training_set()
    data = replace(data, target=np.log(data.target))
    expected = compute_column_shares(GamNcaLearner().fit(data), data)
    metric = GamNcaLearner().fit(replace(data, target=data.target * unit))
    assert compute_column_shares(metric, data) == pytest.approx(expected, abs=0.01)


def test_constant_target_gives_no_metric():
    data = make_training_set()
    assert GamNcaLearner().fit(replace(data, target=np.ones(data.row_count))) is None


@pytest.mark.parametrize("metric_name", ["manhattan", "euclidean", "cosine"])
def test_vector_column_is_ranked_by_cosine_distance(metric_name):
    vectors = np.random.default_rng(0).normal(1, 2, size=(100, 12))
    table = prepare_labeled_table(pl.DataFrame({"v": vectors}), range(100), None, False)
    data = TrainingSet.from_table(table)
    metric = FixedMetricLearner(metric_name).fit(data)
    points = metric.transform(data.features)
    actual = build_index(points, metric.search_metric).query_knn(points, 5)
    assert_array_equal(actual.rows, build_index(vectors, "cosine").query_knn(vectors, 5).rows)


def test_digits_as_one_vector_column_score_as_they_do_as_an_array():
    images, labels = load_digits(return_X_y=True)
    table = prepare_labeled_table(pl.DataFrame({"image": images}), labels, None, True)
    data = TrainingSet.from_table(table)
    metric = GamNcaLearner().fit(data.select_rows(np.arange(0, len(labels), 2)))

    def compute_accuracy(points, search_metric):
        nearest = build_index(points[::2], search_metric).query_knn(points[1::2], 1).rows
        return np.mean(labels[::2][nearest] == labels[1::2])

    accuracy = compute_accuracy(metric.transform(data.features), metric.search_metric)
    assert accuracy > compute_accuracy(images, "euclidean") - 0.015
