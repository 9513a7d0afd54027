"""The float32 scan never rules out a true neighbor under nan_euclidean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal._search import RowFilter
from vicinal._search.nan_euclidean import NanEuclideanIndex

TRANSFORMS = {
    "normal": lambda x: x,
    "ties": np.round,
    "offset": lambda x: 1e9 + x,
    "distant clusters": lambda x: x + 1e7 * (np.arange(len(x)) % 2)[:, None],
    "heavy tails": lambda x: x**31,
    "huge": lambda x: 1e190 * x,
    "tiny": lambda x: 1e-190 * x,
    "float32": lambda x: x.astype(np.float32),
}


def compute_reference_distances(queries, points):
    differences = queries[:, None].astype(float) - points
    counts = np.count_nonzero(~np.isnan(differences), axis=2)
    norms = np.hypot.reduce(np.nan_to_num(differences), axis=2, initial=0)
    return np.where(counts > 0, norms * np.sqrt(points.shape[1] / counts.clip(1)), np.inf)


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(("width", "missing_rate"), [(1, 0.2), (4, 0.6), (13, 0.1), (130, 0.3)])
def test_neighbors_match_the_reference(name, width, missing_rate):
    rng = np.random.default_rng(width)
    values = TRANSFORMS[name](rng.normal(size=(330, width)))
    values[rng.random(values.shape) < missing_rate] = np.nan
    points, queries, mask = values[:300], values[290:], rng.random(300) < 0.5
    index, expected = NanEuclideanIndex(points), compute_reference_distances(queries, points)

    everything = index.query_knn(queries, 300)
    rows, distances = everything.rows.reshape(40, -1), everything.distances.reshape(40, -1)
    assert_allclose(distances, np.take_along_axis(expected, rows, 1), rtol=1e-12)
    assert_array_equal(index.query_knn(queries, 7).rows, rows[:, :7].ravel())
    allowed = rows[mask[rows]].reshape(40, -1)[:, :7].ravel()
    assert_array_equal(index.query_knn(queries, 7, row_filter=RowFilter(mask=mask)).rows, allowed)
    radii = distances[:, 5]
    assert_array_equal(index.query_radius(queries, radii).rows, rows[distances <= radii[:, None]])


def test_missing_values_marks_missing_values():
    index = NanEuclideanIndex(np.array([[1.0, -1], [4, 4], [-1, 0]]), missing_values=-1)
    found = index.query_knn(np.array([[2.0, -1]]), 3)
    assert_allclose(found.distances, [2**0.5, 8**0.5, np.inf])
