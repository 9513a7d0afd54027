"""The weighted p-norm over numeric, categorical, geographic and vector coordinates."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

lazy from vicinal._search import MixedMinkowskiMetric

EARTH_RADIUS_KM = 6371.0088
_MAX_DISPLAYED_LEVELS = 12


def compute_central_angle(first: ndarray, second: ndarray) -> ndarray:
    """Return great-circle angles. The last axis holds latitude and longitude in radians."""
    haversines = np.sin((first - second) / 2) ** 2
    total = haversines[..., 0] + np.cos(first[..., 0]) * np.cos(second[..., 0]) * haversines[..., 1]
    return 2 * np.arcsin(np.sqrt(np.clip(total, 0, 1)))


def compute_chord_length(first: ndarray, second: ndarray) -> ndarray:
    """Return Euclidean distances along the last axis: sqrt(2 × cosine distance) at unit length."""
    return np.linalg.norm(first - second, axis=-1)


@dataclass(frozen=True, eq=False)
class WeightedNorm:
    """The p-norm of weight × difference between two points.

    Attributes
    ----------
    weights : ndarray of shape (n_coordinates,)
    p : float
    is_categorical : ndarray of shape (n_coordinates,)
        Coordinates whose difference is 0 if equal and otherwise 1.
    geo_point_starts : ndarray of int
        Latitude coordinates, each followed by its longitude. The pair has one difference, the
        great-circle angle.
    vector_ranges : tuple of (start, stop)
        Coordinates of unit vectors. A range has one difference, the chord length.
    """

    weights: ndarray
    p: float
    is_categorical: ndarray
    geo_point_starts: ndarray
    vector_ranges: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        ranges = [*self.vector_ranges, *((start, start + 2) for start in self.geo_point_starts)]
        if self.is_categorical.shape != self.weights.shape or not all(
            0 <= start < stop <= len(self.weights) for start, stop in ranges
        ):
            raise ValueError(f"The metric's coordinates do not match {len(self.weights)} weights.")

    @property
    def search_metric(self) -> MixedMinkowskiMetric:
        """The same norm for `build_index`."""
        return MixedMinkowskiMetric(
            self.weights,
            self.p,
            self.is_categorical,
            self.geo_point_starts.tolist(),
            vector_ranges=self.vector_ranges,
        )

    def compute_differences(self, first: ndarray, second: ndarray) -> ndarray:
        """Return the weighted differences of pairs of points, as (n_pairs, n_coordinates).

        A geographic point or a vector has its difference at its first coordinate.
        """
        differences = np.abs(first - second)
        differences[:, self.is_categorical] = differences[:, self.is_categorical] > 0
        blocks = [(start, start + 2, compute_central_angle) for start in self.geo_point_starts]
        blocks += [(start, stop, compute_chord_length) for start, stop in self.vector_ranges]
        for start, stop, compute_distance in blocks:
            differences[:, start:stop] = 0
            differences[:, start] = compute_distance(first[:, start:stop], second[:, start:stop])
        return differences * self.weights

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        """Project geographic points, and one-hot encode each category's most frequent levels."""
        coordinates = points * self.weights
        mean_latitudes = points[:, self.geo_point_starts].mean(axis=0)
        coordinates[:, self.geo_point_starts + 1] *= np.cos(mean_latitudes)
        indicators = points[:, self.is_categorical, None] == np.arange(_MAX_DISPLAYED_LEVELS)
        # Two different levels differ in two indicators.
        indicators = indicators * self.weights[self.is_categorical, None] / 2 ** (1 / self.p)
        return np.hstack(
            [coordinates[:, ~self.is_categorical], indicators.reshape(len(points), -1)]
        )


def compute_norm_terms(differences: ndarray, p: float) -> ndarray:
    """Return `differences ** p` relative to each row's maximum, so that no power overflows."""
    largest = np.maximum(differences.max(axis=1, keepdims=True), np.finfo(float).tiny)
    return (differences / largest) ** p
