"""The GAM + NCA learner of the per-column metric.

A GAM is fitted first. Its scores become coordinates, and its effects give the initial weights.
NCA then optimizes a monotone transformation of each number and the weight of every other
coordinate, so that rows are predicted well by their neighbors.
"""

from dataclasses import dataclass

import numpy as np

from vicinal._metric_learning.design_matrix import build_design_matrix
from vicinal._metric_learning.gam import fit_discriminants, fit_logistic, fit_regression
from vicinal._metric_learning.knots import build_knot_grid, encode_outputs
from vicinal._metric_learning.nca_coordinates import CoordinateLayout
from vicinal._metric_learning.nca_optimizer import NCAOptimizer
from vicinal._metric_learning.spline_metric import SplineMetric
from vicinal._preprocessing import TrainingSet

MAX_TRAINING_ROWS = 24_000
_MAX_TRAINING_VALUES = 20_000_000  # rows × features, down to _MIN_ROW_LIMIT rows
_MIN_ROW_LIMIT = 2000
_MAX_ROWS_FOR_TWO_ITERATIONS = 3000
_MIN_WEIGHT = 0.01
_MIN_TARGET_RANGE = 1e-140  # below this, variances underflow


@dataclass(frozen=True)
class GamNcaLearner:
    """A `MetricLearner` whose metric is a weighted Manhattan distance between splines.

    Parameters
    ----------
    adjust : bool, default=True
        For regression, whether to learn a `ResidualAdjustment` and the metric that suits it.
    random_state : int, default=0
        Seeds the sample of training rows and anchors.
    n_jobs : int, optional
    """

    adjust: bool = True
    random_state: int = 0
    n_jobs: int | None = None

    def fit(self, training_set: TrainingSet) -> SplineMetric | None:
        """Return the metric, or None if the target or every feature is constant."""
        sample = self._sample_rows(training_set.drop_duplicates())
        target = sample.target
        if np.ptp(target) < _MIN_TARGET_RANGE:
            return None
        outputs = encode_outputs(sample)
        grid = build_knot_grid(sample.features, sample.encoder, outputs - outputs.mean(axis=0))
        if grid is None:
            return None

        positions = grid.knots.locate_values(sample.features)
        design = build_design_matrix(grid, positions, sample.sample_weight)
        link = None
        if not sample.is_classification:
            gam, link = fit_regression(design, target)
        elif outputs.shape[1] == 2:
            gam = fit_logistic(design, outputs[:, 1])
        else:
            gam = fit_discriminants(design, outputs)

        layout = CoordinateLayout.from_grid(grid, sample.encoder)
        optimizer = NCAOptimizer(
            sample, layout, positions, gam, link if self.adjust else None, self.n_jobs
        )
        if optimizer.has_tied_candidates():
            return optimizer.build_metric(_MIN_WEIGHT)
        optimizer.run_iteration()
        optimizer.refit_adjustment(design, optimizer.run_iteration())
        if sample.row_count > _MAX_ROWS_FOR_TWO_ITERATIONS:
            optimizer.run_iteration()
        return optimizer.build_metric(_MIN_WEIGHT)

    def _sample_rows(self, training_set: TrainingSet) -> TrainingSet:
        limit = max(_MIN_ROW_LIMIT, _MAX_TRAINING_VALUES // training_set.features.shape[1])
        order = np.random.default_rng(self.random_state).permutation(training_set.row_count)
        return training_set.select_rows(order[: min(MAX_TRAINING_ROWS, limit)]).normalize_weights()
