"""The comparison grid: a query beside its neighbors, with their adjustments and weights."""

import numpy as np

from vicinal._inspection.column_comparison import ColumnComparison
from vicinal._inspection.query_explanation import QueryExplanation, format_weights
from vicinal._inspection.values import format_range, format_value, round_to_total
from vicinal._preprocessing import get_columns_with_role, get_geo_points
from vicinal._utils.formatting import format_count, format_number, format_percent, truncate_text
from vicinal._utils.rendering import TextTable

_MIN_COLUMNS, _MAX_COLUMNS = 8, 30  # shown by default, of a table that has more
_MAX_HIDDEN_ADJUSTMENT = 0.5  # of the hidden columns together, relative to the largest one shown
_FIRST_NEIGHBOR_CELL = 2  # after the label and the query


def build_grid(explanation: QueryExplanation, all_columns: bool = False) -> TextTable:
    """Return the grid, with every column of the table or with the most influential ones."""
    names = _select_columns(explanation, all_columns)
    comparisons = [explanation.compare_column(name) for name in names]
    value_rows = [
        _build_value_row(explanation, comparison, is_imputed=name in explanation.data.guessed)
        for name, comparison in zip(names, comparisons, strict=True)
    ]
    highlighted = frozenset(
        (row_index, cell_index)
        for row_index, comparison in enumerate(comparisons, 1)  # row 0 is the target
        for cell_index, index in enumerate(explanation.listed, _FIRST_NEIGHBOR_CELL)
        if comparison.is_match(index)
    )
    total_rows = []
    if is_adjusted := bool(explanation.adjustments.any()):
        value_rows = _append_adjustments(explanation, names, value_rows)
        total_rows += _build_adjustment_totals(explanation)
    total_rows.append(["Weight", "", *format_weights(explanation.collapsed_weights)])
    if explanation.data.task == "regression":
        total_rows.append(_build_contribution_row(explanation))
    return TextTable(
        "The neighbors with the most weight" if len(explanation.others) else "The neighbors",
        explanation.header,
        [
            _build_target_row(explanation),
            *value_rows,
            *total_rows,
            *_build_distance_rows(explanation),
        ],
        _write_caption(explanation, bool(highlighted), is_adjusted),
        highlighted,
        repeated_column_count=_FIRST_NEIGHBOR_CELL,
        totals_start=1 + len(value_rows),
    )


def _select_columns(explanation: QueryExplanation, all_columns: bool) -> list[str]:
    """Return the date columns, the feature columns by descending influence, and any others."""
    data, columns = explanation.data, explanation.columns
    influence = np.array([data.column_weights.get(name, 0) for name in columns], float)
    adjustments = explanation.collapse_others(explanation.adjustments)
    if adjustments.any():
        influence += np.abs(adjustments).sum(axis=0) / np.abs(adjustments).sum()
    order = np.argsort(-influence, kind="stable")

    is_shown = np.ones(len(columns), bool)
    if not all_columns and len(columns) > 2 * _MIN_COLUMNS:
        is_shown = np.isin(columns, [*data.date_columns, *data.filter_columns])
        is_shown[order[:_MIN_COLUMNS]] = True
        distance_shares = explanation.distance_shares[explanation.listed]
        is_shown[distance_shares[distance_shares.any(axis=1)].argmax(axis=1)] = True
        is_shown = _show_large_adjustments(adjustments, is_shown)
    names = [*data.date_columns, *(columns[index] for index in order if is_shown[index])]
    names += explanation.rows.columns if all_columns else data.filter_columns
    omitted = get_columns_with_role(data.roles, "id")[:1]  # it is in the header
    omitted += [longitude for _, longitude in get_geo_points(data.roles)]
    return [name for name in dict.fromkeys(names) if name not in omitted]


def _show_large_adjustments(adjustments: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """Extend `is_shown` until the hidden columns' total is minor in each row of `adjustments`."""
    is_shown = is_shown.copy()
    while is_shown.sum() < _MAX_COLUMNS:
        hidden = np.where(is_shown, 0, adjustments)
        totals = hidden.sum(axis=1)
        limits = _MAX_HIDDEN_ADJUSTMENT * np.abs(adjustments[:, is_shown]).max(axis=1)
        # Large hidden adjustments can cancel, so each must also be minor by itself.
        excess = np.maximum(np.abs(totals), np.abs(hidden).max(axis=1)) - limits
        if excess.max() <= 0:
            break
        is_shown[np.abs(hidden[excess > 0]).sum(axis=0).argmax()] = True
    return is_shown


def _build_target_row(explanation: QueryExplanation) -> list[str]:
    name, targets = explanation.data.target_name, explanation.neighbors["target"]
    if explanation.data.task == "regression":
        means = explanation.collapse_others(targets.to_numpy())
        return [name, "?", *map(explanation.format_amount, means)]
    max_length, others = explanation.max_value_length, explanation.others
    cells = [format_value(targets[index], max_length) for index in explanation.listed]
    if len(others):
        predicted = explanation.prediction["prediction"]
        agrees = (targets.gather(others) == predicted).to_numpy()
        fraction = np.average(agrees, weights=explanation.weights[others])
        cells.append(f"{format_value(predicted, max_length)}: {format_percent(fraction, 0)}")
    return [name, "?", *cells]


def _build_value_row(
    explanation: QueryExplanation, comparison: ColumnComparison, is_imputed: bool
) -> list[str]:
    others, query = explanation.others, comparison.format_query()
    return explanation.build_row(
        comparison.label,
        f"≈ {query}" if is_imputed else query,
        [comparison.format_neighbor(index) for index in explanation.listed],
        comparison.summarize_neighbors(others, explanation.weights[others]) if len(others) else "",
    )


def _append_adjustments(
    explanation: QueryExplanation, names: list[str], value_rows: list[list[str]]
) -> list[list[str]]:
    """Return `value_rows` with each value's adjustment, and one row for the hidden columns."""
    adjustments, digits = explanation.collapse_others(explanation.adjustments), explanation.digits
    zeros = np.zeros(len(adjustments))
    by_column = dict(zip(explanation.columns, adjustments.T, strict=True))
    row_amounts = [by_column.pop(name, zeros) for name in names]
    if by_column:
        row_amounts.append(sum(by_column.values(), zeros))
        hidden_label = format_count(len(by_column), "other column")
        value_rows = [*value_rows, [hidden_label, "", *[""] * len(adjustments)]]
    rounded = [
        round_to_total(amounts, net, digits)
        for amounts, net in zip(
            np.transpose(row_amounts), adjustments.sum(axis=1).round(digits), strict=True
        )
    ]

    def format_cell(value: str, amount: float) -> str:
        return f"{value} ({explanation.format_amount(amount, '+')})".strip() if amount else value

    return [
        [label, query, *map(format_cell, values, amounts, strict=True)]
        for (label, query, *values), amounts in zip(value_rows, np.transpose(rounded), strict=True)
    ]


def _build_adjustment_totals(explanation: QueryExplanation) -> list[list[str]]:
    digits, format_amount = explanation.digits, explanation.format_amount
    targets = explanation.collapse_others(explanation.neighbors["target"].to_numpy())
    net = explanation.collapse_others(explanation.adjustments).sum(axis=1).round(digits)
    gross = explanation.collapse_others(explanation.neighbors["gross_adjustment"].to_numpy())

    def format_totals(amounts: np.ndarray, sign: str) -> list[str]:
        cells = [format_amount(amount, sign) for amount in amounts]
        if targets.min() <= 0:  # a percentage would be meaningless
            return cells
        ratios = amounts / targets
        return [f"{cell} ({ratio:{sign}z.1%})" for cell, ratio in zip(cells, ratios, strict=True)]

    return [
        ["Net adjustment", "", *format_totals(net, "+")],
        ["Gross adjustment", "", *format_totals(gross, "")],
        ["Adjusted value", "", *map(format_amount, targets.round(digits) + net)],
    ]


def _build_contribution_row(explanation: QueryExplanation) -> list[str]:
    adjusted = explanation.neighbors["target"].to_numpy() + explanation.adjustments.sum(axis=1)
    contributions = explanation.collapse_others(adjusted) * explanation.collapsed_weights
    prediction = round(explanation.prediction["prediction"], explanation.digits)
    rounded = round_to_total(contributions, prediction, explanation.digits)
    return ["Contribution", *map(explanation.format_amount, [prediction, *rounded])]


def _build_distance_rows(explanation: QueryExplanation) -> list[list[str]]:
    distances = explanation.neighbors["distance"].to_numpy()
    other_range = ""
    if len(others := distances[explanation.others]):
        other_range = format_range(format_number(others.min()), format_number(others.max()))
    latitudes = dict(get_geo_points(explanation.data.roles))

    def find_largest_difference(shares: np.ndarray) -> str:
        name = explanation.columns[shares.argmax()] if shares.any() else "nothing"
        return (
            "location" if name in latitudes else truncate_text(name, explanation.max_value_length)
        )

    listed_distances = [format_number(distance) for distance in distances[explanation.listed]]
    largest = [*map(find_largest_difference, explanation.distance_shares[explanation.listed])]
    return [
        explanation.build_row("Distance", "", listed_distances, other_range),
        explanation.build_row("Differs most in", "", largest),
    ]


def _write_caption(explanation: QueryExplanation, has_matches: bool, is_adjusted: bool) -> str:
    sentences = []
    if has_matches:
        sentences.append("Values equal to the query's are highlighted.")
    if is_adjusted:
        sentences.append(
            "In parentheses: the adjustment for that difference, all else being equal, so related "
            "columns may offset each other. Net is their sum; gross ignores their signs."
        )
    if explanation.data.task == "regression":
        value = "adjusted value" if is_adjusted else "value"
        sentences.append(f"The contributions (weight × {value}) add up to the prediction.")
    if len(explanation.others):
        sentences.append(
            "The others are summarized by weight: their most frequent value, or their "
            "interquartile range (the middle 50%)."
        )
    return " ".join(sentences)
