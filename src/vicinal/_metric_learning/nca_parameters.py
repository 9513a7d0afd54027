"""The weights that NCA learns, and their parameterization for the optimizer."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

# L2 penalties on the log factors.
_GLOBAL_PENALTY = 0.1
_SPLINE_GROUP_PENALTY = 3.0
_SCORE_GROUP_PENALTY = 1.0
_BLOCK_GROUP_PENALTY = 0.75
_INDIVIDUAL_PENALTY = 3.0


class MetricWeights(NamedTuple):
    """One value per weight of the metric: the weight itself, its gradient or its group.

    Attributes
    ----------
    segments : ndarray of shape (n_knots,)
        The length of the segment that ends at each knot. Zero outside numeric splines.
    mismatches : ndarray
        One per category.
    target_encodings : ndarray
        One per many-level category.
    scores : ndarray
        One per GAM score.
    blocks : ndarray
        One per geographic point or vector.
    """

    segments: ndarray
    mismatches: ndarray
    target_encodings: ndarray
    scores: ndarray
    blocks: ndarray

    def to_vector(self) -> ndarray:
        """Concatenate the fields."""
        return np.concatenate(self)

    def split_vector(self, vector: ndarray) -> MetricWeights:
        """Split `vector` into fields of the same lengths as these."""
        return MetricWeights(*np.split(vector, np.cumsum([len(field) for field in self])[:-1]))


class WeightParameterization:
    """weight = initial weight × exp(global factor + its group's factor + its individual factor).

    The parameter vector holds those log factors in that order, each under an L2 penalty. Groups
    let all weights of a column move together for the cost of one penalty.

    Parameters
    ----------
    initial_weights : MetricWeights
    groups : MetricWeights
        Each weight's group: one per spline, then one for all scores, then one per block.
    spline_count : int
    """

    def __init__(
        self, initial_weights: MetricWeights, groups: MetricWeights, spline_count: int
    ) -> None:
        self._initial_weights = initial_weights
        self._groups = groups.to_vector()
        group_penalties = np.r_[
            np.full(spline_count, _SPLINE_GROUP_PENALTY),
            _SCORE_GROUP_PENALTY,
            np.full(len(groups.blocks), _BLOCK_GROUP_PENALTY),
        ]
        self._group_count = len(group_penalties)
        self.penalties = np.r_[
            _GLOBAL_PENALTY, group_penalties, np.full(len(self._groups), _INDIVIDUAL_PENALTY)
        ]

    def compute_weights(self, parameters: ndarray) -> MetricWeights:
        """Return the weights for a parameter vector."""
        global_factor, group_factors, individual_factors = np.split(
            parameters, [1, 1 + self._group_count]
        )
        factors = np.exp(global_factor + group_factors[self._groups] + individual_factors)
        return self._initial_weights.split_vector(self._initial_weights.to_vector() * factors)

    def compute_gradient(self, weights: MetricWeights, weight_gradients: MetricWeights) -> ndarray:
        """Convert a gradient by the weights to one by the parameters, without the penalty."""
        individual = weights.to_vector() * weight_gradients.to_vector()
        by_group = np.bincount(self._groups, individual, self._group_count)
        return np.concatenate([[individual.sum()], by_group, individual])
