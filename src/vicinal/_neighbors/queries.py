"""The validated arguments of one query call, tied to the fitted state that answers it."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import sparse

from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.validation import convert_to_local
from vicinal._search import Neighbors, RowFilter
from vicinal._search.validation import Matrix
from vicinal._utils.warnings import emit_warning


@dataclass(slots=True)  # a frozen dataclass takes measurably longer to build for one query
class QueryRequest:
    """Query points, and the training rows that may be their neighbors."""

    fitted: FittedRows
    points: Matrix
    excluded_indices: ndarray | None  # each query's own row, if they are the training rows
    mask: ndarray | None
    n_jobs: int | None
    first_index: int = 0  # of these queries within the call, for error messages

    def __len__(self) -> int:
        return self.points.shape[0]

    def select_range(self, start: int, stop: int) -> QueryRequest:
        """Return the queries from `start` to `stop`."""
        excluded = None if self.excluded_indices is None else self.excluded_indices[start:stop]
        points = self.points[start:stop]
        return replace(self, points=points, excluded_indices=excluded, first_index=start)

    def find_nearest(self, k: int) -> Neighbors:
        """Return the indices of the `k` nearest eligible rows; fewer only under a mask."""
        self.check_neighbor_count(k)
        index, row_filter = self.fitted.index, self._build_filter()
        return index.query_knn(self.points, int(k), self.n_jobs, row_filter=row_filter)

    def find_within(self, radius: ArrayLike) -> Neighbors:
        """Return the indices of the eligible rows no farther than `radius`."""
        index, row_filter = self.fitted.index, self._build_filter()
        return index.query_radius(self.points, radius, self.n_jobs, row_filter=row_filter)

    def check_neighbor_count(self, k: object) -> None:
        """Raise if `k` is no count or exceeds the training rows. Warn if it exceeds the mask."""
        k = _validate_neighbor_count(k)
        required = k + (self.excluded_indices is not None)
        if required > self.fitted.index.size:
            raise ValueError(
                f"Expected n_neighbors {'<=' if required == k else '<'} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.fitted.index.size}, "
                f"n_samples = {self.points.shape[0]}"
            )
        if self.fitted.metric.name == "precomputed" and sparse.issparse(self.points):
            fewest = np.diff(self.points.indptr).min()
            if fewest < required:
                raise ValueError(
                    f"{required} neighbors per samples are required, but some samples have only "
                    f"{fewest} in the precomputed graph. Lower n_neighbors, or widen the graph."
                )
        if self.mask is not None and (allowed := np.count_nonzero(self.mask)) < required:
            emit_warning(
                f"mask allows only {allowed} training rows, so queries have fewer than "
                f"n_neighbors = {k} neighbors.",
                key=("few_eligible_rows", "mask"),
            )

    def _build_filter(self) -> RowFilter | None:
        if self.mask is None and self.excluded_indices is None:
            return None
        return RowFilter(mask=self.mask, excluded_rows=self.excluded_indices)


def _validate_neighbor_count(k: object) -> int:
    """Return `k` as a positive integer. The messages are scikit-learn's."""
    if not isinstance(k, int | Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    if int(k) <= 0:
        raise ValueError(f"Expected n_neighbors > 0. Got {k}")
    return int(k)


def validate_mask(mask: ArrayLike | None, fitted: FittedRows) -> ndarray | None:
    """Return one Boolean per row of the index, from one per row number or per remaining row."""
    if mask is None:
        return None
    mask = np.asarray(convert_to_local(mask))
    row_count, number_count = fitted.index.size, fitted.numbering.next_number
    if mask.dtype != bool or mask.shape not in ((row_count,), (number_count,)):
        raise ValueError(
            f"mask must have one Boolean per training row, shape ({number_count},). Got dtype "
            f"{mask.dtype} and shape {mask.shape}."
        )
    if len(mask) != row_count:
        mask = mask[fitted.row_numbers]
    if not mask.any():
        raise ValueError("mask excludes every training row. At least one value must be True.")
    return mask
