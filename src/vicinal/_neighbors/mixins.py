"""The k-nearest and radius lookups, and their sparse graphs."""

from typing import Literal, overload

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config

from vicinal._neighbors.base import NeighborsBase
from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.parameters import GraphMode
from vicinal._neighbors.queries import QueryRequest
from vicinal._neighbors.validation import MatrixLike
from vicinal._search import Neighbors
from vicinal._utils.csr import split_rows
from vicinal._utils.dask import is_dask

type Graph = sparse.csr_matrix | sparse.csr_array


class KNeighborsMixin(NeighborsBase):
    """Lookups of the k nearest training rows."""

    n_neighbors: int

    @overload
    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: Literal[True] = True,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[ndarray, ndarray]: ...

    @overload
    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: Literal[False] = ...,
        *,
        mask: ArrayLike | None = None,
    ) -> ndarray: ...

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[ndarray, ndarray] | ndarray:
        """Find the nearest training rows of each query, ordered by distance and row number.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection, default=None
            The queries, of shape (n_queries, n_features). None stands for the training rows, and
            no row is then its own neighbor. Dask input gives lazy Dask arrays.
        n_neighbors : int, default=None
            The number of neighbors; by default the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may be neighbors. If it allows fewer than `n_neighbors`, the
            results are padded with distance inf and row number -1.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances, if `return_distance` is true.
        row_numbers : ndarray of shape (n_queries, n_neighbors)
            The numbers of the training rows.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if is_dask(X):
            QueryRequest(self.get_fitted_rows(), X, None, None, None).check_neighbor_count(k)
            like = np.empty((0, k)), np.empty((0, k), np.intp)
            distances, rows = self._map_partitions("kneighbors", X, like, mask, n_neighbors=k)
            return (distances, rows) if return_distance else rows

        queries = self._prepare_queries(X, mask)
        found = queries.find_nearest(k)
        distances, rows = found.distances, queries.fitted.to_row_numbers(found.rows)
        if len(rows) < len(queries) * k:
            is_filled = (np.arange(k) < found.counts[:, None]).ravel()
            distances, rows = (
                _pad_values(distances, is_filled, np.inf),
                _pad_values(rows, is_filled, -1),
            )
        rows = rows.reshape(-1, k)
        return (distances.reshape(-1, k), rows) if return_distance else rows

    def kneighbors_graph(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        mode: GraphMode = "connectivity",
        *,
        mask: ArrayLike | None = None,
    ) -> Graph:
        """Return the result of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, each without itself.
        n_neighbors : int, default=None
            The number of neighbors; by default the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may be neighbors.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
            One column per row number. The column of a removed row is empty.
        """
        queries = self._prepare_queries(X, mask)
        found = queries.find_nearest(self.n_neighbors if n_neighbors is None else n_neighbors)
        return _build_graph(found, queries.fitted, mode)


class RadiusNeighborsMixin(NeighborsBase):
    """Lookups of the training rows within a radius."""

    radius: float

    @overload
    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: Literal[True] = True,
        sort_results: bool = False,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[ndarray, ndarray]: ...

    @overload
    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: Literal[False] = ...,
        sort_results: bool = False,
        *,
        mask: ArrayLike | None = None,
    ) -> ndarray: ...

    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[ndarray, ndarray] | ndarray:
        """Find the training rows within a radius of each query, boundary included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, each without itself.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance; by default the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Has no effect: results are always ordered by distance and row number.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may be neighbors.

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            An array of distances per query, if `return_distance` is true.
        row_numbers : object ndarray of shape (n_queries,)
            An array of training row numbers per query.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        queries = self._prepare_queries(X, mask)
        found = queries.find_within(self.radius if radius is None else radius)
        rows = split_rows(found.offsets, queries.fitted.to_row_numbers(found.rows))
        return (split_rows(found.offsets, found.distances), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        mode: GraphMode = "connectivity",
        sort_results: bool = False,
        *,
        mask: ArrayLike | None = None,
    ) -> Graph:
        """Return the result of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, each without itself.
        radius : float or array-like of shape (n_queries,), default=None
            The largest distance; by default the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        sort_results : bool, default=False
            Has no effect: each row of the graph is always ordered by distance.
        mask : array-like of bool of shape (n_samples_fit,), default=None
            Which training rows may be neighbors.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit)
            One column per row number. The column of a removed row is empty.
        """
        queries = self._prepare_queries(X, mask)
        found = queries.find_within(self.radius if radius is None else radius)
        return _build_graph(found, queries.fitted, mode)


def _pad_values(values: ndarray, is_filled: ndarray, fill_value: float) -> ndarray:
    padded = np.full(len(is_filled), fill_value, values.dtype)
    padded[is_filled] = values
    return padded


def _build_graph(found: Neighbors, fitted: FittedRows, mode: str) -> Graph:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}"'
            " instead"
        )
    values = found.distances if mode == "distance" else np.ones(len(found.rows))
    shape = len(found.offsets) - 1, fitted.numbering.next_number
    # Unlike csr_array, csr_matrix narrows the indices to the 32 bits that scikit-learn requires.
    graph = sparse.csr_matrix((values, fitted.to_row_numbers(found.rows), found.offsets), shape)
    return sparse.csr_array(graph) if get_config()["sparse_interface"] == "sparray" else graph
