"""Prediction for a file, batch by batch."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from vicinal._batch.queries import iter_query_batches
from vicinal._io.column_names import deduplicate_names
from vicinal._io.options import ReadOptions
from vicinal._io.reader import TableFile, open_table
from vicinal._io.writer import write_table
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._tabular.base import TableModel
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning


@dataclass(frozen=True)
class PredictOptions:
    """How to read the input, and the arguments of `predict_frame`."""

    read_options: ReadOptions = field(default_factory=ReadOptions)
    coverage: float = 0.9
    neighbors: int = 0
    neighbor_filter: NeighborFilter | None = None


@dataclass
class PredictionCounts:
    """How many rows were read, were unfamiliar, and had no eligible neighbor."""

    rows: int = 0
    unfamiliar: int = 0
    without_neighbors: int = 0

    def add_counts(self, other: PredictionCounts) -> None:
        self.rows += other.rows
        self.unfamiliar += other.unfamiliar
        self.without_neighbors += other.without_neighbors


def predict_file(
    model: TableModel, source: Path, output_path: Path, options: PredictOptions
) -> PredictionCounts:
    """Write the rows of `source` to `output_path`, each followed by its prediction."""
    counts = PredictionCounts()
    with open_table(source, options.read_options) as table:
        batches = iter_predicted_batches(model, table, options, counts)
        write_table(batches, output_path, table.untyped_columns)
    return counts


def iter_predicted_batches(
    model: TableModel, table: TableFile, options: PredictOptions, counts: PredictionCounts
) -> Iterator[pl.DataFrame]:
    """Yield each batch verbatim with the prediction columns appended, and add to `counts`."""
    indexed_table = model.fitted_.table
    types = indexed_table.get_required_types(options.neighbor_filter)
    for batch in iter_query_batches(table, indexed_table.schema, types, "Predicting"):
        predictions = model.predict_frame(
            batch.typed,
            options.coverage,
            options.neighbors,
            neighbor_filter=options.neighbor_filter,
        )
        counts.add_counts(
            PredictionCounts(
                rows=len(predictions),
                unfamiliar=predictions["unfamiliar"].count(),
                without_neighbors=predictions["prediction"].null_count(),
            )
        )
        names = deduplicate_names([*batch.raw.columns, *predictions.columns])[batch.raw.width :]
        if renamed := [name for name in names if name not in predictions.columns]:
            emit_warning(
                f"Named the output columns {format_names(renamed)}, since the input already has "
                "their usual names."
            )
        predictions.columns = names
        yield batch.raw.hstack(predictions)
