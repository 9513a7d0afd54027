"""A narrower embedding for wide rows that vary mostly in a few directions, as images do.

An orthogonal projection never lengthens a Euclidean difference. It is computed in integers, so it
adds no rounding error of its own.
"""

import math

import numpy as np

from vicinal._search.dense.generator import RowSubset
from vicinal._search.dense.quantization import ScalarQuantizer
from vicinal._search.dense.statistics import SampleStatistics, sample_row_indices
from vicinal._search.distances.embeddings import LowerBoundEmbedding
from vicinal._search.simd.accumulators import ShortDot
from vicinal._search.simd.target import REGISTER_BYTES
from vicinal._search.simd.tile import GROUP_SIZE, get_tile_height, score_tile
from vicinal._utils.jit import jit_kernel

_SAMPLE_SIZE, _PROBE_COUNT = 2048, 64
_MAX_CODE = 4000
_MAX_INPUT_WIDTH = 50_000
_TILE_HEIGHT = get_tile_height(np.int32)
_OUTPUT_WIDTHS = np.array([16, 32, 48, 64, 96, 128, 192, 256])


def _list_output_widths(input_width: int) -> np.ndarray:
    return _OUTPUT_WIDTHS[input_width // 3 >= _OUTPUT_WIDTHS]


def _compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * a @ b.T


class PCABasis:
    """The principal axes of a sample, from one step of subspace iteration.

    Along the first `widths[i]` axes, `false_positive_counts[i]` sample rows seem no farther from an
    average query than its true nearest neighbor.
    """

    def __init__(self, subset: RowSubset, statistics: SampleStatistics) -> None:
        self.quantizer = ScalarQuantizer(statistics, _MAX_CODE)
        self.widths = _list_output_widths(statistics.width)
        sample = subset.get_points(sample_row_indices(subset.size, _SAMPLE_SIZE))
        codes = self.quantizer.quantize_rows(sample, len(sample), statistics.width).codes
        codes -= codes.mean(axis=0)
        queries, rows = codes[:_PROBE_COUNT], codes[_PROBE_COUNT:]
        subspace = np.linalg.qr(rows.T @ (rows @ rows[: self.widths[-1]].T))[0]
        projected_rows = rows @ subspace
        rotation = np.linalg.eigh(projected_rows.T @ projected_rows)[1][:, ::-1]
        self.axes = (subspace @ rotation).T
        projected_queries, projected_rows = queries @ self.axes.T, projected_rows @ rotation
        nearest = _compute_squared_distances(queries, rows).min(axis=1, keepdims=True)
        lower_bounds = (
            _compute_squared_distances(projected_queries[:, :width], projected_rows[:, :width])
            for width in self.widths
        )
        counts = [np.count_nonzero(bounds <= nearest) for bounds in lower_bounds]
        self.false_positive_counts = np.divide(counts, _PROBE_COUNT)

    @staticmethod
    def estimate_cost(size: int, width: int) -> float:
        """Return the vector instructions for finding the axes and projecting every row."""
        widths = _list_output_widths(width)
        if size < 4 * _SAMPLE_SIZE or not len(widths) or width > _MAX_INPUT_WIDTH:
            return math.inf
        return (size + 16 * _SAMPLE_SIZE) * width * int(widths[-1]) * 2 / REGISTER_BYTES


class ProjectedEmbedding(LowerBoundEmbedding):
    """The integer codes of another embedding, multiplied by `axes` rounded to integers."""

    def __init__(self, quantizer: ScalarQuantizer, axes: np.ndarray) -> None:
        axis_count, input_width = axes.shape
        self._quantizer, self._padded_width = quantizer, input_width + input_width % 2
        self._code_error = math.sqrt(input_width) / 2 + 1  # each code is off by at most 1/2
        # By Cauchy-Schwarz, a product is at most |axis| × _MAX_CODE × sqrt(width), under 2**31.
        axis_length = min(30_000, 2e9 / _MAX_CODE / math.sqrt(input_width) - math.sqrt(input_width))
        padded_count = -(-axis_count // _TILE_HEIGHT) * _TILE_HEIGHT
        integer_axes = np.zeros((padded_count, self._padded_width), np.int16)
        integer_axes[:axis_count, :input_width] = np.rint(axes * axis_length)
        words = integer_axes.view(np.int32).reshape(-1, _TILE_HEIGHT, self._padded_width // 2)
        self._tiles = np.ascontiguousarray(np.pad(words.swapaxes(1, 2), [(0, 0), (1, 0), (0, 0)]))
        # By Gershgorin's theorem, the axes lengthen no difference by more than this factor.
        gain = math.sqrt(np.abs(integer_axes.astype(float) @ integer_axes.T).sum(axis=1).max())
        super().__init__(np.full(axis_count, 1 / (gain * quantizer.distance_scale)))

    def transform(self, rows: np.ndarray) -> np.ndarray:
        group_count = -(-len(rows) // GROUP_SIZE)
        codes = self._quantizer.quantize_rows(
            rows, group_count * GROUP_SIZE, self._padded_width
        ).codes
        words = codes.astype(np.int16).view(np.int32).reshape(group_count, GROUP_SIZE, -1)
        words = words.swapaxes(1, 2).copy()
        products = np.empty((group_count * len(self._tiles), GROUP_SIZE, _TILE_HEIGHT), np.int32)
        limits = np.full((1, GROUP_SIZE), 2**31 - 1, np.int32)
        _multiply_tiles(ShortDot(), self._tiles, words, limits, products)
        by_row = products.reshape(group_count, -1, GROUP_SIZE, _TILE_HEIGHT).swapaxes(1, 2)
        return by_row.reshape(group_count * GROUP_SIZE, -1)[: len(rows), : self.width].astype(float)

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        error = self._code_error + self._quantizer.compute_embedding_error(rows)
        return error / self._quantizer.scale / self.width


@jit_kernel(vectorize=False)
def _multiply_tiles(
    accumulator: ShortDot,
    tiles: np.ndarray,
    words: np.ndarray,
    limits: np.ndarray,
    products: np.ndarray,
) -> None:
    for group in range(len(words)):
        for tile in range(len(tiles)):
            slot = group * len(tiles) + tile
            score_tile(accumulator, tiles, tile, words, group, limits, 0, products, slot)
