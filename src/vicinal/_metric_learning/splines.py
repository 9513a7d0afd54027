"""Linear splines of features, stored as tables with one row per knot."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from vicinal._search.simd.intrinsics import maximum, minimum
from vicinal._utils.jit import jit_kernel

_MAX_BATCH_SIZE = 1 << 16  # rows × splines × scores
_BLOCK_SIZE = 32  # rows


@dataclass(frozen=True, eq=False)
class KnotPositions:
    """For each row and spline, the knot below the value and the fraction of the way to the next."""

    lower_knots: ndarray
    fractions: ndarray

    def select_rows(self, indices: ndarray | slice) -> KnotPositions:
        """Return the positions of some rows."""
        return KnotPositions(self.lower_knots[indices], self.fractions[indices])

    def select_splines(self, indices: ndarray | int) -> KnotPositions:
        """Return the positions on some splines."""
        return KnotPositions(self.lower_knots[:, indices], self.fractions[:, indices])

    def interpolate(self, heights: ndarray) -> ndarray:
        """Evaluate the splines that have `heights`, (n_knots,) or (n_knots, m), at the knots."""
        fractions = self.fractions if heights.ndim == 1 else self.fractions[..., None]
        values = (heights[1:] - heights[:-1]).take(self.lower_knots, axis=0) * fractions
        values += heights.take(self.lower_knots, axis=0)
        return values


@dataclass(frozen=True, eq=False)
class Knots:
    """Spline s reads feature `feature_indices[s]` and has knots `values[offsets[s]:offsets[s+1]]`.

    Knots ascend, and a spline is constant beyond its ends. A category's knots are its codes,
    from that of an unseen level up to the first that is too rare for an effect of its own.
    """

    feature_indices: ndarray
    offsets: ndarray
    values: ndarray

    def __post_init__(self) -> None:
        # The kernel does not check indices, and these arrays may come from a file.
        is_valid = (
            self.feature_indices.ndim == self.values.ndim == 1
            and self.feature_indices.dtype.kind == self.offsets.dtype.kind == "i"
            and self.offsets.shape == (len(self.feature_indices) + 1,)
            and (self.offsets[0], self.offsets[-1]) == (0, len(self.values))
            and (np.diff(self.offsets) >= 2).all()
        )
        if not is_valid:
            raise ValueError("The spline offsets do not match the knot values.")

    def check_feature_count(self, feature_count: int) -> None:
        """Raise ValueError if a spline reads a feature outside [0, feature_count)."""
        if not np.isin(self.feature_indices, range(feature_count)).all():
            raise ValueError(f"The splines do not match the model's {feature_count} features.")

    @property
    def spline_indices(self) -> ndarray:
        """The spline that each knot belongs to."""
        return np.repeat(np.arange(len(self.feature_indices)), np.diff(self.offsets))

    def get_range(self, spline: int) -> slice:
        """Return the indices of one spline's knots."""
        return slice(self.offsets[spline], self.offsets[spline + 1])

    def locate_values(self, features: ndarray) -> KnotPositions:
        """Return the position of each row of `features` on each spline."""
        shape = len(features), len(self.feature_indices)
        lower_knots, fractions = np.empty(shape, np.intp), np.empty(shape)
        _locate_values(
            features, self.feature_indices, self.offsets, self.values, lower_knots, fractions
        )
        return KnotPositions(lower_knots, fractions)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A fitted generalized additive model (GAM): a score is the sum of one effect per spline.

    `effects` has shape (n_knots, n_scores).
    """

    knots: Knots
    effects: ndarray

    def __post_init__(self) -> None:
        if self.effects.ndim != 2 or len(self.effects) != len(self.knots.values):
            raise ValueError("The additive model's effects do not match its knots.")

    def split_batches(self, row_count: int) -> list[slice]:
        """Return row ranges whose per-spline effects fit in the CPU cache."""
        values_per_row = len(self.knots.feature_indices) * max(self.effects.shape[1], 1)
        size = 1 + _MAX_BATCH_SIZE // max(values_per_row, 1)
        return [slice(start, start + size) for start in range(0, row_count, size)]

    def sum_effects(self, positions: KnotPositions) -> ndarray:
        """Return the (n_rows, n_scores) scores of rows that are already located."""
        return positions.interpolate(self.effects).sum(axis=1)

    def compute_scores(self, features: ndarray) -> ndarray:
        """Return the (n_rows, n_scores) scores."""
        scores = np.empty((len(features), self.effects.shape[1]))
        for batch in self.split_batches(len(features)):
            scores[batch] = self.sum_effects(self.knots.locate_values(features[batch]))
        return scores

    def compute_effect_differences(self, first: ndarray, second: ndarray) -> ndarray:
        """Return the effects of `first` minus those of `second`: (n_pairs, n_splines, n_scores)."""
        first_effects = self.knots.locate_values(first).interpolate(self.effects)
        return first_effects - self.knots.locate_values(second).interpolate(self.effects)


@jit_kernel(vectorize=False)
def _locate_values(
    features: ndarray,
    feature_indices: ndarray,
    offsets: ndarray,
    knots: ndarray,
    lower_knots: ndarray,
    fractions: ndarray,
) -> None:
    """The binary searches of a block of rows take their steps in turn, which needs no branch."""
    for start in range(0, len(features), _BLOCK_SIZE):
        rows = range(np.uintp(start), np.uintp(minimum(start + _BLOCK_SIZE, len(features))))
        for spline in range(len(feature_indices)):
            column = np.uintp(feature_indices[spline])
            for row in rows:
                lower_knots[row, spline] = offsets[spline]
            length = offsets[spline + 1] - 1 - offsets[spline]
            while length > 1:
                half = length >> 1
                for row in rows:
                    low = lower_knots[row, spline]
                    is_above = knots[np.uintp(low + half)] <= features[row, column]
                    lower_knots[row, spline] = low + half * is_above
                length -= half
            for row in rows:
                low = lower_knots[row, spline]
                lower, upper = knots[np.uintp(low)], knots[np.uintp(low + 1)]
                fraction = (features[row, column] - lower) / (upper - lower)
                fractions[row, spline] = minimum(maximum(fraction, 0), 1)
