"""The fitted metric of the GAM + NCA learner."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.adjustment import ResidualAdjustment
from vicinal._metric_learning.base import SearchMetric, normalize_rows, sum_by_feature
from vicinal._metric_learning.norm import WeightedNorm, compute_norm_terms
from vicinal._metric_learning.splines import AdditiveModel


@dataclass(frozen=True, eq=False)
class SplineMetric:
    """A weighted norm over features, splines of features and GAM scores. See `FittedMetric`.

    Attributes
    ----------
    feature_indices : ndarray of int
        Features that are the first coordinates unchanged: categories, geographic points, vectors.
    spline_indices : ndarray of int
        Splines of `model.knots` that are the next coordinates: a monotone transformation of each
        number, and a target encoding of each many-level category.
    knot_heights : ndarray of shape (n_knots,)
        The values of those splines at the knots.
    model : AdditiveModel
        Its scores are the last coordinates.
    norm : WeightedNorm
    adjustment : ResidualAdjustment or None
    """

    feature_indices: ndarray
    spline_indices: ndarray
    knot_heights: ndarray
    model: AdditiveModel
    norm: WeightedNorm
    adjustment: ResidualAdjustment | None = None

    def __post_init__(self) -> None:
        width = len(self.feature_indices) + len(self.spline_indices) + self.model.effects.shape[1]
        if len(self.norm.weights) != width or len(self.knot_heights) != len(self.model.effects):
            raise ValueError("The metric's weights do not match its splines.")

    @property
    def search_metric(self) -> SearchMetric:
        return self.norm.search_metric

    def transform(self, features: ndarray) -> ndarray:
        points = np.empty((len(features), len(self.norm.weights)))
        spline_start = len(self.feature_indices)
        score_start = spline_start + len(self.spline_indices)
        points[:, :spline_start] = features[:, self.feature_indices]
        for batch in self.model.split_batches(len(features)):
            positions = self.model.knots.locate_values(features[batch])
            heights = positions.interpolate(self.knot_heights)
            points[batch, spline_start:score_start] = heights[:, self.spline_indices]
            points[batch, score_start:] = self.model.sum_effects(positions)
        return points

    def compute_feature_contributions(
        self, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        differences = self.norm.compute_differences(
            self.transform(query_features), self.transform(neighbor_features)
        )
        terms = compute_norm_terms(differences, self.norm.p)
        spline_features = self.model.knots.feature_indices
        sources = np.append(self.feature_indices, spline_features[self.spline_indices])
        contributions = sum_by_feature(terms[:, : len(sources)], sources, query_features.shape[1])

        # A score's term is divided among the features whose effects widen its difference.
        effects = self.model.compute_effect_differences(query_features, neighbor_features)
        fractions = normalize_rows(np.maximum(effects * effects.sum(axis=1, keepdims=True), 0))
        score_terms = terms[:, len(sources) :]
        contributions[:, spline_features] += np.einsum("psm,pm->ps", fractions, score_terms)
        return normalize_rows(contributions)

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        return self.norm.compute_display_coordinates(points)
