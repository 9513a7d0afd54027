"""Blocks of a Dask array, and the statistics of all rows that one pass over them gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from dask.sizeof import sizeof
from scipy.sparse import issparse

from vicinal._search.distances.registry import compute_covariance, compute_variances
from vicinal._search.validation import Matrix, validate_matrix

_BLOCK_SAMPLE_SIZE = 512
_SAMPLE_SIZE = 4096
MAX_ROUTED_FEATURES = 16  # with more columns, nearly every query is near every partition


@dataclass(frozen=True)
class NumberedRows:
    """Rows and their increasing numbers in the whole array."""

    points: Matrix
    numbers: np.ndarray

    def __sizeof__(self) -> int:
        return sizeof(self.points) + self.numbers.nbytes


@dataclass(frozen=True)
class Moments:
    """The mean of one block, and its unbiased variances or covariance matrix."""

    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class BlockSummary:
    row_count: int
    sample: np.ndarray | None = None  # of narrow, dense rows
    moments: Moments | None = None


def attach_row_numbers(block: Matrix, first_row: int, allow_nan: bool) -> NumberedRows:
    points = validate_matrix(block, allow_nan=allow_nan)
    return NumberedRows(points, np.arange(first_row, first_row + points.shape[0]))


def summarize_block(block: Matrix, allow_nan: bool, estimated_metric: str | None) -> BlockSummary:
    """Validate `block`. `estimated_metric` names a metric whose variances are needed."""
    if not block.shape[0]:
        return BlockSummary(0)
    points = validate_matrix(block, allow_nan=allow_nan)
    row_count, feature_count = points.shape
    sample = moments = None
    if feature_count <= MAX_ROUTED_FEATURES and not issparse(points):
        sample = points[np.random.default_rng(0).integers(row_count, size=_BLOCK_SAMPLE_SIZE)]
    if estimated_metric:
        estimate = compute_variances if estimated_metric == "seuclidean" else compute_covariance
        moments = Moments(_compute_mean(points), estimate(points))
    return BlockSummary(row_count, sample, moments)


def draw_sample(summaries: Sequence[BlockSummary]) -> np.ndarray:
    """Return a uniform sample of the rows of all the blocks."""
    samples = np.concatenate([summary.sample for summary in summaries])
    weights = np.repeat([summary.row_count for summary in summaries], _BLOCK_SAMPLE_SIZE)
    return np.random.default_rng(0).choice(samples, _SAMPLE_SIZE, p=weights / weights.sum())


def combine_covariances(summaries: Sequence[BlockSummary]) -> np.ndarray:
    """Return the variances or covariance of all rows: within the blocks plus between them."""
    counts = np.array([summary.row_count for summary in summaries])
    moments = [summary.moments for summary in summaries if summary.moments]
    offsets = np.array([block.mean - moments[0].mean for block in moments])
    offsets -= np.average(offsets, axis=0, weights=counts)
    within = np.tensordot(counts - 1, [block.covariance for block in moments], axes=1)
    between = counts @ offsets**2 if within.ndim == 1 else (counts * offsets.T) @ offsets
    return (within + between) / max(counts.sum() - 1, 1)


def _compute_mean(points: Matrix) -> np.ndarray:
    """Return the column means, which are exact for a constant column."""
    lower, upper = points.min(axis=0), points.max(axis=0)
    if issparse(points):
        lower, upper = lower.toarray(), upper.toarray()
    return points.mean(axis=0, dtype=float).clip(lower, upper)
