"""Inference of the role of each column that the caller gave none.

A column that is wrongly kept gets a small learned weight, and one that is wrongly dropped loses
its signal. So the role `id` needs strong evidence.
"""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from vicinal._preprocessing import name_hints
from vicinal._preprocessing.name_hints import LATITUDE_WORDS, LONGITUDE_WORDS, split_words
from vicinal._preprocessing.roles import (
    Role,
    drop_missing,
    get_columns_with_role,
    get_feature_columns,
    get_geo_points,
)
from vicinal._utils.formatting import format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

_MIN_ROWS = 20  # fewer values are often all distinct by chance
_MIN_SERIAL_START = 1000
_MIN_LONG_CODE = 1e7
_MAX_LATITUDE, _MAX_LONGITUDE = 90, 360


def infer_roles(
    frame: pl.DataFrame, declared: Mapping[str, Role], columns_with_units: Collection[str] = ()
) -> dict[str, Role]:
    """Return the `declared` roles and an inferred one for every other column of a typed frame.

    They are in the frame's order, except that each longitude directly follows its latitude.
    """
    roles = {
        column.name: declared[column.name] if column.name in declared else _infer_role(column)
        for column in frame
    }
    if "column_1" in roles.keys() - declared and "column_2" not in roles:  # an unnamed row index
        roles["column_1"] = _infer_role(frame["column_1"].alias(""))
    for name in get_columns_with_role(roles, "id"):
        if name in columns_with_units and name not in declared:
            roles[name] = "number"
    if not get_feature_columns(roles):  # without other columns, 1, 2, 3, ... is the measurement
        for name in get_columns_with_role(roles, "id"):
            if name not in declared and not name_hints.is_id_name(name):
                roles[name] = "number" if frame[name].dtype.is_numeric() else "category"

    numbers = [name for name in get_columns_with_role(roles, "number") if name not in declared]
    points = [_order_geo_point(*pair) for pair in get_geo_points(declared)]
    for latitude, longitude in points:
        if problem := _describe_invalid_degrees(frame[latitude], frame[longitude]):
            raise ValueError(
                "The role 'place' needs a latitude in [-90, 90] and then a longitude in "
                f"[-360, 360], in degrees; {problem}."
            )
    longitudes = dict(points + _find_geo_points(frame, numbers))
    ordered: dict[str, Role] = {}
    for name, role in roles.items():
        if name in longitudes:
            ordered |= {name: "place", longitudes[name]: "place"}
        elif name not in longitudes.values():
            ordered[name] = role
    return ordered


def warn_about_dropped_columns(roles: Mapping[str, Role], declared: Mapping[str, Role]) -> None:
    """Name the columns that inference excluded from the distance."""
    inferred = {name: role for name, role in roles.items() if name not in declared}
    if ids := get_columns_with_role(inferred, "id"):
        emit_warning(
            f"Not using {format_names(ids, len(ids))} in the distance: inferred to be an ID. To "
            "use such a column, give it a role, as in "
            f"{format_option('roles', {ids[0]: 'number'})}."
        )
    if empty := get_columns_with_role(inferred, "ignore"):
        emit_warning(f"Not using {format_names(empty, len(empty))}: every value is missing.")


def _infer_role(column: pl.Series) -> Role:
    values, dtype = drop_missing(column), column.dtype
    if values.is_empty():
        return "ignore"
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    if isinstance(dtype, pl.List | pl.Array):
        return "vector"
    if dtype == pl.Boolean:
        return "category"
    if dtype.is_temporal():
        return "date"
    if dtype.is_float() and (values % 1 != 0).any():
        return "number"
    unique_count = values.n_unique()
    if name_hints.is_id_name(column.name) and unique_count > 1:
        if unique_count > 0.5 * len(values):
            return "id"
        if split_words(column.name)[-1:] == ["id"]:  # a foreign key, such as a store's
            return "category"
    if dtype.is_numeric():
        return "id" if _is_serial_number(values, unique_count) else "number"
    if dtype == pl.Categorical or len(values) < _MIN_ROWS:
        return "category"
    return _infer_string_role(values, unique_count)


def _infer_string_role(values: pl.Series, unique_count: int) -> Role:
    sample = values.gather_every(1 + len(values) // 1000).str.head(1000)
    mean_word_count = sample.str.count_matches(r"\b\p{L}{2,}\b").to_numpy().mean()
    is_varied_phrase = mean_word_count >= 1.8 and unique_count > 0.5 * len(values)
    if is_varied_phrase or (mean_word_count >= 6 and unique_count > 100):
        return "text"
    return "id" if unique_count > 0.9 * len(values) else "category"


def _is_serial_number(column: pl.Series, unique_count: int) -> bool:
    """Return whether integers look assigned, not measured. Their order is no evidence."""
    count = len(column)
    if unique_count < 0.98 * count or count < 10 or name_hints.is_quantity_name(column.name):
        return False
    values = np.sort(column.cast(pl.Float64).to_numpy())
    first, last = values[0], values[-1]
    if first >= _MIN_LONG_CODE and len(f"{first:.0f}") == len(f"{last:.0f}"):
        return count >= _MIN_ROWS
    if first >= _MIN_SERIAL_START and name_hints.is_possible_id_name(column.name):
        return count >= _MIN_ROWS
    # Serial numbers start at 0 or 1, also after rows were sampled, or have many digits.
    mean_step = (last - first) / (count - 1)
    if not (0 <= first <= 1 + 5 * (mean_step - 1) or first >= _MIN_SERIAL_START):
        return False
    is_consecutive = mean_step == 1 and unique_count == count
    # Measurements as dense as the middle half of these would have about this many repeats.
    expected_repeats = count**2 / (4 * (values[3 * count // 4] - values[count // 4]) + 1)
    return bool(is_consecutive or expected_repeats > 20 + 10 * (count - unique_count))


def _order_geo_point(first: str, second: str) -> tuple[str, str]:
    first_words, second_words = set(split_words(first)), set(split_words(second))
    is_swapped = first_words & LONGITUDE_WORDS and second_words & LATITUDE_WORDS
    return (second, first) if is_swapped else (first, second)


def _describe_invalid_degrees(latitudes: pl.Series, longitudes: pl.Series) -> str | None:
    for column, limit in ((latitudes, _MAX_LATITUDE), (longitudes, _MAX_LONGITUDE)):
        values = drop_missing(column.cast(pl.Float64))
        if len(invalid := values.filter(values.abs() > limit)):
            return f"column {column.name!r} has {invalid[0]:g}"
    return None


def _find_geo_points(frame: pl.DataFrame, names: list[str]) -> list[tuple[str, str]]:
    """Return pairs such as pickup_lat and pickup_lon, whose other words are the same."""
    words = {name: frozenset(split_words(name)) for name in names}
    latitudes, longitudes = (
        {words[name] - markers: name for name in names if words[name] & markers}
        for markers in (LATITUDE_WORDS, LONGITUDE_WORDS)
    )
    return [
        (latitude, longitudes[rest])
        for rest, latitude in latitudes.items()
        if rest in longitudes
        and not _describe_invalid_degrees(frame[latitude], frame[longitudes[rest]])
    ]
