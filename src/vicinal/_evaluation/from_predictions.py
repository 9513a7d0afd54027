"""Construction of an `Evaluation` from predicted classes, numbers or ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
lazy from scipy.sparse import sparray

from vicinal._evaluation.evaluation import Evaluation
from vicinal._evaluation.evaluation_data import (
    AVERAGES,
    MIN_IMBALANCED_FRACTION,
    POPULAR,
    Comparison,
    EvaluationSettings,
)
from vicinal._evaluation.intervals import compute_standard_error
from vicinal._evaluation.scorers import SCORERS, SCORINGS, Score

_LABEL_SCORES = ("accuracy", "balanced_accuracy", "f1")  # depend only on the predicted class


@dataclass(frozen=True)
class _ScorerInput:
    """The ground truth for one scorer, and the output of the model and of each baseline."""

    actual: np.ndarray
    output: np.ndarray
    baselines: Mapping[str, np.ndarray]


class _ScoreFields(TypedDict):
    headline: str
    scores: dict[str, Score]
    baselines: dict[str, dict[str, float]]
    standing: dict[str, Comparison]


def _compute_scores(
    inputs: Mapping[str, _ScorerInput], primary: str, groups: np.ndarray | None = None
) -> _ScoreFields:
    """Apply each scorer named in `inputs`, and compare with the baselines on `primary`."""
    fields = _ScoreFields(headline=primary, scores={}, baselines={}, standing={})
    for name, data in inputs.items():
        if len(data.actual) == 0:
            raise ValueError("There is nothing to score: no held-out row has a known target.")
        scorer = SCORERS[name]
        values = scorer.compute_values(data.actual, data.output)
        fields["scores"][name] = scorer.compute_score(values, groups)
        for baseline, output in data.baselines.items():
            baseline_values = scorer.compute_values(data.actual, output)
            baseline_score = scorer.compute_score(baseline_values)
            fields["baselines"].setdefault(baseline, {})[name] = baseline_score.value
            if name == primary:
                improvements = scorer.to_losses(baseline_values) - scorer.to_losses(values)
                fields["standing"][baseline] = _compare_paired(improvements, groups)
    return fields


def _compare_paired(improvements: np.ndarray, groups: np.ndarray | None) -> Comparison:
    """Run a two-sided paired t-test on the per-row reductions in loss."""
    mean = improvements.mean()
    # Discounting one row is McNemar's continuity correction, without which four rows would do.
    correction = np.abs(improvements).max() / len(improvements)
    if abs(mean) - correction > compute_standard_error(improvements, groups).half_width:
        return "better" if mean > 0 else "worse"
    return "level"


def _to_row_numbers(rows: ArrayLike | None, row_count: int) -> np.ndarray:
    return np.arange(row_count) if rows is None else np.asarray(rows, dtype=np.int64)


def _expand_probabilities(probabilities: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    """Pad `probabilities` with zeros for unseen classes, and broadcast one row to `shape`."""
    matrix = np.atleast_2d(np.asarray(probabilities, dtype=float))
    return np.broadcast_to(np.pad(matrix, [(0, 0), (0, shape[1] - matrix.shape[1])]), shape)


def score_classes(
    actual: ArrayLike,
    probabilities: ArrayLike,
    classes: ArrayLike,
    *,
    method: str,
    target: str = "",
    baselines: Mapping[str, ArrayLike] | None = None,
    rows: ArrayLike | None = None,
    inputs: pl.DataFrame | None = None,
    groups: np.ndarray | None = None,
    notes: Sequence[str] = (),
    latest: Evaluation | None = None,
    weighted_probabilities: ArrayLike | None = None,
) -> Evaluation:
    """Score predicted class probabilities.

    Parameters
    ----------
    actual : array-like of shape (n_rows,)
        Indices into `classes`.
    probabilities : array-like of shape (n_rows, n_known_classes)
        Without class weights.
    classes : array-like of shape (n_classes,)
        The labels. Those that the model never saw come last and need no probability column.
    method : str
        Completes the title "Scored on N rows, ".
    baselines : mapping of str to array-like, optional
        Each baseline's probabilities, or one row for all. The trivial baseline comes first.
    rows, inputs : optional
        The scored rows' indices in the input, and their feature values.
    groups : ndarray of shape (n_rows,), optional
        One integer code for each set of rows that are not independent.
    weighted_probabilities : array-like of shape (n_rows, n_known_classes), optional
        Under class weights, the values that determine the predicted class.
    """
    codes = np.asarray(actual, dtype=np.intp)
    labels = pl.Series(np.asarray(classes, dtype=object).tolist(), strict=False)
    shape = row_count, class_count = len(codes), len(labels)
    unweighted = decisions = _expand_probabilities(probabilities, shape)
    if weighted_probabilities is not None:
        decisions = _expand_probabilities(weighted_probabilities, shape)
    baseline_outputs = {
        name: _expand_probabilities(output, shape) for name, output in (baselines or {}).items()
    }
    scorer_inputs = {
        name: _ScorerInput(
            codes, decisions if name in _LABEL_SCORES else unweighted, baseline_outputs
        )
        for name in SCORINGS["classification"]
    }

    # Class weights trade accuracy for recall, so a weighted model is also judged by AUC.
    majority_count = np.bincount(codes, minlength=1).max()
    is_imbalanced = majority_count >= MIN_IMBALANCED_FRACTION * row_count
    uses_auc = (is_imbalanced or weighted_probabilities is not None) and majority_count < row_count

    predicted = decisions.argmax(axis=1)
    pair_counts = np.bincount(codes * class_count + predicted, minlength=class_count**2)
    predictions = {
        "row": _to_row_numbers(rows, row_count),
        "actual": labels.gather(codes),
        "predicted": labels.gather(predicted),
        "probability": unweighted[np.arange(row_count), predicted],
    }
    return Evaluation(
        task="classification",
        target=target,
        method=method,
        n_rows=row_count,
        notes=list(notes),
        classes=labels.to_list(),
        confusion=pair_counts.reshape(class_count, class_count),
        predictions=pl.DataFrame(predictions),
        probabilities=unweighted,
        inputs=inputs,
        latest=latest,
        **_compute_scores(scorer_inputs, "auc" if uses_auc else "accuracy", groups),
    )


def score_numbers(
    actual: ArrayLike,
    predicted: ArrayLike,
    *,
    method: str,
    target: str = "",
    baselines: Mapping[str, ArrayLike] | None = None,
    rows: ArrayLike | None = None,
    inputs: pl.DataFrame | None = None,
    groups: np.ndarray | None = None,
    notes: Sequence[str] = (),
    latest: Evaluation | None = None,
    intervals: ArrayLike | None = None,
    coverage: float = 0.9,
) -> Evaluation:
    """Score predicted numbers. The shared keywords are those of `score_classes`.

    `intervals`, of shape (n_rows, 2), are prediction intervals with the nominal `coverage`.
    """
    data = _ScorerInput(
        np.asarray(actual, dtype=float),
        np.asarray(predicted, dtype=float),
        {name: np.asarray(output, dtype=float) for name, output in (baselines or {}).items()},
    )
    scorer_inputs = dict.fromkeys(SCORINGS["regression"], data)
    if intervals is not None:
        scorer_inputs["coverage"] = _ScorerInput(data.actual, np.asarray(intervals), {})
    row_numbers = _to_row_numbers(rows, len(data.actual))
    predictions = {"row": row_numbers, "actual": data.actual, "predicted": data.output}
    return Evaluation(
        task="regression",
        target=target,
        method=method,
        n_rows=len(data.actual),
        settings=EvaluationSettings(coverage=None if intervals is None else coverage),
        notes=list(notes),
        predictions=pl.DataFrame(predictions),
        inputs=inputs,
        latest=latest,
        **_compute_scores(scorer_inputs, "rmse", groups),
    )


def score_ratings(
    *,
    method: str,
    n: int,
    suggested: np.ndarray,
    relevant: sparray,
    popular: np.ndarray,
    actual: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Score each user's top `n` items and, if there are ratings, the predicted ratings.

    `suggested` and `popular`, of shape (n_users, n), hold item codes, best first, padded with -1.
    `relevant`, of shape (n_users, n_items), is nonzero where a user liked a held-out item.
    `baseline` holds the ratings predicted from user and item averages alone.
    """
    item_count = relevant.shape[1]
    users, items = (np.asarray(codes, dtype=np.int64) for codes in relevant.nonzero())
    relevant_pairs = np.unique(users * item_count + items)
    scored_users, relevant_counts = np.unique(relevant_pairs // item_count, return_counts=True)

    def find_hits(rankings: np.ndarray) -> np.ndarray:
        padding = [(0, 0), (0, max(n - rankings.shape[1], 0))]
        top_items = np.pad(rankings[scored_users, :n], padding, constant_values=-1)
        pairs = scored_users[:, None] * item_count + top_items
        return (top_items >= 0) & np.isin(pairs, relevant_pairs)

    scorer_inputs: dict[str, _ScorerInput] = {}
    if actual is not None:
        ratings = _ScorerInput(
            np.asarray(actual, dtype=float),
            np.asarray(predicted, dtype=float),
            {} if baseline is None else {AVERAGES: np.asarray(baseline, dtype=float)},
        )
        scorer_inputs |= dict.fromkeys(["rmse", "mae"], ratings)
    if len(scored_users) or actual is None:
        hits = _ScorerInput(relevant_counts, find_hits(suggested), {POPULAR: find_hits(popular)})
        scorer_inputs |= dict.fromkeys(["precision", "recall", "ndcg"], hits)
    return Evaluation(
        task="ratings",
        target="",
        method=method,
        n_rows=len(relevant_pairs) if actual is None else np.size(actual),
        settings=EvaluationSettings(n=n, users=len(scored_users)),
        notes=list(notes),
        **_compute_scores(scorer_inputs, "ndcg" if len(scored_users) else "rmse"),
    )
