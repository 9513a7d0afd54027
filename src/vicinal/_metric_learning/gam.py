"""Fitting of the generalized additive model (GAM): a spline per number, an effect per level.

It is a ridge regression whose penalties are estimated from the data by MacKay's evidence updates,
so that an uninformative column shrinks to zero and a spline bends only where the data support it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy.linalg import lapack
from scipy.special import expit

from vicinal._metric_learning.adjustment import TargetLink
from vicinal._metric_learning.design_matrix import DesignMatrix

# Both are indexed by TermKind. The pooling strength is the number of degrees of freedom with which
# a group's prior variance is drawn to that of all terms of its kind.
_INITIAL_VARIANCES = np.array([0.1, 0.1, 0.02, 0.05])
_POOLING_STRENGTHS = np.array([2.0, 0.5, 0.3, 0.5])
_ITERATION_COUNT = 7
_STEP_SIZES = np.array([0.03, 0.1, 0.3, 1.0])[:, None]
_MAX_DISCRIMINANTS = 16
_LOG_LINK_OFFSETS = (0.02, 0.5)  # as fractions of the mean target
_MAX_RESIDUAL_RATIO = 8  # to the mean absolute residual


@dataclass(frozen=True, eq=False)
class GAMFit:
    """Effects (n_knots, n_scores), with in-sample and leave-one-out scores (n_rows, n_scores)."""

    effects: ndarray
    scores: ndarray
    loo_scores: ndarray


class RegressionFit(NamedTuple):
    """A GAM of the target under `link`."""

    gam: GAMFit
    link: TargetLink


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The Gaussian posterior of the coefficients, whose covariance is `factor.T @ factor`."""

    factor: ndarray
    effective_dof: ndarray  # from 0 to 1 per coefficient: how far the data determine it

    @classmethod
    def from_hessian(cls, hessian: ndarray, prior_variances: ndarray) -> _Posterior:
        prior_scales = np.sqrt(prior_variances)
        precision = hessian * prior_scales * prior_scales[:, None]
        precision[np.diag_indices_from(precision)] += 1
        cholesky, status = lapack.dpotrf(precision, lower=True)
        if status:  # rounding error exceeded the prior's precision
            return cls.from_hessian(hessian, prior_variances / 10)
        inverse = lapack.dtrtri(cholesky, lower=True)[0]
        return cls(inverse * prior_scales, np.maximum(1 - (inverse**2).sum(axis=0), 0))

    def multiply_covariance(self, vectors: ndarray) -> ndarray:
        return self.factor.T @ (self.factor @ vectors)

    def compute_score_variances(self, values: ndarray) -> ndarray:
        whitened = values.astype(np.float32, copy=False) @ self.factor.T.astype(np.float32)
        return np.einsum("ij,ij->i", whitened, whitened)


def fit_least_squares(design: DesignMatrix, targets: ndarray) -> GAMFit:
    """Fit (n_rows, n_outputs) `targets` under one set of penalties."""
    row_count, output_count = targets.shape
    weights = design.row_weights[:, None]
    means = np.average(targets, axis=0, weights=design.sample_weight)
    variance = np.average((targets - means) ** 2, axis=0, weights=design.sample_weight).mean()
    scale = max(np.sqrt(variance), np.finfo(float).tiny)
    standardized = (targets - means) / scale
    moments = design.values.T @ (standardized * weights)

    prior_variances, noise_variance = _INITIAL_VARIANCES[design.term_kinds], 0.5
    for _ in range(_ITERATION_COUNT):
        posterior = _Posterior.from_hessian(design.gram / noise_variance, prior_variances)
        noise_precision = 1 / noise_variance
        coefficients = posterior.multiply_covariance(moments / noise_variance)
        explained = np.sum(coefficients * (2 * moments - design.gram @ coefficients)) / output_count
        residual_dof = max(row_count - 1 - posterior.effective_dof.sum(), 1)
        noise_variance = max((row_count - explained) / residual_dof, 1e-6)
        prior_variances = _update_variances(design, coefficients, posterior.effective_dof)

    scores = design.values @ coefficients
    leverages = posterior.compute_score_variances(design.values) * noise_precision + 1 / row_count
    leverages = np.minimum(leverages[:, None] * weights.astype(leverages.dtype), 0.99)
    loo_scores = (scores - leverages * standardized) / (1 - leverages)
    effects = _compute_effects(design, coefficients * scale, means)
    return GAMFit(effects, scores * scale + means, loo_scores * scale + means)


def fit_logistic(design: DesignMatrix, is_positive: ndarray) -> GAMFit:
    """Fit the log-odds of `is_positive`, an array of 0 and 1, by Newton's method."""
    weights, term_count = design.row_weights, len(design.term_kinds)
    values = np.ones((len(is_positive), term_count + 1), np.float32, order="F")
    values[:, :-1] = design.values  # the last column is the intercept
    prevalence = (np.sum(is_positive * weights) + 0.5) / (len(is_positive) + 1)
    coefficients = np.append(np.zeros(term_count), np.log(prevalence / (1 - prevalence)))
    prior_variances = np.append(4 * _INITIAL_VARIANCES[design.term_kinds], 100)
    scores = np.full(len(values), coefficients[-1])

    for iteration in range(_ITERATION_COUNT + 1):
        probabilities = expit(scores)
        curvatures = probabilities * (1 - probabilities) * weights
        weighted = values * np.sqrt(curvatures + 1e-5, dtype=np.float32)[:, None]
        posterior = _Posterior.from_hessian((weighted.T @ weighted).astype(float), prior_variances)
        residuals = ((is_positive - probabilities) * weights).astype(np.float32)
        step = posterior.multiply_covariance(residuals @ values - coefficients / prior_variances)
        score_step = values @ step.astype(np.float32)

        # Line search: a few confident errors can make the full Newton step overshoot.
        margins = (scores + _STEP_SIZES * score_step) * (1 - 2 * is_positive)
        losses = (np.logaddexp(0, margins) * weights).sum(axis=1)
        penalties = (coefficients + _STEP_SIZES * step) ** 2 @ (0.5 / prior_variances)
        step_size = _STEP_SIZES[np.argmin(losses + penalties)]
        coefficients, scores = coefficients + step_size * step, scores + step_size * score_step
        if 0 < iteration < _ITERATION_COUNT - 1:
            prior_variances[:-1] = _update_variances(
                design, coefficients[:-1, None], posterior.effective_dof[:-1]
            )

    # One Newton step from the fit approximates leaving a row out.
    variances = posterior.compute_score_variances(values)
    influences = variances * (is_positive - expit(scores)) * weights
    influences /= np.maximum(1 - variances * curvatures, 0.05)
    effects = _compute_effects(design, coefficients[:-1, None], coefficients[-1])
    return GAMFit(effects, scores[:, None], (scores - influences)[:, None])


def fit_discriminants(design: DesignMatrix, indicators: ndarray) -> GAMFit:
    """Fit the scores that best separate the classes, in within-class standard deviations.

    This is discriminant analysis by optimal scoring of the (n_rows, n_classes) `indicators`.
    """
    fit = fit_least_squares(design, indicators)
    priors = np.average(indicators, axis=0, weights=design.sample_weight)
    scales = np.sqrt(priors)
    centered = (indicators - priors) * design.row_weights[:, None]
    covariance = (centered / scales).T @ (fit.scores / scales) / len(centered)
    eigenvalues, eigenvectors = np.linalg.eigh((covariance + covariance.T) / 2)
    count = min(len(scales) - 1, _MAX_DISCRIMINANTS)
    eigenvalues = eigenvalues[::-1][:count].clip(1e-6, 0.98)
    projection = eigenvectors[:, ::-1][:, :count] / scales[:, None]
    projection = projection / np.sqrt(eigenvalues * (1 - eigenvalues))
    return GAMFit(fit.effects @ projection, fit.scores @ projection, fit.loo_scores @ projection)


def fit_regression(design: DesignMatrix, targets: ndarray) -> RegressionFit:
    """Fit `targets` or their logarithm, whichever has the lower leave-one-out error."""
    links = [TargetLink()]
    if targets.min() >= 0 and targets.std() > 0.15 * targets.mean():
        links += [TargetLink(fraction * float(targets.mean())) for fraction in _LOG_LINK_OFFSETS]

    def compute_loo_error(fit: RegressionFit) -> float:
        scores = fit.gam.loo_scores[:, 0]
        residuals = fit.link.compute_residuals(targets, scores)
        mean_residual = np.average(residuals, weights=design.sample_weight)
        predictions = fit.link.restore_targets(np.asarray(mean_residual), scores)
        errors = np.abs(predictions.clip(targets.min(), targets.max()) - targets)
        return float(np.average(errors**1.5, weights=design.sample_weight))

    fits = (
        RegressionFit(fit_least_squares(design, link.transform_targets(targets)[:, None]), link)
        for link in links
    )
    gam, link = min(fits, key=compute_loo_error)
    # Winsorize the residuals: one outlier could otherwise distort the effect of a rare value.
    for _ in range(2):
        residuals = link.transform_targets(targets)[:, None] - gam.loo_scores
        mean_residual = np.average(np.abs(residuals[:, 0]), weights=design.sample_weight)
        limit = _MAX_RESIDUAL_RATIO * mean_residual
        if np.abs(residuals).max() > limit:
            gam = fit_least_squares(design, gam.loo_scores + residuals.clip(-limit, limit))
    return RegressionFit(gam, link)


def _update_variances(
    design: DesignMatrix, coefficients: ndarray, effective_dof: ndarray
) -> ndarray:
    """Return MacKay's update, Σ coefficient² / Σ dof per group, pooled within each term kind."""

    def sum_within(values: ndarray, groups: ndarray) -> ndarray:
        return np.bincount(groups, values)[groups]

    squares = (coefficients**2).mean(axis=1)
    kinds, groups = design.term_kinds, design.penalty_groups
    pooled = sum_within(squares, kinds) / (sum_within(effective_dof, kinds) + 1e-9)
    strengths = _POOLING_STRENGTHS[kinds]
    group_dof = sum_within(effective_dof, groups) + strengths
    return ((sum_within(squares, groups) + strengths * pooled) / group_dof).clip(1e-8, 100)


def _compute_effects(design: DesignMatrix, coefficients: ndarray, intercept: ndarray) -> ndarray:
    # A score sums one effect per spline, so each spline carries an equal part of the intercept.
    return design.knot_heights @ coefficients + intercept / design.spline_count
