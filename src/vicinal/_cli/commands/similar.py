"""The `vicinal similar` command."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
lazy import json

import typer
lazy import polars as pl
lazy from rich.console import RenderableType

from vicinal._cli.console import get_binary_stdout
from vicinal._cli.context import CommandContext
from vicinal._cli.filter_options import FilterFlags
from vicinal._cli.options import (
    AllColumnsOption,
    ReadFlags,
    RoleOption,
    RowOption,
    SetOption,
    parse_pairs,
    parse_roles,
    parse_row_numbers,
    parse_weights,
)
from vicinal._cli.overwriting import Output, check_page_or_table_format, is_html_path
lazy from vicinal._batch.matches import Matcher
lazy from vicinal._batch.queries import get_available_types, read_selected_rows, set_values
lazy from vicinal._batch.tables import read_unlabeled_table
lazy from vicinal._inspection.neighbor_explanation import NeighborExplanation
lazy from vicinal._io.reader import open_table
lazy from vicinal._io.writer import write_csv, write_table
lazy from vicinal._persistence.archive import is_model_file, save
lazy from vicinal._report import report
lazy from vicinal._tabular.neighbors import TableNeighbors


@dataclass(frozen=True)
class IndexFlags:
    """The parameters of `TableNeighbors`, as options."""

    k: Annotated[
        int | None,
        typer.Option("--k", "-k", min=1, help="The number of neighbors.", show_default="10"),
    ] = None
    role: RoleOption = None
    column_weight: Annotated[
        list[str] | None, typer.Option(metavar="COL=W", help="A column's weight in the distance.")
    ] = None


def run_similar(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    index: IndexFlags,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="The table to search, or a saved index.")
    ],
    row: RowOption = None,
    settings: SetOption = None,
    queries: Annotated[
        Path | None, typer.Option(help="Match the rows of this table; --row selects among them.")
    ] = None,
    all_columns: AllColumnsOption = False,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A table of matches, an .html page, or a .vicinal index."),
    ] = None,
) -> None:
    """Find the rows most like one row, typed-in values, or each row of another table."""
    values = dict(parse_pairs(settings, "--set", "island=Dream"))
    row_numbers = parse_row_numbers(row)
    saves_index = out is not None and out.suffix == ".vicinal"
    if not (row_numbers or values or queries or out):
        raise typer.BadParameter("give --row, --set or --queries; or --out, to match every row.")
    if not (row_numbers or values) and out is not None and is_html_path(out):
        raise typer.BadParameter("a page needs --row or --set.", param_hint="--out")
    if values and queries and not row_numbers:
        raise typer.BadParameter("with --queries, it needs --row.", param_hint="--set")
    output = None
    if out is not None:
        if not saves_index:
            check_page_or_table_format(out)
        sources = [data, queries] if queries and not saves_index else [data]
        output = context.reserve_output("similar", out, sources, filter(None, [queries]))

    matcher = _build_matcher(context, reading, filtering, index, data)
    if saves_index and output is not None:
        save(matcher.model, output.path)
        output.record_provenance()
        context.terminal.print_status(f"Saved the index as {out}.")
        output = None

    if row_numbers or values:
        explanation = _explain_queries(matcher, reading, queries, row_numbers, values)
        block: RenderableType = explanation.format(all_columns=all_columns)
        if output is not None:
            if is_html_path(output.path):
                report(explanation, output.path, all_columns=all_columns)
            else:
                matches = matcher.build_matches(explanation, row_numbers or [0])
                write_table([matches], output.path, matcher.untyped_output_columns)
            output.record_provenance()
            block = f"Wrote {out}."
        result = explanation.to_dict() if context.as_json else None
        context.print_result(block, result=result, rows=row_numbers)
    elif queries is not None:
        with open_table(queries, reading.to_options()) as table:
            _write_matches(context, matcher, matcher.iter_file_matches(table), output)
    elif output is not None:
        _write_matches(context, matcher, matcher.iter_self_matches(), output)
    else:
        context.print_result(result=None)


def _build_matcher(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    index: IndexFlags,
    data: Path,
) -> Matcher:
    """Load the index, or fit it on the table `data`."""
    if is_model_file(data):
        if index.role or index.column_weight:
            raise typer.BadParameter("a saved index has its roles and column weights already.")
        model = context.load_model(data, TableNeighbors, "a TableNeighbors")
        model.set_params(n_neighbors=index.k or model.n_neighbors, n_jobs=context.jobs)
        return Matcher(model, filtering.build_filter(model.fitted_.schema.columns))
    with open_table(data, reading.to_options()) as table:
        roles = parse_roles(index.role, table.columns)
        X, cells = read_unlabeled_table(table, roles), table.read_raw()
    model = TableNeighbors(
        roles=roles or None,
        column_weights=parse_weights(index.column_weight, "--column-weight", "age=2") or None,
        neighbor_filter=filtering.build_filter(X.columns),
        n_jobs=context.jobs,
    )
    model.set_params(n_neighbors=index.k or model.n_neighbors).fit(X)
    return Matcher(model, None, cells, list(table.untyped_columns))


def _explain_queries(
    matcher: Matcher,
    reading: ReadFlags,
    queries: Path | None,
    row_numbers: list[int],
    values: dict[str, str],
) -> NeighborExplanation:
    model, neighbor_filter = matcher.model, matcher.neighbor_filter
    indexed_table, read_options = model.fitted_, reading.to_options()
    rows = None
    if queries is not None:
        with open_table(queries, read_options) as table:
            types = get_available_types(table, indexed_table, neighbor_filter)
            rows = read_selected_rows(
                table, indexed_table.schema, types, row_numbers, allow_fewer=False
            ).rows
    elif row_numbers and not values:
        return model.explain_rows(row_numbers, neighbor_filter=neighbor_filter)
    elif row_numbers:
        find_positions = indexed_table.row_numbers.find_positions
        rows = pl.concat(model.rows_[find_positions(number)] for number in row_numbers)
    return model.explain(
        set_values(rows, values, indexed_table.schema.types, read_options.parse_options),
        neighbor_filter=neighbor_filter,
        query_names=[f"Row {number}" for number in row_numbers] or None,
    )


def _write_matches(
    context: CommandContext,
    matcher: Matcher,
    batches: Iterable[pl.DataFrame],
    output: Output | None,
) -> None:
    if output is not None:
        write_table(batches, output.path, matcher.untyped_output_columns)
        output.record_provenance()
        context.print_result(f"Wrote the matches to {output.path}.", result={"file": output.path})
    elif context.as_json:
        records = [record for batch in batches for record in json.loads(batch.write_json())]
        context.print_result(result={"matches": records})
    else:
        write_csv(batches, get_binary_stdout())
