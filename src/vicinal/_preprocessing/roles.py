"""Column roles: what each column means to a model. `role_inference` infers the missing ones."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from vicinal._schema.column_matching import require_columns
from vicinal._schema.conversion import find_mode
from vicinal._utils.formatting import format_names

ROLES = ("number", "category", "date", "place", "text", "vector", "id", "ignore", "time", "group")
NON_FEATURE_ROLES = ("id", "ignore", "group")
type Role = str | list[Any]  # a list holds the levels of an ordinal column, in order

_KINDS = {
    "number": "number",
    "place": "number",
    "date": "date",
    "text": "text",
    "vector": "vector",
    "category": "category",
}


def resolve_column_keys[T](
    settings: Mapping[Any, T] | None, columns: Sequence[str], has_names: bool
) -> dict[str, T]:
    """Return `settings` keyed by column name.

    A tuple key stands for each of its items. An integer is a position unless it names a column.
    """
    if not isinstance(settings or {}, Mapping):
        raise ValueError(f"roles and column_weights must be dicts by column, not {settings!r}.")
    names, resolved = set(columns), {}
    for keys, value in (settings or {}).items():
        for key in keys if isinstance(keys, tuple) else [keys]:
            is_position = isinstance(key, Integral) and not (has_names and str(key) in names)
            name = columns[key] if is_position and key in range(len(columns)) else str(key)
            resolved[name] = value
    require_columns(columns, resolved)
    return resolved


def validate_roles(roles: Mapping[str, Any]) -> dict[str, Role]:
    """Return `roles` with every sequence of levels as a list, or raise ValueError."""
    validated: dict[str, Role] = {}
    for name, role in roles.items():
        if not isinstance(role, str) and np.iterable(role):
            role = np.asarray(list(role), dtype=object).tolist()
        elif role not in ROLES:
            raise ValueError(
                f"{role!r} is not a role. Give {name!r} one of {format_names(ROLES, len(ROLES))}, "
                "or a list of its values in order."
            )
        validated[name] = role
    for role in ("time", "group"):
        if len(names := get_columns_with_role(validated, role)) > 1:
            raise ValueError(
                f"Only one column can have the role {role!r}, not {format_names(names)}."
            )
    if len(names := get_columns_with_role(validated, "place")) % 2:
        raise ValueError(
            f"The role 'place' needs a latitude and a longitude column, not {format_names(names)}."
        )
    return validated


def get_columns_with_role(roles: Mapping[str, Role], *role_names: str) -> list[str]:
    """Return the columns that have any of `role_names`."""
    return [name for name, role in roles.items() if role in role_names]


def get_feature_columns(roles: Mapping[str, Role]) -> list[str]:
    """Return the columns that the distance uses."""
    return [name for name, role in roles.items() if role not in NON_FEATURE_ROLES]


def get_geo_points(roles: Mapping[str, Role]) -> list[tuple[str, str]]:
    """Return the (latitude, longitude) column pairs."""
    names = get_columns_with_role(roles, "place")
    return list(zip(names[::2], names[1::2], strict=True))


def get_implied_kinds(roles: Mapping[str, Role]) -> dict[str, Role]:
    """Return the kind or the levels that each column must be parsed as, by its role."""
    kinds = {
        name: role if isinstance(role, list) else _KINDS.get(role) for name, role in roles.items()
    }
    return {name: kind for name, kind in kinds.items() if kind}


def is_measured(column: pl.Series, role: object = None) -> bool:
    """Return whether `column` holds numbers or dates that are not category levels."""
    is_ordered = column.dtype.is_numeric() or column.dtype.is_temporal()
    return is_ordered and role != "category" and not isinstance(role, list)


def drop_missing(column: pl.Series) -> pl.Series:
    """Return `column` without nulls, NaN and infinities."""
    return column.filter(column.is_finite()) if column.dtype.is_float() else column.drop_nulls()


def get_typical_value(column: pl.Series, role: object) -> pl.Series:
    """Return the median of a measured column, else the mode, as a column of length 1."""
    known = drop_missing(column)
    if known.is_empty():
        return column.clear(1)
    if is_measured(known, role):
        return known.sort().slice(len(known) // 2, 1)
    return find_mode(known)[:1]
