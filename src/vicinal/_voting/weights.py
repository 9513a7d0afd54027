"""Neighbor weights: the sparse matrix that predictions and explanations are both read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from vicinal._utils.csr import build_indptr, expand_row_indices, select_entries, sum_rows
from vicinal._voting.aggregation import ClassAggregates, TargetAggregates, ValueAggregates
from vicinal._voting.groups import EntryRows, GroupedEntries
from vicinal._voting.kernels import VoteEntries


@dataclass(frozen=True)
class NeighborWeights:
    """A CSR matrix of queries × training rows whose rows are non-negative and sum to 1.

    The prediction for a query is Σ share × (target + adjustment) over its entries. An entry may
    have share 0, and a query without voters has no other.

    If `grouped` is set, one entry stands for many equally distant rows, of which `indices` holds
    a representative. Every method accounts for that; `expand_rows` lists the rows themselves.
    """

    indptr: ndarray
    indices: ndarray
    distances: ndarray
    votes: ndarray  # unnormalized: dividing after summing keeps a fraction such as 3/5 exact
    totals: ndarray  # each query's sum of votes; NaN without voters
    adjustments: ndarray | None = None
    grouped: GroupedEntries | None = None
    n_jobs: int | None = None

    @classmethod
    def from_shares(
        cls,
        indptr: ndarray,
        indices: ndarray,
        distances: ndarray,
        shares: ndarray,
        adjustments: ndarray | None = None,
    ) -> Self:
        """Build weights with one entry per row. Each query's `shares` are normalized."""
        totals = sum_rows(indptr, shares)
        totals[totals == 0] = np.nan
        return cls(indptr, indices, distances, shares, totals, adjustments)

    @property
    def n_queries(self) -> int:
        return len(self.totals)

    @property
    def has_voters(self) -> ndarray:
        """Whether each query has an entry with a positive share."""
        return ~np.isnan(self.totals)

    @cached_property
    def entry_queries(self) -> ndarray:
        """The query of each entry."""
        return expand_row_indices(self.indptr)

    @cached_property
    def shares(self) -> ndarray:
        """The normalized weight of each entry."""
        totals = np.where(self.has_voters, self.totals, 1.0)
        return self.votes / totals.repeat(self.indptr[1:] - self.indptr[:-1])

    def with_adjustments(self, adjustments: ndarray | None) -> Self:
        """Return these weights with `adjustments[i]` added to the target of entry `i`."""
        return replace(self, adjustments=adjustments)

    def average(self, targets: TargetAggregates) -> ndarray:
        """Return class probabilities or means, of shape (n_queries, width); NaN without voters."""
        result = self._accumulate_votes(self.votes, targets)
        if self.adjustments is not None:
            means = self.average_entries(self.adjustments)
            result += means[:, None] if means.ndim == 1 else means
        return result

    def average_entries(self, values: ndarray) -> ndarray:
        """Return each query's weighted mean of `values`, of shape (n_entries, ...)."""
        entries = VoteEntries(self.indptr, np.arange(len(values)), self.votes, self.totals)
        means = ValueAggregates(values).accumulate_votes(entries, None, self.n_jobs)
        return means[:, 0] if values.ndim == 1 else means

    def gather_targets(self, targets: ValueAggregates) -> ndarray:
        """Return each entry's mean target without adjustment, of shape (n_entries, width)."""
        if (grouped := self.grouped) is None:
            return targets.row_table.take(self.indices, axis=0)
        removed = targets.row_table[grouped.removed.rows] * grouped.removed_weights[:, None]
        sums = grouped.gather_sums(targets.get_table(grouped.groups), removed)
        return _divide_or_zero(sums, grouped.weights[:, None])

    def compute_class_distances(self, classes: ClassAggregates) -> ndarray:
        """Return the weighted mean distance of each class's voters; inf for a class with none."""
        weighted_distances = self.votes * np.where(self.votes > 0, self.distances, 0.0)
        sums = self._accumulate_votes(weighted_distances, classes)
        shares = self._accumulate_votes(self.votes, classes)
        return np.divide(sums, shares, out=np.full_like(shares, np.inf), where=shares > 0)

    def count_rows(self) -> ndarray:
        """Return the number of training rows that vote on each query."""
        counts = (self.votes > 0) * (1 if self.grouped is None else self.grouped.counts)
        return sum_rows(self.indptr, counts).astype(np.intp)

    def expand_rows(self) -> NeighborWeights:
        """Return these weights with one entry per voting row, ordered by distance and row."""
        entries = np.flatnonzero(self.votes)
        if self.grouped is None:
            rows, votes = self.indices[entries], self.votes[entries]
        else:
            entries, rows = self.grouped.list_rows(entries)
            fractions = self.grouped.groups.get_row_weights(rows) / self.grouped.weights[entries]
            votes = self.votes[entries] * fractions
        queries = self.entry_queries[entries]
        order = np.lexsort((rows, self.distances[entries], queries))
        entries = entries[order]
        return NeighborWeights(
            build_indptr(np.bincount(queries, minlength=self.n_queries)),
            rows[order],
            self.distances[entries],
            votes[order],
            self.totals,
            None if self.adjustments is None else self.adjustments[entries],
            n_jobs=self.n_jobs,
        )

    def to_csr(self, n_rows: int) -> csr_array:
        """Return the shares as a SciPy array of shape (n_queries, n_rows)."""
        rows = self.expand_rows()
        return csr_array((rows.shares, rows.indices, rows.indptr), (self.n_queries, n_rows))

    def _accumulate_votes(self, votes: ndarray, targets: TargetAggregates) -> ndarray:
        if (grouped := self.grouped) is None:
            entries = VoteEntries(self.indptr, self.indices, votes, self.totals)
            return targets.accumulate_votes(entries, None, self.n_jobs)
        votes = _divide_or_zero(votes, grouped.weights)  # a group's table holds weighted sums
        if not len(grouped.removed.rows):
            entries = VoteEntries(self.indptr, grouped.group_indices, votes, self.totals)
            return targets.accumulate_votes(entries, grouped.groups, self.n_jobs)

        ones = np.ones(self.n_queries)
        entries = VoteEntries(self.indptr, grouped.group_indices, votes, ones)
        removed = VoteEntries(
            grouped.removed.entries.searchsorted(self.indptr),
            grouped.removed.rows,
            votes[grouped.removed.entries] * grouped.removed_weights,
            ones,
        )
        sums = targets.accumulate_votes(entries, grouped.groups, self.n_jobs)
        sums -= targets.accumulate_votes(removed, None, self.n_jobs)
        if isinstance(targets, ClassAggregates):
            sums.clip(0, out=sums)  # the subtraction may leave rounding error
        return sums / self.totals[:, None]


def _divide_or_zero(numerators: ndarray, denominators: ndarray) -> ndarray:
    return numerators / np.where(denominators > 0, denominators, np.inf)


def concatenate_weights(
    parts: Sequence[NeighborWeights], query_indices: Sequence[ndarray]
) -> NeighborWeights:
    """Join unadjusted weights. Row `i` of `parts[j]` becomes row `query_indices[j][i]`."""
    if len(parts) == 1:
        return parts[0]
    if len({part.grouped and part.grouped.groups for part in parts}) > 1:
        parts = [part.expand_rows() for part in parts]
    query_order = np.argsort(np.concatenate(query_indices), kind="stable")
    counts = np.concatenate([np.diff(part.indptr) for part in parts])
    order = select_entries(build_indptr(counts), query_order)
    grouped = [part.grouped for part in parts if part.grouped is not None]
    return NeighborWeights(
        build_indptr(counts[query_order]),
        np.concatenate([part.indices for part in parts])[order],
        np.concatenate([part.distances for part in parts])[order],
        np.concatenate([part.votes for part in parts])[order],
        np.concatenate([part.totals for part in parts])[query_order],
        grouped=_concatenate_grouped_entries(grouped, order) if grouped else None,
        n_jobs=parts[0].n_jobs,
    )


def _concatenate_grouped_entries(parts: list[GroupedEntries], order: ndarray) -> GroupedEntries:
    starts = build_indptr(np.array([len(part.group_indices) for part in parts]))[:-1]
    new_entries = np.empty_like(order)
    new_entries[order] = np.arange(len(order))
    shifted = [part.removed.entries + start for part, start in zip(parts, starts, strict=True)]
    entries = new_entries[np.concatenate(shifted)]
    rows = np.concatenate([part.removed.rows for part in parts])
    removed_order = np.argsort(entries, kind="stable")
    return GroupedEntries(
        parts[0].groups,
        np.concatenate([part.group_indices for part in parts])[order],
        EntryRows(entries[removed_order], rows[removed_order]),
    )


def mix_neighbor_weights(
    members: Sequence[NeighborWeights], coefficients: ArrayLike
) -> NeighborWeights:
    """Return the weights whose prediction is the weighted mean of the members' predictions.

    `coefficients` has shape (n_members,) or (n_queries, n_members), and is normalized over the
    members that have voters. The result has one entry per row, the largest share first. Its
    distances are the first member's, and NaN for a row that has no share there.
    """
    members = [member.expand_rows() for member in members]
    n_queries = members[0].n_queries
    by_member = np.broadcast_to(coefficients, (n_queries, len(members))).T
    shares = np.concatenate(
        [
            member.shares * coefficient[member.entry_queries]
            for member, coefficient in zip(members, by_member, strict=True)
        ]
    )
    stride = 1 + max(member.indices.max(initial=0) for member in members)
    keys = np.concatenate([member.entry_queries * stride + member.indices for member in members])
    keys, key_indices = np.unique(keys, return_inverse=True)
    queries, rows = np.divmod(keys, stride)
    mixed_shares = np.bincount(key_indices, shares, len(keys)).astype(float)
    distances = np.full(len(keys), np.nan)
    distances[key_indices[: len(members[0].distances)]] = members[0].distances
    order = np.lexsort((-mixed_shares, queries))
    order = order[mixed_shares[order] > 0]

    adjustments = None
    if any(member.adjustments is not None for member in members):
        parts = [
            np.zeros(len(member.votes)) if member.adjustments is None else member.adjustments
            for member in members
        ]
        sums = np.bincount(key_indices, shares * np.concatenate(parts), len(keys))
        adjustments = sums[order] / mixed_shares[order]
    indptr = build_indptr(np.bincount(queries[order], minlength=n_queries))
    return NeighborWeights.from_shares(
        indptr, rows[order], distances[order], mixed_shares[order], adjustments
    )
