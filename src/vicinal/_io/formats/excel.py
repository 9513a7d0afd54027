"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
lazy import python_calamine as calamine

from vicinal._io.column_names import clean_names, make_positional_names
from vicinal._io.formats.base import LINE, FrameReader
from vicinal._io.formats.non_records import drop_footer, drop_repeated_headers
from vicinal._io.header_detection import SAMPLE_ROW_COUNT, Layout, detect_layout
from vicinal._io.options import ReadOptions
from vicinal._schema.conversion import convert_objects
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Sheet = calamine.CalamineSheet

# A duration of a day or more in a time format is a date just after the workbook's epoch.
_EPOCHS = {(1900, 1): datetime(1899, 12, 31), (1904, 1): datetime(1904, 1, 1)}
_EPOCHS[1900, 2] = _EPOCHS[1900, 1]
_UNCACHED_FORMULA = (
    rb'<c r="(\w+)"(?![^>]* t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(path: Path, options: ReadOptions) -> FrameReader:
    """Read the table of one sheet. A column whose cells have one type gets that type."""
    try:
        with path.open("rb") as file:  # given a path, calamine goes by its suffix
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        # calamine knows no merged cells in OpenDocument, whose archive has a "mimetype".
        has_merges = not _read_members(path, "mimetype")
        load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=has_merges)
        sheet = _select_sheet(workbook.sheets_metadata, load_sheet, options.sheet)
        _report_uncached_formulas(path)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"This is not a readable workbook ({error}): it is damaged, has a password, or is "
            "another kind of file. Save the table as .xlsx or CSV."
        ) from error
    cells = _read_cells(sheet)
    layout = detect_layout([_format_row(row) for row in cells[:SAMPLE_ROW_COUNT]], options.header)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for index in range(top + 1, min(bottom + 1, len(cells))):
            if left < len(cells[top]) and (index == layout.start or top >= layout.body_index):
                cells[index][left] = cells[top][left]
    return _convert_table(cells, layout)


def _format_row(row: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _convert_table(cells: list[list[Any]], layout: Layout) -> FrameReader:
    text = [_format_row(row) for row in cells]
    used = [j for j, c in enumerate(zip(*text[layout.start :], strict=True)) if "".join(c).strip()]
    header = [text[layout.start][j] for j in used]
    names = clean_names(header) if layout.has_header else make_positional_names(len(used))
    numbered = enumerate(text[layout.body_index :], start=layout.body_index + 1)
    rows = [[*(row[j] or None for j in used), number] for number, row in numbered if any(row)]
    body = pl.DataFrame(rows, {**dict.fromkeys(names, pl.String), LINE: pl.Int64}, orient="row")
    body = drop_repeated_headers(body) if layout.has_header else body
    lines = drop_footer(body, lambda: [body])[LINE]
    records = [cells[number - 1] for number in lines]
    values = {name: [record[j] for record in records] for name, j in zip(names, used, strict=True)}
    columns = {name: _convert_cells(name, column) for name, column in values.items()}
    texts = (name for name, column in columns.items() if column.dtype == pl.String)
    mixed = [name for name in texts if set(map(type, values[name])) - {str, type(None)}]
    hours = [name for name, column in columns.items() if column.dtype in (pl.Duration, pl.Time)]
    return FrameReader(pl.DataFrame(columns | {LINE: lines}), mixed, hours, is_loosely_typed=True)


def _select_sheet(
    metadata: list[calamine.SheetMetadata],
    load_sheet: Callable[[str], Sheet],
    sheet: str | int | None,
) -> Sheet:
    """Return the sheet with this name or 1-based number, or else the first visible table."""
    metadata = [m for m in metadata if m.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in metadata]
    if sheet is not None:
        choices = {str(number): name for number, name in enumerate(names, start=1)}
        choices |= {name.casefold(): name for name in names}
        if str(sheet).casefold() not in choices:
            raise ValueError(
                f"There is no sheet {sheet!r}. The sheets are {format_names(names, 20)}."
            )
        return load_sheet(choices[str(sheet).casefold()])
    hidden = {m.name for m in metadata if m.visible != calamine.SheetVisibleEnum.Visible}
    sheets = [loaded for loaded in map(load_sheet, names) if loaded.height]
    if not sheets:
        raise ValueError("The workbook is empty.")
    selected = min(sheets, key=lambda s: (s.name in hidden, min(s.width, s.height) < 2))
    if others := [other.name for other in sheets if other is not selected]:
        emit_warning(
            f"Read the sheet {selected.name!r}, not {format_names(others)}. "
            f"Select another with {format_option('sheet')}."
        )
    return selected


def _read_cells(sheet: Sheet) -> list[list[Any]]:
    """Return the cells from A1 on, with None for errors, and int for whole numbers."""
    cells: list[list[Any]] = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
    errors = []
    for number, row in enumerate(cells, start=1):
        for j, cell in enumerate(row):
            if isinstance(cell, float):
                row[j] = int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
            elif isinstance(cell, calamine.CellError):
                errors.append(f"{cell.value} in row {number}")
                row[j] = None
            elif cell == "":  # the usual result of a formula for "no value"
                row[j] = None
    if errors:
        count = format_count(len(errors), "cell")
        emit_warning(f"Read the Excel errors in {count} as missing values (first: {errors[0]}).")
    return cells


def _convert_cells(name: str, values: list[Any]) -> pl.Series:
    if all(isinstance(value, time | None) for value in values):
        return convert_objects(name, values)
    durations = []
    for value in values:
        if isinstance(value, time):
            value = datetime.combine(date.min, value) - datetime.min
        elif isinstance(value, date) and (epoch := _EPOCHS.get((value.year, value.month))):
            value = datetime.fromisoformat(value.isoformat()) - epoch
        durations.append(value)
    are_durations = all(isinstance(value, timedelta | None) for value in durations)
    return convert_objects(name, durations if are_durations else values)


def _read_members(path: Path, pattern: str) -> list[bytes]:
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in archive.namelist() if re.fullmatch(pattern, name)]


def _report_uncached_formulas(path: Path) -> None:
    """Warn about formulas that no spreadsheet has computed, which calamine reads as empty."""
    sheets = _read_members(path, "xl/worksheets/[^/]+")
    cells = [cell for xml in sheets for cell in re.findall(_UNCACHED_FORMULA, xml)]
    if cells:
        emit_warning(
            f"The workbook has formulas with no saved value in {format_count(len(cells), 'cell')} "
            f"(first: {cells[0].decode()}), which were read as missing. Open it in a spreadsheet "
            "and save it again."
        )
