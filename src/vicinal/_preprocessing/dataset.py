"""A user's table, typed and with a role for every column, with or without a target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._preprocessing.duplicate_rows import find_duplicate_groups
from vicinal._preprocessing.role_inference import infer_roles, warn_about_dropped_columns
from vicinal._preprocessing.roles import (
    Role,
    get_columns_with_role,
    get_feature_columns,
    get_implied_kinds,
    resolve_column_keys,
    validate_roles,
)
from vicinal._preprocessing.subjects import find_subject_column
from vicinal._preprocessing.targets import EncodedClasses, encode_classes, read_target
from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._schema.conversion import as_typed_frame, has_names, is_pattern
from vicinal._schema.inference import infer_types
from vicinal._utils.formatting import format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning


@dataclass(frozen=True, eq=False)
class TypedTable:
    """Typed rows and the roles of their columns.

    Attributes
    ----------
    columns : list of str
        Every column of the input.
    has_names : bool
        Whether the input named its columns.
    input_row_count : int
    rows : DataFrame
        Without the ignored columns.
    positions : ndarray of shape (n_rows,)
        Each row's index in the input.
    roles : dict
        The role of every input column.
    types : dict
        The type of each column of `rows`.
    """

    columns: list[str]
    has_names: bool
    input_row_count: int
    rows: pl.DataFrame
    positions: ndarray
    roles: dict[str, Role]
    types: dict[str, ColumnType]

    @property
    def feature_columns(self) -> list[str]:
        """The columns that the distance uses."""
        return get_feature_columns(self.roles)

    @cached_property
    def groups(self) -> ndarray | None:
        """A code for each row's group. A row with a missing group is a group of its own."""
        for name in get_columns_with_role(self.roles, "group"):
            codes = self.rows[name].rank("dense").fill_null(0).to_numpy().astype(np.intp)
            return np.where(codes, codes, len(codes) + 1 + np.arange(len(codes)))
        return None

    @cached_property
    def times(self) -> ndarray | None:
        """The column with the role `time`, as floats with NaN for missing values."""
        for name in get_columns_with_role(self.roles, "time"):
            return self.rows[name].to_physical().cast(pl.Float64).to_numpy()
        return None

    def select_rows(self, indices: ndarray) -> Self:
        """Return the rows at `indices`, with the same roles and types."""
        return replace(self, rows=self.rows[indices], positions=self.positions[indices])


@dataclass(frozen=True, eq=False)
class LabeledTable(TypedTable):
    """The rows of a table that have a target and a positive sample weight."""

    target: pl.Series
    target_type: ColumnType
    is_classification: bool
    sample_weight: ndarray | None

    @cached_property
    def duplicate_groups(self) -> ndarray | None:
        """A code that identical rows share, if the table or one of its classes is oversampled."""
        inputs = self.rows[self.feature_columns]
        return find_duplicate_groups(inputs, self.target, self.is_classification)

    @cached_property
    def _encoded_classes(self) -> EncodedClasses:
        return encode_classes(self.target)

    @property
    def classes(self) -> ndarray | None:
        """The sorted class labels, or None for regression."""
        return self._encoded_classes.classes if self.is_classification else None

    @property
    def encoded_target(self) -> ndarray:
        """Indices into `classes`, or the target's values."""
        if self.is_classification:
            return self._encoded_classes.codes
        return self.target.to_numpy(writable=True)

    def select_rows(self, indices: ndarray) -> Self:
        """Return the rows at `indices`, with the same roles and types."""
        weights = None if self.sample_weight is None else self.sample_weight[indices]
        subset = super().select_rows(indices)
        return replace(subset, target=self.target.gather(indices), sample_weight=weights)


def prepare_table(
    X: Any,
    roles: Mapping[Any, Any] | None = None,
    *,
    parse_options: ParseOptions | None = None,
    kept_columns: Collection[str | int] = (),
) -> TypedTable:
    """Infer the types and roles of `X` that `roles` and its own dtypes do not declare.

    `kept_columns`, such as those of a filter, stay in the rows even if they are ignored.
    """
    table = _read_table(X, roles, parse_options, kept_columns)
    rows = table.rows
    if find_duplicate_groups(rows, pl.zeros(len(rows), eager=True)) is not None:
        rows = rows.unique(maintain_order=True)  # copies would hide that an ID never repeats
    return _assign_roles(table, _infer_roles(table, rows), kept_columns)


def prepare_labeled_table(
    X: Any,
    y: Any,
    roles: Mapping[Any, Any] | None,
    is_classification: bool,
    *,
    sample_weight: Any = None,
    parse_options: ParseOptions | None = None,
    kept_columns: Collection[str | int] = (),
) -> LabeledTable:
    """As `prepare_table`, for the rows that have a target and a positive sample weight."""
    table = _read_table(X, roles, parse_options, kept_columns)
    labeled = label_table(table, y, is_classification, sample_weight, parse_options)
    return _assign_roles(labeled, _infer_labeled_roles(labeled), kept_columns)


def label_table(
    table: TypedTable,
    y: Any,
    is_classification: bool,
    sample_weight: Any = None,
    parse_options: ParseOptions | None = None,
) -> LabeledTable:
    """Return the rows of `table` that have a target and a positive sample weight."""
    target, target_type = read_target(y, is_classification, parse_options=parse_options)
    positions = find_labeled_rows(table.rows, target)
    weights = validate_sample_weight(sample_weight, len(target))
    if weights is not None and not len(positions := positions[weights[positions] > 0]):
        raise ValueError("Every row with a target has a sample_weight of zero.")
    labeled = LabeledTable(
        **{field.name: getattr(table, field.name) for field in fields(table)},
        target=target,
        target_type=target_type,
        is_classification=is_classification,
        sample_weight=weights,
    )
    return labeled.select_rows(positions) if len(positions) < len(target) else labeled


def find_labeled_rows(frame: pl.DataFrame, target: pl.Series) -> ndarray:
    """Return the indices of the rows whose target is not missing, and warn about the others."""
    if len(frame) != len(target):
        raise ValueError(
            f"Found inconsistent numbers of samples: {len(frame):,} rows, {len(target):,} targets."
        )
    if frame.is_empty():
        raise ValueError("Found 0 sample(s): the table has no rows.")
    positions = np.flatnonzero(target.is_not_null().to_numpy())
    if not len(positions):
        raise ValueError(
            f"No row has a value for the target {target.name!r}: all are missing or NaN."
        )
    if missing_count := len(target) - len(positions):
        emit_warning(
            f"Left out {missing_count:,} of {len(target):,} rows whose target {target.name!r} is "
            f"missing (first: row {target.is_null().arg_max()})."
        )
    return positions


def validate_sample_weight(sample_weight: Any, row_count: int) -> ndarray | None:
    """Return a float64 copy of `sample_weight` with one finite, non-negative value per row."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, float)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape ({row_count},), not {weights.shape}.")
    if len(invalid := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            f"sample_weight must be finite and non-negative; row {invalid[0]} has "
            f"{weights[invalid[0]]:g}."
        )
    return weights


def validate_column_weights(
    column_weights: Mapping[Any, object] | None, table: TypedTable
) -> dict[str, float]:
    """Return `column_weights` by column name, each a finite, non-negative float."""
    validated = {}
    for name, weight in resolve_column_keys(column_weights, table.columns, table.has_names).items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise ValueError(
                f"The weight of column {name!r} must be a number, 0 or more, not {weight!r}."
            )
        validated[name] = float(weight)
    return validated


def _read_table(
    X: Any,
    roles: Mapping[Any, Any] | None,
    parse_options: ParseOptions | None,
    kept_columns: Collection[str | int],
) -> TypedTable:
    """Return the typed rows with the declared roles only."""
    data = as_typed_frame(X)
    if not data.columns:
        raise ValueError("The table has no columns besides the target.")
    if not len(data):
        raise ValueError("Found 0 sample(s): the table has no rows.")
    if patterns := list(filter(is_pattern, data.columns)):
        raise ValueError(f"Rename {format_names(patterns)}: Polars reads such a name as a pattern.")
    declared = validate_roles(resolve_column_keys(roles, data.columns, has_names(X)))
    ignored = get_columns_with_role(declared, "ignore")
    if len(ignored) == len(data.columns):
        raise ValueError("No column is left for the distance: all have the role 'ignore'.")
    kept = resolve_column_keys(dict.fromkeys(kept_columns), data.columns, has_names(X))
    stored = data.drop(*(name for name in ignored if name not in kept))
    typed = infer_types(stored, get_implied_kinds(declared), parse_options)
    for name in get_columns_with_role(declared, "time"):
        if typed.types[name].kind not in ("date", "number"):
            raise ValueError(f"The time column {name!r} must contain dates or numbers, not text.")
    positions = np.arange(len(data))
    return TypedTable(
        data.columns, has_names(X), len(data), typed.frame, positions, declared, dict(typed.types)
    )


def _assign_roles[T: TypedTable](
    table: T, inferred: Mapping[str, Role], kept_columns: Collection[str | int]
) -> T:
    """Return `table`, whose roles are the declared ones, with all roles and no ignored column."""
    warn_about_dropped_columns(inferred, table.roles)
    roles = {**inferred, **dict.fromkeys(get_columns_with_role(table.roles, "ignore"), "ignore")}
    required = resolve_column_keys(dict.fromkeys(kept_columns), table.columns, table.has_names)
    kept = [name for name in table.rows.columns if roles[name] != "ignore" or name in required]
    if not kept:
        raise ValueError("No column is left for the distance: every value is missing.")
    types = {name: table.types[name] for name in kept}
    return replace(table, rows=table.rows[kept], roles=roles, types=types)


def _infer_roles(table: TypedTable, rows: pl.DataFrame) -> dict[str, Role]:
    with_units = [name for name, column_type in table.types.items() if column_type.unit]
    return infer_roles(rows, table.roles, with_units)


def _infer_labeled_roles(table: LabeledTable) -> dict[str, Role]:
    rows, target, declared = table.rows, table.target, table.roles
    # Oversampling would hide that an ID never repeats.
    duplicates = find_duplicate_groups(rows, target, table.is_classification)
    if duplicates is not None:
        rows, target = rows[np.unique(duplicates)], target.gather(np.unique(duplicates))
    roles = _infer_roles(table, rows)
    if get_columns_with_role(roles, "group", "time"):
        return roles
    features = set(get_feature_columns(roles))
    candidates = [
        name
        for name in get_columns_with_role(roles, "id", "category", "number", "text")
        if name not in declared and features - {name}
    ]
    if subject := find_subject_column(rows, target, candidates):
        emit_warning(
            f"Using {subject!r} as a group, not in the distance: the rows with one value of it "
            f"have the same {target.name!r}, so they are held out together for scoring. If new "
            f"rows have these values too, use {format_option('roles', {subject: 'category'})}."
        )
        roles[subject] = "group"
    return roles
