"""A partitioned index gives one machine's results. These run on Dask's single-process scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import vicinal
from vicinal._search import RangeConstraint, RowFilter, build_index
from vicinal._search.dense.index import DenseIndex
from vicinal._search.distributed import PartitionedIndex, index, shuffle

rng = np.random.default_rng(0)
X, QUERIES = rng.random((200, 3)), rng.random((25, 3))
LABELS = np.array(["ash", "elm", "oak"])[rng.integers(0, 3, 200)]


def split_unevenly(array, cut_count, seed=0):
    """Return a Dask array whose blocks include empty ones and one of a single row."""
    cuts = np.random.default_rng(seed).integers(0, len(array), cut_count)
    bounds = np.sort([0, 0, 1, *cuts, len(array)])
    return da.from_array(array, chunks=(tuple(np.diff(bounds).tolist()), *array.shape[1:]))


def assert_neighbors_equal(actual, expected):
    for actual_field, expected_field in zip(actual, expected, strict=True):
        assert_array_equal(actual_field, expected_field)


@pytest.mark.parametrize("seed", range(6))
def test_any_partitioning_gives_the_results_of_one_machine(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 3 == 1:
        monkeypatch.setattr(index, "_MAX_GRAPH_BYTES", 16_000)
        monkeypatch.setattr(index, "_MAX_RESULT_BYTES", 30_000)
    monkeypatch.setattr(shuffle, "_MAX_SHUFFLED_BLOCKS", 5)
    points = rng.integers(0, [3, 1000][seed % 2], (900, 3)) * 0.1
    y, weights = rng.normal(size=900), rng.integers(0, 3, 900)
    blocks = split_unevenly(points, [1, 2, 7][seed % 3], seed)
    partitioned = vicinal.KNeighborsRegressor(7).fit(blocks, split_unevenly(y, 2, seed), weights)
    local = vicinal.KNeighborsRegressor(7).fit(points, y, weights)
    for queries in points[:30] + 0.05, None:
        assert_array_equal(partitioned.kneighbors(queries), local.kneighbors(queries))
        assert_allclose(partitioned.predict(queries), local.predict(queries), atol=1e-12)


@pytest.mark.parametrize(
    ("metric", "width", "scale"),
    [
        ("euclidean", 3, 1),
        ("euclidean", 20, 1),  # too wide to be routed
        ("sqeuclidean", 3, 1e-170),  # every distance underflows to 0
        ("chebyshev", 3, 1e180),
        ("cosine", 3, 1),
        ("haversine", 2, 0.1),
        ("hamming", 3, 1),
        ("canberra", 3, 1),  # has no bounding boxes
    ],
)
def test_routing_and_filters_change_no_result(metric, width, scale):
    rng = np.random.default_rng(0)
    points = rng.integers(-5, 6, (300, width)) * float(scale)
    queries = np.vstack([points[:10], points[10:20] * 1.5])
    partitioned = PartitionedIndex(split_unevenly(points, 3), metric, None, "auto")
    local = build_index(points, metric)
    radii = local.query_knn(queries, 9).distances[8::9]
    constraint = RangeConstraint(0, np.zeros(20), np.linspace(0, 1, 20))
    row_filter = RowFilter(
        rng.random(300) < 0.7, rng.random((300, 1)), (constraint,), np.arange(20)
    )
    for options in {}, {"row_filter": row_filter}:
        for method, limit in ("query_knn", 6), ("query_knn", 300), ("query_radius", radii):
            assert_neighbors_equal(
                getattr(partitioned, method)(queries, limit, **options),
                getattr(local, method)(queries, limit, **options),
            )


def test_a_query_visits_few_partitions_of_randomly_ordered_narrow_rows(monkeypatch):
    query_counts, fill_heap = [], DenseIndex.fill_heap

    def count_queries(self, queries, *arguments):
        query_counts.append(len(queries))
        fill_heap(self, queries, *arguments)

    monkeypatch.setattr(DenseIndex, "fill_heap", count_queries)
    points = np.random.default_rng(0).random((8000, 2))
    partitioned = PartitionedIndex(da.from_array(points, (1000, 2)), "euclidean", None, "auto")
    partitioned.query_knn(points[:200], 5)
    assert 200 <= sum(query_counts) < 260


def test_duplicates_are_spread_over_the_partitions():
    sample = np.vstack([np.zeros((900, 3)), X[:100]])
    tree = shuffle.SplitNode.from_sample(sample, np.ones(3), 5)
    assert_allclose([len(rows) for rows in tree.split_rows(sample, np.arange(1000))], 200, atol=2)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_are_estimated_from_all_partitions(metric):
    points = np.column_stack([np.sort(X, axis=0), np.full(200, 0.1)])
    queries = np.column_stack([QUERIES, np.full(25, 0.2)])
    partitioned = vicinal.NearestNeighbors(metric=metric).fit(split_unevenly(points, 3))
    local = vicinal.NearestNeighbors(metric=metric).fit(points)
    assert_allclose(partitioned.kneighbors(queries), local.kneighbors(queries))


@pytest.mark.parametrize("metric", ["cosine", "seuclidean"])
def test_sparse_blocks_are_searched(metric):
    blocks = da.from_array(X, chunks=(70, 3)).map_blocks(sparse.csr_array)
    found = PartitionedIndex(blocks, metric, None, "auto").query_knn(sparse.csr_array(QUERIES), 4)
    assert_array_equal(found.rows, build_index(X, metric).query_knn(QUERIES, 4).rows)


def test_fit_takes_unknown_chunks_split_columns_and_dataframes():
    expected = vicinal.KNeighborsClassifier().fit(X, LABELS).predict(QUERIES)
    blocks = da.from_array(X, chunks=(70, 3))
    for points in blocks[blocks[:, 0] >= 0], da.from_array(X, chunks=(70, 2)):
        model = vicinal.KNeighborsClassifier().fit(points, LABELS)
        assert_array_equal(model.predict(QUERIES), expected)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")).assign(y=LABELS), npartitions=3)
    model = vicinal.KNeighborsClassifier().fit(frame[list("abc")], frame.y)
    assert_array_equal(model.feature_names_in_, list("abc"))
    assert_array_equal(model.predict(pd.DataFrame(QUERIES, columns=list("abc"))), expected)


@pytest.mark.parametrize("is_partitioned", [False, True])
@pytest.mark.parametrize("output_count", [1, 2])
def test_lazy_results_equal_eager_ones(is_partitioned, output_count):
    points, queries = split_unevenly(X, 1) if is_partitioned else X, split_unevenly(QUERIES, 2)
    labels, numbers = (np.column_stack([y] * output_count).squeeze() for y in (LABELS, X[:, 0]))
    classifier = vicinal.KNeighborsClassifier().fit(points, labels)
    regressor = vicinal.RadiusNeighborsRegressor(0.5).fit(points, numbers)
    for method in (
        classifier.predict,
        classifier.predict_proba,
        classifier.kneighbors,
        regressor.predict,
    ):
        assert_array_equal(dask.compute(method(queries))[0], method(QUERIES), strict=True)


def test_a_lazy_result_computes_nothing_early_and_survives_a_refit():
    computed_blocks = []
    queries = da.from_array(QUERIES, chunks=10).map_blocks(
        lambda block: computed_blocks.append(block) or block, meta=QUERIES
    )
    model = vicinal.KNeighborsRegressor().fit(X, X[:, 0])
    predictions, expected = model.predict(queries), model.predict(QUERIES)
    assert (predictions.chunks, predictions.dtype, computed_blocks) == (((10, 10, 5),), float, [])
    model.fit(X, X[:, 1])
    assert_array_equal(predictions.compute(), expected)


def test_predictions_become_a_column_of_a_dask_dataframe():
    table = pd.DataFrame(np.sort(X, axis=0), columns=list("abc"))
    model = vicinal.KNeighborsRegressor().fit(table, X[:, 0])
    frame = dd.from_pandas(table, npartitions=4)
    frame = frame[frame.a >= table.a[60]]  # which empties the first partition
    frame["prediction"] = model.predict(frame)
    assert_array_equal(frame.compute()["prediction"], model.predict(table[60:]))


def test_invalid_input_is_refused():
    with pytest.raises(ValueError, match="no rows"):
        vicinal.NearestNeighbors().fit(da.zeros((0, 3)))
    with pytest.raises(ValueError, match="NaN"):
        vicinal.NearestNeighbors().fit(da.full((9, 3), np.nan, chunks=4))
    with pytest.raises(ValueError, match="2D"):
        vicinal.NearestNeighbors().fit(da.zeros(9))
    model = vicinal.NearestNeighbors().fit(da.zeros((4, 3), chunks=2))
    with pytest.raises(ValueError, match="n_neighbors = 5, n_samples_fit = 4"):
        model.kneighbors(QUERIES)
    with pytest.raises(ValueError, match="Dask array"):
        model.add_rows(QUERIES)
