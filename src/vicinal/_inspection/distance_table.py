"""The scaled values and differences from which a named metric computes its distances."""

import math

import numpy as np
import polars as pl

from vicinal._inspection.query_explanation import QueryExplanation, find_query_slice
from vicinal._utils.formatting import format_count, format_number
from vicinal._utils.rendering import TextTable

_MAX_FEATURES = 16
_NORM_FORMULAS = {
    1: "the sum of the differences",
    2: "the square root of the sum of the squared differences",
    math.inf: "the largest difference",
}


def build_distance_table(
    explanation: QueryExplanation, scaled: pl.DataFrame, all_columns: bool = False
) -> TextTable:
    """Return one row per feature of `scaled`, and one column per listed neighbor."""
    scaled = scaled[find_query_slice(scaled, explanation.query_index)]
    feature_count, p = len(scaled) // len(explanation.neighbors), explanation.data.p
    query = scaled.head(feature_count)
    neighbor_values, differences = (
        scaled[field].to_numpy().reshape(-1, feature_count)[explanation.listed]
        for field in ("neighbor_value", "difference")
    )
    differences = np.abs(differences)
    shown = np.arange(feature_count)
    if not all_columns:
        shown = np.sort(np.argsort(-differences.sum(axis=0), kind="stable")[:_MAX_FEATURES])

    rows = [
        [
            query["feature"][index],
            _format_scaled(query["query_value"].to_numpy()[index]),
            *map(_format_cell, neighbor_values[:, index], differences[:, index], strict=True),
        ]
        for index in shown.tolist()
    ]
    if len(shown) < feature_count:
        hidden = np.delete(differences, shown, axis=1)
        cells = [f"({format_number(np.linalg.norm(row, p))})" if p else "…" for row in hidden]
        rows.append([format_count(hidden.shape[1], "other feature"), "", *cells])
    distances = explanation.neighbors["distance"].gather(explanation.listed)
    rows.append(["Distance", "", *map(format_number, distances)])
    return TextTable(
        f"How the {explanation.data.metric} distance is computed",
        ["Scaled value (difference)", "Query", *explanation.listed_names],
        rows,
        f"The distance is {_describe_formula(explanation.data.metric, p)}.",
        repeated_column_count=2,
    )


def _format_scaled(value: float) -> str:
    return "" if np.isnan(value) else f"{value:z.6g}" if abs(value) >= 100 else f"{value:z.4g}"


def _format_cell(value: float, difference: float) -> str:
    return f"{_format_scaled(value)} ({_format_scaled(difference)})".strip()


def _describe_formula(metric: str | None, p: float | None) -> str:
    if p is None:
        return f"the {metric} distance between the two columns of scaled values"
    return _NORM_FORMULAS.get(p, f"(Σ difference^{p:g})^(1/{p:g})")
