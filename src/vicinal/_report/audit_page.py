"""The page of an audit: each finding, with the rows that support it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from vicinal._inspection.audit_formatting import (
    AuditFindings,
    Finding,
    describe_duplicate,
    describe_label_error,
    describe_outlier,
    find_rarest_columns,
    format_row_name,
    gather_labels,
    select_flagged,
    summarize_audit,
)
from vicinal._inspection.values import format_value
from vicinal._preprocessing import NON_FEATURE_ROLES, is_measured
from vicinal._utils.formatting import format_percent
from vicinal._utils.rendering import TextTable, render_template

_MAX_FINDINGS = 100  # of each kind
_MAX_NEIGHBORS = 5
_MAX_COLUMNS = 9
_MAX_VALUE_LENGTH = 60
_REFERENCE_ROW_COUNT = 200


@dataclass(frozen=True)
class _Entry:
    sentence: str
    evidence: TextTable


@dataclass(frozen=True)
class _Section:
    anchor: str
    heading: str
    introduction: str
    count: int
    entries: list[_Entry]


def render_audit_page(audit: AuditFindings, title: str | None, all_columns: bool) -> str:
    """Return the HTML page with the first `_MAX_FINDINGS` findings of each kind."""
    evidence = _EvidenceBuilder(audit, all_columns)

    def build_entries(
        findings: pl.DataFrame,
        describe: Callable[[AuditFindings, Finding], str],
        build_table: Callable[[Finding], TextTable],
    ) -> list[_Entry]:
        shown = findings.head(_MAX_FINDINGS).iter_rows(named=True)
        return [_Entry(describe(audit, finding), build_table(finding)) for finding in shown]

    outliers, label_errors = select_flagged(audit.outliers), select_flagged(audit.label_errors)
    sections = [
        _Section(
            "outliers",
            "Suspect values",
            "Each value was predicted from the rows that are most similar in the other columns. "
            "These differ most from their prediction: they may be errors, or merely unusual.",
            len(outliers),
            build_entries(outliers, describe_outlier, evidence.build_outlier_table),
        ),
        _Section(
            "duplicates",
            "Duplicates",
            "Pairs of rows that are equal, or that differ as little as a typing error would cause.",
            len(audit.duplicates),
            build_entries(audit.duplicates, describe_duplicate, evidence.build_duplicate_table),
        ),
    ]
    if audit.label_errors is not None:
        sections.append(
            _Section(
                "labels",
                "Likely label errors",
                f"Rows whose {audit.target_name} disagrees most with that of similar rows.",
                len(label_errors),
                build_entries(label_errors, describe_label_error, evidence.build_label_table),
            )
        )
    return render_template(
        "_report/templates/audit.html",
        title=title or "Data audit",
        summary=summarize_audit(audit),
        overview=[_build_column_counts(outliers)] if len(outliers) else [],
        sections=sections,
    )


def _build_column_counts(outliers: pl.DataFrame) -> TextTable:
    counts = outliers["column"].value_counts(sort=True).head(_MAX_COLUMNS)
    rows = [
        [name or "(the row as a whole)", f"{count:,}", format_percent(count / len(outliers), 0)]
        for name, count in counts.iter_rows()
    ]
    return TextTable("Columns with the most suspect values", ["Column", "Rows", "Percent"], rows)


class _EvidenceBuilder:
    """Builds the table that shows a flagged row above the rows that it was compared with."""

    def __init__(self, audit: AuditFindings, all_columns: bool) -> None:
        self._audit = audit
        self._columns = [c for c in audit.rows.columns if audit.roles[c] not in NON_FEATURE_ROLES]
        self._max_columns = len(self._columns) if all_columns else _MAX_COLUMNS
        self._reference = audit.rows.sample(min(len(audit.rows), _REFERENCE_ROW_COUNT), seed=0)

    def build_outlier_table(self, finding: Finding) -> TextTable:
        rows = [finding["row"], *(finding["neighbors"] or [])[:_MAX_NEIGHBORS]]
        column = finding["column"]
        names = find_rarest_columns(self._audit, finding["row"]) if column is None else [column]
        return self._build_table(rows, [self._audit.rows[name].gather(rows) for name in names])

    def build_duplicate_table(self, finding: Finding) -> TextTable:
        rows = [finding["row"], finding["other_row"]]
        differing = [self._audit.rows[name].gather(rows) for name in finding["differing_columns"]]
        return self._build_table(rows, differing)

    def build_label_table(self, finding: Finding) -> TextTable:
        rows = [finding["row"], *(finding["neighbors"] or [])[:_MAX_NEIGHBORS]]
        labels = gather_labels(self._audit, rows).alias(self._audit.target_name or "label")
        return self._build_table(rows, [labels])

    def _build_table(self, rows: list[int], leading: list[pl.Series]) -> TextTable:
        """Show `leading`, highlighted in the first row, then the columns that `rows` most share."""
        values = self._audit.rows[rows]
        others = [name for name in self._columns if name not in {c.name for c in leading}]
        similar = sorted(others, key=lambda name: self._compute_relative_spread(values[name]))
        shown = similar[: max(self._max_columns - len(leading), 0)]
        columns = [*leading, *(values[name] for name in others if name in shown)]
        cells = [
            [
                format_row_name(self._audit, row),
                *(format_value(column[index], _MAX_VALUE_LENGTH) for column in columns),
            ]
            for index, row in enumerate(rows)
        ]
        highlighted = frozenset((0, index + 1) for index in range(len(leading)))
        return TextTable("", ["", *(column.name for column in columns)], cells, "", highlighted)

    def _compute_relative_spread(self, column: pl.Series) -> float:
        """Return how much the other values differ from the first, relative to random rows."""
        value, role = column[:1], self._audit.roles[column.name]
        if role == "vector" or not value.count() or len(column) < 2:
            return np.inf

        def compute_mean_difference(others: pl.Series) -> float:
            if not is_measured(column, role):
                return float(others.ne_missing(value).to_numpy().mean())
            differences = others.to_physical().cast(pl.Float64) - value.to_physical().cast(
                pl.Float64
            )
            return (
                float(differences.abs().drop_nulls().to_numpy().mean())
                if differences.count()
                else np.inf
            )

        reference = compute_mean_difference(self._reference[column.name])
        return compute_mean_difference(column[1:]) / reference if 0 < reference < np.inf else np.inf
