"""The loss of neighborhood components analysis (NCA; Goldberger et al., 2004) and its gradient.

Each anchor row is predicted by a fixed list of candidate rows, weighted by softmax(−distance).
The loss only guides the optimizer, so it is computed in single precision.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.nca_parameters import MetricWeights
from vicinal._metric_learning.splines import KnotPositions
from vicinal._search.simd.intrinsics import (
    absolute,
    broadcast,
    load_vector,
    minimum,
    multiply_add,
    select_less,
    store_vector,
)
from vicinal._utils.jit import jit_kernel

_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}
_SIMD_WIDTH = 8
_PROBABILITY_FLOOR = 0.02  # bounds a mislabeled anchor's loss by log(1 / this)
_T_DISTRIBUTION_DOF = 8.0
_MIN_DISTANCE_GRADIENT = 1e-5  # smaller ones are skipped


@dataclass(frozen=True, eq=False)
class NCACoordinates:
    """The unweighted coordinates of the training rows, followed by those of the anchors.

    Attributes
    ----------
    number_positions : KnotPositions
        Positions on the numeric splines, whose heights are being learned.
    codes, target_encodings, scores : ndarray
        The coordinates that have one weight each. The anchors' scores are leave-one-out.
    """

    number_positions: KnotPositions
    codes: ndarray
    target_encodings: ndarray
    scores: ndarray


@dataclass(frozen=True, eq=False)
class CandidatePairs:
    """The anchors' candidate neighbors. Every array has shape (n_anchors, n_candidates).

    Attributes
    ----------
    rows : ndarray of int
    errors : ndarray of float32
        The error of the candidate's target as the anchor's prediction; 0 or 1 for classes.
    distance_offsets : ndarray of float32
        Constants added to the distances, for sample weights and exclusion groups.
    block_distances : list of ndarray of float32
        The unweighted distance in each geographic point or vector.
    """

    rows: ndarray
    errors: ndarray
    distance_offsets: ndarray
    block_distances: list[ndarray]


class LossAndGradient(NamedTuple):
    loss: float
    gradient: MetricWeights


class NCAObjective:
    """The NCA loss as a function of `MetricWeights`, for fixed candidates.

    Attributes
    ----------
    pairs : CandidatePairs
    probabilities : ndarray of shape (n_anchors, n_candidates)
        The softmax weights of the latest evaluation.
    """

    def __init__(
        self,
        coordinates: NCACoordinates,
        pairs: CandidatePairs,
        anchor_weights: ndarray,
        is_classification: bool,
    ) -> None:
        self.pairs = pairs
        self.probabilities = np.empty(pairs.rows.shape, np.float32)
        self._positions = coordinates.number_positions
        self._anchor_weights = anchor_weights.astype(np.float32)
        self._is_classification = is_classification
        self._noise_variance: float | None = None

        # Effects are in the target's units, which may be outside the range of float32. Dividing by
        # a power of two is exact.
        self._unit = np.ldexp(1.0, np.frexp(np.abs(coordinates.scores).max())[1])
        effects = np.hstack([coordinates.target_encodings, coordinates.scores]) / self._unit
        scalars = np.hstack([coordinates.codes, effects])
        self._numbers = slice(0, self._positions.fractions.shape[1])
        self._codes = slice(self._numbers.stop, self._numbers.stop + coordinates.codes.shape[1])
        self._encodings = slice(
            self._codes.stop, self._codes.stop + coordinates.target_encodings.shape[1]
        )
        self._scores = slice(self._encodings.stop, self._numbers.stop + scalars.shape[1])
        # Zero padding to whole SIMD vectors is faster than a remainder loop.
        width = -(-self._scores.stop // _SIMD_WIDTH) * _SIMD_WIDTH
        self._points = np.zeros((len(scalars), width), np.float32)
        self._points[:, self._codes.start : self._scores.stop] = scalars
        # Capping the difference between integer codes at 1 turns it into a mismatch.
        self._max_differences = np.full(width, 1e30, np.float32)
        self._max_differences[self._codes] = 1

    def compute_loss_and_gradient(self, weights: MetricWeights) -> LossAndGradient:
        """Return the loss summed over the anchors, and its gradient by `weights`."""
        self._update_probabilities(weights)
        errors = self.compute_anchor_errors()
        losses, error_gradients = self._compute_anchor_losses(errors)
        # Through the softmax: d error / d distance_j = probability_j × (error − error_j).
        distance_gradients = self.probabilities * (errors[:, None] - self.pairs.errors)
        distance_gradients *= (error_gradients * self._anchor_weights)[:, None]

        point_gradients = np.zeros_like(self._points)
        weight_gradients = np.zeros_like(self._max_differences)
        _accumulate_gradients(
            self._points,
            self._max_differences,
            self.pairs.rows,
            distance_gradients,
            point_gradients,
            weight_gradients,
        )
        gradient = MetricWeights(
            segments=self._compute_segment_gradients(point_gradients, len(weights.segments)),
            mismatches=weight_gradients[self._codes],
            target_encodings=weight_gradients[self._encodings] * self._unit,
            scores=weight_gradients[self._scores] * self._unit,
            blocks=np.array(
                [np.vdot(distance_gradients, distances) for distances in self.pairs.block_distances]
            ),
        )
        return LossAndGradient(float((losses * self._anchor_weights).sum(dtype=float)), gradient)

    def compute_anchor_errors(self) -> ndarray:
        """Return each anchor's prediction error at the latest evaluation."""
        return np.einsum("ak,ak->a", self.probabilities, self.pairs.errors)

    def _update_probabilities(self, weights: MetricWeights) -> None:
        self._points[:, self._numbers] = self._positions.interpolate(weights.segments.cumsum())
        coordinate_weights = np.ones_like(self._max_differences)
        coordinate_weights[self._codes] = weights.mismatches
        coordinate_weights[self._encodings] = weights.target_encodings * self._unit
        coordinate_weights[self._scores] = weights.scores * self._unit
        values = self.probabilities  # distances first, then the softmax in place
        _compute_distances(
            self._points, coordinate_weights, self._max_differences, self.pairs.rows, values
        )
        blocks = zip(weights.blocks, self.pairs.block_distances, strict=True)
        block_terms = (np.float32(weight) * distances for weight, distances in blocks)
        values += sum(block_terms, self.pairs.distance_offsets)
        np.exp(np.maximum(values.min(axis=1, keepdims=True) - values, -40), out=values)
        values /= values.sum(axis=1, keepdims=True)

    def _compute_anchor_losses(self, errors: ndarray) -> tuple[ndarray, ndarray]:
        """Return each anchor's loss, and its derivative by the anchor's error."""
        if self._is_classification:
            likelihoods = 1 + _PROBABILITY_FLOOR - errors
            return -np.log(likelihoods), 1 / likelihoods
        # A t-distribution is robust to outliers. Its scale is fixed at the first evaluation.
        if self._noise_variance is None:
            self._noise_variance = float(np.mean(errors**2 * self._anchor_weights)) + 1e-12
        scale = _T_DISTRIBUTION_DOF * self._noise_variance
        losses = _T_DISTRIBUTION_DOF / 2 * np.log1p(errors**2 / scale)
        return losses, _T_DISTRIBUTION_DOF * errors / (scale + errors**2)

    def _compute_segment_gradients(self, point_gradients: ndarray, knot_count: int) -> ndarray:
        """A segment's length raises every row above it fully, and the rows within it in part."""
        lower_knots = self._positions.lower_knots.ravel()
        height_gradients = point_gradients[:, self._numbers].astype(float).ravel()
        by_knot = np.bincount(lower_knots, height_gradients, knot_count)
        gradients = by_knot[::-1].cumsum(dtype=float)[::-1]
        partial_gradients = height_gradients * self._positions.fractions.ravel()
        gradients[1:] += np.bincount(lower_knots, partial_gradients, knot_count)[:-1]
        return gradients


@jit_kernel(fastmath=_FASTMATH_FLAGS)
def _compute_distances(
    points: ndarray,
    weights: ndarray,
    max_differences: ndarray,
    candidates: ndarray,
    distances: ndarray,
) -> None:
    first_anchor = len(points) - len(candidates)
    for anchor in range(len(candidates)):
        for slot in range(candidates.shape[1]):
            row, total = candidates[anchor, slot], np.float32(0)
            for column in range(len(weights)):
                difference = abs(points[first_anchor + anchor, column] - points[row, column])
                limit = max_differences[column]
                total += weights[column] * (difference if difference < limit else limit)
            distances[anchor, slot] = total


@jit_kernel(vectorize=False)
def _accumulate_gradients(
    points: ndarray,
    max_differences: ndarray,
    candidates: ndarray,
    distance_gradients: ndarray,
    point_gradients: ndarray,
    weight_gradients: ndarray,
) -> None:
    """`point_gradients` is valid for coordinates of weight 1 with no cap: the numeric splines."""
    first_anchor, width = len(points) - len(candidates), points.shape[1]
    zeros = broadcast(np.float32(0), _SIMD_WIDTH)
    for anchor in range(len(candidates)):
        for column in range(0, width, _SIMD_WIDTH):
            anchor_offset = (first_anchor + anchor) * width + column
            anchor_values = load_vector(points, anchor_offset, _SIMD_WIDTH)
            anchor_sums = load_vector(point_gradients, anchor_offset, _SIMD_WIDTH)
            limits = load_vector(max_differences, column, _SIMD_WIDTH)
            weight_sums = load_vector(weight_gradients, column, _SIMD_WIDTH)
            for slot in range(candidates.shape[1]):
                gradient = distance_gradients[anchor, slot]
                if abs(gradient) < _MIN_DISTANCE_GRADIENT:
                    continue
                offset, gradients = (
                    candidates[anchor, slot] * width + column,
                    broadcast(gradient, _SIMD_WIDTH),
                )
                differences = anchor_values - load_vector(points, offset, _SIMD_WIDTH)
                negated = select_less(differences, zeros, zeros - gradients, zeros)
                signed = select_less(zeros, differences, gradients, negated)
                anchor_sums = anchor_sums + signed
                row_sums = load_vector(point_gradients, offset, _SIMD_WIDTH)
                store_vector(point_gradients, offset, row_sums - signed)
                sizes = minimum(absolute(differences), limits)
                weight_sums = multiply_add(gradients, sizes, weight_sums)
            store_vector(point_gradients, anchor_offset, anchor_sums)
            store_vector(weight_gradients, column, weight_sums)
