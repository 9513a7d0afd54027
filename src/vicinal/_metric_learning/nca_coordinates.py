"""Which coordinates of the learned metric each feature gets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.knots import KnotGrid
from vicinal._metric_learning.nca_parameters import MetricWeights
from vicinal._metric_learning.norm import WeightedNorm, compute_central_angle, compute_chord_length
from vicinal._metric_learning.spline_metric import SplineMetric
from vicinal._metric_learning.splines import AdditiveModel
from vicinal._preprocessing import TableEncoder

_MIN_KNOTS_FOR_TARGET_ENCODING = 5  # three frequent levels, the unseen and the rare


class FeatureBlock(NamedTuple):
    """Adjacent features with one distance and one weight: a geographic point or a vector."""

    features: slice
    is_vector: bool

    @property
    def distance_function(self) -> Callable[[ndarray, ndarray], ndarray]:
        return compute_chord_length if self.is_vector else compute_central_angle


@dataclass(frozen=True, eq=False)
class CoordinateLayout:
    """The splines of `grid` by the kind of coordinate that they get.

    Attributes
    ----------
    grid : KnotGrid
    encoder : TableEncoder
    numbers : ndarray of int
        Splines that become a learned monotone coordinate.
    categories : ndarray of int
        Splines whose feature is compared for equality.
    target_encoded : ndarray of int
        Categories that also get their GAM effect as a coordinate, so similar levels are close.
    blocks : list of FeatureBlock
    """

    grid: KnotGrid
    encoder: TableEncoder
    numbers: ndarray
    categories: ndarray
    target_encoded: ndarray
    blocks: list[FeatureBlock]

    @classmethod
    def from_grid(cls, grid: KnotGrid, encoder: TableEncoder) -> CoordinateLayout:
        """Assign the splines of `grid` by the kinds of their features."""
        kinds = encoder.kinds[grid.knots.feature_indices]
        has_many_levels = np.diff(grid.knots.offsets) >= _MIN_KNOTS_FOR_TARGET_ENCODING
        return cls(
            grid,
            encoder,
            numbers=np.flatnonzero(np.isin(kinds, ["number", "text"])),
            categories=np.flatnonzero(grid.is_category),
            target_encoded=np.flatnonzero(grid.is_category & has_many_levels),
            blocks=[
                FeatureBlock(features, is_vector=kind == "vector")
                for kind in ("latitude", "vector")
                for features in encoder.get_feature_blocks(kind)
            ],
        )

    def find_splines(self, features: slice) -> ndarray:
        """Return the splines that read a range of features."""
        indices = self.grid.knots.feature_indices
        return np.flatnonzero((indices >= features.start) & (indices < features.stop))

    def assign_groups(self, score_count: int) -> MetricWeights:
        """Return each weight's parameter group. The components of a text share one."""
        spline_count = len(self.grid.is_category)
        spline_groups = np.arange(spline_count)
        for features in self.encoder.get_feature_blocks("text"):
            splines = self.find_splines(features)
            spline_groups[splines] = splines[:1]
        return MetricWeights(
            segments=spline_groups[self.grid.knots.spline_indices],
            mismatches=self.categories,
            target_encodings=self.target_encoded,
            scores=np.full(score_count, spline_count),
            blocks=spline_count + 1 + np.arange(len(self.blocks)),
        )

    def build_metric(
        self, weights: MetricWeights, level_effects: ndarray, effects: ndarray, min_weight: float
    ) -> SplineMetric:
        """Return the metric, without numbers and mismatches that weigh at most `min_weight`.

        `level_effects`, (n_knots,), is the target encoding, and `effects` are the GAM's.
        """
        knots = self.grid.knots
        lengths = np.bincount(knots.spline_indices, weights.segments)
        numbers = self.numbers[lengths[self.numbers] > min_weight]
        is_kept = weights.mismatches > min_weight
        feature_indices = knots.feature_indices[self.categories[is_kept]].tolist()
        feature_weights = weights.mismatches[is_kept].tolist()
        geo_point_starts, vector_ranges = [], []
        for block, weight in zip(self.blocks, weights.blocks, strict=True):
            start = len(feature_indices)
            feature_indices += range(block.features.start, block.features.stop)
            feature_weights += [weight] * (len(feature_indices) - start)
            if block.is_vector:
                vector_ranges.append((start, len(feature_indices)))
            else:
                geo_point_starts.append(start)

        # A number's weight is in its knot heights.
        coordinate_weights = np.concatenate(
            [feature_weights, np.ones(len(numbers)), weights.target_encodings, weights.scores]
        )
        norm = WeightedNorm(
            coordinate_weights,
            p=1,
            is_categorical=np.arange(len(coordinate_weights)) < is_kept.sum(),
            geo_point_starts=np.array(geo_point_starts, np.intp),
            vector_ranges=tuple(vector_ranges),
        )
        is_level = self.grid.is_category[knots.spline_indices]
        return SplineMetric(
            feature_indices=np.array(feature_indices, np.intp),
            spline_indices=np.append(numbers, self.target_encoded),
            knot_heights=np.where(is_level, level_effects, weights.segments.cumsum()),
            model=AdditiveModel(knots, effects),
            norm=norm,
        )
