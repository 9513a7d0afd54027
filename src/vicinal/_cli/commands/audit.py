"""The `vicinal audit` command."""

from pathlib import Path
from typing import Annotated

import typer

from vicinal._cli.context import CommandContext
from vicinal._cli.options import (
    ReadFlags,
    RoleOption,
    TableArgument,
    TaskOption,
    parse_roles,
)
from vicinal._cli.overwriting import check_page_or_table_format, get_table_name, is_html_path
lazy from vicinal._batch.tables import read_training_table, read_unlabeled_table
lazy from vicinal._io.reader import open_table
lazy from vicinal._io.writer import write_table
lazy from vicinal._report import report as write_report
lazy from vicinal._tabular.audit import audit_table


def run_audit(
    context: CommandContext,
    reading: ReadFlags,
    data: TableArgument,
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", help="Also look for wrong labels in this column."),
    ] = None,
    task: TaskOption = None,
    role: RoleOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="The .html report or the table of findings; the other goes beside it.",
            show_default="DATA's name, -audit.html",
        ),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write the HTML report.")] = True,
) -> None:
    """Find wrong values, duplicates and wrong labels, with the similar rows as evidence."""
    if task is not None and target is None:
        raise typer.BadParameter("it needs --target.", param_hint="--task")
    name = get_table_name(data, "table")
    out = out or Path(f"{name}-audit.html")
    check_page_or_table_format(out)
    report_path = (
        out if is_html_path(out) else Path(str(out).removesuffix(".gz")).with_suffix(".html")
    )
    findings_path = out.with_suffix(".csv") if is_html_path(out) else out
    findings_output = context.reserve_output("audit", findings_path, [data])
    report_output = context.reserve_output("audit", report_path, [data]) if report else None

    with open_table(data, reading.to_options()) as table:
        roles = parse_roles(role, table.columns)
        if target is None:
            X, y = read_unlabeled_table(table, roles), None
        else:
            labeled = read_training_table(table, roles, target, task)
            X, y = labeled.X, labeled.y
    audit = audit_table(X, y, roles=roles or None, task=task or "auto", n_jobs=context.jobs)

    write_table([audit.to_frame()], findings_output.path)
    findings_output.record_provenance()
    if report_output is not None:
        write_report(audit, report_output.path, title=name)
        report_output.record_provenance()
    context.print_result(
        audit,
        f"Wrote {findings_path}{f' and {report_path}' if report else ''}.",
        result=audit.to_dict() if context.as_json else None,
        files={"findings": findings_path, "report": report_path if report else None},
    )
