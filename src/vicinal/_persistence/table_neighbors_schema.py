"""What a model file holds of a TableNeighbors."""

from vicinal._persistence.indexed_table_schema import (
    deserialize_indexed_table,
    serialize_indexed_table,
)
from vicinal._persistence.parameter_schema import deserialize_parameters, serialize_parameters
from vicinal._persistence.state import State
from vicinal._tabular.neighbors import TableNeighbors


def serialize_model(model: TableNeighbors) -> State:
    return {
        "parameters": serialize_parameters(model.get_params(deep=False)),
        "table": serialize_indexed_table(model.fitted_),
    }


def deserialize_model(kind: str, state: State) -> TableNeighbors:
    table, _ = deserialize_indexed_table(state["table"])
    return TableNeighbors.from_fitted(table, deserialize_parameters(state["parameters"]))
