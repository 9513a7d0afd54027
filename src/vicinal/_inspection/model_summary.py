"""A fitted table model as sentences and tables, for the terminal and the report."""

import numpy as np
import polars as pl

from vicinal._evaluation import SCORERS
from vicinal._inspection.query_explanation import format_weights
from vicinal._inspection.values import format_range, format_value
from vicinal._metric_learning import EmbeddingMetric
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.member import Member
from vicinal._preprocessing import Role, get_geo_points, is_measured
from vicinal._schema.conversion import find_mode
from vicinal._utils.formatting import format_count, format_names, format_number, format_percent
from vicinal._utils.rendering import TextTable

_MAX_COLUMNS = 25
_MAX_CLASSES = 12
_MAX_METRICS = 6
_MAX_LEVELS_LENGTH = 44  # characters; beyond it the levels are only counted
_VOTE_COLUMNS = ("weights", "n_neighbors", "loss", "chosen")  # the others identify a metric
_PRIMARY = "primary metric"
_SCALE_PHRASES = {
    "none": "unscaled",
    "minmax": "scaled from 0 to 1",
    "standard": "standardized as z-scores",
    "robust": "scaled by their interquartile range",
}


def describe_target(fitted: FittedTable) -> str:
    """Return what the model predicts, and from how many rows."""
    rows = format_count(len(fitted.targets), "training row")
    opening = f"From {rows}, the model predicts {fitted.target_name!r}"
    if isinstance(fitted, FittedClassifier):
        return f"{opening} as a class: {format_names(fitted.classes, 5)}."
    low, median, high = map(format_number, np.quantile(fitted.targets, [0, 0.5, 1]))
    return f"{opening} as a number. It ranges from {low} to {high}, with a median of {median}."


def describe_method(fitted: FittedTable) -> str:
    """Return how the model predicts: its metrics, k, weights and adjustment."""
    members = [member for member in fitted.members if member.share > 0]
    action = "lets them vote" if fitted.task == "classification" else "averages their values"
    if len(fitted.members) > 1:
        ks = [member.n_neighbors for member in members]
        k_range = format_range(f"{min(ks):,}", f"{max(ks):,}")
        sentences = [
            f"The model is a mixture of {format_count(len(members), 'neighbor model')}, each with "
            f"its own distance metric. Each finds the {k_range} nearest rows and {action}. A "
            "prediction merges their lists, which overlap, into one weighted list of real rows."
        ]
    else:
        weights = _get_name(members[0].vote.weight_function)
        effect = "" if weights in ("uniform", "custom") else ", so that nearer rows count more"
        sentences = [
            f"The model finds the k = {members[0].n_neighbors:,} nearest rows by "
            f"{_describe_metric(fitted)}, and {action} with {weights} weights{effect}."
        ]
    if any(member.adjustment is not None for member in members):
        sentences.append("Each value is first adjusted for how its row differs from the query.")
    return " ".join(sentences)


def _get_name(parameter: object) -> str:
    return parameter if isinstance(parameter, str) else "custom"


def _describe_metric(fitted: FittedTable) -> str:
    params = fitted.selection.best_params
    metric = _get_name(params["metric"])
    if metric == "learned":
        return "a distance metric learned from this table"
    power = f" (p = {params['p']:g})" if metric == "minkowski" else ""
    return f"{metric} distance{power}, with numbers {_SCALE_PHRASES[str(params['scale'])]}"


def build_member_table(fitted: FittedTable) -> TextTable:
    """Return each member of a mixture, with its share of the weight."""
    shares = format_weights(np.array([member.share for member in fitted.members]))
    rows = [
        [
            _get_member_name(member),
            f"{member.n_neighbors:,}",
            _get_name(member.vote.weight_function),
            share,
        ]
        for member, share in zip(fitted.members, shares, strict=True)
    ]
    return TextTable(
        "The mixture",
        ["Distance metric", "k", "Weight function", "Share of the weight"],
        rows,
        "The primary metric adds up each column's weighted difference; it gives the distances and "
        "column weights in this report. An embedding combines the columns into new coordinates.",
    )


def _get_member_name(member: Member) -> str:
    metric = member.metric_index.metric
    if not isinstance(metric, EmbeddingMetric):
        return _PRIMARY
    return "additive embedding" if metric.is_additive else "interaction embedding"


def build_column_table(fitted: FittedTable) -> TextTable:
    """Return the highest-weight columns, and those that are not plain numbers or categories."""
    roles, rows = fitted.table.schema.roles, fitted.table.rows
    weights, longitudes = fitted.table.column_weights, dict(get_geo_points(roles))
    missing_counts = {column.name: column.null_count() for column in rows}

    names = [name for name in roles if name not in longitudes.values()]
    names.sort(key=lambda name: -weights.get(name, -1))
    special = [name for name in names if roles[name] not in ("number", "category")]
    shown = {*names[:_MAX_COLUMNS], *special[:_MAX_COLUMNS]}

    def summarize_column(name: str) -> str:
        parts = [name, longitudes[name]] if name in longitudes else [name]
        return ", ".join(_summarize_values(rows[part], roles[part]) for part in parts)

    cells = [
        [
            f"{name}, {longitudes[name]}" if name in longitudes else name,
            role if isinstance(role := roles[name], str) else "ordered",
            f"{missing_counts[name]:,}" if missing_counts.get(name) else "",
            format_percent(weights[name], 0) if weights.get(name) else "–",
            summarize_column(name) if name in weights else "",
        ]
        for name in names
        if name in shown
    ]
    sentences = ["Share: the column's average share of the distance between two rows."]
    if hidden := [name for name in names if name not in shown]:
        incomplete_count = sum(bool(missing_counts.get(name)) for name in hidden)
        sentences.append(
            f"Not listed: {format_count(len(hidden), 'column')} with smaller shares, "
            f"{incomplete_count or 'none'} of them with missing values."
        )
    header = ["Column", "Role", "Missing", "Share", "Values"]
    return TextTable("Columns", header, cells, " ".join(sentences))


def _summarize_values(column: pl.Series, role: Role) -> str:
    if isinstance(role, list):
        return " < ".join(map(str, role))
    if role == "text" or not column.count():
        return ""
    if role == "vector":
        return format_value(column.drop_nulls()[0])
    if is_measured(column, role):
        return format_range(format_value(column.min()), format_value(column.max()))
    levels = find_mode(column)
    text = format_names(levels, 3)
    return text if len(text) <= _MAX_LEVELS_LENGTH else format_count(len(levels), "value")


def build_class_balance_table(fitted: FittedClassifier) -> TextTable:
    """Return the number of training rows in each of the most frequent classes."""
    counts = np.bincount(fitted.targets, minlength=len(fitted.classes))
    order = np.argsort(-counts, kind="stable")
    entries = [(str(fitted.classes[code]), counts[code]) for code in order[:_MAX_CLASSES]]
    if len(hidden := counts[order[_MAX_CLASSES:]]):
        sizes = format_range(f"{hidden[-1]:,}", f"{hidden[0]:,}")
        entries.append((f"({len(hidden):,} more, of {sizes} rows each)", hidden.sum()))
    rows = [[label, f"{count:,}", format_percent(count / counts.sum())] for label, count in entries]
    return TextTable("Class balance", ["Class", "Rows", "Percent"], rows)


def select_loss_curves(fitted: FittedTable) -> pl.DataFrame:
    """Return the leaderboard's `loss` by `n_neighbors`, with a `label` for each curve.

    A mixture has a curve for each metric. Any other model has one for each weight function under
    its own metric. The frame is empty if only one k was tried.
    """
    leaderboard = fitted.selection.leaderboard
    if leaderboard.is_empty() or leaderboard["n_neighbors"].n_unique() < 2:
        return pl.DataFrame()
    if len(fitted.members) > 1:
        curves = leaderboard.with_columns(label=pl.col("metric").replace("learned", _PRIMARY))
    else:
        metric = leaderboard.filter("chosen").drop(_VOTE_COLUMNS)
        curves = leaderboard.join(metric, on=metric.columns, how="semi", nulls_equal=True)
        curves = curves.with_columns(label="weights")
    return curves.select("label", "n_neighbors", "loss", "chosen")


def compute_mixture_loss(fitted: FittedTable) -> float | None:
    """Return a mixture's validation loss in the leaderboard's unit, or None if there is none."""
    loss, scoring = fitted.selection.validation_loss, fitted.selection.scoring
    if len(fitted.members) == 1 or loss is None or scoring not in ("brier", "rmse"):
        return None
    return float(SCORERS[scoring].transform(np.array(loss)))


def build_leaderboard_table(fitted: FittedTable) -> TextTable:
    """Return the chosen setting, and the best setting under each other candidate metric."""
    leaderboard, is_mixture = fitted.selection.leaderboard, len(fitted.members) > 1
    best = (
        leaderboard.sort(~pl.col("chosen"), "loss", maintain_order=True)
        .unique(leaderboard.drop(_VOTE_COLUMNS).columns, keep="first", maintain_order=True)
        .head(_MAX_METRICS)
    )
    rows = [
        [
            _describe_candidate(candidate, is_mixture),
            candidate["weights"],
            f"{candidate['n_neighbors']:,}",
            format_number(candidate["loss"]),
        ]
        for candidate in best.iter_rows(named=True)
    ]
    if (mixture_loss := compute_mixture_loss(fitted)) is not None:
        rows.insert(0, ["mixture (chosen)", "", "", format_number(mixture_loss)])
    return TextTable(
        f"The best setting for each metric, of {len(leaderboard):,} tried",
        ["Distance metric", "Weight function", "k", SCORERS[fitted.selection.scoring].loss_label],
        rows,
        "Lower is better. These figures were used to select the model, so they are optimistic. "
        "The next section has the unbiased scores.",
        highlighted=frozenset({(0, 0)}),
    )


def _describe_candidate(candidate: dict[str, object], is_mixture: bool) -> str:
    if is_mixture:
        return f"{_PRIMARY if candidate['chosen'] else candidate['metric']} alone"
    parts = [str(candidate["metric"])]
    if candidate["metric"] != "learned" and candidate["scale"]:
        parts.append(f"scale {candidate['scale']}")
    if candidate.get("adjust"):
        parts.append("adjusted")
    return ", ".join(parts) + (" (chosen)" if candidate["chosen"] else "")
