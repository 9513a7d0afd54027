"""Fitted metrics that only select, scale and one-hot encode features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.base import SearchMetric, normalize_rows, sum_by_feature
from vicinal._metric_learning.norm import WeightedNorm, compute_norm_terms


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """Coordinate j is feature `feature_indices[j]`, or an indicator of one of its levels.

    `indicator_codes[j]` is that level's code, or NaN for the feature's own value.
    """

    feature_indices: ndarray
    indicator_codes: ndarray

    @cached_property
    def _indicators(self) -> ndarray:
        return np.flatnonzero(~np.isnan(self.indicator_codes))

    def transform(self, features: ndarray) -> ndarray:
        """Return the (n_rows, n_coordinates) coordinates."""
        points = features.take(self.feature_indices, axis=1)
        if len(indicators := self._indicators):
            points[:, indicators] = points[:, indicators] == self.indicator_codes[indicators]
        return points

    def compute_contributions(self, differences: ndarray, p: float, feature_count: int) -> ndarray:
        """Return each feature's share of the p-norm of the coordinates' `differences`."""
        terms = compute_norm_terms(differences, p)
        return normalize_rows(sum_by_feature(terms, self.feature_indices, feature_count))


@dataclass(frozen=True, eq=False)
class MinkowskiMetric:
    """A weighted p-norm of the differences between selected features. See `FittedMetric`."""

    selection: FeatureSelection
    norm: WeightedNorm

    adjustment = None

    @property
    def search_metric(self) -> SearchMetric:
        return self.norm.search_metric

    def transform(self, features: ndarray) -> ndarray:
        return self.selection.transform(features)

    def compute_scaled_values(self, features: ndarray) -> ndarray:
        """Return the coordinates multiplied by their weights."""
        return self.transform(features) * self.norm.weights

    def compute_feature_contributions(
        self, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        differences = self.norm.compute_differences(
            self.transform(query_features), self.transform(neighbor_features)
        )
        feature_count = query_features.shape[1]
        return self.selection.compute_contributions(differences, self.norm.p, feature_count)

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        return self.norm.compute_display_coordinates(points)


@dataclass(frozen=True, eq=False)
class NamedMetric:
    """A metric that is not a p-norm, such as cosine, on centered and weighted features.

    See `FittedMetric`. Such a distance is not a sum over features, so the contributions are
    those of the Euclidean distance between the same points.
    """

    selection: FeatureSelection
    centers: ndarray
    weights: ndarray
    metric: str | Callable[..., float]

    adjustment = None

    @property
    def search_metric(self) -> SearchMetric:
        return self.metric

    def transform(self, features: ndarray) -> ndarray:
        return (self.selection.transform(features) - self.centers) * self.weights

    def compute_scaled_values(self, features: ndarray) -> ndarray:
        """Return the centered and weighted coordinates."""
        return self.transform(features)

    def compute_feature_contributions(
        self, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        differences = np.abs(self.transform(query_features) - self.transform(neighbor_features))
        return self.selection.compute_contributions(differences, 2, query_features.shape[1])

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        return points
