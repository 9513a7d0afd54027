"""Each quantization scheme and embedding, whether or not the planner would choose it."""

import numpy as np
import pytest
from llvmlite import binding
from scipy.spatial.distance import cdist
from search_reference import DISTRIBUTIONS, assert_identical

from vicinal._search import MixedMinkowskiMetric, build_index
from vicinal._search.dense.generator import QueryBatch, RowSubset
from vicinal._search.dense.pca import PCABasis, ProjectedEmbedding
from vicinal._search.dense.quantization import ScalarQuantizer
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.scan import QuantizedScan, ScanSearch
from vicinal._search.dense.schemes import (
    create_byte_dot_scheme,
    create_short_dot_scheme,
    list_schemes,
)
from vicinal._search.dense.statistics import SampleStatistics
from vicinal._search.predicate import ALL_ROWS
from vicinal._search.simd.target import has_arm_dot_product
from vicinal._search.top_k import TopKHeap

K = 5


def assert_scan_is_exact(index, queries, statistics, scheme):
    """Only queries far from every row may be abandoned. Return the candidates per query."""
    subset, heap = RowSubset(index.points), TopKHeap.allocate(K, np.full(len(queries), np.inf))
    scan = QuantizedScan(subset, statistics, scheme, n_jobs=1)
    search = ScanSearch(scan, Reranker(index.points, index.metric), budget=index.size)
    work = search.search_batch(QueryBatch.from_all_rows(queries, heap, ALL_ROWS, index.size))
    ranking, is_answered = index.query_knn(queries, index.size), heap.counts == K
    assert is_answered.mean() > 0.5
    assert (heap.counts[~is_answered] == -1).all()
    expected = [array.reshape(len(queries), -1)[is_answered, :K] for array in ranking[1:]]
    assert_identical([heap.rows[is_answered], heap.distances[is_answered]], expected)
    return work.candidate_count / len(queries)


@pytest.mark.parametrize(
    "distribution", ["normal", "heavy tails", "few values", "scales", "sorted"]
)
@pytest.mark.parametrize(
    ("metric", "width"),
    [("euclidean", 7), ("euclidean", 96), ("euclidean", 97), ("cosine", 390), ("cityblock", 33)],
)
def test_every_scheme_is_exact(distribution, metric, width):
    rng = np.random.default_rng(0)
    data = DISTRIBUTIONS[distribution](rng, (5040, width))
    data *= rng.choice(
        [1, 1.4, -3], (len(data), 1), p=[0.9, 0.05, 0.05]
    )  # these scores wrap around
    index = build_index(data[40:], metric)
    statistics = SampleStatistics(RowSubset(index.points), index.metric)
    for scheme in list_schemes(statistics.p, width):
        assert_scan_is_exact(index, data[:40], statistics, scheme)


@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_balancing_keeps_byte_codes_precise_where_variance_decays(metric):
    data = np.random.default_rng(0).normal(size=(3030, 200)) / np.arange(1, 201) ** 0.4
    index = build_index(data[30:].astype(np.float32), metric)
    plain = SampleStatistics(RowSubset(index.points), index.metric)
    balanced = SampleStatistics(RowSubset(index.points), index.metric, plain.balance_embedding())
    assert plain.width < balanced.width <= 1.5 * plain.width
    plain_count, balanced_count = (
        assert_scan_is_exact(index, data[:30], statistics, list_schemes(2, statistics.width)[0])
        for statistics in (plain, balanced)
    )
    assert balanced_count <= plain_count


@pytest.mark.parametrize(
    "distribution", ["normal", "heavy tails", "offset", "few values", "sentinel"]
)
@pytest.mark.parametrize("name", ["euclidean", "cosine", "mahalanobis"])
def test_a_projected_scan_is_exact(distribution, name):
    rng = np.random.default_rng(0)
    data = DISTRIBUTIONS[distribution](rng, (2060, 4)) @ rng.normal(size=(4, 65))
    data += rng.normal(size=data.shape) / 30
    data[-20::3] *= 40  # queries far from every row
    data[-19::3] += rng.normal(size=65)  # and in other directions
    params = {"VI": np.diag(rng.random(65))} if name == "mahalanobis" else {}
    index = build_index(data[:2000], name, params)
    subset = RowSubset(index.points)
    basis = PCABasis(subset, SampleStatistics(subset, index.metric))
    statistics = SampleStatistics(
        subset, index.metric, ProjectedEmbedding(basis.quantizer, basis.axes)
    )
    assert_scan_is_exact(index, data[2000:], statistics, create_short_dot_scheme(statistics.width))


def test_byte_dot_words_give_the_squared_distances_on_any_cpu():
    points, scheme = np.random.default_rng(0).normal(size=(50, 8)), create_byte_dot_scheme(8)
    statistics = SampleStatistics(RowSubset(points), MixedMinkowskiMetric(np.ones(8), 2))
    quantized = ScalarQuantizer(statistics, scheme.max_code).quantize_rows(3 * points, 50, 8)
    row_words = scheme.pack_codes(quantized.codes.astype(np.int16), scheme.row_encoding)
    row_bytes = row_words.view("u1" if scheme.row_encoding.shift > 0 else "i1")
    query_bytes = scheme.pack_queries(quantized).view("i1").astype(int)
    scores = scheme.compute_row_terms(quantized).T + query_bytes @ row_bytes.T
    squares = cdist(quantized.codes, quantized.codes, "sqeuclidean")
    assert set(
        np.unique(squares - scheme.compute_score_offsets(quantized)[:, None] - 2 * scores)
    ) == {0, 1}


@pytest.mark.parametrize(
    ("cpu_name", "expected"), [("cortex-a72", False), ("neoverse-n1", True), ("apple-m1", True)]
)
def test_arm_dot_product_is_detected_from_the_cpu_name(cpu_name, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    assert has_arm_dot_product("aarch64-unknown-linux-gnu", cpu_name, "") == expected
