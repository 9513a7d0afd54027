"""Optimization of the metric's weights by NCA, under a prior centered on the initial weights."""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.optimize import Bounds, minimize

from vicinal._metric_learning.adjustment import ResidualAdjustment, TargetLink
from vicinal._metric_learning.design_matrix import DesignMatrix
from vicinal._metric_learning.gam import GAMFit, fit_least_squares
from vicinal._metric_learning.initial_weights import compute_initial_weights
from vicinal._metric_learning.monotonicity import constrain_effects
from vicinal._metric_learning.nca_coordinates import CoordinateLayout
from vicinal._metric_learning.nca_objective import CandidatePairs, NCACoordinates, NCAObjective
from vicinal._metric_learning.nca_parameters import WeightParameterization
from vicinal._metric_learning.spline_metric import SplineMetric
from vicinal._metric_learning.splines import KnotPositions
from vicinal._preprocessing import TrainingSet
from vicinal._search import RowFilter, build_index

_MAX_ANCHORS = 5000
_MAX_ANCHORS_FOR_ONE_CATEGORY = 500
_MAX_CANDIDATES = 64
_TIE_PROBE_COUNT, _MAX_TIED_ROWS = 16, 2000
_EXCLUDED_DISTANCE = 1000
_MAX_STEPS = 10
_TRUST_RADIUS = 1.0  # per iteration: parameters that moved further would need other candidates
_LOCAL_FIT_WEIGHT = 0.6
_HUBER_THRESHOLD = 3.0  # in mean absolute errors
_TINY = np.finfo(float).tiny


class NCAOptimizer:
    """Alternates between finding each anchor's nearest rows and optimizing the weights on those.

    Parameters
    ----------
    training_set : TrainingSet
        In random order, since the first rows are the anchors.
    layout : CoordinateLayout
    positions : KnotPositions
        Of the training rows.
    gam : GAMFit
    link : TargetLink or None
        If given, neighbors' targets are adjusted by `gam` under this link.
    n_jobs : int or None
    """

    def __init__(
        self,
        training_set: TrainingSet,
        layout: CoordinateLayout,
        positions: KnotPositions,
        gam: GAMFit,
        link: TargetLink | None,
        n_jobs: int | None = None,
    ) -> None:
        self._training_set, self._layout, self._positions = training_set, layout, positions
        self._gam, self._link, self._n_jobs = gam, link, n_jobs
        # A single category has three weights to learn, and huge ties make its searches slow.
        is_one_category = layout.grid.is_category.tolist() == [True]
        anchor_count = _MAX_ANCHORS_FOR_ONE_CATEGORY if is_one_category else _MAX_ANCHORS
        self._anchors = np.arange(min(training_set.row_count, anchor_count))
        weights = training_set.sample_weight
        self._row_weights = np.ones(training_set.row_count) if weights is None else weights
        self._level_effects = gam.effects[:, 0] - gam.effects[:, 0].mean()

        # An anchor's own target must not inform its scores, so it is appended with LOO scores.
        rows = np.append(np.arange(training_set.row_count), self._anchors)
        scores = np.vstack([gam.scores, gam.loo_scores[self._anchors]])
        category_features = layout.grid.knots.feature_indices[layout.categories]
        encodings = positions.select_splines(layout.target_encoded).interpolate(self._level_effects)
        self._coordinates = NCACoordinates(
            number_positions=positions.select_rows(rows).select_splines(layout.numbers),
            codes=training_set.features[:, category_features][rows],
            target_encodings=encodings[rows],
            scores=scores - scores.mean(axis=0),
        )
        encoding_spreads, score_spreads = encodings[rows].std(axis=0), scores.std(axis=0) + _TINY
        self._parameterization = WeightParameterization(
            compute_initial_weights(
                training_set, layout, positions, gam, encoding_spreads, score_spreads
            ),
            layout.assign_groups(scores.shape[1]),
            spline_count=len(layout.grid.is_category),
        )
        self.parameters = np.zeros(len(self._parameterization.penalties))

    def build_metric(self, min_weight: float = 0.0) -> SplineMetric:
        """Return the current metric, without coordinates that weigh at most `min_weight`."""
        weights = self._parameterization.compute_weights(self.parameters)
        metric = self._layout.build_metric(
            weights, self._level_effects, self._gam.effects, min_weight
        )
        if self._link is None:
            return metric
        return replace(metric, adjustment=ResidualAdjustment(metric.model, self._link))

    def has_tied_candidates(self) -> bool:
        """Return whether so many rows tie that an anchor's candidates would be arbitrary."""
        if not self._layout.grid.is_category.all():
            return False
        metric = self.build_metric()
        points = metric.transform(self._training_set.features)
        index, probes = build_index(points, metric.search_metric), points[:_TIE_PROBE_COUNT]
        count = min(_MAX_CANDIDATES, len(points))
        radii = index.query_knn(probes, count, self._n_jobs).distances[count - 1 :: count]
        return np.median(index.query_radius(probes, radii, self._n_jobs).counts) > _MAX_TIED_ROWS

    def run_iteration(self) -> NCAObjective:
        """Recompute each anchor's candidates, then run up to `_MAX_STEPS` L-BFGS-B steps."""
        objective = self.build_objective()
        self.parameters = minimize(
            self.compute_penalized_loss,
            self.parameters,
            args=(objective,),
            jac=True,
            bounds=Bounds(self.parameters - _TRUST_RADIUS, self.parameters + _TRUST_RADIUS),
            options={"maxiter": _MAX_STEPS, "maxfun": _MAX_STEPS + 3},
        ).x
        return objective

    def compute_penalized_loss(
        self, parameters: ndarray, objective: NCAObjective
    ) -> tuple[float, ndarray]:
        """Return the loss plus the prior's penalty, and the gradient by `parameters`."""
        penalties = self._parameterization.penalties
        weights = self._parameterization.compute_weights(parameters)
        loss, weight_gradients = objective.compute_loss_and_gradient(weights)
        gradient = self._parameterization.compute_gradient(weights, weight_gradients)
        return loss + penalties @ parameters**2, gradient + 2 * penalties * parameters

    def build_objective(self) -> NCAObjective:
        """Return the objective over each anchor's nearest rows under the current metric."""
        rows, groups = self._find_candidates(), self._training_set.exclusion_groups
        # Under the softmax, this offset multiplies a candidate's vote by its sample weight.
        offsets = -np.log(self._row_weights)[rows]
        if groups is not None:
            offsets += _EXCLUDED_DISTANCE * (groups[rows] == groups[self._anchors, None])
        block_distances = []
        for block in self._layout.blocks:
            values = self._training_set.features[:, block.features]
            anchor_values = values[self._anchors]
            distances = [block.distance_function(values[slot], anchor_values) for slot in rows.T]
            block_distances.append(np.column_stack(distances).astype(np.float32))
        errors = self._compute_candidate_errors(rows).astype(np.float32)
        return NCAObjective(
            self._coordinates,
            CandidatePairs(rows, errors, offsets.astype(np.float32), block_distances),
            self._row_weights[self._anchors],
            self._training_set.is_classification,
        )

    def refit_adjustment(self, design: DesignMatrix, objective: NCAObjective) -> None:
        """Refit the GAM to the differences between anchors and their neighbors.

        An adjustment only ever spans such a difference, so this fit suits it better than a
        global one. The two are averaged, and then made monotone where the rows allow.
        """
        if self._link is None:
            return
        gam, targets = self._gam, self._link.transform_targets(self._training_set.target)
        contrasts = self._build_contrasts(objective, self._link)
        local_gam = fit_least_squares(
            design.apply_contrasts(contrasts), contrasts @ targets[:, None]
        )
        effects = _LOCAL_FIT_WEIGHT * local_gam.effects + (1 - _LOCAL_FIT_WEIGHT) * gam.effects
        variance = np.average((targets - gam.loo_scores[:, 0]) ** 2, weights=self._row_weights)
        effects = constrain_effects(
            effects, self._layout.grid, self._positions, self._training_set, targets, variance
        )
        scores = self._positions.interpolate(effects).sum(axis=1)
        self._gam = GAMFit(effects, scores, scores + gam.loo_scores - gam.scores)

    def _build_contrasts(self, objective: NCAObjective, link: TargetLink) -> sparse.csr_array:
        """Return (n_anchors, n_rows) coefficients of: anchor − weighted mean of its candidates."""
        weights = np.sqrt(objective.probabilities, dtype=float)  # flatter, for lower variance
        weights /= weights.sum(axis=1, keepdims=True)
        coefficients = np.column_stack([np.ones(len(weights)), -weights])
        coefficients *= np.sqrt(link.compute_residual_scales(self._gam.scores[self._anchors]))
        errors = np.abs(objective.compute_anchor_errors())
        huber_ratios = np.maximum(errors / (_HUBER_THRESHOLD * errors.mean() + _TINY), 1)
        coefficients /= np.sqrt(huber_ratios)[:, None]
        coefficients *= np.sqrt(self._row_weights[self._anchors, None])
        rows = np.column_stack([self._anchors, objective.pairs.rows])
        indptr = np.arange(0, rows.size + 1, rows.shape[1])
        shape = len(rows), self._training_set.row_count
        return sparse.csr_array((coefficients.ravel(), rows.ravel(), indptr), shape)

    def _find_candidates(self) -> ndarray:
        metric = self.build_metric()
        points = metric.transform(self._training_set.features)
        queries = points[self._anchors]
        queries[:, -self._gam.scores.shape[1] :] = self._gam.loo_scores[self._anchors]
        index = build_index(points, metric.search_metric)
        count = min(_MAX_CANDIDATES, len(points) - 1)
        row_filter = RowFilter(excluded_rows=self._anchors)
        neighbors = index.query_knn(queries, count, self._n_jobs, row_filter=row_filter)
        return neighbors.rows.reshape(-1, count)

    def _compute_candidate_errors(self, rows: ndarray) -> ndarray:
        target, link = self._training_set.target, self._link
        anchor_targets = target[self._anchors, None]
        if self._training_set.is_classification:
            return target[rows] != anchor_targets
        if link is None:
            return (target[rows] - anchor_targets) / target.std()
        anchor_scores = self._gam.loo_scores[self._anchors]
        residuals = link.compute_residuals(target, self._gam.scores[:, 0])
        errors = link.restore_targets(residuals[rows], anchor_scores) - anchor_targets
        # The square root is a compromise between absolute and relative errors.
        errors /= np.sqrt(link.compute_residual_scales(anchor_scores))
        return errors / (np.abs(errors).mean() + _TINY)
