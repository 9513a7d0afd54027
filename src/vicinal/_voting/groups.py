"""Groups of training rows that are equally far from a query, and therefore vote as one entry."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._utils.csr import build_indptr, select_entries


class RowGroups:
    """Sets of training rows: row `rows[i]` is a member of group `group_indices[i]`.

    Members with a sample weight of 0 are dropped.
    """

    def __init__(
        self, group_indices: ndarray, rows: ndarray, n_groups: int, sample_weight: ndarray | None
    ) -> None:
        self.n_groups, self.sample_weight = n_groups, sample_weight
        self.representatives = np.zeros(n_groups, np.intp)
        self.representatives[group_indices[::-1]] = rows[::-1]
        if sample_weight is not None:
            is_member = sample_weight[rows] > 0
            group_indices, rows = group_indices[is_member], rows[is_member]
        self.group_indices, self.rows = group_indices, rows
        self.counts = np.bincount(group_indices, minlength=n_groups).astype(float)
        self.weights = self.counts if sample_weight is None else self.sum_values(sample_weight)

    def get_row_weights(self, rows: ndarray) -> ndarray:
        """Return the sample weights of `rows`."""
        return np.ones(len(rows)) if self.sample_weight is None else self.sample_weight[rows]

    def sum_values(self, row_values: ndarray) -> ndarray:
        """Return each group's sum of `row_values`, which has one value per training row."""
        return np.bincount(self.group_indices, row_values[self.rows], self.n_groups)

    def list_members(self, groups: ndarray) -> ndarray:
        """Return the rows of `groups`, group after group."""
        return self._sorted_rows[select_entries(self._indptr, groups)]

    @cached_property
    def _sorted_rows(self) -> ndarray:
        return self.rows[np.argsort(self.group_indices, kind="stable")]

    @cached_property
    def _indptr(self) -> ndarray:
        return build_indptr(self.counts.astype(np.intp))


class EntryRows(NamedTuple):
    """Pairs of an entry and a training row, in order of entry."""

    entries: ndarray
    rows: ndarray


@dataclass(frozen=True)
class GroupedEntries:
    """Entries that each stand for the rows of a group, less the pairs in `removed`."""

    groups: RowGroups
    group_indices: ndarray
    removed: EntryRows

    @cached_property
    def counts(self) -> ndarray:
        """The number of rows in each entry."""
        return self.gather_sums(self.groups.counts, np.ones(len(self.removed.rows)))

    @cached_property
    def weights(self) -> ndarray:
        """The total sample weight of each entry."""
        if self.groups.sample_weight is None:
            return self.counts
        weights = self.gather_sums(self.groups.weights, self.removed_weights)
        return np.where(self.counts > 0, weights, 0.0)  # the subtraction may leave rounding error

    @property
    def removed_weights(self) -> ndarray:
        """The sample weight of each removed row."""
        return self.groups.get_row_weights(self.removed.rows)

    def gather_sums(self, group_sums: ndarray, removed_values: ndarray) -> ndarray:
        """Return each entry's value of `group_sums`, less the values of its removed rows."""
        sums = group_sums.take(self.group_indices, axis=0)
        if len(removed_values):
            np.subtract.at(sums, self.removed.entries, removed_values)
        return sums

    def select_entries(self, keep: ndarray) -> GroupedEntries:
        """Return the entries for which the Boolean array `keep` is true."""
        entries, rows = self.removed
        if len(entries):
            is_kept = keep[entries]
            entries, rows = build_indptr(keep)[entries[is_kept]], rows[is_kept]
        return GroupedEntries(self.groups, self.group_indices[keep], EntryRows(entries, rows))

    def list_rows(self, entries: ndarray) -> EntryRows:
        """Return every row of `entries`."""
        groups = self.group_indices[entries]
        rows = self.groups.list_members(groups)
        entries = entries.repeat(self.groups.counts[groups].astype(np.intp))
        if len(self.removed.rows):
            stride = self.groups.rows.max() + 1
            removed_keys = self.removed.entries * stride + self.removed.rows
            is_kept = np.isin(entries * stride + rows, removed_keys, invert=True)
            entries, rows = entries[is_kept], rows[is_kept]
        return EntryRows(entries, rows)
