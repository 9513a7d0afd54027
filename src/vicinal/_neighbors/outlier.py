"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from vicinal._neighbors.base import UnsupervisedMixin
from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.mixins import KNeighborsMixin
from vicinal._neighbors.parameters import Algorithm, MetricLike
from vicinal._neighbors.validation import MatrixLike
from vicinal._search import Neighbors

# As in scikit-learn.
_AUTO_OFFSET = -1.5
_MIN_MEAN_DISTANCE = 1e-10  # keeps the density of duplicate rows finite
_DUPLICATE_SCORE = -1e7  # a lower score comes from a neighbor whose density is at that limit


@dataclass(frozen=True)
class _Densities:
    """The k-distance and the local reachability density of each row of `fitted`."""

    fitted: FittedRows
    k: int
    k_distances: ndarray
    densities: ndarray

    @classmethod
    def from_neighbors(cls, fitted: FittedRows, k: int, found: Neighbors) -> _Densities:
        k_distances = found.distances[k - 1 :: k].copy()
        return cls(fitted, k, k_distances, _compute_densities(found, k_distances, k))

    def compute_scores(self, found: Neighbors, dtype: np.dtype) -> ndarray:
        """Return minus the mean density of each query's neighbors, relative to its own."""
        neighbor_densities = self.densities.take(found.rows).reshape(-1, self.k).mean(axis=1)
        scores = -neighbor_densities / _compute_densities(found, self.k_distances, self.k)
        return scores.astype(np.float32 if dtype == np.float32 else float, copy=False)


def _compute_densities(found: Neighbors, k_distances: ndarray, k: int) -> ndarray:
    reachability = np.maximum(found.distances, k_distances.take(found.rows))
    return 1 / (reachability.reshape(-1, k).mean(axis=1) + _MIN_MEAN_DISTANCE)


class LocalOutlierFactor(KNeighborsMixin, UnsupervisedMixin, neighbors.LocalOutlierFactor):
    """Detect rows whose local density is far below that of their neighbors.

    `fit_predict`, `predict` and `decision_function` are scikit-learn's, applied to these scores.

    Parameters
    ----------
    n_neighbors : int, default=20
        The number of neighbors; at most the number of training rows minus 1 are used.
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
    contamination : "auto" or float, default="auto"
        The fraction of training rows that are outliers, in (0, 0.5]. "auto" flags the rows whose
        outlier factor exceeds 1.5.
    novelty : bool, default=False
        Whether to score new rows, with `predict`, `decision_function` and `score_samples`,
        instead of the training rows, with `fit_predict`.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples_fit_,)
        The score of each training row: about -1 for an inlier, and lower for an outlier.
    n_neighbors_ : int
        The number of neighbors in use.
    offset_ : float
        The score below which a row is an outlier.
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
    >>> from vicinal import LocalOutlierFactor
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    negative_outlier_factor_: ndarray
    n_neighbors_: int
    offset_: float

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | Literal["auto"] = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _check_novelty(self) -> bool:
        if not self.novelty:
            raise AttributeError(
                "score_samples is not available when novelty=False. The scores of the training "
                "rows are in negative_outlier_factor_; set novelty=True to score new rows."
            )
        return True

    @available_if(_check_novelty)
    def score_samples(self, X: MatrixLike) -> ndarray:
        """Return the negative local outlier factor of new rows. Requires `novelty=True`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_queries,)
            About -1 for an inlier, and lower for an outlier.
        """
        self.get_fitted_rows()
        densities = self._densities
        queries = self._prepare_queries(X, None, densities.fitted)
        return densities.compute_scores(queries.find_nearest(densities.k), queries.points.dtype)

    def _set_rows(self, fitted: FittedRows) -> None:
        """Score all rows again, because one row can change the density of many."""
        row_count = fitted.index.size
        if self.n_neighbors > row_count:
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({row_count}). n_neighbors will be set to (n_samples - 1) for estimation.",
                stacklevel=3,
            )
        k = max(1, min(self.n_neighbors, row_count - 1))
        found = self._prepare_queries(None, None, fitted).find_nearest(k)
        densities = _Densities.from_neighbors(fitted, k, found)
        scores = densities.compute_scores(found, fitted.points.dtype)
        if scores.min() < _DUPLICATE_SCORE and not self.novelty:
            warnings.warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results.",
                stacklevel=3,
            )
        offset = _AUTO_OFFSET
        if self.contamination != "auto":
            offset = np.percentile(scores, 100 * self.contamination)
        self._densities, self.n_neighbors_ = densities, k
        self.negative_outlier_factor_, self.offset_ = scores, offset
        super()._set_rows(fitted)
