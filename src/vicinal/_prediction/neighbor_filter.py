"""The public description of which training rows may be a query's neighbors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np

type ColumnKey = str | int


@dataclass(frozen=True, kw_only=True)
class NeighborFilter:
    """Rules that a training row must satisfy to be a neighbor of a query.

    The rules apply inside the exact search, so the neighbors are the nearest of the eligible
    rows. A missing value satisfies no rule. If a column has the role ``time``, rows later than
    the query are excluded as well; only a filter without rules makes every row eligible.

    Parameters
    ----------
    exact_match : list of str, default=()
        Columns in which a neighbor must equal the query.
    before : str or tuple of str, default=None
        A date or number column in which a neighbor must be strictly earlier than the query.
        Several columns, such as a year and a month, are compared in order.
    max_difference : dict, default={}
        The largest absolute difference from the query, by column: a number, or for a date a
        `datetime.timedelta` or a number of days. A (latitude, longitude) key takes kilometers.
    allowed_values : dict, default={}
        The values that a neighbor may have, by column. None among them allows a missing value.

    Examples
    --------
    >>> from vicinal import NeighborFilter, TableRegressor
    >>> X = {"area": [50, 52, 90], "district": ["hill", "port", "hill"]}
    >>> same_district = NeighborFilter(exact_match=["district"])
    >>> model = TableRegressor(1, metric="euclidean", neighbor_filter=same_district)
    >>> model.fit(X, [100, 60, 180]).predict({"area": [90], "district": ["port"]})
    array([60.])
    """

    exact_match: Sequence[ColumnKey] = ()
    before: ColumnKey | tuple[ColumnKey, ...] | None = None
    max_difference: Mapping[ColumnKey | tuple[ColumnKey, ColumnKey], float | timedelta | str] = (
        field(default_factory=dict)
    )
    allowed_values: Mapping[ColumnKey, Iterable[object]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("max_difference", "allowed_values"):
            if not isinstance(value := getattr(self, name) or {}, Mapping):
                raise ValueError(f"{name} must be a dict keyed by column, not {value!r}.")
        # Copies, so that later changes to the caller's collections do not alter a fitted model.
        before = _to_list(self.before)
        normalized = {
            "exact_match": _to_list(self.exact_match),
            "before": tuple(before) if len(before) > 1 else next(iter(before), None),
            "max_difference": dict(self.max_difference or {}),
            "allowed_values": {
                key: _to_list(values) for key, values in (self.allowed_values or {}).items()
            },
        }
        for name, value in normalized.items():
            object.__setattr__(self, name, value)

    @property
    def columns(self) -> list[ColumnKey]:
        """The columns that the rules name."""
        keys = [*self.exact_match, self.before, *self.max_difference, *self.allowed_values]
        return list(dict.fromkeys(column for key in keys for column in _to_list(key)))


def _to_list(values: object) -> list:
    """Return a collection's items, a single value as one item, and None as no item."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [] if values is None else [values]
    return [value.item() if isinstance(value, np.number) else value for value in values]


def validate_neighbor_filter(neighbor_filter: object) -> NeighborFilter | None:
    """Return `neighbor_filter` if it is a `NeighborFilter` or None."""
    if neighbor_filter is None or isinstance(neighbor_filter, NeighborFilter):
        return neighbor_filter
    raise ValueError(f"neighbor_filter must be a NeighborFilter or None, not {neighbor_filter!r}.")
