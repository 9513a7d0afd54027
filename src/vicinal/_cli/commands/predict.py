"""The `vicinal predict` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated
lazy import json

import typer

from vicinal._cli.console import get_binary_stdout
from vicinal._cli.context import CommandContext
from vicinal._cli.filter_options import FilterFlags
from vicinal._cli.options import STANDARD_STREAM, ModelArgument, ReadFlags
from vicinal._cli.overwriting import Output
from vicinal._utils.formatting import format_count
from vicinal._utils.warnings import emit_warning
lazy from vicinal._batch.distributed import predict_files
lazy from vicinal._batch.paths import (
    OUTPUT_SUFFIXES,
    find_tables,
    is_multi_file_source,
    map_output_paths,
)
lazy from vicinal._batch.predict import (
    PredictionCounts,
    PredictOptions,
    iter_predicted_batches,
    predict_file,
)
lazy from vicinal._io.reader import open_table
lazy from vicinal._io.writer import check_output_format, write_csv
lazy from vicinal._tabular.base import TableModel


def run_predict(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    model_file: ModelArgument,
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="The new rows: a file, - for standard input, a directory or a glob.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="A CSV or Parquet file; for several inputs, a directory.",
            show_default="CSV on standard output",
        ),
    ] = None,
    coverage: Annotated[
        float, typer.Option(help="For numbers: how often the interval should hold the true value.")
    ] = 0.9,
    neighbors: Annotated[
        int,
        typer.Option("--neighbors", "--neighbours", min=0, help="Add this many neighbors' IDs."),
    ] = 0,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Distribute the files on a Dask cluster, or 'local'."),
    ] = None,
) -> None:
    """Write the rows of a table, each with its prediction."""
    if not 0 < coverage < 1:
        raise typer.BadParameter("give a fraction between 0 and 1.", param_hint="--coverage")
    data, out = data.expanduser(), None if out == STANDARD_STREAM else out
    if out is None and (scheduler or is_multi_file_source(data)):
        raise typer.BadParameter("several files or a cluster need it.", param_hint="--out")
    model = context.load_table_model(model_file)
    neighbor_filter = filtering.build_filter(model.fitted_.table.schema.columns)
    options = PredictOptions(reading.to_options(), coverage, neighbors, neighbor_filter)
    if out is None:
        _predict_to_stdout(context, model, data, options)
        return

    outputs = _reserve_outputs(context, model_file, data, out.expanduser())
    sources, paths = list(outputs), [output.path for output in outputs.values()]
    if scheduler:
        results = predict_files(model, sources, paths, options, scheduler, context.jobs)
    else:
        results = (predict_file(model, source, outputs[source].path, options) for source in sources)
    totals = PredictionCounts()
    for counts, output in zip(results, outputs.values(), strict=True):
        output.record_provenance()
        totals.add_counts(counts)
    _warn_about_unfamiliar_rows(totals)
    summary = f"Wrote {format_count(totals.rows - totals.without_neighbors, 'prediction')} to {out}"
    if totals.without_neighbors:
        summary += (
            f", and {format_count(totals.without_neighbors, 'row')} with no eligible neighbor"
        )
    context.print_result(f"{summary}.", result={**asdict(totals), "files": paths})


def _predict_to_stdout(
    context: CommandContext, model: TableModel, data: Path, options: PredictOptions
) -> None:
    counts, records = PredictionCounts(), []
    with open_table(data, options.read_options) as table:
        batches = iter_predicted_batches(model, table, options, counts)
        if context.as_json:
            records = [record for batch in batches for record in json.loads(batch.write_json())]
        else:
            write_csv(batches, get_binary_stdout())
    _warn_about_unfamiliar_rows(counts)
    context.print_result(result={**asdict(counts), "predictions": records})


def _reserve_outputs(
    context: CommandContext, model_file: Path, data: Path, out: Path
) -> dict[Path, Output]:
    """Return the output for each source file, after checking that all may be written."""
    sources, paths = [data], [out]
    if is_multi_file_source(data):
        if out.name.lower().endswith(OUTPUT_SUFFIXES) or out.is_file():
            raise typer.BadParameter("for several inputs, name a directory.", param_hint="--out")
        sources = find_tables(data, out)
        paths = map_output_paths(sources, out)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
    outputs, resolved_sources = {}, {source.resolve() for source in sources}
    for source, path in zip(sources, paths, strict=True):
        check_output_format(path)
        other_inputs = resolved_sources & {path.resolve()}
        outputs[source] = context.reserve_output(
            "predict", path, [model_file, source], other_inputs
        )
    return outputs


def _warn_about_unfamiliar_rows(counts: PredictionCounts) -> None:
    if counts.unfamiliar:
        emit_warning(
            f"Unlike the training rows, so less certain: {counts.unfamiliar:,} of {counts.rows:,}. "
            "The column 'unfamiliar' says where they differ."
        )
