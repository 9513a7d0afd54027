"""Encoder of the role `vector`. See `ColumnEncoder`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._preprocessing.encoders.base import ColumnReader, Feature


@dataclass(frozen=True)
class VectorEncoder:
    """Scales the vectors of a list or array column to unit length, for the cosine distance.

    A null or empty list is missing, and so is one with a missing or infinite component. A zero
    vector stays zero.
    """

    column: str
    dimension: int

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        """Return the encoder for the most frequent length of the vectors in `column`."""
        lengths = _convert_to_lists(column).list.len().fill_null(0).to_numpy()
        return cls(column.name, int(np.bincount(lengths[lengths > 0], minlength=1).argmax()))

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "vector"),) * self.dimension

    def read_vectors(self, column: pl.Series) -> ndarray:
        """Return the (n_rows, dimension) vectors unscaled, with NaN where missing."""
        lists = _convert_to_lists(column)
        lengths = lists.list.len().fill_null(0).to_numpy()
        if len(invalid := np.flatnonzero((lengths > 0) & (lengths != self.dimension))):
            raise ValueError(
                f"The vectors in column {self.column!r} have {self.dimension} components, but that "
                f"in row {invalid[0]} has {lengths[invalid[0]]}. All must have the same length."
            )
        vectors = np.full((len(lists), self.dimension), np.nan)
        vectors[lengths > 0] = lists.filter(lengths > 0).list.to_array(self.dimension).to_numpy()
        vectors[~np.isfinite(vectors).all(axis=1)] = np.nan
        return vectors

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        vectors = self.read_vectors(reader.rows[self.column])
        # Dividing by the largest component first keeps the squares from overflowing.
        for order in (np.inf, 2):
            norms = np.linalg.norm(vectors, order, axis=1, keepdims=True)
            np.divide(vectors, norms, out=vectors, where=norms > 0)
        return vectors.T


def _convert_to_lists(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    inner = dtype.inner if isinstance(dtype, pl.List | pl.Array) else None
    is_numeric = inner is not None and (inner.is_numeric() or inner in (pl.Boolean, pl.Null))
    if not (is_numeric or dtype == pl.Null):
        raise ValueError(
            f"The role 'vector' needs lists of numbers, but column {column.name!r} has the type "
            f"{dtype}. Convert it, or give it the role 'ignore'."
        )
    return column.cast(pl.List(pl.Float64))
