"""The `vicinal fit` command."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from vicinal._cli.context import CommandContext
from vicinal._cli.filter_options import FilterFlags
from vicinal._cli.options import (
    STANDARD_STREAM,
    ReadFlags,
    RoleOption,
    SampleWeightOption,
    TableArgument,
    TaskOption,
    make_option,
    parse_roles,
    parse_weights,
)
from vicinal._cli.overwriting import get_table_name
lazy from vicinal._batch.background_compilation import compile_in_background
lazy from vicinal._batch.tables import read_labeled_rows, read_training_table
lazy from vicinal._evaluation import SCORINGS
lazy from vicinal._inspection.formatting import describe_filter
lazy from vicinal._inspection.model_summary import (
    build_column_table,
    describe_method,
    describe_target,
)
lazy from vicinal._io.reader import open_table
lazy from vicinal._persistence.archive import save
lazy from vicinal._preprocessing import infer_task
lazy from vicinal._report import report as write_report
lazy from vicinal._search import METRICS
lazy from vicinal._tabular.base import TableModel
lazy from vicinal._tabular.classification import TableClassifier
lazy from vicinal._tabular.cross_validation import cross_evaluate
lazy from vicinal._tabular.regression import TableRegressor

_METHOD = "Hyperparameters (those that you leave out are chosen by validation)"
_SCORING = "Scoring"


@dataclass(frozen=True)
class MethodFlags:
    """The hyperparameters of the table estimators, as options."""

    k: Annotated[
        int | None, make_option(_METHOD, "The number of neighbors.", "--k", "-k", min=1)
    ] = None
    metric: Annotated[
        str, make_option(_METHOD, "learned, or euclidean, manhattan, minkowski ...")
    ] = "auto"
    p: Annotated[float, make_option(_METHOD, "The power of minkowski.", "--p")] = 2
    scale: Annotated[
        Literal["auto", "none", "minmax", "standard", "robust"],
        make_option(_METHOD, "none, minmax, standard (z-scores) or robust.", metavar="SCALE"),
    ] = "auto"
    weights: Annotated[
        Literal["auto", "uniform", "distance", "gaussian", "triangular", "softmax"],
        make_option(_METHOD, "uniform, distance, gaussian, triangular or softmax.", metavar="NAME"),
    ] = "auto"
    categories: Annotated[
        Literal["mismatch", "onehot", "dummy"],
        make_option(_METHOD, "mismatch, onehot or dummy (n - 1).", metavar="ENCODING"),
    ] = "mismatch"
    column_weight: Annotated[
        list[str] | None,
        make_option(_METHOD, "A column's weight in the distance.", metavar="COL=W"),
    ] = None
    class_weight: Annotated[
        list[str] | None, make_option(_METHOD, "balanced, or as in bad=10.", metavar="CLASS=W")
    ] = None
    adjust: Annotated[
        bool | None, make_option(_METHOD, "Adjust each neighbor's target for how it differs.")
    ] = None

    def parse_class_weight(self) -> Literal["balanced"] | dict[str, float] | None:
        if self.class_weight == ["balanced"]:
            return "balanced"
        return parse_weights(self.class_weight, "--class-weight", "bad=10") or None

    def create_model(self, task: str, target: str) -> TableModel:
        model: TableModel
        if task == "classification":
            _reject_option("--adjust", self.adjust, f"{target!r} holds classes")
            model = TableClassifier(class_weight=self.parse_class_weight())
        else:
            _reject_option("--class-weight", self.class_weight, f"{target!r} holds numbers")
            model = TableRegressor(adjust="auto" if self.adjust is None else self.adjust)
        return model.set_params(
            n_neighbors=self.k or "auto",
            metric=self.metric,
            p=self.p,
            scale=self.scale,
            weights=self.weights,
            categories=self.categories,
            column_weights=parse_weights(self.column_weight, "--column-weight", "age=2") or None,
        )


def run_fit(
    context: CommandContext,
    reading: ReadFlags,
    filtering: FilterFlags,
    method: MethodFlags,
    data: TableArgument,
    target: Annotated[str, typer.Option("--target", "-t", help="The column to predict.")],
    task: TaskOption = None,
    role: RoleOption = None,
    sample_weight: SampleWeightOption = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The model file.", show_default="DATA's name, .vicinal"),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write an HTML report beside the model.")] = True,
    scoring: Annotated[
        str | None, make_option(_SCORING, "The score to optimize: accuracy, log_loss, rmse ...")
    ] = None,
    test: Annotated[Path | None, make_option(_SCORING, "Score on this table.")] = None,
    holdout: Annotated[
        float | None, make_option(_SCORING, "Score on this part of the rows.", metavar="FRACTION")
    ] = None,
    seed: Annotated[int, make_option(_SCORING, "The random seed.", min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train on a table, score the result on held-out rows, and write a model and a report."""
    if holdout is not None and (test or not 0 < holdout < 1):
        raise typer.BadParameter(
            "give a fraction between 0 and 1, and no --test.", param_hint="--holdout"
        )
    _check_choice("--metric", method.metric, ["auto", "learned", *METRICS])
    _check_choice("--scoring", scoring, [*SCORINGS["classification"], *SCORINGS["regression"]])
    if test not in (None, STANDARD_STREAM):
        test.stat()  # report a mistyped path before the fit

    name = get_table_name(data, "model")
    model_path = out or Path(f"{name}.vicinal")
    report_path = model_path.with_name(f"{model_path.name.removesuffix('.vicinal')}.html")
    outputs = [
        context.reserve_output("fit", path, [data], [test] if test else [])
        for path in ([model_path, report_path] if report else [model_path])
    ]

    is_mixture = method.metric == "auto" and not method.k
    with compile_in_background(context.jobs) if is_mixture else nullcontext():
        with open_table(data, reading.to_options()) as table:
            roles = parse_roles(role, table.columns)
            training = read_training_table(table, roles, target, task, sample_weight)
        y = training.y.frame.to_series()
        model = method.create_model(task or infer_task(training.y), y.name).set_params(
            roles=roles or None,
            neighbor_filter=filtering.build_filter(training.X.columns),
            missing_values=reading.parse_missing_values(),
            scoring=scoring,
            random_state=seed,
            n_jobs=context.jobs,
        )
        model.fit(training.X, training.y, sample_weight=training.sample_weight)

    test_rows = None
    if test is not None:
        with open_table(test, reading.to_options()) as table:
            labeled = read_labeled_rows(table, model, model.fitted_.table.get_required_types())
        test_rows = labeled.X, labeled.y
    evaluation = cross_evaluate(
        model,
        training.X,
        training.y,
        holdout=holdout,
        test=test_rows,
        sample_weight=training.sample_weight,
    )

    save(model, model_path)
    outputs[0].record_provenance()
    if report:
        write_report(model, evaluation, report_path, title=name)
        outputs[1].record_provenance()
    task_hint = " To change that: --task." if task is None and y.dtype.is_numeric() else ""
    context.print_result(
        describe_target(model.fitted_) + task_hint,
        build_column_table(model.fitted_),
        "To change a role: --role COL=ROLE.",
        describe_method(model.fitted_),
        *describe_filter(model.fitted_.table.describe_filter()),
        model.reason_,
        evaluation,
        f"Wrote {' and '.join(str(output.path) for output in outputs)}.",
        result=evaluation.to_dict(),
        model=_summarize_model(model),
        files={"model": model_path, "report": report_path if report else None},
    )


def _summarize_model(model: TableModel) -> dict[str, object]:
    fitted = model.fitted_
    return {
        "task": model.task,
        "target": model.target_name_,
        "n_rows": len(model.rows_),
        "roles": model.roles_,
        "column_weights": model.column_weights_,
        "best_params": model.best_params_,
        "reason": model.reason_,
        "members": [
            {"share": member.share, "n_neighbors": member.vote.n_neighbors}
            for member in fitted.members
        ],
        "neighbor_filter": fitted.table.describe_filter(),
    }


def _check_choice(flag: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise typer.BadParameter(f"{value!r} is not one of {', '.join(choices)}.", param_hint=flag)


def _reject_option(flag: str, value: object, reason: str) -> None:
    if value:
        raise typer.BadParameter(f"it does not apply, as {reason}; see --task.", param_hint=flag)
