"""Detection of repeated subjects: columns that identify an entity with several rows.

If all rows of a subject have one target, a row's nearest neighbors are the subject's other rows,
and a score on randomly held-out rows says nothing about new subjects.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from vicinal._preprocessing import name_hints
from vicinal._preprocessing.roles import Role, drop_missing, get_columns_with_role

_MIN_SUBJECTS = 20
_MIN_NAMED_SUBJECTS = 10
_MAX_UNIQUE_FRACTION = 0.85
_MIN_EXPECTED_CHANGES = 10
_MAX_CHANGE_RATIO = 0.05  # of the changes expected by chance; allows for a few label errors


def find_repeated_ids(rows: pl.DataFrame, roles: Mapping[str, Role]) -> list[str]:
    """Return the columns, such as patient_id, that are named like an ID and have many repeats."""
    names = filter(name_hints.is_subject_name, get_columns_with_role(roles, "id", "category"))
    return [name for name in names if _has_repeated_levels(rows[name], _MIN_SUBJECTS)]


def find_subject_column(
    rows: pl.DataFrame, target: pl.Series, candidates: Iterable[str]
) -> str | None:
    """Return the candidate with many repeated levels that each have one target, if any."""
    # Of several, prefer a subject's name to its integer attributes.
    ordered = sorted(
        candidates,
        key=lambda name: (not name_hints.is_subject_name(name), rows[name].dtype.is_numeric()),
    )
    target_codes = target.rank("dense").alias("target")
    return next((name for name in ordered if _is_subject(rows[name], target_codes)), None)


def _has_repeated_levels(column: pl.Series, min_count: int) -> bool:
    return min_count <= column.n_unique() < _MAX_UNIQUE_FRACTION * column.count()


def _is_subject(column: pl.Series, target_codes: pl.Series) -> bool:
    is_named = name_hints.is_subject_name(column.name)
    is_quantity = column.dtype.is_numeric() and not is_named
    if is_quantity and (
        name_hints.is_quantity_name(column.name) or (drop_missing(column) % 1 != 0).any()
    ):
        return False
    if not _has_repeated_levels(column, _MIN_NAMED_SUBJECTS if is_named else _MIN_SUBJECTS):
        return False

    pairs = pl.DataFrame({"level": column, "target": target_codes}).drop_nulls()
    level_count = pairs["level"].n_unique()
    frequencies = pairs["target"].value_counts(normalize=True)["proportion"].to_numpy()
    # If the column were unrelated to the target, this many rows would differ from the previous
    # row of their level.
    expected_changes = (len(pairs) - level_count) * (1 - np.sum(frequencies**2))
    counts = pairs.group_by("level", "target").len().group_by("level").agg(pl.col("len").max())
    minority_count = len(pairs) - int(counts["len"].sum())
    if minority_count > _MAX_CHANGE_RATIO * expected_changes:
        return False
    if is_named:
        return True
    return expected_changes >= _MIN_EXPECTED_CHANGES and not (is_quantity and _is_smooth(pairs))


def _is_smooth(pairs: pl.DataFrame) -> bool:
    """Return whether adjacent levels have similar targets, as the values of a measurement do."""
    by_level = pairs.group_by("level").agg(pl.col("target").median()).sort("level")
    targets = by_level["target"].to_numpy()
    shuffled = np.random.default_rng(0).permutation(targets)
    return bool(np.abs(np.diff(targets)).sum() < 0.5 * np.abs(np.diff(shuffled)).sum())
