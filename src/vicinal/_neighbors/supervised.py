"""What classifiers and regressors share: targets, sample weights, and the vote."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from vicinal._neighbors.base import NeighborsBase
from vicinal._neighbors.mixins import KNeighborsMixin, RadiusNeighborsMixin
from vicinal._neighbors.parameters import Algorithm, MetricLike
from vicinal._neighbors.queries import QueryRequest
from vicinal._neighbors.targets import Targets
from vicinal._neighbors.validation import (
    MatrixLike,
    convert_to_local,
    validate_per_row,
    validate_sample_weight,
)
from vicinal._search import RowFilter
from vicinal._utils.dask import align_row_order
from vicinal._voting import (
    NeighborBatch,
    QueryOptions,
    VoteParams,
    WeightFunction,
    collect_batch_results,
)


class NeighborsPredictor(NeighborsBase, ABC):
    """Base class of the classifiers and regressors."""

    weights: WeightFunction | None

    # scikit-learn's estimators take no weights in `fit`, so code that routes them to `score`
    # alone states no request for `fit`. `set_fit_request(sample_weight=True)` overrides this.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    def fit(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index a copy of the training rows, and store their targets.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows; of shape (n_samples, n_samples) if `metric="precomputed"`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote, so a common factor changes nothing. A row of weight 0
            does not vote, and does not count towards `n_neighbors`.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y, sample_weight = align_row_order(X, y, sample_weight)
        self._require_targets(y)
        fitted = self._build_rows(X)
        targets = self._validate_targets(y, sample_weight, fitted.index.size)
        if targets.sample_weight is not None and not targets.sample_weight.any():
            raise ValueError("Every sample_weight is zero. At least one must be above zero.")
        self._set_rows(replace(fitted, supervision=targets))
        return self

    def add_rows(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add training rows, which continue the numbering. The metric is not estimated again.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_samples, n_features)
            The new rows.
        y : array-like of shape (n_new_samples,) or (n_new_samples, n_outputs)
            Their targets. A classifier accepts new classes.
        sample_weight : array-like of shape (n_new_samples,), default=None
            Their weights, on the scale of those given to `fit`; by default 1.

        Returns
        -------
        self
            The updated estimator.
        """
        X, y, sample_weight = align_row_order(X, y, sample_weight)
        self._require_targets(y)
        points = self._validate_new_points(X)
        targets = self._validate_targets(y, sample_weight, points.shape[0])
        return self._update_rows(lambda fitted: fitted.add_rows(points, targets))

    def score(
        self, X: MatrixLike | None, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of a classifier's predictions, or R² of a regressor's.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The queries. None stands for the training rows, each predicted from the others.
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true targets.
        sample_weight : array-like of shape (n_queries,), default=None
            The weight of each query in the score.

        Returns
        -------
        float
            The score, at most 1.
        """
        X, y, sample_weight = align_row_order(X, y, sample_weight)
        predicted = convert_to_local(self.predict(X))
        return self._compute_score(convert_to_local(y), predicted, convert_to_local(sample_weight))

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata requests, in which `fit` takes `sample_weight` only if told to.

        Returns
        -------
        MetadataRequest
            What meta-estimators route to each method.
        """
        requests = super().get_metadata_routing()  # type: ignore[misc]  # from scikit-learn's base
        # From scikit-learn 1.10, an automatic request overrides any but an explicit one.
        alias = requests.fit.requests["sample_weight"]
        requests.fit.add_request(param="sample_weight", alias=alias)
        return requests

    @abstractmethod
    def predict(self, X: MatrixLike | None, *, mask: ArrayLike | None = None) -> ndarray: ...

    @abstractmethod
    def _compute_score(self, y: ArrayLike, predicted: ndarray, weights: ArrayLike) -> float: ...

    @abstractmethod
    def _encode_targets(self, y: ndarray, sample_weight: ndarray | None) -> Targets: ...

    @abstractmethod
    def _query_batches(
        self, queries: QueryRequest, options: QueryOptions
    ) -> Iterator[NeighborBatch]: ...

    @abstractmethod
    def _get_vote_params(self) -> VoteParams: ...

    def _require_targets(self, y: object) -> None:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")

    def _validate_targets(
        self, y: object, sample_weight: ArrayLike | None, row_count: int
    ) -> Targets:
        weights = validate_sample_weight(sample_weight, row_count)
        return self._encode_targets(validate_per_row(y, "y", row_count, None), weights)

    def _compute_averages(self, queries: QueryRequest) -> list[ndarray]:
        """Return probabilities or means for each of `fitted.targets`; NaN without voters."""
        params, fitted, mask = self._get_vote_params(), queries.fitted, queries.mask
        weights = fitted.search.sample_weight
        if mask is not None and weights is not None and not weights[mask].any():
            raise ValueError("mask excludes every training row that has a positive sample_weight.")
        options = QueryOptions(
            excluded_indices=queries.excluded_indices,
            row_filter=None if mask is None else RowFilter(mask=mask),
            n_jobs=queries.n_jobs,
        )
        return collect_batch_results(
            self._query_batches(queries, options),
            lambda batch: list(map(batch.compute_weights(params).average, fitted.targets)),
        )


class KNeighborsPredictor(KNeighborsMixin, NeighborsPredictor):
    """A vote among the k nearest rows."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: WeightFunction | None = "uniform",
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _get_vote_params(self) -> VoteParams:
        return VoteParams(self.n_neighbors, self.weights or "uniform")

    def _compute_averages(self, queries: QueryRequest) -> list[ndarray]:
        queries.check_neighbor_count(self.n_neighbors)
        fitted, points = queries.fitted, queries.points
        is_unfiltered = queries.mask is None and queries.excluded_indices is None
        predictor = fitted.search.small_batch_predictor if is_unfiltered else None
        if predictor and isinstance(points, ndarray):
            params = self._get_vote_params()
            if averages := predictor.predict(points, params, fitted.targets, queries.n_jobs):
                return averages
        return super()._compute_averages(queries)

    def _query_batches(
        self, queries: QueryRequest, options: QueryOptions
    ) -> Iterator[NeighborBatch]:
        k, needs_bandwidth = int(self.n_neighbors), self._get_vote_params().needs_bandwidth
        return queries.fitted.search.query_batches(queries.points, k, needs_bandwidth, **options)


class RadiusNeighborsPredictor(RadiusNeighborsMixin, NeighborsPredictor):
    """A vote among the rows within a radius."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: WeightFunction | None = "uniform",
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self._set_search_params(algorithm, leaf_size, metric, p, metric_params, n_jobs)

    def _get_vote_params(self) -> VoteParams:
        return VoteParams(None, self.weights or "uniform")

    def _query_batches(
        self, queries: QueryRequest, options: QueryOptions
    ) -> Iterator[NeighborBatch]:
        return queries.fitted.search.query_radius_batches(queries.points, self.radius, **options)
