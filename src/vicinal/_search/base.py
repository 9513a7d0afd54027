"""The `Index` interface and its result type."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vicinal._search.distances.metrics import Metric
from vicinal._search.distances.registry import MetricSpec
from vicinal._search.filters import RowFilter
from vicinal._search.validation import Matrix


class Neighbors(NamedTuple):
    """Ragged search results in CSR layout.

    The neighbors of query i are `rows[offsets[i]:offsets[i + 1]]`, ordered by (distance, row).
    """

    offsets: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_matrices(cls, rows: np.ndarray, distances: np.ndarray) -> Neighbors:
        """Wrap two arrays of shape (n_queries, k)."""
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return cls(offsets, rows.reshape(-1), distances.reshape(-1))

    @classmethod
    def from_counts(cls, counts: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> Neighbors:
        """Wrap flat arrays in which query i has `counts[i]` entries."""
        return cls(np.concatenate([[0], np.cumsum(counts)]), rows, distances)

    @classmethod
    def allocate_entries(cls, counts: np.ndarray) -> Neighbors:
        """Return uninitialized results with `counts[i]` entries for query i."""
        return cls.from_counts(counts, np.empty(counts.sum(), np.intp), np.empty(counts.sum()))

    @property
    def counts(self) -> np.ndarray:
        """The number of neighbors of each query."""
        return np.diff(self.offsets)


class IndexConfig(NamedTuple):
    """The arguments with which `build_index` builds an equivalent index of other rows."""

    metric: Metric | MetricSpec
    algorithm: str


class Index(ABC):
    """Exact search among the `size` rows of `points`.

    If many rows are duplicates, `unique_index` searches one row of each duplicate group, and
    `group_indices` maps each row to its row in `unique_index`.
    """

    size: int
    points: Matrix
    config: IndexConfig  # set by `build_index`
    metric: Metric | None = None  # None unless the dense kernels compute the distances
    group_indices: np.ndarray | None = None

    @property
    def unique_index(self) -> Index:
        return self

    @abstractmethod
    def query_knn(
        self,
        queries: Matrix,
        k: int,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
        distance_bounds: np.ndarray | None = None,
    ) -> Neighbors:
        """Return the k nearest rows of each query. An undefined distance is infinite.

        With `row_filter` or `distance_bounds` (one per query, inclusive), only eligible rows within
        the bound count. A query may then get fewer than k, and k may exceed `size`.
        """

    @abstractmethod
    def query_radius(
        self,
        queries: Matrix,
        radius: ArrayLike,
        n_jobs: int | None = None,
        *,
        row_filter: RowFilter | None = None,
    ) -> Neighbors:
        """Return the eligible rows within `radius`, which is a scalar or one value per query."""
