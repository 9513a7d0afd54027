"""The fields of an explanation, as plain data for the formatters."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from vicinal._preprocessing.roles import Role


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExplanationData:
    """See `Explanation` for the fields."""

    predictions: pl.DataFrame
    neighbors: pl.DataFrame
    gaps: pl.DataFrame
    rows: pl.DataFrame
    queries: pl.DataFrame
    task: Literal["classification", "regression"]
    target_name: str
    roles: dict[str, Role]
    column_weights: dict[str, float]
    guessed: list[str] = field(default_factory=list)
    class_shares: dict[object, float] = field(default_factory=dict)
    is_weighted: bool = False
    query_names: list[str] | None = None
    n_neighbors: int | None = None
    metric: str | None = None
    p: float | None = None
    scaled: pl.DataFrame | None = None
    member_count: int = 1
    filter_rules: list[str] = field(default_factory=list)
    filter_columns: list[str] = field(default_factory=list)
    date_columns: list[str] = field(default_factory=list)
