"""What a model file holds of the training rows. Indexes are not stored, but built on loading."""

from typing import NamedTuple

from numpy import ndarray

from vicinal._persistence.encoder_schema import (
    deserialize_encoder,
    deserialize_input_schema,
    serialize_encoder,
    serialize_input_schema,
)
from vicinal._persistence.metric_schema import deserialize_metric, serialize_metric
from vicinal._persistence.parameter_schema import deserialize_value, serialize_value
from vicinal._persistence.state import State
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.metric_index import MetricIndex
from vicinal._search.row_numbers import RowNumbers


class LoadedTable(NamedTuple):
    table: IndexedTable
    features: ndarray  # of its rows, for further indexes


def serialize_indexed_table(table: IndexedTable) -> State:
    return {
        "schema": serialize_input_schema(table.schema),
        "encoder": serialize_encoder(table.encoder),
        "rows": table.rows,
        "row_numbers": table.row_numbers.numbers,
        "next_row_number": table.row_numbers.next_number,
        "metric": serialize_metric(table.primary.metric),
        "metric_params": table.primary.estimated_params,
        "neighbor_filter": serialize_value(table.neighbor_filter),
        "column_weights": table.column_weights,
    }


def deserialize_indexed_table(state: State) -> LoadedTable:
    encoder, rows = deserialize_encoder(state["encoder"]), state["rows"]
    if state["row_numbers"].shape != (len(rows),):
        raise ValueError("the row numbers do not match the rows")
    features = encoder.transform(rows, warn=False)
    metric = deserialize_metric(state["metric"], features.shape[1])
    table = IndexedTable(
        schema=deserialize_input_schema(state["schema"]),
        encoder=encoder,
        rows=rows,
        row_numbers=RowNumbers(state["row_numbers"], state["next_row_number"]),
        primary=MetricIndex.build(metric, features, estimated_params=state["metric_params"]),
        neighbor_filter=deserialize_value(state["neighbor_filter"]),
        column_weights=state["column_weights"],
    )
    return LoadedTable(table, features)
