"""The report's figures, as data URLs. They are SVG, so the reader's fonts render every script."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox

from vicinal import plot
from vicinal._evaluation import Evaluation
from vicinal._inspection.model_summary import select_loss_curves
from vicinal._tabular.base import TableModel
from vicinal.plot import _style as style
from vicinal.plot._evaluation import MAX_COMPACT_CLASSES
from vicinal.plot._model_adapter import adapt_model
from vicinal.plot._prediction_grid import PredictionGrid, find_plottable_columns
from vicinal.plot._surface import RegionLabel, SurfacePlot

_FIGURE_SIZE, _WIDE_FIGURE_SIZE = (4.9, 4.1), (7.5, 7)
_SURFACE_KS = (1, 3, 7, 15, 31, 75)
_MIN_K_RATIO = 4 / 3  # a k nearer than this to the model's own is not offered
_MIN_RESOLUTION, _MAX_RESOLUTION = 24, 120
_MAX_SEARCH_COST = 2e10  # grid points × rows × columns, for one surface
_MAX_GRID_VALUES = 4e5  # grid points × columns
_MAX_VOTES = 2.5e6  # grid points × neighbors


@dataclass(frozen=True)
class Image:
    url: str
    description: str
    is_wide: bool = False


@dataclass(frozen=True)
class SurfaceLayer:
    """The predictions with one `n_neighbors`, which is None for a mixture."""

    n_neighbors: int | None
    is_saved_model: bool
    url: str
    labels: list[RegionLabel]


@dataclass(frozen=True)
class Surface:
    """A transparent `frame` of points and axes, under which one of `layers` is shown."""

    frame: Image
    layers: list[SurfaceLayer]
    aspect_ratio: float
    bounds: Bbox  # of the layers, as fractions of the frame


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's Matplotlib settings, so that the output is reproducible."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "vicinal", "axes.labelsize": 9}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def draw_model_figures(model: TableModel) -> list[Image]:
    height = min(_FIGURE_SIZE[1], 1.2 + 0.3 * len(model.column_weights_))
    images = [_draw_figure(plot.column_weights, model, (_FIGURE_SIZE[0], height))]
    if len(select_loss_curves(model.fitted_)):
        images.append(_draw_figure(plot.score_by_k, model))
    return [*images, _draw_figure(plot.curse_of_dimensionality, model)]


def draw_score_figures(evaluation: Evaluation) -> list[Image]:
    if not evaluation.classes:
        return [
            _draw_figure(draw, evaluation) for draw in (plot.predicted_vs_actual, plot.residuals)
        ]
    size = _FIGURE_SIZE if len(evaluation.classes) <= MAX_COMPACT_CLASSES else _WIDE_FIGURE_SIZE
    images = [_draw_figure(plot.confusion_matrix, evaluation, size)]
    if evaluation.predictions["actual"].n_unique() > 1:
        curves = plot.calibration_curve, plot.roc_curve, plot.precision_recall_curve
        images += [_draw_figure(draw, evaluation) for draw in curves]
    return images


def draw_surface(model: TableModel) -> Surface | None:
    """Return the decision surface of the model and of other k, or None with under two columns."""
    adapter = adapt_model(model)
    if len(find_plottable_columns(adapter)) < 2:
        return None
    grid = PredictionGrid(adapter, [None, None], None, _choose_resolution(model))
    surface = SurfacePlot(grid)

    saved_k = adapter.n_neighbors if len(model.fitted_.members) == 1 else None
    ks = [
        k
        for k in _SURFACE_KS
        if k <= len(adapter.rows)
        and not (saved_k and 1 / _MIN_K_RATIO < k / saved_k < _MIN_K_RATIO)
    ]
    layers = []
    for k in sorted([saved_k, *ks], key=lambda k: k or 0):
        content, predictions = io.BytesIO(), grid.predict(None if k == saved_k else k)
        imsave(content, surface.render_image(predictions), format="png", origin="lower")
        url = _to_data_url("png", content)
        layers.append(SurfaceLayer(k, k == saved_k, url, surface.locate_labels(predictions)))

    width, height = 5.4, 5.0 if len(adapter.classes or []) <= 10 else 6.2
    ax = style.prepare_axes(_create_axes((width, height)))
    surface.draw_rows(ax)
    surface.draw_legend(ax)
    style.set_title(ax, f"Predicted {style.escape_text(adapter.target_name)}", surface.note)
    return Surface(_to_image(ax), layers, width / height, ax.get_position())


def _choose_resolution(model: TableModel) -> int:
    """Return the grid points per axis, which bound the time to predict one surface."""
    column_count = len(model.column_weights_)
    neighbor_count = sum(member.n_neighbors for member in model.fitted_.members)
    point_count = min(
        _MAX_SEARCH_COST / (len(model.rows_) * column_count),
        _MAX_GRID_VALUES / column_count,
        _MAX_VOTES / neighbor_count,
    )
    return int(np.clip(np.sqrt(point_count), _MIN_RESOLUTION, _MAX_RESOLUTION))


def _create_axes(size: tuple[float, float]) -> Axes:
    return Figure(size, layout="constrained").subplots()


def _draw_figure(
    draw: Callable[..., Axes], subject: object, size: tuple[float, float] = _FIGURE_SIZE
) -> Image:
    return _to_image(draw(subject, ax=_create_axes(size)), is_wide=size[0] > _FIGURE_SIZE[0])


def _to_image(ax: Axes, is_wide: bool = False) -> Image:
    content, figure = io.BytesIO(), ax.get_figure(root=True)
    assert figure is not None
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)  # otherwise saving draws everything twice
    figure.savefig(
        content, format="svg", transparent=True, metadata={"Date": None, "Creator": None}
    )
    subtitles = [text.get_text() for text in ax.texts if text.get_gid() == style.SUBTITLE_GID]
    description = " ".join(f"{ax.get_title('left')}. {' '.join(subtitles)}".split())
    return Image(_to_data_url("svg+xml", content), description.replace(r"\$", "$"), is_wide)


def _to_data_url(image_type: str, content: io.BytesIO) -> str:
    return f"data:image/{image_type};base64,{b64encode(content.getvalue()).decode()}"
