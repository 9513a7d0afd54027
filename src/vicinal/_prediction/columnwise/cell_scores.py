"""How suspect each value of a column is, given its donors.

The score is a log likelihood ratio: log q(value) − log p(value). Under p the value is like its
donors'. Under q it is an error: usually a value that is ordinary elsewhere in the column, and
sometimes an arbitrary one. So scores of numbers and categories are comparable, and a column that
the others do not predict scores about 0.

Donors also fail to explain some correct values. The fraction ε of unexplained values is estimated,
and ε² times the column's own distribution is added to p. That changes little while ε is small
enough to be errors, and cancels the score when it is not.
"""

import numpy as np
from numpy import ndarray
from scipy.ndimage import gaussian_filter1d

from vicinal._prediction.columnwise.model import Donors

_ARBITRARY_ERROR_FRACTION = 0.05
_ARBITRARY_DENSITY = 0.15  # uniform over about ±3 standard deviations
_EM_ITERATIONS = 12
_UNCORRECTED_WEIGHT = 0.4  # keeps the order of values whose corrected scores saturate
_MAX_EXCESS = 20.0
_MIN_DOMINANT_FRACTION = 0.3
_SHARE_EXPONENT = 0.7  # a density needs flatter weights than a mean does
_DONOR_OUTLIER_SPREADS = 3.0
_TAIL_START = 3.0  # in standard deviations
_BIN_WIDTH, _BINS_PER_BANDWIDTH = 0.05, 6


def score_categories(codes: ndarray, donors: Donors) -> ndarray:
    """Return the score of each category code."""
    support = np.einsum("qk,qk->q", donors.shares, donors.values == codes[:, None])
    levels, counts = np.unique(codes, return_inverse=True, return_counts=True)[1:]
    frequencies = counts[levels] / len(codes)
    errors = frequencies + _ARBITRARY_ERROR_FRACTION * (1 / len(counts) - frequencies)
    # A rare level has no support by chance more often, so each level has its own ε.
    unexplained = _estimate_unexplained_fractions(support, frequencies, levels)
    return np.log(errors / (support + unexplained**2 * frequencies))


def score_numbers(values: ndarray, donors: Donors) -> ndarray:
    """Return the score of each number. The column must not be constant."""
    central = values.clip(*np.quantile(values, [0.01, 0.99]))
    center, unit = central.mean(), np.ptp(central) or np.ptp(values)
    spread = unit * (((central - center) / unit).std() or ((values - center) / unit).std())

    def standardize_values(numbers: ndarray) -> ndarray:
        """Return z-scores with logarithmic tails."""
        z_scores = ((numbers - center) / (spread * _TAIL_START)).clip(-1e30, 1e30)
        return _TAIL_START * np.arcsinh(z_scores.astype(np.float32))  # single precision, for speed

    scaled = standardize_values(values)
    densities = _estimate_donor_densities(
        scaled, standardize_values(donors.adjusted_values), donors.shares
    )
    ordinary = _compute_t_density(scaled, 1.2)
    errors = ordinary + _ARBITRARY_ERROR_FRACTION * (_ARBITRARY_DENSITY - ordinary)
    # In a column that is mostly 0, how well the zeros are explained says nothing about the rest.
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_dominant = counts[codes] >= _MIN_DOMINANT_FRACTION * len(values)
    unexplained = _estimate_unexplained_fractions(densities, errors, is_dominant.astype(np.intp))
    corrected = np.log(errors / (densities + unexplained**2 * _estimate_marginal_densities(scaled)))
    excess = np.minimum(np.log(errors / densities) - corrected, _MAX_EXCESS)
    return corrected + _UNCORRECTED_WEIGHT * (1 - unexplained) ** 4 * excess


def _compute_t_density(deviations: ndarray, scales: ndarray | float) -> ndarray:
    """Return the density of the t-distribution with 5 degrees of freedom."""
    base = 1 + (deviations / scales) ** 2 / 5
    return 0.3796 / (scales * base * base * base)


def _estimate_donor_densities(values: ndarray, donor_values: ndarray, shares: ndarray) -> ndarray:
    """Return a kernel density estimate over each value's donors, at that value."""
    weights = shares.astype(np.float32) ** _SHARE_EXPONENT
    weights /= weights.sum(axis=1, keepdims=True)
    means, deviations, spreads = _compute_spreads(donor_values, weights)
    # Some donors are errors themselves. Down-weighting those far from the others keeps a repeated
    # error from supporting itself.
    weights /= 1 + (deviations / (_DONOR_OUTLIER_SPREADS * spreads[:, None] + 1e-3)) ** 6
    weights /= weights.sum(axis=1, keepdims=True)
    means, _, spreads = _compute_spreads(donor_values, weights)
    residuals = np.abs(values - means)
    # The bandwidth grows with the donors' disagreement, the column's typical residual, and the
    # step between its values, so that a count of 3 among counts of 2 is not infinitely far.
    unique = np.unique(values)
    steps = np.diff(unique, append=unique[-1])[unique[1:-1].searchsorted(means)]
    scales = 0.4 * spreads + 0.4 * np.median(residuals) + 0.15 * steps + 1e-3
    scales *= max(0.5, 0.5 * np.quantile(residuals / scales, 0.8))
    kernels = _compute_t_density(values[:, None] - donor_values, scales[:, None])
    return np.einsum("qk,qk->q", weights, kernels).astype(float)


def _compute_spreads(values: ndarray, weights: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Return each row's weighted mean, the absolute deviations from it, and their mean."""
    means = np.einsum("qk,qk->q", weights, values)
    deviations = np.abs(values - means[:, None])
    return means, deviations, np.einsum("qk,qk->q", weights, deviations)


def _estimate_marginal_densities(values: ndarray) -> ndarray:
    """Return a binned leave-one-out kernel density estimate at each value."""
    bins = ((values - values.min()) / _BIN_WIDTH).astype(np.intp)
    counts = gaussian_filter1d(
        np.bincount(bins).astype(float), _BINS_PER_BANDWIDTH, mode="constant"
    )
    own_count = 1 / (_BINS_PER_BANDWIDTH * np.sqrt(2 * np.pi))
    return np.maximum(counts[bins] - 1.001 * own_count, 0) / (_BIN_WIDTH * len(values))


def _estimate_unexplained_fractions(explained: ndarray, other: ndarray, groups: ndarray) -> ndarray:
    """Return, for each value, its group's ε in the mixture (1 − ε) × explained + ε × other."""
    fractions, sizes = np.full(len(groups), 0.05), np.bincount(groups)
    for _ in range(_EM_ITERATIONS):
        posteriors = fractions * other / (fractions * other + (1 - fractions) * explained)
        fractions = ((np.bincount(groups, posteriors) + 0.5) / (sizes + 1))[groups]
    return fractions
