"""The audit of a table: wrong values, duplicates and label errors."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from vicinal._inspection.audit_result import AuditResult
from vicinal._inspection.outliers import OutlierDetector
from vicinal._preprocessing import TypedTable, infer_task, label_table, prepare_table
from vicinal._preprocessing.near_duplicates import find_duplicate_pairs
from vicinal._schema.column_type import ParseOptions
lazy from vicinal._tabular.label_errors import find_label_errors


def audit_table(
    X: object,
    y: object = None,
    *,
    roles: Mapping[Any, Any] | None = None,
    task: Literal["auto", "classification", "regression"] = "auto",
    missing_values: Sequence[str] | None = None,
    n_jobs: int | None = None,
) -> AuditResult:
    """Find wrong values, duplicates and label errors in a table.

    Each value is compared with those of the rows that are most similar in the other columns, so
    one that is wrong only in combination is found too.

    Parameters
    ----------
    X : table of shape (n_samples, n_features)
        A pandas, Polars or Arrow frame, a dict of columns, a list of rows or a 2-D array.
    y : array-like of shape (n_samples,), default=None
        Labels to check against `X`.
    roles : dict, default=None
        Roles by column, as in `TableClassifier`. The others are inferred.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds classes or numbers.
    missing_values : str or list of str, default=None
        What counts as missing, in place of the usual markers such as "NA".
    n_jobs : int, default=None
        The number of threads. None uses all cores.

    Returns
    -------
    AuditResult
        The frames `outliers`, `duplicates` and `label_errors`, most suspect first.

    Examples
    --------
    >>> from vicinal import audit_table
    >>> audit = audit_table({"net": range(0, 500, 5), "gross": [*range(0, 594, 6), 59.4]})
    >>> audit.outliers.select("row", "is_flagged").row(0)
    (99, True)
    """
    if task not in ("auto", "classification", "regression"):
        raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {task!r}.")
    options = ParseOptions(missing_values=missing_values)
    table = prepare_table(X, roles, parse_options=options)
    label_errors = target_name = None
    if y is not None:
        is_classification = (infer_task(y) if task == "auto" else task) == "classification"
        labeled = label_table(table, y, is_classification, parse_options=options)
        label_errors = _sort_findings(
            _add_unlabeled_rows(find_label_errors(labeled, n_jobs), table)
        )
        target_name = labeled.target.name
    outliers = OutlierDetector(table.rows, table.roles, n_jobs).find_outliers()
    return AuditResult(
        outliers=_sort_findings(outliers),
        duplicates=find_duplicate_pairs(table.rows, table.roles),
        label_errors=label_errors,
        rows=table.rows,
        roles=table.roles,
        target_name=target_name,
    )


def _add_unlabeled_rows(findings: pl.DataFrame, table: TypedTable) -> pl.DataFrame:
    all_rows = pl.DataFrame({"row": table.positions}).join(
        findings, "row", "left", maintain_order="left"
    )
    return all_rows.with_columns(
        pl.col("score").fill_null(0),
        pl.col("is_flagged").fill_null(False),
        pl.col("neighbors").fill_null([]),
    )


def _sort_findings(findings: pl.DataFrame) -> pl.DataFrame:
    return findings.sort("score", descending=True, maintain_order=True)
