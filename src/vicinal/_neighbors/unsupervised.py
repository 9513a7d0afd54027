"""Neighbor search without a target."""

from typing import Any

from sklearn import neighbors

from vicinal._neighbors.base import UnsupervisedMixin
from vicinal._neighbors.mixins import KNeighborsMixin, RadiusNeighborsMixin
from vicinal._neighbors.parameters import Algorithm, MetricLike


class NearestNeighbors(
    KNeighborsMixin, RadiusNeighborsMixin, UnsupervisedMixin, neighbors.NearestNeighbors
):
    """Find the exact k nearest training rows, or all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbors.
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
    >>> from vicinal import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> model.kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    >>> model.kneighbors([[4]], mask=[True, True, False])
    (array([[3., 4.]]), array([[1, 0]]))
    >>> model.add_rows([[4]]).remove_rows([2]).kneighbors([[4]])
    (array([[0., 3.]]), array([[3, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)
