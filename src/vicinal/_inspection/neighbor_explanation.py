"""The rows most similar to some queries, and the columns in which they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.queries import Queries
from vicinal._preprocessing import Role
from vicinal._utils.csr import expand_row_indices
from vicinal._utils.formatting import to_json_value
from vicinal._utils.rendering import Block, Document, RichReprMixin
lazy from vicinal._inspection.neighbor_formatting import format_neighbors

_MAX_GAP_COUNT = 20_000_000
_MAX_BATCH_SIZE = 1 << 18  # pairs × features


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class NeighborExplanation(RichReprMixin):
    """The result of `TableNeighbors.explain`. Printing it shows the first few queries.

    Every parameter is also an attribute.

    Parameters
    ----------
    neighbors : polars.DataFrame
        One row per neighbor, by query and then nearest first: `query`, `row`, `distance`, and
        `differing_columns`, largest part of the distance first.
    gaps : polars.DataFrame
        One row per neighbor and column: `query`, `row`, `column`, and the column's `share` of that
        neighbor's distance.
    rows : polars.DataFrame
        The training row for each row of `neighbors`.
    queries : polars.DataFrame
        The queries.
    roles : dict
        The role of each column.
    filter_rules : list of str
        The rules of the neighbor filter in effect.
    excluded_by : list of str or None
        For each query without an eligible row, the rule that excludes all rows.
    query_names : list of str or None
        What the queries are called in print.

    Examples
    --------
    >>> from vicinal import TableNeighbors
    >>> model = TableNeighbors(1).fit({"age": [30, 60], "plan": ["basic", "plus"]})
    >>> model.explain({"age": [33], "plan": ["basic"]}).neighbors["differing_columns"].to_list()
    [['age']]
    """

    neighbors: pl.DataFrame
    gaps: pl.DataFrame
    rows: pl.DataFrame
    queries: pl.DataFrame
    roles: dict[str, Role]
    filter_rules: list[str]
    excluded_by: list[str | None]
    query_names: list[str] | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the frames as lists of records.

        Returns
        -------
        dict
            Strict JSON values.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> TableNeighbors(1).fit({"age": [30, 60]}).explain({"age": [33]}).to_dict()["rows"]
        [{'age': 30}]
        """
        names = "neighbors", "gaps", "rows", "queries", "filter_rules", "excluded_by"
        return {name: to_json_value(getattr(self, name)) for name in names}

    def format(self, all_columns: bool = False) -> Document:
        """Return the neighbors as tables, for printing or for a notebook.

        Parameters
        ----------
        all_columns : bool, default=False
            Whether to show every column, and not only those that differ most.

        Returns
        -------
        Document
            A printable object.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> explanation = TableNeighbors(1).fit({"age": [30, 60]}).explain({"age": [33]})
        >>> "age" in str(explanation.format(all_columns=True))
        True
        """
        return Document(format_neighbors(self, all_columns))

    def _build_blocks(self) -> Sequence[Block]:
        return format_neighbors(self)


def explain_neighbors(
    table: IndexedTable,
    queries: Queries,
    displayed_queries: pl.DataFrame,
    k: int,
    query_names: Sequence[str] | None,
    n_jobs: int | None,
) -> NeighborExplanation:
    """Find the `k` nearest rows of each query, and divide each distance among the columns."""
    column_indices = np.unique(table.encoder.column_indices)  # a longitude counts as its latitude
    if not len(queries):
        raise ValueError("There are no rows to explain.")
    if query_names and len(query_names) != len(queries):
        raise ValueError(f"query_names has {len(query_names)} names for {len(queries)} queries.")
    if len(queries) * k * len(column_indices) > _MAX_GAP_COUNT:
        raise ValueError(
            f"Explaining {len(queries):,} rows would take over {_MAX_GAP_COUNT:,} lines, one for "
            "each neighbor and column. Explain fewer rows at a time, or use kneighbors."
        )
    neighbors = table.query_knn(queries, k, n_jobs)
    pair_queries, positions = expand_row_indices(neighbors.offsets), neighbors.rows
    shares = _compute_pair_shares(table, queries, pair_queries, positions)[:, column_indices]
    names = pl.Series([table.encoder.columns[index] for index in column_indices])
    pairs = pl.DataFrame({"query": pair_queries, "row": table.row_numbers.numbers[positions]})
    gaps = pairs[np.arange(len(pairs)).repeat(len(names))].with_columns(
        column=names.gather(np.tile(np.arange(len(names)), len(pairs))), share=shares.ravel()
    )
    ranked = names.gather(np.argsort(-shares, axis=1, kind="stable").ravel())
    differing = ranked.reshape((len(pairs), len(names))).arr.to_list()
    compiled = queries.compiled_filter
    return NeighborExplanation(
        neighbors=pairs.with_columns(
            distance=neighbors.distances,
            differing_columns=pl.lit(differing).list.head(
                pl.lit(pl.Series((shares > 0).sum(axis=1)))
            ),
        ),
        gaps=gaps,
        rows=table.rows[positions],
        queries=displayed_queries,
        roles=table.schema.roles,
        filter_rules=[] if compiled is None else compiled.descriptions,
        excluded_by=table.report_excluding_rules(queries, neighbors.counts, n_jobs).to_list(),
        query_names=list(query_names) if query_names else None,
    )


def _compute_pair_shares(
    table: IndexedTable, queries: Queries, pair_queries: ndarray, positions: ndarray
) -> ndarray:
    shares = np.empty((len(positions), len(table.encoder.columns)))
    batch_size = 1 + _MAX_BATCH_SIZE // len(table.encoder.features)
    for start in range(0, len(positions), batch_size):
        batch = slice(start, start + batch_size)
        shares[batch] = table.compute_column_shares(
            queries.features[pair_queries[batch]], table.encode_rows(positions[batch])
        )
    return shares
