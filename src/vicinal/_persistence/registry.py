"""Which schema reads and writes each kind of model. Only the one in use is imported."""

from typing import Any, Protocol

from vicinal._persistence.state import State
lazy from vicinal._persistence import (
    array_schema,
    recommender_schema,
    table_neighbors_schema,
    table_schema,
)

_ARRAY_KINDS = {
    *("KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestNeighbors"),
    *("RadiusNeighborsClassifier", "RadiusNeighborsRegressor", "RadiusNeighborsTransformer"),
    *("KNNImputer", "LocalOutlierFactor"),
}


class ModelSchema(Protocol):
    """A module that converts models to and from the state of the current format."""

    def serialize_model(self, model: Any) -> State: ...

    def deserialize_model(self, kind: str, state: State) -> Any: ...


def find_schema(kind: str) -> ModelSchema | None:
    """Return the schema for the class named `kind`, if it can be saved."""
    match kind:
        case "TableClassifier" | "TableRegressor":
            return table_schema
        case "TableNeighbors":
            return table_neighbors_schema
        case "Recommender":
            return recommender_schema
    return array_schema if kind in _ARRAY_KINDS else None


def find_kind(model: object) -> str:
    """Return the name of the class of ours that `model` is an instance of."""
    for cls in type(model).__mro__:
        if cls.__module__.startswith("vicinal.") and find_schema(cls.__name__) is not None:
            return cls.__name__
    raise TypeError(f"save takes a fitted Vicinal estimator, not a {type(model).__name__}.")
