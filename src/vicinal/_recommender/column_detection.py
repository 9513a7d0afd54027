"""Detection of the user, item, rating and title columns by their names."""

import re
from collections.abc import Sequence
from typing import Literal

from vicinal._schema.column_matching import normalize_name
from vicinal._utils.formatting import format_names
from vicinal._utils.options import format_option

type Field = Literal["user", "item", "rating", "title"]

AUTO = "auto"
POSITIONAL_FIELDS: tuple[Field, ...] = ("user", "item", "rating")

_USER_NOUNS = (
    *("user", "customer", "client", "member", "reviewer", "rater", "critic", "viewer", "reader"),
    *("listener", "visitor", "person"),
)
_ITEM_NOUNS = (
    *("item", "movie", "film", "book", "product", "song", "track", "game", "article", "video"),
    *("anime", "recipe", "business", "artist"),
)
_KEY_SUFFIXES = ("id", "idx", "no", "number", "code", "key", "", "s", "name", "title")

# Normalized names, in order of preference: identifiers come before display names.
CONVENTIONAL_NAMES: dict[Field, list[str]] = {
    "user": [*(noun + suffix for suffix in _KEY_SUFFIXES for noun in _USER_NOUNS), "uid"],
    "item": [
        *("isbn", "asin", "sku", "stockcode"),
        *(noun + suffix for suffix in _KEY_SUFFIXES for noun in _ITEM_NOUNS),
        *("iid", "title"),
    ],
    "rating": [
        *(prefix + "rating" for prefix in ("", "user", "my", "your", "star", *_ITEM_NOUNS)),
        *("ratings", "ratingvalue", "stars", "score", "overall", "reviewscore", "grade", "vote"),
        "liked",
    ],
    "title": [
        *(noun + suffix for suffix in ("title", "name") for noun in ("", *_ITEM_NOUNS)),
        *("originaltitle", "description", *_ITEM_NOUNS),
    ],
}


def find_column(columns: Sequence[str], field: Field, name: str = AUTO) -> str | None:
    """Return the column called `name` or, for "auto", the one named conventionally for `field`."""
    name = str(name)  # pandas allows integer column names
    if name in columns:
        return name
    if name == AUTO and field in POSITIONAL_FIELDS and has_positional_names(columns):
        return dict(zip(POSITIONAL_FIELDS, columns, strict=False)).get(field)
    by_key = {_make_key(column): column for column in reversed(columns)}
    keys = CONVENTIONAL_NAMES[field] if name == AUTO else [_make_key(name)]
    return next((by_key[key] for key in keys if key in by_key), None)


def require_column(columns: Sequence[str], field: Field, name: str = AUTO, hint: str = "") -> str:
    """Return the result of `find_column`, or raise ValueError if there is none."""
    if (column := find_column(columns, field, name)) is not None:
        return column
    available = format_names(columns, 20)
    if name != AUTO:
        raise ValueError(f"There is no {field} column {name!r}. The columns are {available}.")
    hint = hint or f"Name it with {format_option(field)}."
    raise ValueError(f"Cannot identify the {field} column among {available}. {hint}")


def has_positional_names(columns: Sequence[str]) -> bool:
    """Return whether `columns` are 0, 1, ... or 1, 2, ..., as for a file without a header."""
    return any(
        all(name == str(number) for number, name in enumerate(columns, start)) for start in (0, 1)
    )


def _make_key(name: str) -> str:
    """Normalize `name` without any remark in parentheses: "Rating (1-5)" is "rating"."""
    return normalize_name(re.sub(r"\([^()]*\)", "", name))
