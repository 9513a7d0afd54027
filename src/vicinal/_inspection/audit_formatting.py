"""The findings of `audit_table` as sentences and tables."""

from collections.abc import Mapping
from typing import Any, Protocol

import polars as pl

from vicinal._inspection.neighbor_formatting import format_column_list
from vicinal._inspection.values import cast_codes_to_text, format_range, format_row_id, format_value
from vicinal._preprocessing import NON_FEATURE_ROLES, Role, is_measured
from vicinal._utils.formatting import (
    format_count,
    format_names,
    format_number,
    format_percent,
    join_phrases,
)
from vicinal._utils.rendering import Block, TextTable

type Finding = Mapping[str, Any]  # a row of `outliers`, `duplicates` or `label_errors`

_MAX_PRINTED_FINDINGS = 10
_MAX_DESCRIBED_COLUMNS = 3
_MAX_RARE_FRACTION = 0.05
_YEAR_RANGE = (1800, 2100)


class AuditFindings(Protocol):
    """The attributes of an `AuditResult` that are displayed."""

    @property
    def outliers(self) -> pl.DataFrame: ...
    @property
    def duplicates(self) -> pl.DataFrame: ...
    @property
    def label_errors(self) -> pl.DataFrame | None: ...
    @property
    def rows(self) -> pl.DataFrame: ...
    @property
    def roles(self) -> Mapping[str, Role]: ...
    @property
    def target_name(self) -> str | None: ...


def format_audit(audit: AuditFindings) -> list[Block]:
    """Return a summary of the audit, and the first few findings of each kind."""
    blocks: list[Block] = [summarize_audit(audit)]
    sections = [
        ("Suspect values", select_flagged(audit.outliers), describe_outlier),
        ("Duplicates", audit.duplicates, describe_duplicate),
        ("Likely label errors", select_flagged(audit.label_errors), describe_label_error),
    ]
    for title, findings, describe in sections:
        if findings.is_empty():
            continue
        shown = findings.head(_MAX_PRINTED_FINDINGS)
        rows = [
            [str(rank), describe(audit, finding)]
            for rank, finding in enumerate(shown.iter_rows(named=True), 1)
        ]
        if len(shown) < len(findings):
            title += f": the first {len(shown)} of {len(findings):,}"
        blocks.append(TextTable(title, ["#", "Finding"], rows))
    return blocks


def select_flagged(findings: pl.DataFrame | None) -> pl.DataFrame:
    """Return the flagged rows of `outliers` or `label_errors`."""
    return pl.DataFrame() if findings is None else findings.filter("is_flagged")


def summarize_audit(audit: AuditFindings) -> str:
    """Return a sentence that counts the findings of each kind."""
    outlier_count = len(select_flagged(audit.outliers))
    percentage = format_percent(outlier_count / max(len(audit.rows), 1))
    exact_count = int((audit.duplicates["differing_columns"].list.len() == 0).sum())
    counts = [
        f"{format_count(outlier_count, 'row')} ({percentage}) with a suspect value",
        format_count(exact_count, "exact duplicate"),
        format_count(len(audit.duplicates) - exact_count, "near duplicate"),
    ]
    if audit.label_errors is not None:
        counts.append(format_count(len(select_flagged(audit.label_errors)), "likely label error"))
    return (
        f"The audit of {format_count(len(audit.rows), 'row')} found {join_phrases(counts)}. "
        "Rows are numbered from 0."
    )


def format_row_name(audit: AuditFindings, row: int) -> str:
    """Return "row 412", followed by the row's ID if the table has one."""
    row_id = format_row_id(audit.rows.row(row, named=True), audit.roles)
    return f"row {row} ({row_id})" if row_id else f"row {row}"


def describe_outlier(audit: AuditFindings, finding: Finding) -> str:
    """Return a sentence that contrasts a suspect value with those of the most similar rows."""
    row, name = finding["row"], finding["column"]
    subject = format_row_name(audit, row)
    if name is None:
        columns = (audit.rows[name] for name in find_rarest_columns(audit, row))
        values = join_phrases(f"{c.name} is {_format_cell(c[row], c)}" for c in columns)
        return f"{subject}: no other row is similar to it" + (f"; {values}" if values else "")
    column = cast_codes_to_text(audit.rows[name], audit.roles[name])
    value, neighbors = column[row], column.gather(finding["neighbors"] or [])
    expected = _parse_like(finding["expected"], column)
    statement = f"{subject}: {name} is {_format_cell(value, column)}"
    if not is_measured(column, audit.roles.get(name)):
        return f"{statement}, where {_compare_categories(neighbors, value, expected)}"
    known = neighbors.drop_nulls().sort()
    estimate = format_number(expected) if isinstance(expected, float) else _format_cell(expected)
    if known.is_empty():
        return f"{statement}, where about {estimate} is expected"
    value_range = format_range(_format_cell(known[0], column), _format_cell(known[-1], column))
    similar_rows = format_count(len(known), "most similar row")
    text = f"{statement}, where its {similar_rows} {_select_verb(len(known))} {value_range}"
    if known[0] <= value <= known[-1]:
        return f"{text}, but its other columns imply about {estimate}"
    return text


def find_rarest_columns(audit: AuditFindings, row: int) -> list[str]:
    """Return the columns in which the fewest rows are as extreme as `row`, or share its level."""
    counts = {}
    for column in audit.rows:
        role, value = audit.roles[column.name], column[row : row + 1]
        if role in (*NON_FEATURE_ROLES, "text", "vector") or not value.count():
            continue
        if is_measured(column, role):
            counts[column.name] = min((column <= value).sum(), (column >= value).sum())
        elif 2 * column.n_unique() <= len(column):  # otherwise every level is rare
            counts[column.name] = (column == value).sum()
    rare = [name for name in counts if counts[name] <= max(1, _MAX_RARE_FRACTION * len(audit.rows))]
    return sorted(rare, key=counts.__getitem__)[:_MAX_DESCRIBED_COLUMNS]


def describe_duplicate(audit: AuditFindings, finding: Finding) -> str:
    """Return a sentence that names two rows and the values in which they differ."""
    pair, names = [finding["row"], finding["other_row"]], finding["differing_columns"]
    subject = " and ".join(format_row_name(audit, row) for row in pair)
    if not names:
        return f"{subject} have the same values"
    if len(names) > _MAX_DESCRIBED_COLUMNS:
        return f"{subject} differ only in {format_column_list(names)}"
    differences = (
        f"{column.name} ({' vs. '.join(_format_cell(column[row], column) for row in pair)})"
        for column in audit.rows[names]
    )
    return f"{subject} differ only in {join_phrases(differences)}"


def describe_label_error(audit: AuditFindings, finding: Finding) -> str:
    """Return a sentence that contrasts a row's label with the suggested one."""
    label, suggested = finding["label"], finding["suggested"]
    subject = format_row_name(audit, finding["row"])
    statement = f"{subject}: {audit.target_name} is {_format_cell(label)}"
    labels = gather_labels(audit, finding["neighbors"] or [])
    if 2 * labels.to_list().count(suggested) > len(labels):
        return f"{statement}, where {_compare_categories(labels, label, suggested)}"
    estimate = format_number(suggested) if isinstance(suggested, float) else _format_cell(suggested)
    return f"{statement}, where its most similar rows suggest {estimate}"


def gather_labels(audit: AuditFindings, rows: list[int]) -> pl.Series:
    """Return the target values of `rows`, from an audit that has a target."""
    assert audit.label_errors is not None
    selection = pl.DataFrame({"row": rows}, {"row": audit.label_errors["row"].dtype})
    return selection.join(audit.label_errors, "row", "left", maintain_order="left")["label"]


def _select_verb(count: int) -> str:
    return "has" if count == 1 else "have"


def _compare_categories(neighbors: pl.Series, value: object, expected: object) -> str:
    """Return how many of `neighbors` have the `expected` level, and how many have `value`."""
    levels = neighbors.to_list()
    expected_count, value_count = levels.count(expected), levels.count(value)
    is_unanimous = expected_count == len(levels)
    text = (
        f"{'all' if is_unanimous else expected_count} of its "
        f"{format_count(len(levels), 'most similar row')} {_select_verb(expected_count)} "
        f"{_format_cell(expected)}"
    )
    if is_unanimous:
        return text
    others = f"{value_count} {_select_verb(value_count)}" if value_count else "none has"
    return f"{text} and {others} {_format_cell(value)}"


def _parse_like(text: str | None, column: pl.Series) -> object:
    """Convert `text`, a value of `column` as `outliers` stores it, back to the column's type."""
    if text is not None and column.dtype.is_numeric():
        return float(text)
    return text == "true" if text is not None and column.dtype == pl.Boolean else text


def _format_cell(value: object, column: pl.Series | None = None) -> str:
    """Quote text, and separate a number's thousands unless its `column` contains years."""
    if isinstance(value, str):
        return format_names([value])
    if isinstance(value, int | float) and abs(value) >= 1000 and not _contains_years(column):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.10g}"
    return format_value(value)


def _contains_years(column: pl.Series | None) -> bool:
    return column is not None and column.is_between(*_YEAR_RANGE).sum() > 0.75 * column.count()
