"""Dropping and reporting the rows of a text file or a sheet that are not records.

The last column of each frame is `LINE`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from vicinal._io.formats.base import LINE
from vicinal._io.header_detection import is_value
from vicinal._schema.missing_values import WHITESPACE
from vicinal._schema.number_parsing import split_numbers
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.warnings import emit_warning

MAX_FOOTER_ROWS = 20
_FOOTNOTE_PATTERN = r"(?i)```|[#*]+\s|(?:sources?|notes?)\s*:|\(\d+ rows"
_TOTAL_PATTERN = (
    r"(?i)^(?:(?:\w+ |sub)?total[se]?(?: [\w ()]+)?|sum(?:me)?|gesamt\w*|average|avg|mean):?$"
)


def drop_repeated_headers(frame: pl.DataFrame) -> pl.DataFrame:
    columns = frame.get_columns()[:-1]
    # Each column narrows the candidates, so all but the first cost nothing.
    rows = columns[-1].str.contains(columns[-1].name, literal=True).arg_true()
    for column in columns if len(rows) else ():
        rows = rows.filter(column.gather(rows).str.strip_chars(WHITESPACE) == column.name)
    if rows.is_empty() or len(columns) == 1:
        return frame
    lines = frame[LINE].gather(rows)
    message = f"Omitted {format_count(len(rows), 'repeat')} of the header, from line {lines[0]}."
    emit_warning(message, key="repeated_header")
    return frame.filter(~frame[LINE].is_in(lines.implode()))


def drop_footer(
    frame: pl.DataFrame, iter_table: Callable[[], Iterable[pl.DataFrame]]
) -> pl.DataFrame:
    """Drop totals, footnotes and padding from the last batch. `iter_table` yields all batches."""
    if frame.width == 2 or frame.is_empty():
        return frame
    is_padded = set(frame.row(-1)[:-1]) == {None}
    tail = frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null())) if is_padded else frame
    rows = [row for row in tail.tail(MAX_FOOTER_ROWS).rows() if set(row[:-1]) != {None}]
    lines = [row[-1] for row in rows]
    first_cells = [_format_cell(row[0]) for row in rows]
    has_values = 2 * sum(map(is_value, first_cells)) > len(rows)
    start = len(rows)
    for index in range(len(rows) - 1, 0, -1):
        first, *others = row = list(map(_format_cell, rows[index][:-1]))
        is_separated = lines[index] > lines[index - 1] + 1
        if any(others) or is_value(first):
            above = (batch.filter(pl.col(LINE) < lines[index]) for batch in iter_table())
            if not _is_total(row, above, is_separated):
                break
            start = index
        # A lone cell is a note by its prefix, or else by two independent signs.
        elif (
            re.match(_FOOTNOTE_PATTERN, first)
            or is_separated + has_values + bool(" " in first or re.match(_TOTAL_PATTERN, first)) > 1
        ):
            start = index
    records = frame.head(frame[LINE].search_sorted(lines[start - 1]) + 1) if rows else frame
    if start == len(rows) and len(frame) - len(records) <= 1:
        return frame  # a single empty row is a record of missing values, not padding
    text = format_names(" ".join(filter(None, map(_format_cell, row[:-1]))) for row in rows[start:])
    line = lines[start] if start < len(rows) else frame[LINE][len(records)]
    emit_warning(f"Omitted what is below the table (line {line}): {text or 'empty rows'}.")
    return records


def _format_cell(cell: str | float | None) -> str:
    return cell.strip() if isinstance(cell, str) else "" if cell is None else f"{cell:.15g}"


def _is_total(row: list[str], above: Iterable[pl.DataFrame], is_separated: bool) -> bool:
    """Return whether `row` holds the column sums or, with a label, mostly sums and means."""
    numbers = {j: cell for j, cell in enumerate(row) if is_value(cell)}
    labels = {j: cell for j, cell in enumerate(row) if cell and j not in numbers}
    if len(labels) > 1 or not all(re.match(_TOTAL_PATTERN, label) for label in labels.values()):
        return False
    if not numbers or not (labels or is_separated or not row[0]):
        return False
    # For each column and decimal mark: the sum, the count, and the count of non-zero terms.
    statistics: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(3))
    for batch in above:
        for j, label in labels.items():
            if label in (column := batch.to_series(j)):
                return False
            batch = batch.filter(~column.str.contains(_TOTAL_PATTERN).fill_null(False))
        for j in numbers:
            for mark, terms in _parse_both_marks(batch.to_series(j)).items():
                statistics[j, mark] += np.array([terms.sum(), terms.count(), (terms != 0).sum()])
    matched = set()
    for (j, mark), (total, count, nonzero_count) in statistics.items():
        literal = split_numbers(pl.Series([numbers[j]]))[mark].item()
        if literal and nonzero_count >= (2 if labels else 3):
            tolerance = 0.5 / 10 ** len(literal.partition(".")[2])  # the total is rounded
            aggregates = [total, total / count] if labels else [total]
            if np.isclose(aggregates, float(literal), rtol=1e-4, atol=tolerance).any():
                matched.add(j)
    return 2 * len(matched) > len(numbers) if labels else len(matched) == len(numbers)


def _parse_both_marks(text: pl.Series) -> dict[str, pl.Series]:
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return {".": plain}
    parts = split_numbers(text.str.strip_chars())
    return {mark: parts[mark].cast(pl.Float64) for mark in ".,"}
