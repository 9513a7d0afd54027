"""The estimators' constructor parameters: their types, their constraints and the metric."""

import warnings
from collections.abc import Callable, Container, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn.metrics import DistanceMetric

from vicinal._search import METRICS, MetricSpec
from vicinal._voting import WEIGHT_FUNCTIONS

type MetricLike = str | Callable[..., float] | DistanceMetric
type Algorithm = Literal["auto", "ball_tree", "kd_tree", "brute"]
type GraphMode = Literal["connectivity", "distance"]

_METRIC_OF_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class InvalidParameterError(ValueError, TypeError):
    """Both a ValueError and a TypeError, like scikit-learn's, so that its handlers still work."""


class _Constraint(NamedTuple):
    description: str
    is_satisfied: Callable[[Any], bool]


def _is_count(value: object) -> bool:
    return isinstance(value, int | Integral) and int(value) >= 1


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Real)  # testing the abstract class first is slow


def _is_option(value: object, options: Container[str]) -> bool:
    return isinstance(value, str) and value in options


def _require_option(*options: str) -> _Constraint:
    return _Constraint(f"one of {', '.join(options)}", partial(_is_option, options=options))


_COUNT = _Constraint("an integer of at least 1", _is_count)
_BOOLEAN = _Constraint("True or False", lambda value: isinstance(value, bool | np.bool_))
_CONSTRAINTS = {
    "n_neighbors": _COUNT,
    "radius": _Constraint("a number of at least 0", lambda v: _is_number(v) and v >= 0),
    "weights": _Constraint(
        f"a function or one of {', '.join(WEIGHT_FUNCTIONS)}",
        lambda v: callable(v) or _is_option(v, WEIGHT_FUNCTIONS),
    ),
    "algorithm": _require_option("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": _COUNT,
    "p": _Constraint("a number above 0", lambda v: _is_number(v) and v > 0),
    "metric": _Constraint(
        f"a function or one of {', '.join(METRICS)}",
        lambda v: callable(v) or _is_option(v, METRICS) or isinstance(v, DistanceMetric),
    ),
    "metric_params": _Constraint("a dict", lambda v: isinstance(v, dict)),
    "n_jobs": _Constraint("an integer other than 0", lambda v: isinstance(v, Integral) and v != 0),
    "mode": _require_option("connectivity", "distance"),
    "contamination": _Constraint(
        "'auto' or a number in (0, 0.5]",
        lambda v: _is_option(v, ["auto"]) or (_is_number(v) and 0 < v <= 0.5),
    ),
    "include_self": _Constraint(
        "True, False or 'auto'", lambda v: _BOOLEAN.is_satisfied(v) or _is_option(v, ["auto"])
    ),
    "novelty": _BOOLEAN,
}
_OPTIONAL_PARAMETERS = {"n_neighbors", "radius", "weights", "p", "metric_params", "n_jobs"}


def check_parameters(owner_name: str, parameters: Mapping[str, object]) -> None:
    """Raise InvalidParameterError for the first of `parameters` that breaks its constraint."""
    for name, value in parameters.items():
        if name not in _CONSTRAINTS or (value is None and name in _OPTIONAL_PARAMETERS):
            continue
        if not _CONSTRAINTS[name].is_satisfied(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner_name} must be "
                f"{_CONSTRAINTS[name].description}. Got {value!r} instead."
            )


def resolve_effective_metric(
    metric: MetricLike, p: float | None, metric_params: dict[str, Any] | None
) -> MetricSpec:
    """Return scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(metric_params or {})
    if "p" in params and p is not None:
        message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    if metric not in ("minkowski", "p"):
        return MetricSpec(metric, params)
    power, weights = params.pop("p", p), params.pop("w", None)
    if power is None:
        raise InvalidParameterError("The minkowski metric needs a value of p. Got None instead.")
    if weights is None and power in _METRIC_OF_POWER:
        return MetricSpec(_METRIC_OF_POWER[power], params)
    return MetricSpec("minkowski", {**params, "p": power, "w": weights})


def to_search_metric(metric: MetricLike, params: dict[str, Any]) -> MetricSpec:
    """Replace a scikit-learn `DistanceMetric` object by a name or a function."""
    if not isinstance(metric, DistanceMetric):
        return MetricSpec(metric, params)
    name = type(metric).__name__.partition("Distance")[0].lower()
    if name in METRICS and name not in ("minkowski", "seuclidean", "mahalanobis", "pyfunc"):
        return MetricSpec(name, {})
    return MetricSpec(partial(_compute_distance, metric), {})  # its parameters are not readable


def _compute_distance(metric: DistanceMetric, a: ndarray, b: ndarray) -> float:
    return metric.pairwise(a.reshape(1, -1), b.reshape(1, -1))[0, 0]
