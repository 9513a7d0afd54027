"""The nearest rows of many queries, as batches of one line per match."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import polars as pl

from vicinal._batch.queries import get_available_types, iter_query_batches
from vicinal._inspection.neighbor_explanation import NeighborExplanation
from vicinal._io.column_names import deduplicate_names
from vicinal._io.reader import TableFile
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._tabular.neighbors import TableNeighbors
from vicinal._utils.progress import track_progress

QUERY_BATCH_SIZE = 2000  # an explanation holds queries × neighbors × columns values
_MATCH_COLUMNS = "query", "rank", "row", "distance", "differing_columns"


@dataclass(frozen=True)
class Matcher:
    """A fitted index and the filter for its queries.

    If the index was just fitted on a file, `cells` holds that file as typed, so that matched rows
    are written verbatim; `untyped_columns` are those of its columns that have no declared type.
    """

    model: TableNeighbors
    neighbor_filter: NeighborFilter | None
    cells: pl.DataFrame | None = None
    untyped_columns: Sequence[str] = ()

    @property
    def untyped_output_columns(self) -> list[str]:
        kept = set(self.model.rows_.columns) - set(_MATCH_COLUMNS)
        return [name for name in self.untyped_columns if name in kept]

    def iter_file_matches(self, table: TableFile) -> Iterator[pl.DataFrame]:
        """Yield the matches of each row of `table`."""
        indexed_table, offset = self.model.fitted_, 0
        types = get_available_types(table, indexed_table, self.neighbor_filter)
        for batch in iter_query_batches(table, indexed_table.schema, types, "Matching"):
            for queries in batch.typed.iter_slices(QUERY_BATCH_SIZE):
                explanation = self.model.explain(queries, neighbor_filter=self.neighbor_filter)
                yield self.build_matches(explanation, range(offset, offset + len(queries)))
                offset += len(queries)

    def iter_self_matches(self) -> Iterator[pl.DataFrame]:
        """Yield the matches of each row of the index among its other rows."""
        batches = list(batched(self.model.positions_.tolist(), QUERY_BATCH_SIZE, strict=False))
        for row_numbers in track_progress(batches, "Matching"):
            explanation = self.model.explain_rows(row_numbers, neighbor_filter=self.neighbor_filter)
            yield self.build_matches(explanation, row_numbers)

    def build_matches(
        self, explanation: NeighborExplanation, query_numbers: Iterable[int]
    ) -> pl.DataFrame:
        """Return one line per match: `_MATCH_COLUMNS`, the query's ID, and the matched row."""
        neighbors, rows = explanation.neighbors, explanation.rows
        columns = neighbors.with_columns(
            query=pl.Series(list(query_numbers), dtype=pl.Int64).gather(neighbors["query"]),
            rank=pl.int_range(1, pl.len() + 1).over("query"),
            differing_columns=pl.col("differing_columns").list.join(", "),
        )[_MATCH_COLUMNS].get_columns()
        if (name := self.model.fitted_.id_column) is not None and name in explanation.queries:
            query_ids = explanation.queries.get_column(name).gather(neighbors["query"])
            columns.insert(1, query_ids.alias(f"query_{name}"))
        for values in rows:
            if self.cells is not None:  # a missing value is left empty
                row_numbers = neighbors["row"].set(values.is_null(), None)
                values = self.cells.get_column(values.name).gather(row_numbers)
            columns.append(values)
        names = deduplicate_names([column.name for column in columns])
        return pl.DataFrame(dict(zip(names, columns, strict=True)))
