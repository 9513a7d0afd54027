"""Similar rows of a table without a target."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from vicinal._prediction.indexed_table import IndexedTable, validate_n_neighbors
from vicinal._prediction.metric_index import MetricIndex
from vicinal._prediction.neighbor_filter import NeighborFilter, validate_neighbor_filter
from vicinal._prediction.queries import Queries
from vicinal._schema.column_type import ParseOptions
from vicinal._tabular.indexed_estimator import IndexedTableEstimator
from vicinal._utils.formatting import format_names
lazy from vicinal._inspection.neighbor_explanation import NeighborExplanation, explain_neighbors
lazy from vicinal._metric_learning import SplineMetric, build_unsupervised_metric, restrict_metric
lazy from vicinal._preprocessing import TableEncoder, prepare_table, validate_column_weights


class TableNeighbors(IndexedTableEstimator[IndexedTable]):
    """Finds the most similar rows of a table that has no target.

    Numbers are compared mostly by rank, a category weighs less the more levels it has, and
    columns that repeat each other share the weight of one.

    Parameters
    ----------
    n_neighbors : int, default=10
        The number of rows to find for each query.
    roles : dict, default=None
        Roles by column, as in `TableClassifier`. The others are inferred.
    column_weights : dict, default=None
        Factors for some columns' parts of the distance.
    neighbor_filter : NeighborFilter, default=None
        Which rows may be neighbors of a query.
    missing_values : str or list of str, default=None
        What counts as missing, in place of the usual markers such as "NA".
    n_jobs : int, default=None
        The number of threads. None uses all cores.

    Attributes
    ----------
    rows_ : polars.DataFrame
        The training rows, typed.
    positions_ : ndarray of shape (n_samples,)
        The row number of each of `rows_`.
    roles_ : dict
        The role of each column.
    column_weights_ : dict
        Each column's average share of the distance, largest first.

    Examples
    --------
    >>> from vicinal import TableNeighbors
    >>> customers = {"age": [25, 31, 58, 62], "plan": ["basic", "basic", "plus", "plus"]}
    >>> model = TableNeighbors(n_neighbors=2).fit(customers)
    >>> model.kneighbors({"age": [61], "plan": ["plus"]}, return_distance=False)
    array([[3, 2]])
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        roles: Mapping[Any, Any] | None = None,
        column_weights: Mapping[Any, float] | None = None,
        neighbor_filter: NeighborFilter | None = None,
        missing_values: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.roles = roles
        self.column_weights = column_weights
        self.neighbor_filter = neighbor_filter
        self.missing_values = missing_values
        self.n_jobs = n_jobs

    def fit(self, X: object, y: None = None) -> Self:
        """Assign roles, fit the distance and index the rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, Polars or Arrow frame, a dict of columns, a list of rows or a 2-D array.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> TableNeighbors().fit({"age": [25, 60], "plan": ["basic", "plus"]}).roles_
        {'age': 'number', 'plan': 'category'}
        """
        self._state = None  # so that a failed refit does not leave the previous model in use
        validate_n_neighbors(self.n_neighbors, np.iinfo(np.int32).max)
        neighbor_filter = validate_neighbor_filter(self.neighbor_filter)
        table = prepare_table(
            X,
            self.roles,
            parse_options=ParseOptions(missing_values=self.missing_values),
            kept_columns=[] if neighbor_filter is None else neighbor_filter.columns,
        )
        column_weights = validate_column_weights(self.column_weights, table)
        encoder, features = TableEncoder.fit_transform(table.rows, table.roles)
        metric = build_unsupervised_metric(encoder, features, column_weights)
        index = MetricIndex.build(metric, features)
        state = IndexedTable.build(table, encoder, features, index, neighbor_filter)
        state.get_compiled_filter()  # reports an invalid filter now
        self._state = state
        return self

    def add_rows(self, X: object) -> Self:
        """Add rows, without refitting the distance.

        Parameters
        ----------
        X : table of shape (n_new_samples, n_features)
            The new rows, whose row numbers continue those of the earlier input.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> model = TableNeighbors(1).fit({"age": [25, 40]}).add_rows({"age": [70]})
        >>> model.kneighbors({"age": [68]}, return_distance=False)
        array([[2]])
        """
        return self._update_state(lambda table: table.add_rows(X))

    def explain(
        self,
        X: object,
        leave_out: bool = False,
        *,
        neighbor_filter: NeighborFilter | None = None,
        query_names: Sequence[str] | None = None,
    ) -> NeighborExplanation:
        """List the nearest rows of each query, and the columns in which they differ.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. If it has only some of the columns, and no others, rows are compared in
            those alone. None stands for the training rows, each without itself.
        leave_out : bool, default=False
            Whether a query that is a training row ignores that row.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.
        query_names : list of str, default=None
            What to call the queries when the result is printed.

        Returns
        -------
        NeighborExplanation
            The neighbors with their distances and differences.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> model = TableNeighbors(1).fit({"age": [25, 60], "plan": ["basic", "plus"]})
        >>> model.explain({"age": [55]}).rows.rows()
        [(60, 'plus')]
        """
        table = self.fitted_
        if absent := table.find_absent_columns(X, neighbor_filter):
            required = table.get_required_types(neighbor_filter)
            given = table.schema.convert(X, [name for name in required if name not in absent])
            table = _restrict_columns(table, given.columns)
            rows = given.with_columns(table.rows[name].clear(len(given)) for name in absent)
            compiled_filter = table.get_compiled_filter(neighbor_filter)
            queries = Queries.build(rows, table.encoder.transform(rows), compiled_filter)
        else:
            queries = table.make_queries(X, neighbor_filter)
            given = queries.rows
        if leave_out:
            queries = table.exclude_matching_rows(queries)
        displayed = table.attach_context_columns(X, given)
        k = self._get_default_k(table)
        return explain_neighbors(table, queries, displayed, k, query_names, self.n_jobs)

    def explain_rows(
        self, row_numbers: Iterable[int], *, neighbor_filter: NeighborFilter | None = None
    ) -> NeighborExplanation:
        """List the nearest other rows of some training rows.

        Parameters
        ----------
        row_numbers : array-like of int
            The rows, numbered as `kneighbors` returns them.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        NeighborExplanation
            As from `explain`. A row is not its own neighbor, but a copy of it is.

        Examples
        --------
        >>> from vicinal import TableNeighbors
        >>> TableNeighbors(1).fit({"age": [25, 31, 60]}).explain_rows([2]).rows.rows()
        [(31,)]
        """
        table, numbers = self.fitted_, list(row_numbers)
        table.row_numbers.find_positions(numbers)  # raises for an unknown number
        positions = table.row_numbers.numbers.searchsorted(numbers)
        rows, compiled_filter = table.rows[positions], table.get_compiled_filter(neighbor_filter)
        queries = Queries.build(rows, table.encode_rows(positions), compiled_filter, positions)
        names = None if table.id_column else [f"row {number}" for number in numbers]
        k = self._get_default_k(table)
        return explain_neighbors(table, queries, rows, k, names, self.n_jobs)

    def _get_table(self, state: IndexedTable) -> IndexedTable:
        return state

    def _get_default_k(self, state: IndexedTable) -> int:
        return min(self.n_neighbors, len(state.rows))


def _restrict_columns(table: IndexedTable, columns: list[str]) -> IndexedTable:
    """Return `table` with an index whose distance uses only `columns`."""
    metric = restrict_metric(cast(SplineMetric, table.primary.metric), table.encoder, columns)
    if not metric.norm.weights.any():
        raise ValueError(
            "The query has no column that the distance uses. Give any of "
            f"{format_names(table.encoder.columns)}."
        )
    return replace(table, primary=MetricIndex.build(metric, table.encode_rows()))
