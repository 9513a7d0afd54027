"""The public entry point for writing reports."""

import os
from pathlib import Path
from typing import overload

from vicinal._io.atomic import open_atomic
lazy from vicinal._evaluation import Evaluation
lazy from vicinal._inspection.audit_result import AuditResult
lazy from vicinal._inspection.explanation import Explanation
lazy from vicinal._inspection.neighbor_explanation import NeighborExplanation
lazy from vicinal._io.writer import write_table
lazy from vicinal._report.audit_page import render_audit_page
lazy from vicinal._report.explanation_page import render_explanation_page, render_similar_rows_page
lazy from vicinal._report.model_page import render_model_page
lazy from vicinal._tabular.base import TableModel

type FilePath = str | os.PathLike[str]

_HTML_SUFFIXES = (".html", ".htm")


@overload
def report(
    model: TableModel, evaluation: Evaluation, path: FilePath, *, title: str | None = None
) -> None: ...
@overload
def report(
    model: Explanation | NeighborExplanation | AuditResult,
    path: FilePath,
    /,
    *,
    title: str | None = None,
    all_columns: bool = False,
) -> None: ...
@overload
def report(
    model: Explanation | NeighborExplanation | AuditResult,
    /,
    *,
    path: FilePath,
    title: str | None = None,
    all_columns: bool = False,
) -> None: ...
def report(
    model: TableModel | Explanation | NeighborExplanation | AuditResult,
    evaluation: Evaluation | FilePath | None = None,
    path: FilePath | None = None,
    *,
    title: str | None = None,
    all_columns: bool = False,
) -> None:
    """Write one HTML page, which needs no network or script and can be printed.

    Call it as ``report(model, evaluation, path)``, ``report(explanation, path)`` or
    ``report(audit_result, path)``. An existing file is replaced atomically.

    Parameters
    ----------
    model : TableClassifier, TableRegressor, Explanation, NeighborExplanation or AuditResult
        The subject of the page.
    evaluation : Evaluation, default=None
        For a model, its scores from `cross_evaluate` or `evaluate`. Omit it otherwise.
    path : str or path-like, default=None
        The file to write; required. If it ends in .csv, .tsv or .parquet, an `Explanation`
        is written as a table, with every neighbor and every column.
    title : str, default=None
        The page's heading. None derives one from the subject.
    all_columns : bool, default=False
        Whether an explanation or audit shows every column, or only the most relevant ones.

    Examples
    --------
    >>> import pathlib, tempfile, vicinal
    >>> model = vicinal.TableRegressor(2, metric="euclidean")
    >>> model = model.fit({"area": [50.5, 70.5, 90.5]}, [100.0, 140.0, 180.0])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "valuation.html")
    ...     vicinal.report(model.explain({"area": [55.0]}), path)
    ...     "Contribution" in path.read_text("utf-8")
    True
    """
    if path is None and isinstance(evaluation, str | os.PathLike):
        evaluation, path = None, evaluation
    if path is None:
        raise TypeError("report needs the path of the file to write.")
    if isinstance(model, Explanation):
        if Path(path).suffix.lower() not in _HTML_SUFFIXES:
            write_table([model.to_frame()], Path(path))
            return
        page = render_explanation_page(model, title, all_columns)
    elif isinstance(model, NeighborExplanation):
        page = render_similar_rows_page(model, title, all_columns)
    elif isinstance(model, AuditResult):
        page = render_audit_page(model, title, all_columns)
    elif not isinstance(model, TableModel):
        raise ValueError(
            "A report needs a fitted TableClassifier or TableRegressor, an explanation or an "
            f"AuditResult, not {type(model).__name__}."
        )
    elif isinstance(evaluation, Evaluation) and evaluation.task == model.task:
        page = render_model_page(model, evaluation, title)
    else:
        raise ValueError("A report needs the model's Evaluation, from cross_evaluate or evaluate.")
    with open_atomic(path) as file:
        file.write(page.encode())
