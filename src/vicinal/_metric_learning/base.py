"""The interface between metric learners and the models that use their metrics."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy import ndarray

lazy from vicinal._metric_learning.adjustment import ResidualAdjustment
lazy from vicinal._preprocessing import TrainingSet
lazy from vicinal._search import MixedMinkowskiMetric

type SearchMetric = MixedMinkowskiMetric | str | Callable[..., float]


class FittedMetric(Protocol):
    """A distance between rows: a map from features to points, and a metric between points."""

    @property
    def search_metric(self) -> SearchMetric:
        """The metric between transformed points, as `build_index` takes it."""

    @property
    def adjustment(self) -> ResidualAdjustment | None:
        """The adjustment of neighbors' regression targets that was learned with the metric."""

    def transform(self, features: ndarray) -> ndarray:
        """Map (n_rows, n_features) features to (n_rows, n_coordinates) points."""

    def compute_feature_contributions(
        self, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        """Return each feature's share of each pair's distance, as (n_pairs, n_features).

        A row sums to 1, or to 0 where the distance is 0.
        """

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        """Return coordinates whose unweighted p-norm approximates the metric, for plots."""


class MetricLearner(Protocol):
    """An algorithm that fits a metric to a training set."""

    def fit(self, training_set: TrainingSet) -> FittedMetric | None:
        """Return the metric, or None if the target or every feature is constant."""


def normalize_rows(values: ndarray) -> ndarray:
    """Scale non-negative `values` to sum to 1 along axis 1. Zero sums stay zero."""
    totals = values.sum(axis=1, keepdims=True)
    return np.divide(values, totals, out=np.zeros_like(values), where=totals > 0)


def sum_by_feature(values: ndarray, feature_indices: ndarray, feature_count: int) -> ndarray:
    """Add column j of `values` to column `feature_indices[j]` of an (n, feature_count) matrix."""
    totals = np.zeros((len(values), feature_count))
    np.add.at(totals.T, feature_indices, values.T)
    return totals
