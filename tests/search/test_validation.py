import numpy as np
import pytest
from scipy import sparse
from search_reference import assert_identical

from vicinal._search import build_index


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build_index([[0, 1], [2, np.nan]]), "NaN in row 1, column 1"),
        (lambda: build_index(sparse.csr_array([[0, 0], [np.nan, 0]])), "NaN in row 1, column 0"),
        (lambda: build_index([[np.nan, np.inf]], "nan_euclidean"), "infinity.*column 1"),
        (lambda: build_index([[1.0]]).query_knn(np.float32([[-np.inf]]), 1), "infinity"),
        (lambda: build_index([[1e250]]), "Rescale"),
        (lambda: build_index(np.empty((0, 3))), "at least one row"),
        (lambda: build_index([[1.0]]).query_knn([[1, 2]], 1), "2 columns, but the rows have 1"),
        (lambda: build_index(np.eye(3)).query_knn(np.eye(3), 5), "5 neighbors among 3 rows"),
        (lambda: build_index(np.eye(3)).query_radius(np.eye(3), np.nan), "radius"),
        (lambda: build_index(np.eye(3), "manhatan"), "Unknown metric.*manhattan"),
        (lambda: build_index(np.eye(3), "minkowski", {"p": 0}), "greater than 0"),
        (lambda: build_index(np.eye(3), "minkowski", {"w": [1, 2]}), "shape"),
        (lambda: build_index(np.eye(3), "minkowski", {"W": [1, 2, 3]}), "no parameter 'W'"),
        (lambda: build_index(np.eye(3), "minkowski", {"w": [1, 2, -1]}), "negative"),
        (lambda: build_index(np.eye(2), "mahalanobis", {"VI": [[1, 2], [2, 1]]}), "semi-definite"),
        (lambda: build_index([[60, 13], [62, 10]], "haversine"), "convert degrees"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_position_of_an_invalid_value_is_right_past_the_first_chunk():
    points = np.zeros((100_000, 7))
    points[99_000, 3] = np.nan
    with pytest.raises(ValueError, match="row 99000, column 3"):
        build_index(points, copy=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
@pytest.mark.parametrize("kind", ["array", "read-only view", "sparse"])
def test_a_copying_index_ignores_later_writes_to_the_input(metric, kind):
    values = np.random.default_rng(0).normal(size=(400, 3))
    points, queries = values.view(), values[:9].copy()
    points.setflags(write=kind != "read-only view")
    if kind == "sparse":
        points = sparse.csr_array(points)
        values = points.data
    expected = build_index(points, metric).query_knn(queries, 3)
    index = build_index(points, metric, copy=True)
    values[:] = 7
    assert_identical(index.query_knn(queries, 3), expected)


@pytest.mark.parametrize(("mode", "is_shared"), [("r", True), ("r+", False), ("c", False)])
def test_only_a_read_only_memory_map_is_not_copied(tmp_path, mode, is_shared):
    np.save(tmp_path / "points.npy", np.eye(4))
    points = np.load(tmp_path / "points.npy", mmap_mode=mode)
    assert np.shares_memory(build_index(points, copy=True).points, points) == is_shared


def test_unaligned_rows_are_aligned_once():
    points = np.frombuffer(b"." + np.arange(12.0).tobytes(), offset=1).reshape(6, 2)
    index = build_index(points)
    assert index.points.flags.aligned
    assert index.query_knn(points, 1).rows.tolist() == [*range(6)]
