"""The encoded rows that metrics are learned and selected on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from vicinal._preprocessing.dataset import LabeledTable
from vicinal._preprocessing.duplicate_rows import find_first_occurrences
from vicinal._preprocessing.encoders.table import TableEncoder
from vicinal._preprocessing.roles import get_columns_with_role

_TIME_BIN_COUNT = 20
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A feature matrix with its targets.

    Attributes
    ----------
    encoder : TableEncoder
    features : ndarray of shape (n_rows, n_features)
    target : ndarray of shape (n_rows,)
        Class codes or numbers.
    is_classification : bool
    sample_weight : ndarray of shape (n_rows,) or None
        Positive. Only their ratios matter.
    exclusion_groups : ndarray of shape (n_rows,) or None
        While a metric is learned, a row must not be predicted from rows with the same code.
    duplicate_groups : ndarray of shape (n_rows,) or None
        A code that identical rows share, if the table is oversampled.
    """

    encoder: TableEncoder
    features: ndarray
    target: ndarray
    is_classification: bool
    sample_weight: ndarray | None = None
    exclusion_groups: ndarray | None = None
    duplicate_groups: ndarray | None = None

    @classmethod
    def from_table(cls, table: LabeledTable) -> Self:
        """Fit an encoder to `table` and encode its rows."""
        encoder, features = TableEncoder.fit_transform(table.rows, table.roles)
        return cls(
            encoder,
            features,
            table.encoded_target,
            table.is_classification,
            table.sample_weight,
            _assign_exclusion_groups(table, encoder, features),
            table.duplicate_groups,
        )

    @property
    def row_count(self) -> int:
        return len(self.target)

    def select_rows(self, indices: ndarray) -> Self:
        """Return the rows at `indices`, with the same encoder."""

        def select_optional(values: ndarray | None) -> ndarray | None:
            return None if values is None else values[indices]

        return replace(
            self,
            features=self.features[indices],
            target=self.target[indices],
            sample_weight=select_optional(self.sample_weight),
            exclusion_groups=select_optional(self.exclusion_groups),
            duplicate_groups=select_optional(self.duplicate_groups),
        )

    def drop_duplicates(self) -> Self:
        """Return the first row of each duplicate group, with the group's mean sample weight."""
        if self.duplicate_groups is None:
            return self
        first_rows, codes = np.unique(
            find_first_occurrences(self.duplicate_groups), return_inverse=True
        )
        unique = self.select_rows(first_rows)
        if self.sample_weight is None:
            return unique
        mean_weights = np.bincount(codes, self.sample_weight) / np.bincount(codes)
        return replace(unique, sample_weight=mean_weights)

    def normalize_weights(self) -> Self:
        """Return the rows with sample weights of mean 1, or with none if all are equal."""
        if self.sample_weight is None or np.ptp(self.sample_weight) == 0:
            return replace(self, sample_weight=None)
        weights = np.maximum(self.sample_weight / self.sample_weight.max(), np.finfo(float).eps)
        return replace(self, sample_weight=weights / weights.mean())


def _assign_exclusion_groups(
    table: LabeledTable, encoder: TableEncoder, features: ndarray
) -> ndarray | None:
    """Return the table's groups, or else short time bins.

    Rows of one day share that day's noise. A metric that learned to rely on it would fail on the
    first day that has no training rows.
    """
    if table.groups is not None:
        return table.groups
    for name in [*get_columns_with_role(table.roles, "time"), *encoder.date_columns]:
        times = features[:, encoder.get_feature_index(name)]
        return np.quantile(times, np.linspace(0, 1, _TIME_BIN_COUNT + 1)).searchsorted(times)
    return None


def compute_content_order(matrix: ndarray) -> ndarray:
    """Return a pseudo-random row order that is independent of the order of rows and columns."""
    keys = np.zeros(len(matrix), np.uint64)
    for column in matrix.T:
        hashes = _mix_bits((column + 0.0).view(np.uint64))
        keys += _mix_bits(hashes ^ hashes.sum())  # the sum identifies a column by its content
    return np.argsort(keys, kind="stable")


def _mix_bits(bits: ndarray) -> ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * _HASH_MULTIPLIER
    return bits
