"""Rating values: parsing, the code for "unrated", and the conversion to preferences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from vicinal._utils.options import format_option

MAX_ABSOLUTE_RATING = 1e100
MIN_UNRATED_ZERO_COUNT = 20
MIN_UNRATED_ZERO_RATIO = 5  # zeros per low positive rating
MAX_SCALE_STEPS = 20  # more distinct values than this may be counts or amounts

type MissingValue = str | float


@dataclass(frozen=True)
class RatingScale:
    """The range and mean of the training ratings. All fields are 0 if there are no ratings."""

    minimum: float
    mean: float
    maximum: float
    like_threshold: float

    @classmethod
    def from_ratings(cls, ratings: np.ndarray) -> Self:
        ratings = ratings[~np.isnan(ratings)]
        if not len(ratings):
            return cls(0.0, 0.0, 0.0, 0.0)
        minimum, maximum = float(ratings.min()), float(ratings.max())
        mean = float(np.clip(ratings.mean(), minimum, maximum))
        # Many values, nearly all far below the maximum, are counts or amounts: none is a dislike.
        if minimum >= 0 and mean < maximum / 5 and len(np.unique(ratings)) > MAX_SCALE_STEPS:
            return cls(minimum, mean, maximum, float(ratings[ratings > 0].min()))
        # An outlier such as 55 moves the midpoint of the scale, but hardly the mean.
        return cls(minimum, mean, maximum, min((_get_origin(minimum) + maximum) / 2, mean))

    @property
    def width(self) -> float:
        return self.maximum - self.minimum or 1.0

    def compute_preferences(self, ratings: np.ndarray) -> np.ndarray:
        """Map `ratings` to 0 for a dislike, else to [0.5, 1.5]; the mean and NaN map to 1."""
        origin = _get_origin(self.minimum)
        if self.mean == origin:
            return np.ones(len(ratings))
        preferences = np.clip((ratings - origin) / (self.mean - origin), 0.5, 1.5)
        preferences[ratings < self.like_threshold] = 0
        preferences[np.isnan(ratings)] = 1
        return preferences


def _get_origin(minimum: float) -> float:
    """Return where the scale starts: at 1 or below, even if no rating is that low."""
    return min(minimum, 1.0)


def parse_ratings(column: pl.Series, missing_values: Sequence[MissingValue]) -> np.ndarray:
    """Return `column` as float64, with NaN for nulls, blank text and `missing_values`."""
    codes = pl.Series([str(value) for value in missing_values], dtype=pl.String)
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise ValueError(f"Ratings must be numbers, but {column.name!r} holds {column.dtype}.")
        text = column.cast(pl.String).str.strip_chars()
        column = text.set(text.is_in(["", *codes]).fill_null(False), None)
    numbers = column.cast(pl.Float64, strict=False)
    is_invalid = (numbers.fill_nan(0).abs() > MAX_ABSOLUTE_RATING).fill_null(True)
    invalid = column.filter(column.is_not_null() & is_invalid)
    if len(invalid):
        raise ValueError(
            f"Ratings must be finite numbers, but {column.name!r} holds {str(invalid[0])[:40]!r}. "
            f"Correct it, list it in {format_option('missing_values')}, "
            f"or use {format_option('rating', None)} for plays or purchases."
        )
    ratings = numbers.to_numpy()
    is_code = np.isin(ratings, codes.cast(pl.Float64, strict=False).to_numpy())
    return np.where(is_code, np.nan, ratings)


def is_zero_unrated(ratings: np.ndarray) -> bool:
    """Return whether 0 is a code for "unrated" rather than the lowest rating.

    Such zeros are a spike apart from the real ratings, which lean to the top of their scale.
    Binary ratings have only one positive value, and counts lean to the bottom.
    """
    zero_count = np.count_nonzero(ratings == 0)
    if zero_count < MIN_UNRATED_ZERO_COUNT or (ratings < 0).any():
        return False
    positive = ratings[ratings > 0]
    steps = np.unique(positive)
    if len(steps) < 2 or positive.mean() <= steps[-1] / 2:
        return False
    low_count = np.count_nonzero(positive <= max(np.diff(steps).min(), steps[-1] / 3))
    return bool(zero_count > MIN_UNRATED_ZERO_RATIO * low_count)
