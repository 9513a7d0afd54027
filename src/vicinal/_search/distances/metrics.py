"""The metrics that run on the dense kernels.

Each supplies the parameters of the distance function and a lower-bound embedding.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from vicinal._search.distances.embeddings import (
    LowerBoundEmbedding,
    MixedEmbedding,
    UnitEmbedding,
    WhiteningEmbedding,
    get_norm_ratio,
)
from vicinal._search.distances.kernels import (
    COSINE,
    MAHALANOBIS,
    UNWEIGHTED,
    WEIGHTED,
    ColumnGroup,
    DistanceParams,
    RawMatrix,
    compute_row_normalization,
    create_distance_params,
)


class Metric(ABC):
    """distance = norm ** (2 if squared else 1) / divisor, for a p-norm of differences."""

    p: float = 2
    squared: bool = False
    divisor: float = 1

    @abstractmethod
    def create_params(self) -> DistanceParams:
        """Return the parameters of `compute_distances`."""

    @abstractmethod
    def create_embedding(self, sample: np.ndarray) -> LowerBoundEmbedding:
        """Return an embedding that is valid for any rows, and tight for rows like `sample`."""

    def prepare_rows(self, rows: np.ndarray, n_jobs: int | None = 1) -> RawMatrix:
        """Return `rows` as `compute_distances` takes them."""
        return RawMatrix.from_array(rows)

    def validate_rows(self, rows: np.ndarray) -> None:  # noqa: B027
        """Raise ValueError if the metric is undefined for `rows`."""

    def convert_to_norm(self, distance: ArrayLike) -> np.ndarray:
        """Return the p-norm, which the embedding bounds, of a pair of rows at `distance`."""
        norm = np.multiply(distance, self.divisor)
        return np.sqrt(norm) if self.squared else norm


class MixedMinkowskiMetric(Metric):
    """The p-norm of weight × difference, with one difference per column.

    The difference is |a − b| for a number, 0 or 1 for a category, and the great-circle angle for a
    geo point. A geo point is the latitude in one of `geo_columns` and the longitude in the next
    column, in radians. Each (start, stop) of `vector_ranges` is a vector, whose difference is the
    Euclidean distance over those columns. Both have the weight of their first column.
    """

    def __init__(
        self,
        weights: ArrayLike,
        p: float = 1,
        is_categorical: ArrayLike = False,
        geo_columns: Sequence[int] = (),
        squared: bool = False,
        divisor: float = 1,
        vector_ranges: Sequence[tuple[int, int]] = (),
    ) -> None:
        self.weights = np.array(weights, float)
        if not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ValueError("Column weights must be finite and not negative.")
        self.is_categorical = np.zeros(len(self.weights), bool) | np.asarray(is_categorical, bool)
        self.p, self.geo_columns, self.squared, self.divisor = p, [*geo_columns], squared, divisor
        self.vector_ranges = [*vector_ranges]
        scalar_weights = self.get_scalar_weights()
        self._numeric_weights = scalar_weights * ~self.is_categorical
        self._mismatch_weights = scalar_weights * self.is_categorical
        self._is_mixed = bool(self.geo_columns or self.is_categorical.any())
        is_plain_norm = p in (1, 2) and not squared and divisor == 1
        self._kind = (
            UNWEIGHTED if is_plain_norm and (self._numeric_weights == 1).all() else WEIGHTED
        )

    def _get_column_groups(self) -> list[ColumnGroup]:
        geo_points = [ColumnGroup(i, i + 2, self.weights[i], True) for i in self.geo_columns]
        vectors = [ColumnGroup(i, stop, self.weights[i], False) for i, stop in self.vector_ranges]
        return geo_points + vectors

    def get_scalar_weights(self) -> np.ndarray:
        """Return the weights, with zeros in the columns of geo points and vectors."""
        weights = self.weights.copy()
        for group in self._get_column_groups():
            weights[group.start : group.stop] = 0
        return weights

    def create_params(self) -> DistanceParams:
        return create_distance_params(
            self._kind,
            self.p,
            self._numeric_weights,
            mismatch_weights=self._mismatch_weights,
            column_groups=self._get_column_groups(),
            squared=self.squared,
            divisor=self.divisor,
        )

    def create_embedding(self, sample: np.ndarray) -> LowerBoundEmbedding:
        numeric_weights = self._numeric_weights.copy()
        for start, stop in self.vector_ranges:
            numeric_weights[start:stop] = self.weights[start] / get_norm_ratio(stop - start, self.p)
        if not self._is_mixed:
            return LowerBoundEmbedding(numeric_weights)
        geo_weights = self.weights[self.geo_columns]
        return MixedEmbedding(
            sample, self.p, numeric_weights, self._mismatch_weights, self.geo_columns, geo_weights
        )

    def validate_rows(self, rows: np.ndarray) -> None:
        for column in self.geo_columns:
            if (latitude := np.abs(rows[:, column]).max()) > np.pi / 2 + 1e-6:
                raise ValueError(
                    f"Column {column} has latitude {latitude:g}, but in radians none exceeds π/2. "
                    "Give (latitude, longitude), and convert degrees with numpy.radians."
                )


class CosineMetric(Metric):
    """Cosine distance, or correlation if `is_centered`: half the squared distance of unit rows."""

    squared = True
    divisor = 2

    def __init__(self, n_features: int, is_centered: bool) -> None:
        self.n_features, self.is_centered = n_features, is_centered

    def create_params(self) -> DistanceParams:
        return create_distance_params(COSINE, 2, np.ones(self.n_features), squared=True, divisor=2)

    def create_embedding(self, sample: np.ndarray) -> LowerBoundEmbedding:
        return UnitEmbedding(self.n_features, self.is_centered)

    def prepare_rows(self, rows: np.ndarray, n_jobs: int | None = 1) -> RawMatrix:
        return RawMatrix.from_array(rows, compute_row_normalization(rows, self.is_centered, n_jobs))


class MahalanobisMetric(Metric):
    """Euclidean distance along `axes`, where `axes.T @ axes` is the inverse covariance."""

    def __init__(self, inverse_covariance: np.ndarray) -> None:
        matrix = (inverse_covariance + inverse_covariance.T) / 2
        scales = np.sqrt(np.abs(matrix.diagonal()))  # factored out, so that no unit matters
        scales[scales == 0] = 1
        eigenvalues, eigenvectors = np.linalg.eigh(matrix / scales / scales[:, None])
        if not eigenvalues.min() >= -1e-6 * eigenvalues.max():
            raise ValueError("VI must be an inverse covariance: it is not positive semi-definite.")
        self.axes = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T * scales

    def create_params(self) -> DistanceParams:
        return create_distance_params(MAHALANOBIS, 2, np.zeros(len(self.axes)), axes=self.axes)

    def create_embedding(self, sample: np.ndarray) -> LowerBoundEmbedding:
        return WhiteningEmbedding(self.axes, np.median(sample.astype(float), axis=0))
