"""The basis functions of the GAM, evaluated at the knots and at the training rows."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from vicinal._metric_learning.knots import KnotGrid
from vicinal._metric_learning.splines import KnotPositions


class TermKind(IntEnum):
    """The kinds of basis function. Each kind has its own prior."""

    LINEAR = 0  # a number's z-score
    RAMP = 1  # rises across one segment; together, a random-walk prior on the curve
    STEP = 2  # rises across a segment in which the tree splits
    LEVEL = 3  # the indicator of a category level


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The centered terms of the GAM.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_terms)
    knot_heights : ndarray of shape (n_knots, n_terms)
    term_kinds : ndarray of shape (n_terms,)
        The `TermKind` of each term.
    penalty_groups : ndarray of shape (n_terms,)
        The terms of a group share one prior variance.
    spline_count : int
    sample_weight : ndarray of shape (n_rows,) or None
        Row weights with mean 1.
    """

    values: ndarray
    knot_heights: ndarray
    term_kinds: ndarray
    penalty_groups: ndarray
    spline_count: int
    sample_weight: ndarray | None = None

    @property
    def row_weights(self) -> ndarray:
        """`sample_weight`, or ones."""
        return np.ones(len(self.values)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def gram(self) -> ndarray:
        """The weighted Gram matrix of the terms."""
        values = self.values
        if self.sample_weight is not None:
            values = values * np.sqrt(self.sample_weight)[:, None]
        return values.T @ values

    def apply_contrasts(self, contrasts: sparse.csr_array) -> DesignMatrix:
        """Return the unweighted design of the linear combinations `contrasts` of the rows."""
        values = contrasts @ np.ascontiguousarray(self.values)
        return replace(self, values=values, sample_weight=None)


class _SplineTerms(NamedTuple):
    knot_heights: ndarray
    kinds: ndarray


def build_design_matrix(
    grid: KnotGrid, positions: KnotPositions, sample_weight: ndarray | None = None
) -> DesignMatrix:
    """Return the design of the rows at `positions`. `sample_weight` must have mean 1."""
    splines = [_build_terms(grid, spline) for spline in range(len(grid.is_category))]
    kinds = np.concatenate([terms.kinds for terms in splines])
    term_splines = np.repeat(np.arange(len(splines)), [len(terms.kinds) for terms in splines])
    knot_heights = np.zeros((len(grid.knots.values), len(kinds)))
    values = np.empty((len(positions.fractions), len(kinds)), order="F")
    start = 0
    for spline, terms in enumerate(splines):
        columns, knots = slice(start, start + len(terms.kinds)), grid.knots.get_range(spline)
        lower_knots = positions.lower_knots[:, spline] - knots.start
        block = KnotPositions(lower_knots, positions.fractions[:, spline]).interpolate(
            terms.knot_heights
        )
        means = np.average(block, axis=0, weights=sample_weight)
        values[:, columns], knot_heights[knots, columns] = block - means, terms.knot_heights - means
        start = columns.stop
    # Each step has its own penalty, so that a few can stay large. Other terms share by kind.
    keys = np.where(
        kinds == TermKind.STEP, -1 - np.arange(len(kinds)), len(TermKind) * term_splines + kinds
    )
    groups = np.unique(keys, return_inverse=True)[1]
    return DesignMatrix(values, knot_heights, kinds, groups, len(splines), sample_weight)


def _build_terms(grid: KnotGrid, spline: int) -> _SplineTerms:
    knots = grid.knots.get_range(spline)
    knot_count = knots.stop - knots.start
    if grid.is_category[spline]:
        # The first knot (unseen levels) and the last (rare levels) have no effect.
        return _SplineTerms(np.eye(knot_count)[:, 1:-1], np.full(knot_count - 2, TermKind.LEVEL))
    if knot_count == 2:
        return _SplineTerms(grid.z_scores[knots, None], np.array([TermKind.LINEAR]))
    rises = np.tri(knot_count)
    ramps = (rises * np.sqrt(grid.row_fractions[knots]))[:, 1:]
    steps = rises[:, grid.split_gains[knots] > 0]
    kinds = np.repeat(
        [TermKind.LINEAR, TermKind.RAMP, TermKind.STEP], [1, ramps.shape[1], steps.shape[1]]
    )
    return _SplineTerms(np.column_stack([grid.z_scores[knots], ramps, steps]), kinds)
