"""What a model file holds of the input schema and of the encoder."""

from vicinal._persistence.parameter_schema import deserialize_value, serialize_value
from vicinal._persistence.state import State
from vicinal._prediction.input_schema import InputSchema
from vicinal._preprocessing import (
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    Feature,
    GeoPointEncoder,
    NumberEncoder,
    OrdinalEncoder,
    TableEncoder,
    TextEncoder,
    VectorEncoder,
)
from vicinal._schema.column_type import ColumnType


def serialize_column_type(column_type: ColumnType) -> State:
    return {
        "kind": column_type.kind,
        "decimal": column_type.decimal,
        "day_first": column_type.day_first,
        "unit": column_type.unit,
        "time_zone": column_type.time_zone,
        "code_width": column_type.code_width,
        "magnitude": column_type.magnitude,
        "missing_values": column_type.missing_values,
        "is_verbatim": column_type.is_verbatim,
    }


def deserialize_column_type(state: State) -> ColumnType:
    return ColumnType(
        kind=state["kind"],
        decimal=state["decimal"],
        day_first=state["day_first"],
        unit=state["unit"],
        time_zone=state["time_zone"],
        code_width=state["code_width"],
        magnitude=state["magnitude"],
        missing_values=state["missing_values"],
        is_verbatim=state["is_verbatim"],
    )


def serialize_input_schema(schema: InputSchema) -> State:
    return {
        "columns": schema.columns,
        "has_column_names": schema.has_column_names,
        "roles": {name: serialize_value(role) for name, role in schema.roles.items()},
        "types": {name: serialize_column_type(value) for name, value in schema.types.items()},
    }


def deserialize_input_schema(state: State) -> InputSchema:
    return InputSchema(
        columns=state["columns"],
        has_column_names=state["has_column_names"],
        roles={name: deserialize_value(role) for name, role in state["roles"].items()},
        types={name: deserialize_column_type(value) for name, value in state["types"].items()},
    )


def serialize_encoder(encoder: TableEncoder) -> State:
    return {
        "columns": list(map(_serialize_column_encoder, encoder.column_encoders)),
        "derived_features": [
            {"column": f.column, "kind": f.kind, "part": f.part, "start_column": f.start_column}
            for f in encoder.derived_features
        ],
        "fill_values": encoder.fill_values,
    }


def deserialize_encoder(state: State) -> TableEncoder:
    derived_features = (
        Feature(item["column"], item["kind"], item["part"], item["start_column"])
        for item in state["derived_features"]
    )
    column_encoders = map(_deserialize_column_encoder, state["columns"])
    return TableEncoder(tuple(column_encoders), tuple(derived_features), state["fill_values"])


def _serialize_column_encoder(encoder: ColumnEncoder) -> State:
    match encoder:
        case NumberEncoder(column=column, constant=constant, tolerance=tolerance):
            return {
                "type": "number",
                "column": column,
                "constant": constant,
                "tolerance": tolerance,
            }
        case DateEncoder(column=column):
            return {"type": "date", "column": column}
        case GeoPointEncoder(latitude=latitude, longitude=longitude):
            return {"type": "geo_point", "latitude": latitude, "longitude": longitude}
        case VectorEncoder(column=column, dimension=dimension):
            return {"type": "vector", "column": column, "dimension": dimension}
        case CategoryEncoder() | OrdinalEncoder():
            return {
                "type": "category" if isinstance(encoder, CategoryEncoder) else "ordinal",
                "column": encoder.column,
                "levels": encoder.levels,
                "normalization": encoder.normalization,
            }
        case TextEncoder():
            return {
                "type": "text",
                "column": encoder.column,
                "words": encoder.words,
                "idf": encoder.idf,
                "components": encoder.components,
            }
    raise TypeError(f"The model file format has no encoder {type(encoder).__name__}.")


def _deserialize_column_encoder(state: State) -> ColumnEncoder:
    match state["type"]:
        case "number":
            return NumberEncoder(state["column"], state["constant"], state["tolerance"])
        case "date":
            return DateEncoder(state["column"])
        case "geo_point":
            return GeoPointEncoder(state["latitude"], state["longitude"])
        case "vector":
            return VectorEncoder(state["column"], state["dimension"])
        case "category":
            return CategoryEncoder(state["column"], tuple(state["levels"]), state["normalization"])
        case "ordinal":
            return OrdinalEncoder(state["column"], tuple(state["levels"]), state["normalization"])
        case "text":
            words = tuple(state["words"])
            return TextEncoder(state["column"], words, state["idf"], state["components"])
    raise ValueError(f"unknown encoder {state['type']!r}")
