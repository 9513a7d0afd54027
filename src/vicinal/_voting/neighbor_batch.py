"""The neighbors of a batch of queries, from which votes with any k and weights are computed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._search import Neighbors
from vicinal._utils.csr import build_indptr, sum_rows
from vicinal._voting import kernels
from vicinal._voting.callable_weights import apply_weight_function
from vicinal._voting.groups import GroupedEntries
from vicinal._voting.kernels import KernelVoteParams, NeighborEntries, VoteExtents, run_kernel
from vicinal._voting.weights import NeighborWeights

WEIGHT_FUNCTIONS = {
    "uniform": kernels.UNIFORM,
    "distance": kernels.DISTANCE,
    "gaussian": kernels.GAUSSIAN,
    "triangular": kernels.TRIANGULAR,
    "softmax": kernels.SOFTMAX,
}
type WeightFunction = str | Callable[[ndarray], ArrayLike]


@dataclass(frozen=True)
class VoteParams:
    """Which neighbors vote, and with what weight.

    The "softmax" weight at distance d is
    exp(-inverse_temperature × d) × (1 + d / distance_offset) ** -power, multiplied by
    `duplicate_factor` if d is 0.
    """

    n_neighbors: int | None  # None: all that were found, as in a radius query
    weight_function: WeightFunction = "uniform"
    inverse_temperature: float = 1.0
    power: float = 0.0
    distance_offset: float = 1.0
    duplicate_factor: float = 1.0
    # From 0.5 to 1: the largest share of one row at a distance above 0, if any other row votes.
    max_share: float = 1.0

    @property
    def needs_bandwidth(self) -> bool:
        """Whether the weights depend on the distance of the nearest row without a vote."""
        return self.weight_function in ("gaussian", "triangular")

    def to_kernel_params(self) -> KernelVoteParams:
        """Return the kernel's arguments. A callable is applied afterwards, to a uniform vote."""
        function = self.weight_function
        return KernelVoteParams(
            float(self.n_neighbors or inf),
            WEIGHT_FUNCTIONS[function] if isinstance(function, str) else kernels.UNIFORM,
            float(self.inverse_temperature),
            float(self.power),
            float(self.distance_offset),
            float(self.duplicate_factor),
            float(self.max_share),
        )


@dataclass(frozen=True)
class NeighborBatch:
    """Row `i` of `entries` lists the neighbors of query `query_indices[i]`, which ascend."""

    query_indices: ndarray
    entries: NeighborEntries
    indices: ndarray  # each entry's training row, or a representative of its group
    grouped: GroupedEntries | None
    n_jobs: int | None

    @classmethod
    def from_rows(cls, query_indices: ndarray, found: Neighbors, is_eligible: ndarray) -> Self:
        """Build a batch from a search result, of whose entries only `is_eligible` may vote."""
        counts = is_eligible.astype(float)
        entries = NeighborEntries(found.offsets, found.distances, counts, counts)
        return cls(query_indices, entries, found.rows, None, None)

    @classmethod
    def from_groups(
        cls, query_indices: ndarray, found: Neighbors, grouped: GroupedEntries, n_jobs: int | None
    ) -> Self:
        """Build a batch from the result of a search whose rows are groups of training rows."""
        entries = NeighborEntries(found.offsets, found.distances, grouped.counts, grouped.weights)
        indices = grouped.groups.representatives.take(grouped.group_indices)
        return cls(query_indices, entries, indices, grouped, n_jobs)

    def compute_weights(self, params: VoteParams) -> NeighborWeights:
        """Return the weights of a vote. Rows tied with the k-th share the remaining slots."""
        function, indptr = params.weight_function, self.entries.indptr
        votes, totals = np.empty(len(self.indices)), np.empty(len(self.query_indices))
        arguments = self.entries, params.to_kernel_params(), votes, totals
        run_kernel(kernels.compute_votes, arguments, len(totals), len(votes), self.n_jobs)
        if not isinstance(function, str):
            votes = apply_weight_function(function, self.entries, votes, params.n_neighbors)
            totals = np.where(np.isnan(totals), np.nan, sum_rows(indptr, votes))
        distances = self.entries.distances
        return NeighborWeights(
            indptr, self.indices, distances, votes, totals, None, self.grouped, self.n_jobs
        )

    def compute_nearest_distances(self) -> ndarray:
        """Return the distance of each query's nearest eligible row; inf if it has none."""
        indptr, distances, counts, _ = self.entries
        if len(counts):
            distances = np.where(counts > 0, distances, inf)
        is_filled = indptr[1:] > indptr[:-1]
        nearest = np.full(len(is_filled), inf)
        nearest[is_filled] = np.minimum.reduceat(distances, indptr[:-1][is_filled])
        return nearest

    def count_neighbors(self, k: int) -> ndarray:
        """Return the number of each query's eligible rows, up to `k`."""
        indptr, distances, counts, _ = self.entries
        counts = (distances < inf) * (counts if len(counts) else 1)
        return np.minimum(sum_rows(indptr, counts), k).astype(np.intp)

    def find_extents(self, k: int) -> VoteExtents:
        """Return how far each query's list must go for a vote among `k` rows."""
        query_count = len(self.query_indices)
        extents = VoteExtents(np.empty(query_count, np.intp), np.empty(query_count))
        arguments = self.entries, float(k), extents
        run_kernel(kernels.find_extents, arguments, query_count, len(self.indices), self.n_jobs)
        return extents

    def select_queries(self, keep: ndarray) -> NeighborBatch:
        """Return the batch of the queries for which the Boolean array `keep` is true."""
        lengths = np.diff(self.entries.indptr)
        keep_entries = keep.repeat(lengths)
        columns = (column[keep_entries] if len(column) else column for column in self.entries[1:])
        return NeighborBatch(
            self.query_indices[keep],
            NeighborEntries(build_indptr(lengths[keep]), *columns),
            self.indices[keep_entries],
            None if self.grouped is None else self.grouped.select_entries(keep_entries),
            self.n_jobs,
        )


def collect_batch_results(
    batches: Iterable[NeighborBatch], reduce: Callable[[NeighborBatch], Sequence[ndarray]]
) -> list[ndarray]:
    """Apply `reduce` to each batch, and return its arrays joined in the order of the queries.

    Each array must have one row per query of the batch. Batches are released one by one.
    """
    query_indices, results = [], []
    for batch in batches:
        query_indices.append(batch.query_indices)
        results.append(reduce(batch))
    if len(results) == 1:
        return list(results[0])
    indices = np.concatenate(query_indices)
    order = np.empty_like(indices)
    order[indices] = np.arange(len(indices))
    return [np.concatenate(parts).take(order, axis=0) for parts in zip(*results, strict=True)]
