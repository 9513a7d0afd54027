"""How a table of ratings is read: decided in `fit`, and applied to all later tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
lazy from narwhals.dependencies import is_pandas_like_dataframe

from vicinal._recommender.column_detection import (
    AUTO,
    POSITIONAL_FIELDS,
    Field,
    find_column,
    has_positional_names,
    require_column,
)
from vicinal._recommender.interactions import Interactions
from vicinal._recommender.rating_scale import MissingValue, is_zero_unrated, parse_ratings
from vicinal._schema.conversion import has_names, to_frame, to_series
from vicinal._utils.formatting import format_count
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

MIN_UNPIVOTED_ROWS = 100  # a smaller table can list every pair by chance


@dataclass(frozen=True)
class RatingFormat:
    """The column names, and the meaning of a missing rating.

    Attributes
    ----------
    rating : str or None
        None for implicit feedback: plays or purchases.
    missing_values : tuple
        Values of the rating column that mean "unrated".
    skips_unrated : bool
        Whether a row without a rating is skipped. Otherwise it is implicit feedback.
    """

    user: str
    item: str
    rating: str | None
    missing_values: tuple[MissingValue, ...] = ()
    skips_unrated: bool = False

    def select_column(self, frame: pl.DataFrame, field: Field) -> pl.Series:
        """Return the column named as in `fit` or, failing that, conventionally."""
        name = {"user": self.user, "item": self.item, "rating": self.rating or AUTO}[field]
        columns = frame.columns
        found = find_column(columns, field, name) or find_column(columns, field)
        return frame.get_column(found or require_column(columns, field, name))

    def read_interactions(self, frame: pl.DataFrame) -> Interactions:
        users, items = self.select_column(frame, "user"), self.select_column(frame, "item")
        if self.rating is None:
            return Interactions.from_columns(users, items, np.full(len(frame), np.nan))
        ratings = parse_ratings(self.select_column(frame, "rating"), self.missing_values)
        return self.handle_unrated_rows(Interactions.from_columns(users, items, ratings))

    def handle_unrated_rows(self, interactions: Interactions) -> Interactions:
        is_unrated = np.isnan(interactions.ratings) & interactions.is_present
        if self.rating is None or not is_unrated.any():
            return interactions
        rows = f"{format_count(int(is_unrated.sum()), 'row')} with no {self.rating!r}"
        if self.skips_unrated:
            emit_warning(f"Skipped {rows}, since the training table lists every user-item pair.")
            return interactions.drop_rows(is_unrated)
        emit_warning(f"Counted {rows} as implicit feedback: the user has the item, unrated.")
        return interactions

    def warn_about_repeats(self, repeated_count: int) -> None:
        if self.rating is not None and repeated_count:
            emit_warning(
                f"Found {format_count(repeated_count, 'row')} repeating a user-item pair. "
                "The pair counts once, at its mean rating."
            )


class TrainingRatings(NamedTuple):
    format: RatingFormat
    interactions: Interactions


def to_ratings_frame(data: Any) -> pl.DataFrame:
    """Convert a frame, a dict of columns, or rows of (user, item) or (user, item, rating)."""
    if is_pandas_like_dataframe(data):
        # Column by column, since `to_frame` would turn a categorical of integer IDs into text.
        return to_frame({name: to_series(column) for name, column in data.items()})
    if has_names(data):
        return to_frame(data)
    if np.ndim(np.array(data[:1], dtype=object) if isinstance(data, Sequence) else data) != 2:
        raise ValueError("Expected a frame, or a list of rows such as [(user, item), ...].")
    frame = to_frame(data)
    return frame.rename(dict(zip(frame.columns, POSITIONAL_FIELDS, strict=False)))


def read_training_ratings(
    frame: pl.DataFrame,
    user: str,
    item: str,
    rating: str | None,
    missing_values: MissingValue | Sequence[MissingValue] | None,
) -> TrainingRatings:
    """Read `frame`, inferring whatever the `Recommender` parameters leave open."""
    user, item, rating = _resolve_columns(frame.columns, user, item, rating)
    users, items = frame.get_column(user), frame.get_column(item)
    if rating is None:
        interactions = Interactions.from_columns(users, items, np.full(len(frame), np.nan))
        return TrainingRatings(RatingFormat(user, item, None), interactions)

    codes = () if missing_values is None else tuple(np.atleast_1d(missing_values).tolist())
    ratings = parse_ratings(frame.get_column(rating), codes)
    if missing_values is None and is_zero_unrated(ratings):
        emit_warning(
            f"Read 0 in {rating!r} as unrated: {np.mean(ratings == 0):.0%} of the rows have 0, and "
            "the other ratings are high. If 0 is the lowest rating, pass "
            f"{format_option('missing_values', [])}."
        )
        codes, ratings = (0,), np.where(ratings == 0, np.nan, ratings)
    interactions = Interactions.from_columns(users, items, ratings)
    if np.isnan(interactions.ratings).all():
        raise ValueError(f"The rating column {rating!r} is empty.")
    # In an unpivoted user × item matrix, an unrated row means that there was no interaction.
    pair_count = len(interactions.users) * len(interactions.items)
    is_unpivoted = MIN_UNPIVOTED_ROWS <= pair_count == interactions.matrix.nnz
    skips_unrated = is_unpivoted and bool(np.isnan(ratings).any())
    rating_format = RatingFormat(user, item, rating, codes, skips_unrated)
    interactions = rating_format.handle_unrated_rows(interactions)
    rating_format.warn_about_repeats(interactions.repeated_count)
    return TrainingRatings(rating_format, interactions)


def _resolve_columns(
    columns: list[str], user: str, item: str, rating: str | None
) -> tuple[str, str, str | None]:
    is_positional = has_positional_names(columns) and AUTO in (user, item)
    user, item = require_column(columns, "user", user), require_column(columns, "item", item)
    if is_positional:
        emit_warning("The columns have no names, so they are read as user, item and rating.")
    if rating == AUTO and find_column(columns, "rating") is None:
        emit_warning("No column is named like a rating, so every row counts as a play or purchase.")
        rating = None
    if rating is not None:
        rating = require_column(columns, "rating", rating)
    if user == item or rating in (user, item):
        raise ValueError(
            f"The user, item and rating must be different columns, not {user!r}, {item!r} and "
            f"{rating!r}."
        )
    return user, item, rating
