"""The items that a model knows, by ID and by title."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vicinal._recommender.column_detection import (
    AUTO,
    find_column,
    has_positional_names,
    require_column,
)
from vicinal._recommender.ids import (
    convert_ids,
    find_index,
    find_indices,
    format_ids,
    normalize_ids,
)
from vicinal._recommender.ranking import RankedItems
from vicinal._recommender.title_matching import TitleMatcher, UnknownItemError
from vicinal._utils.formatting import format_count
from vicinal._utils.warnings import emit_warning


@dataclass(frozen=True, eq=False)
class Catalog:
    """The rated items' sorted `ids`, and optional `titles`, which may cover unrated items too."""

    ids: pl.Series
    positive_counts: np.ndarray
    titles: pl.DataFrame | None  # columns "item" and "title"

    @cached_property
    def labels(self) -> pl.Series:
        """The title of each rated item, or else its ID as text."""
        text = format_ids(self.ids)
        if self.titles is None:
            return text
        return text.replace(format_ids(self.titles["item"]), self.titles["title"])

    def find_id(self, item: object) -> object:
        """Return the ID for an ID or title. Text IDs precede titles, which precede numeric IDs."""
        index = find_index(self.ids, item)
        id_match = self.ids[index] if index >= 0 else None
        if isinstance(item, str) and not isinstance(id_match, str):
            title_match = self._matcher.match_exact(item, require_prefix=id_match is not None)
            if title_match is not None:
                if id_match not in (None, title_match):
                    emit_warning(f"Read {item!r} as a title, not as an ID.")
                return title_match
            if id_match is None and not item.strip().isdigit():
                return self._matcher.match_partial(item, allow_typos=self.titles is not None)
        if id_match is None:
            raise UnknownItemError(f"No rated item has the ID {item!r}.")
        return id_match

    def find_item_index(self, item: object) -> int:
        """Return the index for an ID or title, or warn and return -1."""
        if not isinstance(item, str) and (index := find_index(self.ids, item)) >= 0:
            return index
        try:
            index = find_index(self.ids, self.find_id(item))
        except UnknownItemError as error:
            emit_warning(str(error))
            return -1
        if index < 0:
            emit_warning(f"No user has rated {item!r}.")
        return index

    def build_frame(
        self, ranked: RankedItems, reasons: list[list[int]] | None = None
    ) -> pl.DataFrame:
        """Return `ranked` and its `reasons` by ID and, if there are titles, by title."""
        columns = {"item": self.ids[ranked.items]}
        if self.titles is not None:
            columns["title"] = self.labels[ranked.items]
        columns["score"] = pl.Series(ranked.scores)
        if reasons is not None:
            columns["because"] = _gather_lists(self.ids, reasons)
            if self.titles is not None:
                columns["because_titles"] = _gather_lists(self.labels, reasons)
        return pl.DataFrame(columns)

    @cached_property
    def _matcher(self) -> TitleMatcher:
        # Without a table of titles, the IDs may themselves be titles.
        ids, titles = (self.ids, self.labels) if self.titles is None else self.titles.get_columns()
        popularity = np.append(self.positive_counts + 1, 0)[find_indices(self.ids, ids)]
        return TitleMatcher(ids.to_list(), titles.to_list(), popularity.tolist())


def read_titles(frame: pl.DataFrame, title_column: str, item_ids: pl.Series) -> pl.DataFrame:
    """Return the columns "item" and "title" of `frame`, for a model with `item_ids`."""
    is_positional = has_positional_names(frame.columns)
    id_column = frame.columns[0] if is_positional else _find_id_column(frame, item_ids)
    others = [name for name in frame.columns if name != id_column]
    is_unnamed = title_column == AUTO and find_column(others, "title") is None
    if is_unnamed and others and (len(others) == 1 or is_positional):
        title_column = others[0]
        emit_warning(f"Read the titles from the column {title_column!r}.")
    ids = normalize_ids(frame.get_column(id_column))
    text = frame.get_column(require_column(others, "title", title_column))
    titles = pl.DataFrame(
        {"item": convert_ids(ids, item_ids.dtype), "title": format_ids(normalize_ids(text))}
    )
    titles = titles.drop_nulls().unique("item", keep="first").sort("item")
    untitled_count = len(item_ids) - int(np.sum(find_indices(item_ids, titles["item"]) >= 0))
    if untitled_count == len(item_ids):
        raise ValueError(f"None of the rated items, such as {item_ids[0]!r}, has a title.")
    if untitled_count:
        emit_warning(f"Found no title for {format_count(untitled_count, 'item')}; the ID is shown.")
    return titles


def _find_id_column(frame: pl.DataFrame, item_ids: pl.Series) -> str:
    """Return the column named as in the ratings, or else the key that covers most `item_ids`."""
    columns = frame.columns
    if same_name := find_column(columns, "item", item_ids.name):
        return same_name

    def count_covered_items(name: str) -> int:
        indices = find_indices(item_ids, normalize_ids(frame.get_column(name)))
        return len(np.unique(indices[indices >= 0]))

    candidates = [find_column(columns, "item"), find_column(columns, "item", "id")]
    candidates += [name for name in columns if re.search("(?i)(id|key|ref)$", name)]
    best = max(filter(None, candidates), key=count_covered_items, default=None)
    return best or require_column(columns, "item", hint=f"Rename it to {item_ids.name!r}.")


def _gather_lists(values: pl.Series, index_lists: list[list[int]]) -> pl.Series:
    lists = [[values[index] for index in indices] for indices in index_lists]
    return pl.Series(lists, dtype=pl.List(values.dtype))
