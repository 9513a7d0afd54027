"""What all array estimators share: input validation, the fitted rows, and updates."""

from collections.abc import Callable
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import neighbors
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.parameters import (
    Algorithm,
    MetricLike,
    check_parameters,
    resolve_effective_metric,
    to_search_metric,
)
from vicinal._neighbors.queries import QueryRequest, validate_mask
from vicinal._neighbors.validation import MatrixLike, convert_to_local
from vicinal._search.validation import Matrix
from vicinal._utils.dask import DaskCollection, is_dask, is_dask_array, map_partitions_lazily

# Serializes updates, so that none is lost. A lock per estimator could not be pickled.
_UPDATE_LOCK = Lock()


class NeighborsBase:
    """Base class of the array estimators.

    Each public estimator lists its scikit-learn counterpart as its last base class. That supplies
    the estimator protocol, the tags and the identity that other libraries test with `isinstance`.
    """

    n_features_in_: int
    feature_names_in_: ndarray
    effective_metric_: MetricLike
    effective_metric_params_: dict[str, Any]

    # With `_fit_X`, what scikit-learn's estimators read when they are fitted on a fitted one.
    _fit_method = "brute"
    _tree = None

    @property
    def _fit_X(self) -> Matrix:
        return self.get_fitted_rows().points

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows, without those that were removed."""
        return self.get_fitted_rows().index.size

    @property
    def row_numbers_(self) -> ndarray:
        """The numbers of the training rows that were not removed, in ascending order."""
        return self.get_fitted_rows().row_numbers.copy()

    def remove_rows(self, row_numbers: ArrayLike) -> Self:
        """Remove training rows. The others keep their numbers, and no number is reused.

        Parameters
        ----------
        row_numbers : array-like of int
            The numbers of the rows, as `kneighbors` returns them.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._update_rows(lambda fitted: fitted.remove_rows(row_numbers))

    def get_fitted_rows(self) -> FittedRows:
        """Return the fitted state, which later updates do not change.

        Returns
        -------
        FittedRows
            The index, targets and numbers of the training rows.
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._fitted

    def _set_search_params(
        self,
        algorithm: Algorithm,
        leaf_size: int,
        metric: MetricLike,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _set_rows(self, fitted: FittedRows) -> None:
        """Replace the fitted state in one step, so that other threads see all of it or none."""
        self._fitted = fitted

    def _build_rows(self, X: Any) -> FittedRows:
        """Validate the parameters and `X`, set the attributes that describe them, and index `X`."""
        check_parameters(type(self).__name__, vars(self))
        effective = resolve_effective_metric(self.metric, self.p, self.metric_params)
        if isinstance(X, neighbors._base.NeighborsBase):
            X = X._fit_X
        elif isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        vars(self).pop("_fitted", None)  # a failed refit must not leave old rows with new columns

        if not is_dask(X):
            X = self._validate_points(X, reset=True)
        elif is_dask_array(X) or X.ndim != 2:  # the index rejects a series
            vars(self).pop("feature_names_in_", None)
        else:
            validate_data(self, X._meta, skip_check_array=True)
            X = X.to_dask_array(meta=np.empty((0, 0)))
        fitted = FittedRows.from_points(X, to_search_metric(*effective), self.algorithm)
        self.effective_metric_, self.effective_metric_params_ = effective
        self.n_features_in_ = X.shape[1]
        return fitted

    def _validate_points(self, X: Any, reset: bool) -> Matrix:
        is_precomputed = self.metric == "precomputed"
        # `validate_data` takes several times as long as a search for one row, and the search
        # itself rejects NaN and infinity.
        if (
            type(X) is ndarray
            and X.ndim == 2
            and X.size
            and X.dtype.kind in "fiu"
            and (reset or X.shape[1] == self.n_features_in_)
            and not (is_precomputed or "feature_names_in_" in vars(self))
        ):
            return X
        if is_precomputed and sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
                "explicit zeros. Convert the distances to CSR."
            )
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        if is_precomputed:
            check_non_negative(X, "precomputed distance matrix")
        return X

    def _validate_new_points(self, X: MatrixLike) -> Matrix:
        self.get_fitted_rows()
        return self._validate_points(convert_to_local(X), reset=False)

    def _update_rows(self, update: Callable[[FittedRows], FittedRows]) -> Self:
        with _UPDATE_LOCK:
            self._set_rows(update(self.get_fitted_rows()))
        return self

    def _prepare_queries(
        self, X: MatrixLike | None, mask: ArrayLike | None, fitted: FittedRows | None = None
    ) -> QueryRequest:
        """Validate a query call. `X=None` stands for the training rows, each without itself."""
        fitted = fitted or self.get_fitted_rows()
        mask = validate_mask(mask, fitted)
        if X is None:
            return QueryRequest(
                fitted, fitted.points, np.arange(fitted.index.size), mask, self.n_jobs
            )
        points = X if type(X) is ndarray else convert_to_local(X)
        return QueryRequest(
            fitted, self._validate_points(points, reset=False), None, mask, self.n_jobs
        )

    def _map_partitions(
        self,
        method: str,
        X: DaskCollection,
        like: ndarray | list[ndarray] | tuple[ndarray, ...],
        mask: ArrayLike | None,
        **arguments: object,
    ) -> DaskCollection:
        """Return the lazy result of a query method on Dask input."""
        fitted = self.get_fitted_rows()
        arguments["mask"] = validate_mask(mask, fitted)
        starts_tasks = fitted.is_distributed
        return map_partitions_lazily(self, method, X, like, starts_tasks=starts_tasks, **arguments)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)


class UnsupervisedMixin(NeighborsBase):
    """`fit` and `add_rows` for the estimators that have no target."""

    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Index a copy of the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows; of shape (n_samples, n_samples) if `metric="precomputed"`.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._set_rows(self._build_rows(X))
        return self

    def add_rows(self, X: MatrixLike, y: None = None) -> Self:
        """Add training rows, which continue the numbering. The metric is not estimated again.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_samples, n_features)
            The new rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The updated estimator.
        """
        points = self._validate_new_points(X)
        return self._update_rows(lambda fitted: fitted.add_rows(points, None))


def restore_estimator(model: NeighborsBase, fitted: FittedRows, n_features: int) -> None:
    """Make an unfitted estimator hold the rows that were read from a model file."""
    effective = resolve_effective_metric(model.metric, model.p, model.metric_params)
    model.effective_metric_, model.effective_metric_params_ = effective
    model.n_features_in_ = n_features
    model._set_rows(fitted)
