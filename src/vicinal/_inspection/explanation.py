"""Explanations: the neighbors behind each prediction, their shares, and each column's part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from vicinal._inspection.explanation_data import ExplanationData
from vicinal._inspection.neighbor_pairs import NeighborPairs, find_neighbor_pairs
from vicinal._inspection.scaled_values import build_scaled_frame
from vicinal._metric_learning import MinkowskiMetric, NamedMetric
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._prediction.queries import Queries
from vicinal._preprocessing import get_columns_with_role
from vicinal._utils.formatting import to_json_value
from vicinal._utils.rendering import Block, Document, RichReprMixin
lazy from vicinal._inspection.export import build_grid_frame
lazy from vicinal._inspection.formatting import format_explanation
lazy from vicinal._prediction.imputation import impute_columns


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Explanation(ExplanationData, RichReprMixin):
    """Why a table model predicted what it did. Printing it shows the first few queries.

    `TableClassifier.explain` and `TableRegressor.explain` return it. Every parameter is also an
    attribute.

    Parameters
    ----------
    predictions : polars.DataFrame
        One row per query: `query`, the columns of `predict_frame`, and `effective_neighbors`,
        which is 1 / Σ share².
    neighbors : polars.DataFrame
        Every training row that voted, nearest first: `query`, `row`, `distance`, `share`,
        `target`, `adjustment` and `gross_adjustment`, the sum of the columns' absolute
        adjustments. For a number, prediction = Σ share × (target + adjustment).
    gaps : polars.DataFrame
        One row per neighbor and column: `query`, `row`, `column`, the column's `share` of that
        neighbor's distance, and its part of the `adjustment`.
    rows : polars.DataFrame
        The training row for each row of `neighbors`.
    queries : polars.DataFrame
        The query for each row of `predictions`.
    task : {"classification", "regression"}
        The kind of target.
    target_name : str
        The name of the target.
    roles : dict
        The role of each column.
    column_weights : dict
        Each column's average share of the distance.
    guessed : list of str
        The columns of `queries` that were not given, and were imputed.
    class_shares : dict
        Each class's share of all training rows.
    is_weighted : bool
        Whether the model has a `class_weight`.
    query_names : list of str or None
        What the queries are called in print.
    n_neighbors : int or None
        The number of neighbors, if the user fixed it.
    metric : str or None
        The name of the metric, unless it is learned.
    p : float or None
        Set if the distance is the p-norm of the differences in `scaled`.
    scaled : polars.DataFrame or None
        Unless the metric is learned, one row per neighbor and feature: `query`, `row`, `feature`,
        the scaled `query_value` and `neighbor_value`, and the `difference` that enters the metric.
    member_count : int
        The number of models in the mixture that vote.
    filter_rules : list of str
        The rules that neighbors had to satisfy.
    filter_columns : list of str
        The columns that the filter names.
    date_columns : list of str
        The columns that date a row.

    Examples
    --------
    >>> from vicinal import TableRegressor
    >>> model = TableRegressor(2, metric="euclidean", weights="uniform")
    >>> explanation = model.fit({"area": [50, 60, 90]}, [100, 120, 200]).explain({"area": [58]})
    >>> explanation.neighbors.select("row", "share", "target").rows()
    [(1, 0.5, 120.0), (0, 0.5, 100.0)]
    """

    def to_dict(self) -> dict[str, object]:
        """Return the frames as lists of records.

        Returns
        -------
        dict
            Strict JSON values: an undefined or infinite number is None.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> model.explain({"area": [58]}).to_dict()["rows"]
        [{'area': 50}]
        """
        context = {"task": self.task, "target": self.target_name, "guessed": self.guessed}
        names = "predictions", "neighbors", "gaps", "rows", "queries", "scaled", "filter_rules"
        values = context | {name: getattr(self, name) for name in names}
        return {name: to_json_value(value) for name, value in values.items()}

    def format(self, all_columns: bool = False) -> Document:
        """Return the explanation as text and tables, for printing or for a notebook.

        Parameters
        ----------
        all_columns : bool, default=False
            Whether to show every column, and not only the most important ones.

        Returns
        -------
        Document
            A printable object.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> "area" in str(model.explain({"area": [58]}).format(all_columns=True))
        True
        """
        return Document(format_explanation(self, all_columns=all_columns))

    def to_frame(self) -> pl.DataFrame:
        """Return the grid of comparables as one flat table, for a spreadsheet.

        Returns
        -------
        polars.DataFrame
            The queries and their neighbors, with every column's value and adjustment.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> model.explain({"area": [58]}).to_frame()["area"].to_list()
        [58, 50]
        """
        return build_grid_frame(self)

    def _build_blocks(self) -> Sequence[Block]:
        return format_explanation(self)


def explain_predictions(
    fitted: FittedTable,
    X: object,
    *,
    leave_out: bool = False,
    neighbor_filter: NeighborFilter | None = None,
    query_names: Sequence[str] | None = None,
    n_jobs: int | None = None,
) -> Explanation:
    """Explain the predictions of `fitted` for `X`. See `TableModel.explain`."""
    table = fitted.table
    guessed = table.find_absent_columns(X, neighbor_filter)
    if guessed:
        queries = _impute_queries(table, X, guessed, neighbor_filter, n_jobs)
    else:
        queries = table.make_queries(X, neighbor_filter)
    if not len(queries):
        raise ValueError("There are no rows to explain.")
    if query_names and len(query_names) != len(queries):
        raise ValueError(f"query_names has {len(query_names)} names for {len(queries)} queries.")
    if leave_out:
        queries = table.exclude_matching_rows(queries)

    pairs = find_neighbor_pairs(fitted, queries, n_jobs)
    squared_shares = np.bincount(pairs.queries, pairs.shares**2, len(queries))
    effective_counts = 1 / np.where(squared_shares > 0, squared_shares, np.inf)
    predictions = fitted.predict_frame(queries, 0.9, n_jobs)
    predictions = predictions.insert_column(0, pl.Series("query", np.arange(len(queries))))

    class_shares, is_weighted = {}, False
    targets = pl.Series(fitted.targets[pairs.positions])
    if isinstance(fitted, FittedClassifier):
        labels, frequencies = fitted.classes.tolist(), fitted.class_frequencies.tolist()
        class_shares = dict(zip(labels, frequencies, strict=True))
        targets, is_weighted = pl.Series(labels).gather(targets), fitted.class_weights is not None

    metric, best_params = table.primary.metric, fitted.selection.best_params
    metric_name = best_params["metric"] if isinstance(best_params["metric"], str) else "custom"
    is_fixed = isinstance(metric, MinkowskiMetric | NamedMetric)
    return Explanation(
        predictions=predictions.with_columns(effective_neighbors=effective_counts),
        neighbors=_build_neighbor_frame(table, pairs, targets),
        gaps=_build_gap_frame(table, pairs),
        scaled=build_scaled_frame(table, queries, pairs, str(best_params["scale"])),
        rows=table.rows[pairs.positions],
        queries=table.attach_context_columns(X, queries.rows),
        task=fitted.task,
        target_name=fitted.target_name,
        roles=table.schema.roles,
        column_weights=table.column_weights,
        guessed=guessed,
        class_shares=class_shares,
        is_weighted=is_weighted,
        query_names=list(query_names) if query_names else None,
        n_neighbors=fitted.members[0].n_neighbors if fitted.selection.has_fixed_k else None,
        metric=metric_name if is_fixed else None,
        p=metric.norm.p if isinstance(metric, MinkowskiMetric) else None,
        member_count=sum(share > 0 for share in fitted.member_shares),
        filter_rules=table.describe_filter(neighbor_filter),
        filter_columns=table.get_filter_columns(neighbor_filter),
        date_columns=_find_date_columns(table, neighbor_filter),
    )


def _impute_queries(
    table: IndexedTable,
    X: object,
    absent: list[str],
    neighbor_filter: NeighborFilter | None,
    n_jobs: int | None,
) -> Queries:
    """Impute the `absent` columns, which would else attract rows with the same missing values."""
    required = list(table.get_required_types(neighbor_filter))
    known = table.schema.convert(X, [name for name in required if name not in absent])
    rows = impute_columns(
        table.rows,
        table.schema.roles,
        known,
        absent,
        column_weights=table.column_weights,
        n_jobs=n_jobs,
    )
    # A query without a time is about the present, not about the time of the similar rows.
    for name in set(absent) & set(get_columns_with_role(table.schema.roles, "time")):
        rows = rows.with_columns(table.rows[name].sort().tail(1).new_from_index(0, len(rows)))
    return table.encode_queries(rows[required], neighbor_filter)


def _find_date_columns(table: IndexedTable, neighbor_filter: NeighborFilter | None) -> list[str]:
    spec, roles = neighbor_filter or table.neighbor_filter, table.schema.roles
    if spec is not None and spec.before is not None:
        keys = spec.before if isinstance(spec.before, tuple) else [spec.before]
        return [table.schema.resolve_column(key) for key in keys]
    return get_columns_with_role(roles, "time") or get_columns_with_role(roles, "date")[:1]


def _build_neighbor_frame(
    table: IndexedTable, pairs: NeighborPairs, targets: pl.Series
) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "query": pairs.queries,
            "row": table.row_numbers.numbers[pairs.positions],
            "distance": pairs.distances,
            "share": pairs.shares,
            "target": targets,
            "adjustment": pairs.adjustments.sum(axis=1),
            "gross_adjustment": np.abs(pairs.adjustments).sum(axis=1),
        }
    )


def _build_gap_frame(table: IndexedTable, pairs: NeighborPairs) -> pl.DataFrame:
    # A longitude has no index of its own: it counts as its latitude.
    column_indices = np.unique(table.encoder.column_indices)
    column_count, pair_count = len(column_indices), len(pairs.queries)
    return pl.DataFrame(
        {
            "query": pairs.queries.repeat(column_count),
            "row": table.row_numbers.numbers[pairs.positions].repeat(column_count),
            "column": pl.Series(table.encoder.columns).gather(np.tile(column_indices, pair_count)),
            "share": pairs.distance_shares[:, column_indices].ravel(),
            "adjustment": pairs.adjustments[:, column_indices].ravel(),
        }
    )
