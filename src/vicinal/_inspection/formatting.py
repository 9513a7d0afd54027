"""An explanation as sentences and tables. Every figure is read from its frames."""

import math
from itertools import islice

import numpy as np
import polars as pl

from vicinal._inspection.distance_table import build_distance_table
from vicinal._inspection.explanation_data import ExplanationData
from vicinal._inspection.grid import build_grid
from vicinal._inspection.prediction_summary import MIN_SUMMARIZED_QUERIES, build_summary_table
from vicinal._inspection.query_explanation import QueryExplanation, format_weights
from vicinal._inspection.values import format_value
from vicinal._utils.formatting import format_count, format_percent, join_phrases
from vicinal._utils.rendering import Block, TextTable

MAX_PRINTED_QUERIES = 10
_MAX_CLASSES = 5
_MAX_SIMILARITIES = 4
_MIN_DOMINANT_WEIGHT = 0.5


def format_explanation(data: ExplanationData, all_columns: bool = False) -> list[Block]:
    """Return the blocks for the first `MAX_PRINTED_QUERIES` queries."""
    query_count = len(data.predictions)
    blocks: list[Block] = [*describe_filter(data.filter_rules)]
    explanations = [QueryExplanation(data, i) for i in range(min(query_count, MAX_PRINTED_QUERIES))]
    if query_count >= MIN_SUMMARIZED_QUERIES:
        blocks.append(build_summary_table(explanations))
    for explanation in explanations:
        prefix = f"{explanation.name}: " if explanation.name else ""
        blocks += [
            prefix + describe_prediction(explanation),
            *format_query(explanation, all_columns),
        ]
    return blocks + describe_omitted_queries(query_count)


def describe_filter(rules: list[str]) -> list[str]:
    """Return a sentence that states the neighbor filter, if there is one."""
    return [f"Neighbors must meet these rules: {'; '.join(rules)}."] if rules else []


def describe_omitted_queries(query_count: int) -> list[Block]:
    """Return a sentence that counts the queries, if not all of them are printed."""
    if query_count <= MAX_PRINTED_QUERIES:
        return []
    return [f"These are the first {MAX_PRINTED_QUERIES} of {query_count:,} queries."]


def describe_prediction(explanation: QueryExplanation) -> str:
    """Return the sentences that state one query's prediction."""
    if explanation.neighbors.is_empty():
        rule = explanation.prediction.get("excluded_by")
        reason = f" The rule that excludes the last candidates is: {rule}." if rule else ""
        return f"No prediction, because no training row is eligible.{reason}"
    if explanation.data.task == "classification":
        return _describe_class(explanation)
    return _describe_number(explanation)


def format_query(explanation: QueryExplanation, all_columns: bool = False) -> list[Block]:
    """Return the warnings and tables that follow one query's prediction."""
    if explanation.neighbors.is_empty():
        return []
    blocks: list[Block] = [*_write_warnings(explanation), *_describe_weights(explanation)]
    if explanation.data.task == "classification":
        blocks.append(_build_vote_table(explanation))
    blocks.append(build_grid(explanation, all_columns))
    if explanation.data.scaled is not None and explanation.data.member_count == 1:
        blocks.append(build_distance_table(explanation, explanation.data.scaled, all_columns))
    return blocks


def _describe_class(explanation: QueryExplanation) -> str:
    prediction, label = explanation.prediction, explanation.prediction["prediction"]
    probability = f"probability {format_percent(prediction[f'probability_{label}'])}"
    if explanation.data.is_weighted:
        unweighted = format_percent(prediction[f"unweighted_probability_{label}"])
        probability = f"class-weighted {probability} (unweighted probability {unweighted})"
    agrees = (explanation.neighbors["target"] == label).to_numpy()
    return (
        f"{explanation.data.target_name} is {label}, with {probability}. That class has "
        f"{agrees.sum():,} of the {format_count(len(agrees), 'neighbor')} and "
        f"{format_percent(np.average(agrees, weights=explanation.weights))} of the weight."
    )


def _describe_number(explanation: QueryExplanation) -> str:
    prediction, format_amount = explanation.prediction, explanation.format_amount
    text = f"{explanation.data.target_name} is about {format_amount(prediction['prediction'])}"
    if math.isfinite(prediction["upper"]):
        lower, upper = format_amount(prediction["lower"]), format_amount(prediction["upper"])
        text += f" (90% prediction interval: {lower} to {upper})"
    is_adjusted = explanation.adjustments.any()
    if len(explanation.neighbors) == 1:
        suffix = ", adjusted for how it differs from the query" if is_adjusted else ""
        return f"{text}. That is the value of 1 neighbor{suffix}."
    suffix = ", each adjusted for how it differs from the query" if is_adjusted else ""
    return f"{text}. That is the weighted mean of {len(explanation.neighbors):,} neighbors{suffix}."


def _write_warnings(explanation: QueryExplanation) -> list[str]:
    data, prediction, warnings = explanation.data, explanation.prediction, []
    eligible_count = prediction.get("neighbor_count")
    if eligible_count and data.n_neighbors and eligible_count < data.n_neighbors:
        verb = "is" if eligible_count == 1 else "are"
        warnings.append(
            f"Only {format_count(eligible_count, 'training row')} {verb} eligible, fewer than "
            f"k = {data.n_neighbors}."
        )
    if data.guessed:
        warnings.append(
            f"The query had no value for {format_count(len(data.guessed), 'column')}. Values "
            "marked ≈ were imputed from similar rows, so the stated certainty is too high."
        )
    if column := prediction["unfamiliar"]:
        warnings.append(
            "Treat this prediction with care: no training row is like the query "
            f"({column} is {format_value(explanation.query[column][0])})."
        )
    return warnings


def _describe_weights(explanation: QueryExplanation) -> list[str]:
    """Return how the weight is spread, and what the unlisted neighbors share with the query."""
    weights, others, sentences = explanation.weights, explanation.others, []
    if len(weights) > 2 and weights.max() > _MIN_DOMINANT_WEIGHT:
        sentences.append(f"One neighbor has {format_percent(weights.max(), 0)} of the weight.")
    if len(others):
        effective_count = explanation.prediction["effective_neighbors"]
        listed_total, other_total = format_weights(
            np.array([weights[explanation.listed].sum(), weights[others].sum()])
        )
        sentences += [
            f"The effective number of neighbors is {effective_count:,.0f}: the weight is as "
            "concentrated as if that many rows shared it equally.",
            f"The {len(explanation.listed)} listed below have {listed_total} of it, and the other "
            f"{len(others):,} have {other_total}.",
        ]
        if similarities := _find_similarities(explanation):
            sentences.append(f"Those resemble the query in {join_phrases(similarities)}.")
    return [" ".join(sentences)] if sentences else []


def _find_similarities(explanation: QueryExplanation) -> list[str]:
    """Return phrases for the highest-weight columns that the others share with the query."""
    others, column_weights = explanation.others, explanation.data.column_weights
    names = [name for name in explanation.columns if column_weights.get(name)]
    phrases = (
        explanation.compare_column(name).describe_similarity(others, explanation.weights[others])
        for name in sorted(names, key=column_weights.__getitem__, reverse=True)
    )
    return list(islice(filter(None, phrases), _MAX_SIMILARITIES))


def _build_vote_table(explanation: QueryExplanation) -> TextTable:
    data, prediction = explanation.data, explanation.prediction
    votes = (
        explanation.neighbors.group_by("target", maintain_order=True)
        .agg(pl.len(), pl.col("share").sum())
        .sort(pl.col("target") != prediction["prediction"], -pl.col("share"), maintain_order=True)
    )
    shown, hidden = votes[:_MAX_CLASSES], votes[_MAX_CLASSES:]
    prefixes = {"Probability": "probability"}
    if data.is_weighted:
        prefixes = {
            "Unweighted probability": "unweighted_probability",
            "Class-weighted probability": "probability",
        }
    hidden_weights = [hidden["share"].sum()] if len(hidden) else []
    weights = format_weights(np.array([*shown["share"], *hidden_weights]))
    rows = [
        [
            str(label),
            f"{count:,}",
            weight,
            *(format_percent(prediction[f"{prefix}_{label}"]) for prefix in prefixes.values()),
            format_percent(data.class_shares[label]),
        ]
        for label, count, weight in zip(shown["target"], shown["len"], weights, strict=False)
    ]
    sentences = []
    if any(abs(prediction[f"probability_{x}"] - w) > 5e-4 for x, _, w in shown.iter_rows()):
        sentences.append("A probability is the weight, calibrated on held-out rows.")
    if data.is_weighted:
        sentences = [
            "The unweighted probability estimates how likely the class is. Class weights shift "
            "it to decide the prediction."
        ]
    if len(hidden):
        label, count = format_count(len(hidden), "other"), f"{hidden['len'].sum():,}"
        rows.append([label, count, weights[-1], *[""] * (len(prefixes) + 1)])
    header = [data.target_name, "Neighbors", "Weight", *prefixes, "In all training rows"]
    return TextTable("The vote", header, rows, " ".join(sentences))
