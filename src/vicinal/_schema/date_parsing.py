"""Parsing text as dates: notations, the order of day and month, and time zones."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

import polars as pl

from vicinal._schema.column_type import SAMPLE_SIZE, ColumnType, ParseOptions
from vicinal._schema.number_parsing import convert_to_24_hours
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DATETIME_PATTERN = (
    r"^(?P<day>.*?)(?:(?:[t:]|,?\s+(?:at\s+)?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?:(?P<meridiem>[ap])\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?(?:(?P<zone_hour>[+-]\d\d??):?(?P<zone_minute>\d\d)?)?)?$"
)
_ZONE_OFFSETS = {" est": "-5", " edt": "-4", " cst": "-6", " cdt": "-5", " mst": "-7", " mdt": "-6"}
_ZONE_OFFSETS |= {" pst": "-8", " pdt": "-7", " cet": "+1", " cest": "+2", " bst": "+1"}
# Applied in order, these reduce a date to three fields separated by spaces.
_DAY_REWRITES = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+": "",
    r"(\d)(?:st|nd|rd|th)\b(?: of)?": "${1}",
    rf"^(\d\d?)({_MONTHS})(\d+)$": "${1} ${2} ${3}",
    r"^(\d{4})(\d\d)(\d\d)$": "${1} ${2} ${3}",
    r"^(\d{4})[-/](\d\d)$": "${1} ${2} 1",
    r"^(\d\d?)/(\d{4})$": "${2} ${1} 1",
    r"^([a-z]{3})-(\d\d)$": "1 ${1} ${2}",
    r"^(?:\d\.\d\d?|\d\d\.\d)\.\d\d$": "",  # a version number
    r"[\s,./年月日-]+": " ",
    r"^ | $": "",
    r"^([a-z]+) (\d{4})$": "1 ${1} ${2}",
    rf"^({_MONTHS}) (\d\d?) ": "${2} ${1} ",
    r"\bsept\b": "sep",
    r"^(\d\d? \w+) ([0-4]\d)$": "${1} 20${2}",
    r"^(\d\d? \w+) (\d\d)$": "${1} 19${2}",
}
_BIRTH_PATTERN = r"(?:^|[^a-zA-Z]|(?<=[a-z])(?=[A-Z]))(?i:(?:dob|born)(?![a-z])|(?:dateof)?birth)"


class ParsedDates(NamedTuple):
    values: pl.Series  # null for text that is no date
    column_type: ColumnType  # with the order of day and month
    zone: str | None  # of the text


def parse_iso_dates(text: pl.Series) -> pl.Series | None:
    """Parse `text` if all values have one ISO 8601 layout without a zone; else return None."""
    first = text.head(SAMPLE_SIZE).drop_nulls().head(1).to_list()
    if not (match := first and re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])[\d:.]+)?", first[0])):
        return None
    if match[1]:
        dates = text.str.to_datetime(f"%F{match[1]}%T%.f", time_unit="us", strict=False)
    else:
        dates = text.str.to_date("%F", strict=False)
    return dates if dates.null_count() == text.null_count() else None


def parse_both_orders(text: pl.Series) -> pl.DataFrame:
    """Return the local times "day_first" and "month_first", and the UTC "offset" in minutes."""
    fields = (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_many(_ZONE_OFFSETS)
        .str.replace(r" (\d\d)\.(\d\d)\.(\d\d(?:\.\d+| [ap]m))", " ${1}:${2}:${3}")  # Oracle
        .str.extract_groups(_DATETIME_PATTERN)
        .struct.unnest()
    )
    day = pl.col("day")
    for pattern, replacement in _DAY_REWRITES.items():
        day = day.str.replace_all(pattern, replacement)
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    is_valid = (hour <= 24) & (minute < 60) & (second < 61)
    seconds = pl.when(is_valid).then(convert_to_24_hours(hour) * 3600 + minute * 60 + second)
    time_of_day = pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))

    def parse_order(order: str) -> pl.Expr:
        layouts = {
            r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
            r"^\d{4} [a-z]+ \d\d?$": "%Y %B %d",
            r"^\d\d? [a-z]+ \d{4}$": "%d %B %Y",
            r"^\d\d? \d\d? \d{4}$": f"{order} %Y",
        }
        dates = pl.coalesce(
            pl.when(pl.col("day").str.contains(shape)).then("day").str.to_date(layout, strict=False)
            for shape, layout in layouts.items()
        )
        return dates.cast(pl.Datetime("us")) + time_of_day if fields["hour"].count() else dates

    sign = 1 - 2 * pl.col("zone_hour").str.starts_with("-").fill_null(False).cast(pl.Int8)
    offset = (60 * zone_hour + sign * zone_minute).cast(pl.Int64)
    return fields.with_columns(day).select(
        day_first=parse_order("%d %m"),
        month_first=parse_order("%m %d"),
        offset=pl.when(pl.coalesce("utc", "zone_hour").is_not_null()).then(offset),
    )


def parse_dates(
    text: pl.Series,
    known: ColumnType,
    options: ParseOptions,
    get_table_order: Callable[[], bool | None],
) -> ParsedDates:
    """Parse `text`, and add its order of day and month to the `known` type."""
    if (dates := parse_iso_dates(text)) is not None:
        return ParsedDates(dates, known, None)
    if (dates := _parse_serial_dates(text)).count() == text.count():
        if dates.count():
            message = f"Read the numbers in column {text.name!r} as dates, such as {dates.max()!s}."
            emit_warning(message, key=("serial_dates", text.name))
        return ParsedDates(dates if dates.count() else dates.cast(pl.Date), known, None)
    distinct = text.drop_nulls().unique(maintain_order=True)
    readings = parse_both_orders(distinct).with_columns(text=distinct)
    day_first = options.day_first
    if day_first is None:
        day_first = _find_day_order(text, readings, known.day_first, options, get_table_order)
    dates = readings["day_first" if day_first else "month_first"]
    if re.search(_BIRTH_PATTERN, text.name):
        is_future = (dates.dt.date() > date.today()) & ~distinct.str.contains(r"\d{4}")
        dates = dates.dt.offset_by("-100y").zip_with(is_future.fill_null(False), dates)
    zone = None
    if offsets := readings["offset"].drop_nulls().unique().to_list():
        zone = "mixed" if len(offsets) > 1 else _format_offset(offsets[0])
        minutes = readings["offset"].fill_null(0 if len(offsets) > 1 else offsets[0])
        dates = (dates - (minutes * 60 * 10**6).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")
    values = text.replace_strict(distinct, dates, default=None)
    return ParsedDates(values, replace(known, day_first=day_first), zone)


def convert_time_zone(times: pl.Series, zone: str | None, expected: str | None) -> pl.Series:
    """Convert `times` from `zone` to the zone of the training data. None stands for naive times."""
    if expected is None and zone is None:
        return times
    if expected is None and zone == "UTC":
        return times.dt.replace_time_zone(None)
    if times.count() and (expected is None or (zone is None and expected == "mixed")):
        found, trained = ("no", "several") if zone is None else ("a", "none")
        raise ValueError(
            f"Column {times.name!r} has {found} time zone, but the training data had {trained}. "
            "Write the times as in the training data."
        )
    is_named = expected is not None and expected != "mixed" and expected[0] not in "+-"
    if zone is not None:
        return times.dt.convert_time_zone(expected if expected and is_named else "UTC")
    times = times.cast(pl.Datetime("us"))
    if is_named:
        local = times.dt.replace_time_zone(expected, ambiguous="earliest", non_existent="null")
        for value in times.filter(local.is_null()).drop_nulls().head(1):
            raise ValueError(f"Column {times.name!r} has {value}, which {expected} skips.")
        return local
    if expected and expected != "mixed":
        times -= datetime.strptime(expected, "%z").utcoffset()
    return times.dt.replace_time_zone("UTC")


def _format_offset(minutes: int) -> str:
    hours, remainder = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{remainder:02}" if minutes else "UTC"


def _parse_serial_dates(text: pl.Series) -> pl.Series:
    """Parse a spreadsheet's day numbers, such as 45292.5, and Unix seconds or milliseconds."""
    number = pl.first().cast(pl.Float64, strict=False)
    seconds = pl.coalesce(
        pl.when(number.is_between(1e4, 1e5)).then((number - 25569) * 86400),
        pl.when(number.is_between(1e8, 5e9)).then(number),
        pl.when(number.is_between(1e11, 5e12)).then(number / 1000),
    )
    times = (seconds.round().cast(pl.Int64) * 10**6).cast(pl.Datetime("us"))
    return text.to_frame().select(times.alias(text.name)).to_series()


def _find_day_order(
    text: pl.Series,
    readings: pl.DataFrame,
    known_order: bool | None,
    options: ParseOptions,
    get_table_order: Callable[[], bool | None],
) -> bool | None:
    """Return whether the day comes first: by the column, the training data, or other columns."""
    hint = (
        f"Set the order with {format_option('day_first', True)} or "
        f"{format_option('day_first', False)} when reading the file, or write dates as 2024-12-31."
    )

    def find_example(*predicates: pl.Expr) -> str | None:
        values = readings.filter(*predicates)["text"]
        return options.format_examples(text, values, 1) if len(values) else None

    first, last = readings["text"].str.extract_groups(r"^(\d\d)\D\d\d\D(\d\d)\b").struct.unnest()
    if known_order is None and (last <= "31").all() and 3 * first.n_unique() < last.n_unique():
        raise ValueError(
            f"In column {text.name!r}, {find_example(pl.lit(True))} could have the year first or "
            f"last. Write years in full. If it is last: {hint}"
        )
    by_day, by_month = pl.col("day_first"), pl.col("month_first")
    day_example = find_example(by_day.is_not_null(), by_month.is_null())
    month_example = find_example(by_day.is_null(), by_month.is_not_null())
    if day_example and month_example:
        raise ValueError(
            f"Column {text.name!r} has the day first in {day_example} but the month first in "
            f"{month_example}. {hint}"
        )
    if day_example or month_example:
        return day_example is not None
    if known_order is not None or not (ambiguous := find_example(by_day != by_month)):
        return known_order
    if readings["text"].str.contains(r"^\d+\.\d+\.").all():  # no locale writes month.day.year
        return True
    if (day_first := get_table_order()) is None:
        raise ValueError(
            f"In column {text.name!r}, {ambiguous} could have the day or the month first. {hint}"
        )
    emit_warning(
        f"In column {text.name!r}, {ambiguous} was read {'day' if day_first else 'month'} first, "
        "like the other dates.",
        key=("day_order", text.name),
    )
    return day_first
