"""A regression adjustment whose size per feature is refitted on each query's own neighbors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray

from vicinal._metric_learning import ResidualAdjustment
from vicinal._prediction.adjustment import Adjustments, Neighborhoods
from vicinal._utils.jit import jit_kernel
from vicinal._utils.parallel import run_parallel_chunks

_INPUT_COUNT = 16  # the strongest splines, and last the sum of all others
_MAX_SLOPE = 3.0
_SWEEP_COUNT = 8
_CHUNK_SIZE = 256  # queries


@dataclass(frozen=True, eq=False)
class LocalSlopeAdjustment:
    """Adjusts by a GAM's effects, each multiplied by a slope that is fitted for the query.

    The slopes minimize the weighted variance of the neighbors' adjusted targets, plus
    `ridge` × Σ (slope - 1)². They lie in [0, 3], so no effect changes its direction.

    Attributes
    ----------
    residual_adjustment : ResidualAdjustment
    input_indices : ndarray of shape (n_splines,)
        The slope that each spline's effect is multiplied by.
    ridge : float
        In squared units of the GAM's score.
    """

    residual_adjustment: ResidualAdjustment
    input_indices: ndarray
    ridge: float

    def __post_init__(self) -> None:
        spline_count = len(self.residual_adjustment.model.knots.feature_indices)
        indices = self.input_indices
        if indices.shape != (spline_count,) or not np.isin(indices, range(_INPUT_COUNT)).all():
            raise ValueError("The local slopes do not match the additive model's splines.")

    @classmethod
    def from_rows(cls, adjustment: ResidualAdjustment, features: ndarray, ridge: float) -> Self:
        """Give a slope of their own to the splines whose effects vary most among `features`."""
        positions = adjustment.model.knots.locate_values(features)
        variances = positions.interpolate(adjustment.model.effects[:, 0]).var(axis=0)
        ranks = np.argsort(-variances, kind="stable").argsort()
        return cls(adjustment, np.minimum(ranks, _INPUT_COUNT - 1), ridge)

    @cached_property
    def _splines_by_input(self) -> tuple[ndarray, ndarray]:
        order = np.argsort(self.input_indices, kind="stable")
        return order, np.unique(self.input_indices[order], return_index=True)[1]

    def transform(self, features: ndarray) -> ndarray:
        model, (order, starts) = self.residual_adjustment.model, self._splines_by_input
        inputs = np.empty((len(features), len(starts)))
        for batch in model.split_batches(len(features)):
            effects = model.knots.locate_values(features[batch]).interpolate(model.effects[:, 0])
            inputs[batch] = np.add.reduceat(effects[:, order], starts, axis=1)
        return inputs

    def compute_adjustments(self, neighborhoods: Neighborhoods) -> Adjustments:
        score_differences = self._fit_slopes(neighborhoods)[1]
        link = self.residual_adjustment.link
        return Adjustments.from_score_differences(link, score_differences, neighborhoods)

    def compute_feature_adjustments(
        self, neighborhoods: Neighborhoods, query_features: ndarray, neighbor_features: ndarray
    ) -> ndarray:
        slopes = self._fit_slopes(neighborhoods)[0][:, self.input_indices]
        return self.residual_adjustment.compute_feature_adjustments(
            query_features,
            neighbor_features,
            neighborhoods.entry_targets,
            slopes[neighborhoods.weights.entry_queries],
        )

    def _fit_slopes(self, neighborhoods: Neighborhoods) -> tuple[ndarray, ndarray]:
        """Return the (queries, inputs) slopes, and each entry's score difference under them."""
        weights, query_inputs = neighborhoods.weights, neighborhoods.query_inputs
        offset, width = self.residual_adjustment.link.offset, query_inputs.shape[1]
        targets, shares = neighborhoods.entry_targets + (offset or 0.0), weights.shares
        slopes, differences = np.empty(query_inputs.shape), np.empty(len(targets))

        def fit_chunk(start: int, stop: int) -> None:
            _fit_slopes(
                weights.indptr[start : stop + 1],
                weights.indices,
                shares,
                targets,
                offset is not None,
                query_inputs[start:stop],
                neighborhoods.row_inputs,
                self.ridge,
                np.zeros((width + 3, _INPUT_COUNT)),
                slopes[start:stop],
                differences,
            )

        run_parallel_chunks(fit_chunk, len(slopes), _CHUNK_SIZE, weights.n_jobs)
        return slopes, differences


@jit_kernel
def _fit_slopes(
    indptr: ndarray,
    rows: ndarray,
    shares: ndarray,
    targets: ndarray,
    is_log_link: bool,
    query_inputs: ndarray,
    row_inputs: ndarray,
    ridge: float,
    scratch: ndarray,
    slopes: ndarray,
    score_differences: ndarray,
) -> None:
    """Solve each query's bounded ridge regression by coordinate descent.

    With x = query input - neighbor input and t the target adjusted under slopes of 1, raising the
    slopes by δ adds δ · x to t (times the mean of t, under the log link, to first order). The
    variance of t + δ · x is least where Cov(x) δ = -Cov(x, t).
    """
    width = query_inputs.shape[1]
    x, means, cross = scratch[width], scratch[width + 1], scratch[width + 2]
    for query in range(len(slopes)):
        for i in range(width + 3):
            for j in range(_INPUT_COUNT):
                scratch[i, j] = 0.0
        mean_target = 0.0
        for entry in range(indptr[query], indptr[query + 1]):
            share, total = shares[entry], 0.0
            for i in range(width):
                x[i] = query_inputs[query, i] - row_inputs[rows[entry], i]
                total += x[i]
            target = targets[entry] * np.exp(total) if is_log_link else targets[entry] + total
            mean_target += share * target
            for i in range(width):
                weighted = share * x[i]
                means[i] += weighted
                cross[i] += weighted * target
                for j in range(_INPUT_COUNT):
                    scratch[i, j] += weighted * x[j]

        unit = mean_target if is_log_link and mean_target > 0 else 1.0
        for i in range(width):
            cross[i] = (cross[i] - means[i] * mean_target) / unit
            for j in range(width):
                scratch[i, j] -= means[i] * means[j]
            scratch[i, i] += ridge
            slopes[query, i] = 1.0
        for _ in range(_SWEEP_COUNT):
            for i in range(width):
                gradient = cross[i]
                for j in range(width):
                    gradient += scratch[i, j] * (slopes[query, j] - 1.0)
                slope = slopes[query, i] - gradient / scratch[i, i]
                slopes[query, i] = min(max(slope, 0.0), _MAX_SLOPE) if slope == slope else 1.0

        for entry in range(indptr[query], indptr[query + 1]):
            total = 0.0
            for i in range(width):
                total += slopes[query, i] * (query_inputs[query, i] - row_inputs[rows[entry], i])
            score_differences[entry] = total
