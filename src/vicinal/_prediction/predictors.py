"""The k-NN predictors: an index and the training targets, ready for any vote parameters.

Searching and voting are separate steps, so that model selection searches once and then compares
many values of k and many weight functions.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from vicinal._prediction.adjustment import Adjustments, Neighborhoods, RowAdjustment
from vicinal._prediction.member import get_k
from vicinal._prediction.metric_index import MetricIndex
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import (
    RawClassPredictions,
    RawPredictions,
    RawValuePredictions,
)
from vicinal._utils.parallel import transform_rows
from vicinal._voting import (
    ClassAggregates,
    NeighborBatch,
    NeighborWeights,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
    collect_batch_results,
)


@dataclass(frozen=True)
class QueryNeighbors:
    """The result of one search for k neighbors, valid for every `n_neighbors` up to k."""

    batches: Iterable[NeighborBatch]  # an iterator, unless it is stored as a list for reuse
    adjustment_inputs: ndarray | None  # of the queries; None leaves the targets unadjusted


class NeighborPredictor[Raw: RawPredictions](ABC):
    """Predicts from the neighbors under one metric."""

    adjustment: RowAdjustment | None = None

    def __init__(self, metric_index: MetricIndex, sample_weight: ndarray | None) -> None:
        self.metric = metric_index.metric
        self._search = WeightedNeighborSearch(metric_index.index, sample_weight)

    def find_neighbors(
        self, queries: Queries, k: int, n_jobs: int | None, needs_bandwidth: bool = True
    ) -> QueryNeighbors:
        """Search for the `k` nearest eligible rows and all ties, batch by batch as consumed."""
        batches = self._search.query_batches(
            transform_rows(self.metric.transform, queries.features, n_jobs),
            k,
            needs_bandwidth,
            excluded_indices=queries.excluded_positions,
            row_filter=queries.row_filter,
            n_jobs=n_jobs,
        )
        if self.adjustment is None:
            return QueryNeighbors(batches, None)
        inputs = transform_rows(self.adjustment.method.transform, queries.features, n_jobs)
        return QueryNeighbors(batches, inputs)

    def compute_weights(
        self, queries: Queries, vote: VoteParams, n_jobs: int | None
    ) -> NeighborWeights:
        """Return the neighbor weights of all `queries`, without adjustments."""
        return self._search.compute_weights(
            transform_rows(self.metric.transform, queries.features, n_jobs),
            vote,
            excluded_indices=queries.excluded_positions,
            row_filter=queries.row_filter,
            n_jobs=n_jobs,
        )

    @abstractmethod
    def predict(self, neighbors: QueryNeighbors, vote: VoteParams) -> ndarray:
        """Return only the `outputs` of `predict_raw`, which is cheaper."""

    @abstractmethod
    def predict_raw(self, neighbors: QueryNeighbors, vote: VoteParams) -> Raw:
        """Return uncalibrated predictions."""


class NeighborClassifier(NeighborPredictor[RawClassPredictions]):
    def __init__(
        self,
        metric_index: MetricIndex,
        codes: ndarray,
        class_count: int,
        sample_weight: ndarray | None = None,
    ) -> None:
        super().__init__(metric_index, sample_weight)
        self._classes = ClassAggregates(codes, class_count)

    def predict(self, neighbors: QueryNeighbors, vote: VoteParams) -> ndarray:
        def predict_batch(batch: NeighborBatch) -> list[ndarray]:
            return [batch.compute_weights(vote).average(self._classes)]

        return collect_batch_results(neighbors.batches, predict_batch)[0]

    def predict_raw(self, neighbors: QueryNeighbors, vote: VoteParams) -> RawClassPredictions:
        def predict_batch(batch: NeighborBatch) -> list[ndarray]:
            weights = batch.compute_weights(vote)
            return [
                weights.average(self._classes),
                batch.compute_nearest_distances(),
                batch.count_neighbors(get_k(vote)),
                weights.compute_class_distances(self._classes),
            ]

        shares, nearest, counts, distances = collect_batch_results(neighbors.batches, predict_batch)
        return RawClassPredictions(shares, nearest, counts, distances)


class NeighborRegressor(NeighborPredictor[RawValuePredictions]):
    def __init__(
        self,
        metric_index: MetricIndex,
        targets: ndarray,
        sample_weight: ndarray | None = None,
        adjustment: RowAdjustment | None = None,
    ) -> None:
        super().__init__(metric_index, sample_weight)
        self.adjustment = adjustment
        self._min_target, self._max_target = targets.min(), targets.max()
        self._targets = ValueAggregates(targets)
        # Squares of centered targets, which lose fewer digits when a variance is taken from them.
        self._mean_target = targets.mean()
        self._squares = ValueAggregates((targets - self._mean_target) ** 2)

    def predict(self, neighbors: QueryNeighbors, vote: VoteParams) -> ndarray:
        def predict_batch(batch: NeighborBatch) -> list[ndarray]:
            weights = batch.compute_weights(vote)
            if neighbors.adjustment_inputs is not None:
                amounts = self._compute_adjustments(weights, batch, neighbors).amounts
                weights = weights.with_adjustments(amounts)
            return [weights.average(self._targets)[:, 0]]

        return self._clip_values(collect_batch_results(neighbors.batches, predict_batch)[0])

    def predict_raw(self, neighbors: QueryNeighbors, vote: VoteParams) -> RawValuePredictions:
        def predict_batch(batch: NeighborBatch) -> list[ndarray]:
            weights = batch.compute_weights(vote)
            if neighbors.adjustment_inputs is None:
                values = weights.average(self._targets)[:, 0]
                squares = weights.average(self._squares)[:, 0]
            else:
                adjustments = self._compute_adjustments(weights, batch, neighbors)
                values = weights.with_adjustments(adjustments.amounts).average(self._targets)[:, 0]
                squares = self._average_adjusted_squares(weights, adjustments)
            stds = np.sqrt(np.maximum(squares - (values - self._mean_target) ** 2, 0))
            counts = batch.count_neighbors(get_k(vote))
            return [values, batch.compute_nearest_distances(), counts, stds]

        values, nearest, counts, stds = collect_batch_results(neighbors.batches, predict_batch)
        return RawValuePredictions(self._clip_values(values), nearest, counts, stds)

    def compute_feature_adjustments(
        self, weights: NeighborWeights, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        """Return each entry's adjustment by feature, so that they add up to the prediction.

        `weights` has one entry per row, `query_features` one row per query, and
        `neighbor_features` one row per entry.
        """
        assert self.adjustment is not None
        method, entry_queries = self.adjustment.method, weights.entry_queries
        neighborhoods = self._gather_neighborhoods(weights, method.transform(query_features))
        amounts = method.compute_feature_adjustments(
            neighborhoods, query_features[entry_queries], neighbor_features
        )
        # Where the prediction is clipped, all of its adjustments shrink by one factor.
        unadjusted = weights.average_entries(neighborhoods.entry_targets)
        totals = weights.average_entries(amounts.sum(axis=1))
        clipped = self._clip_values(unadjusted + totals)
        is_clipped = (clipped != unadjusted + totals) & (totals != 0)
        factors = np.divide(
            clipped - unadjusted, totals, out=np.ones_like(totals), where=is_clipped
        )
        return amounts * factors.clip(0, 1)[entry_queries, None]

    def _gather_neighborhoods(
        self, weights: NeighborWeights, query_inputs: ndarray
    ) -> Neighborhoods:
        assert self.adjustment is not None
        entry_targets = weights.gather_targets(self._targets)[:, 0]
        return Neighborhoods(weights, entry_targets, query_inputs, self.adjustment.row_inputs)

    def _compute_adjustments(
        self, weights: NeighborWeights, batch: NeighborBatch, neighbors: QueryNeighbors
    ) -> Adjustments:
        assert self.adjustment is not None and neighbors.adjustment_inputs is not None
        query_inputs = neighbors.adjustment_inputs[batch.query_indices]
        neighborhoods = self._gather_neighborhoods(weights, query_inputs)
        return self.adjustment.method.compute_adjustments(neighborhoods)

    def _average_adjusted_squares(
        self, weights: NeighborWeights, adjustments: Adjustments
    ) -> ndarray:
        """Return the weighted mean of (adjusted target − mean training target)²."""
        means = weights.gather_targets(self._targets)[:, 0] - self._mean_target
        variances = weights.gather_targets(self._squares)[:, 0] - means**2  # among duplicates
        squares = (means + adjustments.amounts) ** 2 + adjustments.scales**2 * variances
        return weights.average_entries(squares)

    def _clip_values(self, values: ndarray) -> ndarray:
        """Keep adjusted values within the training range, so that no count becomes negative."""
        return values.clip(self._min_target, self._max_target)
