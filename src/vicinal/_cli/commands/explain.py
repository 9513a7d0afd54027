"""The `vicinal explain` command."""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import RenderableType

from vicinal._cli.context import CommandContext
from vicinal._cli.filter_options import FilterFlags
from vicinal._cli.options import (
    AllColumnsOption,
    ModelArgument,
    ReadFlags,
    RowOption,
    SetOption,
    parse_pairs,
    parse_row_numbers,
)
from vicinal._cli.overwriting import check_page_or_table_format
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.warnings import emit_warning
lazy from vicinal._batch.queries import get_available_types, read_selected_rows, set_values
lazy from vicinal._io.reader import open_table
lazy from vicinal._report import report
lazy from vicinal._schema.column_matching import match_columns

# Without --row, a table of up to this many rows is explained whole; of a longer one, a preview.
MAX_PRINTED_ROWS, MAX_WRITTEN_ROWS = 10, 100
PREVIEW_ROW_COUNT = 3


def run_explain(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    model_file: ModelArgument,
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="A table of rows to explain.")
    ] = None,
    row: RowOption = None,
    settings: SetOption = None,
    leave_out: Annotated[
        bool, typer.Option("--leave-out", help="A training row does not vote on itself.")
    ] = False,
    all_columns: AllColumnsOption = False,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Write a printable .html page, or a .csv.")
    ] = None,
) -> None:
    """Show the training rows behind a prediction, and what makes them similar."""
    values = dict(parse_pairs(settings, "--set", "island=Dream"))
    row_numbers = parse_row_numbers(row)
    if data is None and (row_numbers or not values):
        raise typer.BadParameter("give a table and --row, or the values with --set COL=VALUE.")
    output = None
    if out is not None:
        check_page_or_table_format(out)
        output = context.reserve_output("explain", out, [model_file, *([data] if data else [])])
    model = context.load_table_model(model_file)
    indexed_table, read_options = model.fitted_.table, reading.to_options()
    schema, features = indexed_table.schema, indexed_table.encoder.columns
    neighbor_filter = filtering.build_filter(schema.columns)

    if data is None and {*match_columns(schema.columns, values).values()}.isdisjoint(features):
        raise ValueError(
            f"The distance does not use {format_names(values)}. "
            f"Give --set for any of {format_names(features)}."
        )

    queries = None
    if data is not None:
        with open_table(data, read_options) as table:
            selected = read_selected_rows(
                table,
                schema,
                get_available_types(table, indexed_table, neighbor_filter),
                row_numbers or range(MAX_WRITTEN_ROWS if out else MAX_PRINTED_ROWS),
                allow_fewer=not row_numbers,
            )
        count = len(selected.rows)
        if selected.is_partial and not row_numbers:
            count = PREVIEW_ROW_COUNT
            emit_warning(f"Explained the first {count} rows. Choose others, as with --row 0-9.")
        queries, row_numbers = selected.rows[:count], selected.row_numbers[:count]
    explanation = model.explain(
        set_values(queries, values, schema.types, read_options.parse_options),
        leave_out=leave_out,
        neighbor_filter=neighbor_filter,
        query_names=[f"Row {number}" for number in row_numbers] or None,
    )
    if not leave_out and (explanation.neighbors["distance"] == 0).any():
        emit_warning("The model holds this row or a duplicate. To exclude it: --leave-out.")

    if output is None:
        block: RenderableType = explanation.format(all_columns=all_columns)
    else:
        report(explanation, output.path, all_columns=all_columns)
        output.record_provenance()
        block = f"Wrote {format_count(len(explanation.predictions), 'explanation')} to {out}."
    context.print_result(
        block, result=explanation.to_dict() if context.as_json else None, rows=row_numbers
    )
