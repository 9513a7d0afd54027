"""Hyperparameter search: where the metric, k and the weight function are chosen.

By default the model is a mixture, whose k is chosen in `mixture_tuning`. Otherwise one candidate is
selected here. Each metric is searched once on the held-out rows, and every k and weight function is
then scored on those neighbors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product, starmap

import numpy as np

from vicinal._evaluation import SCORERS
from vicinal._metric_learning import (
    FittedMetric,
    FixedMetricLearner,
)
from vicinal._model_selection.candidates import (
    Candidate,
    SearchResult,
    build_best_params,
    build_leaderboard,
    convert_loss,
    select_simplest,
)
from vicinal._model_selection.member_learning import build_adjustment, learn_primary_metric
from vicinal._model_selection.mixture import fit_mixture
from vicinal._model_selection.search_space import LEARNED, MIN_ROWS_TO_LEARN, FixedMetric
from vicinal._model_selection.split import Split
from vicinal._model_selection.validation import (
    FoldNeighbors,
    ValidationPlan,
    predict_folds,
    predict_folds_raw,
)
from vicinal._prediction.adjustment import TargetAdjustment
from vicinal._prediction.fitted_table import SelectionSummary
from vicinal._prediction.member import Member
from vicinal._prediction.raw_predictions import RawPredictions
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import emit_warning
from vicinal._voting import VoteParams

_MIN_ROWS_TO_LEARN_ON_REQUEST = 8
_INVERSE_TEMPERATURES = (0.5, 0.7, 1.0, 1.4, 2.0)
_LOSS_TOLERANCE = 0.01  # relative: a simpler candidate wins if it is this close to the best


@dataclass(frozen=True)
class _Finalist:
    """The simplest good candidate of one metric."""

    candidate: Candidate
    metric: FittedMetric  # fitted on all rows
    adjustment: TargetAdjustment | None
    held_out_predictions: RawPredictions | None


@dataclass(frozen=True)
class _MetricTrial:
    candidates: list[Candidate]
    finalists: list[_Finalist]


def search_hyperparameters(plan: ValidationPlan, features: np.ndarray) -> SearchResult:
    """Select a model on the splits of `plan`, and index `features`, the rows in input order."""
    space = plan.space
    if space.is_mixture and plan.splits and (mixture := fit_mixture(plan, features)):
        return mixture
    trials = _run_trials(plan)
    candidates = [candidate for trial in trials for candidate in trial.candidates]
    finalists = {f.candidate: f for trial in trials for f in trial.finalists}
    if not plan.splits:
        winner = _select_without_validation(plan)
        reason = "No row could be held out to compare settings on."
    else:
        winner = finalists[select_simplest(list(finalists), _LOSS_TOLERANCE)]
        reason = _describe_choice(plan, winner.candidate, list(finalists), len(candidates))
    chosen = winner.candidate
    if len(candidates) == 1:
        candidates, reason = [], "Every setting was given, so none was chosen."
    if not space.fixed_metrics and not chosen.is_learned:
        emit_warning(
            f"No metric can be learned from fewer than {_MIN_ROWS_TO_LEARN_ON_REQUEST} rows or "
            "from a constant target or columns, so the model uses Manhattan distance."
        )
    member = Member.build(
        winner.metric, features, chosen.vote, adjustment=winner.adjustment, n_jobs=plan.space.n_jobs
    )
    summary = SelectionSummary(
        best_params=build_best_params(plan, chosen),
        leaderboard=build_leaderboard(candidates, chosen, space.scoring),
        scoring=space.scoring,
        reason=reason,
        has_fixed_k=space.fixed_k is not None,
    )
    return SearchResult((member,), summary, winner.held_out_predictions)


def _run_trials(plan: ValidationPlan) -> list[_MetricTrial]:
    if not plan.splits:
        return []
    space = plan.space
    min_rows = MIN_ROWS_TO_LEARN if space.fixed_metrics else _MIN_ROWS_TO_LEARN_ON_REQUEST
    steps: list[Callable[[], _MetricTrial | None]] = []
    if space.can_learn and plan.training_set.row_count >= min_rows:
        steps.append(partial(_try_learned_metric, plan))
    steps += [partial(_try_fixed_metric, plan, *pair) for pair in _list_fixed_metrics(plan)]
    trials: list[_MetricTrial] = []
    for step in track_progress(steps, "Choosing a metric"):
        if trials and not space.fixed_metrics:  # the required learned metric exists
            break
        if trial := step():
            trials.append(trial)
    return trials


def _list_fixed_metrics(plan: ValidationPlan) -> list[tuple[FixedMetric, str]]:
    """Return the (metric, scale) pairs. Manhattan stands in if nothing can be learned."""
    encoder, scales = plan.training_set.encoder, plan.space.scales
    has_numbers = ((encoder.kinds != "category") & ~encoder.is_derived).any()
    metrics = plan.space.fixed_metrics or ["manhattan"]
    return list(product(metrics, scales if has_numbers else scales[:1]))


def _fit_fixed_metric(plan: ValidationPlan, name: FixedMetric, scale: str) -> FittedMetric:
    space = plan.space
    learner = FixedMetricLearner(name, space.p, scale, space.categories, space.column_weights)
    return learner.fit(plan.training_set)


def _select_without_validation(plan: ValidationPlan) -> _Finalist:
    """Take the first option of everything, but with a k that does not rest on a single row."""
    name, scale = _list_fixed_metrics(plan)[0]
    k_values = plan.space.list_k_values(plan.training_set.row_count)
    vote = plan.space.build_vote(k_values[:5][-1], plan.space.weight_functions[0])
    candidate = Candidate(name, scale, False, vote, np.zeros(1))
    return _Finalist(candidate, _fit_fixed_metric(plan, name, scale), None, None)


def _try_fixed_metric(plan: ValidationPlan, name: FixedMetric, scale: str) -> _MetricTrial:
    metric = _fit_fixed_metric(plan, name, scale)
    k_values = plan.space.list_k_values(plan.training_set.row_count)
    # Under leave-one-out, every split has the same index, so one search serves them all.
    splits = [Split(plan.splits[0].train, plan.held_out)] if plan.is_leave_one_out else plan.splits
    folds = [plan.search_fold(metric, split, k_values[-1]) for split in splits]
    votes = starmap(plan.space.build_vote, product(k_values, plan.space.weight_functions))
    candidates = [
        Candidate(name, scale, False, vote, plan.compute_losses(predict_folds(folds, vote)))
        for vote in votes
    ]
    return _MetricTrial(candidates, [_select_finalist(candidates, folds, metric, None)])


def _try_learned_metric(plan: ValidationPlan) -> _MetricTrial | None:
    learned = learn_primary_metric(plan)
    if learned is None:
        return None
    k_values = plan.space.list_k_values(plan.training_set.row_count)
    plain_folds = learned.search_folds(plan, k_values[-1])
    trial = _MetricTrial([], [])
    for adjust in plan.space.adjust_options:
        folds = learned.adjust_folds(plan, plain_folds) if adjust else plain_folds
        candidates = list(_score_learned_votes(plan, folds, k_values, adjust))
        adjustment = build_adjustment(plan, learned.final) if adjust else None
        trial.candidates.extend(candidates)
        trial.finalists.append(_select_finalist(candidates, folds, learned.final, adjustment))
    return trial


def _score_learned_votes(
    plan: ValidationPlan, folds: Sequence[FoldNeighbors], k_values: list[int], adjust: bool
) -> Iterator[Candidate]:
    def score_vote(vote: VoteParams) -> Candidate:
        return Candidate(
            LEARNED, None, adjust, vote, plan.compute_losses(predict_folds(folds, vote))
        )

    for weight_function in plan.space.weight_functions:
        vote = plan.space.build_vote(k_values[-1], weight_function)
        if weight_function == "softmax":
            votes = [replace(vote, inverse_temperature=value) for value in _INVERSE_TEMPERATURES]
            vote = min(map(score_vote, votes), key=lambda candidate: candidate.loss).vote
        yield from (score_vote(replace(vote, n_neighbors=k)) for k in k_values)


def _select_finalist(
    candidates: list[Candidate],
    folds: Sequence[FoldNeighbors],
    metric: FittedMetric,
    adjustment: TargetAdjustment | None,
) -> _Finalist:
    # The finalist's predictions are kept in place of the folds, which hold a copy of the rows.
    candidate = select_simplest(candidates, _LOSS_TOLERANCE / 2)
    return _Finalist(candidate, metric, adjustment, predict_folds_raw(folds, candidate.vote))


def _describe_choice(
    plan: ValidationPlan, chosen: Candidate, finalists: list[Candidate], candidate_count: int
) -> str:
    scoring = plan.space.scoring
    rows = f"{len(plan.held_out):,} {'later' if plan.is_temporal else 'held-out'} rows"
    reason = (
        f"Of {candidate_count:,} settings compared on {rows}, this was the simplest whose "
        f"{SCORERS[scoring].label} was within one standard error of the best."
    )
    other_losses = [other.loss for other in finalists if other.is_learned != chosen.is_learned]
    if not other_losses or not chosen.loss or not min(other_losses):
        return reason
    if not chosen.is_learned:
        return f"{reason} A learned metric did not do clearly better."
    gain = 1 - convert_loss(chosen.loss, scoring) / convert_loss(min(other_losses), scoring)
    return f"{reason} Its loss was {gain:.0%} below that of the best fixed metric."
