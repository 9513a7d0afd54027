"""Whole tables: for training, and with a target for scoring or updating a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from vicinal._batch.queries import Types, read_queries
from vicinal._io.reader import TableFile
from vicinal._preprocessing import (
    Role,
    get_columns_with_role,
    get_implied_kinds,
    merge_label_variants,
    normalize_label,
)
from vicinal._schema.column_matching import match_columns
from vicinal._schema.column_type import ColumnType, TypedFrame
from vicinal._tabular.base import TableModel
from vicinal._utils.options import format_option


@dataclass(frozen=True)
class LabeledRows[Inputs, Target]:
    """The arguments of `fit`, `evaluate` or `add_rows`."""

    X: Inputs
    y: Target
    sample_weight: np.ndarray | None


def read_unlabeled_table(table: TableFile, roles: Mapping[str, Role]) -> TypedFrame:
    """Read the whole of `table`, with types inferred where `roles` leaves them open."""
    return table.read(get_implied_kinds(roles), verbatim=get_columns_with_role(roles, "ignore"))


def read_training_table(
    table: TableFile,
    roles: Mapping[str, Role],
    target: str,
    task: str | None = None,
    weight_column: str | None = None,
) -> LabeledRows[TypedFrame, TypedFrame]:
    """Read the whole of `table`, and split it into inputs, target and sample weights."""
    target = match_columns(table.columns, [target])[target]
    kinds = get_implied_kinds(roles)
    if task is not None:
        kinds[target] = "number" if task == "regression" else "category"
    weight_columns = _resolve_weight_column(table, weight_column)
    kinds |= dict.fromkeys(weight_columns, "number")
    if target in weight_columns:
        raise ValueError(f"{target!r} is the target, so it cannot hold the sample weights.")
    if conflicts := roles.keys() & {target, *weight_columns}:
        raise ValueError(
            f"{conflicts.pop()!r} is not an input column, so {format_option('roles')} does not "
            "apply to it."
        )
    typed = table.read(kinds, target=target, verbatim=get_columns_with_role(roles, "ignore"))
    y = typed.select([target])
    if _has_undeclared_labels(table, target) and y.frame.dtypes == [pl.String]:
        y = replace(y, frame=merge_label_variants(y.frame.to_series()).to_frame())
    weights = _get_weights(typed.frame, weight_columns)
    return LabeledRows(typed.drop(target, *weight_columns), y, weights)


def read_labeled_rows(
    table: TableFile, model: TableModel, types: Types, weight_column: str | None = None
) -> LabeledRows[pl.DataFrame, pl.Series]:
    """Read the columns in `types` and the target, all typed as in the training of `model`."""
    fitted = model.fitted_
    weight_columns = _resolve_weight_column(table, weight_column)
    extra_types = dict.fromkeys(weight_columns, ColumnType("number"))
    extra_types[fitted.target_name] = fitted.target_type
    target = match_columns(table.columns, [fitted.target_name])[fitted.target_name]
    rows = read_queries(table, fitted.table.schema, {**extra_types, **types})
    y = rows.get_column(fitted.target_name)
    if _has_undeclared_labels(table, target) and y.dtype == pl.String:
        y = _match_known_labels(y, model.classes_.tolist())
    X = pl.DataFrame({name: rows.get_column(name) for name in types})
    return LabeledRows(X, y, _get_weights(rows, weight_columns))


def _has_undeclared_labels(table: TableFile, target: str) -> bool:
    """Return whether the format leaves the labels undeclared, so that "yes " may mean "Yes"."""
    return target in table.untyped_columns or table.is_loosely_typed


def _resolve_weight_column(table: TableFile, name: str | None) -> list[str]:
    return [] if name is None else list(match_columns(table.columns, [name]).values())


def _get_weights(rows: pl.DataFrame, weight_columns: list[str]) -> np.ndarray | None:
    if not weight_columns:
        return None
    weights = rows.get_column(weight_columns[0]).cast(pl.Float64)
    if len(invalid := (weights < 0).fill_null(True).arg_true()):
        value = weights[invalid[0]]
        raise ValueError(
            f"Sample weights must be numbers of at least 0, but row {invalid[0]} of "
            f"{weights.name!r} is {'missing' if value is None else value}."
        )
    return weights.to_numpy()


def _match_known_labels(labels: pl.Series, classes: list[object]) -> pl.Series:
    """Replace each label that is a variant of exactly one of `classes` by that class."""
    variants: dict[str, list[str]] = {}
    for name in map(str, classes):
        variants.setdefault(normalize_label(name), []).append(name)
    matches = {
        label: variants.get(normalize_label(label), []) for label in labels.drop_nulls().unique()
    }
    return labels.replace({label: names[0] for label, names in matches.items() if len(names) == 1})
