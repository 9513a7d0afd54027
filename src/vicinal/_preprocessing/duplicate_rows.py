"""Duplicate rows, which would leak the target: within a table, and between queries and a model."""

import numpy as np
import polars as pl
from numpy import ndarray

_MIN_ROWS = 50
_MIN_DUPLICATE_FRACTION = 0.15  # real tables often have a tenth, and so will their new rows
_MIN_DUPLICATES_IN_CLASS = 6
_MAX_COMBINATIONS_PER_ROW = 10
_MAX_TARGETS_PER_KEY = 1.1


def find_duplicate_groups(
    inputs: pl.DataFrame, target: pl.Series, is_classification: bool = False
) -> ndarray | None:
    """Return each row's first identical row if the table or a class is oversampled, else None.

    Repeats are no sign of oversampling if the columns have so few values that rows had to repeat,
    or if identical rows often have different targets.
    """
    if len(inputs) < _MIN_ROWS or not inputs.width:
        return None
    keys = inputs.hash_rows()
    is_repeated = keys.is_duplicated().to_numpy()
    if is_repeated.sum() < _MIN_DUPLICATES_IN_CLASS:
        return None
    subsets = [np.ones(len(inputs), bool)] if is_repeated.mean() >= _MIN_DUPLICATE_FRACTION else []
    if is_classification:
        subsets += _find_repetitive_classes(target, is_repeated)
    if not subsets:
        return None

    # The probability of a repeat if the columns were independent.
    row_count = len(inputs)
    log_frequencies = ((pl.len().over(pl.nth(j)) / row_count).log() for j in range(inputs.width))
    probabilities = inputs.select(pl.sum_horizontal(log_frequencies).exp()).to_series().to_numpy()
    repeat_probabilities = 1 - (1 - probabilities) ** row_count

    rows = pl.DataFrame({"key": keys, "target": target})
    for subset in subsets:
        repeated = rows.filter(keys.is_in(keys.filter(subset & is_repeated).implode()))
        has_one_target = repeated.n_unique() <= _MAX_TARGETS_PER_KEY * repeated["key"].n_unique()
        if has_one_target and is_repeated[subset].mean() >= 2 * repeat_probabilities[subset].mean():
            return find_first_occurrences(keys.to_numpy())
    return None


def _find_repetitive_classes(target: pl.Series, is_repeated: ndarray) -> list[ndarray]:
    """Return a row mask for each class that repeats rows much more often than the others do."""
    codes = target.rank("dense").to_numpy().astype(np.intp) - 1
    sizes, repeats = np.bincount(codes), np.bincount(codes, is_repeated)
    other_fractions = (repeats.sum() - repeats) / np.maximum(len(codes) - sizes, 1)
    is_repetitive = (repeats >= _MIN_DUPLICATES_IN_CLASS) & (
        repeats / sizes >= _MIN_DUPLICATE_FRACTION + 2 * other_fractions
    )
    return [codes == code for code in np.flatnonzero(is_repetitive)]


def find_first_copies(inputs: pl.DataFrame) -> ndarray:
    """Return the index of each row's first copy, which may be the row itself.

    If the columns allow so few combinations that rows must repeat, none counts as a copy: their
    frequency is then information.
    """
    keys = inputs.hash_rows()
    if keys.n_unique() < len(inputs) / 2:
        log_combinations = np.log([column.n_unique() for column in inputs]).sum()
        if log_combinations < np.log(_MAX_COMBINATIONS_PER_ROW * len(inputs)):
            return np.arange(len(inputs))
    return find_first_occurrences(keys.to_numpy())


def find_first_occurrences(keys: ndarray) -> ndarray:
    """Return, for each key, the first index at which it occurs."""
    _, first_indices, codes = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[codes]


def hash_rows(matrix: ndarray) -> ndarray:
    """Return a 64-bit hash of each row of a float matrix."""
    return pl.DataFrame(matrix + 0.0, orient="row").hash_rows().to_numpy()  # −0.0 becomes 0.0


def match_training_rows(
    training_points: ndarray,
    query_points: ndarray,
    training_target: ndarray | None = None,
    query_target: ndarray | None = None,
) -> ndarray:
    """Return, for each query, the index of an identical training row, or −1.

    If targets are given, they must be equal too. And if no more queries match than the duplicates
    among the training rows predict, they are new rows that coincide by chance, and none matches.
    """
    has_targets = training_target is not None and query_target is not None
    if training_target is not None and query_target is not None:
        training_points = np.column_stack([training_points, training_target])
        query_points = np.column_stack([query_points, query_target])
    query_keys = hash_rows(query_points)
    keys, first_indices, counts = np.unique(
        hash_rows(training_points), return_index=True, return_counts=True
    )
    indices = keys.searchsorted(query_keys).clip(max=len(keys) - 1)
    is_match = keys[indices] == query_keys

    duplicate_fraction = counts[counts > 1].sum() / len(training_points)
    expected = len(query_keys) * duplicate_fraction
    is_chance = is_match.sum() <= expected + 3 * np.sqrt(expected * (1 - duplicate_fraction))
    is_training_set = is_match.all() and len(query_keys) == len(training_points)
    if has_targets and is_chance and not is_training_set:
        is_match[:] = False
    return np.where(is_match, first_indices[indices], -1)
