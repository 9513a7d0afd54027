"""Indexes shared between threads and processes."""

import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from search_reference import assert_identical

from vicinal._search import RowFilter, build_index

POINTS = np.random.default_rng(0).normal(size=(20_000, 12))
QUERIES = POINTS[:1000] + 0.1


@pytest.mark.parametrize("row_filter", [None, RowFilter(POINTS[:, 0] > 0.5)])
def test_threads_share_an_index_that_is_not_built_yet(row_filter):
    index = build_index(POINTS)
    expected = build_index(POINTS).query_knn(QUERIES, 5, row_filter=row_filter)
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(
            lambda _: index.query_knn(QUERIES, 5, row_filter=row_filter), range(8)
        ):
            assert_identical(result, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_searches_on_its_own_threads():
    index = build_index(POINTS)
    expected = index.query_knn(QUERIES, 5).rows
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(int((index.query_knn(QUERIES, 5).rows != expected).any()))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("points", [POINTS, POINTS.round()[:, :2], sparse.csr_array(POINTS[:500])])
def test_a_pickled_index_returns_the_same_neighbors(points):
    index = build_index(points, "cosine")
    expected = index.query_knn(points[:300], 5)
    restored = pickle.loads(pickle.dumps(index))
    assert_identical(restored.query_knn(points[:300], 5), expected)
    assert restored.config == index.config
