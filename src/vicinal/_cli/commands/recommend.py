"""The `vicinal recommend` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import polars as pl

from vicinal._cli.context import CommandContext
from vicinal._cli.options import ReadFlags, make_option
from vicinal._utils.formatting import format_count
lazy from vicinal._batch.ratings import find_titles, read_ratings
lazy from vicinal._persistence.archive import is_model_file, save
lazy from vicinal._recommender import Recommender
lazy from vicinal._utils.rendering import Block, TextTable

_COLUMNS = "Columns"


def _make_column_option(contents: str) -> Any:
    description = f"The column of {contents}."
    return make_option(_COLUMNS, description, metavar="COL", show_default="by its usual names")


@dataclass(frozen=True)
class ColumnFlags:
    user_column: Annotated[str, _make_column_option("users")] = "auto"
    item_column: Annotated[str, _make_column_option("items")] = "auto"
    rating_column: Annotated[str, _make_column_option("ratings")] = "auto"
    title_column: Annotated[str, _make_column_option("titles")] = "auto"
    no_rating: Annotated[
        bool, make_option(_COLUMNS, "Rows are plays or purchases.", "--no-rating")
    ] = False


def run_recommend(
    context: CommandContext,
    reading: ReadFlags,
    columns: ColumnFlags,
    ratings: Annotated[
        Path, typer.Argument(help="A row for each rating, play or purchase; or a saved model.")
    ],
    liked: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="A title or ID. Repeat it for more.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Recommend for this user.")] = None,
    similar: Annotated[
        str | None, typer.Option(metavar="ITEM", help="List the items most like this one.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Score on these held-out ratings.")] = None,
    items: Annotated[Path | None, typer.Option(help="A file of item IDs and titles.")] = None,
    top: Annotated[int, typer.Option("--top", "-n", "--n", min=1, help="How many items.")] = 10,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Save the model here.")] = None,
) -> None:
    """Recommend items from ratings, plays or purchases, each with its reason."""
    is_personal = bool(liked) or user is not None
    if is_personal + (similar is not None) + (test is not None) > 1:
        raise typer.BadParameter("give only one of --similar, --test, and --user or --liked.")
    if columns.no_rating and columns.rating_column != "auto":
        raise typer.BadParameter("give only one of --rating-column and --no-rating.")
    other_inputs = filter(None, [items, test])
    output = context.reserve_output("recommend", out, [ratings], other_inputs) if out else None

    model = _build_model(context, reading, columns, ratings, items)
    if output is not None:
        save(model, output.path)
        output.record_provenance()
        context.terminal.print_status(f"Saved the model as {out}.")

    if test is not None:
        evaluation = model.evaluate(read_ratings(test, reading.to_options(), model.rating_), top)
        context.print_result(evaluation, result=evaluation.to_dict())
    elif similar is not None:
        _print_items(context, "Similar items", model.similar(model.find(similar), top))
    elif is_personal or out is None:
        # `find` stops at a mistyped title, whereas `recommend` would only warn.
        liked_ids = [model.find(text) for text in liked or ()]
        _print_items(context, "Recommendations", model.recommend(user, top, liked=liked_ids))
    else:
        context.print_result(result=None)


def _build_model(
    context: CommandContext,
    reading: ReadFlags,
    columns: ColumnFlags,
    ratings: Path,
    items: Path | None,
) -> Recommender:
    """Load or fit the model, and attach the titles."""
    titles = None if items is None else read_ratings(items, reading.to_options(), None)
    if is_model_file(ratings):
        if columns != ColumnFlags(title_column=columns.title_column):
            raise typer.BadParameter("a saved model has its columns already.")
        model = context.load_model(ratings, Recommender, "a Recommender")
        model.n_jobs = context.jobs
    else:
        model = Recommender(
            columns.user_column,
            columns.item_column,
            None if columns.no_rating else columns.rating_column,
            missing_values=reading.parse_missing_values(),
            n_jobs=context.jobs,
        )
        frame = read_ratings(ratings, reading.to_options(), model.rating)
        context.terminal.print_status(_describe_model(model.fit(frame)))
        if titles is None:
            titles = find_titles(frame, model.user_, model.item_, columns.title_column)
    return model if titles is None else model.set_titles(titles, columns.title_column)


def _describe_model(model: Recommender) -> str:
    rating = "" if model.rating_ is None else f", rated in {model.rating_!r}"
    return (
        f"Learned from {format_count(len(model.users_), 'user')} in {model.user_!r} and "
        f"{format_count(len(model.items_), 'item')} in {model.item_!r}{rating}."
    )


def _print_items(context: CommandContext, title: str, items: pl.DataFrame) -> None:
    columns = {"": range(1, len(items) + 1), "ID": items["item"]}
    if "title" in items:
        columns["Title"] = items["title"]
    columns["Score"] = [f"{score:.3g}" for score in items["score"]]
    if "because" in items:
        reasons = items["because_titles" if "title" in items else "because"]
        columns["Because you liked"] = ["; ".join(map(str, r)) or "(popular)" for r in reasons]
    rows = [list(map(str, cells)) for cells in zip(*columns.values(), strict=True)]
    block: Block = TextTable(title, list(columns), rows) if rows else "There are no items to list."
    context.print_result(block, result=items.to_dict(as_series=False))
