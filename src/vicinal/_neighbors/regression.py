"""The k-nearest-neighbors and radius regressors."""

import warnings

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn import neighbors
from sklearn.metrics import r2_score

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


class NeighborsRegressor(NeighborsPredictor):
    """Base class of the two regressors."""

    def predict(self, X: MatrixLike | None, *, mask: ArrayLike | None = None) -> ndarray:
        """Predict the weighted mean of the neighbors' targets.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The queries. None stands for the training rows, each predicted from the others.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predictions; a lazy Dask array for Dask input.
        """
        if is_dask(X):
            y = self.get_fitted_rows().y
            return self._map_partitions(
                "predict", X, y.values[:0] if y.is_2d else np.empty(0), mask
            )
        queries = self._prepare_queries(X, mask)
        (means,) = self._compute_averages(queries)
        if len(isolated := np.isnan(means[:, 0]).nonzero()[0]):
            means[isolated] = self._get_fallback(queries, isolated)
        return means if queries.fitted.y.is_2d else means[:, 0]

    def _get_fallback(self, queries: QueryRequest, isolated: ndarray) -> ArrayLike:
        """Report the queries at the indices `isolated`, which have no voter."""
        emit_warning(
            f"{len(isolated)} queries have no distance to any eligible row, and get the mean of y.",
            key=("no_voters", ""),
        )
        return queries.fitted.y.compute_priors(queries.mask)[0]

    def _encode_targets(self, y: ndarray, sample_weight: ndarray | None) -> Targets:
        targets = Targets.from_numbers(y, sample_weight)
        if not np.isfinite(targets.values.sum()):
            raise ValueError("Input y contains NaN, infinity or values too large to average.")
        return targets

    def _compute_score(self, y: ArrayLike, predicted: ndarray, weights: ArrayLike) -> float:
        return r2_score(y, predicted, sample_weight=weights)


class KNeighborsRegressor(NeighborsRegressor, KNeighborsPredictor, neighbors.KNeighborsRegressor):
    """Predict the mean target of the k nearest training rows.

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
    >>> from vicinal import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """


class RadiusNeighborsRegressor(
    NeighborsRegressor, RadiusNeighborsPredictor, neighbors.RadiusNeighborsRegressor
):
    """Predict the mean target of the training rows within a radius, or NaN if there are none.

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
    metric_params : dict, default=None
        Further arguments of the metric, such as the column weights `w`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Attributes
    ----------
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
    >>> from vicinal import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.0).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    def _get_fallback(self, queries: QueryRequest, isolated: ndarray) -> ArrayLike:
        message = "One or more samples have no neighbors within specified radius; predicting NaN."
        warnings.warn(message, stacklevel=3)
        return np.nan
