"""Imputation of a numeric matrix from the nearest rows in which the value is present."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn import impute
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from vicinal._neighbors.parameters import check_parameters
from vicinal._neighbors.validation import convert_to_local
from vicinal._search import Index, Neighbors, RowFilter, build_index
from vicinal._search.deduplicated import find_duplicate_groups
from vicinal._search.pairwise import PairwiseIndex, compute_callable_distances
from vicinal._voting import (
    NeighborBatch,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
    WeightFunction,
)

_MAX_BATCH_ENTRIES = 1 << 21
_MIN_DONOR_FRACTION = 0.25  # a sparser column would find too few donors in a shared search


class _DonorSearch:
    """Votes among a missing value's donors: the training rows in which its column is present."""

    def __init__(self, index: Index, is_present: ndarray) -> None:
        self.index, self.is_present = index, np.asfortranarray(is_present)
        self.columns = [ValueAggregates(values) for values in index.points.T]

    def impute_values(
        self, queries: ndarray, is_missing: ndarray, params: VoteParams, n_jobs: int | None
    ) -> ndarray:
        """Return an array like `queries` that holds the imputed values where `is_missing`."""
        imputed = np.full(queries.shape, np.nan)
        is_pending = is_missing.copy()
        is_dense = self.is_present.mean(axis=0) >= _MIN_DONOR_FRACTION
        k = params.n_neighbors or 1
        # One wider search finds the donors of most of a row's missing values at once.
        for width, min_count in (2 * k + 6, 2), (8 * k + 24, 4):
            rows = np.flatnonzero(np.count_nonzero(is_pending & is_dense, axis=1) >= min_count)
            size = max(1, _MAX_BATCH_ENTRIES // width)
            for start in range(0, len(rows) if width < self.index.size else 0, size):
                batch = rows[start : start + size]
                found = self.index.query_knn(queries[batch], width, n_jobs)
                self._impute_from_lists(found, batch, params, imputed, is_pending)

        search = WeightedNeighborSearch(self.index)
        for column in np.flatnonzero(is_pending.any(axis=0)):
            rows, donors = is_pending[:, column], RowFilter(mask=self.is_present[:, column])
            imputed[rows, column] = search.predict(
                queries[rows], params, self.columns[column], row_filter=donors, n_jobs=n_jobs
            )[:, 0]

        has_no_donor = is_missing & np.isnan(imputed)
        for column in np.flatnonzero(has_no_donor.any(axis=0)):
            values = self.columns[column].row_table[self.is_present[:, column]]
            imputed[has_no_donor[:, column], column] = values.mean()
        return imputed

    def _impute_from_lists(
        self,
        found: Neighbors,
        rows: ndarray,
        params: VoteParams,
        imputed: ndarray,
        is_pending: ndarray,
    ) -> None:
        """Fill the pending values of `rows` whose donors are all in the neighbor lists `found`."""
        indices, distances = (
            found.rows.reshape(len(rows), -1),
            found.distances.reshape(len(rows), -1),
        )
        for column, needs_value in enumerate(is_pending[rows].T):
            if not needs_value.any():
                continue
            lists = Neighbors.from_matrices(indices[needs_value], distances[needs_value])
            is_donor = self.is_present[:, column].take(lists.rows)
            batch = NeighborBatch.from_rows(rows[needs_value], lists, is_donor)
            batch = batch.select_queries(
                batch.find_extents(params.n_neighbors or 1).entry_counts > 0
            )
            means = batch.compute_weights(params).average(self.columns[column])
            imputed[batch.query_indices, column] = means[:, 0]
            is_pending[batch.query_indices, column] = False


class KNNImputer(impute.KNNImputer):
    """Fill each missing value with the mean of the k nearest rows in which it is present.

    Rows are compared on the columns that both have. Rows as far as the k-th share the remaining
    weight, so row order never changes a result. A row that shares no column with any such row
    gets the column's mean.

    Parameters
    ----------
    missing_values : int, float or None, default=np.nan
        The value that marks a missing value.
    n_neighbors : int, default=5
        The number of rows from which each value is imputed.
    weights : {"uniform", "distance"} or callable, default="uniform"
        How a row's weight depends on its distance. A function maps an array of distances to
        weights of the same shape.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        The distance. A function takes two rows and the keyword `missing_values`.
    copy : bool, default=True
        If false, `transform` fills a writable float array in place.
    add_indicator : bool, default=False
        Whether to append an indicator for each column that had missing values in `fit`.
    keep_empty_features : bool, default=False
        Whether a column without any value in `fit` is filled with 0 instead of dropped.
    n_jobs : int, default=None
        The number of threads. None and -1 mean all cores.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        Computes the indicator columns, if `add_indicator` is true.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if `X` had any.

    Examples
    --------
    >>> from vicinal import KNNImputer
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, None], [3, 30], [9, 90]])
    array([[ 1., 10.],
           [ 2., 20.],
           [ 3., 30.],
           [ 9., 90.]])
    """

    _fit_X: ndarray
    n_features_in_: int
    feature_names_in_: ndarray

    def __init__(
        self,
        *,
        missing_values: float | None = np.nan,
        n_neighbors: int = 5,
        weights: WeightFunction | None = "uniform",
        metric: str | Callable[..., float] = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            missing_values=missing_values,
            n_neighbors=n_neighbors,
            weights=weights,
            metric=metric,
            copy=copy,
            add_indicator=add_indicator,
            keep_empty_features=keep_empty_features,
        )
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Index a copy of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows from which values are imputed. They may have missing values.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted imputer.
        """
        check_parameters(type(self).__name__, {"n_jobs": self.n_jobs})
        super().fit(convert_to_local(X))
        params = {"missing_values": self.missing_values}
        if callable(self.metric):
            compute_block = partial(compute_callable_distances, metric=self.metric, params=params)
            index: Index = PairwiseIndex(self._fit_X.copy(), compute_block, 1e5, allow_nan=True)
        else:
            index = build_index(self._fit_X, self.metric, params, copy=True)
        self._fit_X = index.points  # with copy=False it was the caller's array
        self._donors = _DonorSearch(index, ~self._mask_fit_X)
        return self

    def get_training_rows(self) -> ndarray:
        """Return a copy of the rows that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, with their missing values.
        """
        return self._fit_X.copy()

    def transform(self, X: ArrayLike) -> ndarray:
        """Fill the missing values of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to fill.

        Returns
        -------
        ndarray of shape (n_samples, n_output_features)
            `X` without missing values. Columns that were empty in `fit` are dropped, unless
            `keep_empty_features` is true. Indicator columns come last.
        """
        check_is_fitted(self, "_donors")
        is_marked_by_nan = self.__sklearn_tags__().input_tags.allow_nan
        values = validate_data(
            self,
            convert_to_local(X),
            reset=False,
            dtype=FLOAT_DTYPES,
            copy=self.copy,
            force_writeable=True,
            ensure_all_finite="allow-nan" if is_marked_by_nan else True,
        )
        is_missing = np.isnan(values) if is_marked_by_nan else values == self.missing_values
        indicators = self._transform_indicator(is_missing)
        is_missing = is_missing & self._valid_mask
        if len(rows := np.flatnonzero(is_missing.any(axis=1))):
            # Equal rows are imputed once. Discrete data has many, each with a large tie.
            groups = find_duplicate_groups(np.ascontiguousarray(values[rows]))
            first = np.unique(groups, return_index=True)[1]
            params = VoteParams(min(self.n_neighbors, len(self._fit_X)), self.weights or "uniform")
            distinct = rows[first]
            imputed = self._donors.impute_values(
                values[distinct], is_missing[distinct], params, self.n_jobs
            )
            values[is_missing] = imputed[groups][is_missing[rows]]
        if self.keep_empty_features:
            values[:, ~self._valid_mask] = 0
        elif not self._valid_mask.all():
            values = values[:, self._valid_mask]
        return self._concatenate_indicator(values, indicators)
