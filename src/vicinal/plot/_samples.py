"""Scatter plots of rows over two columns."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from vicinal._evaluation import Evaluation
from vicinal._schema.conversion import to_frame
from vicinal.plot import _style as style
from vicinal.plot._axis_scale import AxisScale, draw_axes
from vicinal.plot._evaluation_input import TestData, encode_predictions, resolve_evaluation
from vicinal.plot._feature_selection import ColumnKey, select_columns
from vicinal.plot._scatter import ScatterLayer, add_class_legend


def train_vs_test(
    train: object, test: object, x: ColumnKey = None, y: ColumnKey = None, *, ax: Axes | None = None
) -> Axes:
    """Plot training and test rows over two columns, to compare their distributions.

    Parameters
    ----------
    train, test : dataframe or array-like of shape (n_rows, n_columns)
        The two sets of rows.
    x, y : str or int, default=None
        Column names or indices. None selects a column automatically.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import plot
    >>> ax = plot.train_vs_test([[0, 0], [1, 2], [2, 1]], [[1, 1], [3, 4]])
    """
    frames = {"Training": to_frame(train), "Test": to_frame(test)}
    names = select_columns(frames["Training"], [x, y])
    rows = pl.concat([frame[names] for frame in frames.values()], how="vertical_relaxed")
    scales = [AxisScale.from_column(column) for column in rows]
    codes = (np.arange(len(rows)) >= len(frames["Training"])).astype(int)
    layer, ax = ScatterLayer(rows, scales), style.prepare_axes(ax)
    layer.draw_classes(ax, codes)
    draw_axes(ax, scales)
    add_class_legend(ax, [f"{name} ({len(frame):,})" for name, frame in frames.items()], codes)
    style.set_title(ax, "Training and test rows", layer.note)
    return ax


def true_vs_predicted(
    scored: Evaluation | BaseEstimator,
    x: ColumnKey = None,
    y: ColumnKey = None,
    *,
    test: TestData | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot rows by their actual class, and outline each error with its predicted class.

    Parameters
    ----------
    scored : Evaluation or classifier
        An evaluation, or a fitted classifier to evaluate on `test`.
    x, y : str or int, default=None
        Column names or indices. None selects a column that separates the classes.
    test : tuple of (X, y), default=None
        Labeled rows. Required if `scored` is a classifier.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifier, plot
    >>> model = KNeighborsClassifier(1).fit([[0, 0], [4, 4]], ["a", "b"])
    >>> ax = plot.true_vs_predicted(model, test=([[1, 0], [3, 4], [1, 2]], ["a", "b", "b"]))
    """
    evaluation = resolve_evaluation(scored, test, "classification")
    rows = evaluation.inputs
    if rows is None:
        raise ValueError("This evaluation does not contain the rows that it scored.")
    actual, predicted = (encode_predictions(evaluation, name) for name in ("actual", "predicted"))
    names = select_columns(rows, [x, y], targets=actual)
    scales = [AxisScale.from_column(rows[name]) for name in names]
    layer, ax = ScatterLayer(rows, scales), style.prepare_axes(ax)
    layer.draw_classes(ax, actual)
    error_codes = np.where(actual != predicted, predicted, -1)[layer.row_indices]
    for code in np.unique(error_codes[error_codes >= 0]):
        style.draw_points(
            ax,
            layer.points[error_codes == code],
            6 * layer.marker_size,
            marker=style.get_marker(code),
            facecolors="none",
            edgecolors=style.get_color(code),
            linewidths=layer.marker_size / 20 + 0.3,
        )
    draw_axes(ax, scales)
    add_class_legend(ax, evaluation.classes, np.concatenate([actual, predicted]))
    style.set_title(
        ax,
        f"Actual and predicted {style.escape_text(evaluation.target or 'class')}",
        f"Points show the actual class. An outline marks an error ({(actual != predicted).sum():,} "
        f"in all) with the predicted class. {layer.note}",
    )
    return ax
