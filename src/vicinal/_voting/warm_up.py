"""Compilation of the vote's kernels, which small jobs would only interpret."""

import numpy as np

from vicinal._search import Neighbors
from vicinal._voting.aggregation import ClassAggregates, ValueAggregates, select_class_indices
from vicinal._voting.kernels import MAX_INTERPRETED_ENTRIES
from vicinal._voting.neighbor_batch import NeighborBatch, VoteParams


def compile_vote_kernels() -> None:
    """Run each kernel with each of its signatures."""
    rows = np.zeros((MAX_INTERPRETED_ENTRIES + 1, 1), np.intp)
    found = Neighbors.from_matrices(rows, np.ones(rows.shape))
    batch = NeighborBatch.from_rows(np.arange(len(rows)), found, np.ones(len(rows), bool))
    batch.find_extents(1)
    weights = batch.compute_weights(VoteParams(1))
    weights.average(ValueAggregates(np.zeros(1)))
    for n_classes in 2, 257:  # one for each dtype of the class codes
        select_class_indices(weights.average(ClassAggregates(np.zeros(1), n_classes)))
