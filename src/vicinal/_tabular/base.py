"""What TableClassifier and TableRegressor share: the methods that work for any target."""

from collections.abc import Sequence
from typing import ClassVar, Self

import polars as pl

from vicinal._prediction.fitted_table import FittedTable, Task
from vicinal._prediction.indexed_table import IndexedTable, validate_n_neighbors
from vicinal._prediction.neighbor_filter import NeighborFilter, validate_neighbor_filter
from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._tabular.indexed_estimator import IndexedTableEstimator
from vicinal._utils.warnings import emit_warning
from vicinal._voting import WeightFunction
lazy from vicinal._evaluation import Evaluation
lazy from vicinal._inspection.explanation import Explanation, explain_predictions
lazy from vicinal._model_selection.fitting import fit_table
lazy from vicinal._model_selection.search_space import build_search_space
lazy from vicinal._preprocessing import (
    LabeledTable,
    TrainingSet,
    describe_target_leakage,
    detect_target_leakage,
    prepare_labeled_table,
)
lazy from vicinal._tabular.evaluation import predict_labeled_rows


class TableModel[Fitted: FittedTable](IndexedTableEstimator[Fitted]):
    """Base class of the table estimators that predict a target."""

    task: ClassVar[Task]

    @property
    def target_name_(self) -> str:
        """The name of the target."""
        return self.fitted_.target_name

    @property
    def types_(self) -> dict[str, ColumnType]:
        """The type of the target and of each stored column."""
        fitted = self.fitted_
        return {fitted.target_name: fitted.target_type} | fitted.table.schema.types

    @property
    def best_params_(self) -> dict[str, object]:
        """The settings of the primary metric, as constructor parameters."""
        return dict(self.fitted_.selection.best_params)

    @property
    def leaderboard_(self) -> pl.DataFrame:
        """The validation loss of every setting that was compared."""
        return self.fitted_.selection.leaderboard

    @property
    def scoring_(self) -> str:
        """The score by which settings were compared."""
        return self.fitted_.selection.scoring

    @property
    def reason_(self) -> str:
        """Why these settings were chosen, in a sentence or two."""
        return self.fitted_.selection.reason

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Assign roles, choose every setting that is "auto", and index the rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, Polars or Arrow frame, a dict of columns, a list of rows or a 2-D array.
        y : array-like of shape (n_samples,)
            The target. Rows in which it is missing are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote and its loss in model selection. 0 leaves the row out.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(2, metric="euclidean", weights="uniform")
        >>> model.fit({"area": [50, 60]}, [100, 200], sample_weight=[3, 1]).predict({"area": [55]})
        array([125.])
        """
        self._state = None  # so that a failed refit does not leave the previous model in use
        params = self.get_params(deep=False)
        table = prepare_training_table(self, X, y, sample_weight)
        space = build_search_space(params, table)
        training_set = TrainingSet.from_table(table)
        if leaking_columns := detect_target_leakage(training_set):
            emit_warning(describe_target_leakage(leaking_columns, table.target.name))
        self._state = fit_table(table, training_set, space)  # type: ignore[assignment]
        return self

    def add_rows(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Add training rows, without relearning anything.

        A query in another thread sees the model before or after the update, never in between.

        Parameters
        ----------
        X : table of shape (n_new_samples, n_features)
            The new rows, whose row numbers continue those of the earlier input.
        y : array-like of shape (n_new_samples,)
            Their targets. A new label becomes a new class.
        sample_weight : array-like of shape (n_new_samples,), default=None
            Their weights, on the scale of those given to `fit`; by default 1.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 60]}, [100, 120])
        >>> model.add_rows({"area": [90]}, [200]).predict({"area": [85]})
        array([200.])
        """
        return self._update_state(lambda fitted: fitted.add_rows(X, y, sample_weight))

    def predict_frame(
        self,
        X: object,
        coverage: float = 0.9,
        neighbors: int = 0,
        *,
        neighbor_filter: NeighborFilter | None = None,
    ) -> pl.DataFrame:
        """Return every output for each row, as the command line writes them.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. None stands for the training rows, each without itself.
        coverage : float, default=0.9
            The share of true values that a regressor's intervals should contain.
        neighbors : int, default=0
            The number of nearest rows to list.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        polars.DataFrame
            The columns are `prediction`; `probability_<class>`, or `lower` and `upper`;
            `unweighted_probability_<class>` with `class_weight`; `unfamiliar`, the column that
            makes a row unlike all training rows; `neighbor_count` and `excluded_by` with a filter;
            and `neighbor_1`, ..., the IDs or row numbers of the nearest rows.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 60]}, [100, 120])
        >>> model.predict_frame({"area": [58]}, neighbors=1).columns
        ['prediction', 'lower', 'upper', 'unfamiliar', 'neighbor_1']
        """
        fitted = self.fitted_
        queries = self._make_queries(fitted, X, neighbor_filter)
        frame = fitted.predict_frame(queries, coverage, self.n_jobs)
        if not neighbors:
            return frame
        k = validate_n_neighbors(neighbors, len(fitted.targets))
        return frame.hstack(fitted.table.label_neighbors(queries, k, self.n_jobs))

    def explain(
        self,
        X: object,
        leave_out: bool = False,
        *,
        neighbor_filter: NeighborFilter | None = None,
        query_names: Sequence[str] | None = None,
    ) -> Explanation:
        """List the training rows behind each prediction, and how they add up to it.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. If it has only some of the model's columns, and no others, the rest are
            imputed from similar rows and listed in `guessed`.
        leave_out : bool, default=False
            Whether a query that is a training row ignores that row.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.
        query_names : list of str, default=None
            What to call the queries when the explanation is printed.

        Returns
        -------
        Explanation
            The neighbors with their shares, adjustments and differences.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(2, metric="euclidean", weights="uniform")
        >>> explanation = model.fit({"area": [50, 60, 90]}, [1, 2, 3]).explain({"area": [58]})
        >>> explanation.neighbors.select("row", "share").rows()
        [(1, 0.5), (0, 0.5)]
        """
        return explain_predictions(
            self.fitted_,
            X,
            leave_out=leave_out,
            neighbor_filter=neighbor_filter,
            query_names=query_names,
            n_jobs=self.n_jobs,
        )

    def evaluate(
        self, X: object, y: object, *, neighbor_filter: NeighborFilter | None = None
    ) -> Evaluation:
        """Score the model on labeled rows. Training rows among them do not vote on themselves.

        Parameters
        ----------
        X : table of shape (n_queries, n_features)
            The rows to score.
        y : array-like of shape (n_queries,)
            Their true targets.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        Evaluation
            Scores with confidence intervals, beside those of a constant prediction.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> model.evaluate({"area": [55, 80]}, [110, 190]).scores["mae"].value
        10.0
        """
        fitted = self.fitted_
        return predict_labeled_rows(fitted, X, y, neighbor_filter, self.n_jobs).score()

    def with_vote(
        self, n_neighbors: int | None = None, weights: WeightFunction | None = None
    ) -> Self:
        """Return a copy that shares the rows, but votes by the primary metric alone.

        Parameters
        ----------
        n_neighbors : int, default=None
            The number of neighbors; by default that of the primary metric.
        weights : str or callable, default=None
            The weight function; by default that of the primary metric.

        Returns
        -------
        estimator
            The copy, which keeps the model's calibration; or the model, if both are None.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 60]}, [100, 120])
        >>> model.with_vote(2, "uniform").predict({"area": [50]})
        array([110.])
        """
        if n_neighbors is None and weights is None:
            return self
        fitted = self.fitted_.with_vote(n_neighbors, weights)
        return self.from_fitted(fitted, self.get_params(deep=False))

    def _get_table(self, state: Fitted) -> IndexedTable:
        return state.table

    def _get_default_k(self, state: Fitted) -> int:
        return state.members[0].n_neighbors


def prepare_training_table(
    model: TableModel, X: object, y: object, sample_weight: object = None
) -> LabeledTable:
    """Type `X` and `y` and assign roles, as the parameters of `model` ask."""
    params = model.get_params(deep=False)
    neighbor_filter = validate_neighbor_filter(params["neighbor_filter"])
    return prepare_labeled_table(
        X,
        y,
        params["roles"],
        model.task == "classification",
        sample_weight=sample_weight,
        parse_options=ParseOptions(missing_values=params["missing_values"]),
        kept_columns=[] if neighbor_filter is None else neighbor_filter.columns,
    )
