"""Selection of the columns to plot."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from vicinal._preprocessing import is_measured
from vicinal._schema.column_matching import require_columns
from vicinal.plot._axis_scale import AxisScale
from vicinal.plot._style import sample_rows

type ColumnKey = str | int | None  # a name, an index, or None to select automatically

_MAX_CANDIDATES = 20
_SAMPLE_SIZE = 600
_NEIGHBOR_COUNT = 5


def resolve_column_name(names: Sequence[str], key: str | int) -> str:
    """Return the name of the column that `key` names or indexes."""
    if isinstance(key, str):
        require_columns(names, [key])
        return key
    if not isinstance(key, Integral) or not -len(names) <= key < len(names):
        raise ValueError(f"There is no column {key!r}: indices run from 0 to {len(names) - 1}.")
    return names[key]


def select_columns(
    rows: pl.DataFrame,
    keys: Sequence[ColumnKey],
    candidates: Sequence[str] | None = None,
    targets: np.ndarray | None = None,
) -> list[str]:
    """Resolve `keys` to column names, and replace each None with the best of `candidates`.

    This is greedy forward selection by the k-NN error on `targets` (integers are class codes).
    Columns with few distinct values make uninformative plots, so their error is penalized.
    """
    names = [None if key is None else resolve_column_name(rows.columns, key) for key in keys]
    given = [name for name in names if name is not None]
    remaining = [
        name
        for name in candidates or rows.columns
        if name not in given and not rows[name].dtype.is_nested()
    ]
    if len(set(given)) < len(given) or len(given) + len(remaining) < len(names):
        raise ValueError(f"This plot needs {len(names)} different columns.")
    sample_indices = sample_rows(len(rows), _SAMPLE_SIZE)
    sample = rows[sample_indices]
    selected: list[str] = []

    @cache
    def compute_coordinates(name: str) -> np.ndarray:
        scale = AxisScale.from_column(sample[name])
        return scale.normalize_coordinates(scale.to_coordinates(sample[name]))

    def compute_cost(name: str) -> float:
        unique_count = sample[name].drop_nulls().n_unique()
        if unique_count < 2:
            return np.inf
        is_continuous = unique_count >= 8 and is_measured(sample[name])
        penalty = 1 if is_continuous else 2 if unique_count == 2 else 1.2
        if targets is None or len(sample) <= 2 * _NEIGHBOR_COUNT:
            return penalty
        points = np.column_stack([*map(compute_coordinates, [*given, *selected, name])])
        return penalty * _compute_neighbor_error(points, targets[sample_indices])

    for _ in range(len(names) - len(given)):
        selected.append(min(remaining[:_MAX_CANDIDATES], key=compute_cost))
        remaining.remove(selected[-1])
    if not given:
        return sorted(selected, key=rows.columns.index)
    return [selected.pop(0) if name is None else name for name in names]


def _compute_neighbor_error(points: np.ndarray, targets: np.ndarray) -> float:
    """Return the mean absolute, or class-balanced 0-1, difference between neighbors' targets."""
    points = np.nan_to_num(points, nan=0.5).clip(0, 1)
    points += np.random.default_rng(0).normal(0, 1e-6, points.shape)  # each is its own nearest
    neighbors = KDTree(points).query(points, _NEIGHBOR_COUNT + 1)[1][:, 1:]
    differences = np.abs(targets[neighbors] - targets[:, None])
    if targets.dtype.kind == "f":
        return float(differences.mean())
    class_weights = 1 / np.bincount(targets)[targets]
    return float(np.average((differences > 0).mean(axis=1), weights=class_weights))
