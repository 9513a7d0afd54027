"""Files of ratings and of titles, for the recommender."""

from pathlib import Path

import polars as pl

from vicinal._io.options import ReadOptions
from vicinal._io.reader import open_table
from vicinal._recommender.column_detection import find_column
from vicinal._schema.missing_values import DEFAULT_MISSING_VALUES

INTEGER_PATTERN = r"^(0|-?[1-9]\d{0,17})(\.0+)?$"


def read_ratings(path: Path, options: ReadOptions, rating_column: str | None) -> pl.DataFrame:
    """Read a file, inferring a type only for the ratings.

    The other columns are IDs and titles: an ISBN keeps its leading zero, and "None" is a title.
    """
    with open_table(path, options) as table:
        rating = rating_column and find_column(table.columns, "rating", rating_column)
        frame = table.read(verbatim=[name for name in table.columns if name != rating]).frame
        id_columns = [frame.get_column(name) for name in table.untyped_columns if name != rating]
    return frame.with_columns(map(_parse_ids, id_columns))


def find_titles(
    ratings: pl.DataFrame, user_column: str, item_column: str, title_column: str
) -> pl.DataFrame | None:
    """Return the item IDs and titles in `ratings`, if it has exactly one title per item."""
    others = [name for name in ratings.columns if name not in (user_column, item_column)]
    if (title := find_column(others, "title", title_column)) is None:
        return None
    titles = ratings[item_column, title].drop_nulls().unique()
    return titles if len(titles) == titles[item_column].n_unique() > 0 else None


def _parse_ids(text: pl.Series) -> pl.Series:
    """Strip `text`, and convert it to integers if all values are, so 7 and 7.0 are one ID."""
    integers = text.cast(pl.Int64, strict=False)
    if integers.cast(pl.String).eq_missing(text).all():
        return integers
    text = text.str.strip_chars()
    is_integer = text.str.contains(INTEGER_PATTERN)
    if is_integer.any() and (is_integer | text.is_in(["", *DEFAULT_MISSING_VALUES])).all():
        return text.str.replace(r"\.0+$", "").cast(pl.Int64, strict=False)
    return text
