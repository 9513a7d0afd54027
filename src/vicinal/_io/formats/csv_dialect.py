"""The separator and quoting of a delimited file, and its records by the csv module."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from vicinal._io.header_detection import SAMPLE_ROW_COUNT, is_value
from vicinal._io.sources import MAX_LINE_BYTES, iter_line_chunks
from vicinal._utils.options import format_option

SPACES = " "  # as a separator, any run of spaces and tabs
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES}


@dataclass(frozen=True)
class Record:
    line_number: int
    fields: list[str]
    lines: list[str]


@dataclass(frozen=True)
class FieldScan:
    zero_padded_count: int  # of the fields that start like 007
    is_trimmed: bool  # all fields are ASCII without surrounding whitespace


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_standard: bool = False  # follows RFC 4180, so that Polars can read it
    has_quotes: bool = False
    has_line_breaks: bool = False  # inside quotes
    has_literal_quotes: bool = False
    has_backslash_escapes: bool = False

    def iter_records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        consumed: list[str] = []

        def iter_lines() -> Iterator[str]:
            for line in lines:
                if self.separator == SPACES:
                    line = line.replace("\t", " ").strip() + "\n"
                if self.has_backslash_escapes:
                    line = re.sub(r'\\(["\\])', lambda m: '""' if m[1] == '"' else m[1], line)
                consumed.append(line.removesuffix("\x1a"))  # the end-of-file mark of DOS
                yield consumed[-1]

        quoting: Literal[0, 3] = csv.QUOTE_NONE if self.has_literal_quotes else csv.QUOTE_MINIMAL
        skips_spaces = not self.is_standard
        for fields in csv.reader(
            iter_lines(), delimiter=self.separator, quoting=quoting, skipinitialspace=skips_spaces
        ):
            yield Record(first_line, fields, consumed.copy())
            first_line += len(consumed)
            consumed.clear()

    def check_record(self, record: Record) -> None:
        """Raise ValueError if `record` is not UTF-8, or took in lines because of an open quote."""
        if re.search("[\udc80-\udcff]", "".join(record.lines)):  # bytes that did not decode
            raise ValueError(
                f"Line {record.line_number} is not UTF-8; set {format_option('encoding')}."
            )
        if len(record.lines) > 1 or record.lines[0].count('"') % 2 > self.has_literal_quotes:
            lines = (re.sub(' *" *', '"', line) for line in record.lines)
            try:
                list(csv.reader(lines, delimiter=self.separator, strict=self.separator != SPACES))
            except csv.Error:
                message = f'Line {record.line_number} opens a quote (") that is never closed.'
                raise ValueError(message) from None


def parse_sample(text: str, separator: str) -> list[Record]:
    records = Dialect(separator).iter_records(io.StringIO(text, newline=""))
    return list(islice(records, SAMPLE_ROW_COUNT))


def resolve_separator(separator: str | None, text: str) -> str:
    """Validate `separator`, or find the one that splits the lines of `text` most evenly."""
    if separator:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n' or separator.isalnum():
            raise ValueError(
                f"{format_option('sep')} takes a mark such as ';', tab or space, not {separator!r}."
            )
        return separator
    # In a tie the comma comes late, since it also occurs inside numbers and names.
    scores = {mark: _score_separator(text, mark) for mark in ("\t", ";", "|", ",", SPACES)}
    best = max(scores, key=lambda mark: scores[mark])
    is_aligned = re.search(r"\d {2,}\S.*\t", text[:5000]) is not None
    if best == "\t" and is_aligned and scores[SPACES] >= scores[best]:
        return SPACES
    return best if scores[best] > 0 else _NO_SEPARATOR


def detect_dialect(path: Path, start: int, separator: str, width: int) -> Dialect:
    """Check every quote and carriage return from the offset `start` on."""
    if separator == SPACES:
        return Dialect(separator)
    is_delimiter = np.isin(np.arange(256), list(f'{separator}\r\n"'.encode()))
    is_quoted = has_quotes = has_line_breaks = has_escapes = has_bare_returns = False
    is_standard = True
    for chunk in iter_line_chunks(path, start):
        if not is_quoted and b'"' not in chunk and b"\r" not in chunk:
            continue
        has_quotes |= b'"' in chunk
        data = np.frombuffer(b"\n" + chunk + b"\n", np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        opening, closing = quotes[int(is_quoted) :: 2], quotes[1 - is_quoted :: 2]
        is_standard &= bool(is_delimiter.take(data.take(np.append(opening - 1, closing + 1))).all())
        has_escapes |= b"\\" in chunk and b'\\"' in chunk  # one byte is far quicker to find
        if b"\r" in chunk:
            returns = np.flatnonzero((data[:-1] == ord("\r")) & (data[1:] != ord("\n")))
            has_bare_returns |= bool((np.searchsorted(quotes, returns) % 2 == is_quoted).any())
        if is_quoted or len(quotes):
            line_feeds = np.flatnonzero(data[1:-1] == ord("\n")) + 1
            has_line_breaks |= bool((np.searchsorted(quotes, line_feeds) % 2 != is_quoted).any())
        is_quoted ^= len(quotes) % 2 == 1
    is_standard &= not is_quoted
    has_escapes &= not is_standard
    # Most programs write tab-separated text without quoting, so each line is then a whole record.
    if separator == "\t" and (has_line_breaks or not is_standard) and not has_escapes:
        lines = (line for chunk in iter_line_chunks(path, start) for line in chunk.splitlines())
        if all(line.count(b"\t") == width - 1 for line in lines if line):
            return Dialect(separator, has_literal_quotes=True)
    return Dialect(
        separator,
        is_standard and not has_bare_returns,
        has_quotes,
        has_line_breaks,
        has_backslash_escapes=has_escapes,
    )


def scan_fields(path: Path, start: int, separator: str) -> FieldScan:
    """Look at the first and last bytes of every field, which is far faster than parsing them."""
    padded_count, is_trimmed = 0, True
    for chunk in iter_line_chunks(path, start):
        data = np.frombuffer(b"\n" + chunk + b"\n", np.uint8)
        is_boundary = data <= ord(",")  # all delimiters but ";" and "|", and a few other marks
        if separator > ",":
            is_boundary |= data == ord(separator)
        starts = np.flatnonzero(
            is_boundary[:-2] & (data[1:-1] == ord("0")) & (data[2:] >= ord("0"))
        )
        if len(starts):
            is_first = np.isin(data[starts], list(f'{separator}\n"'.encode()))
            padded_count += int(np.count_nonzero(is_first & (data[starts + 2] <= ord("9"))))
        is_trimmed &= (
            chunk.isascii() and b"\0" not in chunk and (separator == "\t" or b"\t" not in chunk)
        )
        if is_trimmed and b" " in chunk:
            is_trimmed = not ((data[1:-1] == ord(" ")) & (is_boundary[:-2] | is_boundary[2:])).any()
    return FieldScan(padded_count, is_trimmed)


def _score_separator(text: str, separator: str) -> float:
    """Return the fraction of the rows that have the most common number of fields."""
    if separator not in text and not (separator == SPACES and "\t\t" in text):
        return 0
    rows = [r.fields for r in parse_sample(text, separator) if "".join(r.fields).strip()]
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    if not widths:
        return 0
    width, count = widths.most_common(1)[0]
    first = next(index for index, row in enumerate(rows) if len(row) > 1)
    if separator == SPACES:  # the words of a sentence are not columns, nor are a date and its time
        numeric_count = sum(any(is_value(c) and ":" not in c for c in row) for row in rows)
        if (
            count < 0.9 * (len(rows) - first)
            or 2 * numeric_count < len(rows)
            or (first and width == 2)
        ):
            return 0
        if not any(map(is_value, rows[-1])) or re.search(r"[,;|]", rows[-1][0]):
            return 0
    if first and all(re.fullmatch(r"-?[\d.]+(,\d+)?", separator.join(r)) for r in rows[first:]):
        return 0  # one column with decimal commas
    if 2 * widths.total() <= len(rows) - first or (first and widths.total() == 1):
        return 0
    return count / len(rows)
