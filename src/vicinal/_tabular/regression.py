"""The public estimator that predicts a number from a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from sklearn.base import RegressorMixin
lazy from sklearn.metrics import r2_score

from vicinal._prediction.fitted_regressor import FittedRegressor
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._tabular.base import TableModel
from vicinal._utils.dask import is_dask, map_partitions_lazily
from vicinal._voting import WeightFunction
lazy from vicinal._tabular.evaluation import predict_for_score


class TableRegressor(RegressorMixin, TableModel[FittedRegressor]):
    """Predict a number from the most similar training rows of a table.

    It takes a table as it is, with text, dates and missing values. A setting that is given is used
    as given; one that is "auto" is chosen on held-out rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        The number of neighbors. A number means exactly that many rows under one metric.
    metric : "auto", "learned", str or callable, default="auto"
        "auto" learns the metric from the table where that helps, and "learned" insists on it. Any
        other name, or a function of two rows, gives plain k-NN with nothing learned.
    p : float, default=2
        The power of the "minkowski" metric.
    scale : {"auto", "standard", "minmax", "robust", "none"}, default="auto"
        How numbers are scaled. Any value but "auto" rules out a learned metric.
    weights : str or callable, default="auto"
        The weight function: "auto", "uniform", "distance", "gaussian", "triangular", "softmax", or
        a function of the distances.
    categories : {"mismatch", "onehot", "dummy"}, default="mismatch"
        How categories are encoded. Any value but "mismatch" rules out a learned metric.
    roles : dict, default=None
        Overrides inferred roles, as in ``{"ref": "id", "size": ["S", "M", "L"], ("lat", "lon"):
        "place"}``. The other roles are number, category, date, text, vector, ignore, time, group.
    column_weights : dict, default=None
        A factor for each column's difference. It rules out a learned metric.
    adjust : bool or "auto", default="auto"
        Whether each neighbor's target is adjusted for how the neighbor differs from the query, as
        an appraiser adjusts comparable sales. It needs a learned metric.
    scoring : str, default=None
        The score by which settings are compared: "rmse" (the default), "mae" or "r2".
    cv : int, splitter or list of (train, test), default=None
        The splits on which settings are compared. Pairs list positions in `X`.
    neighbor_filter : NeighborFilter, default=None
        The training rows that may be a query's neighbors. With the role time, later rows never are.
    missing_values : str or list of str, default=None
        The values that mean "missing", in place of the usual markers such as NA.
    random_state : int, RandomState instance or None, default=0
        Seeds the splits and the metric learning.
    n_jobs : int, default=None
        The number of threads; None means all cores.

    Attributes
    ----------
    roles_ : dict
        The role of each input column.
    best_params_ : dict
        The settings of the primary metric, as constructor parameters.
    reason_ : str
        Why those settings were chosen.
    leaderboard_ : polars.DataFrame
        The validation loss of every setting that was compared.
    column_weights_ : dict
        Each column's average share of the distance, largest first.
    rows_ : polars.DataFrame
        The training rows, typed.
    targets_ : ndarray of shape (n_samples,)
        Their targets.

    Examples
    --------
    >>> from vicinal import TableRegressor
    >>> X = {"area": [50, 60, 90, 100], "district": ["port", "port", "hill", "hill"]}
    >>> model = TableRegressor(2, weights="uniform").fit(X, [100, 120, 260, 300])
    >>> model.predict({"area": [95], "district": ["hill"]})
    array([280.])
    """

    task = "regression"

    def __init__(
        self,
        n_neighbors: int | Literal["auto"] = "auto",
        *,
        metric: str | Callable[..., float] = "auto",
        p: float = 2,
        scale: str | None = "auto",
        weights: WeightFunction = "auto",
        categories: str = "mismatch",
        roles: Mapping[Any, str | Iterable[object]] | None = None,
        column_weights: Mapping[Any, float] | None = None,
        adjust: bool | Literal["auto"] = "auto",
        scoring: str | None = None,
        cv: object = None,
        neighbor_filter: NeighborFilter | None = None,
        missing_values: str | Sequence[str] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.scale = scale
        self.weights = weights
        self.categories = categories
        self.roles = roles
        self.column_weights = column_weights
        self.adjust = adjust
        self.scoring = scoring
        self.cv = cv
        self.neighbor_filter = neighbor_filter
        self.missing_values = missing_values
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def targets_(self) -> ndarray:
        """The target of each of `rows_`."""
        return self.fitted_.targets

    def predict(self, X: object, *, neighbor_filter: NeighborFilter | None = None) -> ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. None stands for the training rows, each without itself.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        ndarray of shape (n_queries,)
            Values; NaN for a row without an eligible neighbor.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> model.predict({"area": [80]})
        array([200.])
        """
        if is_dask(X):
            like = np.empty(0)
            return map_partitions_lazily(self, "predict", X, like, neighbor_filter=neighbor_filter)
        fitted = self.fitted_
        return fitted.predict_values(self._make_queries(fitted, X, neighbor_filter), self.n_jobs)

    def predict_interval(
        self, X: object, coverage: float = 0.9, *, neighbor_filter: NeighborFilter | None = None
    ) -> ndarray:
        """Predict a conformal interval for the target of each row.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. None stands for the training rows, each without itself.
        coverage : float, default=0.9
            The share of true values that the intervals should contain.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        ndarray of shape (n_queries, 2)
            Lower and upper bounds. They are infinite if too few rows were held out to guarantee
            the coverage, which takes 9 for 90%.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(2, metric="euclidean").fit({"area": range(30)}, range(30))
        >>> lower, upper = model.predict_interval({"area": [14.5]})[0]
        >>> bool(lower <= 14.5 <= upper)
        True
        """
        if is_dask(X):
            return map_partitions_lazily(
                self,
                "predict_interval",
                X,
                np.empty((0, 2)),
                coverage=coverage,
                neighbor_filter=neighbor_filter,
            )
        fitted = self.fitted_
        raw = fitted.predict_with_warnings(
            self._make_queries(fitted, X, neighbor_filter), self.n_jobs
        )
        return fitted.compute_intervals(raw, coverage)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Return R², with `y` read as in `fit`.

        Parameters
        ----------
        X : table of shape (n_queries, n_features)
            The rows to score.
        y : array-like of shape (n_queries,)
            Their true targets. Rows without a target or an eligible neighbor are left out.
        sample_weight : array-like of shape (n_queries,), default=None
            The rows' weights in the score.

        Returns
        -------
        float
            The coefficient of determination.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
        >>> model.score({"area": [55, 80]}, [100, 200])
        1.0
        """
        fitted = self.fitted_
        scored = predict_for_score(
            fitted, self._align_columns(fitted, X), y, sample_weight, self.n_jobs
        )
        actual = scored.target.to_numpy()
        return float(r2_score(actual, scored.raw.outputs, sample_weight=scored.sample_weight))
