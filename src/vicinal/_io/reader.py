"""Reading a table from a file: whole, or in batches that are typed alike."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from vicinal._io.formats.arff import is_arff, read_arff
from vicinal._io.formats.arrow import ArrowReader
from vicinal._io.formats.base import LINE, TableReader
from vicinal._io.formats.csv import CsvReader
from vicinal._io.formats.excel import read_workbook
from vicinal._io.formats.json import is_json, read_json
from vicinal._io.options import ReadOptions
from vicinal._io.sources import (
    Source,
    get_source_name,
    get_uncompressed_path,
    get_utf8_path,
    iter_line_chunks,
    read_prefix,
    write_temporary_file,
)
from vicinal._schema.column_matching import match_columns
from vicinal._schema.column_type import ColumnType, ParseOptions, TypedFrame
from vicinal._schema.inference import KindSpec, infer_types
from vicinal._schema.text_parser import is_measurement, report_parsable_text
from vicinal._utils.options import format_option
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import emit_warning

_FORMATS = ("csv", "tsv", "jsonl", "ndjson", "arff", "parquet", "pq", "arrow", "feather", "xlsx")
_COMPRESSIONS = ("", ".gz", ".bz2", ".xz", ".zst", ".zip")
TABLE_SUFFIXES = tuple(f".{name}{suffix}" for name in _FORMATS for suffix in _COMPRESSIONS)


def read_table(
    source: Source,
    *,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing_values: Sequence[str] | None = None,
    text: Collection[str] | bool = (),
) -> pl.DataFrame:
    """Read CSV, Excel, Parquet, Arrow, JSON or ARFF into a typed Polars frame.

    The format, encoding, separator and header are detected from the content. Types that the
    format declares are kept, and those of untyped text are inferred. Each omitted row and each
    value that becomes missing is reported with a `VicinalWarning`.

    Parameters
    ----------
    source : str, path-like or file object
        The file, which may be compressed, or "-" for standard input.
    sep : str, default=None
        The separator, such as ";", "tab" or "space" (any run of spaces).
    encoding : str, default=None
        The text encoding, such as "cp1252".
    sheet : str or int, default=None
        The sheet of a workbook, by name or counted from 1.
    header : bool, default=None
        Whether the first row names the columns. If not, they are "1", "2", ...
    decimal : {".", ","}, default=None
        The decimal mark.
    day_first : bool, default=None
        Whether 01/02/2024 is in February. Needed only if no date in the file shows the order.
    missing_values : list of str, default=None
        What stands for a missing value besides an empty cell, in place of "NA", "?" and so on.
    text : list of str or bool, default=()
        The columns to keep exactly as typed, or True for all.

    Returns
    -------
    polars.DataFrame
        One row for each record.

    Examples
    --------
    >>> import io, vicinal
    >>> vicinal.read_table(io.StringIO("shop;sales\\n007;1.200,50 €")).rows()
    [('007', 1200.5)]
    """
    options = ReadOptions(sep, encoding, sheet, header, decimal, day_first, missing_values)
    with open_table(source, options) as table:
        names = table.columns if text is True else [text] if isinstance(text, str) else text or ()
        return table.read_frame(verbatim=match_columns(table.columns, names).values())


def open_table(source: Source, options: ReadOptions | None = None) -> TableFile:
    """Detect the format and the columns of `source`. Use the result as a context manager."""
    name, options = get_source_name(source), options or ReadOptions()
    with ExitStack() as stack, _wrap_errors(name):
        reader = _open_reader(source, options, stack)
        return TableFile(name, reader, options.parse_options, stack.pop_all())


@dataclass(frozen=True)
class TypedBatch:
    raw: pl.DataFrame  # every column, as the file has it
    typed: pl.DataFrame  # the requested columns, typed as in training


class TableFile:
    """An open file whose format and columns are known."""

    def __init__(self, name: str, reader: TableReader, options: ParseOptions, stack: ExitStack):
        self.name, self.columns, self.untyped_columns = name, reader.columns, reader.untyped_columns
        self.is_loosely_typed, self._reader, self._stack = reader.is_loosely_typed, reader, stack
        self._options = replace(options, separator=reader.separator)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def read(
        self,
        kinds: Mapping[str, KindSpec] | None = None,
        *,
        target: str | None = None,
        verbatim: Collection[str] = (),
    ) -> TypedFrame:
        """Read the whole table for a model, and type all but the `verbatim` columns."""
        with _wrap_errors(self.name):
            kinds = kinds or {}
            table, declared = self._load_table({*verbatim, *kinds}, self.is_loosely_typed, target)
            # A declared type yields only to a request for another type.
            kinds = {n: k for n, k in kinds.items() if n not in declared or k != "category"}
            typed = infer_types(table.drop(*verbatim), declared | kinds, target=target)
        return replace(typed, frame=table.frame.with_columns(typed.frame))

    def read_raw(self) -> pl.DataFrame:
        """Read the whole table as the file has it."""
        return self.read(verbatim=self.columns).frame

    def read_frame(self, verbatim: Collection[str]) -> pl.DataFrame:
        """Read the whole table with its declared dtypes, and infer only those of untyped text."""
        with _wrap_errors(self.name):
            table, declared = self._load_table(verbatim)
            untyped = {c.name for c in table.frame if c.dtype == pl.String} - declared.keys()
            inferred = untyped | set(self._reader.hour_columns)
            has_codes, verbatim = bool(table.options.missing_values), set(verbatim)
            names = [n for n in self.columns if n not in verbatim and (has_codes or n in inferred)]
            options = replace(table.options, read_bounds=False)
            typed = infer_types(table.select(names), declared, options).frame
        columns = [c for c in typed if c.name in inferred or c.dtype == table.frame[c.name].dtype]
        return table.frame.with_columns(columns) if columns else table.frame

    def iter_batches(
        self,
        types: Mapping[str, ColumnType],
        description: str,
        source_columns: Mapping[str, str] | None = None,
    ) -> Iterator[TypedBatch]:
        """Yield the rows in batches. `source_columns` maps the keys of `types` to `columns`."""
        with _wrap_errors(self.name):
            source_columns = source_columns or match_columns(self.columns, types)
            for index, batch in enumerate(self._iter_frames(description)):
                raw = self._attach_options(batch)
                selected = {name: raw.frame[source_columns[name]] for name in types}
                typed = infer_types(TypedFrame(pl.DataFrame(selected), {}, raw.options), types)
                if index:
                    _require_same_notation(types, typed.types)
                types = typed.types
                yield TypedBatch(raw.frame, typed.frame)

    def _load_table(
        self, text_columns: Collection[str], parses_text: bool = False, target: str | None = None
    ) -> tuple[TypedFrame, dict[str, KindSpec]]:
        """Return the rows, in which `text_columns` are unparsed, and the declared kinds.

        If `parses_text`, measurements that the file stores as text are left to inference.
        """
        frame = None
        if self._options.decimal != ",":
            frame = self._reader.read_plain_numbers(text_columns)
        if frame is None:
            frame = pl.concat(self._iter_frames("Reading"))
        untyped, markers = set(self.untyped_columns), self._options.missing_values
        hours = ColumnType("number", unit="hours")
        floats = ColumnType("number", decimal=".", missing_values=markers)
        kinds: dict[str, KindSpec] = dict.fromkeys(self._reader.hour_columns, hours)
        for column in frame:
            if column.name in untyped and column.dtype.is_float():
                kinds[column.name] = floats
            elif column.name not in untyped and column.dtype == pl.String:
                if column.name in text_columns:
                    kinds[column.name] = "label"
                elif parses_text and is_measurement(column):
                    emit_warning(
                        f"Inferred the type of {column.name!r}, which the file stores as text. If "
                        f"it holds codes, set {format_option('roles', {column.name: 'category'})}."
                    )
                else:
                    kinds[column.name] = "label"
                    report_parsable_text(column, is_target=column.name == target)
        return self._attach_options(frame), kinds

    def _iter_frames(self, description: str) -> Iterator[pl.DataFrame]:
        steps, is_empty = track_progress(range(self._reader.batch_count), description), True
        for frame in self._reader.iter_batches():
            next(steps, None)
            if len(frame) and self.columns:
                is_empty = False
                yield frame
        list(steps)
        if is_empty:
            raise ValueError("The file has no rows.")

    def _attach_options(self, frame: pl.DataFrame) -> TypedFrame:
        frame = frame.clone()
        lines = frame.drop_in_place(LINE) if frame.width > len(self.columns) else None
        options = replace(self._options, line_numbers=lines, is_trimmed=self._reader.is_trimmed)
        return TypedFrame(frame, {}, options)


def _open_reader(source: Source, options: ReadOptions, stack: ExitStack) -> TableReader:
    path = get_uncompressed_path(source, stack)
    prefix = read_prefix(path)
    if prefix.startswith((b"PAR1\x15", b"ARROW1\0")):
        return ArrowReader(path, is_parquet=prefix.startswith(b"PAR1"))
    if prefix.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        if b"vicinal.json" in prefix[:64]:
            raise ValueError("This is a model file, where a table was expected.")
        return read_workbook(path, options)
    path = get_utf8_path(path, options.encoding, stack)
    text = read_prefix(path).decode("utf-8-sig", errors="replace").lstrip()
    if is_arff(text) or get_source_name(source).lower().endswith(".arff"):
        return read_arff(path.read_text("utf-8-sig"))
    if is_json(text):
        return read_json(path.read_text("utf-8-sig"))
    if re.match(r"(?i)<(!doctype|html|\?xml|table)|%PDF", text):
        raise ValueError("This is a web page or a document; save the table as CSV or .xlsx.")
    if re.match(r"(\d+::.*\n){2}", text):  # MovieLens; a separator must be one character
        chunks = (chunk.replace(b"::", b"\t") for chunk in iter_line_chunks(path))
        path, options = write_temporary_file(chunks, stack), replace(options, sep="\t")
    return CsvReader(path, options)


@contextmanager
def _wrap_errors(name: str) -> Iterator[None]:
    """Raise every fault of the content as a ValueError that names the file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, RecursionError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(f"{name}: The file is damaged or cut short ({reason}).") from error


def _require_same_notation(
    before: Mapping[str, ColumnType], after: Mapping[str, ColumnType]
) -> None:
    subjects = {"day_first": "order of day and month", "decimal": "decimal mark"}
    for name, old in before.items():
        for option, subject in subjects.items():
            if getattr(old, option) not in (None, getattr(after[name], option)):
                raise ValueError(
                    f"The {subject} of column {name!r} changes within the file, or differs from "
                    f"the training data. Set it with {format_option(option)}."
                )
