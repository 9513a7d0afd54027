"""The style of all plots. It is applied to each axes, never to Matplotlib's global settings."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Transform, offset_copy
lazy from matplotlib import pyplot  # selects a backend, which callers that pass axes do not need

from vicinal._utils.formatting import escape_control_characters

# The Okabe-Ito palette, which is safe for common color vision deficiencies. Seven colors and
# eight markers give 56 classes a distinct pair.
COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]
MARKERS = "o^sDvPX*"
BLUE, ORANGE, LIGHT_BLUE, RED = COLORS[0], COLORS[1], COLORS[4], COLORS[5]
BLACK, GRAY, LIGHT_GRAY = "#222222", "#666666", "#bbbbbb"
COLORMAP = "viridis"
FIGURE_SIZE = (6.4, 5.0)
SMALL_FONT_SIZE = 8.5
MAX_POINTS = 1500
SUBTITLE_GID = "subtitle"

_CHARACTERS_PER_INCH = 16.5  # at SMALL_FONT_SIZE


def get_color(code: int) -> str:
    return COLORS[code % len(COLORS)]


def get_marker(code: int) -> str:
    return MARKERS[code % len(MARKERS)]


def escape_text(text: object, max_length: int = 40) -> str:
    """Truncate user-supplied `text`, and escape what Matplotlib would parse as mathtext."""
    return escape_control_characters(text, max_length).replace("$", r"\$")


def prepare_axes(ax: Axes | None, figure_size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Apply the style to `ax`, or to the axes of a new figure if `ax` is None."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=figure_size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(LIGHT_GRAY)
    ax.tick_params(color=LIGHT_GRAY, labelcolor=GRAY, labelsize=SMALL_FONT_SIZE)
    return ax


def _estimate_line_length(ax: Axes) -> int:
    return int(ax.bbox.width / ax.figure.dpi * _CHARACTERS_PER_INCH)


def _shift_axes_transform(ax: Axes, points: float) -> Transform:
    return offset_copy(ax.transAxes, ax.get_figure(root=True), y=points, units="points")


def set_title(ax: Axes, title: str, subtitle: str = "", line_length: int | None = None) -> None:
    """Add a title and a subtitle, both already escaped, wrapped to the width of `ax`."""
    line_length = line_length or _estimate_line_length(ax)
    lines = textwrap.wrap(subtitle.strip(), line_length)
    title = textwrap.fill(title, int(line_length * 0.66))
    ax.set_title(
        title, loc="left", fontsize=11, weight="bold", pad=7 + 11 * len(lines), color=BLACK
    )
    if lines:
        ax.text(
            0,
            1,
            "\n".join(lines),
            gid=SUBTITLE_GID,
            transform=_shift_axes_transform(ax, 5),
            va="bottom",
            size=SMALL_FONT_SIZE,
            color=GRAY,
        )


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Add a legend below the axes, where it covers no data."""
    has_rotated_ticks = any(label.get_rotation() for label in ax.get_xticklabels())
    ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=_shift_axes_transform(ax, -72 if has_rotated_ticks else -34),
        ncols=max(1, _estimate_line_length(ax) // (max(map(len, labels)) + 4)),
        frameon=False,
        fontsize=SMALL_FONT_SIZE,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.0,
        labelspacing=0.3,
        borderaxespad=0,
    )


def set_number_ticks(axis: Axis, is_integer: bool = False) -> None:
    """Use a few round ticks, written without an offset or exponent."""

    def format_tick(value: float, _: int) -> str:
        is_large = np.abs(axis.get_view_interval()).max() >= 1e4  # years get no separator
        return f"{round(value, 12):z{',' if is_large else ''}.12g}"

    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=3))
    axis.set_major_formatter(FuncFormatter(format_tick))


def set_log_x_ticks(ax: Axes, low: int, high: int) -> None:
    """Make the x axis logarithmic, with round integer ticks from `low` to `high`."""
    mantissas = [1, 2, 5] if high <= 200 * low else [1, 3]
    ticks = [t for t in np.outer(10 ** np.arange(7), mantissas).ravel() if low <= t <= high]
    ax.set_xscale("log")
    ax.set_xticks(ticks, map(str, ticks))
    ax.xaxis.set_minor_locator(NullLocator())


def sample_rows(row_count: int, max_count: int = MAX_POINTS) -> np.ndarray:
    """Return a reproducible sample of row indices, shuffled so that no rows are always on top."""
    return np.random.default_rng(0).choice(row_count, min(row_count, max_count), replace=False)


def compute_marker_size(point_count: int) -> float:
    """Return a marker area that shrinks as the plot gets denser."""
    return float(np.clip(9000 / max(point_count, 1), 11, 28))


def draw_points(ax: Axes, points: np.ndarray, size: float, **options: Any) -> None:
    """Scatter `points`, of shape (n, 2), with white outlines unless `options` set others."""
    defaults: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": size / 50}
    ax.scatter(points[:, 0], points[:, 1], **defaults | options)
