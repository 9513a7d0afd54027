"""Statistics of a sample of embedded rows, from which quantizers and plans are chosen."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vicinal._search.dense.generator import RowSubset
from vicinal._search.distances.embeddings import LowerBoundEmbedding, ResampledEmbedding
from vicinal._search.distances.metrics import Metric

_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 256, 1024
_MAX_VARIANCE_RATIO = 2  # of one coordinate to the mean, in a balanced embedding
_MIN_LENGTH, _MAX_LENGTH = 1e-290, 1e300  # of an interval whose reciprocal is a scale
_MIN_TRUSTED_LENGTH = 1e-6  # a shorter one, among few rows, may be the noise of a constant column
_INVERSE_GOLDEN_RATIO = 0.6180339887


def sample_row_indices(size: int, count: int) -> np.ndarray:
    """Return min(size, count) distinct indices, spread evenly whatever order the rows are in."""
    stride = max(1, int(size * _INVERSE_GOLDEN_RATIO))
    while math.gcd(stride, size) > 1:
        stride += 1
    return np.arange(0, min(count, size) * stride, stride) % size


class ClipRange(NamedTuple):
    """The interval of each coordinate that codes should resolve, and the widest scaled interval."""

    lows: np.ndarray
    highs: np.ndarray
    max_length: float


class _Quantiles(NamedTuple):
    minima: np.ndarray
    lows: np.ndarray  # 99% of the values lie from here to `highs`
    medians: np.ndarray
    highs: np.ndarray
    maxima: np.ndarray


class SampleStatistics:
    """The embedding of a subset's rows, and the quantiles of its unscaled coordinates."""

    def __init__(
        self, subset: RowSubset, metric: Metric, embedding: LowerBoundEmbedding | None = None
    ) -> None:
        sample_size = min(max(subset.size // 8, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
        sample = subset.get_points(sample_row_indices(subset.size, sample_size))
        self.embedding, self.p = embedding or metric.create_embedding(sample), metric.p
        self.width = self.embedding.width
        self._coordinates = self.embedding.transform(sample[: max(256, 2**17 // self.width)])

    @cached_property
    def _quantiles(self) -> _Quantiles:
        columns = self._coordinates.T.copy()
        columns.sort()
        size = len(self._coordinates)
        trim = size // 200
        return _Quantiles(
            *columns.T.take([0, trim, size // 2, -1 - trim, -1], axis=0).astype(float)
        )

    @property
    def medians(self) -> np.ndarray:
        return self._quantiles.medians

    def estimate_location(self) -> tuple[np.ndarray, float]:
        """Return a typical row and a typical scaled difference, as roughly as float32 needs."""
        rows = np.sort(self._coordinates[:31], axis=0).astype(float)
        trim = len(rows) // 16
        length = float(((rows[-1 - trim] - rows[trim]) * self.embedding.scales).max())
        if not _MIN_TRUSTED_LENGTH < length < 1 / _MIN_TRUSTED_LENGTH:
            length = self.compute_clip_range(1).max_length
        return rows[len(rows) // 2], length

    @cached_property
    def has_concentrated_distances(self) -> bool:
        """Whether all rows are about equally far apart, so that bounding boxes prune nothing."""
        with np.errstate(over="ignore"):
            half = max(len(self._coordinates) // 2, 1)
            differences = self._coordinates[:half] - self._coordinates[::-1][:half]
            norms = np.sort(np.linalg.norm(differences * self.embedding.scales, self.p, axis=1))
        return bool(norms[len(norms) // 200] > 0.62 * norms[len(norms) // 2])

    @cached_property
    def effective_dimension(self) -> float:
        """The participation ratio of the variances along the principal axes, from pairs of rows."""
        with np.errstate(all="ignore"):
            offsets = (self._coordinates[:128] - self.medians) * self.embedding.scales
            offsets -= offsets.mean(axis=0)
            products = (offsets @ offsets.T) ** 2
            mean_square = (products.sum() - products.trace()) / (products.size - len(products))
            return float(np.sqrt(products.diagonal()).mean() ** 2 / mean_square)

    def compute_radius(self) -> float:
        """Return the Euclidean distance from the medians within which 98% of the rows lie."""
        with np.errstate(over="ignore"):
            offsets = (self._coordinates - self.medians) * self.embedding.scales
            squares = np.sort(np.einsum("ij,ij->i", offsets, offsets))
        return math.sqrt(squares[len(squares) * 49 // 50])

    def balance_embedding(self) -> LowerBoundEmbedding | None:
        """Split the widest coordinates of a Euclidean embedding. Return None if all are alike.

        One step size serves all coordinates, so the widest would leave the others few codes.
        """
        lengths = (self._quantiles.highs - self._quantiles.lows) * self.embedding.scales
        if not 0 < lengths.max() < np.inf:
            return None
        squares = (lengths / lengths.max()) ** 2
        copy_counts = np.ceil(squares / (_MAX_VARIANCE_RATIO * squares.mean())).astype(np.intp)
        if copy_counts.max() <= 2:
            return None
        columns = np.repeat(np.arange(self.width), np.maximum(copy_counts, 1))
        return ResampledEmbedding(
            self.embedding, columns[sample_row_indices(len(columns), len(columns))]
        )

    def compute_clip_range(self, clip_margin: float) -> ClipRange:
        """Clip values that lie `clip_margin` × the widest 99% range beyond their 99% range."""
        scales, (minima, lows, _, highs, maxima) = self.embedding.scales, self._quantiles
        typical_length = ((highs - lows) * scales).max()
        with np.errstate(divide="ignore", over="ignore"):
            margins = clip_margin * typical_length / scales if typical_length else np.inf
        lows, highs = np.maximum(minima, lows - margins), np.minimum(maxima, highs + margins)
        # Precise codes, which have a wide margin, also cover queries outside the rows' range.
        max_length = float(max(((highs - lows) * scales).max(), 2 * clip_margin * typical_length))
        return ClipRange(lows, highs, max_length if _MIN_LENGTH < max_length < _MAX_LENGTH else 1.0)
