"""The planner's choices, and the work that they count."""

import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from search_reference import assert_nearest

from vicinal._search import build_index
from vicinal._search.dense import planner
from vicinal._search.dense.bvh import BVH
from vicinal._search.dense.generator import ExhaustiveSearch, SearchWork
from vicinal._search.dense.scan import ScanSearch

POINTS = np.random.default_rng(0).normal(size=(20_000, 12))


class Call(NamedTuple):
    generator: object
    query_count: int
    work: SearchWork


@pytest.fixture
def calls(monkeypatch):
    """Every call of a candidate generator."""
    recorded = []
    for generator_class in BVH, ScanSearch, ExhaustiveSearch:

        def record_call(self, batch, search_batch=generator_class.search_batch):
            recorded.append(Call(self, batch.size, work := search_batch(self, batch)))
            return work

        monkeypatch.setattr(generator_class, "search_batch", record_call)
    return recorded


@pytest.mark.parametrize(("intrinsic_dimension", "expected"), [(2, BVH), (16, ScanSearch)])
def test_the_generator_follows_the_intrinsic_dimension(calls, intrinsic_dimension, expected):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(70_000, intrinsic_dimension)) @ rng.normal(
        size=(intrinsic_dimension, 16)
    )
    build_index(data[:50_000]).query_knn(data[50_000:], 5)
    assert sum(call.query_count for call in calls if isinstance(call.generator, expected)) > 19_000


def test_an_index_is_built_only_once_single_queries_have_repaid_it(calls):
    index = build_index(POINTS[:, :3])
    for query in POINTS[:30, :3]:
        index.query_knn([query], 5)
    assert isinstance(calls[0].generator, ExhaustiveSearch)
    assert isinstance(calls[-1].generator, BVH)


@pytest.mark.parametrize("order", ["clustered", "drifting"])
def test_a_scan_skips_the_blocks_of_far_rows(calls, order):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(30_000, 20))
    if order == "clustered":
        data += 9 * rng.normal(size=(30, 20))[rng.integers(30, size=30_000)]
    else:
        data += rng.normal(size=(30_000, 20)).cumsum(axis=0) / 10
    build_index(data, algorithm="brute").query_knn(data[::50] + 0.1, 5)
    assert sum(call.work.visited_rows for call in calls) < 0.2 * 30_000 * 600


def test_a_large_job_on_rows_with_few_directions_is_projected(calls):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(20_000, 10)) @ rng.normal(size=(10, 300))
    result = build_index(data[:10_000]).query_knn(data[10_000:], 3)
    assert_nearest(result, cdist(data[10_000:10_050], data[:10_000]), 3)
    assert max(calls, key=lambda call: call.query_count).generator.scan.scheme.width <= 32


@pytest.mark.parametrize("edge_case", ["sorted", "sentinel", "heavy tails", "far", "duplicates"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_edge_cases_still_prune_most_rows(calls, edge_case, metric):
    points, queries = POINTS.copy(), POINTS[:1000] + 0.1
    if edge_case == "sorted":
        points += np.linspace(-50, 0, len(points))[:, None]
    elif edge_case == "sentinel":
        points[0, 0] = -9999
    elif edge_case == "heavy tails":
        points, queries = np.exp(2 * points), np.exp(2 * queries)
    elif edge_case == "far":
        queries = queries * 5 + 20
    else:
        points = points[np.arange(len(points)) % 2]
    build_index(points, metric, algorithm="brute").query_knn(queries, 5)
    assert sum(call.work.candidate_count for call in calls) < 0.02 * len(points) * len(queries)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming", "braycurtis"])
def test_memory_is_never_rows_times_queries(metric):
    points = POINTS[:5000].round()
    build_index(points, metric).query_knn(points[:1000], 5)
    tracemalloc.start()
    build_index(points, metric).query_knn(points, 5, n_jobs=2)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5000 * 5000


@pytest.mark.parametrize(("is_compiled", "expected"), [(False, ExhaustiveSearch), (True, BVH)])
def test_a_tiny_table_gets_an_index_only_if_that_needs_no_compilation(
    calls, monkeypatch, is_compiled, expected
):
    monkeypatch.setattr(planner, "_compilation_deferral", planner._CompilationDeferral())
    monkeypatch.setattr(planner, "load_quantizer_kernel", lambda: is_compiled)
    build_index(POINTS[:400, :3]).query_knn(POINTS[:, :3], 5)
    assert all(isinstance(call.generator, expected) for call in calls)


def test_the_quantizer_kernel_is_found_once_an_index_has_been_built():
    build_index(POINTS, algorithm="kd_tree").query_knn(POINTS[:1], 1)
    assert planner.load_quantizer_kernel()


def test_a_small_job_on_wide_rows_gets_the_tree_without_probing(calls):
    data = np.random.default_rng(0).normal(size=(1000, 30))
    build_index(data[:800]).query_knn(data[800:], 5, n_jobs=1)
    assert [(type(call.generator), call.query_count) for call in calls] == [(BVH, 200)]


@pytest.mark.parametrize("noise", [0, 1e-19])
def test_the_tree_prunes_where_nearly_all_values_are_zero(calls, noise):
    points = POINTS[:, :3] * (np.random.default_rng(1).random((len(POINTS), 1)) < 0.03)
    points = points + [noise, 0, 0] * POINTS[:, 3:4]
    build_index(points, algorithm="kd_tree").query_knn(POINTS[:200, 4:7] + 2, 3)
    assert sum(call.work.candidate_count for call in calls) < 200 * 100
