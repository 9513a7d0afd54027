"""The mapping between a column's values and coordinates on a plot axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl
from matplotlib import dates
from matplotlib.axes import Axes

from vicinal._preprocessing import Role, is_measured
from vicinal._schema.conversion import find_mode
from vicinal.plot._style import escape_text, set_number_ticks

_MAX_LEVELS = 12
_MAX_DISCRETE_RANGE = 20
_MAX_UNROTATED_CHARACTERS = 48
_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class AxisScale:
    """Maps the values of column `name` to coordinates, of which `low` to `high` are visible.

    A number is its own coordinate, a date counts days, and `levels` are at 0, 1, 2, ...
    """

    name: str
    dtype: pl.DataType
    low: float = 0
    high: float = 1
    levels: Sequence[object] = ()
    is_discrete: bool = False  # so few distinct values that points need jitter

    @classmethod
    def from_column(cls, column: pl.Series, role: Role | None = None) -> Self:
        """Fit the scale to the most frequent levels of `column`, or to its range less outliers."""
        if column.dtype.is_nested():
            raise ValueError(f"Column {column.name!r} holds vectors, so it cannot be an axis.")
        levels: Sequence[object] = ()
        if isinstance(role, list):
            levels = role
        elif not is_measured(column, role):
            levels = find_mode(column).head(_MAX_LEVELS).sort().to_list()
        if levels:
            return cls(column.name, column.dtype, -0.5, len(levels) - 0.5, levels, True)

        scale = cls(column.name, column.dtype)
        known = scale.to_coordinates(column)
        known = known[np.isfinite(known)]
        if len(known) == 0:
            raise ValueError(f"Column {column.name!r} is empty, so there is nothing to draw.")
        inner_low, inner_high = np.quantile(known, [0.005, 0.995])
        tolerance = (inner_high - inner_low) / 4 or np.inf
        low, high = (
            max(known.min(), inner_low - tolerance),
            min(known.max(), inner_high + tolerance),
        )
        is_discrete = high - low <= _MAX_DISCRETE_RANGE and len(known) > 100
        is_discrete = bool(is_discrete and not (known % 1).any())
        margin = max((high - low) * 0.04, 0.5 * is_discrete) or 0.5
        return replace(scale, low=low - margin, high=high + margin, is_discrete=is_discrete)

    def to_coordinates(self, column: pl.Series, jitter_seed: int | None = None) -> np.ndarray:
        """Return each value's coordinate, or NaN. `jitter_seed` spreads out discrete values."""
        if self.levels:
            levels = pl.Series(self.levels, strict=False).cast(column.dtype, strict=False)
            codes = {level: code for code, level in enumerate(levels) if level is not None}
            coordinates = np.array([codes.get(value, np.nan) for value in column], dtype=float)
        elif self.dtype.is_temporal():
            coordinates = column.dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_PER_DAY
        else:
            coordinates = column.cast(pl.Float64).to_numpy()
        if jitter_seed is None or not self.is_discrete:
            return coordinates
        return coordinates + np.random.default_rng(jitter_seed).uniform(-0.35, 0.35, len(column))

    def to_values(self, coordinates: np.ndarray) -> pl.Series:
        """Return the column whose values have `coordinates`."""
        if self.levels:
            levels = pl.Series(self.name, self.levels, strict=False)
            return levels.gather(np.rint(coordinates).astype(int))
        if self.dtype.is_temporal():
            microseconds = (coordinates * _MICROSECONDS_PER_DAY).astype(np.int64)
            return pl.Series(self.name, microseconds).cast(pl.Datetime("us")).cast(self.dtype)
        return pl.Series(self.name, coordinates)

    def compute_cell_centers(self, resolution: int) -> np.ndarray:
        """Divide the axis into `resolution` cells, or one per level, and return their centers."""
        count = len(self.levels) or resolution
        return self.low + (np.arange(count) + 0.5) * (self.high - self.low) / count

    def normalize_coordinates(self, coordinates: np.ndarray) -> np.ndarray:
        """Map `low` to 0 and `high` to 1."""
        return (coordinates - self.low) / (self.high - self.low)

    def is_visible(self, coordinates: np.ndarray) -> np.ndarray:
        return (self.low <= coordinates) & (coordinates <= self.high)

    def draw_axis(self, ax: Axes, direction: Literal["x", "y"]) -> None:
        """Set the limits, label and ticks of one axis of `ax`."""
        axis = ax.xaxis if direction == "x" else ax.yaxis
        ax.set(**{f"{direction}lim": (self.low, self.high)})
        axis.set_label_text(escape_text(self.name))
        if self.levels:
            labels = [escape_text(level, 14) for level in self.levels]
            axis.set_ticks(range(len(labels)), labels)
            if direction == "x" and len(labels) * max(map(len, labels)) > _MAX_UNROTATED_CHARACTERS:
                for label in axis.get_ticklabels():
                    label.set(rotation=35, ha="right", rotation_mode="anchor")
        elif self.dtype.is_temporal():
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        else:
            set_number_ticks(axis, self.dtype.is_integer())


def draw_axes(ax: Axes, scales: Sequence[AxisScale]) -> None:
    """Draw the x axis and the y axis from two scales."""
    scales[0].draw_axis(ax, "x")
    scales[1].draw_axis(ax, "y")
