"""Metric names, their parameters, and the native metric that implements each."""

from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vicinal._search.distances.metrics import (
    CosineMetric,
    MahalanobisMetric,
    Metric,
    MixedMinkowskiMetric,
)
from vicinal._search.validation import Matrix, to_dense

MINKOWSKI_POWERS = {
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean"], 2.0),
    **dict.fromkeys(["chebyshev", "infinity"], np.inf),
}
BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_ALIASES = {"matching": "hamming", "sokalmichener": "rogerstanimoto"}
METRICS = sorted(
    [
        *MINKOWSKI_POWERS,
        *BOOLEAN_METRICS,
        *_ALIASES,
        *["minkowski", "p", "seuclidean", "mahalanobis", "cosine", "correlation", "hamming"],
        *["braycurtis", "canberra", "jensenshannon", "haversine", "nan_euclidean"],
        *["precomputed", "pyfunc"],
    ]
)
_PARAMETER_NAMES: dict[str, set[str]] = {  # every other metric takes column weights, `w`
    "seuclidean": {"V"},
    "mahalanobis": {"V", "VI"},
    "nan_euclidean": {"missing_values"},
    **{name: set() for name in ("haversine", "precomputed", "jensenshannon")},
}


class MetricSpec(NamedTuple):
    """A canonical metric name, or a callable, with all of its parameters."""

    name: str | Callable[..., float]
    params: dict[str, Any]


type MetricLike = str | Callable[..., float] | Metric | MetricSpec


def resolve_metric(
    points: Matrix, metric: MetricLike, params: dict[str, Any] | None = None
) -> Metric | MetricSpec:
    """Validate `params`, resolve aliases, and estimate any missing variances from `points`."""
    if isinstance(metric, Metric | MetricSpec):
        return metric
    params = {key: value for key, value in (params or {}).items() if value is not None}
    if metric == "pyfunc":
        metric = params.pop("func", None)
    if callable(metric):
        return MetricSpec(metric, params)
    if metric not in METRICS:
        raise ValueError(
            f"Unknown metric {metric!r}. Give a callable or one of: {', '.join(METRICS)}."
        )
    n_features, p = points.shape[1], MINKOWSKI_POWERS.get(metric, params.pop("p", 2))
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p must be greater than 0, not {p!r}.")
    if unknown_names := params.keys() - _PARAMETER_NAMES.get(metric, {"w"}):
        raise ValueError(f"The {metric} metric has no parameter {min(unknown_names)!r}.")
    for name in params.keys() & {"w", "V", "VI"}:
        shape = (n_features,) * (2 if metric == "mahalanobis" else 1)
        params[name] = _validate_array_parameter(name, params[name], shape)
    if metric != "sqeuclidean" and metric in (*MINKOWSKI_POWERS, "minkowski", "p"):
        return MetricSpec("minkowski", params | {"p": p})
    if metric == "seuclidean" and "V" not in params:
        params["V"] = compute_variances(points)
    if metric == "mahalanobis" and "VI" not in params:
        covariance = params.pop("V") if "V" in params else compute_covariance(points)
        params["VI"] = _invert_covariance(covariance)
    return MetricSpec(_ALIASES.get(metric, metric), params)


def create_native_metric(metric: Metric | MetricSpec, n_features: int) -> Metric | None:
    """Return the metric that runs on the dense kernels, or None if they do not support it."""
    if isinstance(metric, Metric):
        return metric
    name, params = metric
    if name == "minkowski" and "w" not in params:
        return _get_unweighted_metric(n_features, float(params["p"]))
    weights = params.get("w", np.ones(n_features))
    match name:
        case "minkowski":  # `w` multiplies the p-th power of a difference, not the difference
            return MixedMinkowskiMetric(weights ** (1 / params["p"]) * (weights > 0), params["p"])
        case "sqeuclidean":
            return MixedMinkowskiMetric(np.sqrt(weights), 2, squared=True)
        case "seuclidean":  # a constant column gets weight 0
            return MixedMinkowskiMetric(np.where(params["V"] > 0, params["V"], np.inf) ** -0.5, 2)
        case "mahalanobis":
            return MahalanobisMetric(params["VI"])
        case "hamming":
            return MixedMinkowskiMetric(weights, is_categorical=True, divisor=weights.sum() or 1)
        case "haversine" if n_features != 2:
            raise ValueError(
                f"Haversine distance only valid in 2 dimensions (lat, lon), not {n_features}."
            )
        case "haversine":
            return MixedMinkowskiMetric(weights, 2, geo_columns=[0])
        case "cosine" | "correlation" if "w" not in params:
            return CosineMetric(n_features, is_centered=name == "correlation")
    return None


@lru_cache(16)
def _get_unweighted_metric(n_features: int, p: float) -> Metric:
    return MixedMinkowskiMetric(np.ones(n_features), p)


def _validate_array_parameter(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape:
        raise ValueError(
            f"{name} must have shape {shape}, to match the columns, not {array.shape}."
        )
    if not np.isfinite(array).all() or (array.ndim == 1 and array.min() < 0):
        raise ValueError(f"{name} must be finite, with no negative weight or variance.")
    return array


def _invert_covariance(covariance: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse, taken on the correlation matrix so that no unit matters."""
    deviations = np.sqrt(covariance.diagonal())
    deviations[~(deviations > 0)] = 1
    scales = np.outer(deviations, deviations)
    return np.linalg.pinv(covariance / scales, 1e-12, hermitian=True) / scales


def compute_variances(points: Matrix) -> np.ndarray:
    return _compute_second_moments(points, lambda block: np.einsum("ij,ij->j", block, block))


def compute_covariance(points: Matrix) -> np.ndarray:
    return _compute_second_moments(points, lambda block: block.T @ block)


def _compute_second_moments(
    points: Matrix, sum_products: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return unbiased central moments, block by block. A constant column gives exactly zero."""
    n_rows, block_size = points.shape[0], 1 + 2**17 // points.shape[1]
    first_row = to_dense(points[:1])

    def average_blocks(sum_block: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        blocks = (points[start : start + block_size] for start in range(0, n_rows, block_size))
        return np.divide(sum(sum_block(to_dense(block) - first_row) for block in blocks), n_rows)

    mean = average_blocks(lambda block: block.sum(axis=0))
    moments = average_blocks(lambda block: sum_products(block - mean)) * n_rows / max(n_rows - 1, 1)
    if not np.isfinite(moments).all():
        raise ValueError("The values are too large to estimate their variance. Rescale them.")
    return moments
