"""Delimited text. Polars reads what follows RFC 4180, and the csv module the rest."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from statistics import mode
from typing import BinaryIO

import numpy as np
import polars as pl

from vicinal._io.column_names import clean_names, make_positional_names
from vicinal._io.formats import base
from vicinal._io.formats.base import LINE
from vicinal._io.formats.csv_dialect import (
    Record,
    detect_dialect,
    parse_sample,
    resolve_separator,
    scan_fields,
)
from vicinal._io.formats.non_records import MAX_FOOTER_ROWS, drop_footer, drop_repeated_headers
from vicinal._io.header_detection import detect_layout, is_value
from vicinal._io.options import ReadOptions
from vicinal._io.sources import iter_line_chunks, sample_lines
from vicinal._schema.number_parsing import MAX_CODE_LEVELS, find_plain_dtypes, is_exact
from vicinal._utils.formatting import format_count
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Dtypes = Mapping[str, type[pl.DataType]]

_MIN_HEAD_LINES = 8
_SAMPLE_CELL_COUNT = 2**14


class CsvReader(base.TableReader):
    """Reads a UTF-8 file as untyped text, after detecting its separator, header and quoting."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, head = path, b""
        for chunk in iter_line_chunks(path):
            if (head := head + chunk).count(b"\n") > _MIN_HEAD_LINES:
                break
        text, separator = head.decode("utf-8-sig", errors="replace"), options.sep
        if declared := re.match(r'"?sep=([ -~\t])"?[,;\t]*(?=\r?\n)', text):
            text, separator = text[declared.end() :], separator or declared[1]
        self.separator = resolve_separator(separator, text)
        records = parse_sample(text, self.separator)
        layout = detect_layout([record.fields for record in records], options.header)
        names, body = records[layout.start].fields, records[layout.body_index :]
        if not body:
            raise ValueError("The file has a header but no rows.")
        self._has_header, self._first_line = layout.has_header, body[0].line_number
        preamble = b"".join(head.splitlines(keepends=True)[: self._first_line - 1])
        self._start = len(preamble) or 3 * head.startswith(codecs.BOM_UTF8)
        self._preamble_line_count = preamble.count(b"\n")
        self._dialect = detect_dialect(path, self._start, self.separator, len(names))
        self._short_lines: set[int] = set()

        body = [record for record in body if any(record.fields)] or body
        if self._has_header and self._has_row_names(names, body):
            names = ["", *names]
        self._field_count = max(len(names), mode(len(record.fields) for record in body))
        # Polars has a fixed cost for each column of a block.
        self._block_size = 2 * base.BATCH_CELL_COUNT * (1 + self._field_count // 500)
        self.batch_count = 1 + path.stat().st_size // self._block_size
        self.columns = make_positional_names(len(names))
        names = names if names[-1].strip() else self._drop_unused_names(names)
        self.columns = clean_names(names) if self._has_header else self.columns[: len(names)]
        self.untyped_columns = self.columns

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        pending = None
        for frame in self._iter_frames():
            if pending is not None:  # the last rows may belong to the footer
                yield self._report_short_lines(pending[:-MAX_FOOTER_ROWS])
                frame = pending[-MAX_FOOTER_ROWS:].vstack(frame)
            pending = drop_repeated_headers(frame) if self._has_header else frame
        if pending is not None:
            yield self._report_short_lines(drop_footer(pending, self._iter_frames))

    def read_plain_numbers(self, text_columns: Collection[str]) -> pl.DataFrame | None:
        if not self._dialect.is_standard or self._path.stat().st_size < base.BATCH_CELL_COUNT:
            return None
        dtypes = self._select_polars_dtypes(text_columns)
        with ThreadPoolExecutor(1) as pool:
            scan = pool.submit(scan_fields, self._path, self._start, self.separator)
            frame = self._read_block(self._path, self._first_line, dtypes)
        if frame is None or set(frame.row(-1)[:-1]) == {None} or not all(map(is_exact, frame)):
            return None
        # Every field that starts like 007 must be in a column that is still text.
        if padded_count := scan.result().zero_padded_count:
            texts = (column for column in frame if column.dtype == pl.String)
            if padded_count != sum(text.str.contains("^0[0-9]").sum() for text in texts):
                return None
        self.is_trimmed = scan.result().is_trimmed and not self._dialect.has_line_breaks
        if self._has_header and not dtypes:  # else Polars has rejected a repeated header
            frame = drop_repeated_headers(frame)
        return drop_footer(frame, self._iter_frames)

    def _select_polars_dtypes(self, text_columns: Collection[str]) -> Dtypes:
        """Return the dtypes of the columns that Polars may parse, as inference would."""
        count = min(max(_SAMPLE_CELL_COUNT // self._field_count, MAX_CODE_LEVELS + 10), 1000)
        lines = sample_lines(self._path, self._start, count)
        rows = (next(csv.reader([line], delimiter=self.separator), []) for line in lines)
        columns = zip(*(row for row in rows if len(row) == self._field_count), strict=True)
        samples = dict(zip(self.columns, columns, strict=False))
        candidates = {name: v for name, v in samples.items() if name not in text_columns}
        dtypes = find_plain_dtypes(candidates, is_strict=True)
        # Parsed numbers would no longer show their decimal mark to the other columns.
        others = (" ".join(v) for n, v in samples.items() if n not in dtypes)
        is_doubtful = self.separator != "," and re.search(r"\d[.,]\d{3}\b", " ".join(others))
        return {} if is_doubtful else dtypes

    def _drop_unused_names(self, names: list[str]) -> list[str]:
        """Drop the last columns if they are only separators at the end of every line."""
        used = {j for j, name in enumerate(names) if name.strip()}
        for frame in self._iter_frames():
            used |= {j for j, text in enumerate(frame[:, :-1]) if text.str.contains(r"\S").any()}
        return names[: max(used, default=0) + 1]

    def _has_row_names(self, names: list[str], body: list[Record]) -> bool:
        """Return whether the header has no field for row names, as R writes it."""
        is_longer = all(len(r.fields) == len(names) + 1 and r.fields[-1].strip() for r in body)
        is_like_r = self.separator in "\t " or all(r.lines[0].startswith('"') for r in body)
        are_distinct = len({record.fields[0] for record in body if record.fields}) == len(body) > 1
        return len(names) > 1 and is_longer and is_like_r and are_distinct

    def _iter_frames(self) -> Iterator[pl.DataFrame]:
        line = self._first_line
        if not self._dialect.is_standard:
            with self._path.open("rb") as file:
                file.seek(self._start)
                yield from self._parse_lines(file, line)
            return
        for block in self._iter_blocks(self._block_size):
            frame = self._read_block(block, line)
            yield from self._parse_lines(io.BytesIO(block), line) if frame is None else [frame]
            line += block.count(b"\n")

    def _iter_blocks(self, size: int) -> Iterator[bytes]:
        """Yield whole records. Polars' own batched reader would prefetch hundreds of megabytes."""
        block, is_quoted = b"", False
        for chunk in iter_line_chunks(self._path, self._start, size):
            if block and not is_quoted and chunk.strip(b"\r\n"):
                yield block
                block = b""
            block += chunk
            is_quoted ^= self._dialect.has_quotes and chunk.count(b'"') % 2 == 1
        yield block.rstrip(b"\r\n\x1a") + b"\n"

    def _read_block(
        self, source: bytes | Path, first_line: int, dtypes: Dtypes | None = None
    ) -> pl.DataFrame | None:
        """Read a block or the whole file with Polars. Return None unless every line is regular."""
        spares = [f"{LINE}{j}" for j in range(len(self.columns), self._field_count)]
        schema = dict.fromkeys([*self.columns, *spares], pl.String) | dict(dtypes or {})
        try:
            frame = pl.read_csv(
                source,
                has_header=False,
                separator=self.separator,
                skip_lines=self._preamble_line_count if isinstance(source, Path) else 0,
                schema=schema,
                quote_char='"' if self._dialect.has_quotes else None,
                null_values="" if self._dialect.has_quotes else None,
                glob=False,
            )
        except pl.exceptions.PolarsError, OSError:  # Polars takes a leading "x^" for zlib data
            return None
        if frame.is_empty() or any(frame[name].count() for name in spares):
            return None
        if frame.to_series(-1).has_nulls():  # Polars pads a short or blank line without a report
            blocks = self._iter_blocks(self._block_size) if isinstance(source, Path) else [source]
            if sum(map(self._count_separators, blocks)) != len(frame) * (frame.width - 1):
                return None
        lines = pl.Series(LINE, np.arange(first_line, first_line + len(frame), dtype=np.uint32))
        if self._dialect.has_line_breaks:
            counts = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
            lines += frame.select(counts.cum_sum() - counts).to_series()
        return (frame.drop(spares) if spares else frame).hstack([lines])

    def _count_separators(self, block: bytes) -> int:
        data = np.frombuffer(block, np.uint8)
        separators = np.flatnonzero(data == ord(self.separator))
        bounds = np.searchsorted(separators, np.flatnonzero(data == ord('"')))
        return len(separators) - int((bounds[1::2] - bounds[::2]).sum())

    def _parse_lines(self, file: BinaryIO, first_line: int) -> Iterator[pl.DataFrame]:
        schema = {**dict.fromkeys(self.columns, pl.String), LINE: pl.UInt32}
        with io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="") as lines:
            rows = self._iter_rows(self._dialect.iter_records(lines, first_line))
            for batch in batched(rows, 1 + base.BATCH_CELL_COUNT // len(schema), strict=False):
                yield pl.DataFrame(dict(zip(schema, zip(*batch, strict=True), strict=True)), schema)

    def _iter_rows(self, records: Iterable[Record]) -> Iterator[list]:
        """Yield the fields and the line number of each record that is not a blank line."""
        width = len(self.columns)
        for record in records:
            fields = record.fields
            if len(fields) <= 1 and not "".join(record.lines).strip():
                continue
            self._dialect.check_record(record)
            if len(fields) < width:
                self._short_lines.add(record.line_number)
            elif "".join(fields[width:]).strip():
                fields = self._remove_doubled_tabs(record)
            padding = [None] * (width - len(fields))
            yield [*(field or None for field in fields[:width]), *padding, record.line_number]

    def _remove_doubled_tabs(self, record: Record) -> list[str]:
        fields = list(filter(None, record.fields))
        are_numbers = all(map(is_value, fields[:-1]))
        if self.separator == "\t" and len(fields) == len(self.columns) and are_numbers:
            return fields
        raise ValueError(
            f"Line {record.line_number} has {len(record.fields)} fields, but the table has "
            f"{len(self.columns)} columns. Name every column in the header, quote values that "
            f"contain {self.separator!r}, or set {format_option('sep')}."
        )

    def _report_short_lines(self, frame: pl.DataFrame) -> pl.DataFrame:
        if lines := self._short_lines and self._short_lines.intersection(frame[LINE]):
            emit_warning(
                f"Found fewer than {len(self.columns)} fields, from line {min(lines)} "
                f"({format_count(len(lines), 'line')}). The last columns were read as missing.",
                key="short_lines",
            )
        return frame
