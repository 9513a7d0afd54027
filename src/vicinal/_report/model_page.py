"""The page about a fitted table model and its evaluation."""

from dataclasses import dataclass

import polars as pl

from vicinal._evaluation import SCORERS, Evaluation
from vicinal._evaluation.formatting import (
    MAX_CLASSES_WITH_PERCENTAGES,
    build_evaluation_tables,
    format_score,
)
from vicinal._inspection import model_summary
from vicinal._inspection.formatting import describe_filter, describe_prediction, format_query
from vicinal._inspection.query_explanation import QueryExplanation
from vicinal._inspection.values import format_row_id
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_table import FittedTable
from vicinal._report import figures
from vicinal._tabular.base import TableModel
from vicinal._utils.formatting import format_count, format_names, format_number
from vicinal._utils.rendering import Block, render_template
from vicinal._utils.warnings import collect_warnings

_ERROR_HEADINGS = ("The worst error", "The second worst error", "The third worst error")


@dataclass(frozen=True)
class _ScoreBar:
    label: str
    score: str
    length: float  # from 0 to 1


@dataclass(frozen=True)
class _Example:
    heading: str
    blocks: list[Block]


def render_model_page(model: TableModel, evaluation: Evaluation, title: str | None) -> str:
    """Return the HTML page. All but the scores is computed from `model` itself."""
    fitted, scorer = model.fitted_, SCORERS[evaluation.headline]
    direction = "higher" if scorer.kind == "proportion" else "lower"
    scored_rows = f"{format_count(evaluation.n_rows, 'row')}, {evaluation.method}"
    # Warnings would be about the synthetic rows of the plots, not about the user's data.
    with figures.use_report_style(), collect_warnings():
        return render_template(
            "_report/templates/report.html",
            title=title or f"Predicting {fitted.target_name}",
            verdict=evaluation.verdict,
            notes=evaluation.notes,
            bars_title=f"{scorer.label} ({direction} is better) on {scored_rows}",
            bars=_build_score_bars(evaluation),
            data_blocks=_describe_data(fitted),
            model_blocks=_describe_model(fitted),
            model_figures=figures.draw_model_figures(model),
            # A larger confusion matrix appears only as a figure.
            score_blocks=build_evaluation_tables(evaluation, MAX_CLASSES_WITH_PERCENTAGES),
            score_figures=figures.draw_score_figures(evaluation),
            surface=figures.draw_surface(model),
            examples=_build_examples(model, evaluation),
        )


def _build_score_bars(evaluation: Evaluation) -> list[_ScoreBar]:
    name = evaluation.headline
    values = {"k-NN": evaluation.scores[name].value}
    values |= {baseline: scores[name] for baseline, scores in evaluation.baselines.items()}
    maximum = 1 if SCORERS[name].kind == "proportion" else max(values.values()) or 1
    return [_ScoreBar(label, format_score(name, x), x / maximum) for label, x in values.items()]


def _describe_data(fitted: FittedTable) -> list[Block]:
    blocks: list[Block] = [
        model_summary.describe_target(fitted),
        model_summary.build_column_table(fitted),
    ]
    if isinstance(fitted, FittedClassifier):
        blocks.append(model_summary.build_class_balance_table(fitted))
    return blocks


def _describe_model(fitted: FittedTable) -> list[Block]:
    blocks: list[Block] = [
        model_summary.describe_method(fitted),
        *describe_filter(fitted.table.describe_filter()),
        fitted.selection.reason,
    ]
    if len(fitted.members) > 1:
        blocks.append(model_summary.build_member_table(fitted))
    if len(fitted.selection.leaderboard) > 1:
        blocks.append(model_summary.build_leaderboard_table(fitted))
    return blocks


def _select_examples(evaluation: Evaluation) -> dict[str, int]:
    """Return, by heading, indices into `predictions` of a typical row and the worst errors."""
    scored = evaluation.predictions.with_row_index("index")
    if evaluation.classes:
        is_error, severity = pl.col("actual") != pl.col("predicted"), pl.col("probability")
        ordinary = scored.filter(~is_error)
    else:
        severity = (pl.col("actual") - pl.col("predicted")).abs()
        is_error, ordinary = severity > severity.median(), scored
    typical = ordinary.sort(severity, "index")["index"].slice(len(ordinary) // 2, 1)
    worst = scored.filter(is_error).sort(severity, "index", descending=[True, False])["index"]
    examples = {"A typical row": typical[0]} if len(typical) else {}
    return examples | dict(zip(_ERROR_HEADINGS, worst, strict=False))


def _build_examples(model: TableModel, evaluation: Evaluation) -> list[_Example]:
    if evaluation.inputs is None:
        return []
    examples = []
    for heading, index in _select_examples(evaluation).items():
        row, scored = evaluation.inputs[index], evaluation.predictions.row(index, named=True)
        actual, predicted = (
            format_names([scored[name]]) if evaluation.classes else format_number(scored[name])
            for name in ("actual", "predicted")
        )
        row_id = format_row_id(row.row(0, named=True), model.roles_)
        name = f"Row {scored['row']} ({row_id})" if row_id else f"Row {scored['row']}"
        explanation = QueryExplanation(model.explain(row, leave_out=True), 0)
        blocks = [
            f"{name} is actually {actual}. When it was scored, the prediction was {predicted}.",
            f"The saved model: {describe_prediction(explanation)}",
            *format_query(explanation),
        ]
        examples.append(_Example(heading, blocks))
    return examples
