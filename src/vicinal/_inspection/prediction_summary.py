"""One table row for each query of an explanation."""

import math

from vicinal._inspection.query_explanation import QueryExplanation
from vicinal._inspection.values import format_range, format_value
from vicinal._utils.formatting import format_percent
from vicinal._utils.rendering import TextTable

MIN_SUMMARIZED_QUERIES = 4


def build_summary_table(explanations: list[QueryExplanation]) -> TextTable:
    """Return each query's prediction, its uncertainty and its number of neighbors."""
    data = explanations[0].data
    is_adjusted = bool(data.neighbors["gross_adjustment"].gt(0).any())
    uncertainty = "Unweighted probability" if data.is_weighted else "Probability"
    if data.task == "regression":
        uncertainty = "90% prediction interval"
    header = ["Query", data.target_name, uncertainty, "Neighbors"]
    if is_adjusted:
        header.append("Mean gross adjustment")
    rows = []
    for explanation in explanations:
        cells = ["no prediction", "", "0", ""]
        if len(explanation.neighbors):
            count = f"{len(explanation.neighbors):,}"
            gross = _format_gross_adjustment(explanation) if is_adjusted else ""
            cells = [*_format_prediction(explanation), count, gross]
        rows.append([explanation.name, *cells][: len(header)])
    return TextTable("Predictions", header, rows)


def _format_prediction(explanation: QueryExplanation) -> list[str]:
    prediction, value = explanation.prediction, explanation.prediction["prediction"]
    if explanation.data.task == "classification":
        prefix = "unweighted_probability" if explanation.data.is_weighted else "probability"
        return [format_value(value), format_percent(prediction[f"{prefix}_{value}"])]
    bounds = (explanation.format_amount(prediction[name]) for name in ("lower", "upper"))
    interval = format_range(*bounds) if math.isfinite(prediction["upper"]) else "–"
    return [explanation.format_amount(value), interval]


def _format_gross_adjustment(explanation: QueryExplanation) -> str:
    """Return the weighted mean, as a percentage of the targets if they are all positive."""
    gross, targets = explanation.neighbors.select("gross_adjustment", "target").to_numpy().T
    if targets.min() <= 0:
        return explanation.format_amount(explanation.weights @ gross)
    return f"{explanation.weights @ (gross / targets):.1%}"
