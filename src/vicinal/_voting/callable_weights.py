"""Votes under a weight function that the user wrote for scikit-learn's matrix of distances."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._utils.csr import build_indptr, compute_entry_ranks, expand_row_indices
from vicinal._voting.kernels import TIE_TOLERANCE, NeighborEntries


def apply_weight_function(
    function: Callable[[ndarray], ArrayLike],
    entries: NeighborEntries,
    uniform_votes: ndarray,
    k: int | None,
) -> ndarray:
    """Return `uniform_votes` multiplied by the weights that `function` gives their distances.

    `function` receives one row per query, with the distance of each of the k slots; a query with
    fewer neighbors repeats its last distance. Tied rows get the mean weight of the slots that
    they fill, so that even a function of rank does not depend on row order.
    """
    voting = np.flatnonzero(uniform_votes)
    if not len(voting):
        return uniform_votes
    queries, distances = expand_row_indices(entries.indptr)[voting], entries.distances[voting]
    starts_query = np.diff(queries, prepend=-1) > 0
    starts_tie = starts_query | (np.diff(distances, prepend=0) > TIE_TOLERANCE * np.abs(distances))
    tie_indices = np.cumsum(starts_tie) - 1
    matrix_rows = np.cumsum(starts_query[starts_tie]) - 1  # of each tie

    slot_counts = np.ones(len(matrix_rows), np.intp)
    if k is not None:
        counts = entries.counts[voting] if len(entries.counts) else None
        row_counts = np.bincount(tie_indices, counts).astype(np.intp)
        rows_before = build_indptr(row_counts)[:-1]
        rows_before -= rows_before[starts_query[starts_tie]][matrix_rows]
        slot_counts = np.minimum(row_counts, k - rows_before).clip(1)

    slot_rows = matrix_rows.repeat(slot_counts)
    slot_distances = distances[starts_tie].repeat(slot_counts)
    widths = np.bincount(slot_rows)
    slot_columns = compute_entry_ranks(widths)
    matrix = slot_distances[np.cumsum(widths) - 1, None].repeat(
        max(int(widths.max()), k or 0), axis=1
    )
    matrix[slot_rows, slot_columns] = slot_distances

    slot_weights = _evaluate_weights(function, matrix)[slot_rows, slot_columns]
    if np.isnan(slot_weights).any():
        raise ValueError("The `weights` function returned NaN. It must return numbers.")
    tie_weights = np.bincount(np.arange(len(slot_counts)).repeat(slot_counts), slot_weights)
    if (np.bincount(matrix_rows, tie_weights) == 0).any():
        raise ValueError(  # scikit-learn's message, which callers may match
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    votes = uniform_votes.copy()
    votes[voting] *= (tie_weights / slot_counts)[tie_indices]
    return votes


def _evaluate_weights(function: Callable[[ndarray], ArrayLike], distances: ndarray) -> ndarray:
    """Call `function`. None means equal weights; infinite weights share their row's whole vote."""
    result = function(distances)
    weights = np.broadcast_to(np.asarray(1 if result is None else result, float), distances.shape)
    is_infinite = np.isposinf(weights)
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
