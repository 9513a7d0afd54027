"""Finding the header and the first data row among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from vicinal._schema.missing_values import DEFAULT_MISSING_VALUES, PLACEHOLDER_PATTERN, WHITESPACE
from vicinal._utils.formatting import format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Row = Sequence[str]

SAMPLE_ROW_COUNT = 200
_MAX_TITLE_ROWS = 50
_OUTER_CELL_COUNT = 50
_MISSING = {"", *DEFAULT_MISSING_VALUES}
_VALUE = re.compile(
    r"[-−+(]*\s?[$€£¥]?\s?[-.,]?\d[\d\s.,:/'%)€T+-]*(?:[eE][-+]?\d+|Z|[AP]M|[KM])?"
    r"|\d+ days?,? [\d:.]+"
)
# Matched against the two rows under the header, joined by tabs and line feeds.
_SUBHEADERS = (
    r"^(?=.*---)[-+:\t]+$",  # a horizontal rule
    r'^(?:.*\n)?\{"ImportId"',  # Qualtrics
    r"^(?:.*\n)?\t.*\t(?:Open-Ended )?Response\b",  # SurveyMonkey
    # Orange: a row of types, then a row of flags
    r"\A(?:(?:[cdst]|continuous|discrete|string|time|[^\t\n]+ [^\t\n]+)(?:\t|(?=\n)))++\n"
    r"(?=\t*$|.*(?:class|meta|ignore))(?:\t|class|meta|ignore|weight|[cimw])*+\Z",
)


@dataclass(frozen=True)
class Layout:
    start: int  # the index of the header, or else of the first data row
    body_index: int  # of the first data row
    has_header: bool


def is_value(cell: str) -> bool:
    """Return whether a cell looks like a number or a date, which column names rarely do."""
    return len(cell) < 50 and _VALUE.fullmatch(cell) is not None


def detect_layout(rows: Sequence[Row], header: bool | None) -> Layout:
    """Locate the table in `rows`, and report the rows that are skipped."""
    rows = [[cell.strip(WHITESPACE) for cell in _get_outer_cells(row)] for row in rows]
    start, has_header = _find_first_row(rows, header)
    if titles := [" ".join(row).strip() for row in rows[:start] if any(row)]:
        emit_warning(f"Skipped the text above the table: {format_names(titles, 3)}.")
    if not has_header and not header:
        if header is None:
            emit_warning(
                "Found no header, so the columns are named 1, 2, ... "
                f"If there is one, set {format_option('header', True)}."
            )
        return Layout(start, start, has_header=False)
    body = rows[start + 1 :]
    if count := _count_subheader_rows(body):
        cells = (cell for row in body[:count] for cell in row if cell)
        emit_warning(f"Skipped the text under the header: {format_names(cells)}.")
    return Layout(start, start + 1 + count, has_header=True)


def _get_outer_cells(row: Row) -> Row:
    """Return the first and last cells, which are evidence enough in a very wide table."""
    return [*row[:_OUTER_CELL_COUNT], *row[_OUTER_CELL_COUNT:][-_OUTER_CELL_COUNT:]]


def _find_first_row(rows: Sequence[Row], header: bool | None) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether it looks like a header."""
    counts = {index: count for index, row in enumerate(rows) if (count := sum(map(bool, row)))}
    if not counts:
        raise ValueError("The file is empty.")
    indices = list(counts)
    modal_width = Counter(len(rows[i]) for i in reversed(indices)).most_common(1)[0][0]
    width = min(modal_width, sorted(counts.values())[-1 - len(indices) // 10])
    width = max(
        [width, *(counts[i] for i in indices[:_MAX_TITLE_ROWS] if _has_only_words(rows[i]))]
    )

    def is_header(index: int) -> bool:
        return header is not False and _is_header(
            rows[index], [rows[i] for i in indices if i > index]
        )

    def is_above_values(index: int) -> bool:
        return _has_only_words(rows[index]) and _has_words_above_values(
            rows[index], rows[index + 1 :]
        )

    first = next(index for index in indices if counts[index] >= 0.75 * width)
    # Export metadata and comments may be as wide as a narrow table.
    for index in indices[:10]:
        is_separated = index - 1 not in counts or rows[index - 1][0].startswith("#")
        if (
            index > first
            and is_separated
            and counts[index] >= counts[first]
            and is_above_values(index)
        ):
            first = index
    # A row above the header may group the columns, with repeated or empty cells.
    has_groups = first + 1 in counts and len({*rows[first], ""}) < len({*rows[first + 1], ""})
    if has_groups and is_above_values(first + 1):
        first += 1
    if is_header(first):
        return first, True
    # Sparse rows above the first full row belong to the table too.
    while first - 1 in counts and (counts[first - 1] > 1 or not rows[first - 1][0]):
        first -= 1
        if _has_only_words(rows[first]) and is_header(first):
            return first, True
    return first, False


def _count_subheader_rows(body: Sequence[Row]) -> int:
    """Return how many rows under the header hold units, types, a rule or survey questions."""
    text = "\n".join("\t".join(row) for row in body[:2])
    for pattern in _SUBHEADERS:
        if match := re.search(pattern, text, re.MULTILINE):
            return text.count("\n", 0, match.end()) + 1
    if len(body) < 3 or len(row := body[0]) < 2 or not _has_only_words(row):
        return 0
    # Units are words such as "kg" or "-", only above numbers, that do not recur below.
    pairs = zip(row, _get_columns(len(row), body[1:60]), strict=True)
    if any(cell and (cell in column or not _has_values(column)) for cell, column in pairs):
        return 0
    units = pl.Series([cell for cell in row if cell not in _MISSING], dtype=pl.String)
    return int((~units.str.contains(PLACEHOLDER_PATTERN) | (units == "-")).any())


def _has_only_words(row: Row) -> bool:
    return not any(map(is_value, row))


def _get_columns(width: int, body: Sequence[Row]) -> list[list[str]]:
    return [[r[j] for r in body if j < len(r) and r[j] not in _MISSING] for j in range(width)]


def _has_values(column: Row) -> bool:
    return 2 * sum(map(is_value, column[:30])) > len(column[:30])


def _has_words_above_values(row: Row, body: Sequence[Row]) -> bool:
    is_word = [
        cell not in column and not is_value(cell)
        for cell, column in zip(row, _get_columns(len(row), body[:60]), strict=True)
        if cell not in _MISSING and cell not in ("-", ".") and _has_values(column)
    ]
    return any(is_word) and (2 * sum(is_word) >= len(is_word) or is_word[-1])


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    if _has_only_words(row) and any(map(_has_values, _get_columns(len(row), body[:60]))):
        body = [other for other in body if other != row]  # files concatenated with their headers
    if not body or _has_words_above_values(row, body):
        return bool(body) or _has_only_words(row)
    columns = _get_columns(len(row), body)
    words = [(c, column) for c, column in zip(row, columns, strict=True) if c and not is_value(c)]
    recurring_count = sum(cell in column or cell in _MISSING for cell, column in words)
    if _has_only_words(row):
        return 2 * recurring_count < len(words) or not words
    if recurring_count:
        return False
    # Names can be numbers too: years, wavelengths, or pandas' 0, 1, 2.
    values = [cell for cell in row if is_value(cell)]
    if any(_has_values(column) for _, column in words):
        return len(set(values)) == len(values)
    if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in values):
        return False
    steps = [b - a for a, b in pairwise(map(float, values))]
    has_labels = any(2 * len(set(column)) < len(column) for _, column in words)
    if has_labels and len(steps) >= 4 and min(steps) > 0:
        return True
    is_sequence = set(steps) == {1} and re.fullmatch(r"[01]|(19|20)\d\d", values[0]) is not None
    has_integer_body = all(cell.isdigit() for cell in body[0] if is_value(cell))
    return is_sequence and (len(steps) >= 4 or len(values[0]) == 4 or not has_integer_body)
