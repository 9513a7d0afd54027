"""The columns that a table model was fitted on, and how new input is matched to them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import polars as pl

from vicinal._preprocessing import Role, TypedTable, resolve_column_keys
from vicinal._schema.column_type import ColumnType, TypedFrame
from vicinal._schema.conversion import as_typed_frame, has_names
from vicinal._schema.inference import apply_types


@dataclass(frozen=True)
class InputSchema:
    """Names, roles and types of the input columns."""

    columns: list[str]
    has_column_names: bool  # if not, the columns are named "1", "2", ...
    roles: dict[str, Role]  # of every input column
    types: dict[str, ColumnType]  # of the columns that the model stores

    @classmethod
    def from_table(cls, table: TypedTable) -> Self:
        return cls(table.columns, table.has_names, table.roles, table.types)

    def resolve_column(self, key: str | int) -> str:
        """Return the name of the column that `key` identifies by name or by position."""
        (name,) = resolve_column_keys({key: None}, self.columns, self.has_column_names)
        return name

    def name_columns(self, X: object, model_name: str = "the model") -> TypedFrame:
        """Return `X` under the training column names, assigned by position if either has none."""
        table = as_typed_frame(X)
        if has_names(X) and (self.has_column_names or {*table.columns} <= self.roles.keys()):
            return table
        if len(table.columns) != len(self.columns):  # scikit-learn's checks match this wording
            raise ValueError(
                f"X has {len(table.columns)} features, but {model_name} is expecting "
                f"{len(self.columns)} features as input."
            )
        names = dict(zip(table.columns, self.columns, strict=True))
        return as_typed_frame(table.frame.rename(names))

    def convert(self, X: object, columns: Iterable[str]) -> pl.DataFrame:
        """Return `columns` of `X`, typed as in training."""
        return apply_types(self.name_columns(X), {name: self.types[name] for name in columns})
