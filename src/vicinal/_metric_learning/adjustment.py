"""Adjustment of a neighbor's regression target for how the neighbor differs from the query."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.splines import AdditiveModel


@dataclass(frozen=True)
class TargetLink:
    """The GAM's link function: the identity, or log(target + offset) if `offset` is set.

    Residuals are differences under the identity and ratios under the logarithm.
    """

    offset: float | None = None

    def transform_targets(self, targets: ndarray) -> ndarray:
        """Return `targets` on the scale of the GAM's scores."""
        return targets if self.offset is None else np.log(targets + self.offset)

    def compute_residuals(self, targets: ndarray, scores: ndarray) -> ndarray:
        """Return the part of `targets` that `scores` do not explain."""
        if self.offset is None:
            return targets - scores
        return (targets + self.offset) / np.exp(scores)

    def restore_targets(self, residuals: ndarray, scores: ndarray) -> ndarray:
        """Invert `compute_residuals`."""
        if self.offset is None:
            return residuals + scores
        return residuals * np.exp(scores) - self.offset

    def compute_residual_scales(self, scores: ndarray) -> ndarray:
        """Return the derivative of the target by the residual."""
        return np.ones_like(scores) if self.offset is None else np.exp(scores)


@dataclass(frozen=True, eq=False)
class ResidualAdjustment:
    """Neighbors vote on the residuals of a GAM, and the query's own score is added back."""

    model: AdditiveModel
    link: TargetLink

    def compute_scores(self, features: ndarray) -> ndarray:
        """Return the GAM's score for each row, on the scale of the link."""
        return self.model.compute_scores(features)[:, 0]

    def compute_feature_adjustments(
        self,
        query_features: ndarray,
        neighbor_features: ndarray,
        neighbor_targets: ndarray,
        slopes: ndarray | float = 1.0,
    ) -> ndarray:
        """Return each feature's part of each pair's adjustment, as (n_pairs, n_features).

        A row sums to the neighbor's adjusted target minus its actual target. `slopes`, of shape
        (n_pairs, n_splines), multiply the effects.
        """
        adjustments = np.zeros(query_features.shape)
        effects = self.model.compute_effect_differences(query_features, neighbor_features)
        adjustments[:, self.model.knots.feature_indices] = effects[..., 0] * slopes
        if self.link.offset is None:
            return adjustments
        # Ratios compound, so the total change is divided in proportion to their logarithms.
        totals = adjustments.sum(axis=1)
        rates = np.divide(np.expm1(totals), totals, out=np.ones_like(totals), where=totals != 0)
        return adjustments * (rates * (neighbor_targets + self.link.offset))[:, None]
