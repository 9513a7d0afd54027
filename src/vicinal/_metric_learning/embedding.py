"""The fitted metric of the embedding learner: Euclidean distance between embedded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.base import SearchMetric, normalize_rows
from vicinal._metric_learning.splines import Knots
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

_MAX_DIMENSIONS = 24
_MIN_EXPLAINED_VARIANCE = 0.995
_CHUNK_SIZE = 2048  # rows


@dataclass(frozen=True, eq=False)
class EmbeddingMetric:
    """Euclidean distance between sums of one vector per feature. See `FittedMetric`.

    A row's vector for a feature is interpolated between those of the two nearest knots. The
    first coordinates of the sum are the additive embedding. Any further ones are hidden units,
    which model interactions: they are rectified, multiplied by `output_weights` and added.

    Attributes
    ----------
    knots : Knots
    knot_vectors : float32 ndarray of shape (n_knots, n_dimensions + n_hidden_units)
    output_weights : float32 ndarray of shape (n_hidden_units, n_dimensions)
    """

    knots: Knots
    knot_vectors: ndarray
    output_weights: ndarray
    adjustment = None

    def __post_init__(self) -> None:
        # The kernel does not check shapes, and these arrays may come from a file.
        expected_shape = len(self.knots.values), sum(self.output_weights.shape)
        if self.output_weights.ndim != 2 or self.knot_vectors.shape != expected_shape:
            raise ValueError("The embedding's vectors do not match its knots.")

    @property
    def search_metric(self) -> SearchMetric:
        return "euclidean"

    @property
    def is_additive(self) -> bool:
        return not len(self.output_weights)

    def transform(self, features: ndarray) -> ndarray:
        points = np.empty((len(features), self.output_weights.shape[1]), np.float32)

        def embed_chunk(start: int, stop: int) -> None:
            positions = self.knots.locate_values(features[start:stop])
            _embed_rows(
                positions.lower_knots,
                positions.fractions,
                self.knot_vectors,
                self.output_weights,
                np.empty(self.knot_vectors.shape[1], np.float32),
                points[start:stop],
            )

        run_parallel_chunks(embed_chunk, len(features), _CHUNK_SIZE, 1)
        return points

    def compute_feature_contributions(
        self, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        """Return shares in proportion to how far each feature alone moves the query's point."""
        points, contributions = self.transform(query_features), np.zeros(query_features.shape)
        for feature in self.knots.feature_indices:
            changed = query_features.copy()
            changed[:, feature] = neighbor_features[:, feature]
            contributions[:, feature] = ((self.transform(changed) - points) ** 2).sum(axis=1)
        return normalize_rows(contributions)

    def compute_display_coordinates(self, points: ndarray) -> ndarray:
        return points

    def project_points(self, projection: ndarray) -> Self:
        """Return the metric whose points are these points times `projection`."""
        additive, hidden = np.hsplit(self.knot_vectors, [len(projection)])
        return replace(
            self,
            knot_vectors=np.hstack([additive @ projection, hidden]).astype(np.float32, order="C"),
            output_weights=(self.output_weights @ projection).astype(np.float32, order="C"),
        )


def average_embeddings(metrics: Sequence[EmbeddingMetric], features: ndarray) -> EmbeddingMetric:
    """Return one metric whose squared distance is about the mean of those of `metrics`.

    The embeddings, which must share their knots, are concatenated and reduced to the principal
    components of the rows `features`. One search then does the work of one per metric.
    """
    parts = [np.hsplit(m.knot_vectors, [m.output_weights.shape[1]]) for m in metrics]
    additive_parts, hidden_parts = zip(*parts, strict=True)
    # Block diagonal: each embedding's hidden units feed only its own dimensions.
    output_weights = np.block(
        [[m.output_weights * (i == j) for j in range(len(metrics))] for i, m in enumerate(metrics)]
    )
    vectors = np.ascontiguousarray(np.hstack([*additive_parts, *hidden_parts]))
    concatenated = EmbeddingMetric(metrics[0].knots, vectors, output_weights)

    points = concatenated.transform(features).astype(float)
    points -= points.mean(axis=0)
    variances, axes = np.linalg.eigh(points.T @ points)
    explained = variances[::-1].cumsum()
    count = 1 + np.count_nonzero(explained < _MIN_EXPLAINED_VARIANCE * explained[-1])
    principal_axes = axes[:, ::-1][:, : min(count, _MAX_DIMENSIONS)]
    return concatenated.project_points(principal_axes / np.sqrt(len(metrics)))


@jit_kernel
def _embed_rows(
    lower_knots: ndarray,
    fractions: ndarray,
    knot_vectors: ndarray,
    output_weights: ndarray,
    total: ndarray,
    points: ndarray,
) -> None:
    # Unlike a matrix product, this adds in a fixed order, so a point does not depend on the batch.
    hidden_count, dimension_count = output_weights.shape
    for row in range(len(points)):
        for j in range(len(total)):
            total[j] = 0
        for spline in range(lower_knots.shape[1]):
            knot, upper_weight = lower_knots[row, spline], np.float32(fractions[row, spline])
            lower_weight = np.float32(1) - upper_weight
            lower, upper = knot_vectors[knot], knot_vectors[knot + 1]
            for j in range(len(total)):
                total[j] += lower_weight * lower[j] + upper_weight * upper[j]
        point = points[row]
        for j in range(dimension_count):
            point[j] = total[j]
        for unit in range(hidden_count):
            activation, weights = total[dimension_count + unit], output_weights[unit]
            if activation > 0:
                for j in range(dimension_count):
                    point[j] += activation * weights[j]
