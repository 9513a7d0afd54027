"""ROC, precision-recall and calibration curves of predicted probabilities."""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn import metrics
from sklearn.base import BaseEstimator

from vicinal._evaluation import Evaluation
from vicinal._evaluation.intervals import compute_wilson_interval
from vicinal._utils.formatting import format_percent
from vicinal.plot import _style as style
from vicinal.plot._evaluation_input import TestData, encode_predictions, resolve_evaluation

_MAX_CURVES = len(style.COLORS)
_MAX_BINS, _MIN_ROWS_PER_BIN = 10, 20
_NORMAL_QUANTILE = 1.96  # of a 95% confidence interval


@dataclass(frozen=True)
class _BinaryProblem:
    """One class against the rest."""

    label: str
    color: str
    is_positive: np.ndarray
    probabilities: np.ndarray


def _split_one_vs_rest(evaluation: Evaluation) -> tuple[list[_BinaryProblem], str]:
    """Return the problems to plot, and a sentence that says which they are.

    With two classes that is the minority class; otherwise the most frequent classes.
    """
    support = evaluation.confusion.sum(axis=1)
    present = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
    if len(present) < 2:
        raise ValueError("This plot needs scored rows of at least two classes.")
    codes = present[1:] if len(present) == 2 else np.sort(present[:_MAX_CURVES])
    actual = encode_predictions(evaluation, "actual")
    problems = [
        _BinaryProblem(
            style.escape_text(evaluation.classes[code], 22),
            style.get_color(index),
            actual == code,
            evaluation.probabilities[:, code],
        )
        for index, code in enumerate(codes)
    ]
    if len(codes) == 1:
        return problems, f"The positive class is {problems[0].label}."
    if len(codes) < len(present):
        return (
            problems,
            f"The {len(codes)} most frequent of {len(present):,} classes, each against the rest.",
        )
    return problems, "Each class against the rest."


def _set_percent_axes(ax: Axes, x_label: str, y_label: str, limit: float = 1) -> None:
    limits = (-0.02 * limit, 1.02 * limit)
    ax.set(xlim=limits, ylim=limits, xlabel=x_label, ylabel=y_label)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_diagonal(ax: Axes) -> None:
    ax.axline((0, 0), slope=1, color=style.LIGHT_GRAY, linestyle="--", linewidth=1, zorder=1)


def roc_curve(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the true positive rate against the false positive rate, over all thresholds.

    With two classes, the less frequent is the positive class. With more, each of the seven most
    frequent is plotted against the rest.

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
    >>> ax = plot.roc_curve(model, test=([[0.5], [3.5]], ["a", "b"]))
    """
    problems, note = _split_one_vs_rest(resolve_evaluation(scored, test, "classification"))
    ax, handles, labels = style.prepare_axes(ax), [], []
    for problem in problems:
        false_rate, true_rate, _ = metrics.roc_curve(problem.is_positive, problem.probabilities)
        handles += ax.plot(false_rate, true_rate, color=problem.color, linewidth=1.4)
        labels.append(f"{problem.label} (AUC {metrics.auc(false_rate, true_rate):.3f})")
    _draw_diagonal(ax)
    _set_percent_axes(ax, "False positive rate", "True positive rate (recall)")
    style.add_legend(ax, handles, labels)
    subtitle = f"{note} Nearer the top left is better; the diagonal is random guessing."
    style.set_title(ax, "ROC curve", subtitle)
    return ax


def precision_recall_curve(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot precision against recall, over all thresholds.

    With two classes, the less frequent is the positive class. With more, each of the seven most
    frequent is plotted against the rest.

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
    >>> ax = plot.precision_recall_curve(model, test=([[0.5], [3.5]], ["a", "b"]))
    """
    problems, note = _split_one_vs_rest(resolve_evaluation(scored, test, "classification"))
    ax, handles, labels = style.prepare_axes(ax), [], []
    for problem in problems:
        data = problem.is_positive, problem.probabilities
        precision, recall, _ = metrics.precision_recall_curve(*data, drop_intermediate=True)
        handles += ax.plot(
            recall, precision, color=problem.color, linewidth=1.4, drawstyle="steps-post"
        )
        average_precision = metrics.average_precision_score(*data)
        labels.append(f"{problem.label} (average precision {average_precision:.3f})")
    subtitle = f"{note} Nearer the top right is better."
    if len(problems) == 1:
        prevalence = problems[0].is_positive.mean()
        ax.axhline(prevalence, color=style.LIGHT_GRAY, linestyle="--", linewidth=1, zorder=1)
        subtitle += f" The dashed line is random guessing ({format_percent(prevalence)})."
    _set_percent_axes(
        ax, "Recall (positives that are found)", "Precision (predictions that are correct)"
    )
    style.add_legend(ax, handles, labels)
    style.set_title(ax, "Precision-recall curve", subtitle)
    return ax


def calibration_curve(
    scored: Evaluation | BaseEstimator, *, test: TestData | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the observed frequency against the predicted probability (a reliability diagram).

    With two classes, this is the probability of the less frequent class; with more, that of each
    row's most probable class. Rows are grouped into up to ten bins of about equal size. Class
    weights are not applied.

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
    >>> ax = plot.calibration_curve(model, test=([[0.5], [3.5]], ["a", "b"]))
    """
    evaluation = resolve_evaluation(scored, test, "classification")
    problems, _ = _split_one_vs_rest(evaluation)
    problem, subject = problems[0], f"class {problems[0].label}"
    if len(problems) > 1:
        is_correct = evaluation.probabilities.argmax(axis=1) == encode_predictions(
            evaluation, "actual"
        )
        confidence = evaluation.probabilities.max(axis=1)
        problem = replace(problem, is_positive=is_correct, probabilities=confidence)
        subject = "the most probable class"

    bins = _assign_quantile_bins(problem.probabilities)
    counts = np.bincount(bins)
    predicted = np.bincount(bins, problem.probabilities) / counts
    observed = np.bincount(bins, problem.is_positive) / counts
    low, high = np.transpose(
        [
            compute_wilson_interval(*pair, _NORMAL_QUANTILE)
            for pair in zip(observed.tolist(), counts.tolist(), strict=True)
        ]
    )
    ax = style.prepare_axes(ax)
    ax.plot(predicted, observed, color=problem.color, marker="o", markersize=4, linewidth=1.2)
    ax.vlines(predicted, low, high, color=problem.color, linewidth=1, alpha=0.5)
    _draw_diagonal(ax)
    limit = min(1, 1.1 * max(predicted.max(), high.max()))  # a minority class uses a small range
    _set_percent_axes(ax, f"Predicted probability of {subject}", "Observed frequency", limit)
    style.set_title(
        ax,
        "Calibration",
        "Each point is a group of rows, with its 95% confidence interval. Well-calibrated "
        "probabilities lie on the diagonal.",
    )
    return ax


def _assign_quantile_bins(probabilities: np.ndarray) -> np.ndarray:
    """Return consecutive bin indices. Equal probabilities share a bin."""
    bin_count = int(np.clip(len(probabilities) // _MIN_ROWS_PER_BIN, 1, _MAX_BINS))
    ordered = np.sort(probabilities)
    midranks = (
        ordered.searchsorted(probabilities) + ordered.searchsorted(probabilities, "right")
    ) / 2
    bins = (midranks * bin_count / len(probabilities)).astype(int)
    return np.unique(bins, return_inverse=True)[1]
