"""The options that build a `NeighborFilter`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from vicinal._cli.options import make_option, parse_pairs, resolve_columns, split_values
lazy from vicinal._prediction.neighbor_filter import NeighborFilter

_PANEL = "Which rows may be neighbors (these options replace a saved model's filter)"


@dataclass(frozen=True)
class FilterFlags:
    exact_match: Annotated[
        list[str] | None, make_option(_PANEL, "Only rows with the query's value.", metavar="COL")
    ] = None
    before: Annotated[
        str | None,
        make_option(_PANEL, "Only earlier rows, by a date or by YEAR,MONTH.", metavar="COL"),
    ] = None
    max_difference: Annotated[
        list[str] | None,
        make_option(
            _PANEL, "As in area=400, date=365d, or lat,lon=2 for kilometers.", metavar="COL=LIMIT"
        ),
    ] = None
    allowed_values: Annotated[
        list[str] | None, make_option(_PANEL, "Only rows with these values.", metavar="COL=A,B")
    ] = None
    no_filter: Annotated[
        bool, make_option(_PANEL, "Every row, even one later than the query.", "--no-filter")
    ] = False

    def build_filter(self, columns: Sequence[str]) -> NeighborFilter | None:
        """Return the filter on a table with `columns`, or None if no option was given."""
        has_rules = any((self.exact_match, self.before, self.max_difference, self.allowed_values))
        if has_rules and self.no_filter:
            raise typer.BadParameter("give no other filter option.", param_hint="--no-filter")
        if not has_rules:
            return NeighborFilter() if self.no_filter else None

        def resolve_key(text: str) -> Any:
            names = resolve_columns(text, columns)
            return names[0] if len(names) == 1 else tuple(names)

        allowed_values: dict[str | int, list[str]] = {}
        for names, values in parse_pairs(self.allowed_values, "--allowed-values", "kind=Normal"):
            for name in resolve_columns(names, columns):
                allowed_values.setdefault(name, []).extend(split_values(values))
        limits = parse_pairs(self.max_difference, "--max-difference", "area=400")
        return NeighborFilter(
            exact_match=[
                name for text in self.exact_match or () for name in resolve_columns(text, columns)
            ],
            before=resolve_key(self.before) if self.before else None,
            max_difference={resolve_key(names): limit for names, limit in limits},
            allowed_values=allowed_values,
        )
