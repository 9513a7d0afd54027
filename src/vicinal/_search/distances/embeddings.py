"""Lower-bound embeddings: coordinates whose plain p-norm never exceeds the metric's norm.

Candidate generators see only these coordinates, so they know nothing about metrics.
"""

from collections.abc import Sequence

import numpy as np

from vicinal._search.distances.kernels import RawMatrix, compute_row_normalization

_MAX_LEVELS = 16  # of one categorical column that the embedding distinguishes
_EPSILON = np.finfo(float).eps


def get_norm_ratio(dimension: int, p: float) -> float:
    """Return the largest ratio of a vector's p-norm to its Euclidean length (Hölder)."""
    return dimension ** max(0, 1 / p - 0.5)


class LowerBoundEmbedding:
    """The coordinates of a row are `transform(rows) * scales`. This base class only scales."""

    def __init__(self, scales: np.ndarray) -> None:
        self.scales = scales

    @property
    def width(self) -> int:
        return len(self.scales)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def transform_raw(self, rows: np.ndarray) -> RawMatrix:
        """Return `transform(rows)` for a kernel, which applies any row normalization itself."""
        return RawMatrix.from_array(self.transform(rows))

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        """Return a bound on the mean absolute error of the coordinates of any one of `rows`."""
        return 0.0


class MixedEmbedding(LowerBoundEmbedding):
    """Numbers as they are, categories as indicators, and geo points on the unit sphere.

    Merging levels can only shorten a distance, so levels that the sample lacks map to the origin,
    and a column with many levels is hashed into _MAX_LEVELS.
    """

    def __init__(
        self,
        sample: np.ndarray,
        p: float,
        numeric_weights: np.ndarray,
        mismatch_weights: np.ndarray,
        geo_columns: Sequence[int],
        geo_weights: np.ndarray,
    ) -> None:
        self._numeric_columns = np.flatnonzero(numeric_weights)
        self._categorical_columns = np.flatnonzero(mismatch_weights)
        self._geo_columns, self._max_geo_weight = geo_columns, geo_weights.max(initial=0)
        self._hashed_positions = []
        positions: list[int] = []
        positive_levels: list[float] = []
        negative_levels: list[float] = []
        indicator_scales: list[float] = []
        for position, column in enumerate(self._categorical_columns):
            levels = np.unique(sample[:, column]).astype(float)
            if len(levels) > _MAX_LEVELS:
                self._hashed_positions.append(position)
                levels = np.arange(float(_MAX_LEVELS))
            if p == 1 or len(levels) == 2:
                # Levels at +1/2 and -1/2 of an axis are 1 apart, and in L1 1 from other axes' too.
                positive, negative = levels[::2], np.append(levels, np.nan)[1::2]
                scale = mismatch_weights[column] / 2
            else:  # two one-hot vectors are 2 ** (1 / p) apart
                positive, negative = levels, np.full(len(levels), np.nan)
                scale = mismatch_weights[column] / 2 ** (1 / p)
            positions += [position] * len(positive)
            indicator_scales += [scale] * len(positive)
            positive_levels.extend(positive)
            negative_levels.extend(negative)
        self._positions = np.array(positions, np.intp)
        self._positive_levels = np.array(positive_levels)
        self._negative_levels = np.array(negative_levels)
        sphere_scales = np.repeat(geo_weights / get_norm_ratio(3, p), 3)  # a chord is below its arc
        numeric_scales = numeric_weights[self._numeric_columns]
        scales = np.concatenate([numeric_scales, indicator_scales, sphere_scales])
        super().__init__(scales if len(scales) else np.zeros(1))

    def transform(self, rows: np.ndarray) -> np.ndarray:
        coordinates = np.zeros((len(rows), self.width))
        start = len(self._numeric_columns)
        stop = start + len(self._positions)
        coordinates[:, :start] = rows[:, self._numeric_columns]
        levels = rows[:, self._categorical_columns]
        if hashed := self._hashed_positions:
            levels[:, hashed] = np.floor(levels[:, hashed]) % _MAX_LEVELS
        levels = levels[:, self._positions]
        is_positive, is_negative = levels == self._positive_levels, levels == self._negative_levels
        coordinates[:, start:stop] = is_positive.view(np.int8) - is_negative
        for column in self._geo_columns:
            latitudes, longitudes = rows[:, column : column + 2].astype(float).T
            radii = np.cos(latitudes)
            coordinates[:, stop] = np.sin(latitudes)
            coordinates[:, stop + 1] = radii * np.cos(longitudes)
            coordinates[:, stop + 2] = radii * np.sin(longitudes)
            stop += 3
        return coordinates

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        if not self._geo_columns:
            return 0.0
        # Each sine is off by a few ulps of 1, and a longitude difference by an ulp of a longitude.
        max_longitude = max(np.abs(rows[:, column + 1]).max() for column in self._geo_columns)
        return 8 * _EPSILON * (1 + float(max_longitude)) * self._max_geo_weight


class UnitEmbedding(LowerBoundEmbedding):
    """Rows scaled to unit length, after subtracting their mean if `is_centered`."""

    def __init__(self, n_features: int, is_centered: bool) -> None:
        super().__init__(np.ones(n_features))
        self._is_centered = is_centered

    def transform(self, rows: np.ndarray) -> np.ndarray:
        normalization = compute_row_normalization(rows, self._is_centered, n_jobs=1)
        if (normalization["prescale"] != 1).any():
            rows = rows * normalization["prescale"][:, None]
        if self._is_centered:
            rows = rows - normalization["shift"][:, None]
        return rows * normalization["scale"][:, None]

    def transform_raw(self, rows: np.ndarray) -> RawMatrix:
        return RawMatrix.from_array(rows, compute_row_normalization(rows, self._is_centered, 1))

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        # The coordinates are the distance function's own, but it rounds a norm under 1e-14 to zero.
        return 1e-14


class WhiteningEmbedding(LowerBoundEmbedding):
    """Rows projected onto `axes`, relative to a `center` that keeps the products small."""

    def __init__(self, axes: np.ndarray, center: np.ndarray) -> None:
        super().__init__(np.ones(len(axes)))
        self._axes, self._center = axes, center
        # A dot product of n differences is off by at most (n + 2) eps Σ|term|. That happens here
        # and in the distance function, and a factor of 2 covers the higher-order terms.
        self._error_rates = 4 * (len(axes) + 2) * _EPSILON * np.abs(axes).max(axis=0)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self._center) @ self._axes.T

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        return float((np.abs(rows - self._center) @ self._error_rates).max())


class ResampledEmbedding(LowerBoundEmbedding):
    """Coordinates `columns` of a Euclidean embedding, in which each occurs at least once.

    The m copies of a coordinate are scaled by 1 / sqrt(m), which preserves all distances.
    """

    def __init__(self, source: LowerBoundEmbedding, columns: np.ndarray) -> None:
        super().__init__((source.scales / np.sqrt(np.bincount(columns)))[columns])
        self._source, self._columns = source, columns

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return self._source.transform(rows).take(self._columns, axis=1)

    def transform_raw(self, rows: np.ndarray) -> RawMatrix:
        return self._source.transform_raw(rows).take_columns(self._columns)

    def compute_rounding_error(self, rows: np.ndarray) -> float:
        return self._source.compute_rounding_error(rows)  # the error's length is preserved too
