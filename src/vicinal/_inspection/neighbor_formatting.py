"""The result of `TableNeighbors.explain` as sentences and tables."""

from collections.abc import Mapping
from typing import Protocol

import polars as pl

from vicinal._inspection.column_comparison import compare_column
from vicinal._inspection.formatting import (
    MAX_PRINTED_QUERIES,
    describe_filter,
    describe_omitted_queries,
)
from vicinal._inspection.query_explanation import find_query_slice
from vicinal._inspection.values import MAX_VALUE_LENGTH, format_row_id
from vicinal._preprocessing import Role, get_columns_with_role, get_geo_points
from vicinal._utils.formatting import format_count, format_number, truncate_text
from vicinal._utils.rendering import Block, TextTable

_MAX_COLUMNS = 8
_MAX_DIFFERING_COLUMNS = 3
_MAX_NEIGHBORS = 50
_FIRST_VALUE_CELL = 3  # after the label, the distance and the differing columns


class SimilarRows(Protocol):
    """The attributes of a `NeighborExplanation` that are displayed."""

    @property
    def neighbors(self) -> pl.DataFrame: ...
    @property
    def gaps(self) -> pl.DataFrame: ...
    @property
    def rows(self) -> pl.DataFrame: ...
    @property
    def queries(self) -> pl.DataFrame: ...
    @property
    def roles(self) -> Mapping[str, Role]: ...
    @property
    def filter_rules(self) -> list[str]: ...
    @property
    def query_names(self) -> list[str] | None: ...
    @property
    def excluded_by(self) -> list[str | None]: ...


def format_neighbors(result: SimilarRows, all_columns: bool = False) -> list[Block]:
    """Return one table of similar rows for each of the first `MAX_PRINTED_QUERIES` queries."""
    query_count = len(result.queries)
    return [
        *describe_filter(result.filter_rules),
        *(
            format_similar_rows(result, query_index, all_columns)
            for query_index in range(min(query_count, MAX_PRINTED_QUERIES))
        ),
        *describe_omitted_queries(query_count),
    ]


def format_column_list(names: list[str]) -> str:
    """Return the first few of `names`, and the count of the others."""
    shown = ", ".join(truncate_text(x, MAX_VALUE_LENGTH) for x in names[:_MAX_DIFFERING_COLUMNS])
    hidden_count = len(names) - _MAX_DIFFERING_COLUMNS
    return f"{shown} and {hidden_count:,} more" if hidden_count > 0 else shown or "nothing"


def _get_query_name(result: SimilarRows, query_index: int) -> str:
    if result.query_names:
        return result.query_names[query_index]
    fallback = f"query {query_index}" if len(result.queries) > 1 else "the query"
    return format_row_id(result.queries.row(query_index, named=True), result.roles) or fallback


def format_similar_rows(result: SimilarRows, query_index: int, all_columns: bool) -> Block:
    """Return the table for one query, or a sentence if it has no eligible neighbor."""
    selection = find_query_slice(result.neighbors, query_index)
    neighbors, rows = result.neighbors[selection], result.rows[selection]
    name = _get_query_name(result, query_index)
    if neighbors.is_empty():
        rule = result.excluded_by[query_index]
        reason = f" The rule that excludes the last candidates is: {rule}." if rule else ""
        return f"No row is eligible as a neighbor of {name}.{reason}"

    columns = _rank_columns(result, query_index)
    shown = columns if all_columns else columns[:_MAX_COLUMNS]
    comparisons = [
        compare_column(column, result.queries[query_index], rows, result.roles, MAX_VALUE_LENGTH)
        for column in sorted(shown, key=rows.columns.index)
    ]
    table_rows = [["Query", "", "", *(comparison.format_query() for comparison in comparisons)]]
    listed = neighbors if all_columns else neighbors.head(_MAX_NEIGHBORS)
    for index, neighbor in enumerate(listed.iter_rows(named=True)):
        table_rows.append(
            [
                format_row_id(rows.row(index, named=True), result.roles)
                or f"row {neighbor['row']}",
                format_number(neighbor["distance"]),
                format_column_list(neighbor["differing_columns"]),
                *(comparison.format_neighbor(index) for comparison in comparisons),
            ]
        )
    highlighted = frozenset(
        (index + 1, cell_index)
        for index in range(len(listed))
        for cell_index, comparison in enumerate(comparisons, _FIRST_VALUE_CELL)
        if comparison.is_match(index)
    )
    sentences = ["Values equal to the query's are highlighted."] if highlighted else []
    if len(shown) < len(columns):
        sentences.append(
            f"These are the {len(shown)} of {len(columns):,} columns that differ most."
        )
    if len(listed) < len(neighbors):
        sentences.append(f"These are the nearest {len(listed)} rows.")
    return TextTable(
        f"The {format_count(len(neighbors), 'row')} most similar to {name}",
        ["", "Distance", "Differs most in", *(comparison.label for comparison in comparisons)],
        table_rows,
        " ".join(sentences),
        highlighted,
    )


def _rank_columns(result: SimilarRows, query_index: int) -> list[str]:
    """Return the compared columns by their share of the distance, and then the other columns."""
    gaps = result.gaps[find_query_slice(result.gaps, query_index)]
    totals = gaps.group_by("column", maintain_order=True).agg(pl.col("share").sum())
    ranked = totals.sort("share", descending=True, maintain_order=True)["column"]
    omitted = get_columns_with_role(result.roles, "id")[:1] + [
        longitude
        for latitude, longitude in get_geo_points(result.roles)
        if {latitude, longitude} <= {*result.queries.columns}
    ]
    return [name for name in dict.fromkeys([*ranked, *result.rows.columns]) if name not in omitted]
