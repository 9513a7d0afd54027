"""A two-dimensional prediction grid as an image, with the training rows drawn over it."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patheffects import withStroke
from scipy import ndimage

from vicinal._utils.formatting import escape_control_characters
from vicinal.plot import _style as style
from vicinal.plot._axis_scale import draw_axes
from vicinal.plot._prediction_grid import PredictionGrid
from vicinal.plot._scatter import ScatterLayer, add_class_legend, add_colorbar, create_colormap

_MAX_LABEL_LENGTH = 14
_CLASS_OPACITY, _VALUE_OPACITY = 0.3, 0.75
_MIN_OUTLINED_RESOLUTION = 21
_LABEL_RESOLUTION, _MAX_LABELS = 120, 40
_MIN_LABELED_DEPTH = 3  # pixels from a label to the edge of its region
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.02, 0.05  # in axis lengths


@dataclass(frozen=True)
class RegionLabel:
    """A class label at (`x`, `y`), in axes coordinates from 0 to 1."""

    x: float
    y: float
    label: str


class SurfacePlot:
    """Draws the parts of a decision surface. `predictions` come from `grid.predict`."""

    def __init__(self, grid: PredictionGrid) -> None:
        self._grid, self._model = grid, grid.model
        self._has_repeated_colors = len(self._model.classes or []) > len(style.COLORS)
        self.scatter = ScatterLayer(self._model.rows, grid.scales)
        self.note = f"{grid.note} {self.scatter.note}".strip()

    def render_image(self, predictions: np.ndarray) -> np.ndarray:
        """Return RGBA pixels, bottom row first."""
        if self._model.classes is None:
            colors, opacity = (
                create_colormap(self._model.targets).to_rgba(predictions),
                _VALUE_OPACITY,
            )
        else:
            colors = to_rgba_array(style.COLORS)[predictions % len(style.COLORS)]
            colors[predictions < 0], opacity = 1, _CLASS_OPACITY  # an outlier label stays white
        pixels = 1 - opacity * (1 - colors)
        if self._has_repeated_colors and min(predictions.shape) >= _MIN_OUTLINED_RESOLUTION:
            pixels[:-1][predictions[:-1] != predictions[1:]] = 1
            pixels[:, :-1][predictions[:, :-1] != predictions[:, 1:]] = 1
        return pixels

    def locate_labels(self, predictions: np.ndarray) -> list[RegionLabel]:
        """If classes share colors, return a label at the innermost point of each class's region."""
        labels: list[RegionLabel] = []
        if not self._model.classes or not self._has_repeated_colors:
            return labels
        zoom = _LABEL_RESOLUTION / np.array(predictions.shape)
        codes = ndimage.zoom(predictions, zoom, order=0, mode="nearest", grid_mode=True)
        present, areas = np.unique(codes[codes >= 0], return_counts=True)
        for code in present[np.argsort(-areas)[:_MAX_LABELS]]:
            depth = ndimage.distance_transform_edt(np.pad(codes == code, 1))[1:-1, 1:-1]
            y, x = (
                np.array(np.unravel_index(depth.argmax(), depth.shape)) + 0.5
            ) / _LABEL_RESOLUTION
            label = escape_control_characters(self._model.classes[code], _MAX_LABEL_LENGTH)
            width = _CHARACTER_WIDTH * len(label)
            x = float(np.clip(x, width / 2, 1 - width / 2))
            overlaps = any(abs(x - o.x) <= width and abs(y - o.y) <= _LINE_HEIGHT for o in labels)
            if depth.max() >= _MIN_LABELED_DEPTH and not overlaps:
                labels.append(RegionLabel(x, y, label))
        return labels

    def draw_image(self, ax: Axes, predictions: np.ndarray) -> None:
        x_scale, y_scale = self._grid.scales
        ax.imshow(
            self.render_image(predictions),
            extent=(x_scale.low, x_scale.high, y_scale.low, y_scale.high),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
        )

    def draw_labels(self, ax: Axes, predictions: np.ndarray) -> None:
        for region in self.locate_labels(predictions):
            ax.text(
                region.x,
                region.y,
                style.escape_text(region.label),
                transform=ax.transAxes,
                ha="center",
                va="center",
                size=style.SMALL_FONT_SIZE,
                weight="bold",
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
                in_layout=False,
            )

    def draw_rows(self, ax: Axes, marker_size: float | None = None) -> None:
        """Draw the training rows, and the axes' limits, ticks and labels."""
        targets = self._model.targets
        if self._model.classes is None:
            self.scatter.draw_values(ax, targets, create_colormap(targets), marker_size)
        else:
            self.scatter.draw_classes(ax, targets, marker_size)
        draw_axes(ax, self._grid.scales)

    def draw_legend(self, ax: Axes) -> None:
        if self._model.classes is None:
            add_colorbar([ax], create_colormap(self._model.targets), self._model.target_name)
        else:
            add_class_legend(ax, self._model.classes, self._model.targets)
