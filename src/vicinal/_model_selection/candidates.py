"""The settings that the search compares, and the rule that selects one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._evaluation import compute_standard_error
from vicinal._metric_learning import get_minkowski_power
from vicinal._model_selection.search_space import LEARNED, FixedMetric
from vicinal._model_selection.validation import ValidationPlan
from vicinal._prediction.fitted_table import SelectionSummary
from vicinal._prediction.member import Member
from vicinal._prediction.raw_predictions import RawPredictions
from vicinal._voting import VoteParams

_LEADERBOARD_SCHEMA = {
    "metric": pl.String,
    "scale": pl.String,
    "adjust": pl.Boolean,
    "weights": pl.String,
    "n_neighbors": pl.Int64,
    "loss": pl.Float64,
    "chosen": pl.Boolean,
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A metric under one vote, with its loss on each held-out row."""

    metric: FixedMetric  # or LEARNED
    scale: str | None
    adjust: bool
    vote: VoteParams
    losses: ndarray

    @cached_property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def is_learned(self) -> bool:
        return self.metric == LEARNED

    @property
    def complexity(self) -> tuple[bool, bool, bool, int | None, float]:
        """A sort key, simplest first. Softmax is last, as it can put all weight on one row."""
        is_softmax = self.vote.weight_function == "softmax"
        return self.is_learned, self.adjust, is_softmax, self.vote.n_neighbors, self.loss


@dataclass(frozen=True)
class SearchResult:
    members: tuple[Member, ...]  # indexed over the rows in their input order; the primary first
    summary: SelectionSummary
    held_out_predictions: RawPredictions | None  # of the mixture, for `ValidationPlan.held_out`


def select_simplest(candidates: Sequence[Candidate], tolerance: float) -> Candidate:
    """Apply the one-standard-error rule, among losses within a relative `tolerance` of the best."""
    best = min(candidates, key=lambda candidate: candidate.loss)

    def is_equivalent(candidate: Candidate) -> bool:
        excess = candidate.loss - best.loss
        if excess > abs(best.loss) * tolerance:
            return False
        # Negated so that an undefined standard error, of a single row, counts as equivalent.
        return not excess > compute_standard_error(candidate.losses - best.losses).value

    return min(filter(is_equivalent, candidates), key=lambda candidate: candidate.complexity)


def convert_loss(loss: float, scoring: str) -> float:
    """Return a mean of row losses in the unit of `scoring`."""
    return float(np.sqrt(loss)) if scoring == "rmse" else loss


def build_best_params(plan: ValidationPlan, chosen: Candidate) -> dict[str, object]:
    """Return the constructor parameters that describe `chosen`."""
    power = 1.0 if chosen.is_learned else get_minkowski_power(chosen.metric, plan.space.p)
    params: dict[str, object] = {
        "metric": chosen.metric,
        "p": plan.space.p if power is None or power == np.inf else power,
        "scale": chosen.scale,
        "n_neighbors": chosen.vote.n_neighbors,
        "weights": chosen.vote.weight_function,
    }
    return params if plan.class_count else params | {"adjust": chosen.adjust}


def build_leaderboard(
    candidates: Sequence[Candidate], chosen: Candidate | None, scoring: str
) -> pl.DataFrame:
    """Return one row per candidate, lowest loss first."""
    records = [
        {
            "metric": _get_option_name(candidate.metric),
            "scale": candidate.scale,
            "adjust": candidate.adjust,
            "weights": _get_option_name(candidate.vote.weight_function),
            "n_neighbors": candidate.vote.n_neighbors,
            "loss": convert_loss(candidate.loss, scoring),
            "chosen": candidate is chosen,
        }
        for candidate in candidates
    ]
    return pl.DataFrame(records, _LEADERBOARD_SCHEMA).sort("loss", maintain_order=True)


def _get_option_name(option: object) -> str:
    return option if isinstance(option, str) else getattr(option, "__name__", "function")
