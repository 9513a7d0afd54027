"""The `vicinal update` command."""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import RenderableType
lazy from sklearn.base import is_classifier

from vicinal._cli.context import CommandContext
from vicinal._cli.options import (
    ModelArgument,
    ReadFlags,
    SampleWeightOption,
    parse_row_numbers,
)
from vicinal._cli.overwriting import Output
from vicinal._utils.formatting import format_count, format_number
lazy from vicinal._batch.update import UpdateRequest, update_model
lazy from vicinal._persistence.update import update_model_file


def run_update(
    context: CommandContext,
    reading: ReadFlags,
    model_file: ModelArgument,
    add: Annotated[
        Path | None, typer.Option(metavar="DATA", help="A table of new rows, with their targets.")
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="A row's ID, or its number if the model has no ID column. "
            "For a recommender: USER or USER,ITEM.",
        ),
    ] = None,
    remove_row: Annotated[
        list[str] | None, typer.Option(metavar="N", help="A row number; or several: 3,7,10-19.")
    ] = None,
    sample_weight: SampleWeightOption = None,
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", help="For an array estimator: the target.", show_default="last column"
        ),
    ] = None,
) -> None:
    """Add and remove rows of a saved model, with nothing relearned."""
    row_numbers = parse_row_numbers(remove_row, "--remove-row")
    if not (add or remove or row_numbers):
        raise typer.BadParameter("give --add, --remove or --remove-row.")
    Output(model_file.expanduser(), "update", []).check_writable()
    request = UpdateRequest(
        add, reading.to_options(), target, sample_weight, remove or [], row_numbers
    )
    with update_model_file(model_file) as model:
        saved_n_jobs, model.n_jobs = model.n_jobs, context.jobs
        summary = update_model(model, request)
        model.n_jobs = saved_n_jobs

    blocks: list[RenderableType] = []
    if summary.drift is not None:
        blocks += filter(None, [summary.drift.evaluation, summary.drift])
    if summary.score is not None:
        name = "accuracy" if is_classifier(model) else "R²"
        blocks.append(
            f"Before the update, the {name} on the new rows was {format_number(summary.score)}."
        )
    context.print_result(
        *blocks,
        f"Added {format_count(summary.added, 'row')} and removed {summary.removed:,}. "
        f"{model_file} now holds {format_count(summary.rows, 'row')}.",
        result={
            "added": summary.added,
            "removed": summary.removed,
            "rows": summary.rows,
            "drift": summary.drift and summary.drift.to_dict(),
            "score": summary.score,
        },
    )
