"""Standard errors and 95% confidence intervals of a mean."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

CONFIDENCE = 0.95


class StandardError(NamedTuple):
    """The standard error of a mean, and the t-distribution quantile of its confidence interval."""

    value: float
    critical_value: float

    @property
    def half_width(self) -> float:
        return self.value * self.critical_value


def compute_standard_error(values: np.ndarray, groups: np.ndarray | None = None) -> StandardError:
    """Return the standard error of `values.mean()`, or NaN with fewer than two observations.

    Errors within a group are correlated, so with `groups` (one integer code per value) this is
    the cluster-robust estimate, in which each group is one observation.
    """
    deviations = values - values.mean()
    if groups is not None and np.ptp(groups) > 0:
        deviations = np.bincount(groups, deviations)[np.bincount(groups) > 0]
    count = len(deviations)
    if count < 2:
        return StandardError(np.nan, np.nan)
    error = np.sqrt(np.sum(deviations**2) * count / (count - 1)) / len(values)
    return StandardError(float(error), float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)))


def compute_wilson_interval(
    proportion: float, sample_size: float, critical_value: float
) -> np.ndarray:
    """Return the bounds of Wilson's score interval, which has a width even at 0 and 1."""
    shrinkage = critical_value**2 / sample_size
    variance = (proportion * (1 - proportion) + shrinkage / 4) / sample_size
    offsets = critical_value * np.sqrt(variance) * np.array([-1, 1])
    return np.clip((proportion + shrinkage / 2 + offsets) / (1 + shrinkage), 0, 1)


def compute_log_interval(mean: float, error: StandardError) -> np.ndarray:
    """Return bounds that are symmetric on a log scale, as suits a skewed, non-negative loss."""
    relative_error = error.value / mean if mean > 0 else 0
    return mean * np.exp(error.critical_value * relative_error * np.array([-1, 1]))
