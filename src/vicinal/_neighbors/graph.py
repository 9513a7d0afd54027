"""Sparse neighbor graphs: two transformers and two functions."""

from typing import Any, Literal

from sklearn import neighbors
from sklearn.base import BaseEstimator

from vicinal._neighbors.base import UnsupervisedMixin
from vicinal._neighbors.mixins import Graph, KNeighborsMixin, RadiusNeighborsMixin
from vicinal._neighbors.parameters import Algorithm, GraphMode, MetricLike, check_parameters
from vicinal._neighbors.unsupervised import NearestNeighbors
from vicinal._neighbors.validation import MatrixLike


class GraphTransformer(UnsupervisedMixin):
    """Base class of the two transformers."""

    mode: GraphMode

    @property
    def _n_features_out(self) -> int:  # read by scikit-learn's get_feature_names_out
        return self.get_fitted_rows().numbering.next_number


class KNeighborsTransformer(KNeighborsMixin, GraphTransformer, neighbors.KNeighborsTransformer):
    """Transform rows into a sparse graph of their k nearest training rows.

    The graph is valid input for any estimator with `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge of the graph holds the distance or 1.
    n_neighbors : int, default=5
        The number of neighbors.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint for the index. It never changes a result.
    leaf_size : int, default=30
        Accepted for compatibility, and not used.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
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
    >>> from vicinal import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]]).transform([[4]]).toarray()
    array([[0., 3., 1.]])
    """

    def __init__(
        self,
        *,
        mode: GraphMode = "distance",
        n_neighbors: int = 5,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def transform(self, X: MatrixLike) -> Graph:
        """Return the graph of each query's nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
            In "distance" mode each row has `n_neighbors + 1` entries, because a training row is
            its own nearest neighbor.
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(
    RadiusNeighborsMixin, GraphTransformer, neighbors.RadiusNeighborsTransformer
):
    """Transform rows into a sparse graph of the training rows within a radius.

    The graph is valid input for any estimator with `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge of the graph holds the distance or 1.
    radius : float, default=1.0
        The largest distance of a neighbor.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint for the index. It never changes a result.
    leaf_size : int, default=30
        Accepted for compatibility, and not used.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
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
    >>> from vicinal import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [1], [5]]).transform([[4]]).toarray()
    array([[0., 0., 1.]])
    """

    def __init__(
        self,
        *,
        mode: GraphMode = "distance",
        radius: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def transform(self, X: MatrixLike) -> Graph:
        """Return the graph of the training rows within the radius of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
            The entries of each row are ordered by distance.
        """
        return self.radius_neighbors_graph(X, mode=self.mode)


def kneighbors_graph(
    X: MatrixLike | BaseEstimator,
    n_neighbors: int,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Return the graph that links each row to its k nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
        The rows. An estimator must have the same `metric`, `p` and `metric_params`.
    n_neighbors : int
        The number of neighbors of each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or the distance.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Further arguments of the metric, such as the column weights `w`.
    include_self : bool or "auto", default=False
        Whether a row counts as its own neighbor. "auto" means yes in "connectivity" mode.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Row `i` holds the edges from row `i` of `X` to its neighbors.

    Examples
    --------
    >>> from vicinal import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    check_parameters("kneighbors_graph", locals())
    model = _fit_neighbors(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_get_queries(model, mode, include_self), n_neighbors, mode)


def radius_neighbors_graph(
    X: MatrixLike | BaseEstimator,
    radius: float,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Return the graph that links each row to the rows within a radius.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
        The rows. An estimator must have the same `metric`, `p` and `metric_params`.
    radius : float
        The largest distance of a neighbor.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or the distance.
    metric : str or callable, default="minkowski"
        A metric name that scikit-learn accepts, "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Further arguments of the metric, such as the column weights `w`.
    include_self : bool or "auto", default=False
        Whether a row counts as its own neighbor. "auto" means yes in "connectivity" mode.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Row `i` holds the edges from row `i` of `X` to its neighbors.

    Examples
    --------
    >>> from vicinal import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 1.5).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    check_parameters("radius_neighbors_graph", locals())
    model = _fit_neighbors(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_get_queries(model, mode, include_self), radius, mode)


def _fit_neighbors(X: Any, n_jobs: int | None, **metric: Any) -> NearestNeighbors:
    """Fit an estimator on the rows `X`, or check that the estimator `X` has the given metric."""
    if not isinstance(X, BaseEstimator):
        return NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        if value != (fitted_value := getattr(X, name)):
            raise ValueError(
                f"Got {value} for {name}, while the estimator has {fitted_value} for the same "
                "parameter."
            )
    return X


def _get_queries(model: NearestNeighbors, mode: str, include_self: bool | str) -> MatrixLike | None:
    if include_self == "auto":
        include_self = mode == "connectivity"
    return model._fit_X if include_self else None  # the model may be scikit-learn's own
