"""Standard k-NN preprocessing: scale the numbers, encode the categories, apply a named metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from vicinal._metric_learning.fixed_metrics import FeatureSelection, MinkowskiMetric, NamedMetric
from vicinal._metric_learning.norm import EARTH_RADIUS_KM, WeightedNorm
lazy from vicinal._preprocessing import TableEncoder, TrainingSet
lazy from vicinal._search import MINKOWSKI_POWERS

SCALES = ("standard", "minmax", "robust", "none")
CATEGORY_ENCODINGS = ("mismatch", "onehot", "dummy")
_MAX_ONE_HOT_SIZE = 500_000_000  # rows × coordinates


def get_minkowski_power(metric: str | Callable[..., float], p: float) -> float | None:
    """Return the p of a metric that is a p-norm of per-feature differences, else None."""
    if metric == "minkowski":
        return p
    if metric in ("hamming", "haversine"):
        return 1.0
    return None if callable(metric) or metric == "sqeuclidean" else MINKOWSKI_POWERS.get(metric)


class Scaling(NamedTuple):
    """Per-feature statistics: scaled value = (value − center) / spread."""

    centers: ndarray
    spreads: ndarray


def compute_scaling(features: ndarray, scale: str) -> Scaling:
    """Return the statistics of scikit-learn's StandardScaler, MinMaxScaler or RobustScaler."""
    if scale == "standard":
        centers, ranges = features.mean(axis=0), np.ptp(features, axis=0)
        units = np.where(ranges > 0, ranges, 1)  # factored out, so that squares cannot overflow
        return Scaling(centers, ((features - centers) / units).std(axis=0) * ranges)
    if scale == "minmax":
        return Scaling(features.min(axis=0), np.ptp(features, axis=0))
    if scale == "robust":
        lower, median, upper = np.quantile(features, [0.25, 0.5, 0.75], axis=0)
        return Scaling(median, upper - lower)
    return Scaling(np.zeros(features.shape[1]), np.ones(features.shape[1]))


@dataclass(frozen=True)
class FixedMetricLearner:
    """A `MetricLearner` that fits only feature scales and ignores the target.

    The fields are the table estimators' parameters of the same names. A date counts as its number
    of days. A geographic point, a text or a vector has the total spread of one number.
    """

    metric: str | Callable[..., float] = "manhattan"
    p: float = 2
    scale: str = "standard"
    categories: str = "mismatch"
    column_weights: Mapping[str, float] = field(default_factory=dict)

    def fit(self, training_set: TrainingSet) -> MinkowskiMetric | NamedMetric:
        """Return the metric for the features of `training_set`."""
        return self.fit_features(training_set.encoder, training_set.features)

    def fit_features(
        self, encoder: TableEncoder, features: ndarray
    ) -> MinkowskiMetric | NamedMetric:
        """Return the metric for `features`, the output of `encoder`."""
        power = get_minkowski_power(self.metric, self.p)
        selection = self._select_features(encoder, len(features), power)
        selected = selection.feature_indices
        centers, spreads = self._compute_scaling(encoder, features, power)
        if self.metric == "hamming":
            spreads[:] = np.count_nonzero(~encoder.is_derived)
        factors = np.array([self.column_weights.get(name, 1.0) for name in encoder.columns])
        weights = (factors[encoder.column_indices] / spreads)[selected]
        if power is None:
            return NamedMetric(selection, centers[selected], weights, self.metric)
        if self.metric == "hamming":
            norm = WeightedNorm(weights, power, np.ones(len(selected), bool), selected[:0])
        else:
            norm = build_norm(encoder, selection, weights, power)
        return MinkowskiMetric(selection, norm)

    def _compute_scaling(
        self, encoder: TableEncoder, features: ndarray, power: float | None
    ) -> Scaling:
        centers, spreads = compute_scaling(features, self.scale)
        is_scaled = self.scale != "none"
        for block in encoder.get_feature_blocks("latitude"):
            north, east = spreads[block]
            east *= np.cos(np.median(features[:, block.start]))
            spreads[block] = np.hypot(north, east) if is_scaled else 1 / EARTH_RADIUS_KM
        for block in encoder.get_feature_blocks("text") if is_scaled else ():
            spreads[block] = np.linalg.norm(spreads[block], power or 2)
        for block in encoder.get_feature_blocks("vector") if is_scaled else ():
            # Centering would change the angles between vectors.
            centers[block], spreads[block] = 0, np.linalg.norm(spreads[block])
        is_category = encoder.kinds == "category"
        spreads[is_category | (spreads < np.finfo(float).tiny)] = 1
        centers[is_category] = 0
        return Scaling(centers, spreads)

    def _select_features(
        self, encoder: TableEncoder, row_count: int, power: float | None
    ) -> FeatureSelection:
        is_used = ~encoder.is_derived
        if self.metric == "haversine":
            is_used = np.isin(encoder.kinds, ["latitude", "longitude"])
            if not is_used.any():
                raise ValueError(
                    "The haversine metric needs a latitude and a longitude column. Give them the "
                    "role 'place'."
                )
        is_one_hot = self.categories != "mismatch" or power is None
        indices: list[int] = []
        codes: list[float] = []
        for index in np.flatnonzero(is_used).tolist():
            feature_codes: Sequence[float] = [np.nan]
            if is_one_hot and encoder.kinds[index] == "category":
                feature_codes = _sort_codes(encoder.get_levels(encoder.features[index].column))
                if self.categories == "dummy" and len(feature_codes) > 1:
                    feature_codes = feature_codes[1:]
            indices += [index] * len(feature_codes)
            codes += feature_codes
        if is_one_hot and row_count * len(indices) > _MAX_ONE_HOT_SIZE:
            raise ValueError(
                f"One-hot encoding gives {len(indices):,} columns for {row_count:,} rows; the "
                f"limit is {_MAX_ONE_HOT_SIZE:,} values. Use the category encoding 'mismatch' "
                "with a Minkowski metric."
            )
        return FeatureSelection(np.array(indices, np.intp), np.array(codes, float))


def build_norm(
    encoder: TableEncoder, selection: FeatureSelection, weights: ndarray, p: float
) -> WeightedNorm:
    """Return the norm that compares each selected feature as its kind requires."""
    selected = selection.feature_indices
    kinds = encoder.kinds[selected]
    vector_ranges = (
        (int(start), int(start) + block.stop - block.start)
        for block in encoder.get_feature_blocks("vector")
        for start in np.flatnonzero(selected == block.start)
    )
    return WeightedNorm(
        weights,
        p,
        is_categorical=(kinds == "category") & np.isnan(selection.indicator_codes),
        geo_point_starts=np.flatnonzero(kinds == "latitude"),
        vector_ranges=tuple(vector_ranges),
    )


def _sort_codes(levels: Sequence[str | None]) -> list[int]:
    """Return the codes in OneHotEncoder's order, missing last, so the same dummy is dropped."""
    codes = range(len(levels))
    try:
        return sorted(codes, key=lambda code: float(levels[code] or "inf"))
    except ValueError:
        return sorted(codes, key=lambda code: (not levels[code], levels[code] or ""))
