"""Formatting of single values for messages, tables and JSON."""

import math
import re
from collections.abc import Iterable, Mapping

lazy import numpy as np
lazy import polars as pl

type JsonValue = dict[str, JsonValue] | list[JsonValue] | str | int | float | None

# Control characters drive a terminal, and direction overrides reorder the text around them.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_MAX_NAME_LENGTH = 40


def escape_control_characters(text: object, max_length: int | None = None) -> str:
    """Return `text` with control characters escaped, eliding its middle beyond `max_length`."""
    escaped = _CONTROL_CHARACTERS.sub(lambda match: ascii(match.group())[1:-1], str(text))
    if max_length is None or len(escaped) <= max_length:
        return escaped
    suffix_length = max_length // 3
    return f"{escaped[: max_length - suffix_length - 1]}…{escaped[-suffix_length:]}"


def truncate_text(text: str, max_length: int) -> str:
    """Return at most `max_length` characters of `text`, ending in an ellipsis if truncated."""
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or the regular plural of `noun`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` names, quoted and truncated, and the count of the others."""
    items = list(names)
    listed = ", ".join(repr(truncate_text(str(x), _MAX_NAME_LENGTH)) for x in items[:max_count])
    return f"{listed} and {len(items) - max_count:,} more" if len(items) > max_count else listed


def join_phrases(phrases: Iterable[str]) -> str:
    """Return the phrases as an English list: "a, b and c"."""
    items = list(phrases)
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def format_number(number: float) -> str:
    """Return `number` to four significant digits, or to all its integer digits from 1,000."""
    if not math.isfinite(number):
        return "–"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def format_percent(fraction: float, digits: int = 1) -> str:
    """Return `fraction` as a percentage that is 0% or 100% only if `fraction` is 0 or 1."""
    if not math.isfinite(fraction):
        return "–"
    resolution = 10.0 ** -(digits + 2)
    if 0 < fraction <= resolution / 2:
        return f"<{resolution:.{digits}%}"
    return f"{min(fraction, 1 - resolution) if fraction < 1 else fraction:.{digits}%}"


def to_json_value(value: object) -> JsonValue:
    """Convert `value` recursively to strict JSON types.

    NaN and infinity become None, a frame becomes a list of records, and a value of any other
    non-JSON type, such as a date, becomes its string.
    """
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case Mapping():
            return {str(key): to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [to_json_value(item) for item in value]
        case np.generic() | np.ndarray():
            return to_json_value(value.tolist())
        case pl.DataFrame():
            return to_json_value(value.to_dicts())
        case _:
            return str(value)
