"""Scalar quantization of embedded rows to integers or float32, with a bound on the error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vicinal._search.dense.generator import RowSubset
from vicinal._search.dense.statistics import SampleStatistics
from vicinal._search.distances.kernels import LANES, RawMatrix, load_columns, load_unit_columns
from vicinal._search.simd.intrinsics import (
    absolute,
    broadcast,
    load_vector,
    maximum,
    minimum,
    reduce_sum,
    round_to_even,
    store_vector,
    to_float32,
)
from vicinal._search.sorting import PADDING
from vicinal._utils.jit import jit_kernel, load_cached
from vicinal._utils.parallel import run_parallel_chunks

_CHUNK_VALUES = 2**18
_MAX_FLOAT_CODE = 1e15  # squares of this still sum within float32
_FLOAT32_EPSILON = 2.0**-23


class QuantizedRows(NamedTuple):
    codes: np.ndarray  # float32, also for integer codes
    errors: np.ndarray  # the p-norm of each row's rounding errors is at most this, in code units
    sums: np.ndarray  # of each row's integer codes
    square_sums: np.ndarray


class _Grid(NamedTuple):
    """code = round(clip((coordinate − center) × factor + shift, 1 − max_code, max_code))."""

    centers: np.ndarray  # the arrays are padded with zeros to whole vectors
    factors: np.ndarray
    shifts: np.ndarray
    max_code: float
    is_integer: bool
    p: float


class ScalarQuantizer:
    """Maps rows to codes. Clipping never lengthens a difference, so it costs no error.

    Codes are integers from 1 − `max_code` to `max_code`, or float32 if that is None. With
    `max_radius`, the medians get code 0 and nearly every code is at most that long.
    """

    def __init__(
        self,
        statistics: SampleStatistics,
        max_code: int | None = None,
        clip_margin: float = 1,
        max_radius: float | None = None,
    ) -> None:
        self._embedding, p, width = statistics.embedding, float(statistics.p), statistics.width
        self._dtype = np.int16 if max_code else np.float32
        centers, factors, shifts = np.zeros((3, -(-width // LANES) * LANES))
        if max_code:
            lows, highs, max_length = statistics.compute_clip_range(clip_margin)
            centers[:width], self.scale = statistics.medians, (2 * max_code - 1) / max_length
        else:
            centers[:width], length = statistics.estimate_location()
            self.scale = 1 / length
        if max_radius:
            self.scale /= min(max(1, self.scale * statistics.compute_radius() / max_radius), 1e6)
        factors[:width] = np.minimum(self._embedding.scales * self.scale, 1e300)
        if max_code and not max_radius:
            # An integer shift keeps the median, often the most frequent value, exactly on a code.
            shifts[:width] = np.ceil(
                (centers[:width] - (lows + highs) / 2) * factors[:width] + 0.01
            )
        max_value = float(max_code or _MAX_FLOAT_CODE)
        self._grid = _Grid(centers, factors, shifts, max_value, bool(max_code), p)

        # `distance_scale` also covers the errors that are relative to the distance. For integer
        # codes that is the float64 rounding of the distance function. A float32 score has at most
        # width + 8 roundings, and a row's code is rounded in proportion to its difference from the
        # query (see `_quantize_rows`). For p < 1 these errors apply to the sum, not to its root.
        relative_error = 1e-9
        if not max_code:
            relative_error = (width + 8) * 2 * _FLOAT32_EPSILON + _FLOAT32_EPSILON ** min(p, 1)
        self.distance_scale = self.scale * (1 + relative_error) ** min(1 / min(p, 1), 100)

    def compute_embedding_error(self, rows: np.ndarray) -> float:
        """Return what the embedding's own rounding and float32 underflow add to a row's error."""
        mean_error = self._embedding.compute_rounding_error(rows) * self.scale + 1e-30
        return self._embedding.width * mean_error ** min(self._grid.p, 1)

    def quantize_rows(self, rows: np.ndarray, length: int, width: int) -> QuantizedRows:
        """Return the codes of `rows`, padded with zeros to shape (length, width)."""
        buffer = np.zeros(length * width + LANES, np.float32)  # the last vector may overhang
        per_row = np.zeros((3, length))
        codes = buffer[:-LANES].reshape(length, width)
        quantized = QuantizedRows(codes, per_row[0], per_row[1], per_row[2])
        coordinates, error = self._embedding.transform_raw(rows), self.compute_embedding_error(rows)
        _quantize_rows(coordinates, len(rows), self._grid, error, quantized)
        return quantized

    def quantize_subset(
        self,
        subset: RowSubset,
        width: int,
        n_jobs: int | None,
        on_chunk: Callable[[slice, np.ndarray, QuantizedRows], None] | None = None,
    ) -> np.ndarray:
        """Return compact codes, calling `on_chunk(positions, rows, quantized)` for each chunk."""
        buffer = np.empty(subset.size * width + PADDING, self._dtype)  # kernels read whole vectors
        codes = buffer[:-PADDING].reshape(subset.size, width)

        def quantize_chunk(start: int, stop: int) -> None:
            rows = subset.get_points(slice(start, stop))
            quantized = self.quantize_rows(rows, stop - start, width)
            codes[start:stop] = quantized.codes
            if on_chunk:
                on_chunk(slice(start, stop), rows, quantized)

        run_parallel_chunks(quantize_chunk, subset.size, 1 + _CHUNK_VALUES // (width + 8), n_jobs)
        return codes


def load_quantizer_kernel() -> bool:
    """Return whether the kernel that every index needs first is compiled, or could be loaded."""
    floats = np.zeros(LANES)
    grid = _Grid(floats, floats, floats, 1.0, False, 1.0)
    output = QuantizedRows(np.zeros((1, LANES), np.float32), floats, floats, floats)
    return load_cached(_quantize_rows, (RawMatrix.from_array(floats[None]), 1, grid, 0.0, output))


@jit_kernel(vectorize=False)
def _quantize_rows(
    coordinates: RawMatrix, count: int, grid: _Grid, embedding_error: float, output: QuantizedRows
) -> None:
    width, p = coordinates.n_features, grid.p
    min_codes, max_codes = broadcast(1 - grid.max_code, LANES), broadcast(grid.max_code, LANES)
    for row in range(count):
        sums = square_sums = error_sums = broadcast(0.0, LANES)
        for column in range(0, width, LANES):
            if len(coordinates.normalization):
                values = load_unit_columns(coordinates, row, column)
            else:
                values = load_columns(coordinates, row, column)
            values = values - load_vector(grid.centers, column, LANES)
            values = values * load_vector(grid.factors, column, LANES)
            values = values + load_vector(grid.shifts, column, LANES)
            codes = errors = minimum(maximum(values, min_codes), max_codes)
            if grid.is_integer:
                codes = round_to_even(codes)
                errors = errors - codes
                sums, square_sums = sums + codes, square_sums + codes * codes
            store_vector(output.codes, row * output.codes.shape[1] + column, to_float32(codes))
            error_sums = error_sums + (errors * errors if p >= 2 else absolute(errors))
        # The Euclidean norm bounds the p-norm for p >= 2, and the L1 norm does for p >= 1.
        norm = math.sqrt(reduce_sum(error_sums)) if p >= 2 else reduce_sum(error_sums)
        if grid.is_integer:
            output.sums[row], output.square_sums[row] = reduce_sum(sums), reduce_sum(square_sums)
            error = norm + 1e-4  # for the float64 rounding above
        elif p >= 1:
            # `norm` is that of the codes, each of which float32 rounds by at most eps / 2 of
            # itself. A row's norm is at most the query's plus their difference, so twice the
            # query's error, with `distance_scale`, covers both. This allows twice that again.
            error = 2 * _FLOAT32_EPSILON * norm
        else:  # Σ |error| ** p is largest when all errors are equal
            error = 2 * width * (_FLOAT32_EPSILON * norm / width) ** p
        output.errors[row] = error + embedding_error
