"""What a model file holds of an array estimator: its parameters and its remaining training rows.

The index is not stored; `deserialize_model` builds it again, on the CPU.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from vicinal import _neighbors
from vicinal._neighbors.base import NeighborsBase, restore_estimator
from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._neighbors.parameters import check_parameters
from vicinal._neighbors.targets import Targets
from vicinal._neighbors.validation import convert_to_local
from vicinal._search import MetricSpec
from vicinal._search.row_numbers import RowNumbers
from vicinal._search.validation import Matrix

type State = dict[str, Any]

_JSON_SCALARS = str | int | float | np.number | np.bool_ | None


def serialize_model(model: Any) -> State:
    """Return the state of a fitted array estimator."""
    check_is_fitted(model)
    names = getattr(model, "feature_names_in_", None)
    state = {
        "parameters": _serialize_parameters(model),
        "feature_names": None if names is None else names.tolist(),
    }
    if not isinstance(model, NeighborsBase):
        return state | {"points": model.get_training_rows()}
    fitted = model.get_fitted_rows()
    points = convert_to_local(fitted.points)
    metric = fitted.metric
    return state | {
        "points": _serialize_points(points),
        "metric": {"name": metric.name, "params": _serialize_parameter("metric", metric.params)},
        "row_numbers": fitted.row_numbers,
        "next_row_number": fitted.numbering.next_number,
        "targets": fitted.supervision and _serialize_targets(fitted.y),
    }


def deserialize_model(kind: str, state: State) -> Any:
    """Return the fitted estimator of the class `kind` that has `state`."""
    parameters = {key: _deserialize_parameter(value) for key, value in state["parameters"].items()}
    model = getattr(_neighbors, kind)(**parameters)
    if isinstance(model, NeighborsBase):
        check_parameters(kind, parameters)
        points = _deserialize_points(state["points"])
        metric = MetricSpec(
            state["metric"]["name"], _deserialize_parameter(state["metric"]["params"])
        )
        fitted = replace(
            FittedRows.from_points(points, metric, model.algorithm),
            numbering=RowNumbers(state["row_numbers"], state["next_row_number"]),
            supervision=state["targets"] and _deserialize_targets(state["targets"]),
        )
        _check_consistency(fitted)
        restore_estimator(model, fitted, points.shape[1])
    else:
        model.fit(state["points"])
    if state["feature_names"] is not None:
        model.feature_names_in_ = np.array(state["feature_names"], object)
    return model


def _serialize_parameters(model: Any) -> State:
    """The keys are the public parameter names."""
    parameters = model.get_params(deep=False).items()
    return {key: _serialize_parameter(key, value) for key, value in parameters}


def _serialize_parameter(name: str, value: object) -> object:
    match value:
        case float() | np.floating() if not np.isfinite(value):
            return {"float": str(value)}  # JSON has no NaN or infinity
        case dict():
            return {"dict": {key: _serialize_parameter(name, item) for key, item in value.items()}}
        case list() | tuple():
            return [_serialize_parameter(name, item) for item in value]
        case ndarray() if value.dtype == object:
            return _serialize_parameter(name, value.tolist())
        case _ if isinstance(value, _JSON_SCALARS | ndarray):
            return value
    raise TypeError(
        f"The {name!r} parameter is {value!r}, which cannot be saved: a model file holds data and "
        "no code. Use a name instead, or pickle the estimator."
    )


def _deserialize_parameter(value: object) -> Any:
    match value:
        case {"float": text}:
            return float(text)
        case {"dict": items}:
            return {key: _deserialize_parameter(item) for key, item in items.items()}
        case list():
            return list(map(_deserialize_parameter, value))
    return value


def _serialize_points(points: Matrix) -> ndarray | State:
    if not sparse.issparse(points):
        return points
    points = sparse.csr_array(points)
    keys = {"data": points.data, "indices": points.indices, "indptr": points.indptr}
    return keys | {"shape": points.shape}


def _deserialize_points(state: ndarray | State) -> Matrix:
    if isinstance(state, ndarray):
        return state
    points = sparse.csr_array((state["data"], state["indices"], state["indptr"]), state["shape"])
    points.check_format()
    return points


def _serialize_targets(y: Targets) -> State:
    return {
        "values": y.values,
        # An object array would need pickle, so its labels are stored as JSON values.
        "classes": [
            labels.tolist() if labels.dtype.kind in "OT" else labels for labels in y.classes
        ],
        "is_2d": y.is_2d,
        "sample_weight": y.sample_weight,
    }


def _deserialize_targets(state: State) -> Targets:
    classes = [
        np.array(labels, object) if isinstance(labels, list) else labels
        for labels in state["classes"]
    ]
    return Targets(state["values"], classes, state["is_2d"], state["sample_weight"])


def _check_consistency(fitted: FittedRows) -> None:
    """Reject a damaged file here, because the vote's kernels do not check their indices."""
    row_counts = {fitted.index.size, len(fitted.row_numbers)}
    if y := fitted.supervision:
        row_counts |= {len(y.values), len(y.get_weights())}
        for codes, classes in zip(y.values.T, y.classes, strict=bool(y.classes)):
            if not (codes.min() >= 0 and codes.max() < len(classes)):
                raise ValueError("a class index is out of range")
    if len(row_counts) > 1:
        raise ValueError("the arrays differ in their number of rows")
