"""`mask` restricts the neighbors to some of the training rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal import KNeighborsClassifier, NearestNeighbors, RadiusNeighborsClassifier
from vicinal.exceptions import VicinalWarning

X = [[0], [1], [2], [3]]


def test_lookups_equal_those_of_an_index_over_the_allowed_rows():
    rng = np.random.default_rng(0)
    points, queries, mask = rng.random((500, 3)), rng.random((20, 3)), rng.random(500) < 0.1
    model, subset = NearestNeighbors().fit(points), NearestNeighbors().fit(points[mask])
    for method in "kneighbors_graph", "radius_neighbors_graph":
        graph = getattr(model, method)(queries, mode="distance", mask=mask).toarray()
        expected = getattr(subset, method)(queries, mode="distance").toarray()
        assert_array_equal(graph[:, mask], expected)
        assert not graph[:, ~mask].any()


def test_fewer_allowed_rows_than_k_are_used_and_reported():
    model, mask = KNeighborsClassifier(3).fit(X, list("aabb")), np.arange(4) > 1
    with pytest.warns(VicinalWarning, match="mask allows only 2"):
        assert_array_equal(model.kneighbors([[0]], mask=mask), ([[2, 3, np.inf]], [[2, 3, -1]]))
    with pytest.warns(VicinalWarning, match="mask allows only 2"):
        assert model.predict([[0]], mask=mask) == "b"


def test_outlier_label_comes_from_the_allowed_rows():
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(X, list("aaab"))
    assert model.predict([[0]], mask=np.arange(4) == 3) == "b"


@pytest.mark.parametrize(
    ("mask", "message"),
    [([False] * 4, "excludes every"), ([True] * 3, r"shape \(4,\)"), ([0, 1, 2, 3], "Boolean")],
)
def test_invalid_mask_is_rejected(mask, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(n_neighbors=1).fit(X).kneighbors(X, mask=mask)
