"""Plot of one query, its neighbors and the ball that contains them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from narwhals.dependencies import is_pandas_series
from sklearn.base import BaseEstimator

from vicinal._schema.conversion import has_names, to_frame
from vicinal._search import Neighbors
from vicinal._utils.formatting import format_count, format_number
from vicinal.plot import _style as style
from vicinal.plot._axis_scale import AxisScale, draw_axes
from vicinal.plot._feature_selection import ColumnKey
from vicinal.plot._model_adapter import ModelAdapter, adapt_model
from vicinal.plot._prediction_grid import expand_grid, select_scales
from vicinal.plot._scatter import (
    ScatterLayer,
    add_class_legend,
    add_colorbar,
    create_colormap,
    create_legend_handle,
)

_VIEW_TO_BALL_RATIO = 1.9
_RESOLUTION = 161


def neighborhood(
    model: BaseEstimator,
    query: object,
    x: ColumnKey = None,
    y: ColumnKey = None,
    *,
    n_neighbors: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one query, its k neighbors, and the ball through the farthest, in the metric's shape.

    With more than two columns, the ball is sliced at the query's values of the others.

    Parameters
    ----------
    model : classifier or regressor
        A fitted table model or array estimator. A mixture is shown by its primary metric.
    query : dict, dataframe or array-like of shape (n_features,)
        One row.
    x, y : str or int, default=None
        Names or indices of number or date columns. None selects one that predicts the target well.
    n_neighbors : int, default=None
        Replaces the model's own k.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier, plot
    >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 4], [4, 3]], ["a", "a", "a", "b", "b"]
    >>> model = KNeighborsClassifier(3).fit(X, y)
    >>> plot.neighborhood(model, [2, 2.5]).get_title("left")
    "The query's 3 nearest neighbors"
    """
    adapter = adapt_model(model)
    query_row = adapter.convert_query(_to_single_row(query, adapter))
    neighbors = adapter.find_neighbors(query_row, n_neighbors)
    if not len(neighbors.rows):
        raise ValueError("The query has no neighbors, so there is nothing to draw.")
    radius = neighbors.distances.max()
    scales = _center_scales(
        adapter, query_row, select_scales(adapter, [x, y], query_row), neighbors
    )

    ax = style.prepare_axes(ax)
    if radius > 0:
        coordinates = [scale.compute_cell_centers(_RESOLUTION) for scale in scales]
        distances = adapter.compute_distances(
            query_row, expand_grid(query_row, scales, coordinates)
        )
        distances = distances.reshape(_RESOLUTION, _RESOLUTION)
        ax.contourf(*coordinates, distances, levels=[-1, radius], colors=[style.BLACK], alpha=0.07)
        ax.contour(*coordinates, distances, levels=[radius], colors=[style.GRAY], linewidths=1)
    draw_axes(ax, scales)
    ax.set_box_aspect(1)
    _draw_rows(ax, adapter, scales, _locate_query(query_row, scales), neighbors.rows)
    subtitle = f"The ball extends to the farthest of them, at distance {format_number(radius)}."
    if len(adapter.columns) > 2:
        subtitle += " Other rows inside it are farther away in columns not shown, or ineligible."
    title = f"The query's {format_count(len(neighbors.rows), 'nearest neighbor')}"
    style.set_title(ax, title, subtitle)
    return ax


def _to_single_row(query: object, model: ModelAdapter) -> pl.DataFrame:
    if is_pandas_series(query):  # a row of a pandas frame, labeled by column name
        query = query.to_dict()
    elif isinstance(query, Sequence | np.ndarray | pl.Series) and np.ndim(query) == 1:
        query = [list(query)]
    row = to_frame(query)
    if len(row) != 1:
        raise ValueError(f"The query must be one row, not {len(row):,}.")
    if not has_names(query) and row.width == model.rows.width:
        return row.rename(dict(zip(row.columns, model.rows.columns, strict=True)))
    return row


def _locate_query(query: pl.DataFrame, scales: list[AxisScale]) -> np.ndarray:
    center = np.array([scale.to_coordinates(query[scale.name])[0] for scale in scales])
    for scale, coordinate in zip(scales, center, strict=True):
        if scale.levels or not np.isfinite(coordinate):
            raise ValueError(
                f"The query has no number or date in column {scale.name!r}, so the ball cannot "
                "be drawn. Choose another column."
            )
    return center


def _center_scales(
    model: ModelAdapter, query: pl.DataFrame, scales: list[AxisScale], neighbors: Neighbors
) -> list[AxisScale]:
    """Return `scales` centered on the query, and wide enough for the ball and every neighbor."""
    center, radius = _locate_query(query, scales), neighbors.distances.max()
    half_widths = np.array(
        [
            _compute_half_width(model, query, s, c, radius)
            for s, c in zip(scales, center, strict=True)
        ]
    )
    if model.has_common_unit:
        half_widths[:] = half_widths.max()
    points = np.column_stack([s.to_coordinates(model.rows[s.name][neighbors.rows]) for s in scales])
    half_widths = np.maximum(half_widths, 1.1 * np.nan_to_num(abs(points - center)).max(axis=0))
    return [
        replace(scale, low=low, high=high, is_discrete=False)
        for scale, low, high in zip(scales, center - half_widths, center + half_widths, strict=True)
    ]


def _compute_half_width(
    model: ModelAdapter, query: pl.DataFrame, scale: AxisScale, center: float, radius: float
) -> float:
    """Find the extent of the ball along `scale` by a line search, and add a margin."""
    offsets = (scale.high - scale.low) * np.geomspace(1e-6, 1, 300)
    line = expand_grid(query, [scale], [center + np.concatenate([-offsets, offsets])])
    is_inside = (model.compute_distances(query, line) <= radius).reshape(2, -1).any(axis=0)
    half_width = (
        _VIEW_TO_BALL_RATIO * offsets[is_inside].max() if is_inside.any() else offsets[-1] / 4
    )
    # Along a column with almost no weight, the ball extends far beyond the data.
    return min(half_width, max(center - scale.low, scale.high - center))


def _draw_rows(
    ax: Axes,
    model: ModelAdapter,
    scales: list[AxisScale],
    center: np.ndarray,
    neighbors: np.ndarray,
) -> None:
    """Draw the query, its neighbors with a line to each, the other visible rows and a legend."""
    is_visible = np.logical_and(
        *(s.is_visible(s.to_coordinates(model.rows[s.name])) for s in scales)
    )
    others = np.setdiff1d(np.flatnonzero(is_visible), neighbors)
    background = ScatterLayer(model.rows, scales, others[style.sample_rows(len(others))])
    foreground = ScatterLayer(model.rows, scales, neighbors)
    segments = [(center, point) for point in foreground.points]
    ax.add_collection(
        LineCollection(segments, colors=style.GRAY, linewidths=0.6, zorder=1), autolim=False
    )
    size = float(np.clip(900 / len(neighbors), 25, 60))
    shown_targets = model.targets[np.union1d(background.row_indices, neighbors)]
    if model.classes is None:
        colormap = create_colormap(shown_targets)
        background.draw_values(ax, model.targets, colormap, alpha=0.5)
        foreground.draw_values(
            ax, model.targets, colormap, size, edgecolors=style.BLACK, linewidths=0.8
        )
        add_colorbar([ax], colormap, model.target_name)
    else:
        background.draw_classes(ax, model.targets, alpha=0.5)
        foreground.draw_classes(ax, model.targets, size, edgecolors=style.BLACK, linewidths=0.8)
        query_entry = {create_legend_handle("*", style.BLACK): "query"}
        add_class_legend(ax, model.classes, shown_targets, query_entry)
    style.draw_points(ax, center[None], 220, marker="*", color=style.BLACK, linewidths=1, zorder=3)
