"""Weka's ARFF, with the string attributes and sparse rows that SciPy's reader rejects."""

import re
from dataclasses import dataclass

import polars as pl

from vicinal._io.column_names import clean_names
from vicinal._io.formats.base import LINE, FrameReader
from vicinal._schema.missing_values import DEFAULT_MISSING_VALUES

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|(?:string|date|numeric|real|integer)\b)(.*)", re.I
)
# An unquoted field may contain quotes and spaces, though the specification forbids them.
_FIELD = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:[,%]|$))|[^,%]*)\s*(,?)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# Java's SimpleDateFormat to strptime.
_DATE_DIRECTIVES = {
    **{"yyyy": "%Y", "y": "%Y", "yy": "%y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B"},
    **{"d": "%d", "D": "%j", "E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "m": "%M", "s": "%S"},
    **{"S": "%3f", "a": "%p", "Z": "%z", "X": "%#z", "z": "%Z"},
}
# Polars needs a day, and both an hour and a minute.
_DEFAULT_DATE_FIELDS = {"%[dj]": ("%d", 1), "%M": ("%M", 0), "%[HI]": ("%H", 0)}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # "{" for nominal, "string", "date", or a numeric kind
    arguments: list[str]  # the levels, or the date format


def is_arff(text: str) -> bool:
    return re.match(r"(?:\s|%.*)*+@relation", text, re.IGNORECASE) is not None


def read_arff(text: str) -> FrameReader:
    """Read every attribute as its declared type. Only a bare ? is a missing value."""
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    attributes = []
    for number, line in lines:
        if line.lower().startswith("@data"):
            break
        if match := _ATTRIBUTE.match(line):
            arguments = match[3].rpartition("}")[0] if match[2] == "{" else match[3]
            fields = [_strip_quotes(field) for field in _split_fields(arguments)]
            attributes.append(_Attribute(_strip_quotes(match[1]), match[2].lower(), fields))
        elif not line.lower().startswith("@relation"):
            raise ValueError(f"Line {number} is not a numeric, nominal, string or date attribute.")
    defaults = [a.arguments[0] if a.kind == "{" else "0" for a in attributes]
    rows = {number: _parse_row(line, number, defaults) for number, line in lines}
    schema = dict.fromkeys(clean_names([a.name for a in attributes]), pl.String)
    frame, line_numbers = pl.DataFrame([*rows.values()], schema, orient="row"), pl.Series([*rows])
    columns = {}
    for attribute, column in zip(attributes, frame, strict=True):
        columns[column.name] = values = _parse_attribute(column, attribute)
        for row in (values.is_null() & column.is_not_null()).arg_true().head(1):
            raise ValueError(
                f"Line {line_numbers[row]} has {column[row][:40]!r} for the {attribute.kind} "
                f"attribute {column.name!r}. Write ? for a missing value."
            )
    return FrameReader(pl.DataFrame(columns | {LINE: line_numbers}))


def _parse_attribute(text: pl.Series, attribute: _Attribute) -> pl.Series:
    if attribute.kind == "string":
        return text
    if attribute.kind == "{":
        # Levels that could be taken for other types stay declared when the frame goes to `fit`.
        levels = pl.Series(attribute.arguments, dtype=pl.String)
        are_words = (
            levels.str.contains(r"^\p{L}+$").all() and levels.str.to_lowercase().is_unique().all()
        )
        is_reserved = levels.is_in(DEFAULT_MISSING_VALUES) | levels.str.contains("(?i)^true$")
        return text if are_words and not is_reserved.any() else text.cast(pl.Categorical)
    if attribute.kind == "date":
        layout = _translate_date_format(attribute.arguments[0] or "yyyy-MM-dd'T'HH:mm:ss")
        has_time = re.search("%[HI]", layout)
        for pattern, (directive, default) in _DEFAULT_DATE_FIELDS.items():
            if not re.search(pattern, layout):
                text, layout = text + f" {default}", f"{layout} {directive}"
        times = text.str.to_datetime(layout, time_unit="us", strict=False)
        return times if has_time else times.dt.date()
    integers = text.cast(pl.Int64, strict=False)
    is_integer = integers.null_count() == text.null_count()
    return integers if is_integer else text.cast(pl.Float64, strict=False)


def _translate_date_format(java_format: str) -> str:
    def translate_field(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1] or "'"
        if directive := _DATE_DIRECTIVES.get(match[0], _DATE_DIRECTIVES.get(match[2])):
            return directive
        raise ValueError(f"The date format {java_format!r} has the unsupported field {match[0]!r}.")

    return re.sub(r"'([^']*)'|([a-zA-Z])\2*", translate_field, java_format)


def _parse_row(line: str, number: int, defaults: list[str]) -> list[str | None]:
    if not line.startswith("{"):
        fields = _split_fields(line)
        if len(fields) == 1 < len(defaults):  # tabs and spaces are separators too
            fields = re.findall(rf"{_QUOTED}|\S+", fields[0])
        if len(fields) != len(defaults):
            raise ValueError(
                f"Line {number} has {len(fields)} values for {len(defaults)} attributes."
            )
        return [None if field == "?" else _strip_quotes(field) for field in fields]
    row: list[str | None] = list(defaults)
    for field in filter(None, _split_fields(line[1:].rpartition("}")[0])):
        entry = re.fullmatch(r"([0-9]{1,9})\s+(.*)", field)
        if not entry or int(entry[1]) >= len(row):
            raise ValueError(f"Line {number} has {field[:40]!r} for an attribute index and value.")
        row[int(entry[1])] = None if entry[2] == "?" else _strip_quotes(entry[2])
    return row


def _split_fields(line: str) -> list[str]:
    """Split at the commas outside quotes, up to a comment."""
    fields = []
    for match in _FIELD.finditer(line):
        fields.append(match[1].strip())
        if not match[2]:
            break
    return fields


def _strip_quotes(field: str) -> str:
    if len(field) < 2 or field[0] not in "'\"" or field[-1] != field[0]:
        return field
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
