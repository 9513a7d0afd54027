"""The vote for a few queries, where the general path's bookkeeping costs more than the search."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from vicinal._search import Index
from vicinal._voting import kernels
from vicinal._voting.aggregation import TargetAggregates
from vicinal._voting.kernels import NO_FLOATS, NeighborEntries, VoteEntries, VoteExtents, run_kernel
from vicinal._voting.neighbor_batch import VoteParams

_MAX_ENTRIES = 2048  # in one batch
_EXTRA_WIDTH = 2  # entries past the k-th, so that a small tie needs no second search


class SmallBatchPredictor:
    """Predicts from one search of an index without duplicate groups, sample weights or filter.

    Its results equal those of `WeightedNeighborSearch` bit for bit.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._has_large_ties = False  # once true, no search is wasted on another attempt

    def predict(
        self,
        queries: ndarray,
        params: VoteParams,
        targets: Sequence[TargetAggregates],
        n_jobs: int | None,
    ) -> list[ndarray] | None:
        """Return the result for each of `targets`, or None if the general path is required."""
        query_count, k = len(queries), int(params.n_neighbors or self._index.size)
        width = k + _EXTRA_WIDTH
        entry_count = query_count * width
        if (
            self._has_large_ties
            or width > self._index.size
            or not 0 < entry_count <= _MAX_ENTRIES
            or callable(params.weight_function)
        ):
            return None
        indptr, rows, distances = self._index.query_knn(queries, width, n_jobs)
        entries = NeighborEntries(indptr, distances, NO_FLOATS, NO_FLOATS)
        extents = VoteExtents(np.empty(query_count, np.intp), np.empty(query_count))
        run_kernel(kernels.find_extents, (entries, float(k), extents), query_count, entry_count, 1)
        if np.count_nonzero(extents.entry_counts) < query_count:
            self._has_large_ties = True
            return None
        votes = VoteEntries(indptr, rows, np.empty(entry_count), np.empty(query_count))
        arguments = entries, params.to_kernel_params(), votes.votes, votes.totals
        run_kernel(kernels.compute_votes, arguments, query_count, entry_count, 1)
        return [target.accumulate_votes(votes, None, 1) for target in targets]
