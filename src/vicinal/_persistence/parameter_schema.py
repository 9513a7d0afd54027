"""What a model file holds of the constructor parameters of a table estimator."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from numbers import Integral
from typing import Any

import numpy as np

from vicinal._persistence.state import State
from vicinal._prediction.neighbor_filter import NeighborFilter

_PARAMETER_KEYS = (
    *("n_neighbors", "metric", "p", "scale", "weights", "categories", "roles", "column_weights"),
    *("class_weight", "adjust", "scoring", "cv", "neighbor_filter", "missing_values"),
    *("random_state", "n_jobs"),
)


def serialize_parameters(params: Mapping[str, object]) -> State:
    """Return `params` as JSON values. A splitter or a random generator is dropped."""
    state = {}
    for key in (key for key in _PARAMETER_KEYS if key in params):
        value = params[key]
        if key in ("cv", "random_state") and not isinstance(value, Integral):
            value = None
        if callable(value):
            raise ValueError(f"A model whose {key} is a function cannot be saved: use a name.")
        state[key] = serialize_value(value)
    return state


def deserialize_parameters(state: State) -> dict[str, Any]:
    return {key: deserialize_value(state[key]) for key in _PARAMETER_KEYS if key in state}


def serialize_value(value: object) -> object:
    """Return `value` as JSON values. A type that JSON lacks becomes an object with one key."""
    match value:
        case np.datetime64() | np.timedelta64():
            return serialize_value(value.astype(f"{value.dtype.char}8[us]").item())
        case np.generic():
            return serialize_value(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | str() | int() | float():
            return value
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case timedelta():
            return {"microseconds": value // timedelta(microseconds=1)}
        case NeighborFilter():
            rules = {
                "exact_match": value.exact_match,
                "before": value.before,
                "max_difference": value.max_difference,
                "allowed_values": value.allowed_values,
            }
            return {"filter": {name: serialize_value(rule) for name, rule in rules.items()}}
        case tuple():
            return {"tuple": list(map(serialize_value, value))}
        case Mapping():  # as pairs, since its keys need not be text
            return {"dict": [list(map(serialize_value, pair)) for pair in value.items()]}
        case Iterable():
            return list(map(serialize_value, value))
    return str(value)  # a level of another type, which the encoder matches by its text


def deserialize_value(state: object) -> Any:
    match state:
        case {"float": str(text)}:
            return float(text)
        case {"datetime": str(text)}:
            return datetime.fromisoformat(text)
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"microseconds": int(count)}:
            return timedelta(microseconds=count)
        case {"filter": dict(rules)}:
            return NeighborFilter(
                exact_match=deserialize_value(rules["exact_match"]),
                before=deserialize_value(rules["before"]),
                max_difference=deserialize_value(rules["max_difference"]),
                allowed_values=deserialize_value(rules["allowed_values"]),
            )
        case {"tuple": list(items)}:
            return tuple(map(deserialize_value, items))
        case {"dict": list(pairs)}:
            return {deserialize_value(key): deserialize_value(item) for key, item in pairs}
        case list():
            return list(map(deserialize_value, state))
    return state
