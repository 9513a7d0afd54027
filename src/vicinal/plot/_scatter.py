"""Rows as points, colored by class or by value, and their legends."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from vicinal.plot import _style as style
from vicinal.plot._axis_scale import AxisScale

_MAX_LEGEND_ENTRIES = 30


class ScatterLayer:
    """The visible rows among `row_indices` (by default, a sample) and their coordinates."""

    def __init__(
        self, rows: pl.DataFrame, scales: Sequence[AxisScale], row_indices: np.ndarray | None = None
    ) -> None:
        if row_indices is None:
            row_indices = style.sample_rows(len(rows))
        coordinates = [
            scale.to_coordinates(rows[scale.name][row_indices], jitter_seed)
            for jitter_seed, scale in enumerate(scales)
        ]
        is_visible = np.logical_and.reduce(
            [*map(AxisScale.is_visible, scales, coordinates, strict=True)]
        )
        self.row_indices = row_indices[is_visible]
        self.points = np.column_stack(coordinates)[is_visible]
        self.marker_size = style.compute_marker_size(len(self.row_indices))
        notes = []
        if len(self.row_indices) < len(rows):
            notes.append(f"Showing {len(self.row_indices):,} of {len(rows):,} rows.")
        if any(scale.is_discrete and not scale.levels for scale in scales):
            notes.append("Points are jittered to reduce overlap.")
        self.note = " ".join(notes)

    def draw_classes(
        self, ax: Axes, codes: np.ndarray, size: float | None = None, **options: object
    ) -> None:
        """Draw each row with the color and marker of its class. `codes` covers all rows."""
        codes, size = codes[self.row_indices], size or self.marker_size
        present, counts = np.unique(codes, return_counts=True)
        for code in present[np.argsort(-counts)]:  # minority classes are drawn last, on top
            marker = style.get_marker(code)
            area = size if marker in "osD" else 1.5 * size  # so that all markers look equally big
            color = style.get_color(code)
            style.draw_points(
                ax, self.points[codes == code], area, color=color, marker=marker, **options
            )

    def draw_values(
        self,
        ax: Axes,
        values: np.ndarray,
        colormap: ScalarMappable,
        size: float | None = None,
        **options: object,
    ) -> None:
        """Draw each row with the color of its value. `values` covers all rows."""
        colors = colormap.to_rgba(values[self.row_indices])
        style.draw_points(ax, self.points, size or self.marker_size, color=colors, **options)


def create_legend_handle(marker: str, color: str) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=color, markersize=5.5)


def create_class_handles(classes: Sequence[object], codes: np.ndarray) -> dict[Line2D, str]:
    """Return a legend handle and label for each of the most frequent classes in `codes`."""
    counts = np.bincount(codes)
    entry_count = min(_MAX_LEGEND_ENTRIES, int(np.count_nonzero(counts)))
    max_length = 30 if entry_count <= 8 else 18
    return {
        create_legend_handle(style.get_marker(code), style.get_color(code)): style.escape_text(
            classes[code], max_length
        )
        for code in np.sort(np.argsort(-counts, kind="stable")[:entry_count])
    }


def add_class_legend(
    ax: Axes,
    classes: Sequence[object],
    codes: np.ndarray,
    extra_entries: Mapping[Line2D, str] | None = None,
) -> None:
    entries = {**create_class_handles(classes, codes), **(extra_entries or {})}
    style.add_legend(ax, list(entries), list(entries.values()))


def create_colormap(values: np.ndarray) -> ScalarMappable:
    """Return a color scale over `values`, ignoring the extreme 1% at each end."""
    return ScalarMappable(Normalize(*np.quantile(values, [0.01, 0.99])), style.COLORMAP)


def add_colorbar(axes: Sequence[Axes], colormap: ScalarMappable, label: str) -> None:
    colorbar = axes[0].figure.colorbar(colormap, ax=axes, label=style.escape_text(label), aspect=30)
    colorbar.ax.spines["outline"].set_visible(False)
    style.prepare_axes(colorbar.ax)
    style.set_number_ticks(colorbar.ax.yaxis)
