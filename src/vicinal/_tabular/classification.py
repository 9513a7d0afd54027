"""The public estimator that predicts a class from a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from sklearn.base import ClassifierMixin

from vicinal._prediction.fitted_classifier import FittedClassifier, encode_labels
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._tabular.base import TableModel
from vicinal._utils.dask import is_dask, map_partitions_lazily
from vicinal._voting import WeightFunction
lazy from vicinal._tabular.evaluation import predict_for_score


class TableClassifier(ClassifierMixin, TableModel[FittedClassifier]):
    """Predict a class from the most similar training rows of a table.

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
    class_weight : dict or "balanced", default=None
        A factor for each class's probability, which moves the decision.
    scoring : str, default=None
        The score by which settings are compared: "brier" (the default), "log_loss", "accuracy",
        "balanced_accuracy", "f1" or "auc".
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
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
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
    >>> from vicinal import TableClassifier
    >>> X = {"wingspan": [18, 20, 22, 95, 110], "habitat": ["wood", "wood", "town", "sea", "sea"]}
    >>> model = TableClassifier(3).fit(X, ["finch", "finch", "finch", "gull", "gull"])
    >>> model.predict({"wingspan": [100], "habitat": ["sea"]}).tolist()
    ['gull']
    """

    task = "classification"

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
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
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
        self.class_weight = class_weight
        self.scoring = scoring
        self.cv = cv
        self.neighbor_filter = neighbor_filter
        self.missing_values = missing_values
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def classes_(self) -> ndarray:
        """The labels, sorted."""
        return self.fitted_.classes

    @property
    def targets_(self) -> ndarray:
        """The label of each of `rows_`."""
        fitted = self.fitted_
        return fitted.classes[fitted.targets]

    def predict(self, X: object, *, neighbor_filter: NeighborFilter | None = None) -> ndarray:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. None stands for the training rows, each without itself.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        ndarray of shape (n_queries,)
            Labels; None for a row without an eligible neighbor.

        Examples
        --------
        >>> from vicinal import TableClassifier
        >>> model = TableClassifier(1, metric="euclidean").fit({"size": [1, 9]}, ["ant", "bee"])
        >>> model.predict({"size": [8]}).tolist()
        ['bee']
        """
        if is_dask(X):
            like = self.classes_[:0]
            return map_partitions_lazily(self, "predict", X, like, neighbor_filter=neighbor_filter)
        fitted = self.fitted_
        raw = fitted.predict_with_warnings(
            self._make_queries(fitted, X, neighbor_filter), self.n_jobs
        )
        return fitted.select_labels(fitted.compute_probabilities(raw))

    def predict_proba(
        self, X: object, *, weighted: bool = True, neighbor_filter: NeighborFilter | None = None
    ) -> ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_queries, n_features) or None
            The queries. None stands for the training rows, each without itself.
        weighted : bool, default=True
            Whether to apply `class_weight`, so that the arg-max is the prediction. False gives the
            calibrated probabilities.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`; NaN for a row without an eligible neighbor.

        Examples
        --------
        >>> from vicinal import TableClassifier
        >>> model = TableClassifier(2, metric="euclidean", class_weight={"bee": 3})
        >>> model = model.fit({"size": [1, 9]}, ["ant", "bee"])
        >>> model.predict_proba({"size": [5]}).round(2)
        array([[0.25, 0.75]])
        >>> model.predict_proba({"size": [5]}, weighted=False).round(2)
        array([[0.5, 0.5]])
        """
        if is_dask(X):
            like = np.empty((0, len(self.classes_)))
            return map_partitions_lazily(
                self, "predict_proba", X, like, weighted=weighted, neighbor_filter=neighbor_filter
            )
        fitted = self.fitted_
        raw = fitted.predict_with_warnings(
            self._make_queries(fitted, X, neighbor_filter), self.n_jobs
        )
        return fitted.compute_probabilities(raw, weighted)

    def score(self, X: object, y: object, sample_weight: object = None) -> float:
        """Return the accuracy, with `y` read as in `fit`.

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
            The weighted share of rows that are predicted correctly.

        Examples
        --------
        >>> from vicinal import TableClassifier
        >>> model = TableClassifier(1, metric="euclidean").fit({"size": [1, 9]}, ["ant", "bee"])
        >>> model.score({"size": [2, 8]}, ["ant", "ant"])
        0.5
        """
        fitted = self.fitted_
        scored = predict_for_score(
            fitted, self._align_columns(fitted, X), y, sample_weight, self.n_jobs
        )
        predicted = fitted.compute_probabilities(scored.raw).argmax(axis=1)
        is_correct = predicted == encode_labels(scored.target, fitted.classes).codes
        return float(np.average(is_correct, weights=scored.sample_weight))
