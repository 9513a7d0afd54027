"""Scores as formatted values and tables."""

import math

from vicinal._evaluation.evaluation_data import EvaluationData
from vicinal._evaluation.scorers import SCORERS
from vicinal._utils.formatting import format_count, format_number, format_percent
from vicinal._utils.rendering import TextTable

MAX_CLASSES_WITH_PERCENTAGES = 6
_MAX_CLASSES = 40
_MAX_HEADING_LENGTH = 4  # in a large confusion matrix, longer class labels are numbered


def format_score_label(evaluation: EvaluationData, name: str) -> str:
    """Return the display name of the score `name`, such as "nDCG at 10"."""
    settings = evaluation.settings
    return SCORERS[name].label.format(n=settings.n, coverage=f"{100 * (settings.coverage or 0):g}%")


def format_score(name: str, value: float) -> str:
    """Format `value` in the unit of the score `name`."""
    unit = SCORERS[name].unit
    if unit == "percent":
        return format_percent(value)
    return f"{value:z.3f}" if unit == "none" and abs(value) < 10 else format_number(value)


def format_confidence_interval(evaluation: EvaluationData, name: str) -> str:
    """Return the confidence interval of the score `name` as "low to high"."""
    score = evaluation.scores[name]
    if not math.isfinite(score.low):
        return "–"
    return f"{format_score(name, score.low)} to {format_score(name, score.high)}"


def build_evaluation_tables(
    evaluation: EvaluationData, max_confusion_classes: int = _MAX_CLASSES
) -> list[TextTable]:
    """Return the score tables, and for classification the confusion matrix and per-class scores."""
    tables = [_build_score_table(evaluation)]
    if evaluation.latest is not None:
        tables.append(_build_score_table(evaluation.latest))
    if 0 < len(evaluation.classes) <= max_confusion_classes:
        tables.append(_build_confusion_table(evaluation))
    if evaluation.classes:
        tables.append(_build_per_class_table(evaluation))
    return tables


def _build_score_table(evaluation: EvaluationData) -> TextTable:
    rows = [
        [
            format_score_label(evaluation, name),
            format_score(name, score.value),
            format_confidence_interval(evaluation, name),
            *(
                format_score(name, baseline.get(name, math.nan))
                for baseline in evaluation.baselines.values()
            ),
        ]
        for name, score in evaluation.scores.items()
    ]
    return TextTable(
        f"Scored on {format_count(evaluation.n_rows, 'row')}, {evaluation.method}",
        ["", "k-NN", "95% confidence interval", *evaluation.baselines],
        rows,
        highlighted=frozenset({(list(evaluation.scores).index(evaluation.headline), 1)}),
    )


def _build_confusion_table(evaluation: EvaluationData) -> TextTable:
    labels = headings = [str(label) for label in evaluation.classes]
    cells = [[f"{count:,}" if count else "·" for count in row] for row in evaluation.confusion]
    if len(labels) <= MAX_CLASSES_WITH_PERCENTAGES:
        normalized = evaluation.row_shares, evaluation.column_shares
        for i, j in zip(*evaluation.confusion.nonzero(), strict=True):
            cells[i][j] += f" ({', '.join(format_percent(part[i, j], 0) for part in normalized)})"
        caption = "In parentheses: percent of the actual class, then of the predicted class."
    else:
        caption = "Correct predictions are on the diagonal."
        if max(map(len, labels)) > _MAX_HEADING_LENGTH:
            headings = [str(index + 1) for index in range(len(labels))]
            labels = [f"{number} {label}" for number, label in zip(headings, labels, strict=True)]
    return TextTable(
        "Confusion matrix",
        ["Actual ↓ Predicted →", *headings],
        [[label, *row] for label, row in zip(labels, cells, strict=True)],
        caption,
        highlighted=frozenset((index, index + 1) for index in range(len(labels))),
    )


def _build_per_class_table(evaluation: EvaluationData) -> TextTable:
    table, title = evaluation.per_class, "Scores by class"
    if len(table) > _MAX_CLASSES:
        title = f"The {_MAX_CLASSES} most frequent of {len(table):,} classes"
        table = table.sort("support", descending=True, maintain_order=True).head(_MAX_CLASSES)
    rows = []
    for label, *scores, support in table.iter_rows():
        code = evaluation.classes.index(label)
        errors = evaluation.confusion[code].copy()
        errors[code] = 0
        confused = (
            f"{evaluation.classes[errors.argmax()]} ({errors.max():,})" if errors.any() else ""
        )
        rows.append([str(label), *(f"{score:.3f}" for score in scores), f"{support:,}", confused])
    for average, averages in evaluation.averages.items():
        cells = [f"{score:.3f}" for score in averages.values()]
        rows.append([f"({average} average)", *cells, f"{evaluation.n_rows:,}", ""])
    return TextTable(
        title,
        ["Class", "Precision", "Recall", "F1", "Support", "Most often confused with"],
        rows,
        "Precision: the fraction of predictions of the class that are correct. Recall: the "
        "fraction of the class that is found. Support: its number of rows.",
    )
