"""Plots of predictions against actual values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, PowerNorm
from sklearn.base import BaseEstimator

from vicinal._evaluation import Evaluation
from vicinal._utils.formatting import format_count, format_number, format_percent
from vicinal.plot import _style as style
from vicinal.plot._evaluation_input import TestData, resolve_evaluation

MAX_COMPACT_CLASSES = 12  # a larger confusion matrix needs a larger figure
_MAX_CLASSES = 40
_POINTS_PER_INCH = 72
_CHARACTER_ASPECT = 0.62  # width relative to the font size
_MIN_TWO_LINE_CELL_SIZE = 36
_MAX_RESIDUAL_BINS, _MIN_ROWS_PER_BIN = 12, 30


def _create_blue_colormap(lightest: str) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("vicinal", [lightest, style.LIGHT_BLUE, "#003f6b"])


def confusion_matrix(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot row counts by actual and predicted class, shaded by fraction of the actual class.

    Parameters
    ----------
    scored : Evaluation or classifier
        An evaluation, or a fitted classifier to evaluate on `test`.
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
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3], [4]], ["a", "a", "b", "a", "b"])
    >>> ax = plot.confusion_matrix(model, test=([[0.5], [3.5]], ["a", "b"]))
    """
    evaluation = resolve_evaluation(scored, test, "classification")
    support = evaluation.confusion.sum(axis=1)
    codes = np.sort(np.argsort(-support, kind="stable")[:_MAX_CLASSES])
    selection, class_count = np.ix_(codes, codes), len(codes)
    counts, fractions = evaluation.confusion[selection], evaluation.row_shares[selection]
    ax = style.prepare_axes(
        ax, style.FIGURE_SIZE if class_count <= MAX_COMPACT_CLASSES else (8, 7.5)
    )
    # The square root keeps small off-diagonal fractions visible.
    ax.imshow(
        fractions, cmap=_create_blue_colormap("white"), norm=PowerNorm(0.5, 0, 1), aspect="auto"
    )

    labels = [style.escape_text(evaluation.classes[code], 22) for code in codes]
    width_inches = ax.bbox.width / ax.figure.dpi - max(map(len, labels)) / 20
    cell_size = _POINTS_PER_INCH * width_inches / class_count
    _annotate_cells(ax, counts, fractions, cell_size)
    _set_class_ticks(ax, labels, cell_size)
    target = style.escape_text(evaluation.target or "class")
    ax.set(xlabel=f"Predicted {target}", ylabel=f"Actual {target}")
    subtitle = "Shaded by percent of the actual class. Errors are off the diagonal."
    if class_count < len(support):
        subtitle += f" The {class_count} most frequent of {len(support):,} classes."
    style.set_title(ax, "Confusion matrix", subtitle, line_length=int(15 * width_inches))
    return ax


def _annotate_cells(ax: Axes, counts: np.ndarray, fractions: np.ndarray, cell_size: float) -> None:
    font_size = min(10, cell_size / (_CHARACTER_ASPECT * len(str(counts.max())) + 0.2))
    for i, j in zip(*counts.nonzero(), strict=True):
        text = str(counts[i, j])
        if cell_size > _MIN_TWO_LINE_CELL_SIZE:
            text += f"\n{format_percent(fractions[i, j], 0)}"
        color = "white" if fractions[i, j] > 0.5 else style.BLACK
        ax.text(j, i, text, ha="center", va="center", size=font_size, color=color, in_layout=False)


def _set_class_ticks(ax: Axes, labels: list[str], cell_size: float) -> None:
    """Label both axes with the classes, or the x axis with their numbers if they do not fit."""
    x_labels, font_size = labels, min(style.SMALL_FONT_SIZE, 0.8 * cell_size)
    if max(map(len, labels)) * _CHARACTER_ASPECT * font_size > cell_size:
        x_labels = [str(index + 1) for index in range(len(labels))]
        labels = [f"{label}  {number}" for label, number in zip(labels, x_labels, strict=True)]
    ax.set_xticks(range(len(labels)), x_labels, size=font_size)
    ax.set_yticks(range(len(labels)), labels, size=font_size)
    ax.tick_params(length=0, labelcolor=style.BLACK)
    ax.spines[:].set_visible(False)


def predicted_vs_actual(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each predicted value against the actual value.

    Parameters
    ----------
    scored : Evaluation or regressor
        An evaluation, or a fitted regressor to evaluate on `test`.
    test : tuple of (X, y), default=None
        Labeled rows. Required if `scored` is a regressor.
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
    >>> ax = plot.predicted_vs_actual(model, test=([[0.5], [2.5]], [1.0, 3.5]))
    """
    evaluation = resolve_evaluation(scored, test, "regression")
    points = evaluation.predictions.select("actual", "predicted").to_numpy()
    limits, ax = _compute_limits(points), style.prepare_axes(ax)
    note = _draw_point_cloud(ax, points, limits, limits)
    ax.plot(limits, limits, color=style.RED, linewidth=1)
    target = style.escape_text(evaluation.target or "value")
    ax.set(xlabel=f"Actual {target}", ylabel=f"Predicted {target}")
    style.set_title(
        ax,
        "Predicted against actual",
        f"RMSE {format_number(evaluation.scores['rmse'].value)} on "
        f"{format_count(evaluation.n_rows, 'row')}. Perfect predictions lie on the line. {note}",
    )
    return ax


def residuals(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each residual (actual minus predicted) against the predicted value.

    With enough rows, curves show the mean residual and its 5th and 95th percentiles, which reveal
    bias and non-constant variance.

    Parameters
    ----------
    scored : Evaluation or regressor
        An evaluation, or a fitted regressor to evaluate on `test`.
    test : tuple of (X, y), default=None
        Labeled rows. Required if `scored` is a regressor.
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
    >>> ax = plot.residuals(model, test=([[0.5], [2.5]], [1.0, 3.5]))
    """
    evaluation = resolve_evaluation(scored, test, "regression")
    actual, predicted = evaluation.predictions.select("actual", "predicted").to_numpy().T
    errors, ax = actual - predicted, style.prepare_axes(ax)
    y_limits = _compute_limits(np.append(errors, 0))
    points = np.column_stack([predicted, errors])
    note = _draw_point_cloud(ax, points, _compute_limits(predicted), y_limits)
    ax.axhline(0, color=style.GRAY, linewidth=0.8)
    if (bin_count := min(_MAX_RESIDUAL_BINS, len(errors) // _MIN_ROWS_PER_BIN)) > 1:
        bins = np.array_split(np.argsort(predicted, kind="stable"), bin_count)
        centers = [np.median(predicted[indices]) for indices in bins]
        percentiles = [np.percentile(errors[indices], [5, 95]) for indices in bins]
        (mean,) = ax.plot(centers, [errors[indices].mean() for indices in bins], color=style.RED)
        band = ax.plot(centers, percentiles, color=style.RED, linewidth=1, linestyle="--")
        style.add_legend(ax, [mean, band[0]], ["Mean", "5th and 95th percentiles"])
    target = style.escape_text(evaluation.target or "value")
    ax.set(xlabel=f"Predicted {target}", ylabel="Residual (actual − predicted)")
    style.set_title(ax, "Residuals", f"Above zero, the prediction was too low. {note}")
    return ax


def _compute_limits(values: np.ndarray) -> tuple[float, float]:
    margin = 0.04 * np.ptp(values) or 0.5
    return values.min() - margin, values.max() + margin


def _draw_point_cloud(
    ax: Axes, points: np.ndarray, x_limits: tuple[float, float], y_limits: tuple[float, float]
) -> str:
    """Draw `points`, as hexagonal bins if there are many, and return a note for the subtitle."""
    is_binned = len(points) > style.MAX_POINTS
    if is_binned:
        ax.hexbin(
            points[:, 0],
            points[:, 1],
            gridsize=(60, 30),
            extent=(*x_limits, *y_limits),
            mincnt=1,
            cmap=_create_blue_colormap("#b5daf2"),
            norm=LogNorm(),
            linewidths=0.1,
        )
    else:
        size = style.compute_marker_size(len(points))
        style.draw_points(ax, points, size, color=style.BLUE, alpha=0.7)
    ax.set(xlim=x_limits, ylim=y_limits)
    style.set_number_ticks(ax.xaxis)
    style.set_number_ticks(ax.yaxis)
    return "Darker cells contain more rows." if is_binned else ""
