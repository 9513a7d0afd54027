"""One neighbor model of a mixture."""

from dataclasses import dataclass
from typing import Self

from numpy import ndarray

from vicinal._metric_learning import FittedMetric
from vicinal._prediction.adjustment import RowAdjustment, TargetAdjustment
from vicinal._prediction.metric_index import MetricIndex
from vicinal._voting import VoteParams


@dataclass(frozen=True)
class Member:
    """A metric with its index, how its neighbors vote, and its share of the mixture."""

    metric_index: MetricIndex
    vote: VoteParams
    share: float = 1.0
    adjustment: RowAdjustment | None = None  # regression only

    @classmethod
    def build(
        cls,
        metric: FittedMetric,
        features: ndarray,
        vote: VoteParams,
        *,
        share: float = 1.0,
        adjustment: TargetAdjustment | None = None,
        n_jobs: int | None = 1,
    ) -> Self:
        """Index the training rows, given as `features`."""
        row_adjustment = (
            None if adjustment is None else RowAdjustment.build(adjustment, features, n_jobs)
        )
        return cls(MetricIndex.build(metric, features, n_jobs=n_jobs), vote, share, row_adjustment)

    @property
    def n_neighbors(self) -> int:
        return get_k(self.vote)


def get_k(vote: VoteParams) -> int:
    """Return `vote.n_neighbors`, which is None only in radius queries, never in a table model."""
    assert vote.n_neighbors is not None
    return vote.n_neighbors
