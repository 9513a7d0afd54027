"""Bound a query's distance to each partition, so that it visits only those that can matter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vicinal._search.distances.embeddings import LowerBoundEmbedding
from vicinal._search.distances.metrics import Metric

_RELATIVE_MARGIN = 1e-9  # far above the rounding of a distance between narrow rows
_UNDERFLOW_MARGIN = 1e-150  # a squared distance below this norm can round to zero


@dataclass(frozen=True)
class RoutingSpace:
    """A metric with p >= 1, and the coordinates in which its partitions are bounded."""

    metric: Metric
    embedding: LowerBoundEmbedding


@dataclass(frozen=True)
class BoundingBox:
    """Encloses the embedded rows of one partition."""

    lower: np.ndarray
    upper: np.ndarray
    rounding_error: float

    @classmethod
    def from_rows(cls, rows: np.ndarray, embedding: LowerBoundEmbedding) -> Self:
        embedded = embedding.transform(rows)
        lower, upper = embedded.min(axis=0).astype(float), embedded.max(axis=0).astype(float)
        return cls(lower, upper, embedding.compute_rounding_error(rows))


class QueryRouter:
    """Bounds the distances from a batch of queries to bounding boxes."""

    def __init__(self, queries: np.ndarray, space: RoutingSpace) -> None:
        self._metric, self._scales = space.metric, space.embedding.scales
        self._columns = np.array(space.embedding.transform(queries).T, float, order="C")
        self._rounding_error = space.embedding.compute_rounding_error(queries)

    def find_nearest_boxes(self, boxes: list[BoundingBox]) -> np.ndarray:
        """Return the box that each query should search first. Ties are spread evenly."""
        query_count = self._columns.shape[1]
        nearest, min_norms = np.zeros(query_count, np.intp), np.full(query_count, np.inf)
        tie_counts = np.zeros(query_count)
        rng = np.random.default_rng(0)
        for box_index, box in enumerate(boxes):
            norms = self._bound_norms(box)
            tie_counts = np.where(norms < min_norms, 1, tie_counts + (norms == min_norms))
            # Reservoir sampling: the n-th of several tied boxes wins with probability 1 / n.
            nearest[(norms <= min_norms) & (rng.random(query_count) * tie_counts < 1)] = box_index
            min_norms = np.minimum(min_norms, norms)
        return nearest

    def check_overlap(self, box: BoundingBox, distance_bounds: np.ndarray) -> np.ndarray:
        """Return whether `box` may hold a row within each query's bound."""
        rounding_error = len(self._scales) * (self._rounding_error + box.rounding_error)
        max_norms = self._metric.convert_to_norm(distance_bounds) + rounding_error
        return self._bound_norms(box) <= max_norms * (1 + _RELATIVE_MARGIN) + _UNDERFLOW_MARGIN

    def _bound_norms(self, box: BoundingBox) -> np.ndarray:
        """Return the largest difference along one axis, which is at most any p-norm."""
        norms = np.zeros(self._columns.shape[1])
        for column, lower, upper, scale in zip(
            self._columns, box.lower, box.upper, self._scales, strict=True
        ):
            np.maximum(norms, np.maximum(lower - column, column - upper) * scale, out=norms)
        return norms
