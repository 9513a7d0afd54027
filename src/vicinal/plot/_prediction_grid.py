"""Synthetic rows on a grid over one or two columns, and a model's predictions for them."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from vicinal._inspection.values import format_value
from vicinal._prediction.imputation import aggregate_donors
from vicinal._preprocessing import get_geo_points, get_typical_value, is_measured
from vicinal._schema.conversion import to_series
from vicinal.plot import _style as style
from vicinal.plot._axis_scale import AxisScale
from vicinal.plot._feature_selection import ColumnKey, resolve_column_name, select_columns
from vicinal.plot._model_adapter import ModelAdapter

type HeldValues = Mapping[str | int, object] | Literal["typical"] | None

_MAX_DONOR_ROWS = 3000
_MAX_TEXT_DONOR_ROWS = 100  # every prediction tokenizes each distinct text
_MAX_DONORS = 30  # for each grid point
_MAX_LISTED_VALUES = 5
_MAX_MAP_RANK = 3  # a location among this many highest-weight columns is drawn as a map
_OFF_SCREEN = 9  # in axis lengths


def find_plottable_columns(model: ModelAdapter) -> list[str]:
    return [name for name in model.columns if model.roles.get(name) not in ("text", "vector")]


def select_scales(
    model: ModelAdapter, keys: Sequence[ColumnKey], query: pl.DataFrame | None = None
) -> list[AxisScale]:
    """Return a scale for each of `keys`, selecting a column for each None.

    With a `query`, only numbers and dates for which it has a value are selected.
    """
    for latitude, longitude in get_geo_points(model.roles):
        if list(keys) == [None, None] and latitude in model.columns[:_MAX_MAP_RANK]:
            keys = [longitude, latitude]
    candidates = [
        name
        for name in find_plottable_columns(model)
        if query is None
        or (query[name].count() and is_measured(model.rows[name], model.roles.get(name)))
    ]
    names = select_columns(model.rows, keys, candidates, model.targets)
    return [AxisScale.from_column(model.rows[name], model.roles.get(name)) for name in names]


def expand_grid(
    row: pl.DataFrame, scales: Sequence[AxisScale], coordinates: Sequence[np.ndarray]
) -> pl.DataFrame:
    """Repeat `row` at every combination of `coordinates`. The first scale varies fastest."""
    mesh = [axis.ravel() for axis in np.meshgrid(*coordinates)]
    return row[np.zeros(len(mesh[0]), dtype=int)].with_columns(
        *map(AxisScale.to_values, scales, mesh, strict=True)
    )


class PredictionGrid:
    """A grid of `resolution` points along each of one or two columns.

    Columns are correlated, so fixing the others at one value each would make most grid points
    unlike any real row. Those that `hold` does not fix are imputed from the nearby rows instead.
    """

    def __init__(
        self, model: ModelAdapter, keys: Sequence[ColumnKey], hold: HeldValues, resolution: int
    ) -> None:
        if not (hold is None or hold == "typical" or isinstance(hold, Mapping)):
            raise ValueError(f'hold must be "typical" or a dict of values by column, not {hold!r}.')
        self.model, self.scales = model, select_scales(model, keys)
        self.coordinates = [scale.compute_cell_centers(resolution) for scale in self.scales]

        donors = model.rows[style.sample_rows(len(model.rows), _MAX_DONOR_ROWS)]
        plotted = [scale.name for scale in self.scales]
        others = [name for name in model.columns if name not in plotted]
        held = _resolve_held_values(model, donors, others, hold)
        self._rows = expand_grid(donors.head(1).with_columns(held), self.scales, self.coordinates)
        notes = [_describe_held_values(held, hold == "typical")] if held else []
        if imputed := [name for name in others if name not in {column.name for column in held}]:
            texts = [name for name in imputed if model.roles.get(name) == "text"]
            self._impute_columns([name for name in imputed if name not in texts], donors)
            self._impute_columns(texts, donors.head(_MAX_TEXT_DONOR_ROWS))
            notes.append("Other columns take values typical of the rows near each point.")
        self.note = " ".join(notes)

    def predict(self, n_neighbors: int | None = None, weights: str | None = None) -> np.ndarray:
        """Return class codes or numbers, of shape (y points, x points) or (x points,)."""
        predictions = self.model.predict(self._rows, n_neighbors, weights)
        return predictions.reshape([len(axis) for axis in reversed(self.coordinates)])

    def _impute_columns(self, names: list[str], donors: pl.DataFrame) -> None:
        if names:
            weights, roles = self._compute_donor_weights(donors), self.model.roles
            self._rows = self._rows.with_columns(
                aggregate_donors(donors[name], roles.get(name), weights, "mean") for name in names
            )

    def _compute_donor_weights(self, donors: pl.DataFrame) -> csr_array:
        """Return weights of shape (grid points, donors), by distance within the plot.

        The triangular kernel falls to zero at the last donor, so imputed values vary smoothly.
        """
        points = np.column_stack(
            [s.normalize_coordinates(s.to_coordinates(donors[s.name])) for s in self.scales]
        )
        points = np.nan_to_num(points, nan=_OFF_SCREEN).clip(-_OFF_SCREEN, _OFF_SCREEN)
        mesh = np.meshgrid(
            *map(AxisScale.normalize_coordinates, self.scales, self.coordinates, strict=True)
        )
        grid_points = np.stack(mesh, axis=-1).reshape(-1, len(self.scales))
        k = int(np.clip(len(donors) // 5, 1, _MAX_DONORS))
        distances, indices = KDTree(points).query(grid_points, [*range(1, k + 1)])
        weights = 1.001 - distances / np.maximum(distances[:, -1:], 1e-12)
        indptr = np.arange(0, indices.size + 1, k)
        return csr_array((weights.ravel(), indices.ravel(), indptr), (len(indices), len(donors)))


def _resolve_held_values(
    model: ModelAdapter, rows: pl.DataFrame, names: list[str], hold: HeldValues
) -> list[pl.Series]:
    """Return a series of length 1 for each of `names` that `hold` fixes."""
    if isinstance(hold, str):
        return [get_typical_value(rows[name], model.roles.get(name)) for name in names]
    values = {resolve_column_name(rows.columns, key): value for key, value in (hold or {}).items()}
    return [to_series([value], name) for name, value in values.items() if name in names]


def _describe_held_values(held: list[pl.Series], is_typical: bool) -> str:
    if is_typical and len(held) > _MAX_LISTED_VALUES:
        return f"Held constant: {len(held)} columns at their median or most frequent value."
    values = (
        f"{style.escape_text(column.name, 24)} = {style.escape_text(format_value(column[0]))}"
        for column in held
    )
    return f"Held constant: {', '.join(values)}."
