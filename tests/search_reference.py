"""Data generators and plain float64 references for the search tests."""

import numpy as np
from scipy.spatial.distance import cdist

from vicinal._search import MixedMinkowskiMetric, Neighbors

DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "few values": lambda rng, size: rng.integers(3, size=size).astype(float),
    "many values": lambda rng, size: rng.integers(40, size=size).astype(float),
    "heavy tails": lambda rng, size: rng.standard_cauchy(size=size),
    "offset": lambda rng, size: 1.7e9 + rng.integers(1000, size=size),
    "scales": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-6, 6, size[1]),
    "sentinel": lambda rng, size: np.where(rng.random(size) < 0.01, -9999, rng.random(size)),
    "clusters": lambda rng, size: rng.normal(size=size) * 1e-6 + rng.integers(2, size=(size[0], 1)),
    "duplicates": lambda rng, size: rng.normal(size=(9, size[1]))[rng.integers(9, size=size[0])],
    "sorted": lambda rng, size: rng.normal(size=size).cumsum(axis=0),
    "constant": lambda rng, size: np.full(size, 2.5),
}
NATIVE_METRICS = (
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "seuclidean"),
    *("mahalanobis", "cosine", "correlation", "hamming", "haversine", "mixed"),
)


def compute_great_circle_angles(a, b):
    halves = np.sin((a[:, None] - b) / 2) ** 2
    haversines = halves[..., 0] + np.cos(a[:, :1]) * np.cos(b[:, 0]) * halves[..., 1]
    return 2 * np.arcsin(np.sqrt(haversines.clip(0, 1)))


def to_geo_points(points):
    return np.column_stack([np.sin(points[:, 0]) * 1.57, np.sin(points[:, -1]) * 3.14])


def compute_cosine_distances(queries, points, is_centered=False):
    if is_centered:
        queries, points = (matrix - matrix[:, :1] for matrix in (queries, points))
    return np.nan_to_num(cdist(queries, points, "correlation" if is_centered else "cosine"), nan=1)


def make_metric_case(name, rng, data):
    """Return data that suit the metric, `build_index`'s metric arguments, and a reference."""
    width = data.shape[1]
    weights = rng.random(width) * (rng.random(width) < 0.9)
    if name == "haversine":
        return to_geo_points(data), (name,), compute_great_circle_angles
    if name == "mixed":
        p, is_categorical = rng.choice([1, 1, 2, 0.5, 3, np.inf]), rng.random(width) < 0.5

        def compute_mixed_distances(a, b):
            scalars = np.abs(a[:, None, 5:] - b[:, 5:])
            scalars = np.where(is_categorical, scalars > 0, scalars) * weights
            angles = compute_great_circle_angles(a[:, :2], b[:, :2])
            terms = np.dstack([scalars, 3 * angles, 2 * cdist(a[:, 2:5], b[:, 2:5])])
            return np.linalg.norm(terms, p, axis=2)

        metric = MixedMinkowskiMetric(
            [3, 3, 2, 2, 2, *weights],
            p,
            [*[False] * 5, *is_categorical],
            geo_columns=[0],
            vector_ranges=[(2, 5)],
        )
        columns = to_geo_points(data), rng.normal(size=(len(data), 3)), data
        return np.hstack(columns), (metric,), compute_mixed_distances
    if name in ("cosine", "correlation"):
        return data, (name,), lambda a, b: compute_cosine_distances(a, b, name == "correlation")
    axes = rng.normal(size=(width, width + 2))
    params = {
        "minkowski": {"p": rng.choice([0.3, 0.5, 1, 1.5, 2, 3, 14]), "w": weights},
        "seuclidean": {"V": weights + 0.1},
        "mahalanobis": {"VI": axes @ axes.T},
    }.get(name, {})
    return data, (name, params), lambda a, b: cdist(a, b, name, **params)


def select_entries(ranking, is_selected):
    """Return the entries of a full ranking that a (n_queries, n_rows) mask of ranks selects."""
    flat = is_selected.ravel()
    return Neighbors.from_counts(is_selected.sum(1), ranking.rows[flat], ranking.distances[flat])


def assert_nearest(result, reference_distances, k):
    """Check `result` against all pairwise distances, allowing for their rounding."""
    count = len(reference_distances)
    rows, distances = result.rows.reshape(-1, k)[:count], result.distances.reshape(-1, k)[:count]
    for expected in np.take_along_axis(reference_distances, rows, 1), np.sort(reference_distances):
        np.testing.assert_allclose(distances, expected[:, :k], 1e-9, 1e-13)
    steps = np.diff(distances)
    assert ((steps > 0) | ((steps == 0) & (np.diff(rows) > 0))).all()


def assert_identical(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)
