"""The compiled inner loops of embedding training. All floats are single precision."""

import numpy as np
from numpy import float32, ndarray

from vicinal._search.simd.intrinsics import minimum
from vicinal._search.simd.ordering import to_int32_bits
from vicinal._utils.jit import jit_kernel

MIN_SQUARED_DISTANCE = 0.01  # added, so that the distance is differentiable at 0
PROBABILITY_FLOOR = 0.005  # bounds the loss of a row that no neighbor agrees with
FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY = 0.9, 0.99
_EXCLUDED_DISTANCE = 1e4
_MAX_EXPONENT = 20  # smaller weights would only slow the arithmetic down as subnormal numbers


@jit_kernel(fastmath=True)
def accumulate_products(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    rows: ndarray,
    is_transposed: bool,
    dense: ndarray,
    out: ndarray,
) -> None:
    """Add M @ dense, or M.T @ dense, to `out`, where M is some `rows` of a CSR matrix."""
    for i in range(len(rows)):
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            column, value = np.intp(indices[entry]), data[entry]
            source, target = (i, column) if is_transposed else (column, i)
            source_row, target_row = dense[source], out[target]
            for j in range(len(target_row)):
                target_row[j] += value * source_row[j]


@jit_kernel(fastmath=True)
def compute_neighbor_losses(
    products: ndarray,
    squared_norms: ndarray,
    targets: ndarray,
    groups: ndarray,
    is_classification: bool,
    weights: ndarray,
    losses: ndarray,
) -> None:
    """Score each anchor's prediction by a softmax over its distances to the candidates.

    `products` holds the (anchors, candidates) dot products. The anchors are the first rows of the
    per-row arrays and the candidates are the last; they may overlap. Candidates in the anchor's
    group do not vote. `weights` is scratch space.

    On return, products[i, j] is -(∂ losses[i] / ∂ distance) / distance for the pair, so that the
    gradient by candidate j's point is Σ_i products[i, j] × (point_i - point_j).
    """
    anchor_count, candidate_count = products.shape
    start = len(targets) - candidate_count
    norms, values, candidate_groups = squared_norms[start:], targets[start:], groups[start:]
    for i in range(anchor_count):
        distances, target, group = products[i], targets[i], groups[i]
        # Distances have the order of their bits, and only a minimum of integers is vectorized.
        anchor_norm, nearest_bits = squared_norms[i], to_int32_bits(float32(_EXCLUDED_DISTANCE))
        for j in range(candidate_count):
            squared = abs(anchor_norm + norms[j] - float32(2) * distances[j])
            distance = np.sqrt(squared + float32(MIN_SQUARED_DISTANCE))
            distance = float32(_EXCLUDED_DISTANCE) if candidate_groups[j] == group else distance
            distances[j] = distance
            nearest_bits = minimum(nearest_bits, to_int32_bits(distance))

        nearest = np.int32(nearest_bits).view(float32)
        total = prediction = float32(0)
        for j in range(candidate_count):
            # exp(-x) as (1 - x / 2**8) ** (2**8), which unlike exp is vectorized.
            exponent = distances[j] - nearest
            exponent = exponent if exponent < float32(_MAX_EXPONENT) else float32(_MAX_EXPONENT)
            weight = float32(1) - exponent * float32(2**-8)
            for _ in range(8):
                weight *= weight
            weights[j] = weight
            total += weight
            prediction += weight * (
                float32(values[j] == target) if is_classification else values[j]
            )
        prediction /= total

        if is_classification:
            losses[i] = -np.log(prediction + PROBABILITY_FLOOR)
            slope = float32(-1 / (prediction + PROBABILITY_FLOOR) / total)
        else:
            losses[i] = (prediction - target) ** 2
            slope = float32(2 * (prediction - target) / total)
        for j in range(candidate_count):
            value = float32(values[j] == target) if is_classification else values[j]
            distances[j] = slope * weights[j] * (value - prediction) / distances[j]


@jit_kernel(fastmath=True)
def apply_adam_step(
    values: ndarray,
    gradient: ndarray,
    first_moments: ndarray,
    second_moments: ndarray,
    averages: ndarray,
    step_size: float,
    weight_decay: float,
    averaging_rate: float,
) -> None:
    """Update `values` and their moving `averages` in place.

    Each row shares one second moment, so that the update does not favor the coordinate axes.
    """
    row_count, width = values.shape
    retained, rate = float32(1 - weight_decay), float32(averaging_rate)
    decay = float32(FIRST_MOMENT_DECAY)
    for i in range(row_count):
        square_sum = float32(0)
        for j in range(width):
            square_sum += gradient[i, j] * gradient[i, j]
        second_moments[i] += (1 - SECOND_MOMENT_DECAY) * (square_sum / width - second_moments[i])
        step = float32(step_size / (np.sqrt(second_moments[i]) + 1e-12))
        for j in range(width):
            # The offset keeps the moment of an unused level from decaying to a subnormal number.
            moment = decay * first_moments[i, j] + (float32(1) - decay) * gradient[i, j]
            first_moments[i, j] = moment + float32(1e-25)
            value = retained * values[i, j] - step * moment
            values[i, j] = value
            averages[i, j] += rate * (value - averages[i, j])
