"""The default table model: a mixture of neighbor models under several learned metrics.

Averaging is more accurate and more stable than selecting one. `member_learning` learns the
metrics, and `mixture_tuning` chooses each member's share, kernel and k.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy import ndarray

from vicinal._evaluation import SCORERS
from vicinal._metric_learning import FittedMetric
from vicinal._model_selection.candidates import (
    Candidate,
    SearchResult,
    build_best_params,
    build_leaderboard,
)
from vicinal._model_selection.member_learning import (
    LearnedMetrics,
    build_adjustment,
    learn_member_metrics,
    run_tasks,
)
from vicinal._model_selection.mixture_tuning import MemberSettings, MemberTrial, MixtureTuner
from vicinal._model_selection.validation import (
    FoldNeighbors,
    ValidationPlan,
    predict_folds_raw,
)
from vicinal._prediction.fitted_table import SelectionSummary
from vicinal._prediction.member import Member
from vicinal._utils.progress import track_progress

_MAX_NEIGHBORS = {"classification": 256, "regression": 128}
_INVERSE_TEMPERATURE = 2**0.5  # the learners train at 1, on fewer candidates than all rows
_OFFSET_FRACTION = 0.2  # of the median distance to the nearest row
_LEADERBOARD_K_VALUES = (4, 16, 64)


def fit_mixture(plan: ValidationPlan, features: ndarray) -> SearchResult | None:
    """Fit the mixture and index `features`, the rows in input order.

    Returns None if no metric can be learned.
    """
    progress = track_progress(["learn", "tune"], "Fitting")
    next(progress)
    metrics = learn_member_metrics(plan)
    next(progress)
    if not metrics:
        return None
    trials = run_tasks([partial(_start_trial, plan, m, 1 / len(metrics)) for m in metrics], plan)
    MixtureTuner(plan, trials).tune_votes_and_shares()
    if plan.is_grouped_by_duplicates:
        _tune_duplicate_factor(plan, metrics, trials)
    next(progress, None)

    # The primary metric stays even without a share, since `kneighbors` and `gaps` use it.
    voting = [(m, t) for m, t in zip(metrics, trials, strict=True) if t.share or t is trials[0]]
    members = tuple(_build_member(plan, m.final, trial, features) for m, trial in voting)
    parts = [predict_folds_raw(t.get_folds(t.settings), t.settings.vote) for _, t in voting]
    held_out = type(parts[0]).mix(parts, [trial.share for _, trial in voting])
    return SearchResult(members, _summarize_selection(plan, voting), held_out)


def _start_trial(plan: ValidationPlan, learned: LearnedMetrics, share: float) -> MemberTrial:
    """Search once for the held-out rows' neighbors, and start from the default settings."""
    task = "classification" if plan.class_count else "regression"
    k = min(_MAX_NEIGHBORS[task], plan.training_set.row_count - 1)
    folds = learned.search_folds(plan, k)

    @cache
    def adjust_folds(adjust: bool, slope_ridge: float | None) -> Sequence[FoldNeighbors]:
        return learned.adjust_folds(plan, folds, slope_ridge) if adjust else folds

    distances = np.concatenate([fold.compute_nearest_distances() for fold in folds])
    typical_distance = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    vote = replace(
        plan.space.build_vote(k, "softmax"),
        inverse_temperature=_INVERSE_TEMPERATURE,
        distance_offset=_OFFSET_FRACTION * typical_distance,
    )
    settings = MemberSettings(vote, adjust=learned.final.adjustment is not None)
    return MemberTrial(
        lambda s: adjust_folds(s.adjust, s.slope_ridge), settings, share, not distances.all()
    )


def _tune_duplicate_factor(
    plan: ValidationPlan, metrics: Sequence[LearnedMetrics], trials: Sequence[MemberTrial]
) -> None:
    """Duplicates were held out together, but a new row may be one.

    Only the factor for duplicates, which affects no other row, is tuned with them in view.
    """
    open_plan = replace(plan, is_leave_one_out=True)
    open_trials = [
        replace(_start_trial(open_plan, learned, trial.share), settings=trial.settings)
        for learned, trial in zip(metrics, trials, strict=True)
    ]
    MixtureTuner(open_plan, open_trials).tune_duplicate_factor()
    for trial, open_trial in zip(trials, open_trials, strict=True):
        trial.settings = open_trial.settings


def _build_member(
    plan: ValidationPlan, metric: FittedMetric, trial: MemberTrial, features: ndarray
) -> Member:
    settings = trial.settings
    adjustment = build_adjustment(plan, metric, settings.slope_ridge) if settings.adjust else None
    return Member.build(
        metric,
        features,
        settings.vote,
        share=trial.share,
        adjustment=adjustment,
        n_jobs=plan.space.n_jobs,
    )


def _summarize_selection(
    plan: ValidationPlan, members: Sequence[tuple[LearnedMetrics, MemberTrial]]
) -> SelectionSummary:
    """Describe the mixture, with the loss of each member alone at several values of k."""
    candidates = []
    for learned, trial in members:
        settings, member_k = trial.settings, trial.settings.vote.n_neighbors or 0
        for k in [member_k, *(k for k in _LEADERBOARD_K_VALUES if k < member_k)]:
            vote = replace(settings.vote, n_neighbors=k)
            losses = plan.compute_losses(trial.predict_held_out(replace(settings, vote=vote)))
            candidates.append(Candidate(learned.name, None, settings.adjust, vote, losses))
    rows = f"{len(plan.held_out):,} {'later' if plan.is_temporal else 'held-out'} rows"
    return SelectionSummary(
        best_params=build_best_params(plan, candidates[0]),
        leaderboard=build_leaderboard(candidates, candidates[0], plan.space.scoring),
        scoring=plan.space.scoring,
        reason=(
            "The members' shares and weight functions were chosen for the best "
            f"{SCORERS[plan.space.scoring].label} on {rows}."
        ),
        has_fixed_k=False,
    )
