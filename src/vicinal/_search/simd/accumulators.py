"""Accumulators: the micro-kernels that add one more word of a row's difference to its score.

An accumulator is passed to a kernel as a value whose type selects the code, so only those in use
are compiled. `p` is the power of the norm that its score bounds.
"""

from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

from vicinal._search.simd import llvm
from vicinal._search.simd.intrinsics import Definition, Vector
from vicinal._search.simd.llvm import I8, I16, I32
from vicinal._search.simd.target import IS_ARM, REGISTER_BYTES

_X86_INTRINSIC = {64: "llvm.x86.avx512.{}.512", 32: "llvm.x86.avx2.{}"}.get(REGISTER_BYTES)
_MAX_FLOAT_POWER = 12  # higher powers would overflow float32


class Operands(NamedTuple):
    """The IR values of one accumulation."""

    total: ir.Value
    row: ir.Value
    query: ir.Value
    p: ir.Value

    def emit_absolute_difference(self, builder: ir.IRBuilder) -> ir.Value:
        return llvm.call_lanewise(builder, "fabs", builder.fsub(self.row, self.query))

    def cast_codes(self, builder: ir.IRBuilder, element: ir.IntType) -> list[ir.Value]:
        """Return the row and the query as vectors of their individual codes."""
        return [llvm.cast_lanes(builder, words, element) for words in (self.row, self.query)]


def _add_adjacent_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    lanes = range(vector.type.count)
    even, odd = (llvm.shuffle_lanes(builder, vector, lanes[first::2]) for first in (0, 1))
    return builder.add(even, odd)


class FloatAbsoluteSum(NamedTuple):
    p: float = 1.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        return builder.fadd(operands.total, operands.emit_absolute_difference(builder))


class FloatSquareSum(NamedTuple):
    p: float = 2.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        difference = builder.fsub(operands.row, operands.query)
        return llvm.call_lanewise(builder, "fmuladd", difference, difference, operands.total)


class FloatMaximum(NamedTuple):
    """The largest difference, which is a lower bound on every p-norm."""

    p: float = 1.0  # the score is the norm itself

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        return llvm.emit_maximum(
            builder, operands.total, operands.emit_absolute_difference(builder)
        )


class FloatPowerSum(NamedTuple):
    """Sums a lower bound on |difference| ** p without calling `pow`.

    The bits of a float32 x, read as an integer, are 2**23 × (127 + log2(x) − e) with 0 <= e <=
    0.0861. So multiply the logarithm by p, subtract more than e, and read the bits as a float.
    """

    p: float

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        floats = operands.total.type
        integers = ir.VectorType(I32, floats.count)
        bits = builder.bitcast(operands.emit_absolute_difference(builder), integers)
        log = builder.fsub(builder.sitofp(bits, floats), llvm.create_constant(floats, 127 * 2**23))
        p = llvm.emit_broadcast(builder, builder.fptrunc(operands.p, floats.element), floats.count)
        bias = llvm.create_constant(floats, (127 - 0.088) * 2**23)
        bits = llvm.emit_maximum(
            builder, llvm.call_lanewise(builder, "fmuladd", log, p, bias), floats(None)
        )
        bits = llvm.emit_minimum(builder, bits, llvm.create_constant(floats, (127 + 100) * 2**23))
        return builder.fadd(operands.total, builder.bitcast(builder.fptosi(bits, integers), floats))


class ByteDot(NamedTuple):
    """A 32-bit lane sums 4 row bytes (unsigned on x86, signed on Arm) × 4 signed query bytes."""

    p: float = 2.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        x86_name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8" if IS_ARM else x86_name
        total = operands.total
        return llvm.call_intrinsic(
            builder, name, total.type, total, *operands.cast_codes(builder, I8)
        )


def _emit_wrapping_dot(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
    row, query = operands.cast_codes(builder, I8)
    name = "llvm.x86.avx2.pmadd.ub.sw"
    return builder.add(
        operands.total, llvm.call_intrinsic(builder, name, operands.total.type, query, row)
    )


class WrappingByteDot(NamedTuple):
    """A 16-bit lane sums 2 signed row bytes × 2 unsigned query bytes, AVX2's fastest product.

    A score that overflows wraps around to a lower value, so it remains a lower bound.
    """

    p: float = 2.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        return _emit_wrapping_dot(builder, operands)


class SegmentedByteDot(NamedTuple):
    """`WrappingByteDot` for wide rows, restarted for each segment of columns.

    The score is the sum of the segments' unsigned 16-bit scores, each shifted right by `shift`.
    """

    p: float
    segment_count: int
    shift: int

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        return _emit_wrapping_dot(builder, operands)


class ShortDot(NamedTuple):
    """A 32-bit lane sums the products of two 16-bit codes."""

    p: float = 2.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        row, query = operands.cast_codes(builder, I16)
        if _X86_INTRINSIC:
            name = _X86_INTRINSIC.format("pmaddw.d" if REGISTER_BYTES == 64 else "pmadd.wd")
            sums = llvm.call_intrinsic(builder, name, operands.total.type, row, query)
        else:
            wide = ir.VectorType(I32, row.type.count)
            products = builder.mul(builder.sext(row, wide), builder.sext(query, wide))
            sums = _add_adjacent_lanes(builder, products)
        return builder.add(operands.total, sums)


class ByteAbsoluteSum(NamedTuple):
    """A 64-bit lane sums the absolute differences of 8 unsigned bytes."""

    p: float = 1.0

    @staticmethod
    def emit_update(builder: ir.IRBuilder, operands: Operands) -> ir.Value:
        codes = operands.cast_codes(builder, I8)
        if _X86_INTRINSIC:
            name = _X86_INTRINSIC.format("psad.bw")
            sums = llvm.call_intrinsic(builder, name, operands.total.type, *codes)
        else:
            larger, smaller = (
                llvm.call_lanewise(builder, name, *codes) for name in ("umax", "umin")
            )
            sums = builder.sub(larger, smaller)
            for bits in (16, 32, 64):
                wider = ir.VectorType(ir.IntType(bits), sums.type.count)
                sums = _add_adjacent_lanes(builder, builder.zext(sums, wider))
        return builder.add(operands.total, sums)


type FloatAccumulator = FloatAbsoluteSum | FloatSquareSum | FloatMaximum | FloatPowerSum
type Accumulator = (
    FloatAccumulator | ByteDot | WrappingByteDot | SegmentedByteDot | ShortDot | ByteAbsoluteSum
)


def select_float_accumulator(p: float) -> FloatAccumulator:
    """Return the float32 accumulator that bounds the p-norm from below."""
    if p > _MAX_FLOAT_POWER:
        return FloatMaximum()
    return FloatAbsoluteSum() if p == 1 else FloatSquareSum() if p == 2 else FloatPowerSum(float(p))


@intrinsic
def accumulate_score(
    _: TypingContext, accumulator: types.NamedTuple, total: Vector, row: Vector, query: Vector
) -> Definition:
    def codegen(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]
    ) -> ir.Value:
        operands = Operands(args[1], args[2], args[3], p=builder.extract_value(args[0], 0))
        return accumulator.instance_class.emit_update(builder, operands)

    return total(accumulator, total, row, query), codegen
