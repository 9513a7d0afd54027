"""Deciding what a column of untyped text holds, and parsing it with a report of every loss."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from vicinal._schema import date_parsing, number_parsing
from vicinal._schema.column_type import SAMPLE_SIZE, ColumnType, Kind, ParseOptions, sample_values
from vicinal._schema.missing_values import (
    DEFAULT_MISSING_VALUES,
    PLACEHOLDER_PATTERN,
    exclude_levels,
    is_na_a_code,
    normalize_text,
)
from vicinal._schema.number_parsing import BOUND_PATTERN, CODE_PATTERN, MAX_CODE_LEVELS
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Parsed = tuple[pl.Series, ColumnType]

# Up to this many distinct values, numbers with a word among them are a category: 0, 1, 2, 3+.
_MAX_CATEGORY_LEVELS = 10
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_VECTOR_PATTERN = r"^\[(?:\s*-?[0-9.]+(?:[eE][+-]?[0-9]+)?[\s,]){2,}\s*[0-9.eE+-]+\s*\]$"


class TextParser:
    """Parses the text columns of one table, which are evidence for each other's notation."""

    def __init__(self, columns: Sequence[pl.Series], options: ParseOptions, target: str | None):
        self.options = options
        self._texts = [column for column in columns if column.dtype == pl.String]
        self._target = target
        self._missing_markers: set[str] = set()
        self._missing_counts = Counter[str]()

    def infer_column(self, text: pl.Series, is_category: bool = False) -> Parsed:
        """Infer the kind of `text`. It stays text unless parsing loses no information."""
        fallback = ColumnType("text", missing_values=self.options.missing_values)
        parsed = self._parse_plain(text, replace(fallback, kind="number"))
        if parsed and not (is_category and parsed[0].dtype.is_float()):
            is_lossless = self._is_injective(text, parsed[0])
            return parsed if is_lossless else self.parse_column(text, fallback)
        if not is_category and (dates := date_parsing.parse_iso_dates(text)) is not None:
            return dates, replace(fallback, kind="date")
        if fallback.missing_values is None and is_na_a_code(self._get_distinct(text)):
            fallback = replace(fallback, missing_values=exclude_levels(pl.Series(["NA"])))
            emit_warning(
                f"In column {text.name!r}, 'NA' stands among codes and was read as one. If it is a "
                f"missing value, list it in {format_option('missing_values')}."
            )
        distinct, text = self._get_distinct(text), self._clean_text(text, fallback)
        if not distinct.str.contains(r"(?i)\d|true|false").any():
            return text, fallback
        sample = sample_values(text)
        if _is_boolean(sample) and _is_boolean(text):
            return self.parse_column(text, replace(fallback, kind="boolean"))
        sample = sample.filter(~sample.str.contains(PLACEHOLDER_PATTERN))
        if not _is_majority(sample.str.contains(r"\d")):
            return text, fallback
        is_numeric = _is_majority(sample.str.contains(r"^\+?[0-9]+(?:\.[0-9]*)?$"))
        if is_numeric and text.str.contains(CODE_PATTERN).any():
            widths = text.str.len_chars().drop_nulls().unique()
            is_padded = len(widths) == 1 and sample.str.contains("^[0-9]+$").all()
            return text, replace(fallback, code_width=widths[0] if is_padded else None)
        kind = None if is_category else _find_candidate_kind(sample)
        return (kind and self._try_parse(text, replace(fallback, kind=kind))) or (text, fallback)

    def parse_column(
        self, text: pl.Series, expected: ColumnType, is_trained: bool = False
    ) -> Parsed:
        """Parse `text` as the `expected` type. A value that does not fit becomes missing."""
        if expected.kind == "number" and (parsed := self._parse_plain(text, expected)):
            return parsed
        text = self._clean_text(text, expected)
        if expected.kind != "text":
            return self._report_losses(text, *self._parse_values(text, expected, is_trained))
        if expected.code_width:  # spreadsheets drop the zeros, and pandas appends ".0"
            codes = text.str.extract(r"^([0-9]+)(?:\.0)?$")
            text = codes.str.zfill(expected.code_width).fill_null(text)
        return text, expected

    def mask_codes(self, column: pl.Series, markers: Sequence[str]) -> pl.Series:
        """Replace with null the numbers or levels that the caller declared missing."""
        codes = pl.Series(markers, dtype=pl.String)
        if column.dtype.is_numeric():
            numbers = codes.cast(column.dtype, strict=False).drop_nulls()
            return self._mask_values(column, column.is_in(numbers.implode()))
        if isinstance(column.dtype, pl.Categorical | pl.Enum):
            return self._mask_values(column, column.cast(pl.String).is_in(markers))
        return column

    def report_missing_values(self) -> None:
        if self._missing_counts:
            emit_warning(
                f"Read {format_names(sorted(self._missing_markers))} as missing: "
                f"{format_count(self._missing_counts.total(), 'value')} in "
                f"{format_names(self._missing_counts, 5)}.",
                key=("missing_values", *sorted(self._missing_markers)),
            )

    @cached_property
    def _plain_numbers(self) -> dict[str, pl.Series]:
        return number_parsing.cast_plain_numbers(self._texts)

    @cached_property
    def _distinct_values(self) -> dict[str, pl.Series]:
        """The distinct values of the long columns that are not numbers, found in parallel."""
        texts = {c.name: c for c in self._texts if len(c) > 10_000}
        texts = {name: c for name, c in texts.items() if name not in self._plain_numbers}
        values = pl.all()
        if self.options.is_trimmed:  # then a sample and the markers are all that matters
            markers = self._get_markers(ColumnType("text"))
            sample = values.gather(pl.int_range(0, pl.len(), 101))
            values = sample.append(values.filter(values.is_in(markers)))
        return {c.name: c[0] for c in pl.DataFrame(texts).select(values.unique().implode())}

    @cached_property
    def _samples(self) -> pl.Series:
        samples = [pl.Series(dtype=pl.String), *map(sample_values, self._texts)]
        return normalize_text(pl.concat(samples).unique())

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the table as a whole shows."""
        return number_parsing.find_decimal_mark(number_parsing.split_numbers(self._samples))

    @cached_property
    def _day_first(self) -> bool | None:
        counts = date_parsing.parse_both_orders(self._samples).count()
        difference = counts["day_first"].item() - counts["month_first"].item()
        return difference > 0 if difference else None

    def _get_distinct(self, text: pl.Series) -> pl.Series:
        distinct = self._distinct_values.get(text.name)
        return (text.unique() if distinct is None else distinct).drop_nulls()

    def _get_markers(self, expected: ColumnType) -> list[str]:
        for markers in (self.options.missing_values, expected.missing_values):
            if markers is not None:
                return ["", *markers]
        return ["", *DEFAULT_MISSING_VALUES]

    def _mask_values(self, column: pl.Series, is_missing: pl.Series) -> pl.Series:
        markers = column.filter(is_missing).cast(pl.String)
        if len(words := markers.filter(markers != "")):
            self._missing_markers.update(words.unique())
            self._missing_counts[column.name] += len(words)
        return column.set(is_missing.fill_null(False), None) if len(markers) else column

    def _clean_text(self, text: pl.Series, expected: ColumnType) -> pl.Series:
        """Strip whitespace, and replace the missing-value markers with null."""
        distinct = self._get_distinct(text)
        if not (expected.is_verbatim or self.options.is_trimmed):
            irregular = distinct.filter(distinct.str.contains(r"^[^!-~]|[^!-~]$|[^ -~]"))
            if not (normalized := normalize_text(irregular)).equals(irregular):
                text, distinct = text.replace(irregular, normalized), distinct.append(normalized)
        markers = distinct.filter(distinct.is_in(self._get_markers(expected))).to_list()
        return self._mask_values(text, text.is_in(markers)) if markers else text

    def _parse_plain(
        self, text: pl.Series, expected: ColumnType, numbers: pl.Series | None = None
    ) -> Parsed | None:
        """Return the column if it holds nothing but plain numbers and missing-value markers."""
        numbers = self._plain_numbers.get(text.name) if numbers is None else numbers
        if numbers is None or (numbers.dtype.is_float() and self.options.decimal == ","):
            return None
        if numbers.null_count() > text.null_count():
            unparsed = text.filter(numbers.is_null())
            is_marker = unparsed.is_in(self._get_markers(expected))
            if not is_marker.all():
                return None
            self._mask_values(unparsed, is_marker)
        if markers := self.options.missing_values or expected.missing_values:
            numbers = self.mask_codes(numbers, markers)
        number_parsing.check_percent_scale(numbers, expected)
        return numbers, replace(expected, decimal=".") if numbers.dtype.is_float() else expected

    def _parse_values(
        self, text: pl.Series, expected: ColumnType, is_trained: bool = False
    ) -> Parsed:
        """Parse cleaned text, with null for each value that is not of the expected kind."""
        if expected.kind == "vector":
            fields = text.str.extract(r"^\[(.*)\]$").str.extract_all(r"[^\s,]+")
            return fields.cast(pl.List(pl.Float64), strict=False), expected
        if expected.kind == "date":
            dates, found, zone = date_parsing.parse_dates(
                text, expected, self.options, lambda: self._day_first
            )
            if is_trained:
                return date_parsing.convert_time_zone(dates, zone, expected.time_zone), found
            return dates, replace(found, time_zone=zone)
        if expected.kind == "boolean" or _is_boolean(text):
            values = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
            return values.cast(pl.Boolean if expected.kind == "boolean" else pl.Int64), expected
        numbers = number_parsing.cast_plain_numbers([text]).get(text.name)
        if numbers is not None and (parsed := self._parse_plain(text, expected, numbers)):
            return parsed
        numbers, found = number_parsing.parse_numbers(
            text, expected, self.options, lambda: self.decimal
        )
        return self.mask_codes(numbers, found.missing_values or ()), found

    def _try_parse(self, text: pl.Series, expected: ColumnType) -> Parsed | None:
        """Parse cleaned text as the expected kind, or return None if that would lose too much."""
        try:
            values, found = self._parse_values(text, expected)
        except number_parsing.UnitError as error:
            emit_warning(f"{error} The column was kept as text.")
            return None
        unparsed = text.filter(values.is_null()).drop_nulls()
        if expected.missing_values is None:
            unparsed = unparsed.filter(~unparsed.str.contains(PLACEHOLDER_PATTERN))
        else:  # a code in another notation, such as -999.0
            unparsed = unparsed.filter(unparsed.cast(pl.Float64, strict=False).is_null())
        bounds = text.filter(text.str.contains(BOUND_PATTERN))
        count, has_many = values.count(), values.drop_nulls().n_unique() > _MAX_CATEGORY_LEVELS
        is_few_words = unparsed.n_unique() <= 3 and len(unparsed) < count
        if len(bounds) and not (has_many and self.options.read_bounds):
            return None
        if unparsed.is_empty() or (has_many and (is_few_words or len(unparsed) <= 0.05 * count)):
            is_lossless = self._is_injective(text, values)
            return self._report_losses(text, values, found) if is_lossless else None
        if 4 * len(unparsed) <= count:
            emit_warning(
                f"Column {text.name!r} is mostly {found.kind}s but was kept as text, because of "
                f"{self.options.format_examples(text, unparsed)}. If those are missing values, "
                f"list them in {format_option('missing_values')}."
            )
        return None

    def _is_injective(self, text: pl.Series, values: pl.Series) -> bool:
        """Return False if `values` merge codes such as 1.1 and 1.10. Report any such merge."""
        if not values.dtype.is_float():
            return True
        has_many = text.head(SAMPLE_SIZE).n_unique() > MAX_CODE_LEVELS
        if has_many:
            text, values = text.head(10 * SAMPLE_SIZE), values.head(10 * SAMPLE_SIZE)
        if values.n_unique() == text.n_unique():
            return True
        rows = text.arg_unique()
        spelling = pl.col("text").str.extract(r"^[+-]?0?(\d*[.,]\d*[1-9]\d*|\d{16,})$")
        pairs = pl.DataFrame({"text": text, "value": values})[rows].with_columns(spelling=spelling)
        pairs = pairs.drop_nulls().unique(["value", "spelling"], maintain_order=True)
        merged = pairs.filter(pl.col("value").is_duplicated()).sort("value")["text"]
        is_numeric = has_many or len(rows) > MAX_CODE_LEVELS
        if len(merged):
            outcome = "were read as one number" if is_numeric else "differ, so it was kept as text"
            other_role = {text.name: "category" if is_numeric else "number"}
            emit_warning(
                f"In column {text.name!r}, {merged[0]!r} and {merged[1]!r} {outcome}. "
                f"If that is wrong, set {format_option('roles', other_role)}."
            )
        return is_numeric or merged.is_empty()

    def _report_losses(self, text: pl.Series, values: pl.Series, found: ColumnType) -> Parsed:
        is_bound = text.str.contains(BOUND_PATTERN)
        if text.name == self._target and is_bound.any():
            examples = self.options.format_examples(text, text.filter(is_bound))
            raise ValueError(
                f"The target {text.name!r} has censored values: {examples}. Replace them with "
                f"numbers, or list them in {format_option('missing_values')} to omit the rows."
            )
        if len(bounds := text.filter(values.is_not_null() & is_bound)):
            examples = self.options.format_examples(text, bounds)
            message = f"In column {text.name!r}, read censored values as their bounds: {examples}."
            emit_warning(message, key=("bounds", text.name))
        if values.null_count() > text.null_count():
            text = self._mask_values(
                text, values.is_null() & text.str.contains(PLACEHOLDER_PATTERN)
            )
            if len(unparsed := text.filter(values.is_null()).drop_nulls()):
                emit_warning(
                    f"Column {text.name!r} holds {found.kind}s, so "
                    f"{format_count(len(unparsed), 'value')} became missing: "
                    f"{self.options.format_examples(text, unparsed)}.",
                    key=("unparsed", text.name),
                )
        return values, found


def is_measurement(text: pl.Series) -> bool:
    """Return whether `text` has many numbers or dates, and no codes of one width such as 10115."""
    sample = sample_values(text).str.strip_chars()
    is_code = sample.str.contains(r"^\d{4,}$").all() and sample.str.len_bytes().n_unique() == 1
    has_many = sample.n_unique() > _MAX_CATEGORY_LEVELS
    return has_many and not is_code and _find_parsable_kind(sample) is not None


def report_parsable_text(text: pl.Series, is_target: bool = False) -> None:
    """Warn if a column that a file declares as text looks like numbers or dates."""
    sample = sample_values(text)
    if kind := _find_parsable_kind(sample):
        option = ("task", "regression") if is_target else ("roles", {text.name: kind})
        emit_warning(
            f"The file declares {text.name!r} as text, so values such as {sample[0][:40]!r} were "
            f"not read as {kind}s. To parse them, set {format_option(*option)}."
        )


def _find_parsable_kind(sample: pl.Series) -> Kind | None:
    has_numbers = sample.str.contains(r"\d").any() and not sample.str.contains(CODE_PATTERN).any()
    return _find_candidate_kind(sample.alias("text")) if has_numbers else None


def _is_majority(flags: pl.Series) -> bool:
    return 2 * flags.sum() > len(flags)


def _is_boolean(text: pl.Series) -> bool:
    return text.count() > 0 and text.str.contains("(?i)^(?:true|false)$").all()


def _find_candidate_kind(sample: pl.Series) -> Kind | None:
    """Return the kind that most values of `sample` have, if it is not text."""
    if sample.str.contains(_VECTOR_PATTERN).all():
        return "vector"
    has_many = sample.n_unique() > _MAX_CATEGORY_LEVELS
    parts = number_parsing.split_numbers(sample)
    is_number = parts["."].is_not_null() | parts[","].is_not_null()
    # "12 kg" is a number if many values have a unit, but "3B" and "12A" are codes.
    words = parts.filter(pl.col("prefix").is_null(), pl.col("suffix").is_null()).select(
        pl.coalesce("word", "multiplier").str.replace("^[kKM]$", "K")
    )
    has_unit = has_many and words.to_series().drop_nulls().n_unique() == 1
    if _is_majority(is_number) and (has_unit or 2 * words.count().item() < len(sample)):
        return "number"
    if _is_majority(number_parsing.parse_hours(sample).is_not_null()):
        return "number" if has_many or sample.str.contains("day").any() else None
    if _is_majority(sample.str.contains(r"\d.*[\s./年-].*\d|[a-zA-Z].*\d{4}|^\w{3}-\d\d$")):
        dates = date_parsing.parse_both_orders(sample)
        if _is_majority(dates["day_first"].is_not_null() | dates["month_first"].is_not_null()):
            return "date"
    return None
