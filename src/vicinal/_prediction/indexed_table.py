"""Training rows that can be searched: the part of a table model that needs no target."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._metric_learning import FittedMetric
from vicinal._prediction.compiled_filter import CompiledFilter, compile_filter
from vicinal._prediction.input_schema import InputSchema
from vicinal._prediction.metric_index import MetricIndex
from vicinal._prediction.neighbor_filter import NeighborFilter, validate_neighbor_filter
from vicinal._prediction.one_hot_levels import add_level_indicators
from vicinal._prediction.queries import Queries
from vicinal._prediction.row_storage import append_rows, warn_about_empty_columns
from vicinal._preprocessing import (
    TableEncoder,
    TypedTable,
    get_columns_with_role,
    match_training_rows,
)
from vicinal._schema.column_matching import normalize_name
from vicinal._schema.column_type import ColumnType
from vicinal._schema.conversion import as_typed_frame, format_as_text, has_names
from vicinal._search import Neighbors
from vicinal._search.row_numbers import RowNumbers
from vicinal._utils.csr import expand_row_indices
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

_MAX_SAMPLED_PAIRS = 1000


@dataclass(frozen=True, eq=False)
class IndexedTable:
    """Typed training rows with their encoder, primary metric, index and neighbor filter.

    A *position* is an index into `rows`. A *row number* is what users see: the row's position in
    the input of `fit`, continued by `add_rows` and never reused.
    """

    schema: InputSchema
    encoder: TableEncoder
    rows: pl.DataFrame
    row_numbers: RowNumbers
    primary: MetricIndex
    neighbor_filter: NeighborFilter | None  # None leaves only the rule of the role `time`
    column_weights: dict[str, float]  # average share of the distance, largest first

    @classmethod
    def build(
        cls,
        table: TypedTable,
        encoder: TableEncoder,
        features: ndarray,
        primary: MetricIndex,
        neighbor_filter: NeighborFilter | None = None,
    ) -> Self:
        """Assemble the value from the rows of `table`, their `features` and their index."""
        return cls(
            InputSchema.from_table(table),
            encoder,
            table.rows,
            RowNumbers(table.positions, table.input_row_count),
            primary,
            neighbor_filter,
            _estimate_column_weights(encoder, primary.metric, features),
        )

    @property
    def id_column(self) -> str | None:
        return next(iter(get_columns_with_role(self.schema.roles, "id")), None)

    @property
    def row_labels(self) -> pl.Series:
        """The rows' IDs, or else their row numbers."""
        name = self.id_column
        return pl.Series("row", self.row_numbers.numbers) if name is None else self.rows[name]

    def find_row_numbers(self, ids: Iterable[object]) -> ndarray:
        """Return the numbers of all rows whose label in `row_labels` is one of `ids`."""
        labels = format_as_text(self.row_labels)
        requested = [str(value) for value in ids]
        is_requested = labels.is_in(requested).fill_null(False)
        found = set(labels.filter(is_requested))
        if unknown := [value for value in requested if value not in found]:
            raise ValueError(
                f"The model has no row whose {self.id_column or 'row number'} is "
                f"{format_names(unknown)}."
            )
        return self.row_numbers.numbers[is_requested.to_numpy()]

    def encode_rows(self, positions: ndarray | None = None) -> ndarray:
        """Return the features of the training rows at `positions`, by default of all."""
        rows = self.rows if positions is None else self.rows[positions]
        return self.encoder.transform(rows, warn=False)

    def get_compiled_filter(
        self, neighbor_filter: NeighborFilter | None = None
    ) -> CompiledFilter | None:
        """Return the rules in effect under `neighbor_filter`, by default under the table's own."""
        spec = validate_neighbor_filter(neighbor_filter) or self.neighbor_filter
        # Compiling reads every row, so the last filter is kept for the next call.
        for cached_spec, compiled in self._filter_cache[:1]:
            if cached_spec == spec:
                return compiled
        compiled = compile_filter(spec, self.schema, self.encoder, self.rows)
        self._filter_cache[:] = [(spec, compiled)]
        return compiled

    def describe_filter(self, neighbor_filter: NeighborFilter | None = None) -> list[str]:
        compiled = self.get_compiled_filter(neighbor_filter)
        return [] if compiled is None else compiled.descriptions

    def get_filter_columns(self, neighbor_filter: NeighborFilter | None = None) -> list[str]:
        """Return the columns that `neighbor_filter` names, by default the table's own filter."""
        spec = neighbor_filter or self.neighbor_filter or NeighborFilter()
        return [self.schema.resolve_column(key) for key in spec.columns]

    def get_required_types(
        self, neighbor_filter: NeighborFilter | None = None
    ) -> dict[str, ColumnType]:
        """Return the types of the columns that a query must have."""
        compiled = self.get_compiled_filter(neighbor_filter)
        names = [*self.encoder.columns, *([] if compiled is None else compiled.query_columns)]
        return {name: self.schema.types[name] for name in names}

    def make_queries(self, X: object, neighbor_filter: NeighborFilter | None = None) -> Queries:
        """Type and encode `X`. None stands for the training rows, each without itself."""
        if X is None:
            compiled = self.get_compiled_filter(neighbor_filter)
            return Queries.build(self.rows, self.encode_rows(), compiled, np.arange(len(self.rows)))
        rows = self.schema.convert(X, self.get_required_types(neighbor_filter))
        warn_about_empty_columns(rows, self.rows)
        return self.encode_queries(rows, neighbor_filter)

    def encode_queries(
        self, rows: pl.DataFrame, neighbor_filter: NeighborFilter | None = None
    ) -> Queries:
        """Encode `rows`, which are typed as in training already."""
        compiled = self.get_compiled_filter(neighbor_filter)
        return Queries.build(rows, self.encoder.transform(rows), compiled)

    def find_absent_columns(self, X: object, neighbor_filter: NeighborFilter | None) -> list[str]:
        """Return the feature columns that `X` lacks, unless it also has an unknown one."""
        if X is None or not has_names(X):
            return []
        given = as_typed_frame(X)
        if not len(given) or not {*given.columns} <= self.schema.roles.keys():
            return []
        compiled = self.get_compiled_filter(neighbor_filter)
        compared = [] if compiled is None else compiled.required_columns
        if missing := [name for name in compared if name not in given.columns]:
            raise ValueError(f"The neighbor filter needs the query's {format_names(missing)}.")
        return [name for name in self.encoder.columns if name not in given.columns]

    def attach_context_columns(self, X: object, rows: pl.DataFrame) -> pl.DataFrame:
        """Add to `rows` the stored columns that `X` has but the search does not read, as an ID."""
        if X is None:
            return rows
        given = self.schema.name_columns(X).frame
        names = {*self.rows.columns} - {*rows.columns}
        return rows.hstack([column for column in given if column.name in names])

    def exclude_matching_rows(self, queries: Queries) -> Queries:
        """Make each query ignore one training row that has its features, if there is one."""
        if queries.excluded_positions is not None:
            return queries
        positions = match_training_rows(self.encode_rows(), queries.features)
        return replace(queries, excluded_positions=positions)

    def query_knn(self, queries: Queries, k: int, n_jobs: int | None = None) -> Neighbors:
        """Return the positions of up to `k` nearest eligible rows, by the primary metric."""
        if not len(queries):
            return Neighbors.from_counts(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        points = self.primary.metric.transform(queries.features)
        row_filter = queries.build_search_filter()
        return self.primary.index.query_knn(points, k, n_jobs, row_filter=row_filter)

    def kneighbors(
        self, queries: Queries, k: int, n_jobs: int | None = None
    ) -> tuple[ndarray, ndarray]:
        """Return distances and row numbers, each (queries, k), padded with inf and -1."""
        neighbors = self.query_knn(queries, k, n_jobs)
        self.report_excluding_rules(queries, neighbors.counts, n_jobs)
        distances = _pad_rows(neighbors, neighbors.distances, k, np.inf)
        return distances, _pad_rows(neighbors, self.row_numbers.numbers[neighbors.rows], k, -1)

    def label_neighbors(self, queries: Queries, k: int, n_jobs: int | None) -> list[pl.Series]:
        """Return the columns `neighbor_1` to `neighbor_k`, of `row_labels` or null."""
        neighbors, labels = self.query_knn(queries, k, n_jobs), self.row_labels
        positions = _pad_rows(neighbors, neighbors.rows, k, -1)
        return [
            labels.gather(pl.Series(column).replace(-1, None)).alias(f"neighbor_{rank}")
            for rank, column in enumerate(positions.T, 1)
        ]

    def report_excluding_rules(
        self, queries: Queries, neighbor_counts: ndarray, n_jobs: int | None = None
    ) -> pl.Series:
        """Warn about queries without an eligible row, and return the rule that excludes all rows.

        The result has one value per query, which is null where `neighbor_counts` is nonzero.
        """
        rules = pl.Series("excluded_by", [None] * len(queries), pl.String)
        compiled, remaining = queries.compiled_filter, np.flatnonzero(neighbor_counts == 0)
        if compiled is None or not len(remaining):
            return rules
        for subset in compiled.iter_rule_subsets():
            if not len(remaining):
                break
            selected = queries.select_rows(remaining)
            selected = replace(
                selected, row_filter=compiled.build_row_filter(selected.rows, subset)
            )
            is_empty = self.query_knn(selected, 1, n_jobs).counts == 0
            rules.scatter(remaining[is_empty], " and ".join(subset))
            remaining = remaining[~is_empty]
        named = rules.drop_nulls().unique(maintain_order=True)
        emit_warning(
            f"No training row is eligible for {format_count(rules.count(), 'row')} "
            f"of {len(queries):,}, so there is no result. The filter requires: {'; '.join(named)}.",
            key=("no_eligible_rows", ""),
        )
        return rules

    def compute_column_shares(self, query_features: ndarray, row_features: ndarray) -> ndarray:
        """Return each column's share of the distance between pairs of rows: (pairs, columns)."""
        shares = self.primary.metric.compute_feature_contributions(query_features, row_features)
        return self.encoder.sum_by_column(shares)

    def compute_distances(self, X: object, Y: object) -> ndarray:
        """Return the unfiltered distances between two tables, of shape (len(X), len(Y))."""
        first, second = self._encode_input(X), self._encode_input(Y)
        if len(first) < len(second):  # index the smaller side
            return _compute_distance_matrix(self.primary, first, second).T
        return _compute_distance_matrix(self.primary, second, first)

    def add_rows(self, X: object, offsets: ndarray | None = None) -> Self:
        """Append the rows of `X`, or those at `offsets`; the others only use up a row number."""
        given = self.schema.name_columns(X)
        names = {normalize_name(name) for name in given.columns}
        required = {*self.encoder.columns, *self.get_filter_columns()}
        columns = [c for c in self.rows.columns if c in required or normalize_name(c) in names]
        new_rows = self.schema.convert(given, columns)
        row_numbers = self.row_numbers.append(len(new_rows))
        if offsets is not None and len(offsets) < len(new_rows):
            skipped = np.setdiff1d(np.arange(len(new_rows)), offsets)
            row_numbers, new_rows = row_numbers.delete(len(self.rows) + skipped), new_rows[offsets]
        if new_rows.is_empty():
            return replace(self, row_numbers=row_numbers)
        rows = append_rows(self.rows, new_rows)
        new_rows = rows[len(self.rows) :]
        encoder = self.encoder.extend(new_rows)
        features = encoder.transform(new_rows)
        metric = add_level_indicators(self.primary.metric, self.encoder, encoder)
        if metric is self.primary.metric:
            primary = self.primary.add_rows(features)
        else:
            primary = MetricIndex.build(metric, encoder.transform(rows, warn=False))
        return replace(self, encoder=encoder, rows=rows, row_numbers=row_numbers, primary=primary)

    def remove_rows(self, row_numbers: ArrayLike) -> Self:
        positions = self.row_numbers.find_positions(row_numbers)
        is_kept = np.ones(len(self.rows), bool)
        is_kept[positions] = False
        primary, rows = self.primary.remove_rows(positions), self.rows.filter(is_kept)
        return replace(
            self,
            encoder=self.encoder.remove_unused_levels(rows),
            rows=rows,
            row_numbers=self.row_numbers.delete(positions),
            primary=primary,
        )

    @cached_property
    def _filter_cache(self) -> list[tuple[NeighborFilter | None, CompiledFilter | None]]:
        return []

    def _encode_input(self, X: object) -> ndarray:
        rows = self.schema.convert(X, self.encoder.columns)
        return self.encoder.transform(rows, warn=False)


def _pad_rows(neighbors: Neighbors, values: ndarray, k: int, fill_value: float) -> ndarray:
    """Return the ragged `values`, one per neighbor, as a (queries, k) matrix."""
    counts = neighbors.counts
    if len(values) == len(counts) * k:
        return values.reshape(-1, k)
    matrix = np.full((len(counts), k), fill_value, values.dtype)
    matrix[np.arange(k) < counts[:, None]] = values
    return matrix


def _compute_distance_matrix(primary: MetricIndex, rows: ndarray, queries: ndarray) -> ndarray:
    """Return the (queries, rows) distances between two feature matrices."""
    index = primary.index_rows(rows).index
    neighbors = index.query_knn(primary.metric.transform(queries), len(rows))
    distances = np.empty((len(queries), len(rows)))
    distances[expand_row_indices(neighbors.offsets), neighbors.rows] = neighbors.distances
    return distances


def _estimate_column_weights(
    encoder: TableEncoder, metric: FittedMetric, features: ndarray
) -> dict[str, float]:
    """Return each column's average share of the distance between two random rows."""
    pair_count = max(20, min(_MAX_SAMPLED_PAIRS, 200_000 // features.shape[1]))
    first, second = np.random.default_rng(0).integers(len(features), size=(2, pair_count))
    shares = metric.compute_feature_contributions(features[first], features[second]).sum(axis=0)
    totals = encoder.sum_by_column((shares if shares.any() else np.ones_like(shares))[None])[0]
    order = np.argsort(-totals, kind="stable")
    return {encoder.columns[j]: float(totals[j] / totals.sum()) for j in order}


def validate_n_neighbors(k: object, row_count: int) -> int:
    """Return `k` as an int if `row_count` rows can supply that many neighbors."""
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise ValueError(f"n_neighbors must be a whole number, 1 or more, not {k!r}.")
    if int(k) > row_count:
        raise ValueError(
            f"Asked for {k} neighbors among only {row_count} rows (n_samples = {row_count}). "
            f"Lower {format_option('n_neighbors')}, or give more rows."
        )
    return int(k)
