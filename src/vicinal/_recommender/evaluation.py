"""Scores on ratings that the model has not seen, and drift detection before an update."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from vicinal._evaluation import Evaluation, compute_standard_error, score_ratings
from vicinal._recommender.fitted import FittedRecommender
from vicinal._recommender.ids import find_indices
from vicinal._recommender.interactions import Interactions
from vicinal._recommender.kernel_inputs import filter_entries
from vicinal._utils.csr import expand_row_indices
from vicinal._utils.formatting import format_count, format_number, format_percent
from vicinal._utils.progress import track_progress
from vicinal._utils.rendering import Block, RichReprMixin

MIN_DRIFT_PAIRS = 20
MAX_UNWEIGHTED_FRACTION = 0.2


class HeldOutPairs(NamedTuple):
    """Per entry of a held-out matrix: the model's indices (-1 if unknown), and the rating."""

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    is_new: np.ndarray  # False for a pair that the model holds

    @classmethod
    def from_interactions(cls, held_out: Interactions, training: Interactions) -> Self:
        matrix = held_out.matrix
        users = find_indices(training.users, held_out.users)[expand_row_indices(matrix.indptr)]
        items = find_indices(training.items, held_out.items)[matrix.indices]
        is_known = (users >= 0) & (items >= 0)
        is_new = ~is_known
        if is_known.any():
            indicator = training.matrix.copy()
            indicator.data[:] = 1
            is_new[is_known] = indicator[users[is_known], items[is_known]] == 0
        return cls(users, items, matrix.data, is_new)


def score_held_out(
    fitted: FittedRecommender, held_out: Interactions, n: int, n_jobs: int | None
) -> Evaluation:
    """Score the top-`n` lists and the predicted ratings on the new pairs of `held_out`."""
    training, ranker = fitted.interactions, fitted.ranker
    users, items, actual, is_new = HeldOutPairs.from_interactions(held_out, training)
    if not is_new.any():
        raise ValueError("The model was fitted on all of these rows. Hold some out of the fit.")
    notes = []
    if count := int(np.sum(~is_new)):
        notes.append(f"Excluded {format_count(count, 'pair')} that the model was fitted on.")
    if count := int(np.sum((users < 0) | (items < 0))):
        notes.append(f"The user or item of {format_count(count, 'pair')} is new to the model.")

    ratings = {}
    if (is_rated := is_new & ~np.isnan(actual)).any():
        notes.append(f"An item counts as liked from a rating of {fitted.scale.like_threshold:.3g}.")
        ratings = {
            "actual": actual[is_rated],
            "predicted": fitted.predict_ratings(users[is_rated], items[is_rated], n_jobs),
            "baseline": fitted.predictor.predict_baseline(users[is_rated], items[is_rated]),
        }

    is_liked = is_new & (fitted.scale.compute_preferences(actual) > 0)
    relevant = filter_entries(held_out.matrix, is_liked, is_liked)
    # The lists use the item indices of `held_out`, with -1 for an item that it lacks.
    held_out_indices = find_indices(held_out.items, training.items)
    training_users = find_indices(training.users, held_out.users)
    suggested, popular = np.full((2, len(held_out.users), min(n, len(training.items))), -1)
    for row in track_progress(np.flatnonzero(np.diff(relevant.indptr)).tolist(), "Recommending"):
        profile = ranker.build_profile(training_users[row])
        best = ranker.rank_items(profile, n).items
        suggested[row, : len(best)] = held_out_indices[best]
        popular[row, : len(best)] = held_out_indices[ranker.get_popular_items(profile.items, n)]
    return score_ratings(
        method="held out from the fit",
        n=n,
        suggested=suggested,
        relevant=relevant,
        popular=popular,
        notes=notes,
        **ratings,
    )


@dataclass(frozen=True, repr=False)
class RatingDriftReport(RichReprMixin):
    """The score on new rows (None if no pair is new), and the reasons to refit, if any."""

    evaluation: Evaluation | None
    reasons: list[str]

    @property
    def has_drifted(self) -> bool:
        return bool(self.reasons)

    def to_dict(self) -> dict[str, object]:
        evaluation = None if self.evaluation is None else self.evaluation.to_dict()
        return {"evaluation": evaluation, "has_drifted": self.has_drifted, "reasons": self.reasons}

    def _build_blocks(self) -> list[Block]:
        if self.evaluation is None:
            return ["The model already holds all of these user-item pairs, so none was scored."]
        if not self.reasons:
            return ["The new rows give no evidence of drift."]
        return [" ".join([*self.reasons, "The data have drifted: refit the model on all rows."])]


def detect_rating_drift(
    fitted: FittedRecommender, new: Interactions, n: int, n_jobs: int | None
) -> RatingDriftReport:
    """Score the `new` rows, and test them for the two kinds of drift that call for a refit."""
    pairs = HeldOutPairs.from_interactions(new, fitted.interactions)
    if not pairs.is_new.any():
        return RatingDriftReport(None, [])
    reasons = _describe_item_drift(fitted, pairs), _describe_rating_drift(fitted, pairs, n_jobs)
    return RatingDriftReport(score_held_out(fitted, new, n, n_jobs), list(filter(None, reasons)))


def _describe_item_drift(fitted: FittedRecommender, pairs: HeldOutPairs) -> str | None:
    has_weights = np.append(np.diff(fitted.weights.indptr) > 0, False)
    is_liked = fitted.scale.compute_preferences(pairs.ratings) > 0
    is_unweighted = (is_liked & ~has_weights[pairs.items])[pairs.is_new]
    if len(is_unweighted) < MIN_DRIFT_PAIRS or is_unweighted.mean() <= MAX_UNWEIGHTED_FRACTION:
        return None
    return (
        f"{format_percent(is_unweighted.mean(), 0)} of the new pairs are likes of items without "
        "learned weights, which are recommended only by popularity."
    )


def _describe_rating_drift(
    fitted: FittedRecommender, pairs: HeldOutPairs, n_jobs: int | None
) -> str | None:
    # A new user or item is predicted poorly with or without drift, so it is not tested.
    is_tested = pairs.is_new & (pairs.users >= 0) & (pairs.items >= 0) & ~np.isnan(pairs.ratings)
    if np.count_nonzero(is_tested) < MIN_DRIFT_PAIRS:
        return None
    predicted = fitted.predict_ratings(pairs.users[is_tested], pairs.items[is_tested], n_jobs)
    squared_errors = (predicted - pairs.ratings[is_tested]) ** 2
    error = compute_standard_error(squared_errors)
    variance = float(np.nanvar(fitted.interactions.matrix.data))
    if squared_errors.mean() - error.critical_value * error.value <= variance:
        return None
    return (
        f"The RMSE for known users and items is {format_number(squared_errors.mean() ** 0.5)}, "
        f"above the standard deviation of the model's ratings ({format_number(variance**0.5)})."
    )
