"""Adjusting each neighbor's target for how the neighbor differs from the query."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy import ndarray

from vicinal._metric_learning import ResidualAdjustment, TargetLink
from vicinal._utils.parallel import transform_rows
from vicinal._voting import NeighborWeights


@dataclass(frozen=True)
class Neighborhoods:
    """A batch of queries with their weighted neighbors."""

    weights: NeighborWeights
    entry_targets: ndarray  # (entries,): the mean target of the rows that each entry stands for
    query_inputs: ndarray  # (queries, m), from `TargetAdjustment.transform`
    row_inputs: ndarray  # (training rows, m), likewise; index it with `weights.indices`


class Adjustments(NamedTuple):
    amounts: ndarray  # (entries,): added to each entry's target
    scales: ndarray | float = 1.0  # the derivative of the adjusted target by the target

    @classmethod
    def from_score_differences(
        cls, link: TargetLink, differences: ndarray, neighborhoods: Neighborhoods
    ) -> Self:
        """Convert each entry's query score minus neighbor score into target units."""
        if link.offset is None:
            return cls(differences)
        rates = np.expm1(differences)  # the scores are logarithms of target + offset
        return cls(rates * (neighborhoods.entry_targets + link.offset), 1 + rates)


class TargetAdjustment(Protocol):
    """Estimates what a neighbor's target would be if the neighbor had the query's features."""

    def transform(self, features: ndarray) -> ndarray:
        """Return the (rows, m) inputs that the adjustment needs of a query or a training row.

        Rows that the member's metric maps to one point must get equal inputs, because a single
        entry of the neighbor weights stands for all of them.
        """

    def compute_adjustments(self, neighborhoods: Neighborhoods) -> Adjustments:
        """Return one finite adjustment per entry, which must be affine in the entry's target."""

    def compute_feature_adjustments(
        self, neighborhoods: Neighborhoods, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        """Split the adjustments by feature. Arguments and result are (entries, features)."""


@dataclass(frozen=True)
class GamAdjustment:
    """Adjusts by the difference between an additive model's scores of query and neighbor."""

    residual_adjustment: ResidualAdjustment

    def transform(self, features: ndarray) -> ndarray:
        return self.residual_adjustment.compute_scores(features)[:, None]

    def compute_adjustments(self, neighborhoods: Neighborhoods) -> Adjustments:
        link, weights = self.residual_adjustment.link, neighborhoods.weights
        differences = np.repeat(neighborhoods.query_inputs[:, 0], np.diff(weights.indptr))
        differences -= neighborhoods.row_inputs[:, 0][weights.indices]
        return Adjustments.from_score_differences(link, differences, neighborhoods)

    def compute_feature_adjustments(
        self, neighborhoods: Neighborhoods, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        return self.residual_adjustment.compute_feature_adjustments(
            query_features, neighbor_features, neighborhoods.entry_targets
        )


@dataclass(frozen=True)
class RowAdjustment:
    """An adjustment together with its inputs for every training row."""

    method: TargetAdjustment
    row_inputs: ndarray

    @classmethod
    def build(cls, method: TargetAdjustment, features: ndarray, n_jobs: int | None = 1) -> Self:
        return cls(method, transform_rows(method.transform, features, n_jobs))

    def add_rows(self, features: ndarray) -> Self:
        new_inputs = self.method.transform(features)
        return replace(self, row_inputs=np.concatenate([self.row_inputs, new_inputs]))

    def remove_rows(self, positions: ndarray) -> Self:
        return replace(self, row_inputs=np.delete(self.row_inputs, positions, axis=0))
