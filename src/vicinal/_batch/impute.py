"""Imputation for a file: observed cells stay as typed, and filled cells follow their notation."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from vicinal._batch.tables import read_unlabeled_table
from vicinal._io.reader import TableFile
from vicinal._preprocessing import Role
from vicinal._schema.column_type import ColumnType, TypedFrame
from vicinal._schema.conversion import format_as_text, to_frame
from vicinal._tabular.imputer import TableImputer
from vicinal._utils.warnings import collect_warnings, emit_warning

SIGNIFICANT_DIGITS = 12  # drops the rounding noise of a weighted mean


@dataclass(frozen=True)
class ImputedTable:
    """The file's cells with missing values filled, the count per column, and the donors."""

    cells: pl.DataFrame
    filled_counts: dict[str, int]
    donors: pl.DataFrame | None


def impute_table(
    imputer: TableImputer, table: TableFile, roles: Mapping[str, Role], find_donors: bool
) -> ImputedTable:
    """Fit `imputer` on `table`, and fill the missing values of that table.

    The imputer fills a text column with the nearest observed cell, which keeps notations such as
    "7.5%". Plain numbers are passed as numbers instead, so that they get the estimate itself.
    """
    with collect_warnings() as reader_warnings:
        raw, typed = table.read_raw(), read_unlabeled_table(table, roles)
    numbers = {
        name: typed.frame.get_column(name)
        for name in table.untyped_columns
        if name in typed.types
        and _is_plain_number(raw.get_column(name), typed.frame.get_column(name), typed.types[name])
    }
    settled = {name: t for name, t in typed.types.items() if name in numbers or t.is_verbatim}
    frame = raw.with_columns(typed.frame.get_column(name) for name in settled)
    X = TypedFrame(frame, settled, typed.options)

    with collect_warnings() as imputer_warnings:
        columns = to_frame(imputer.fit_transform(X)).to_dict()
        donors = imputer.find_donors(X) if find_donors else None
    # The imputer parses the text columns again, and so repeats some of the reader's warnings.
    reported = {warning.key for warning in reader_warnings} - {None}
    for warning in reader_warnings + [w for w in imputer_warnings if w.key not in reported]:
        emit_warning(str(warning), key=warning.key)

    for name, values in numbers.items():
        estimates = columns[name]
        if estimates.dtype.is_float():
            estimates = estimates.round_sig_figs(SIGNIFICANT_DIGITS)
        mark = typed.types[name].decimal or "."
        text = format_as_text(estimates).str.replace(".", mark, literal=True)
        columns[name] = text.zip_with(values.is_null() & text.is_not_null(), raw.get_column(name))
    counts = {cells.name: int(columns[cells.name].ne_missing(cells).sum()) for cells in raw}
    return ImputedTable(
        pl.DataFrame(columns),
        {name: count for name, count in counts.items() if count},
        donors,
    )


def _is_plain_number(cells: pl.Series, values: pl.Series, column_type: ColumnType) -> bool:
    """Return whether each cell with a digit is a literal without a unit or thousands separator."""
    if column_type.kind != "number":
        return False
    text = cells.str.strip_chars().str.replace(column_type.decimal or ".", ".", literal=True)
    literals = text.cast(pl.Float64, strict=False)
    is_plain = (literals == values) | (literals.is_not_null() & values.is_null())  # or a code
    return is_plain.fill_null(False).filter(text.str.contains(r"\d").fill_null(False)).all()
