"""KNNImputer matches scikit-learn's, and shares ties as the reference vote does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_vote import compute_reference_shares
from sklearn import impute
from sklearn.metrics.pairwise import nan_euclidean_distances

from vicinal import KNNImputer


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("missing_values", [np.nan, -999])
def test_values_match_scikit_learn(weights, missing_values):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12))
    X[rng.random(X.shape) < [0.1] * 8 + [0.5, 0.7, 0.99, 1]] = missing_values
    X[-1] = missing_values
    params = {"weights": weights, "missing_values": missing_values, "add_indicator": True}
    actual = KNNImputer(**params).fit(X[:300]).transform(X)
    assert_allclose(actual, impute.KNNImputer(**params).fit(X[:300]).transform(X), atol=1e-6)


@pytest.mark.parametrize("level_count", [2, 5])
def test_tied_donors_share_the_weight(level_count):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((150, 5)) < 0.25, np.nan, rng.integers(0, level_count, (150, 5)))
    distances, expected = nan_euclidean_distances(X), X.copy()
    for row, column in np.argwhere(np.isnan(X)):
        is_donor = ~np.isnan(X[:, column])
        shares = compute_reference_shares(distances[row, is_donor], 5)
        expected[row, column] = shares @ X[is_donor, column]
    expected = np.where(np.isnan(expected), np.nanmean(X, axis=0), expected)
    assert_allclose(KNNImputer().fit_transform(X), expected)


def test_filling_in_place_does_not_change_the_donors():
    X = np.array([[1, 10], [2, np.nan], [4, 40]])
    model = KNNImputer(n_neighbors=1, copy=False)
    assert model.fit_transform(X) is X
    X[:] = 0
    assert_array_equal(model.transform([[3.5, np.nan]]), [[3.5, 40]])
