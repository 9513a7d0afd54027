"""New rows for a fitted model, read from a file or from typed-in values with the model's types."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from vicinal._io.column_names import make_positional_names
from vicinal._io.reader import TableFile, TypedBatch
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.input_schema import InputSchema
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._schema.column_matching import match_columns, normalize_name
from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._schema.inference import apply_types
from vicinal._schema.missing_values import DEFAULT_MISSING_VALUES
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

type Types = Mapping[str, ColumnType]


class SelectedRows(NamedTuple):
    """Typed rows of a file, their row numbers, and whether the file has others."""

    rows: pl.DataFrame
    row_numbers: list[int]
    is_partial: bool


def iter_query_batches(
    table: TableFile, schema: InputSchema, types: Types, description: str
) -> Iterator[TypedBatch]:
    """Yield the batches of `table`. A file without a header is matched to `schema` by position."""
    source_columns = None
    if _is_matched_by_position(table, schema):
        emit_warning(f"Matched the file's columns by position to {format_names(schema.columns)}.")
        source_columns = dict(zip(schema.columns, table.columns, strict=True))
    return table.iter_batches(dict(types), description, source_columns)


def get_available_types(
    table: TableFile, indexed_table: IndexedTable, neighbor_filter: NeighborFilter | None = None
) -> dict[str, ColumnType]:
    """Return the types of the required columns, and of the others that `table` has, such as IDs."""
    schema = indexed_table.schema
    names = schema.columns if _is_matched_by_position(table, schema) else table.columns
    available = set(map(normalize_name, names))
    optional = {n: t for n, t in schema.types.items() if normalize_name(n) in available}
    return optional | indexed_table.get_required_types(neighbor_filter)


def read_queries(table: TableFile, schema: InputSchema, types: Types) -> pl.DataFrame:
    """Return the columns in `types`, for all rows of `table`."""
    batches = iter_query_batches(table, schema, types, "Reading")
    return pl.concat([batch.typed for batch in batches], how="vertical_relaxed")


def read_selected_rows(
    table: TableFile,
    schema: InputSchema,
    types: Types,
    row_numbers: Sequence[int],
    *,
    allow_fewer: bool,
) -> SelectedRows:
    """Return the rows `row_numbers` in that order, reading no further than the last of them."""
    selected: dict[int, pl.DataFrame] = {}
    offset = 0
    for batch in iter_query_batches(table, schema, types, "Reading"):
        end = offset + len(batch.typed)
        selected |= {n: batch.typed.slice(n - offset, 1) for n in row_numbers if offset <= n < end}
        offset = end
        if len(selected) == len(row_numbers):
            break
    if len(selected) < len(row_numbers) and not allow_fewer:
        raise ValueError(
            f"{table.name} has no row {max(row_numbers)}: its rows are 0 to {offset - 1}."
        )
    numbers = [number for number in row_numbers if number in selected]
    rows = pl.concat([selected[number] for number in numbers], how="vertical_relaxed")
    return SelectedRows(rows, numbers, offset > len(numbers))


def set_values(
    rows: pl.DataFrame | None, values: Mapping[str, str], types: Types, options: ParseOptions
) -> pl.DataFrame:
    """Parse the text `values`, and set them in all `rows` or, without `rows`, in a new row."""
    if rows is not None and not values:
        return rows
    names = match_columns(list(types), values)
    text = pl.DataFrame({names[name]: [value] for name, value in values.items()})
    row = apply_types(text, {name: types[name] for name in text.columns}, options)
    for name, value in text.row(0, named=True).items():
        markers = options.missing_values or types[name].missing_values or DEFAULT_MISSING_VALUES
        if value and value not in markers and row.get_column(name).has_nulls():
            raise ValueError(f"{name!r} takes a {types[name].kind}, not {value!r}.")
    if rows is None:
        return row
    return rows.with_columns(column.new_from_index(0, len(rows)) for column in row)


def _is_matched_by_position(table: TableFile, schema: InputSchema) -> bool:
    return table.columns == make_positional_names(len(schema.columns)) != schema.columns
