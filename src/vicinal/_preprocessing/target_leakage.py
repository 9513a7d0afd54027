"""Detection of columns that determine the target on their own."""

from collections.abc import Sequence

import numpy as np

from vicinal._preprocessing.training_set import TrainingSet
from vicinal._utils.formatting import format_names

_MIN_ROWS = 50
_MAX_SAMPLE_ROWS = 2000
_MIN_MINORITY_ROWS = 10
_MIN_CORRELATION = 0.97


def detect_target_leakage(training_set: TrainingSet) -> list[str]:
    """Return the columns whose Chatterjee correlation with the target exceeds 0.97.

    That correlation compares how much the target changes between adjacent rows when they are
    sorted by the column with how much it does in random order.
    """
    encoder = training_set.encoder
    rows = np.random.default_rng(0).permutation(training_set.row_count)[:_MAX_SAMPLE_ROWS]
    _, codes, counts = np.unique(training_set.target[rows], return_inverse=True, return_counts=True)
    is_too_small = len(rows) < _MIN_ROWS or len(rows) - counts.max() < _MIN_MINORITY_ROWS
    if is_too_small or len(encoder.columns) == 1:
        return []
    orders = np.argsort(training_set.features[rows].T, axis=1, kind="stable")
    if training_set.is_classification:
        changes = (np.diff(codes[orders]) != 0).sum(axis=1) - (len(counts) - 1)
        expected_changes = len(rows) * (1 - np.sum((counts / len(rows)) ** 2))
    else:
        ranks = (counts.cumsum() - counts / 2)[codes]
        changes = np.abs(np.diff(ranks[orders])).sum(axis=1) - np.ptp(ranks)
        expected_changes = np.abs(np.diff(ranks)).sum()
    is_leaking = changes < (1 - _MIN_CORRELATION) * expected_changes
    return [encoder.columns[index] for index in np.unique(encoder.column_indices[is_leaking])]


def describe_target_leakage(columns: Sequence[str], target_name: str) -> str:
    """Return the warning for the result of `detect_target_leakage`."""
    return (
        f"{format_names(columns)} alone almost determines {target_name!r}, which suggests target "
        "leakage. If it is not known at prediction time, give it the role 'ignore'."
    )
