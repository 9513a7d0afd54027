"""What every estimator that searches a table shares, with or without a target."""

import threading
from collections.abc import Callable, Set
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from vicinal._prediction.indexed_table import IndexedTable, validate_n_neighbors
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._prediction.queries import Queries
from vicinal._preprocessing import Role
from vicinal._schema.column_type import ColumnType, TypedFrame
from vicinal._utils.dask import is_dask, map_partitions_lazily

# Serializes updates, so that two at once lose nothing. It is not an attribute, as a lock cannot be
# pickled. Queries take no lock: they read the immutable state once and use only that.
_UPDATE_LOCK = threading.RLock()


class FittedState(Protocol):
    """The immutable result of `fit`."""

    def remove_rows(self, row_numbers: ArrayLike) -> Self: ...


class IndexedTableEstimator[State: FittedState](BaseEstimator):
    """Holds the fitted state as one value, which `fit` and updates replace atomically."""

    n_jobs: int | None
    _state: State | None = None

    @classmethod
    def from_fitted(cls, state: State, params: dict[str, Any]) -> Self:
        """Return a fitted estimator from its state and its constructor parameters.

        Parameters
        ----------
        state : object
            The `fitted_` attribute of an estimator of this class.
        params : dict
            Constructor parameters.

        Returns
        -------
        estimator
            A new estimator that shares `state`.
        """
        estimator = cls(**params)
        estimator._state = state
        return estimator

    @property
    def fitted_(self) -> State:
        """The whole fitted state, as one immutable value."""
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._state

    @property
    def rows_(self) -> pl.DataFrame:
        """The training rows, typed."""
        return self._get_table(self.fitted_).rows

    @property
    def positions_(self) -> ndarray:
        """The row number of each of `rows_`."""
        return self._get_table(self.fitted_).row_numbers.numbers

    @property
    def roles_(self) -> dict[str, Role]:
        """The role of each input column."""
        return self._get_table(self.fitted_).schema.roles

    @property
    def types_(self) -> dict[str, ColumnType]:
        """The type of each stored column, with its decimal mark, day order, unit or time zone."""
        return self._get_table(self.fitted_).schema.types

    @property
    def column_weights_(self) -> dict[str, float]:
        """Each column's average share of the distance, largest first."""
        return self._get_table(self.fitted_).column_weights

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return len(self._get_table(self.fitted_).schema.columns)

    @property
    def feature_names_in_(self) -> ndarray:
        """The names of the input columns, if they had names."""
        schema = self._get_table(self.fitted_).schema
        if not schema.has_column_names:
            raise AttributeError("The training input had no column names.")
        return np.array(schema.columns, dtype=object)

    def kneighbors(
        self,
        X: object = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        neighbor_filter: NeighborFilter | None = None,
    ) -> Any:
        """Find the nearest eligible training rows, by the primary metric.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, each without itself.
        n_neighbors : int, default=None
            The number of neighbors; by default the model's.
        return_distance : bool, default=True
            Whether to return the distances too.
        neighbor_filter : NeighborFilter, default=None
            Replaces the model's own filter for this call.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`. Infinite where too few rows are eligible.
        row_numbers : ndarray of shape (n_queries, n_neighbors)
            Positions in the training input, by distance and then by row number; -1 where too few
            rows are eligible.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(2, metric="euclidean", scale="none")
        >>> model.fit({"area": [50, 60, 90]}, [1, 2, 3]).kneighbors({"area": [85]})
        (array([[ 5., 25.]]), array([[2, 1]]))
        """
        state = self.fitted_
        table = self._get_table(state)
        row_count = len(table.rows) - (X is None)
        default_k = max(1, min(self._get_default_k(state), row_count))
        k = validate_n_neighbors(default_k if n_neighbors is None else n_neighbors, row_count)
        if is_dask(X):
            like = np.empty((0, k)), np.empty((0, k), np.intp)
            return map_partitions_lazily(
                self,
                "kneighbors",
                X,
                like if return_distance else like[1],
                n_neighbors=k,
                return_distance=return_distance,
                neighbor_filter=neighbor_filter,
            )
        queries = self._make_queries(state, X, neighbor_filter)
        distances, row_numbers = table.kneighbors(queries, k, self.n_jobs)
        return (distances, row_numbers) if return_distance else row_numbers

    def remove_rows(self, row_numbers: ArrayLike | Set[int]) -> Self:
        """Remove training rows, without relearning anything.

        Parameters
        ----------
        row_numbers : array-like of int
            Row numbers, as `kneighbors` returns them. The other rows keep theirs, and a removed
            number is never reused.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from vicinal import TableRegressor
        >>> model = TableRegressor(1, metric="euclidean").fit({"area": [50, 60, 90]}, [1, 2, 3])
        >>> model.remove_rows([2]).kneighbors({"area": [85]}, return_distance=False)
        array([[1]])
        """
        numbers = list(row_numbers) if isinstance(row_numbers, Set) else row_numbers
        return self._update_state(lambda state: state.remove_rows(numbers))

    def _get_table(self, state: State) -> IndexedTable:
        raise NotImplementedError

    def _get_default_k(self, state: State) -> int:
        raise NotImplementedError

    def _update_state(self, update: Callable[[State], State]) -> Self:
        with _UPDATE_LOCK:
            self._state = update(self.fitted_)
        return self

    def _make_queries(
        self, state: State, X: object, neighbor_filter: NeighborFilter | None
    ) -> Queries:
        named = None if X is None else self._align_columns(state, X)
        return self._get_table(state).make_queries(named, neighbor_filter)

    def _align_columns(self, state: State, X: object) -> TypedFrame:
        return self._get_table(state).schema.name_columns(X, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
