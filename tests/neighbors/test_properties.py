"""Predictions equal the reference vote, whatever the order of rows and columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_vote import compute_reference_matrix
from scipy.spatial.distance import cdist

from vicinal import KNeighborsClassifier, KNeighborsRegressor
from vicinal._neighbors import classification
from vicinal._voting import WEIGHT_FUNCTIONS


def make_case(seed):
    """Tenths are inexact, so equal distances differ in their last bits."""
    rng = np.random.default_rng(seed)
    count, width = rng.integers(20, 400), rng.integers(1, 7)
    X = rng.integers(0, rng.choice([2, 4, 1000]), (count + 30, width)) * 0.1
    params = {
        "n_neighbors": rng.integers(1, 10),
        "weights": str(rng.choice(list(WEIGHT_FUNCTIONS))),
        "metric": str(rng.choice(["euclidean", "cityblock", "chebyshev", "hamming"])),
    }
    return rng, X[:count], X[count:], rng.integers(0, 3, count), params


@pytest.mark.parametrize("seed", range(30))
def test_predictions_match_the_reference_vote(seed):
    rng, X, queries, y, params = make_case(seed)
    weights = rng.random(len(X)) * 3 if seed % 2 else None
    queries, excluded = (X, range(len(X))) if seed % 3 == 0 else (queries, None)
    distances = cdist(queries, X, params["metric"])
    shares = compute_reference_matrix(
        distances, params["n_neighbors"], params["weights"], weights, excluded
    )
    queries = None if excluded else queries

    means = KNeighborsRegressor(**params).fit(X, y, weights).predict(queries)
    assert_allclose(means, shares @ y, atol=1e-7)
    model = KNeighborsClassifier(**params).fit(X, y, weights)
    assert_allclose(model.predict_proba(queries), shares @ np.eye(3)[y], atol=1e-7)
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))


@pytest.mark.parametrize("seed", range(30))
def test_order_of_rows_and_columns_changes_nothing(seed):
    rng, X, queries, y, params = make_case(seed)
    weights = rng.integers(1, 4, len(X)) * 0.7
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    model = KNeighborsClassifier(**params).fit(X, y, weights)
    shuffled = KNeighborsClassifier(**params).fit(X[rows][:, columns], y[rows], weights[rows])
    assert_array_equal(shuffled.predict(queries[:, columns]), model.predict(queries))
    assert_allclose(shuffled.predict_proba(queries[:, columns]), model.predict_proba(queries))


@pytest.mark.parametrize("seed", range(15))
def test_zero_weight_and_mask_equal_a_fit_without_those_rows(seed):
    rng, X, queries, y, params = make_case(seed)
    mask = (rng.random(len(X)) < 0.3) | (np.arange(len(X)) < 10)
    expected = KNeighborsRegressor(**params).fit(X[mask], y[mask]).predict(queries)
    assert_allclose(KNeighborsRegressor(**params).fit(X, y, mask).predict(queries), expected)
    assert_allclose(KNeighborsRegressor(**params).fit(X, y).predict(queries, mask=mask), expected)


def test_many_classes_are_predicted_in_batches(monkeypatch):
    monkeypatch.setattr(classification, "_MAX_BATCH_PROBABILITIES", 700)
    x = np.arange(50.0).repeat(2)[:, None]
    assert_array_equal(KNeighborsClassifier(1).fit(x, x[:, 0]).predict(None), x[:, 0])
