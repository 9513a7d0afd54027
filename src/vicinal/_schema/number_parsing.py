"""Parsing text as numbers: decimal marks, currencies, percentages, units and durations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from vicinal._schema.column_type import UNKNOWN_UNIT, ColumnType, ParseOptions, sample_values
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

# A censored value, such as ">80", "80+", "over 80" or "<LOD".
BOUND_PATTERN = (
    r"(?i)^(?:[<>≤≥].*|\d[\d.,]* ?(?:\+|(?:or|and) \w+)|bdl"
    r"|(?:over|under|above|below|(?:more|less|greater) than|at (?:least|most)|up to) .+)$"
)
# Digits that a number would not preserve: leading zeros, a phone number, or beyond int64.
CODE_PATTERN = r"^(?:0\d[\d.]*|\+\d{7,}|9\d{18}|\d{20,})$"
# Up to this many distinct values, a column with both 1.1 and 1.10 holds codes.
MAX_CODE_LEVELS = 30
SECONDS_PER_UNIT = {
    **dict.fromkeys(["seconds", "sec", "s"], 1),
    **dict.fromkeys(["minutes", "min"], 60),
    **dict.fromkeys(["hours", "h", "h:mm", "m:ss"], 3600),
    "days": 86_400,
}
# 1.234 is over a thousand in much of the world.
_GROUPED_PATTERN = r"^-?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)$"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|SEK|NOK|DKK|PLN|kr|zł"
_CURRENCY_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_MULTIPLIERS = {"k": "e3", "m": "e6", "mn": "e6", "b": "e9", "bn": "e9"}
_NUMBER_PATTERN = (
    rf"^(?:[<>≤≥]=? ?)?(?P<sign>[+-]?) ?(?:(?P<prefix>{_CURRENCY}) ?)?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,'’ ]*[0-9.,])?)(?P<exponent>[eE][+-]?[0-9]+)? ?"
    rf"(?:(?P<multiplier>[kKmMB]|[bm]n)? ?(?P<suffix>{_CURRENCY}|%)?"
    r"|(?P<word>[\p{L}°][\p{L}/]{0,7}[23]?))(?P<late_sign>[+-]?)$"
)
_DURATION_PATTERN = (
    r"^(?:(?P<days>-?[0-9]+) days?,? \+?)?(?P<hour>[0-9]{1,4}):(?P<minute>[0-5][0-9](?:\.[0-9]+)?)"
    r"(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?\s*(?:(?P<meridiem>[ap])\.?m\.?)?$"
)
_FACE_VALUE = pl.coalesce(".", ",").cast(pl.Float64).abs()  # of a row of `split_numbers`


class UnitError(ValueError):
    """The values of a column are not in one unit."""


def find_plain_dtypes(
    samples: Mapping[str, Sequence[str]], is_strict: bool = False
) -> dict[str, type[pl.DataType]]:
    """Return the dtype of each column whose sample is mostly numbers as programs write them.

    Columns with codes or a doubtful decimal mark are left out; if `is_strict`, so are those with
    any other text, and floats with so few distinct values that 1.10 may be a code.
    """
    # One query over the stacked columns avoids Polars' fixed cost for each column.
    cells = pl.DataFrame({"text": chain.from_iterable(samples.values())}, {"text": pl.String})
    indices = np.repeat(np.arange(len(samples)), list(map(len, samples.values())))
    text, number = pl.col("text"), pl.col("number")
    cells = cells.with_columns(
        index=indices,
        number=text.cast(pl.Float64, strict=False),
        integer=text.cast(pl.Int64, strict=False),
        is_grouped=text.str.contains(_GROUPED_PATTERN),
        is_code=text.str.contains(CODE_PATTERN),
    )
    number_count = number.is_finite().sum()
    is_integer = pl.col("integer").count() == number_count
    is_doubtful = ~is_integer & (pl.col("is_grouped").sum() == number_count)
    is_plain = (2 * number_count > pl.len()) & ~is_doubtful & ~pl.col("is_code").any()
    if is_strict:
        has_many = (number.n_unique() > MAX_CODE_LEVELS) & (number.n_unique() == text.n_unique())
        is_plain &= (number_count == pl.len()) & (is_integer | has_many)
    flags = cells.filter(text != "").group_by("index").agg(plain=is_plain, integer=is_integer)
    names, rows = list(samples), flags.filter("plain").iter_rows()
    return {names[index]: pl.Int64 if integer else pl.Float64 for index, _, integer in rows}


def cast_plain_numbers(columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """Cast, in parallel, the text columns that hold plain numbers. Other text becomes null."""
    plain = find_plain_dtypes({c.name: sample_values(c).to_list() for c in columns})
    texts = pl.DataFrame({column.name: column for column in columns if column.name in plain})
    # A code starts with "+" or "00" to "09", and comparing is faster than a regex.
    text = pl.all()
    is_candidate = text.is_between(pl.lit("00"), pl.lit("0:")) | (text < ",")
    codes = texts.select(text.filter(is_candidate).str.contains(CODE_PATTERN).any())
    casts = texts.cast(pl.Schema(plain), strict=False)
    return {c.name: c for c, code in zip(casts, codes, strict=True) if not code[0] and is_exact(c)}


def is_exact(column: pl.Series) -> bool:
    """Return False if floats may include NaN, infinity or integers that float64 has rounded."""
    return not column.dtype.is_float() or abs(float(column.sum())) < 2**53


def check_percent_scale(numbers: pl.Series, trained: ColumnType) -> None:
    """Raise UnitError if `numbers` look like percentages, where training had "7.5%" for 0.075."""
    if trained.unit == "%" and trained.magnitude is not None and numbers.count():
        median = np.median(np.abs(numbers.drop_nulls().cast(pl.Float64).to_numpy()))
        if median > max(1, 10 * trained.magnitude):
            raise UnitError(
                f"Column {numbers.name!r} has values such as {median:g}, but the training data had "
                f"percentages. Write {median:g}% or {median / 100:g}."
            )


def split_numbers(text: pl.Series) -> pl.DataFrame:
    """Split each value into the groups of `_NUMBER_PATTERN`, and its digits under either mark.

    The columns "." and "," hold literals such as "-1200.50", or null if the mark does not fit.
    """
    groups = (
        pl.first()
        .str.normalize("NFKC")
        .str.replace("^[−–]", "-")
        .str.replace(" {2,}", " ")
        .str.replace(rf"^(?:({_CURRENCY}) ?-|- ?({_CURRENCY}))$", "${1}${2}0")  # accounting zero
        .str.replace(rf"^((?:{_CURRENCY}) ?)?\((.*)\)$", "-${1}${2}")
        .str.extract_groups(_NUMBER_PATTERN)
    )
    is_negative = pl.concat_str("sign", "inner_sign", "late_sign").str.contains("-", literal=True)
    sign = pl.when(is_negative).then(pl.lit("-")).otherwise(pl.lit(""))
    digits, literals = pl.col("digits"), {}
    for decimal, group in ((".", "[, '’]"), (",", "[. '’]")):
        integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
        is_valid = digits.str.contains(rf"^(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)$")
        literal = digits.str.replace_all(group, "").str.replace(",", ".", literal=True)
        literals[decimal] = pl.when(is_valid).then(sign + literal)
    return text.to_frame("text").select(groups.struct.unnest()).with_columns(**literals)


def find_decimal_mark(parts: pl.DataFrame) -> str | None:
    """Return the mark under which more of the `split_numbers` values are valid."""
    difference = parts["."].count() - parts[","].count()
    return None if difference == 0 else "." if difference > 0 else ","


def parse_numbers(
    text: pl.Series,
    known: ColumnType,
    options: ParseOptions,
    get_table_decimal: Callable[[], str | None],
) -> tuple[pl.Series, ColumnType]:
    """Parse `text`, with null for what is no number, and add its notation to the `known` type."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    if 2 * distinct.str.contains(":", literal=True).sum() > len(distinct):
        return _parse_duration_column(text, known)
    parts = split_numbers(distinct).with_columns(text=distinct)
    parts = parts.filter(pl.coalesce(".", ",").is_not_null())
    parts, unit = _resolve_units(text, parts, known, options)
    decimal = options.decimal or find_decimal_mark(parts)
    if decimal is None and len(ambiguous := parts.filter(pl.col(".") != pl.col(","))):
        decimal = get_table_decimal() or known.decimal or _choose_decimal_mark(parts, options)
        if decimal == "," or ambiguous["digits"].str.contains(",").any():
            emit_warning(
                f"In column {text.name!r}, {options.format_examples(text, ambiguous['text'], 1)} "
                f"was read as {ambiguous[decimal][0]}. If that is wrong, set the decimal mark with "
                f"{format_option('decimal')}.",
                key=("decimal_mark", text.name),
            )
    literal = pl.coalesce([",", "."] if decimal == "," else [".", ","])
    literals = parts.select(literal + pl.col("exponent").fill_null("")).to_series()
    numbers = literals.cast(pl.Int64, strict=False)
    if numbers.has_nulls():
        numbers = literals.cast(pl.Float64, strict=False)
        numbers = numbers.set(numbers.is_infinite(), None)
    values = text.replace_strict(parts["text"], numbers, default=None, return_dtype=numbers.dtype)
    return values, replace(known, decimal=decimal or known.decimal, unit=unit)


def convert_seconds(seconds: pl.Series, unit: str | None) -> pl.Series:
    """Convert durations to the `unit` of the training data."""
    if unit != UNKNOWN_UNIT and unit not in SECONDS_PER_UNIT:
        raise UnitError(
            f"Column {seconds.name!r} holds durations, but the training data had no unit of time. "
            "Convert the durations to numbers in the unit of the training data."
        )
    return seconds / SECONDS_PER_UNIT.get(unit, 1)


def convert_to_24_hours(hour: pl.Expr) -> pl.Expr:
    """Apply the column "meridiem", which holds "a", "p" or null, to `hour`."""
    return (hour % 12 + 12 * (pl.col("meridiem") == "p").cast(pl.Int8)).fill_null(hour)


def parse_hours(text: pl.Series, layout: str = "h:mm") -> pl.Series:
    """Parse "18:30", "6:30 pm" and "1 days 06:00:00" as hours. `layout` applies to two fields."""
    fields = text.str.to_lowercase().str.extract_groups(_DURATION_PATTERN).struct.unnest()
    days, hour, minute, second = (pl.nth(index).cast(pl.Float64) for index in range(4))
    hours = convert_to_24_hours(hour) + minute / 60 + second.fill_null(0) / 3600
    if layout == "m:ss":
        hours = pl.when(second.is_null()).then(hours / 60).otherwise(hours)
    return fields.select((24 * days.fill_null(0) + hours).alias(text.name)).to_series()


def _parse_duration_column(text: pl.Series, known: ColumnType) -> tuple[pl.Series, ColumnType]:
    # Beside 1:02:03, 59:30 is minutes and seconds.
    has_minutes = all(text.str.contains(p).any() for p in (r"^(?:2[5-9]|[3-5]\d):[^:]*$", ":.*:"))
    layout = known.unit if known.unit in ("h:mm", "m:ss") else "m:ss" if has_minutes else "h:mm"
    values = parse_hours(text, layout)
    if known.unit in (None, UNKNOWN_UNIT):
        known = replace(known, unit=layout)
        if (row := values.is_not_null().arg_max()) is not None and values[row] is not None:
            emit_warning(
                f"In column {text.name!r}, {text[row]!r} was read as {values[row]:.4g} hours.",
                key=("hours", text.name),
            )
    elif SECONDS_PER_UNIT.get(known.unit) != 3600:
        values = convert_seconds(values * 3600, known.unit)
    return values.fill_null(text.cast(pl.Float64, strict=False)), known


def _choose_decimal_mark(parts: pl.DataFrame, options: ParseOptions) -> str:
    """Return the mark for a column such as 1.200, 850, in which either mark fits every value."""
    if options.separator == ";":
        return ","
    # A program that pads 1.2 to 1.200 would pad 850 too, but a comma file has decimal points.
    is_grouped = all(parts["digits"].str.contains(p).any() for p in (r"\.\d\d0", r"^[1-9]\d\d$"))
    has_currency = parts["prefix"].count() or parts["suffix"].count()
    return "," if is_grouped and (has_currency or options.separator not in (",", "")) else "."


def _resolve_units(
    text: pl.Series, parts: pl.DataFrame, known: ColumnType, options: ParseOptions
) -> tuple[pl.DataFrame, str | None]:
    """Return the values that are in the column's unit, with their exponents, and that unit."""
    symbol = pl.coalesce("prefix", "suffix").replace(_CURRENCY_SYMBOLS)
    multiplier = pl.col("multiplier").str.to_lowercase()
    # Without a currency, 300K may be a temperature and 5m a length.
    has_both = {"k", "m"} <= set(parts["multiplier"].drop_nulls().str.to_lowercase())
    is_scaled = symbol.is_not_null() | pl.lit(has_both or known.unit == "K/M")
    parts = parts.with_columns(
        exponent=pl.coalesce("exponent", pl.when(is_scaled).then(multiplier.replace(_MULTIPLIERS))),
        unit=pl.coalesce(symbol, "word", pl.when(~is_scaled).then("multiplier")),
        has_symbol=symbol.is_not_null(),
    )
    symbols = parts.filter("has_symbol")["unit"]
    is_trained, unit = known.magnitude is not None, known.unit
    if unit in (None, UNKNOWN_UNIT):
        units = parts["unit"].drop_nulls()
        has_unit = 2 * len(units) > len(parts) and not is_trained
        unit = symbols[0] if len(symbols) else units[0] if has_unit else "K/M" if has_both else None
    foreign = parts.filter(pl.col("unit").ne_missing(unit) & pl.col("unit").is_not_null())
    if unit == "%":  # among fractions and percentages, a bare 7 may be either
        foreign = foreign.vstack(parts.filter(pl.col("unit").is_null(), _FACE_VALUE > 1))
    # A rare "1O" among plain numbers is a typing error, not a unit.
    if len(foreign) and (unit is not None or 2 * len(foreign) > len(parts) > 1):
        expected = "the training data had no unit" if unit is None else f"its unit is {unit!r}"
        example = options.format_examples(text, foreign["text"], 1)
        raise UnitError(f"Column {text.name!r} has {example}, but {expected}. Use one unit.")
    parts = parts.join(foreign, on="text", how="anti", maintain_order="left")
    if unit == "%" and (known.unit == "%" or _has_fraction_scale(text, parts, known, options)):
        parts = parts.with_columns(exponent=pl.when(unit="%").then(pl.lit("e-2")))
    return parts, known.unit if is_trained else unit


def _has_fraction_scale(
    text: pl.Series, parts: pl.DataFrame, known: ColumnType, options: ParseOptions
) -> bool:
    """Return whether 80% is 0.8 rather than 80, where the training data had no percent sign."""
    if known.magnitude is None or known.magnitude > 10:
        return known.magnitude is None
    percentages = parts.filter(pl.col("unit") == "%", _FACE_VALUE > 0)
    ambiguous = percentages.filter((_FACE_VALUE < 1) | pl.lit(known.magnitude > 1))
    if len(ambiguous):
        raise UnitError(
            f"Column {text.name!r} has {options.format_examples(text, ambiguous['text'], 1)}, but "
            f"the training data had no percent sign and values up to about {known.magnitude:.3g}. "
            "Remove the sign, and write the value on the scale of the training data."
        )
    return True
