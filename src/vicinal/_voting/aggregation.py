"""Training targets in the form that the vote reads: per row, and summed per group of rows."""

from abc import ABC, abstractmethod
from weakref import WeakKeyDictionary

import numpy as np
from numpy import ndarray

from vicinal._utils.csr import build_indptr
from vicinal._voting import kernels
from vicinal._voting.groups import RowGroups
from vicinal._voting.kernels import ClassTable, VoteEntries, run_kernel

_NO_DISTANCES = np.empty((0, 0))


class TargetAggregates[Table: (ClassTable, ndarray)](ABC):
    """One target of the training rows. A vote on it has `width` results per query."""

    def __init__(self, row_table: Table, width: int) -> None:
        self.row_table: Table = row_table
        self.width = width
        self._group_tables: WeakKeyDictionary[RowGroups, Table] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, object]:
        return {"row_table": self.row_table, "width": self.width}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _group_tables=WeakKeyDictionary())

    def get_table(self, groups: RowGroups | None) -> Table:
        """Return the weighted sum of the target in each group, or the target of each row."""
        if groups is None:
            return self.row_table
        if groups not in self._group_tables:
            self._group_tables[groups] = self._sum_groups(groups)
        return self._group_tables[groups]

    def accumulate_votes(
        self, entries: VoteEntries, groups: RowGroups | None, n_jobs: int | None
    ) -> ndarray:
        """Return Σ vote × target / total for each query, of shape (n_queries, width)."""
        table = self.get_table(groups)
        is_numeric = isinstance(table, ndarray)
        kernel = kernels.accumulate_values if is_numeric else kernels.accumulate_classes
        result = np.empty((len(entries.totals), self.width))
        run_kernel(kernel, (entries, table, result), len(result), len(entries.votes), n_jobs)
        return result

    @abstractmethod
    def _sum_groups(self, groups: RowGroups) -> Table: ...


class ClassAggregates(TargetAggregates[ClassTable]):
    """Class codes, from 0 to `n_classes - 1`."""

    def __init__(self, codes: ndarray, n_classes: int) -> None:
        # Codes are read in random order, so a small dtype saves cache misses.
        dtype = np.uint8 if n_classes <= 256 else np.int32
        super().__init__(ClassTable(np.array(codes, dtype)), n_classes)

    def _sum_groups(self, groups: RowGroups) -> ClassTable:
        codes = self.row_table.classes
        keys = groups.group_indices * self.width + codes[groups.rows]
        row_weights = groups.get_row_weights(groups.rows)
        if groups.n_groups * self.width <= 4 * len(keys):  # counting is cheaper than sorting
            weights = np.bincount(keys, row_weights)
            keys = np.flatnonzero(weights)
            weights = weights[keys]
        else:
            keys, key_indices = np.unique(keys, return_inverse=True)
            weights = np.bincount(key_indices, row_weights)
        group_indices, classes = np.divmod(keys, self.width)
        indptr = build_indptr(np.bincount(group_indices, minlength=groups.n_groups))
        return ClassTable(classes.astype(codes.dtype), indptr, weights)


class ValueAggregates(TargetAggregates[ndarray]):
    """Numeric targets, of shape (n_rows,) or (n_rows, width)."""

    def __init__(self, values: ndarray) -> None:
        table = np.array(values, float, order="C")
        table = table[:, None] if table.ndim == 1 else table
        super().__init__(table, table.shape[1])

    def _sum_groups(self, groups: RowGroups) -> ndarray:
        weights = 1.0 if groups.sample_weight is None else groups.sample_weight
        return np.column_stack([groups.sum_values(weights * values) for values in self.row_table.T])


def select_class_indices(
    probabilities: ndarray, class_distances: ndarray | None = None, n_jobs: int | None = None
) -> ndarray:
    """Return each query's most probable class: in a tie the nearer one, and then the first.

    The last bits of `probabilities` are adjusted in place, so that the result is their argmax.
    """
    selected = np.empty(len(probabilities), np.intp)
    distances = _NO_DISTANCES if class_distances is None else class_distances
    arguments = probabilities, distances, selected
    run_kernel(kernels.select_classes, arguments, len(selected), probabilities.size, n_jobs)
    return selected
