"""Helpers that emit LLVM IR for vector operations."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def call_intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def get_type_suffix(vector_type: ir.VectorType) -> str:
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def call_lanewise(builder: ir.IRBuilder, operation: str, *args: ir.Value) -> ir.Value:
    """Call the generic intrinsic `llvm.<operation>` on vectors of one type."""
    name = f"llvm.{operation}.{get_type_suffix(args[0].type)}"
    return call_intrinsic(builder, name, args[0].type, *args)


def shuffle_lanes(
    builder: ir.IRBuilder, vector: ir.Value, lanes: Iterable[int], other: ir.Value | None = None
) -> ir.Value:
    """Select `lanes` from the concatenation of `vector` and `other`."""
    indices = list(lanes)
    mask = ir.Constant(ir.VectorType(I32, len(indices)), indices)
    return builder.shuffle_vector(vector, vector if other is None else other, mask)


def emit_broadcast(builder: ir.IRBuilder, value: ir.Value, lane_count: int) -> ir.Value:
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, lane_count)(None))


def create_constant(vector_type: ir.VectorType, value: float) -> ir.Constant:
    return vector_type([vector_type.element(value)] * vector_type.count)


def cast_lanes(builder: ir.IRBuilder, vector: ir.Value, element: ir.IntType) -> ir.Value:
    """Reinterpret an integer vector as lanes of type `element`."""
    lane_count = vector.type.count * vector.type.element.width // element.width
    return builder.bitcast(vector, ir.VectorType(element, lane_count))


def emit_comparison(builder: ir.IRBuilder, relation: str, x: ir.Value, y: ir.Value) -> ir.Value:
    is_integer = isinstance(getattr(x.type, "element", x.type), ir.IntType)
    return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(relation, x, y)


def emit_bitmask(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), I64)


def emit_maximum(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Where `x` is NaN, the result is `y`."""
    return builder.select(emit_comparison(builder, ">", x, y), x, y)


def emit_minimum(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Where `x` is NaN, the result is `y`."""
    return builder.select(emit_comparison(builder, "<", x, y), x, y)


def get_data_pointer(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value
) -> ir.Value:
    return builder.extract_value(
        array, context.data_model_manager[array_type].get_field_position("data")
    )


def emit_load(
    builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, vector_type: ir.VectorType
) -> ir.Value:
    pointer = builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())
    return builder.load(pointer, align=1)


def emit_store(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, vector: ir.Value) -> None:
    pointer = builder.bitcast(builder.gep(data, [offset]), vector.type.as_pointer())
    builder.store(vector, pointer, align=1)


@contextmanager
def emit_rolled_loop(builder: ir.IRBuilder, count: ir.Value) -> Iterator[ir.Value]:
    """Loop `count` >= 1 times without unrolling, which would spill the body's registers."""
    entry, body, end = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(count.type)
    yield index
    next_index = builder.add(index, count.type(1))
    index.add_incoming(count.type(0), entry)
    index.add_incoming(next_index, builder.block)
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    metadata = ir.MDValue(builder.module, [], str(len(builder.module.metadata)))
    metadata.operands = metadata, hint  # LLVM requires loop metadata to refer to itself
    branch = builder.cbranch(builder.icmp_signed("<", next_index, count), body, end)
    branch.set_metadata("llvm.loop", metadata)
    builder.position_at_end(end)
