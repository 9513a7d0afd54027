"""The `vicinal evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from vicinal._cli.context import CommandContext
from vicinal._cli.filter_options import FilterFlags
from vicinal._cli.options import ModelArgument, ReadFlags
lazy from vicinal._batch.tables import read_labeled_rows
lazy from vicinal._io.reader import open_table


def run_evaluate(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    model_file: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Rows with their true targets.")],
) -> None:
    """Score a model on rows whose targets are known."""
    model = context.load_table_model(model_file)
    indexed_table = model.fitted_.table
    neighbor_filter = filtering.build_filter(indexed_table.schema.columns)
    with open_table(data, reading.to_options()) as table:
        rows = read_labeled_rows(table, model, indexed_table.get_required_types(neighbor_filter))
    evaluation = model.evaluate(rows.X, rows.y, neighbor_filter=neighbor_filter)
    context.print_result(evaluation, result=evaluation.to_dict())
