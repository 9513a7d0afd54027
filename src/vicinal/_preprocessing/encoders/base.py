"""What all column encoders share."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl
from numpy.typing import ArrayLike

MAX_MAGNITUDE = 1e70  # the variance of squared errors still fits in a float64
_MAX_ROWS_READ_AS_TUPLES = 16

type FeatureKind = Literal["number", "category", "latitude", "longitude", "text", "vector"]
type FeaturePart = Literal["value", "missing", "hour", "weekday", "month", "since"]


class Feature(NamedTuple):
    """One column of the feature matrix.

    A feature whose `part` is not "value" is derived from the value of its `column`. The part
    "since" is the time elapsed since `start_column`.
    """

    column: str
    kind: FeatureKind
    part: FeaturePart = "value"
    start_column: str | None = None


class ColumnReader:
    """Access to the columns of a typed frame.

    A few rows are converted to Python values in one call, because one Polars call per column
    would take most of the time of a single prediction.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows
        self._tuples: dict[str, tuple[Any, ...]] = {}
        if 0 < len(rows) <= _MAX_ROWS_READ_AS_TUPLES:
            self._tuples = dict(zip(rows.columns, zip(*rows.rows(), strict=True), strict=True))

    def read_values(self, column: str) -> Sequence[Any]:
        """Return Python values, with None for null."""
        return self._tuples.get(column) or self.rows[column].to_list()

    def read_floats(self, column: str) -> ArrayLike:
        """Return values that convert to float64, with None or NaN for null."""
        return self._tuples.get(column) or self.rows[column].cast(pl.Float64).to_numpy()


class ColumnEncoder(Protocol):
    """Converts one column, or the two of a geographic point, to features."""

    @property
    def features(self) -> tuple[Feature, ...]:
        """The features that `encode_columns` returns."""

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        """Return values that broadcast to (n_features, n_rows), with NaN where missing."""
