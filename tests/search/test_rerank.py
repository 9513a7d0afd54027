import numpy as np
import pytest
from search_reference import assert_identical, select_entries

from vicinal._search import RowFilter, build_index
from vicinal._search.dense.rerank import Reranker


@pytest.mark.parametrize("k", [None, 3, 70])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ragged_candidates_are_ranked_as_the_index_ranks_them(metric, k):
    rng = np.random.default_rng(0)
    points, queries = rng.integers(9, size=(300, 4)) * 1.0, rng.normal(size=(12, 4))
    is_candidate = rng.random((12, 300)) < np.linspace(0, 1, 12)[:, None]
    mask, index = rng.random(300) < 0.8, build_index(points, metric)
    ranking = index.query_knn(queries, 300)
    rows, distances = ranking.rows.reshape(12, -1), ranking.distances.reshape(12, -1)
    radii = distances[:, 200]
    is_kept = np.take_along_axis(is_candidate & mask, rows, 1) & (distances <= radii[:, None])
    expected = select_entries(ranking, is_kept & (is_kept.cumsum(axis=1) <= (k or 300)))

    offsets, candidate_rows = np.r_[0, is_candidate.sum(1).cumsum()], is_candidate.nonzero()[1]
    result = Reranker(points, index.metric).rerank_candidates(
        queries, offsets, candidate_rows, k=k, radii=radii, row_filter=RowFilter(mask)
    )
    assert_identical(result, expected)
