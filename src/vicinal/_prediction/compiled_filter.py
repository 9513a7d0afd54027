"""A `NeighborFilter` compiled against the training rows into row filters for the search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.filter_rules import (
    BeforeRule,
    DifferenceRule,
    NotLaterRule,
    QueryRule,
    RowRule,
    build_allowed_values_rule,
    build_before_rule,
    build_difference_rule,
    build_exact_match_rule,
)
from vicinal._prediction.input_schema import InputSchema
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._preprocessing import TableEncoder, get_columns_with_role
from vicinal._search import RowFilter
from vicinal._utils.formatting import format_names


@dataclass(frozen=True)
class CompiledFilter:
    """The rules in effect, with the values that they compare for every training row."""

    row_rules: tuple[RowRule, ...]
    query_rules: tuple[QueryRule, ...]
    attributes: ndarray  # (training rows, total width of the query rules)

    @property
    def descriptions(self) -> list[str]:
        rules: list[RowRule | QueryRule] = [*self.row_rules, *self.query_rules]
        return [rule.description for rule in rules]

    @property
    def query_columns(self) -> list[str]:
        """The columns that a query must have."""
        return [name for rule in self.query_rules for name in rule.columns]

    @property
    def required_columns(self) -> list[str]:
        """The query columns that must not be imputed: the user's rules compare their values."""
        rules = [rule for rule in self.query_rules if not isinstance(rule, NotLaterRule)]
        return [name for rule in rules for name in rule.columns]

    @property
    def has_time_window(self) -> bool:
        """Whether a neighbor must be recent: neither later than the query nor much earlier."""
        rules = self.query_rules
        limited = {rule.column for rule in rules if isinstance(rule, DifferenceRule)}
        ordered = [rule for rule in rules if isinstance(rule, NotLaterRule | BeforeRule)]
        return any(rule.columns[0] in limited for rule in ordered)

    def select_rows(self, positions: ndarray) -> Self:
        row_rules = tuple(replace(rule, mask=rule.mask[positions]) for rule in self.row_rules)
        return replace(self, row_rules=row_rules, attributes=self.attributes[positions])

    def build_row_filter(
        self, query_rows: pl.DataFrame, descriptions: list[str] | None = None
    ) -> RowFilter | None:
        """Return the search's filter for all rules, or for those with the given `descriptions`."""
        selected = self.descriptions if descriptions is None else descriptions
        constraints, offset = [], 0
        for rule in self.query_rules:
            if rule.description in selected:
                values = rule.compute_attributes(query_rows)
                # A forecast is later than every training row, and searches faster unfiltered.
                if not (isinstance(rule, NotLaterRule) and (values >= self._maxima[offset]).all()):
                    constraints.append(rule.build_constraint(offset, values))
            offset += rule.width
        masks = [rule.mask for rule in self.row_rules if rule.description in selected]
        if not constraints and not masks:
            return None
        mask = np.logical_and.reduce(masks) if len(masks) > 1 else next(iter(masks), None)
        return RowFilter(mask, self.attributes if constraints else None, tuple(constraints))

    def iter_rule_subsets(self) -> Iterator[list[str]]:
        """Yield each rule alone, then ever more of them together."""
        descriptions = self.descriptions
        yield from ([description] for description in descriptions)
        yield from (descriptions[:count] for count in range(2, len(descriptions) + 1))

    @cached_property
    def _maxima(self) -> ndarray:
        return self.attributes.max(axis=0)


def compile_filter(
    neighbor_filter: NeighborFilter | None,
    schema: InputSchema,
    encoder: TableEncoder,
    rows: pl.DataFrame,
) -> CompiledFilter | None:
    """Compile `neighbor_filter` and the role ``time``. Return None if no rule is in effect."""
    if neighbor_filter is not None and not neighbor_filter.columns:
        return None
    spec = neighbor_filter or NeighborFilter()
    names = {key: schema.resolve_column(key) for key in spec.columns}
    if ignored := [name for name in names.values() if name not in schema.types]:
        raise ValueError(
            f"The filter names {format_names(ignored)}, which the model does not store because "
            "of the role ignore. Pass the filter when fitting, or assign another role."
        )

    def select_columns(key: str | int | tuple[str | int, ...]) -> list[pl.Series]:
        return [rows[names[part]] for part in (key if isinstance(key, tuple) else [key])]

    row_rules = [
        build_allowed_values_rule(rows[names[key]], list(values), schema.types[names[key]], encoder)
        for key, values in spec.allowed_values.items()
    ]
    query_rules = [build_exact_match_rule(rows[names[key]], encoder) for key in spec.exact_match]
    before_columns = [] if spec.before is None else select_columns(spec.before)
    if before_columns:
        query_rules.append(build_before_rule(before_columns))
    query_rules += [
        NotLaterRule(name)
        for name in get_columns_with_role(schema.roles, "time")
        if [name] != [column.name for column in before_columns]
    ]
    query_rules += [
        build_difference_rule(select_columns(key), limit)
        for key, limit in spec.max_difference.items()
    ]
    if not row_rules and not query_rules:
        return None
    blocks = [rule.compute_attributes(rows) for rule in query_rules] or [np.empty((len(rows), 0))]
    attributes = np.ascontiguousarray(np.hstack(blocks))
    return CompiledFilter(tuple(row_rules), tuple(query_rules), attributes)
