"""Intrinsics that order or select the lanes of a vector without branching."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

from vicinal._search.simd import llvm
from vicinal._search.simd.intrinsics import Definition, Vector, to_codegen
from vicinal._search.simd.llvm import I8, I32, I64
from vicinal._search.simd.target import REGISTER_BYTES

SORTED_LANES = 16
_COMPRESS_LANES = 8
# Row m lists the set bits of the 8-bit mask m first.
_COMPRESS_TABLE = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable")


@intrinsic
def to_sort_keys(_: TypingContext, scores: Vector) -> Definition:
    """Return non-negative float32 scores as distinct int32 keys, with the lane in the low bits.

    Clearing those bits again gives the bits of a float32 that is at most the score.
    """
    key_type = ir.VectorType(I32, scores.lane_count)

    def emit_keys(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        high_bits = llvm.create_constant(key_type, -key_type.count)
        cleared = builder.and_(builder.bitcast(vector, key_type), high_bits)
        return builder.or_(cleared, key_type(list(range(key_type.count))))

    return Vector(types.int32, scores.lane_count)(scores), to_codegen(emit_keys)


@intrinsic
def to_int32_bits(_: TypingContext, value: types.Type) -> Definition:
    """Return the bits of a float32. They have the order of the values if those are not negative."""
    return types.int32(types.float32), to_codegen(lambda builder, x: builder.bitcast(x, I32))


@intrinsic
def find_next_key(_: TypingContext, keys: Vector, previous: types.Type) -> Definition:
    """Return the lowest non-negative int32 key above `previous`, or at least 2**32 if none is."""

    def emit_search(builder: ir.IRBuilder, vector: ir.Value, previous: ir.Value) -> ir.Value:
        floor = builder.add(previous, I64(1))
        floors = llvm.emit_broadcast(builder, builder.trunc(floor, I32), keys.lane_count)
        name = f"llvm.vector.reduce.umin.{llvm.get_type_suffix(vector.type)}"
        excess = llvm.call_intrinsic(builder, name, I32, builder.sub(vector, floors))
        return builder.add(floor, builder.zext(excess, I64))  # lower keys have wrapped around

    return types.int64(keys, types.int64), to_codegen(emit_search)


def _to_network_lane(rank: int) -> int:
    """Ranks that differ by 1, which a sorting network compares most often, lie in two registers."""
    return rank >> 1 | (rank & 1) * (SORTED_LANES // 2)


def _emit_bitonic_merge(builder: ir.IRBuilder, vector: ir.Value, run_size: int) -> ir.Value:
    """Sort each bitonic run of `run_size` ranks: even runs ascending, odd runs descending."""
    ranks, stride = sorted(range(SORTED_LANES), key=_to_network_lane), run_size // 2
    while stride:
        partners = llvm.shuffle_lanes(
            builder, vector, [_to_network_lane(i ^ stride) for i in ranks]
        )
        smaller = llvm.call_lanewise(builder, "smin", vector, partners)
        larger = llvm.call_lanewise(builder, "smax", vector, partners)
        takes_larger = [bool(rank & stride) != bool(rank & run_size) for rank in ranks]
        sources = [lane + SORTED_LANES * is_taken for lane, is_taken in enumerate(takes_larger)]
        vector, stride = llvm.shuffle_lanes(builder, smaller, sources, larger), stride // 2
    return vector


@intrinsic
def merge_lowest(_: TypingContext, lowest: Vector, values: Vector) -> Definition:
    """Return the lowest SORTED_LANES of `lowest` and `values`, sorted for `get_ranked_lane`.

    Both are non-negative float32, and `values` has twice as many lanes. Of the three values in a
    lane the largest is dropped, so each rank of the result is an upper bound, and usually exact.
    """
    lanes, key_type = range(SORTED_LANES), ir.VectorType(I32, SORTED_LANES)

    def emit_merge(builder: ir.IRBuilder, previous: ir.Value, vector: ir.Value) -> ir.Value:
        halves = lanes, range(SORTED_LANES, 2 * SORTED_LANES)
        floats = previous, *(llvm.shuffle_lanes(builder, vector, half) for half in halves)
        keys, first, second = (builder.bitcast(x, key_type) for x in floats)  # in the same order
        larger = llvm.call_lanewise(builder, "smax", keys, first)
        first = llvm.call_lanewise(builder, "smin", keys, first)
        second = llvm.call_lanewise(builder, "smin", larger, second)
        for exponent in range(1, SORTED_LANES.bit_length()):
            first, second = (_emit_bitonic_merge(builder, x, 2**exponent) for x in (first, second))
        descending = llvm.shuffle_lanes(builder, second, lanes[::-1])
        bitonic = llvm.call_lanewise(builder, "smin", first, descending)
        return builder.bitcast(_emit_bitonic_merge(builder, bitonic, SORTED_LANES), previous.type)

    return lowest(lowest, values), to_codegen(emit_merge)


@intrinsic
def get_ranked_lane(_: TypingContext, lowest: Vector, rank: types.Type) -> Definition:
    """Return the value of a result of `merge_lowest` that `rank` others precede."""

    def emit_extraction(builder: ir.IRBuilder, vector: ir.Value, rank: ir.Value) -> ir.Value:
        half = builder.mul(builder.and_(rank, I64(1)), I64(SORTED_LANES // 2))
        return builder.extract_element(vector, builder.or_(builder.lshr(rank, I64(1)), half))

    return lowest.dtype(lowest, types.int64), to_codegen(emit_extraction)


@intrinsic(prefer_literal=True)
def create_range(_: TypingContext, start: types.Type, lanes: types.Literal) -> Definition:
    """Return the int32 vector `start`, `start + 1`, and so on."""
    lane_count = lanes.literal_value

    def emit_range(builder: ir.IRBuilder, start: ir.Value, _: ir.Value) -> ir.Value:
        starts = llvm.emit_broadcast(builder, start, lane_count)
        return builder.add(starts, starts.type(list(range(lane_count))))

    return Vector(types.int32, lane_count)(types.int32, lanes), to_codegen(emit_range)


@intrinsic
def append_lanes(
    _: TypingContext, array: types.Array, count: types.Type, x: Vector, mask: types.Type
) -> Definition:
    """Store the lanes of `x` whose bits are set in `mask` at `array[count:]`.

    This overwrites up to a whole vector of elements.
    """

    def codegen(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]
    ) -> None:
        data, (count, vector, mask) = (
            llvm.get_data_pointer(context, builder, array, args[0]),
            args[1:],
        )
        constant = cgutils.make_bytearray(_COMPRESS_TABLE.astype(np.uint8).tobytes())
        table = context.insert_unique_const(builder.module, ".compress_table", constant)
        for first in range(0, x.lane_count, _COMPRESS_LANES):
            bits = builder.and_(builder.lshr(mask, I64(first)), I64(255))
            row_offset, row_type = builder.mul(bits, I64(8)), ir.VectorType(I8, _COMPRESS_LANES)
            row = llvm.emit_load(
                builder, builder.bitcast(table, I8.as_pointer()), row_offset, row_type
            )
            indices = builder.zext(row, ir.VectorType(I32, _COMPRESS_LANES))
            lanes = llvm.shuffle_lanes(builder, vector, range(first, first + _COMPRESS_LANES))
            llvm.emit_store(builder, data, count, _emit_permutation(builder, lanes, indices))
            count = builder.add(count, builder.ctpop(bits))

    return types.void(array, types.intp, x, types.int64), codegen


def _emit_permutation(builder: ir.IRBuilder, vector: ir.Value, indices: ir.Value) -> ir.Value:
    if REGISTER_BYTES >= 32:
        bits = builder.bitcast(vector, indices.type)
        permuted = llvm.call_intrinsic(builder, "llvm.x86.avx2.permd", bits.type, bits, indices)
        return builder.bitcast(permuted, vector.type)
    permuted = vector
    for lane in range(vector.type.count):
        value = builder.extract_element(vector, builder.extract_element(indices, I32(lane)))
        permuted = builder.insert_element(permuted, value, I32(lane))
    return permuted


@intrinsic
def get_first_lane(_: TypingContext, x: Vector) -> Definition:
    return x.dtype(x), to_codegen(lambda builder, vector: builder.extract_element(vector, I32(0)))


@intrinsic
def count_predecessor(
    _: TypingContext,
    ranks: Vector,
    distances: Vector,
    rows: Vector,
    distance: types.Type,
    row: types.Type,
) -> Definition:
    """Add 1 to the `ranks` of the lanes that come after (distance, row)."""

    def emit_count(builder: ir.IRBuilder, *args: ir.Value) -> ir.Value:
        counts, distances, rows = args[:3]
        distance, row = (llvm.emit_broadcast(builder, x, ranks.lane_count) for x in args[3:])
        breaks_tie = builder.and_(
            builder.fcmp_ordered("==", distance, distances), builder.icmp_signed("<", row, rows)
        )
        is_after = builder.or_(builder.fcmp_ordered("<", distance, distances), breaks_tie)
        return builder.add(counts, builder.zext(is_after, counts.type))

    return ranks(ranks, distances, rows, distances.dtype, rows.dtype), to_codegen(emit_count)
