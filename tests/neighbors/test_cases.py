"""Small inputs that k-NN tools are known to get wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

from vicinal import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from vicinal._utils import parallel


def make_column(*values):
    return np.array(values, float).reshape(-1, 1)


def test_confusion_matrix_on_blobs_is_the_published_one():
    X, y = make_blobs(100, centers=2, cluster_std=1.5, random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    predicted = KNeighborsClassifier(5).fit(X, y).predict(X_test)
    assert_array_equal(confusion_matrix(y_test, predicted), [[12, 4], [1, 13]])


@pytest.mark.parametrize("seed", range(3))
def test_rows_tied_with_the_kth_share_the_vote(seed):
    x, order = make_column(*[1] * 50, *[-1] * 50), np.random.default_rng(seed).permutation(100)
    assert KNeighborsRegressor(3).fit(x[order], order).predict([[0]]) == 49.5


@pytest.mark.parametrize("zeros", [0, 15])
def test_large_offsets_lose_no_precision(zeros):
    x = np.pad(1.7e9 + make_column(9, 5, 1, 0), [(0, 0), (0, zeros)])
    distances, rows = NearestNeighbors(n_neighbors=3).fit(x[:3]).kneighbors(x[3:])
    assert_array_equal(rows, [[2, 1, 0]])
    assert_array_equal(distances, [[1, 5, 9]])


def test_leave_one_out_keeps_the_duplicates_of_a_row():
    model = KNeighborsRegressor(2).fit(make_column(2, 2, 2, 7), [10, 20, 60, 0])
    assert_array_equal(model.predict(None), [40, 35, 15, 30])


def test_exact_match_takes_the_whole_distance_weighted_vote():
    X = [[250000.1, 0.3], [250000.1, 0.301]]
    assert KNeighborsRegressor(2, weights="distance").fit(X, [0, 100]).predict(X[:1]) == 0


@pytest.mark.parametrize("method", ["predict", "kneighbors"])
def test_k_above_the_row_count_is_rejected(method):
    model = KNeighborsRegressor(5).fit(make_column(1, 2, 3), [1, 2, 3])
    with pytest.raises(ValueError, match="n_neighbors = 5, n_samples_fit = 3"):
        getattr(model, method)([[0]])


def test_haversine_rejects_degrees():
    with pytest.raises(ValueError, match="radians"):
        NearestNeighbors(metric="haversine").fit([[60, 13], [62, 10]])


def test_a_row_with_no_shared_column_has_no_vote():
    model = KNeighborsRegressor(2, metric="nan_euclidean").fit([[1, 5], [np.nan, 7]], [10, 1000])
    assert model.predict([[0, np.nan]]) == 10


def test_a_query_with_no_distance_at_all_gets_the_prior():
    X, blank = [[1, 5], [2, 7], [3, 3], [4, 4]], [[np.nan, np.nan]]
    with pytest.warns(UserWarning, match="no distance"):
        assert (
            KNeighborsRegressor(1, metric="nan_euclidean").fit(X, [1, 2, 3, 6]).predict(blank) == 3
        )
    with pytest.warns(UserWarning, match="no distance"):
        model = KNeighborsClassifier(1, metric="nan_euclidean").fit(X, list("abbb"))
        assert_array_equal(model.predict_proba(blank), [[0.25, 0.75]])


def test_zero_vector_is_orthogonal_under_cosine():
    model = NearestNeighbors(n_neighbors=3, metric="cosine").fit([[0, 0], [-1, 1], [1, 0]])
    distances, rows = model.kneighbors([[1, 0]])
    assert_allclose(distances[0, rows[0].argsort()], [1, 1.7071, 0], atol=1e-4)


def test_heavy_duplication_searches_two_rows():
    x = make_column(*[0] * 10_000, *[1] * 10_000)
    model = KNeighborsRegressor().fit(x, np.arange(20_000))
    assert_array_equal(model.predict(np.full((1000, 1), 0.25)), 4999.5)
    batches = model.get_fitted_rows().search.query_batches(np.full((1000, 1), 0.25), 5)
    assert sum(len(batch.indices) for batch in batches) <= 2 * 1000


@pytest.mark.parametrize("metric", ["cosine", "hamming"])
def test_scratch_memory_does_not_grow_with_rows_times_queries(metric):
    def measure_peak(rows):
        X = np.random.default_rng(0).integers(0, 4, (rows, 12)).astype(float)
        tracemalloc.start()
        try:
            KNeighborsClassifier(metric=metric).fit(X, X[:, 0]).predict(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak(2_000)  # compiling takes memory too
    assert measure_peak(15_000) < 100e6  # rows × queries would be 225 MB at one byte each


def test_one_row_starts_no_threads(monkeypatch):
    X = np.random.default_rng(0).random((200, 4))
    model = KNeighborsClassifier(n_jobs=2).fit(X, X[:, 0] > 0.5)
    expected = model.predict(X)[:1]
    monkeypatch.setattr(
        parallel.ThreadPoolExecutor, "submit", lambda *_: pytest.fail("the pool was used")
    )
    assert model.predict(X[:1]) == expected


@pytest.mark.parametrize("factor", [1, 1000, 1e-3, 1e308, 1e-320])
def test_common_factor_of_sample_weight_changes_nothing(factor):
    x, weights = make_column(0, 1, 2, 3, 4), np.full(5, factor)
    model = KNeighborsClassifier(5).fit(x, list("abbbb"), weights)
    assert model.predict([[0]]) == "b"
    assert_allclose(model.predict_proba([[0]]), [[0.2, 0.8]])


def test_sample_weight_scales_votes_and_zero_excludes_a_row():
    model = KNeighborsRegressor(2).fit(make_column(0, 1, 2, 3), [99, 10, 20, 99], [0, 3, 1, 5])
    assert model.predict([[0]]) == 12.5


@pytest.mark.parametrize("convert", [np.array, np.float32, sparse.csr_array, pd.DataFrame])
def test_overwriting_the_inputs_after_fit_changes_nothing(convert):
    rng = np.random.default_rng(0)
    X, y, weights, queries = convert(rng.random((300, 3))), *rng.random((2, 300)), np.eye(3)
    expected = KNeighborsRegressor().fit(X, y, weights).predict(queries)
    model = KNeighborsRegressor().fit(X, y, weights)
    for values in X.data if sparse.issparse(X) else getattr(X, "iloc", X), y, weights:
        values[:] = 1
    assert_array_equal(model.predict(queries), expected)


def test_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.eye(5))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(NearestNeighbors().fit(X).get_fitted_rows().points, X)
