"""Parquet and Arrow IPC files."""

import math
from collections.abc import Iterator
from pathlib import Path

import polars as pl
lazy from pyarrow import dataset

from vicinal._io.formats import base
from vicinal._schema.conversion import to_frame


class ArrowReader(base.TableReader):
    """Reads a file whose columns all have declared types."""

    def __init__(self, path: Path, is_parquet: bool) -> None:
        scan = pl.scan_parquet if is_parquet else pl.scan_ipc
        self._rows = scan(path, glob=False, hive_partitioning=False)
        schema = self._rows.collect_schema()
        self.columns = schema.names()
        self._batch_size = max(1, base.BATCH_CELL_COUNT // max(1, len(schema)))
        self.batch_count = math.ceil(
            self._rows.select(pl.len()).collect().item() / self._batch_size
        )
        if pl.Categorical in schema.dtypes():  # Polars ignores that a dictionary is ordered
            source = dataset.dataset(path, format="parquet" if is_parquet else "ipc")
            ordered = [
                field.name for field in source.schema if getattr(field.type, "ordered", False)
            ]
            self._rows = self._rows.cast(to_frame(source.to_table(ordered)).schema)

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        for index in range(self.batch_count):
            yield self._rows.slice(index * self._batch_size, self._batch_size).collect()
