"""The `vicinal impute` command."""

from pathlib import Path
from typing import Annotated
lazy import json

import typer

from vicinal._cli.console import get_binary_stdout
from vicinal._cli.context import CommandContext
from vicinal._cli.options import (
    STANDARD_STREAM,
    ReadFlags,
    RoleOption,
    TableArgument,
    parse_roles,
)
from vicinal._utils.formatting import format_count
lazy from vicinal._batch.impute import impute_table
lazy from vicinal._io.reader import open_table
lazy from vicinal._io.writer import check_output_format, write_csv, write_table
lazy from vicinal._tabular.imputer import TableImputer
lazy from vicinal._utils.rendering import TextTable


def run_impute(
    context: CommandContext,
    reading: ReadFlags,
    data: TableArgument,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", help="A CSV or Parquet file.", show_default="CSV on standard output"
        ),
    ] = None,
    donors: Annotated[
        Path | None, typer.Option(help="Write the rows behind each filled cell to this table.")
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("--k", "-k", min=1, help="The number of donors.", show_default="chosen"),
    ] = None,
    role: RoleOption = None,
) -> None:
    """Fill the missing values of a table from similar rows."""
    out = None if out == STANDARD_STREAM else out
    if out and donors and out.resolve() == donors.resolve():
        raise typer.BadParameter("name another file than --out.", param_hint="--donors")
    for path in filter(None, [out, donors]):
        check_output_format(path)
    table_output = context.reserve_output("impute", out, [data]) if out else None
    donors_output = context.reserve_output("impute --donors", donors, [data]) if donors else None

    with open_table(data, reading.to_options()) as table:
        roles = parse_roles(role, table.columns)
        imputer = TableImputer(k or "auto", roles=roles or None, n_jobs=context.jobs)
        imputed = impute_table(imputer, table, roles, find_donors=donors is not None)
    if donors_output is not None and imputed.donors is not None:
        write_table([imputed.donors], donors_output.path)
        donors_output.record_provenance()

    counts = imputed.filled_counts
    summary = f"Filled {format_count(sum(counts.values()), 'missing value')}."
    result: dict[str, object] = {"rows": len(imputed.cells), "filled": counts}
    blocks: list[str | TextTable] = []
    if table_output is not None:
        write_table([imputed.cells], table_output.path, table.untyped_columns)
        table_output.record_provenance()
        rows = [[name, f"{count:,}"] for name, count in counts.items()]
        blocks.append(TextTable(summary, ["Column", "Filled"], rows) if rows else summary)
        blocks.append(f"Wrote {out}{f' and {donors}' if donors else ''}.")
    elif context.as_json:
        result["table"] = json.loads(imputed.cells.write_json())
    else:
        write_csv([imputed.cells], get_binary_stdout())
        context.terminal.print_status(summary)
    context.print_result(*blocks, result=result, files={"table": out, "donors": donors})
