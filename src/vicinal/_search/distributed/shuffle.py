"""Move rows between partitions so that each covers a compact region.

Blocks of randomly ordered rows all have the same bounding box, which would rule out nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import dask
import numpy as np

from vicinal._search.distances.embeddings import LowerBoundEmbedding
from vicinal._search.distributed.blocks import BlockSummary, NumberedRows, draw_sample
from vicinal._utils.dask import Delayed, broadcast_value

_MAX_SHUFFLED_BLOCKS = 16  # shuffling n blocks together takes n * n transfers


@dataclass(frozen=True)
class SplitNode:
    """A k-d tree whose leaves, numbered from 0, receive equal shares of a sample."""

    leaf_count: int
    axis: int = 0
    threshold: float = 0.0
    tie_fraction: float = 0.0  # of the rows at the threshold that go left, to balance duplicates
    children: tuple[SplitNode, SplitNode] | None = None

    @classmethod
    def from_sample(cls, sample: np.ndarray, scales: np.ndarray, leaf_count: int) -> Self:
        """Build the tree from embedded rows, of which there are at least `leaf_count`."""
        if leaf_count == 1:
            return cls(1)
        lower_quartiles, upper_quartiles = np.quantile(sample, [0.25, 0.75], axis=0)
        axis = int(np.argmax((upper_quartiles - lower_quartiles) * scales))
        sample = sample[np.argsort(sample[:, axis])]
        left_leaf_count = leaf_count // 2
        left_size = len(sample) * left_leaf_count // leaf_count
        threshold = sample[left_size, axis]
        is_tied = sample[:, axis] == threshold
        children = (
            cls.from_sample(sample[:left_size], scales, left_leaf_count),
            cls.from_sample(sample[left_size:], scales, leaf_count - left_leaf_count),
        )
        return cls(leaf_count, axis, threshold, is_tied[:left_size].sum() / is_tied.sum(), children)

    def split_rows(self, embedded: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """Return the part of `rows`, which are indices into `embedded`, that each leaf receives."""
        if self.children is None:
            return [rows]
        values = embedded[rows, self.axis]
        is_left = values < self.threshold
        ties = np.flatnonzero(values == self.threshold)
        is_left[ties[: round(self.tie_fraction * len(ties))]] = True
        left, right = self.children
        return left.split_rows(embedded, rows[is_left]) + right.split_rows(embedded, rows[~is_left])


def shuffle_blocks(
    blocks: Sequence[Delayed], summaries: Sequence[BlockSummary], embedding: LowerBoundEmbedding
) -> list[Delayed]:
    """Return as many delayed `NumberedRows` as `blocks`, regrouped by location."""
    shuffled = []
    shared_embedding = broadcast_value(embedding)
    for group in np.array_split(range(len(blocks)), -(-len(blocks) // _MAX_SHUFFLED_BLOCKS)):
        sample = embedding.transform(draw_sample([summaries[i] for i in group]))
        tree = broadcast_value(SplitNode.from_sample(sample, embedding.scales, len(group)))
        split_block = dask.delayed(_split_block, nout=len(group))
        pieces = [split_block(blocks[i], tree, shared_embedding) for i in group]
        shuffled += [dask.delayed(_join_pieces)(*region) for region in zip(*pieces, strict=True)]
    return shuffled


def _split_block(
    block: NumberedRows, tree: SplitNode, embedding: LowerBoundEmbedding
) -> list[NumberedRows]:
    leaves = tree.split_rows(embedding.transform(block.points), np.arange(len(block.points)))
    return [NumberedRows(block.points.take(rows, axis=0), block.numbers[rows]) for rows in leaves]


def _join_pieces(*pieces: NumberedRows) -> NumberedRows:
    """The pieces come in block order, so the row numbers still increase."""
    return NumberedRows(
        np.concatenate([piece.points for piece in pieces]),
        np.concatenate([piece.numbers for piece in pieces]),
    )
