"""The fitted state of an array estimator: one immutable value, so that an update is atomic."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._neighbors.targets import Targets
from vicinal._search import Index, MetricSpec, build_index
from vicinal._search.row_numbers import RowNumbers
from vicinal._search.segmented import add_rows, remove_rows
from vicinal._search.validation import Matrix
from vicinal._utils.dask import is_dask
from vicinal._voting import (
    ClassAggregates,
    TargetAggregates,
    ValueAggregates,
    WeightedNeighborSearch,
)
lazy from vicinal._search.distributed import PartitionedIndex


@dataclass(frozen=True)
class FittedRows:
    """The training rows that have not been removed.

    Arrays have one item per row, in the order of `index`. Users see the numbers in `numbering`,
    which equal the indices until a row is removed.
    """

    index: Index
    metric: MetricSpec  # with the variances that `fit` estimated
    numbering: RowNumbers
    is_distributed: bool
    supervision: Targets | None = None

    @classmethod
    def from_points(cls, points: Matrix, metric: MetricSpec, algorithm: str) -> Self:
        """Index a copy of `points`, or the partitions of a Dask array."""
        if is_dask(points):
            index: Index = PartitionedIndex(points, *metric, algorithm)
        else:
            index = build_index(points, *metric, algorithm, copy=True)
        metric = cast(MetricSpec, index.config.metric)
        return cls(index, metric, RowNumbers.from_count(index.size), is_dask(points))

    @property
    def points(self) -> Matrix:
        """The rows themselves. After an update, the first access concatenates them."""
        return self.index.points

    @property
    def row_numbers(self) -> ndarray:
        return self.numbering.numbers

    @property
    def y(self) -> Targets:
        """The targets of a classifier or regressor."""
        assert self.supervision is not None
        return self.supervision

    @cached_property
    def search(self) -> WeightedNeighborSearch:
        return WeightedNeighborSearch(self.index, self.y.sample_weight)

    @cached_property
    def targets(self) -> list[TargetAggregates]:
        """What is voted on: one item per output for classes, or one for all numeric outputs."""
        if not self.y.classes:
            return [ValueAggregates(self.y.values)]
        outputs = zip(self.y.values.T, self.y.classes, strict=True)
        return [ClassAggregates(codes, len(classes)) for codes, classes in outputs]

    def to_row_numbers(self, indices: ndarray) -> ndarray:
        """Return the numbers by which users know the rows at `indices`."""
        is_identity = self.numbering.next_number == self.index.size
        return indices if is_identity else self.row_numbers[indices]

    def add_rows(self, points: Matrix, y: Targets | None) -> Self:
        """Return the state with more rows, which continue the numbering."""
        return replace(
            self,
            index=add_rows(self.index, points),
            numbering=self.numbering.append(points.shape[0]),
            supervision=self.y.append_rows(y) if y else None,
        )

    def remove_rows(self, row_numbers: ArrayLike) -> Self:
        """Return the state without the rows that have these numbers."""
        indices = self.numbering.find_positions(row_numbers)
        if not np.size(indices):
            return self
        return replace(
            self,
            index=remove_rows(self.index, indices),
            numbering=self.numbering.delete(indices),
            supervision=self.y.delete_rows(indices) if self.supervision else None,
        )
