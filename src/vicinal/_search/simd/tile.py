"""`score_tile` scores a tile of rows against a group of queries, with all totals in registers."""

from functools import partial, reduce

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from vicinal._search.simd import llvm
from vicinal._search.simd.accumulators import Operands, SegmentedByteDot
from vicinal._search.simd.intrinsics import Definition, Vector
from vicinal._search.simd.llvm import I16, I32, I64
from vicinal._search.simd.target import REGISTER_BYTES, REGISTER_COUNT

GROUP_SIZE = 6  # queries
_TILE_REGISTERS = REGISTER_COUNT // 8  # leaves a quarter of the registers for operands
TILE_LINE_BYTES = REGISTER_BYTES * _TILE_REGISTERS

type Totals = list[list[ir.Value]]  # for each query of the group, the registers of one line


def get_tile_height(word_dtype: DTypeLike) -> int:
    """Return the number of rows in a tile."""
    return TILE_LINE_BYTES // np.dtype(word_dtype).itemsize


class _TileEmitter:
    """Emits `score_tile` for a fixed number of queries."""

    def __init__(
        self,
        context: BaseContext,
        builder: ir.IRBuilder,
        call: Signature,
        args: list[ir.Value],
        query_count: int,
    ) -> None:
        self._builder, self._query_count = builder, query_count
        self._accumulator_class, self._accumulator = call.args[0].instance_class, args[0]
        word_type = call.args[1].dtype
        element = context.get_value_type(word_type)
        self._register_type = ir.VectorType(element, REGISTER_BYTES * 8 // word_type.bitwidth)
        self._height = _TILE_REGISTERS * self._register_type.count

        def get_subarray(position: int) -> tuple[ir.Value, list[ir.Value]]:
            """Return the data of `args[position][args[position + 1]]`, and its shape."""
            array = context.make_array(call.args[position])(context, builder, args[position])
            shape = cgutils.unpack_tuple(builder, array.shape)[1:]
            return builder.gep(array.data, [reduce(builder.mul, shape, args[position + 1])]), shape

        self._lines, _ = get_subarray(1)
        self._words, (self._word_count, _) = get_subarray(3)
        self._query_word_bytes = call.args[3].dtype.bitwidth // 8
        self._limits, _ = get_subarray(5)
        self._scores, _ = get_subarray(7)

    def emit_scoring(self, result: ir.Value) -> None:
        """Emit the code, which stores in `result` whether any score is within its limit."""
        builder = self._builder
        if self._accumulator_class is SegmentedByteDot:
            self._emit_segments(result)
            return
        totals = [self._load_line(self._lines, I64(0))] * self._query_count
        totals = self._accumulate_words(totals, I64(1), I64(0), self._word_count)
        has_hit = self._emit_hit_test(totals)
        builder.store(has_hit, result)
        with builder.if_then(has_hit, likely=False):
            self._store_scores(totals)

    def _emit_segments(self, result: ir.Value) -> None:
        """Sum the segments in `scores`. Partial sums only grow, so stop once none is a hit."""
        builder, end = self._builder, self._builder.append_basic_block()
        segment_count, shift = (builder.extract_value(self._accumulator, i) for i in (1, 2))
        shifts = llvm.emit_broadcast(builder, builder.trunc(shift, I16), self._register_type.count)
        length = builder.udiv(
            builder.trunc(self._word_count, I32), builder.trunc(segment_count, I32)
        )
        length = builder.zext(length, I64)
        self._store_scores([[self._register_type(None)] * _TILE_REGISTERS] * self._query_count)
        with llvm.emit_rolled_loop(builder, segment_count) as segment:
            start = builder.mul(segment, length)
            row_terms = self._load_line(self._lines, start)
            query_terms = [self._load_word(query, start) for query in range(self._query_count)]
            totals = [[builder.add(row, query) for row in row_terms] for query in query_terms]
            first = builder.add(start, I64(1))
            totals = self._accumulate_words(totals, first, first, builder.sub(length, I64(1)))
            for query, line in enumerate(totals):
                for i, previous in enumerate(self._load_line(self._scores, I64(query))):
                    line[i] = builder.add(previous, builder.lshr(line[i], shifts))
            self._store_scores(totals)
            has_hit, next_segment = self._emit_hit_test(totals), builder.append_basic_block()
            builder.store(has_hit, result)
            builder.cbranch(has_hit, next_segment, end)
            builder.position_at_end(next_segment)
        builder.branch(end)
        builder.position_at_end(end)

    def _accumulate_words(
        self, totals: Totals, first_line: ir.Value, first_word: ir.Value, count: ir.Value
    ) -> Totals:
        builder, p = self._builder, self._builder.extract_value(self._accumulator, 0)
        variables = [[cgutils.alloca_once_value(builder, x) for x in line] for line in totals]
        with llvm.emit_rolled_loop(builder, count) as index:
            rows = self._load_line(self._lines, builder.add(first_line, index))
            for query, line in enumerate(variables):
                word = self._load_word(query, builder.add(first_word, index))
                for row, variable in zip(rows, line, strict=True):
                    operands = Operands(builder.load(variable), row, word, p)
                    builder.store(self._accumulator_class.emit_update(builder, operands), variable)
        return [[builder.load(variable) for variable in line] for line in variables]

    def _emit_hit_test(self, totals: Totals) -> ir.Value:
        builder, hits = self._builder, []
        for query, line in enumerate(totals):
            if (
                self._register_type.element == I64
            ):  # scores fit in 32 bits, where AVX2 has a minimum
                line = [llvm.cast_lanes(builder, register, I32) for register in line]
            lowest = reduce(partial(llvm.emit_minimum, builder), line)
            limit = builder.load(builder.gep(self._limits, [I64(query)]))
            limits = llvm.emit_broadcast(builder, limit, self._register_type.count)
            hits.append(
                llvm.emit_comparison(builder, "<=", builder.bitcast(lowest, limits.type), limits)
            )
        return cgutils.is_not_null(builder, llvm.emit_bitmask(builder, reduce(builder.or_, hits)))

    def _load_line(self, data: ir.Value, index: ir.Value) -> list[ir.Value]:
        line = self._builder.gep(data, [self._builder.mul(index, I64(self._height))])
        offsets = range(0, self._height, self._register_type.count)
        return [llvm.emit_load(self._builder, line, I64(i), self._register_type) for i in offsets]

    def _load_word(self, query: int, index: ir.Value) -> ir.Value:
        offset = self._builder.add(self._builder.mul(index, I64(self._query_count)), I64(query))
        word = self._builder.load(self._builder.gep(self._words, [offset]))
        words = llvm.emit_broadcast(self._builder, word, REGISTER_BYTES // self._query_word_bytes)
        return self._builder.bitcast(words, self._register_type)

    def _store_scores(self, totals: Totals) -> None:
        for i, register in enumerate(register for line in totals for register in line):
            llvm.emit_store(self._builder, self._scores, I64(i * register.type.count), register)


@intrinsic
def score_tile(
    _: TypingContext,
    accumulator: types.NamedTuple,
    tiles: types.Array,
    tile: types.Type,
    words: types.Array,
    group: types.Type,
    limits: types.Array,
    limit_group: types.Type,
    scores: types.Array,
    slot: types.Type,
) -> Definition:
    """Return whether any score is within its query's limit, and if so store all in `scores[slot]`.

    `tiles[tile]` is (1 + n_words, height): the rows' initial scores, then one line per word.
    `words[group]` is (n_words, GROUP_SIZE), or (n_words, 1) for a single query. A 16-bit word is
    given twice, as one 32-bit value, which x86 broadcasts without a shuffle.
    `limits[limit_group]` is (GROUP_SIZE,), and `scores[slot]` is (GROUP_SIZE, height).
    With `SegmentedByteDot`, each segment of a tile and of a query starts with an initial score.
    """

    def codegen(
        context: BaseContext, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]
    ) -> ir.Value:
        result = cgutils.alloca_once_value(builder, cgutils.false_bit)
        group_size = builder.extract_value(
            context.make_array(words)(context, builder, args[3]).shape, 2
        )
        with builder.if_else(builder.icmp_signed("==", group_size, I64(1))) as (single, full):
            with single:
                _TileEmitter(context, builder, call, args, 1).emit_scoring(result)
            with full:
                _TileEmitter(context, builder, call, args, GROUP_SIZE).emit_scoring(result)
        return builder.load(result)

    index = types.intp
    call = types.boolean(accumulator, tiles, index, words, index, limits, index, scores, index)
    return call, codegen


@intrinsic
def load_scores(_: TypingContext, scores: types.Array, line: types.Type) -> Definition:
    """Load the scores of one query for one tile: line `slot * GROUP_SIZE + query` of `scores`."""
    vector = Vector(scores.dtype, TILE_LINE_BYTES * 8 // scores.dtype.bitwidth)

    def codegen(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list[ir.Value]
    ) -> ir.Value:
        data = llvm.get_data_pointer(context, builder, scores, args[0])
        offset = builder.mul(args[1], I64(vector.lane_count))
        return llvm.emit_load(builder, data, offset, context.get_value_type(vector))

    return vector(scores, types.intp), codegen
