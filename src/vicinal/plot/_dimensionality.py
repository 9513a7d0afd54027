"""Plot of the curse of dimensionality."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.spatial.distance import cdist
from scipy.special import gammaln
from sklearn.base import BaseEstimator

from vicinal.plot import _style as style
from vicinal.plot._model_adapter import adapt_model

_ROW_COUNT, _QUERY_COUNT = 1000, 100
_MIN_LAST_DIMENSION = 300


def curse_of_dimensionality(model: BaseEstimator | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot how density and distance contrast fall as columns of uniform noise are added.

    Parameters
    ----------
    model : classifier or regressor, default=None
        A fitted model, whose training rows' contrast under its own metric is marked.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import plot
    >>> plot.curse_of_dimensionality().get_xlabel()
    'Number of columns'
    """
    adapter = None if model is None else adapt_model(model)
    row_count = _ROW_COUNT if adapter is None else min(len(adapter.rows), _ROW_COUNT)
    column_count = 0 if adapter is None else len(adapter.columns)
    last_dimension = max(_MIN_LAST_DIMENSION, 1.5 * column_count)
    dimensions = np.unique(np.geomspace(1, last_dimension, 24).astype(int))
    contrasts = _simulate_contrasts(row_count, dimensions)
    # The volume of the ball inscribed in the unit cube.
    densities = np.exp(dimensions / 2 * np.log(np.pi / 4) - gammaln(dimensions / 2 + 1))

    ax = style.prepare_axes(ax)
    handles = [
        *ax.plot(dimensions, contrasts, color=style.BLUE),
        *ax.plot(dimensions, densities, color=style.ORANGE, linestyle="--"),
    ]
    labels = [
        "Contrast: how much nearer the nearest row is than average",
        "Density: rows within half a column's range of the center",
    ]
    subtitle = f"The curves are for {row_count:,} rows of pure noise."
    if adapter is not None:
        rows = adapter.rows[style.sample_rows(len(adapter.rows), _ROW_COUNT)]
        contrast = _compute_contrast(adapter.compute_distances(rows[:_QUERY_COUNT], rows))
        equivalent = np.interp(-contrast, -np.minimum.accumulate(contrasts), dimensions)
        ax.plot([equivalent, column_count], [contrast] * 2, ":", color=style.BLACK, linewidth=1)
        handles += ax.plot(column_count, contrast, "*", color=style.BLACK, markersize=11)
        labels.append("Contrast in this table, under the model's metric")
        subtitle += f" This table's {column_count} columns act like about {equivalent:.0f}."
    style.set_log_x_ticks(ax, 1, dimensions[-1])
    ax.set(xlabel="Number of columns", ylim=(-0.02, 1.04))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.add_legend(ax, handles, labels)
    style.set_title(ax, "The curse of dimensionality", subtitle)
    return ax


def _simulate_contrasts(row_count: int, dimensions: np.ndarray) -> list[float]:
    """Return the contrast among uniform random points in each of the ascending `dimensions`."""
    rng, squared_distances, contrasts = np.random.default_rng(0), 0.0, []
    for added_count in np.diff(dimensions, prepend=0):
        noise = rng.random((max(row_count, 3), added_count))
        squared_distances += cdist(noise[:_QUERY_COUNT], noise, "sqeuclidean")
        contrasts.append(_compute_contrast(np.sqrt(squared_distances)))
    return contrasts


def _compute_contrast(distances: np.ndarray) -> float:
    """Return the median over queries of 1 − nearest / mean distance, ignoring zero distances."""
    positive = np.ma.masked_less_equal(np.ma.masked_invalid(distances), 0)
    contrasts = (1 - positive.min(axis=1) / positive.mean(axis=1)).compressed()
    return float(np.median(contrasts)) if len(contrasts) else 0.0
