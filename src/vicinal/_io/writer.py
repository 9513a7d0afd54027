"""Writing batches of rows as CSV or Parquet, with one batch in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import gzip

import polars as pl

from vicinal._io.atomic import open_atomic
from vicinal._schema.conversion import format_as_text
from vicinal._schema.missing_values import normalize_text
from vicinal._schema.number_parsing import split_numbers
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

_UNSUPPORTED_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".arff", ".arrow", ".feather"),
    *(".html", ".vicinal", ".zip", ".bz2", ".xz", ".zst"),
)


def check_output_format(path: Path) -> None:
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise ValueError(f"Cannot write {path}: name a .csv, .tsv, .csv.gz or .parquet file.")


def write_table(
    batches: Iterable[pl.DataFrame], path: Path, untyped_columns: Iterable[str] = ()
) -> None:
    """Write atomically, in the format of the suffix.

    In Parquet, one of the `untyped_columns` becomes numbers or dates if they print as typed.
    """
    check_output_format(path)
    name = path.name.lower()
    separator = "\t" if name.endswith((".tsv", ".tsv.gz")) else ","
    with open_atomic(path) as file:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(batches, file, untyped_columns)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as stream:
                write_csv(batches, stream, separator)
        else:
            write_csv(batches, file, separator)


def write_csv(
    batches: Iterable[pl.DataFrame], file: IO[bytes] | gzip.GzipFile, sep: str = ","
) -> None:
    for index, batch in enumerate(batches):
        frames = [pl.DataFrame({column.name: _escape_formulas(column) for column in batch})]
        if index == 0:
            frames.insert(
                0, _escape_formulas(pl.Series("header", batch.columns)).to_frame().transpose()
            )
        for frame in frames:
            # Polars would report a full disk or a closed pipe without its error number.
            file.write(frame.write_csv(include_header=False, separator=sep).encode())
    file.flush()


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    text = format_as_text(column)
    formulas = text.filter(text.str.contains(r"^\s*[=+@-]")).unique(maintain_order=True)
    formulas = formulas.filter(
        ~formulas.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    )
    if len(formulas):
        parts = split_numbers(normalized := normalize_text(formulas))
        is_number = (parts["."].is_not_null() | parts[","].is_not_null()) & parts["word"].is_null()
        formulas = formulas.filter(~is_number & ~normalized.str.contains(r"^(?:[+-]+|-inf)$"))
    if formulas.is_empty():
        return text
    emit_warning(
        f"In {column.name!r}, put an apostrophe before {format_names(formulas, 1)}, "
        "which a spreadsheet would evaluate as a formula.",
        key=("formula", column.name),
    )
    return text.replace(formulas, "'" + formulas)


def _write_parquet(
    batches: Iterable[pl.DataFrame], file: IO[bytes], untyped: Iterable[str]
) -> None:
    # A column's dtype is known only after its last batch, so the batches wait on disk.
    candidates: dict[str, list[pl.DataType]] = {
        n: [pl.Int64(), pl.Float64(), pl.Date()] for n in untyped
    }
    with tempfile.TemporaryDirectory(prefix="vicinal-") as directory:
        paths = []
        for index, batch in enumerate(batches):
            for name, dtypes in candidates.items():
                candidates[name] = [dtype for dtype in dtypes if _is_lossless(batch[name], dtype)]
            paths.append(Path(directory, f"{index}.parquet"))
            with _convert_disk_errors(f"a temporary file in {directory} (TMPDIR)"):
                batch.write_parquet(paths[-1], compression="lz4", statistics=False)
        casts = [
            _cast_text(pl.col(name), dtypes[0]) for name, dtypes in candidates.items() if dtypes
        ]
        with _convert_disk_errors("the output"):
            pl.scan_parquet(paths, glob=False).with_columns(casts).sink_parquet(file)


def _cast_text(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Date:
        return text.str.to_date("%F", strict=False)
    return text.cast(dtype, strict=False)


def _is_lossless(text: pl.Series, dtype: pl.DataType) -> bool:
    """Return whether `text` is text that prints the same after a cast, apart from a final ".0"."""
    if text.dtype != pl.String:
        return False
    printed = pl.select(_cast_text(pl.lit(text), dtype).cast(pl.String)).to_series()
    return (printed.eq_missing(text) | printed.str.strip_suffix(".0").eq_missing(text)).all()


@contextmanager
def _convert_disk_errors(destination: str) -> Iterator[None]:
    """Raise OSError for a full disk, which Polars reports as a fault of the file format."""
    try:
        yield
    except (pl.exceptions.ComputeError, OSError) as error:
        reason = str(error).rpartition("error: ")[2]
        raise OSError(f"Cannot write {destination}: {reason}") from error
