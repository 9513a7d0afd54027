"""Encoders of the role `category` and of ordered levels. See `ColumnEncoder`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from vicinal._preprocessing.encoders.base import ColumnReader, Feature
from vicinal._preprocessing.levels import (
    MISSING_LEVEL,
    NORMALIZATIONS,
    Normalization,
    count_values,
    find_merged_spellings,
    infer_normalization,
    normalize_label,
    select_declared_normalization,
)
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

UNSEEN_CODE = -1.0


@dataclass(frozen=True)
class LevelEncoder:
    """Encodes a value as the index of its normalized label in `levels`.

    A level of None was removed: it keeps the codes after it stable and matches nothing.
    """

    column: str
    levels: tuple[str | None, ...]
    normalization: Normalization

    def __post_init__(self) -> None:
        if self.normalization not in NORMALIZATIONS:
            raise ValueError(f"Unknown normalization {self.normalization!r} of {self.column!r}.")

    @cached_property
    def _codes(self) -> Mapping[str | None, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    def find_code(self, value: object) -> float | None:
        """Return the code of `value`, or None if it is no level."""
        code = self._codes.get(normalize_label(value, self.normalization))
        if code is None and isinstance(value, float) and abs(value) < 2**24:
            # 0.1 in single and in double precision are different numbers, but one level.
            single = np.float32(value)
            pair = float(single), float(str(single))
            if value in pair:
                return self._codes.get(normalize_label(pair[value == pair[0]]))
        return code

    def _encode_values(
        self, reader: ColumnReader, warn: bool, unseen_code: float, consequence: str
    ) -> list[float]:
        values = reader.read_values(self.column)
        codes, unseen = {}, []
        for value in set(values):
            code = self.find_code(value)
            codes[value] = unseen_code if code is None else code
            if code is None and normalize_label(value) != MISSING_LEVEL:
                unseen.append(value)
        if unseen and warn:
            emit_warning(
                f"Column {self.column!r} has values that were not seen in training: "
                f"{format_names(sorted(unseen))}. {consequence}",
                key=("unseen_levels", self.column),
            )
        return list(map(codes.__getitem__, values))


@dataclass(frozen=True)
class CategoryEncoder(LevelEncoder):
    """Encodes unordered levels, most frequent first. A missing value is a level of its own."""

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        """Return the encoder of `column`. Levels that its dtype declares are never merged."""
        value_counts = count_values(column)
        is_declared = isinstance(column.dtype, pl.Categorical | pl.Enum)
        normalization = "none" if is_declared else infer_normalization(value_counts)
        if merged := find_merged_spellings(value_counts, normalization):
            groups = "; ".join(map(format_names, merged[:3]))
            more = f" (and {len(merged) - 3:,} more levels)" if len(merged) > 3 else ""
            emit_warning(
                f"In column {column.name!r}, spellings that differ only in case or spacing count "
                f"as one level: {groups}{more}. A categorical dtype keeps them apart."
            )
        counts: Counter[str] = Counter()
        for value, count in value_counts.items():
            counts[normalize_label(value, normalization)] += count
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        return cls(column.name, tuple(levels), normalization)

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "category"),)

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        return self._encode_values(reader, warn, UNSEEN_CODE, "They match no training row.")

    def add_levels(self, column: pl.Series) -> Self:
        """Return an encoder that also has a code for each new level in `column`."""
        unseen = (value for value in column.unique() if self.find_code(value) is None)
        levels = sorted({normalize_label(value, self.normalization) for value in unseen})
        return replace(self, levels=(*self.levels, *levels)) if levels else self

    def remove_unused_levels(self, column: pl.Series) -> Self:
        """Return an encoder without the levels that `column` lacks, and the same other codes."""
        used = set(map(self.find_code, column.unique()))
        levels = tuple(level if code in used else None for code, level in enumerate(self.levels))
        return self if levels == self.levels else replace(self, levels=levels)


@dataclass(frozen=True)
class OrdinalEncoder(LevelEncoder):
    """Encodes ordered levels as their rank. Any other value is missing."""

    @classmethod
    def fit(cls, column: pl.Series, order: Sequence[object]) -> Self:
        """Return the encoder of `column`, or raise ValueError if `order` omits a value."""
        normalization = select_declared_normalization(order)
        levels = tuple(normalize_label(level, normalization) for level in order)
        encoder = cls(column.name, levels, normalization)
        unlisted = [
            value
            for value in column.unique()
            if encoder.find_code(value) is None and normalize_label(value) != MISSING_LEVEL
        ]
        if unlisted:
            raise ValueError(
                f"Column {column.name!r} has {format_names(sorted(unlisted))}, which its list of "
                f"levels leaves out: {format_names(order)}. Add them in order."
            )
        return encoder

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "number"),)

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        return self._encode_values(reader, warn, np.nan, "They count as missing.")
