"""A vector type for Numba kernels. LLVM splits a vector into the registers that the CPU has.

Each intrinsic receives Numba types, and returns a signature and a function that emits the code.
Offsets count elements of the flattened array. No operation uses fast-math flags, so every machine
rounds alike.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import DTypeLike

from vicinal._search.simd import llvm
from vicinal._search.simd.llvm import I8, I32, I64

type Definition = tuple[Signature, Callable[..., ir.Value]]  # and its code generator
type Emitter = Callable[..., ir.Value]
_CACHE_LINE_BYTES = 64


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an empty array that starts on a cache line, so that no vector load straddles two."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))  # `buffer.ctypes` is slow
    return np.ndarray(shape, dtype, buffer, -address % _CACHE_LINE_BYTES)


def to_codegen(emit: Emitter) -> Emitter:
    return lambda context, builder, _, args: emit(builder, *args)


def _to_array_codegen(emit: Emitter) -> Emitter:
    """Like `to_codegen`, but `emit` receives the first argument, an array, as a pointer."""

    def codegen(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]
    ) -> ir.Value:
        data = llvm.get_data_pointer(context, builder, call.args[0], args[0])
        return emit(builder, data, *args[1:])

    return codegen


# Memory


@intrinsic(prefer_literal=True)
def load_vector(
    _: TypingContext, array: types.Array, offset: types.Type, lanes: types.Literal
) -> Definition:
    vector = Vector(array.dtype, lanes.literal_value)

    def emit_load(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, _: ir.Value) -> ir.Value:
        vector_type = ir.VectorType(data.type.pointee, vector.lane_count)
        return llvm.emit_load(builder, data, offset, vector_type)

    return vector(array, types.intp, lanes), _to_array_codegen(emit_load)


@intrinsic
def store_vector(
    _: TypingContext, array: types.Array, offset: types.Type, vector: Vector
) -> Definition:
    return types.void(array, types.intp, vector), _to_array_codegen(llvm.emit_store)


@intrinsic
def load_doubles(
    _: TypingContext,
    raw_bytes: types.Array,
    is_float32: types.Type,
    offset: types.Type,
    count: types.Type,
) -> Definition:
    """Load min(count, 8) float32 or float64 values as 8 doubles, padded with zeros."""
    doubles = ir.VectorType(ir.DoubleType(), 8)

    def emit_load(
        builder: ir.IRBuilder,
        data: ir.Value,
        is_float32: ir.Value,
        offset: ir.Value,
        count: ir.Value,
    ) -> ir.Value:
        result = cgutils.alloca_once(builder, doubles)

        def emit_branch(element: ir.Type, item_size: int) -> None:
            vector_type, start = ir.VectorType(element, 8), builder.mul(offset, I64(item_size))
            with builder.if_else(builder.icmp_signed(">=", count, I64(8))) as (full, partial):
                with full:
                    values = llvm.emit_load(builder, data, start, vector_type)
                    builder.store(builder.fpext(values, doubles), result)
                with partial:
                    lanes = ir.VectorType(ir.IntType(8 * item_size), 8)
                    counts = llvm.emit_broadcast(builder, builder.trunc(count, lanes.element), 8)
                    mask = builder.icmp_signed("<", lanes(list(range(8))), counts)
                    name = f"llvm.masked.load.{llvm.get_type_suffix(vector_type)}.p0"
                    operands = builder.gep(data, [start]), mask, vector_type(None)
                    values = llvm.call_intrinsic(builder, name, vector_type, *operands)
                    builder.store(builder.fpext(values, doubles), result)

        with builder.if_else(is_float32) as (single_precision, double_precision):
            with single_precision:
                emit_branch(ir.FloatType(), 4)
            with double_precision:
                emit_branch(ir.DoubleType(), 8)
        return builder.load(result)

    call = Vector(types.float64, 8)(raw_bytes, types.boolean, types.intp, types.intp)
    return call, _to_array_codegen(emit_load)


@intrinsic
def prefetch_address(_: TypingContext, array: types.Array, offset: types.Type) -> Definition:
    def emit_prefetch(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> None:
        pointer = builder.bitcast(builder.gep(data, [offset]), I8.as_pointer())
        read_data_into_all_levels = I32(0), I32(3), I32(1)
        llvm.call_intrinsic(
            builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *read_data_into_all_levels
        )

    return types.void(array, types.intp), _to_array_codegen(emit_prefetch)


# Lanewise arithmetic


@intrinsic(prefer_literal=True)
def broadcast(_: TypingContext, value: types.Type, lanes: types.Literal) -> Definition:
    vector = Vector(types.unliteral(value), lanes.literal_value)
    codegen = to_codegen(lambda builder, x, _: llvm.emit_broadcast(builder, x, vector.lane_count))
    return vector(vector.dtype, lanes), codegen


def _define_operator(function: Callable[..., Any], emit: Emitter) -> None:
    """Register an operator of floating-point vectors. Unlike `overload`, this compiles nothing."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: tuple[types.Type, ...], _: Any) -> Any:
            return signature(args[0], *args) if isinstance(args[0], Vector) else None

    lower_builtin(function, Vector, Vector)(to_codegen(emit))


def _define_unary(operation: str) -> Any:
    codegen = to_codegen(lambda builder, x: llvm.call_lanewise(builder, operation, x))
    return intrinsic(lambda _, x: (x(x), codegen))


def _define_binary(emit: Emitter) -> Any:
    """Define a function of two vectors or two scalars. The second is cast to the first's type."""

    def get_definition(_: TypingContext, x: types.Type, y: types.Type) -> Definition:
        x = types.unliteral(x)
        return x(x, x), to_codegen(emit)

    return intrinsic(get_definition)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
absolute = _define_unary("fabs")
round_to_even = _define_unary("rint")
# Kernels use these on scalars too: Numba compiles `min` and `max` anew for each signature.
maximum = _define_binary(llvm.emit_maximum)
minimum = _define_binary(llvm.emit_minimum)
power = _define_binary(lambda builder, x, y: llvm.call_lanewise(builder, "pow", x, y))


@intrinsic
def multiply_add(_: TypingContext, x: Vector, y: Vector, z: Vector) -> Definition:
    """Return x × y + z, fused where the CPU can, so for bounds and not for distances."""
    return x(x, y, z), to_codegen(
        lambda builder, *args: llvm.call_lanewise(builder, "fmuladd", *args)
    )


@intrinsic
def to_float32(_: TypingContext, x: Vector) -> Definition:
    def emit_conversion(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        floats = ir.VectorType(ir.FloatType(), x.lane_count)
        if x.dtype == types.int64:  # scores fit in 32 bits, and AVX2 converts no wider integer
            vector = builder.trunc(vector, ir.VectorType(I32, x.lane_count))
        return (builder.sitofp if isinstance(x.dtype, types.Integer) else builder.fptrunc)(
            vector, floats
        )

    return Vector(types.float32, x.lane_count)(x), to_codegen(emit_conversion)


@intrinsic
def select_less(
    _: TypingContext, x: Vector, y: Vector, if_less: Vector, otherwise: Vector
) -> Definition:
    def emit_select(
        builder: ir.IRBuilder, x: ir.Value, y: ir.Value, *choices: ir.Value
    ) -> ir.Value:
        return builder.select(llvm.emit_comparison(builder, "<", x, y), *choices)

    return if_less(x, y, if_less, otherwise), to_codegen(emit_select)


@intrinsic
def keep_lanes(_: TypingContext, x: Vector, start: types.Type, stop: types.Type) -> Definition:
    """Replace the lanes outside `range(start, stop)` with infinity."""

    def emit_select(builder: ir.IRBuilder, vector: ir.Value, *limits: ir.Value) -> ir.Value:
        start, stop = (llvm.emit_broadcast(builder, limit, x.lane_count) for limit in limits)
        lanes = start.type(list(range(x.lane_count)))
        is_inside = builder.and_(
            builder.icmp_signed("<=", start, lanes), builder.icmp_signed("<", lanes, stop)
        )
        return builder.select(is_inside, vector, llvm.create_constant(vector.type, math.inf))

    return x(x, types.int32, types.int32), to_codegen(emit_select)


@intrinsic
def keep_masked(_: TypingContext, x: Vector, mask: types.Type) -> Definition:
    """Replace the lanes whose bits in `mask` are clear with infinity."""

    def emit_select(builder: ir.IRBuilder, vector: ir.Value, mask: ir.Value) -> ir.Value:
        masks = llvm.emit_broadcast(builder, builder.trunc(mask, I32), x.lane_count)
        bits = builder.and_(masks, masks.type([1 << lane for lane in range(x.lane_count)]))
        is_clear = builder.icmp_unsigned("==", bits, masks.type(None))
        return builder.select(is_clear, llvm.create_constant(vector.type, math.inf), vector)

    return x(x, types.int64), to_codegen(emit_select)


# Reductions and bit masks


@intrinsic
def mask_at_most(_: TypingContext, x: Vector, limit: types.Type) -> Definition:
    """Return an integer whose bit i is set if `x[i] <= limit`."""

    def emit_mask(builder: ir.IRBuilder, vector: ir.Value, limit: ir.Value) -> ir.Value:
        limits = llvm.emit_broadcast(builder, limit, x.lane_count)
        return llvm.emit_bitmask(builder, llvm.emit_comparison(builder, "<=", vector, limits))

    return types.int64(x, x.dtype), to_codegen(emit_mask)


@intrinsic
def count_bits(_: TypingContext, mask: types.Type) -> Definition:
    return types.int64(types.int64), to_codegen(ir.IRBuilder.ctpop)


@intrinsic
def find_lowest_bit(_: TypingContext, mask: types.Type) -> Definition:
    codegen = to_codegen(lambda builder, x: builder.cttz(x, cgutils.true_bit))
    return types.int64(types.int64), codegen


def _define_reduction(combine: Emitter) -> Any:
    """Define a reduction by halves, which fixes the order of operations."""

    def emit_reduction(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        while half := vector.type.count // 2:
            lower = llvm.shuffle_lanes(builder, vector, range(half))
            upper = llvm.shuffle_lanes(builder, vector, range(half, 2 * half))
            vector = combine(builder, lower, upper)
        return builder.extract_element(vector, I32(0))

    return intrinsic(lambda _, x: (x.dtype(x), to_codegen(emit_reduction)))


reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_max = _define_reduction(llvm.emit_maximum)
reduce_min = _define_reduction(llvm.emit_minimum)
