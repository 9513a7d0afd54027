"""JSON Lines, and JSON documents that hold a table."""

import json
import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from vicinal._io.column_names import clean_names
from vicinal._io.formats.base import FrameReader

_COMMENT_PATTERN = r"[ \t]*(?:```|//|#).*"
_WHITESPACE = re.compile(rf"(?:{_COMMENT_PATTERN}|\s)*+")
_ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?$"


def is_json(text: str) -> bool:
    return re.match(rf'{_WHITESPACE.pattern}(?:\[\s*)?\{{\s*"', text) is not None


def read_json(text: str) -> FrameReader:
    """Read the records of `text`. A nested object becomes columns such as address.city."""
    documents = list(_iter_documents(text))
    records = documents if len(documents) > 1 else _extract_records(documents[0])
    for record in records:
        if not isinstance(record, dict):
            raise ValueError(f"Each row must be a JSON object, not {str(record)[:40]!r}.")
    frame = pl.json_normalize(records, strict=False, infer_schema_length=None)
    parents = {name.rpartition(".")[0] for name in frame.columns}
    columns = [c for c in frame.get_columns() if c.dtype != pl.Null or c.name not in parents]
    frame = pl.DataFrame(dict(zip(clean_names([c.name for c in columns]), columns, strict=True)))
    # JSON has no date type, and a column that mixes strings with numbers has no single type.
    untyped = [
        column.name
        for column in frame
        if column.dtype == pl.String
        and (
            column.str.contains(_ISO_DATE_PATTERN).all()
            or any(_is_number(record, column.name) for record in records)
        )
    ]
    return FrameReader(frame, untyped, is_loosely_typed=True)


def _is_number(record: Any, name: str) -> bool:
    """Return whether `record` has a number under a flattened name such as address.floor."""
    if not isinstance(record, dict):
        return False
    key, _, rest = name.partition(".")
    return isinstance(record.get(name), int | float) or _is_number(record.get(key), rest)


def _iter_documents(text: str) -> Iterable[Any]:
    decoder = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes NaN
    position = 0
    while (match := _WHITESPACE.match(text, position)) and match.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, match.end())
        except json.JSONDecodeError as error:
            raise ValueError(
                f"Line {error.lineno} is not JSON ({error.msg}). "
                "Write one object on each line, or one array of objects."
            ) from None
        yield document


def _extract_records(document: list[Any] | dict[str, Any]) -> list[Any]:
    """Return the rows of a single document, in any layout that pandas or a web service writes."""
    if isinstance(document, list):
        return document
    match document:
        case {"columns": [*names], "data": [*rows]} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    values = list(document.values())
    if tables := [
        value for value in values if isinstance(value, list) and _has_only_objects(value[:1])
    ]:
        return max(tables, key=len)
    if _has_only_objects(values):
        if _is_keyed_by_row(document):
            return values
        return [{name: column[key] for name, column in document.items()} for key in values[0]]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _has_only_objects(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, dict) for value in values)


def _is_keyed_by_row(document: dict[str, dict[str, Any]]) -> bool:
    """Return whether an object of objects is keyed by row. pandas' default is by column."""
    first, *others = objects = list(document.values())
    if any(other.keys() != first.keys() for other in others):
        return True
    if _is_row_index(first):
        return False
    has_mixed_types = all({str} < set(map(type, o.values())) - {type(None)} for o in objects)
    return has_mixed_types or _is_row_index(document)


def _is_row_index(keys: Iterable[str]) -> bool:
    keys = list(keys)
    return all(map(str.isdigit, keys)) and not all(re.fullmatch(r"(19|20)\d\d", k) for k in keys)
