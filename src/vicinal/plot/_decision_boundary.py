"""Plots of a model's predictions as one or two columns vary."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
lazy from matplotlib import pyplot

from vicinal.plot import _style as style
from vicinal.plot._feature_selection import ColumnKey
from vicinal.plot._model_adapter import ModelAdapter, adapt_model
from vicinal.plot._prediction_grid import HeldValues, PredictionGrid
from vicinal.plot._scatter import ScatterLayer, add_colorbar, create_class_handles, create_colormap
from vicinal.plot._surface import SurfacePlot

_DEFAULT_KS = (1, 5, 25)
_CURVE_RESOLUTION = 400
_LEGEND_CHARACTERS_PER_PANEL = 45


def decision_surface(
    model: BaseEstimator,
    x: ColumnKey = None,
    y: ColumnKey = None,
    *,
    n_neighbors: int | None = None,
    weights: str | None = None,
    hold: HeldValues = None,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Color the plane of two columns by the prediction, and draw the training rows over it.

    Parameters
    ----------
    model : classifier or regressor
        A fitted table model or array estimator. Its neighbor filter is not applied.
    x, y : str or int, default=None
        Column names or indices. None selects a column that predicts the target well.
    n_neighbors : int, default=None
        Replaces the model's own k. A mixture then predicts by its primary metric alone.
    weights : str, default=None
        Replaces the model's own weight function, in the same way.
    hold : dict or "typical", default=None
        Fixed values for other columns, such as ``{"island": "Dream"}``. "typical" fixes all at
        their median or mode. The others take values typical of the rows near each point.
    resolution : int, default=200
        The number of predictions along each axis.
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
    >>> plot.decision_surface(model, resolution=20).get_title("left")
    'Predicted class, k = 3, uniform weights'
    """
    adapter = adapt_model(model)
    grid = PredictionGrid(adapter, [x, y], hold, resolution)
    surface, predictions = SurfacePlot(grid), grid.predict(n_neighbors, weights)
    ax = style.prepare_axes(ax)
    surface.draw_image(ax, predictions)
    surface.draw_labels(ax, predictions)
    surface.draw_rows(ax)
    surface.draw_legend(ax)
    target, vote = (
        style.escape_text(adapter.target_name),
        adapter.describe_vote(n_neighbors, weights),
    )
    style.set_title(ax, f"Predicted {target}, {vote}", surface.note)
    return ax


def decision_surfaces(
    model: BaseEstimator,
    x: ColumnKey = None,
    y: ColumnKey = None,
    *,
    n_neighbors: Sequence[int] | None = None,
    weights: Sequence[str] = ("uniform", "distance"),
    hold: HeldValues = None,
    resolution: int = 120,
    ax: np.ndarray | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Plot a decision surface for each combination of k and weight function.

    Parameters
    ----------
    model : classifier or regressor
        A fitted table model or array estimator. A mixture predicts by its primary metric alone.
    x, y : str or int, default=None
        Column names or indices. None selects a column that predicts the target well.
    n_neighbors : sequence of int, default=None
        The k of each column of panels. None means 1, 5 and 25.
    weights : sequence of str, default=("uniform", "distance")
        The weight function of each row of panels.
    hold : dict or "typical", default=None
        Fixed values for other columns, as in `decision_surface`.
    resolution : int, default=120
        The number of predictions along each axis.
    ax : array-like of matplotlib.axes.Axes, default=None
        One axes for each panel. None creates a figure.

    Returns
    -------
    ndarray of shape (len(weights), len(n_neighbors))
        The axes of the panels.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier, plot
    >>> X, y = [[0, 0], [1, 2], [2, 1], [3, 4], [4, 3]], ["a", "a", "a", "b", "b"]
    >>> model = KNeighborsClassifier(3).fit(X, y)
    >>> plot.decision_surfaces(model, n_neighbors=[1, 3], resolution=20).shape
    (2, 2)
    """
    adapter = adapt_model(model)
    grid = PredictionGrid(adapter, [x, y], hold, resolution)
    surface = SurfacePlot(grid)
    ks = [k for k in _DEFAULT_KS if k <= len(adapter.rows)] if n_neighbors is None else n_neighbors
    shape = len(weights), len(ks)
    if ax is None:
        size = (0.8 + 3 * len(ks), 1.4 + 2.6 * len(weights))
        _, ax = pyplot.subplots(
            *shape, sharex=True, sharey=True, figsize=size, layout="constrained"
        )
    panels = np.array(ax, dtype=object)
    if panels.size != len(weights) * len(ks):
        raise ValueError(f"ax must contain {shape[0]} × {shape[1]} axes, not {panels.size}.")
    panels = panels.reshape(shape)
    marker_size = style.compute_marker_size(3 * len(surface.scatter.row_indices))
    for (row, column), panel in np.ndenumerate(panels):
        surface.draw_image(style.prepare_axes(panel), grid.predict(ks[column], weights[row]))
        surface.draw_rows(panel, marker_size)
        panel.set_title(adapter.describe_vote(ks[column], weights[row]), loc="left", size=10)
        panel.label_outer()
    _add_shared_legend(panels, adapter)
    panels[0, 0].figure.suptitle(
        surface.note, size=style.SMALL_FONT_SIZE, color=style.GRAY, wrap=True
    )
    return panels


def _add_shared_legend(panels: np.ndarray, model: ModelAdapter) -> None:
    if model.classes is None:
        add_colorbar(panels.ravel().tolist(), create_colormap(model.targets), model.target_name)
        return
    entries = create_class_handles(model.classes, model.targets)
    entry_length = max(map(len, entries.values())) + 6
    is_constrained = panels[0, 0].get_figure(root=True).get_constrained_layout()
    panels[0, 0].figure.legend(
        list(entries),
        list(entries.values()),
        loc="outside lower center" if is_constrained else "lower center",
        ncols=max(1, _LEGEND_CHARACTERS_PER_PANEL * panels.shape[1] // entry_length),
        frameon=False,
        fontsize=style.SMALL_FONT_SIZE,
    )


def regression_curve(
    model: BaseEstimator,
    x: ColumnKey = None,
    *,
    n_neighbors: int | Sequence[int] | None = None,
    weights: str | None = None,
    hold: HeldValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a regressor's prediction along one column, over the training rows.

    Parameters
    ----------
    model : regressor
        A fitted table model or array estimator. Its neighbor filter is not applied.
    x : str or int, default=None
        A column name or index. None selects a column that predicts the target well.
    n_neighbors : int or sequence of int, default=None
        Replaces the model's own k, with one curve for each value. A mixture then predicts by its
        primary metric alone.
    weights : str, default=None
        Replaces the model's own weight function, in the same way.
    hold : dict or "typical", default=None
        Fixed values for other columns, as in `decision_surface`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import KNeighborsRegressor, plot
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0.0, 1.5, 2.0, 4.0])
    >>> len(plot.regression_curve(model, n_neighbors=[1, 3]).lines)
    2
    """
    adapter = adapt_model(model, "regression")
    grid = PredictionGrid(adapter, [x], hold, _CURVE_RESOLUTION)
    layer, ax = ScatterLayer(adapter.rows, grid.scales), style.prepare_axes(ax)
    points = np.column_stack([layer.points[:, 0], adapter.targets[layer.row_indices]])
    style.draw_points(ax, points, layer.marker_size, color=style.LIGHT_GRAY)
    ks, curves = np.atleast_1d(np.array(n_neighbors)).tolist(), []
    for index, k in enumerate(ks):
        color = style.get_color(index)
        curves += ax.plot(
            grid.coordinates[0], grid.predict(k, weights), color=color, drawstyle="steps-mid"
        )
    target = style.escape_text(adapter.target_name)
    grid.scales[0].draw_axis(ax, "x")
    ax.set_ylabel(target)
    style.set_number_ticks(ax.yaxis)
    style.add_legend(ax, curves, [adapter.describe_vote(k, weights) for k in ks])
    style.set_title(ax, f"Predicted {target}", f"{grid.note} {layer.note}")
    return ax
