"""The path for a few queries gives exactly the results of the general path, or declines."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal import KNeighborsClassifier, KNeighborsRegressor
from vicinal._search import build_index
from vicinal._voting import (
    WEIGHT_FUNCTIONS,
    ClassAggregates,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
)


@pytest.mark.parametrize("function", WEIGHT_FUNCTIONS)
@pytest.mark.parametrize("k", [1, 5, 40])
def test_results_equal_those_of_the_general_path(function, k):
    rng, params = np.random.default_rng(k), VoteParams(k, function)
    points = rng.normal(size=(100, 3))
    points[1] = points[0]  # a tie of two rows
    queries = np.vstack([points[:1], rng.normal(size=(9, 3))])
    targets = [ClassAggregates(rng.integers(0, 3, 100), 3), ValueAggregates(rng.random((100, 2)))]
    search = WeightedNeighborSearch(build_index(points, "euclidean"))

    results = search.small_batch_predictor.predict(queries, params, targets, None)

    for result, target in zip(results, targets, strict=True):
        assert_array_equal(result, search.predict(queries, params, target))


def test_a_tie_beyond_the_searched_width_is_declined():
    search = WeightedNeighborSearch(build_index(np.eye(10), "euclidean"))
    targets = [ValueAggregates(np.arange(10))]
    predictor = search.small_batch_predictor
    assert predictor.predict(np.zeros((1, 10)), VoteParams(1), targets, None) is None


@pytest.mark.parametrize("level_count", [3, 12, 10_000])
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_batch_size_does_not_change_predictions(estimator, level_count):
    rng = np.random.default_rng(level_count)
    X, queries = rng.integers(0, level_count, (2, 500, 3)) * 0.1
    model = estimator(weights="distance").fit(X, rng.integers(0, 4, 500))
    one_by_one = np.concatenate([model.predict(query[None]) for query in queries[:40]])
    assert_array_equal(one_by_one, model.predict(queries)[:40])
