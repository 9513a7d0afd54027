"""The k-nearest-neighbors and radius classifiers."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.parameters import Algorithm, MetricLike
from vicinal._neighbors.queries import QueryRequest
from vicinal._neighbors.supervised import (
    KNeighborsPredictor,
    NeighborsPredictor,
    RadiusNeighborsPredictor,
)
from vicinal._neighbors.targets import Targets
from vicinal._neighbors.validation import MatrixLike
from vicinal._utils.dask import is_dask
from vicinal._utils.warnings import emit_warning
from vicinal._voting import WeightFunction, select_class_indices

_MAX_BATCH_PROBABILITIES = 1 << 23


class _Fallback(NamedTuple):
    """What a query without voters gets for each output."""

    probabilities: list[ndarray]
    labels: list[Any]


class NeighborsClassifier(NeighborsPredictor):
    """Base class of the two classifiers."""

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if `y` has several outputs."""
        y = self.get_fitted_rows().y
        return y.classes if y.is_2d else y.classes[0]

    @property
    def outputs_2d_(self) -> bool:
        """Whether `y` has several outputs."""
        return self.get_fitted_rows().y.is_2d

    def predict(self, X: MatrixLike | None, *, mask: ArrayLike | None = None) -> ndarray:
        """Predict the class with the largest share of the vote; in a tie, the first.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The queries. None stands for the training rows, each predicted from the others.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The labels; a lazy Dask array for Dask input.
        """
        if is_dask(X):
            y = self.get_fitted_rows().y
            like = _join_outputs([classes[:0] for classes in y.classes], y)
            return self._map_partitions("predict", X, like, mask)
        queries = self._prepare_queries(X, mask)
        size = max(1, _MAX_BATCH_PROBABILITIES // sum(map(len, queries.fitted.y.classes)))
        if len(queries) <= size:
            return self._predict_labels(queries)
        batches = (queries.select_range(i, i + size) for i in range(0, len(queries), size))
        return np.concatenate(list(map(self._predict_labels, batches)))

    def predict_proba(self, X: MatrixLike | None, *, mask: ArrayLike | None = None) -> Any:
        """Return each class's share of the vote.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The queries. None stands for the training rows, each predicted from the others.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            The shares in the order of `classes_`; a list of such arrays for several outputs.
        """
        if is_dask(X):
            y = self.get_fitted_rows().y
            like = [np.empty((0, len(classes))) for classes in y.classes]
            return self._map_partitions("predict_proba", X, like if y.is_2d else like[0], mask)
        queries = self._prepare_queries(X, mask)
        outputs = self._compute_averages(queries)
        if len(isolated := np.isnan(outputs[0][:, 0]).nonzero()[0]):
            fallback = self._get_fallback(queries, isolated)
            for probabilities, shares in zip(outputs, fallback.probabilities, strict=True):
                probabilities[isolated] = shares
        for probabilities in outputs:
            select_class_indices(probabilities, None, self.n_jobs)  # aligns argmax with predict
        return outputs if queries.fitted.y.is_2d else outputs[0]

    def _predict_labels(self, queries: QueryRequest) -> ndarray:
        outputs, y = self._compute_averages(queries), queries.fitted.y
        columns = [
            classes[select_class_indices(probabilities, None, self.n_jobs)]
            for classes, probabilities in zip(y.classes, outputs, strict=True)
        ]
        labels = _join_outputs(columns, y)
        if len(isolated := np.isnan(outputs[0][:, 0]).nonzero()[0]):
            labels[isolated] = self._get_fallback(queries, isolated).labels
        return labels

    def _get_fallback(self, queries: QueryRequest, isolated: ndarray) -> _Fallback:
        """Report the queries at the indices `isolated`, which have no voter."""
        emit_warning(
            f"{len(isolated)} queries have no distance to any eligible row, and get the class "
            "shares of y.",
            key=("no_voters", ""),
        )
        return _compute_majority(queries.fitted.y, queries.mask)

    def _encode_targets(self, y: ndarray, sample_weight: ndarray | None) -> Targets:
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        is_discrete = y.dtype.kind in "iubU" or (y.dtype.kind == "f" and (y == y.round()).all())
        if not is_discrete:
            check_classification_targets(y)
        return Targets.from_labels(y, sample_weight)

    def _compute_score(self, y: ArrayLike, predicted: ndarray, weights: ArrayLike) -> float:
        return accuracy_score(y, predicted, sample_weight=weights)


def _join_outputs(columns: list[ndarray], y: Targets) -> ndarray:
    return np.column_stack(columns) if y.is_2d else columns[0]


def _compute_majority(y: Targets, mask: ndarray | None = None) -> _Fallback:
    priors = y.compute_priors(mask)
    labels = [classes[prior.argmax()] for classes, prior in zip(y.classes, priors, strict=True)]
    return _Fallback(priors, labels)


class KNeighborsClassifier(
    NeighborsClassifier, KNeighborsPredictor, neighbors.KNeighborsClassifier
):
    """Predict the most frequent class among the k nearest training rows.

    Rows as far as the k-th share the remaining votes, so row order never changes a prediction.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors.
    weights : str or callable, default="uniform"
        How a vote depends on distance: "uniform", "distance", "gaussian", "triangular",
        "softmax", or a function from an array of distances to weights of the same shape.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint for the index. It never changes a result.
    leaf_size : int, default=30
        Accepted for compatibility, and not used.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    metric_params : dict, default=None
        Further arguments of the metric, such as the column weights `w`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; a list of such arrays if `y` has several outputs.
    outputs_2d_ : bool
        Whether `y` has several outputs.
    effective_metric_ : str or callable
        The metric in use, such as "euclidean" for "minkowski" with `p=2`.
    effective_metric_params_ : dict
        Its further arguments.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if `X` had any.
    n_samples_fit_ : int
        The number of training rows.
    row_numbers_ : ndarray of shape (n_samples_fit_,)
        Their numbers, which have gaps after `remove_rows`.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [9]], [7, 7, 8, 8]).predict([[1.2]])
    array([7])
    """


class RadiusNeighborsClassifier(
    NeighborsClassifier, RadiusNeighborsPredictor, neighbors.RadiusNeighborsClassifier
):
    """Predict the most frequent class among the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        The largest distance of a neighbor.
    weights : str or callable, default="uniform"
        How a vote depends on distance: "uniform", "distance", "gaussian", "triangular",
        "softmax", or a function from an array of distances to weights of the same shape.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint for the index. It never changes a result.
    leaf_size : int, default=30
        Accepted for compatibility, and not used.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    outlier_label : label, list of labels or "most_frequent", default=None
        The prediction for a query without neighbors. With None, such a query is an error.
    metric_params : dict, default=None
        Further arguments of the metric, such as the column weights `w`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; a list of such arrays if `y` has several outputs.
    outputs_2d_ : bool
        Whether `y` has several outputs.
    outlier_label_ : list or None
        The label of each output for a query without neighbors.
    effective_metric_ : str or callable
        The metric in use, such as "euclidean" for "minkowski" with `p=2`.
    effective_metric_params_ : dict
        Its further arguments.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if `X` had any.
    n_samples_fit_ : int
        The number of training rows.
    row_numbers_ : ndarray of shape (n_samples_fit_,)
        Their numbers, which have gaps after `remove_rows`.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.0, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], [7, 7, 8]).predict([[8.5], [50]])
    array([8, 7])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: WeightFunction | None = "uniform",
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            radius,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.outlier_label = outlier_label

    @property
    def outlier_label_(self) -> list[Any] | None:
        """The label of each output for a query without neighbors."""
        return self._resolve_outlier_labels(self.get_fitted_rows().y)

    def _set_rows(self, fitted: FittedRows) -> None:
        self._resolve_outlier_labels(fitted.y)  # rejects an invalid label before any query
        super()._set_rows(fitted)

    def _resolve_outlier_labels(self, y: Targets, mask: ndarray | None = None) -> list[Any] | None:
        given = self.outlier_label
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return _compute_majority(y, mask).labels
        labels: Any = [given] * len(y.classes) if np.isscalar(given) else given
        if len(labels) != len(y.classes):
            raise ValueError(
                f"The length of outlier_label, {given}, is inconsistent with the number of "
                f"outputs, {len(y.classes)}."
            )
        for classes, label in zip(y.classes, labels, strict=True):
            if np.ndim(label):
                raise TypeError(
                    f"The outlier_label of classes {classes} must be a scalar: {label!r}."
                )
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"The dtype of outlier_label {label!r} is inconsistent with classes {classes}."
                )
        return labels

    def _get_fallback(self, queries: QueryRequest, isolated: ndarray) -> _Fallback:
        y = queries.fitted.y
        if (labels := self._resolve_outlier_labels(y, queries.mask)) is None:
            raise ValueError(
                f"No neighbors found for test samples {queries.first_index + isolated!r}, so no "
                "class has a vote. Increase radius, or set outlier_label."
            )
        matches = [classes == label for classes, label in zip(y.classes, labels, strict=True)]
        for is_match, label in zip(matches, labels, strict=True):
            if not is_match.any():
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so outliers get a "
                    "probability of 0 for every class.",
                    stacklevel=3,
                )
        return _Fallback(matches, labels)
