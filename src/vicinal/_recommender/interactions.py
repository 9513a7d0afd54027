"""The input rows (user, item, rating), and the sparse matrix that they form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import coo_array, csr_array

from vicinal._recommender.ids import find_indices, merge_ids, normalize_ids
from vicinal._utils.formatting import format_count
from vicinal._utils.warnings import emit_warning

ABSENT = -1


@dataclass(frozen=True, eq=False)
class Interactions:
    """One entry per input row, so that an entry's index is its row number.

    Attributes
    ----------
    users, items : polars.Series
        The distinct IDs, sorted.
    user_indices, item_indices : ndarray of int32
        Indices into `users` and `items`; `ABSENT` for a row that was skipped or removed.
    ratings : ndarray of float64
        NaN for a row without a rating.
    """

    users: pl.Series
    items: pl.Series
    user_indices: np.ndarray
    item_indices: np.ndarray
    ratings: np.ndarray

    @classmethod
    def from_columns(cls, users: pl.Series, items: pl.Series, ratings: np.ndarray) -> Self:
        users, items = normalize_ids(users), normalize_ids(items)
        is_incomplete = (users.is_null() | items.is_null()).to_numpy()
        if is_incomplete.all():
            raise ValueError(f"No row has both {users.name!r} and {items.name!r}.")
        user_ids, item_ids = (ids.drop_nulls().unique().sort() for ids in (users, items))
        indices = find_indices(user_ids, users), find_indices(item_ids, items)
        interactions = cls(user_ids, item_ids, *indices, ratings)
        if not is_incomplete.any():
            return interactions
        emit_warning(
            f"Skipped {format_count(int(is_incomplete.sum()), 'row')} with no {users.name!r} or "
            f"{items.name!r}."
        )
        return interactions.drop_rows(is_incomplete)

    @cached_property
    def is_present(self) -> np.ndarray:
        return self.user_indices != ABSENT

    @cached_property
    def matrix(self) -> csr_array:
        """The (users, items) mean ratings, with NaN where a pair has only unrated rows."""
        rows = slice(None) if self.is_present.all() else self.is_present
        ratings, pairs = self.ratings[rows], (self.user_indices[rows], self.item_indices[rows])
        shape = len(self.users), len(self.items)
        is_rated = ~np.isnan(ratings)
        # Conversion to CSR sums the entries of a repeated pair.
        matrix = coo_array((np.where(is_rated, ratings, 0), pairs), shape).tocsr()
        if matrix.nnz < len(ratings) or not is_rated.all():
            with np.errstate(invalid="ignore"):
                matrix.data /= coo_array((is_rated.astype(np.int32), pairs), shape).tocsr().data
        return matrix

    @property
    def row_count(self) -> int:
        return int(np.count_nonzero(self.is_present))

    @property
    def repeated_count(self) -> int:
        """The number of rows that repeat the pair of an earlier row."""
        return self.row_count - self.matrix.nnz

    def append_rows(self, other: Interactions) -> Interactions:
        users, items = merge_ids(self.users, other.users), merge_ids(self.items, other.items)
        parts = [part._reindex_ids(users, items) for part in (self, other)]
        return Interactions(
            users,
            items,
            np.concatenate([part.user_indices for part in parts]),
            np.concatenate([part.item_indices for part in parts]),
            np.concatenate([part.ratings for part in parts]),
        )

    def drop_rows(self, is_dropped: np.ndarray) -> Self:
        """Erase the rows where `is_dropped` is True, and the IDs that only those rows have."""
        remaining = replace(
            self,
            user_indices=np.where(is_dropped, ABSENT, self.user_indices),
            item_indices=np.where(is_dropped, ABSENT, self.item_indices),
            ratings=np.where(is_dropped, np.nan, self.ratings),
        )
        is_present = remaining.is_present
        if not is_present.any():
            raise ValueError("No row would remain, and a Recommender needs at least one.")
        user_counts = np.bincount(self.user_indices[is_present], minlength=len(self.users))
        item_counts = np.bincount(self.item_indices[is_present], minlength=len(self.items))
        return remaining._reindex_ids(
            self.users.filter(user_counts > 0), self.items.filter(item_counts > 0)
        )

    def _reindex_ids(self, users: pl.Series, items: pl.Series) -> Self:
        # ABSENT is -1, so it selects the appended element.
        user_mapping = np.append(find_indices(users, self.users), np.int32(ABSENT))
        item_mapping = np.append(find_indices(items, self.items), np.int32(ABSENT))
        return replace(
            self,
            users=users,
            items=items,
            user_indices=user_mapping[self.user_indices],
            item_indices=item_mapping[self.item_indices],
        )
