"""`compute_distances`, the only function that computes distances between dense rows.

It works in float64 on the original values, in a fixed order of operations, so a pair of rows has
the same distance whichever index, batch or thread found it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vicinal._search.predicate import compute_haversine
from vicinal._search.simd.intrinsics import (
    absolute,
    broadcast,
    load_doubles,
    load_vector,
    maximum,
    minimum,
    power,
    prefetch_address,
    reduce_max,
    reduce_sum,
    select_less,
    store_vector,
)
from vicinal._utils.jit import inline_kernel, jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

UNWEIGHTED, WEIGHTED, COSINE, MAHALANOBIS = range(4)
LANES = 8
_COLUMN_GROUP = np.dtype(
    [("start", np.intp), ("stop", np.intp), ("weight", float), ("is_geo_point", bool)], align=True
)
# (row * prescale - shift) * scale has length 1. `scale` is 0 for a row without a direction.
_NORMALIZATION = np.dtype([("prescale", float), ("shift", float), ("scale", float)], align=True)
_NO_COLUMN_GROUPS = np.empty(0, _COLUMN_GROUP)
_NO_NORMALIZATION = np.empty(0, _NORMALIZATION)
_ONES = np.repeat([1.0, 0.0], LANES)
MAX_CACHED_BYTES = 2**19  # a smaller matrix needs no prefetching
# A sum of squares in this interval has lost nothing to overflow or underflow.
_MIN_SAFE_SUM, _MAX_SAFE_SUM = 1e-280, 1e280


class ColumnGroup(NamedTuple):
    """Columns with one joint difference: a geo point's angle, or else a vector's Euclidean norm."""

    start: int
    stop: int
    weight: float
    is_geo_point: bool


class DistanceParams(NamedTuple):
    """distance = (the p-norm of the weighted differences, squared if `squared`) / divisor."""

    kind: int
    p: float
    squared: bool
    divisor: float
    numeric_weights: np.ndarray  # these two and `axes` are padded with zeros to whole vectors
    mismatch_weights: np.ndarray
    axes: np.ndarray  # for MAHALANOBIS
    column_groups: np.ndarray  # `ColumnGroup` records

    @property
    def cost(self) -> float:
        """The approximate number of vector instructions in one distance."""
        column_cost = 1 if self.kind == UNWEIGHTED else 2 if self.p in (1, 2, np.inf) else 100
        n_columns = self.numeric_weights.size + self.axes.size
        return 30 + n_columns * column_cost + 400 * len(self.column_groups)


def create_distance_params(
    kind: int,
    p: float,
    numeric_weights: np.ndarray,
    *,
    mismatch_weights: np.ndarray | None = None,
    axes: np.ndarray | None = None,
    column_groups: Sequence[ColumnGroup] = (),
    squared: bool = False,
    divisor: float = 1,
) -> DistanceParams:
    n_features = len(numeric_weights)
    padded = np.zeros((2 + (0 if axes is None else len(axes)), -(-n_features // LANES) * LANES))
    padded[0, :n_features] = numeric_weights
    if mismatch_weights is not None:
        padded[1, :n_features] = mismatch_weights
    if axes is not None:
        padded[2:, :n_features] = axes
    groups = np.array(column_groups, _COLUMN_GROUP) if column_groups else _NO_COLUMN_GROUPS
    return DistanceParams(
        kind, float(p), squared, float(divisor), padded[0], padded[1], padded[2:], groups
    )


class RawMatrix(NamedTuple):
    """A float32 or float64 matrix as bytes, so that one compiled kernel serves both."""

    data: np.ndarray
    is_float32: bool
    n_features: int
    normalization: np.ndarray  # per row, for COSINE

    @classmethod
    def from_array(
        cls, matrix: np.ndarray, normalization: np.ndarray = _NO_NORMALIZATION
    ) -> RawMatrix:
        data = matrix.ravel().view(np.uint8)
        data.setflags(write=False)  # Numba would compile writable arrays separately
        return cls(data, matrix.itemsize == 4, matrix.shape[1], normalization)

    def take_columns(self, columns: np.ndarray) -> RawMatrix:
        matrix = self.data.view(np.float32 if self.is_float32 else float).reshape(
            -1, self.n_features
        )
        return RawMatrix.from_array(matrix.take(columns, axis=1), self.normalization)


@inline_kernel
def load_columns(matrix: RawMatrix, row: int, column: int) -> np.ndarray:
    """Return LANES values of `row` from `column` on, with zeros past the end of the row."""
    offset = row * matrix.n_features + column
    return load_doubles(matrix.data, matrix.is_float32, offset, matrix.n_features - column)


@inline_kernel
def _load_value(matrix: RawMatrix, row: int, column: int) -> float:
    offset = row * matrix.n_features + column
    return reduce_sum(load_doubles(matrix.data, matrix.is_float32, offset, 1))


@inline_kernel
def _load_ones(count: int) -> np.ndarray:
    """Return a vector with 1 in its first `count` lanes and 0 in the others."""
    return load_vector(_ONES, LANES - minimum(count, LANES), LANES)


@inline_kernel
def _get_row_bytes(matrix: RawMatrix) -> int:
    return matrix.n_features * (4 if matrix.is_float32 else 8)


@inline_kernel
def prefetch_row(matrix: RawMatrix, row: int) -> None:
    """Start loading the first cache lines of `row`.

    A masked load waits for all the lines that its vector spans, so at least one vector is covered.
    """
    row_bytes = _get_row_bytes(matrix)
    for offset in range(0, minimum(row_bytes, 512), 64):
        prefetch_address(matrix.data, row * row_bytes + offset)
    prefetch_address(matrix.data, row * row_bytes + maximum(row_bytes, 64) - 1)


@inline_kernel
def load_unit_columns(matrix: RawMatrix, row: int, column: int) -> np.ndarray:
    """Return `load_columns` of the normalized row. Lanes past its end are not zero."""
    normalization = matrix.normalization[np.uintp(row)]
    values = load_columns(matrix, row, column) * broadcast(normalization.prescale, LANES)
    return (values - broadcast(normalization.shift, LANES)) * broadcast(normalization.scale, LANES)


@inline_kernel
def _compute_differences(
    kind: int, params: DistanceParams, points: RawMatrix, row: int, query: np.ndarray, column: int
) -> np.ndarray:
    """Return the weighted absolute differences in LANES columns from `column` on."""
    if kind == COSINE:
        values = load_unit_columns(points, row, column)
    else:
        values = load_columns(points, row, column)
    differences = absolute(values - load_vector(query, column, LANES))
    if kind == UNWEIGHTED:
        return differences
    terms = differences * load_vector(params.numeric_weights, column, LANES)
    if kind == COSINE:  # the weights have cleared the lanes past the row's end
        return terms
    zeros = broadcast(0.0, LANES)
    return terms + select_less(
        zeros, differences, load_vector(params.mismatch_weights, column, LANES), zeros
    )


@inline_kernel
def _compute_derived_difference(
    params: DistanceParams, points: RawMatrix, row: int, query: np.ndarray, index: int
) -> float:
    """Return the weighted difference along Mahalanobis axis `index`, or of column group `index`."""
    is_axis, start, stop = params.kind == MAHALANOBIS, 0, points.n_features
    if not is_axis:
        group = params.column_groups[index]
        start, stop = group.start, group.stop
        if group.is_geo_point:
            east = _load_value(points, row, start + 1) - query[start + 1]
            haversine = compute_haversine(_load_value(points, row, start), query[start], east)
            return group.weight * (2 * math.asin(math.sqrt(minimum(maximum(haversine, 0), 1))))
    totals = broadcast(0.0, LANES)
    for column in range(start, stop, LANES):
        signed = load_columns(points, row, column) - load_vector(query, column, LANES)
        if is_axis:
            factors = load_vector(params.axes, index * params.axes.shape[1] + column, LANES)
        else:
            factors = signed * _load_ones(stop - column)
        totals = totals + factors * signed
    total = reduce_sum(totals)
    return abs(total) if is_axis else params.column_groups[index].weight * math.sqrt(total)


@inline_kernel
def _convert_sum(params: DistanceParams, total: float) -> float:
    """Return the distance for a sum of first or second powers, or NaN if the sum cannot give it."""
    if params.kind == COSINE and total < 1e-28:
        return 0.0  # parallel rows differ by rounding, and should tie
    if params.p == 1 or params.squared:
        return total if params.divisor == 1 else total / params.divisor
    return math.sqrt(total) if params.p == 2 and _MIN_SAFE_SUM < total < _MAX_SAFE_SUM else np.nan


@inline_kernel
def _compute_general_distance(
    params: DistanceParams, points: RawMatrix, row: int, query: np.ndarray
) -> float:
    column_vector_count = len(params.numeric_weights) // LANES
    vector_count = column_vector_count + len(params.axes) + len(params.column_groups)
    p, unit = params.p, 0.0
    # The first pass suffices for p of 1, 2 and infinity. The second measures the differences in
    # units of the largest, where no power overflows or underflows.
    while True:
        totals = maxima = broadcast(0.0, LANES)
        for i in range(vector_count):
            if i < column_vector_count:
                terms = _compute_differences(
                    np.intp(WEIGHTED), params, points, row, query, i * LANES
                )
            else:
                term = _compute_derived_difference(
                    params, points, row, query, i - column_vector_count
                )
                terms = broadcast(term, LANES) * _load_ones(np.intp(1))
            maxima = maximum(maxima, terms)
            if unit:
                totals = totals + power(terms / broadcast(unit, LANES), broadcast(p, LANES))
            else:
                totals = totals + (terms if p == 1 else terms * terms)
        if unit:
            return unit * reduce_sum(totals) ** (1 / p)
        distance = _convert_sum(params, reduce_sum(totals))
        if distance == distance:
            return distance
        unit = reduce_max(maxima)
        if p == np.inf or unit == 0 or unit == np.inf:
            return unit


@inline_kernel
def _sum_powers(
    kind: int,
    params: DistanceParams,
    points: RawMatrix,
    query: np.ndarray,
    rows: np.ndarray,
    totals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The first pass of the general case. A constant `kind` leaves the loop without branches."""
    row_bytes, item_size = _get_row_bytes(points), 4 if points.is_float32 else 8
    for i in range(start, stop):
        row, sums = rows[np.uintp(i)], broadcast(0.0, LANES)
        next_offset = rows[np.uintp(i + 1)] * row_bytes
        column = np.intp(0)
        while True:
            terms = _compute_differences(kind, params, points, row, query, column)
            sums, column = sums + (terms if params.p == 1 else terms * terms), column + LANES
            if column >= points.n_features:
                break
            prefetch_address(points.data, next_offset + column * item_size)
        totals[np.uintp(i)] = reduce_sum(sums)


@inline_kernel
def compute_distances(
    params: DistanceParams,
    points: RawMatrix,
    queries: RawMatrix,
    query_index: int,
    query: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Set `distances[start:stop]` to those of `points[rows[start:stop]]` from one of `queries`.

    `query` is scratch space for n_features + LANES values, and `rows` has an element past `stop`.
    """
    kind = params.kind
    for column in range(0, points.n_features, LANES):
        if kind == COSINE:
            store_vector(query, column, load_unit_columns(queries, query_index, column))
        else:
            store_vector(query, column, load_columns(queries, query_index, column))
    has_sums = True
    if kind == UNWEIGHTED:
        _sum_powers(np.intp(UNWEIGHTED), params, points, query, rows, distances, start, stop)
    elif kind == COSINE:
        _sum_powers(np.intp(COSINE), params, points, query, rows, distances, start, stop)
    elif kind == WEIGHTED and len(params.column_groups) == 0 and (params.p == 1 or params.p == 2):
        _sum_powers(np.intp(WEIGHTED), params, points, query, rows, distances, start, stop)
    else:
        has_sums = False
    for i in range(start, stop):
        row = rows[np.uintp(i)]
        distance = _convert_sum(params, distances[np.uintp(i)]) if has_sums else np.nan
        if kind == COSINE:
            if (
                points.normalization[row].scale == 0
                or queries.normalization[query_index].scale == 0
            ):
                distance = 1.0  # a row without a direction is orthogonal to all rows
        elif distance != distance:
            distance = _compute_general_distance(params, points, row, query)
        distances[np.uintp(i)] = distance


def compute_row_normalization(
    rows: np.ndarray, is_centered: bool, n_jobs: int | None
) -> np.ndarray:
    """Return the factors that give each row unit length, and zero mean if `is_centered`."""
    normalization = np.empty(len(rows), _NORMALIZATION)

    def normalize_chunk(start: int, stop: int) -> None:
        _normalize_rows(
            RawMatrix.from_array(rows[start:stop], normalization[start:stop]), is_centered
        )

    run_parallel_chunks(normalize_chunk, len(rows), 1 + 2**19 // rows.shape[1], n_jobs)
    return normalization


@jit_kernel(vectorize=False)
def _normalize_rows(matrix: RawMatrix, is_centered: bool) -> None:
    """Fill in `matrix.normalization`."""
    columns = range(0, matrix.n_features, LANES)
    for row in range(len(matrix.normalization)):
        prescale, shift = 1.0, 0.0
        while True:
            if is_centered:
                # Relative to the first value, the mean of a constant row is exactly zero.
                first, totals = (
                    _load_value(matrix, row, np.intp(0)) * prescale,
                    broadcast(0.0, LANES),
                )
                for column in columns:
                    totals = totals + _load_shifted(matrix, row, column, prescale, first)
                shift = first + reduce_sum(totals) / matrix.n_features
            maxima = broadcast(0.0, LANES)
            for column in columns:
                maxima = maximum(
                    maxima, absolute(_load_shifted(matrix, row, column, prescale, shift))
                )
            largest = reduce_max(maxima)
            if prescale != 1 or not 0 < largest < _MIN_SAFE_SUM:
                break
            prescale = 2.0**600  # exact; subnormal values have no finite reciprocal
        scale, totals = 1 / largest, broadcast(0.0, LANES)
        for column in columns:
            values = _load_shifted(matrix, row, column, prescale, shift) * broadcast(scale, LANES)
            totals = totals + values * values
        normalization = matrix.normalization[row]
        normalization.prescale, normalization.shift = prescale, shift
        normalization.scale = scale / math.sqrt(reduce_sum(totals)) if largest else 0.0


@inline_kernel
def _load_shifted(
    matrix: RawMatrix, row: int, column: int, prescale: float, shift: float
) -> np.ndarray:
    is_present = _load_ones(matrix.n_features - column)
    values = load_columns(matrix, row, column) * broadcast(prescale, LANES)
    return values - broadcast(shift, LANES) * is_present
