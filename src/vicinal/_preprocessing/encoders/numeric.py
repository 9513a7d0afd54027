"""Encoders of the roles `number`, `date` and `place`. See `ColumnEncoder`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._preprocessing.encoders.base import ColumnReader, Feature
from vicinal._preprocessing.roles import drop_missing

_MICROSECONDS_PER_DAY = 86_400e6
_MAX_ROUNDING_ULPS = 4


@dataclass(frozen=True)
class NumberEncoder:
    """Passes numbers through.

    If the training values differed only by rounding error, values within `tolerance` of
    `constant` become `constant`. Scaling would otherwise magnify that error into a full feature.
    """

    column: str
    constant: float | None = None
    tolerance: float = 0.0

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        """Return the encoder of a numeric column."""
        if column.dtype.is_float() and len(values := drop_missing(column).to_numpy()):
            low, high = float(values.min()), float(values.max())
            tolerance = _MAX_ROUNDING_ULPS * float(np.finfo(values.dtype).eps) * abs(low)
            if 0 < high - low <= tolerance:
                return cls(column.name, low, tolerance)
        return cls(column.name)

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "number"),)

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        values = reader.read_floats(self.column)
        if self.constant is None:
            return values
        values = np.asarray(values, float)
        return np.where(np.abs(values - self.constant) <= self.tolerance, self.constant, values)


@dataclass(frozen=True)
class DateEncoder:
    """Converts dates and times to days since 1970, in UTC if they have a time zone."""

    column: str

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "number"),)

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        return convert_to_days(reader.rows[self.column])


def convert_to_days(column: pl.Series) -> ndarray:
    """Return a Date or Datetime column as fractional days since 1970, with NaN for null."""
    times = np.asarray(column.to_numpy(), "datetime64[us]")
    return np.where(np.isnat(times), np.nan, times.view(np.int64) / _MICROSECONDS_PER_DAY)


@dataclass(frozen=True)
class GeoPointEncoder:
    """Converts a latitude and a longitude column from degrees to radians."""

    latitude: str
    longitude: str

    @property
    def features(self) -> tuple[Feature, ...]:
        return Feature(self.latitude, "latitude"), Feature(self.longitude, "longitude")

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        latitudes = np.asarray(reader.read_floats(self.latitude), float)
        longitudes = np.asarray(reader.read_floats(self.longitude), float)
        if len(invalid := latitudes[(np.abs(latitudes) > 90) & np.isfinite(latitudes)]):
            raise ValueError(
                f"Column {self.latitude!r} has {invalid[0]:g}, but a latitude is within ±90 "
                "degrees. Are latitude and longitude swapped?"
            )
        return np.radians([latitudes, longitudes])
