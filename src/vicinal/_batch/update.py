"""Updating any kind of fitted model from a file of new rows and a list of IDs to remove.

Rows are removed first, so that one update can replace a row, and the new rows are scored before
they are added.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
lazy from sklearn.base import ClassifierMixin

from vicinal._batch.queries import get_available_types, read_queries
from vicinal._batch.ratings import read_ratings
from vicinal._batch.tables import read_labeled_rows, read_training_table
from vicinal._io.options import ReadOptions
from vicinal._io.reader import TableFile, open_table
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._schema.column_matching import match_columns
from vicinal._schema.conversion import format_as_text
from vicinal._schema.inference import apply_types
from vicinal._tabular.base import TableModel
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import collect_warnings, emit_warning
lazy from vicinal._neighbors.base import NeighborsBase, UnsupervisedMixin
lazy from vicinal._neighbors.supervised import NeighborsPredictor
lazy from vicinal._recommender import Recommender
lazy from vicinal._recommender.evaluation import RatingDriftReport
lazy from vicinal._recommender.ids import find_index
lazy from vicinal._tabular.drift import DriftReport, detect_drift
lazy from vicinal._tabular.neighbors import TableNeighbors


@dataclass(frozen=True)
class UpdateRequest:
    """The file of rows to add and how to read it; and the rows to remove, by ID and by number."""

    source: Path | None
    read_options: ReadOptions
    target: str | None
    weight_column: str | None
    removed_ids: Sequence[str]
    removed_row_numbers: Sequence[int]


@dataclass(frozen=True)
class UpdateSummary:
    """The row counts, and the model's results on the new rows where it predicts a target."""

    added: int
    removed: int
    rows: int
    drift: DriftReport | RatingDriftReport | None = None
    score: float | None = None  # of an array estimator: accuracy or R²


def update_model(model: object, request: UpdateRequest) -> UpdateSummary:
    """Apply `request` to `model`, in place."""
    if request.weight_column and not isinstance(model, TableModel | NeighborsPredictor):
        raise ValueError(f"A {type(model).__name__} takes no {format_option('sample_weight')}.")
    match model:
        case TableModel() | TableNeighbors():
            return _update_table_model(model, request)
        case Recommender():
            return _update_recommender(model, request)
        case NeighborsPredictor() | UnsupervisedMixin():
            return _update_array_estimator(model, request)
    raise ValueError(f"A {type(model).__name__} cannot be updated; fit it again.")


def _update_table_model(
    model: TableModel | TableNeighbors, request: UpdateRequest
) -> UpdateSummary:
    indexed_table = model.fitted_.table if isinstance(model, TableModel) else model.fitted_
    initial_count, drift = len(model.rows_), None
    removed = [*_find_row_numbers(indexed_table, request.removed_ids), *request.removed_row_numbers]
    if removed:
        model.remove_rows(removed)
    kept_count = len(model.rows_)
    if request.source is not None:
        with open_table(request.source, request.read_options) as table:
            types = get_available_types(table, indexed_table)
            if isinstance(model, TableModel):
                new = read_labeled_rows(table, model, types, request.weight_column)
                drift = detect_drift(model, new.X, new.y)
                model.add_rows(new.X, new.y, new.sample_weight)
            else:
                model.add_rows(read_queries(table, indexed_table.schema, types))
        if (name := indexed_table.id_column) is not None:
            _warn_about_repeated_ids(model.rows_.get_column(name), kept_count)
    return _summarize_update(initial_count, kept_count, len(model.rows_), drift=drift)


def _warn_about_repeated_ids(ids: pl.Series, old_count: int) -> None:
    new_ids = ids[old_count:]
    if len(repeated := new_ids.filter(new_ids.is_in(ids[:old_count].implode()))):
        emit_warning(
            f"Added {format_count(len(repeated), 'row')} whose {ids.name!r} the model had already: "
            f"{format_names(repeated, 3)}. To replace a row, remove it in the same update."
        )


def _find_row_numbers(indexed_table: IndexedTable, ids: Sequence[str]) -> np.ndarray:
    """Look up `ids`, read as the cells of the ID column are: "8" is the code "0008"."""
    if ids and (name := indexed_table.id_column) is not None:
        with collect_warnings():  # an unparseable ID is reported as unknown
            parsed = apply_types({name: ids}, {name: indexed_table.schema.types[name]}).to_series()
        ids = format_as_text(parsed).fill_null(pl.Series(ids)).to_list()
    return indexed_table.find_row_numbers(ids)


def _update_recommender(model: Recommender, request: UpdateRequest) -> UpdateSummary:
    fitted, drift = model.fitted_, None
    initial_count = fitted.interactions.row_count
    if request.removed_row_numbers:
        model.remove_rows(request.removed_row_numbers)
    for text in dict.fromkeys(request.removed_ids):
        user, separator, item = text.partition(",")
        is_pair = separator and find_index(model.users_, text) < 0
        model.remove_rows([(user.strip(), item.strip())] if is_pair else {"user": [text]})
    kept_count = model.fitted_.interactions.row_count
    if request.source is not None:
        frame = read_ratings(request.source, request.read_options, model.rating_)
        drift = model.detect_drift(frame)
        model.add_rows(frame)
    final_count = model.fitted_.interactions.row_count
    return _summarize_update(initial_count, kept_count, final_count, drift=drift)


def _update_array_estimator(
    model: NeighborsPredictor | UnsupervisedMixin, request: UpdateRequest
) -> UpdateSummary:
    if invalid := [text for text in request.removed_ids if not text.isdecimal()]:
        raise ValueError(f"An array estimator's rows have numbers, not {format_names(invalid)}.")
    initial_count, score = model.n_samples_fit_, None
    if removed := [*map(int, request.removed_ids), *request.removed_row_numbers]:
        model.remove_rows(removed)
    kept_count = model.n_samples_fit_
    if request.source is not None:
        with open_table(request.source, request.read_options) as table:
            if isinstance(model, NeighborsPredictor):
                score = _add_labeled_array_rows(model, table, request)
            else:
                model.add_rows(_select_features(model, table.read().frame))
    return _summarize_update(initial_count, kept_count, model.n_samples_fit_, score=score)


def _add_labeled_array_rows(
    model: NeighborsPredictor, table: TableFile, request: UpdateRequest
) -> float:
    """Add the rows of `table` to `model`, and return its score on them beforehand."""
    excluded = {*getattr(model, "feature_names_in_", ()), request.weight_column}
    others = [name for name in table.columns if name not in excluded]
    if not others:
        raise ValueError(f"{table.name} has no target column.")
    task = "classification" if isinstance(model, ClassifierMixin) else "regression"
    new = read_training_table(table, {}, request.target or others[-1], task, request.weight_column)
    X, y = _select_features(model, new.X.frame), new.y.frame.to_series()
    if y.has_nulls():
        raise ValueError(f"Row {y.is_null().arg_max()} of {table.name} has no {y.name!r}.")
    targets = (
        _convert_labels(y, model.classes_) if isinstance(model, ClassifierMixin) else y.to_numpy()
    )
    score = float(model.score(X, targets))
    model.add_rows(X, targets, new.sample_weight)
    return score


def _convert_labels(labels: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Return `labels` in the type of `classes`, which a text file does not declare."""
    text = format_as_text(labels)
    if classes.dtype.kind not in "biuf":
        return text.to_numpy()
    text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
    numbers = text.cast(pl.Float64 if classes.dtype.kind == "f" else pl.Int64, strict=False)
    if numbers.has_nulls():
        invalid = text.filter(numbers.is_null())[0]
        raise ValueError(f"The model's classes have the type {classes.dtype}, unlike {invalid!r}.")
    return numbers.to_numpy().astype(bool) if classes.dtype == bool else numbers.to_numpy()


def _select_features(model: NeighborsBase, frame: pl.DataFrame) -> pl.DataFrame | np.ndarray:
    """Return the features by name if `model` was fitted on a frame, and else by position."""
    if (names := getattr(model, "feature_names_in_", None)) is None:
        return frame.to_numpy()
    matches = match_columns(frame.columns, names)
    return pl.DataFrame({name: frame.get_column(column) for name, column in matches.items()})


def _summarize_update(
    initial_count: int,
    kept_count: int,
    final_count: int,
    drift: DriftReport | RatingDriftReport | None = None,
    score: float | None = None,
) -> UpdateSummary:
    return UpdateSummary(
        final_count - kept_count, initial_count - kept_count, final_count, drift, score
    )
