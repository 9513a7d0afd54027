"""Tuning a mixture's shares and its members' votes together, on the held-out rows.

The search is a hill climb. A move is made only if its evidence, an approximate log-likelihood
ratio, is large enough, so a small table keeps the defaults and nearly equal shares.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
from numpy import ndarray

from vicinal._model_selection.validation import FoldNeighbors, ValidationPlan, predict_folds
from vicinal._prediction.raw_predictions import mix_outputs
from vicinal._voting import VoteParams

_MIN_EVIDENCE = 0.5  # nats
_SHARE_PRIOR = 1.0  # pseudo-observations per member, in a Dirichlet prior on the shares
_SHARE_STEPS = (0.2, 0.1, 0.05, 0.02)
_MIN_SHARE = 0.07  # a member with less is not worth its search
_MAX_ROUNDS = 3
_MAX_TRUNCATION_EVIDENCE = 0.3  # nats that a smaller k may cost
# Distant rows barely move a mean, but they rank the queries that have no rare class nearby.
_MIN_REGRESSION_K, _MIN_CLASSIFICATION_K = 32, 128
_RIDGES = (1.0, 0.25, 0.06)  # in residual variances
_DUPLICATE_FACTORS = (3.0, 10.0, 30.0, 100.0, 1000.0)


@dataclass(frozen=True)
class MemberSettings:
    vote: VoteParams
    adjust: bool = False
    slope_ridge: float | None = None  # of local slopes, in residual variances; None for none


@dataclass(eq=False)
class MemberTrial:
    """One member's neighbors of the held-out rows, with its current settings and share."""

    get_folds: Callable[[MemberSettings], Sequence[FoldNeighbors]]
    settings: MemberSettings
    share: float
    has_duplicates: bool  # whether a held-out row has a neighbor at distance 0
    _outputs: dict[MemberSettings, ndarray] = field(default_factory=dict, init=False)

    def predict_held_out(self, settings: MemberSettings) -> ndarray:
        if settings not in self._outputs:
            self._outputs[settings] = predict_folds(self.get_folds(settings), settings.vote)
        return self._outputs[settings]


class MixtureTuner:
    """Changes the `settings` and `share` of each of `members` in place."""

    def __init__(self, plan: ValidationPlan, members: Sequence[MemberTrial]) -> None:
        self._plan, self._members = plan, members
        # For Gaussian errors the log-likelihood is -n/2 × log(mean loss), and this ratio is n/3.
        # It shrinks where a few rows hold most of the loss.
        losses = np.abs(self.compute_losses())
        losses = losses / (losses.max() or 1)
        self._evidence_scale = 1.5 * losses.sum() ** 2 / max(losses @ losses, 1)

    def compute_losses(self) -> ndarray:
        """Return the mixture's loss on each held-out row."""
        members = [member for member in self._members if member.share]
        outputs = [member.predict_held_out(member.settings) for member in members]
        return self._plan.compute_losses(mix_outputs(outputs, [m.share for m in members]))

    def tune_votes_and_shares(self) -> None:
        """Tune every setting. A member may end with a share of 0."""
        primary = self._members[0]
        self._tune_shares()
        if len(self._plan.space.adjust_options) > 1:
            self._apply_best(primary, [replace(primary.settings, adjust=False)])
        for _ in range(_MAX_ROUNDS):
            changes = [self._tune_kernel(member) for member in self._members]
            self._tune_shares()
            if not any(changes):
                break
        if primary.settings.adjust and self._apply_best(primary, _list_slopes(primary.settings)):
            self._tune_kernel(primary)
            self._tune_shares()
        self._drop_small_shares()
        for member in self._members:
            self._reduce_neighbor_count(member)

    def tune_duplicate_factor(self) -> None:
        """Choose how much more a duplicate of the query counts, the same for every member."""
        scores = {}
        for factor in (1.0, *_DUPLICATE_FACTORS):
            self._set_duplicate_factor(factor)
            scores[factor] = self._compute_score() - _MIN_EVIDENCE * (factor > 1)
        self._set_duplicate_factor(max(scores, key=scores.__getitem__))

    def _set_duplicate_factor(self, factor: float) -> None:
        for member in self._members:
            member.settings = _replace_vote(member.settings, duplicate_factor=factor)

    def _compute_score(self) -> float:
        """Return the approximate log-likelihood of the current mixture, up to a constant."""
        loss = max(float(self.compute_losses().mean()), np.finfo(float).tiny)
        return -self._evidence_scale * np.log(loss)

    def _apply_best(
        self, member: MemberTrial, options: Iterable[MemberSettings], margin: float = _MIN_EVIDENCE
    ) -> bool:
        """Give `member` the best of `options` if it gains over `margin`; return whether it did."""
        current = member.settings
        scores = {current: self._compute_score() + margin}
        for member.settings in options:
            scores[member.settings] = self._compute_score()
        member.settings = max(scores, key=scores.__getitem__)
        return member.settings != current

    def _tune_kernel(self, member: MemberTrial) -> bool:
        start = member.settings
        for _ in range(2):
            if not self._apply_best(member, _list_kernel_moves(member)):
                break
        return member.settings != start

    def _tune_shares(self) -> None:
        def compute_posterior() -> float:
            shares = [member.share for member in self._members]
            return self._compute_score() + _SHARE_PRIOR * np.log(shares).sum()

        best = compute_posterior()
        for step in _SHARE_STEPS:
            for donor, recipient in permutations(self._members, 2):
                while donor.share > 1.5 * step:
                    previous = donor.share, recipient.share
                    donor.share, recipient.share = donor.share - step, recipient.share + step
                    if (posterior := compute_posterior()) <= best:
                        donor.share, recipient.share = previous
                        break
                    best = posterior

    def _drop_small_shares(self) -> None:
        total = sum(member.share for member in self._members if member.share >= _MIN_SHARE)
        for member in self._members:
            member.share = member.share / total if member.share >= _MIN_SHARE else 0.0

    def _reduce_neighbor_count(self, member: MemberTrial) -> None:
        """Halve k while that costs nothing measurable, since prediction time grows with it."""
        min_k = _MIN_CLASSIFICATION_K if self._plan.class_count else _MIN_REGRESSION_K
        while (k := (member.settings.vote.n_neighbors or 0) // 2) >= min_k:
            halved = _replace_vote(member.settings, n_neighbors=k)
            if not self._apply_best(member, [halved], -_MAX_TRUNCATION_EVIDENCE):
                break


def _replace_vote(settings: MemberSettings, **changes: float) -> MemberSettings:
    return replace(settings, vote=replace(settings.vote, **changes))  # type: ignore[arg-type]


def _list_kernel_moves(member: MemberTrial) -> list[MemberSettings]:
    """Return a sharper kernel, a flatter one, and flatter ones with a higher peak."""
    vote = member.settings.vote
    # Half powers of 2, rounded so that a repeated setting is found in the cache.
    exponent = round(2 * np.log2(vote.inverse_temperature))
    sharper, flatter = (
        replace(vote, inverse_temperature=2 ** ((exponent + step) / 2)) for step in (1, -1)
    )
    votes = [sharper, flatter, replace(flatter, power=vote.power + 1)]
    if vote.power:
        votes.append(replace(sharper, power=vote.power - 1))
    if member.has_duplicates:
        votes.append(replace(flatter, duplicate_factor=3 * vote.duplicate_factor))
    return [replace(member.settings, vote=vote) for vote in votes]


def _list_slopes(settings: MemberSettings) -> list[MemberSettings]:
    return [replace(settings, slope_ridge=ridge) for ridge in _RIDGES]
