"""Quantization schemes: how a scan packs codes into vector lanes, and what its scores mean.

A word is the codes of consecutive columns that one lane holds.
"""

import math
from dataclasses import dataclass

import numpy as np

from vicinal._search.dense.quantization import QuantizedRows
from vicinal._search.simd.accumulators import (
    Accumulator,
    ByteAbsoluteSum,
    ByteDot,
    SegmentedByteDot,
    ShortDot,
    WrappingByteDot,
    select_float_accumulator,
)
from vicinal._search.simd.target import HAS_BYTE_DOT, IS_ARM, REGISTER_BYTES

_BYTE_CLIP_MARGIN = 0.15
# Two products of codes from -89 to 90, with the query's shifted to 0..179, never saturate 16 bits.
_MAX_WRAPPING_CODE = 90
_WRAPPING_RADIUS = 180  # half the squared distance of two such codes fits in 16 bits
_MAX_UNSEGMENTED_WIDTH = 96
_SEGMENT_WIDTH = 64
_MAX_SEGMENTED_WIDTH = 8192
_MAX_BYTE_DOT_WIDTH, _MAX_SHORT_DOT_WIDTH = 50_000, 300_000  # wider rows overflow 32-bit scores


@dataclass(frozen=True)
class CodeEncoding:
    """A code is stored as sign × code + shift, the form that the instruction takes."""

    sign: int = 1
    shift: int = 0


@dataclass(frozen=True)
class QuantizationScheme:
    """A scheme whose score is Σ |row code − query code| ** p, minus the row's own error."""

    accumulator: Accumulator
    word_dtype: type[np.number]
    word_count: int  # per row
    codes_per_word: int
    max_code: int | None  # None for float32
    clip_margin: float
    instructions_per_word: float = 1
    row_encoding: CodeEncoding = CodeEncoding()
    query_encoding: CodeEncoding = CodeEncoding()
    max_radius: float | None = None

    @property
    def width(self) -> int:
        """The number of codes in a row, with padding."""
        return self.word_count * self.codes_per_word

    @property
    def row_cost(self) -> float:
        """Vector instructions per row and query."""
        lane_count = REGISTER_BYTES // np.dtype(self.word_dtype).itemsize
        return (self.word_count * self.instructions_per_word + 2) / lane_count

    @property
    def subtracts_row_errors(self) -> bool:
        return self.max_code is not None

    @property
    def score_factor(self) -> float:
        return 1.0

    def compute_row_terms(self, rows: QuantizedRows) -> np.ndarray:
        """Return the rows' initial scores, of shape (n_rows, n_segments)."""
        return (-np.ceil(rows.errors) * self.subtracts_row_errors)[:, None]

    def compute_score_offsets(self, queries: QuantizedRows) -> np.ndarray | float:
        """Return `ScoreMapping.offset` for each query."""
        return 0.0

    def find_unsupported_queries(self, queries: QuantizedRows) -> np.ndarray | None:
        """Return a mask of the queries whose scores would not be lower bounds."""
        return None

    def pack_queries(self, queries: QuantizedRows) -> np.ndarray:
        return self.pack_codes(
            queries.codes.astype(np.int16) if self.max_code else queries.codes, self.query_encoding
        )

    def pack_codes(self, codes: np.ndarray, encoding: CodeEncoding) -> np.ndarray:
        """Return the words of int16 or float32 `codes`."""
        if np.dtype(self.word_dtype).itemsize == self.codes_per_word:
            codes = codes.astype(np.uint8)
        if encoding.sign < 0:
            codes = -codes
        if encoding.shift:
            codes = codes + np.uint8(encoding.shift % 256)
        return codes.view(self.word_dtype)


class DotScheme(QuantizationScheme):
    """The score is floor(|row|² / 2) − row · query: at most (|row − query|² − |query|²) / 2.

    One encoding negates its codes. A shift of the query's codes adds a multiple of the row's sum to
    the product, which the initial score cancels; a shift of the row's codes goes into the offset.
    """

    @property
    def subtracts_row_errors(self) -> bool:
        return False

    @property
    def score_factor(self) -> float:
        return 0.5

    def compute_row_terms(self, rows: QuantizedRows) -> np.ndarray:
        excess = self.row_encoding.sign * self.query_encoding.shift * rows.sums
        return np.floor(rows.square_sums / 2 - excess).astype(np.int64)[:, None]

    def compute_score_offsets(self, queries: QuantizedRows) -> np.ndarray | float:
        if not self.row_encoding.shift:
            return queries.square_sums
        return queries.square_sums + 2 * self.row_encoding.shift * queries.sums


def _repeat_words(words: np.ndarray) -> np.ndarray:
    """Return each 16-bit word twice in one 32-bit value."""
    return words.view(np.uint16) * np.uint32(0x10001)


class WrappingDotScheme(DotScheme):
    """A `DotScheme` modulo 2**16. Scores are at least −|query|² / 2 − 1, which must not wrap."""

    def find_unsupported_queries(self, queries: QuantizedRows) -> np.ndarray | None:
        return queries.square_sums > 2**16 - 4

    def pack_queries(self, queries: QuantizedRows) -> np.ndarray:
        return _repeat_words(super().pack_queries(queries))


@dataclass(frozen=True)
class SegmentedDotScheme(DotScheme):
    """Each segment of columns scores ceil(|row|² / 2) + ceil(|query|² / 2) − row · query.

    That is at least 0 and at most |row − query|² / 2 + 1. Taking it modulo 2**16 and shifting it
    right only lower it, so the sum over the segments is a lower bound as well.
    """

    accumulator: SegmentedByteDot

    @property
    def score_factor(self) -> float:
        return 0.5 / 2**self.accumulator.shift

    def _split_segments(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(len(array), self.accumulator.segment_count, -1)

    def _compute_half_squares(self, codes: np.ndarray) -> np.ndarray:
        segments = self._split_segments(codes)  # float32 is exact: the sums stay below 2**24
        return (np.einsum("ijk,ijk->ij", segments, segments).astype(np.int32) + 1) >> 1

    def compute_row_terms(self, rows: QuantizedRows) -> np.ndarray:
        sums = np.einsum("ijk->ij", self._split_segments(rows.codes)).astype(np.int32)
        return self._compute_half_squares(rows.codes) + self.query_encoding.shift * sums

    def compute_score_offsets(self, queries: QuantizedRows) -> np.ndarray | float:
        return -2.0 * self.accumulator.segment_count

    def pack_queries(self, queries: QuantizedRows) -> np.ndarray:
        terms = self._compute_half_squares(queries.codes).astype(np.int16)[:, :, None]
        words = self._split_segments(super().pack_queries(queries))
        return _repeat_words(np.concatenate([terms, words], axis=2).reshape(len(words), -1))


def create_short_dot_scheme(width: int) -> QuantizationScheme:
    max_code = min(30_000, math.isqrt(1_400_000_000 // width))  # 1.5 width max_code² < 2**31
    negated = CodeEncoding(sign=-1)
    return DotScheme(
        ShortDot(), np.int32, -(-width // 2), 2, max_code, max_code / 2000, query_encoding=negated
    )


def create_byte_dot_scheme(width: int) -> QuantizationScheme:
    """For CPUs with a 4-byte dot product. The shift fits -127..128 in the instruction's byte."""
    shifted, negated = CodeEncoding(shift=-1 if IS_ARM else 127), CodeEncoding(sign=-1)
    return DotScheme(
        ByteDot(), np.int32, -(-width // 4), 4, 128, _BYTE_CLIP_MARGIN, 1, shifted, negated
    )


def create_wrapping_dot_scheme(width: int) -> QuantizationScheme:
    """For AVX2, which can only sum byte products in 16 bits."""
    scheme_class: type[QuantizationScheme] = WrappingDotScheme
    accumulator: Accumulator = WrappingByteDot()
    word_count, instructions, segment_count = -(-width // 2), 1.0, 1
    if width > _MAX_UNSEGMENTED_WIDTH:
        segment_count = -(-width // _SEGMENT_WIDTH)
        shift = 1 + (segment_count - 1).bit_length()  # the sum fits in a signed 16-bit lane
        scheme_class, accumulator = SegmentedDotScheme, SegmentedByteDot(2.0, segment_count, shift)
        word_count, instructions = -(-word_count // segment_count) * segment_count, 1.2
    return scheme_class(
        accumulator,
        np.int16,
        word_count,
        codes_per_word=2,
        max_code=_MAX_WRAPPING_CODE,
        clip_margin=_BYTE_CLIP_MARGIN,
        instructions_per_word=instructions,
        row_encoding=CodeEncoding(sign=-1),
        query_encoding=CodeEncoding(shift=_MAX_WRAPPING_CODE - 1),
        max_radius=_WRAPPING_RADIUS * math.sqrt(segment_count),
    )


def list_schemes(p: float, width: int) -> list[QuantizationScheme]:
    """Return the schemes for the p-norm, from the fastest to float32, which suits any data."""
    schemes = []
    if p == 1:
        unsigned, word_count = CodeEncoding(shift=127), -(-width // 8)
        schemes.append(
            QuantizationScheme(
                ByteAbsoluteSum(),
                np.int64,
                word_count,
                8,
                128,
                _BYTE_CLIP_MARGIN,
                1.2,
                unsigned,
                unsigned,
            )
        )
    elif p == 2:
        if HAS_BYTE_DOT and width <= _MAX_BYTE_DOT_WIDTH:
            schemes.append(create_byte_dot_scheme(width))
        elif REGISTER_BYTES == 32 and width <= _MAX_SEGMENTED_WIDTH:
            schemes.append(create_wrapping_dot_scheme(width))
        if width <= _MAX_SHORT_DOT_WIDTH:
            schemes.append(create_short_dot_scheme(width))
    instructions = 1.5 if p in (1, 2, np.inf) else 5
    accumulator = select_float_accumulator(p)
    return [*schemes, QuantizationScheme(accumulator, np.float32, width, 1, None, 1, instructions)]
