"""Which spellings of a category level are the same value."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

import polars as pl

from vicinal._schema.conversion import find_mode
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

# Each also includes those before it. "case" also reads the text "1.0" as "1".
type Normalization = Literal["none", "whitespace", "case"]
NORMALIZATIONS: tuple[Normalization, ...] = ("none", "whitespace", "case")
MISSING_LEVEL = ""

_MIN_VARIANT_FRACTION = 0.1  # of the rows with any spelling of the level
_MIN_VARIANT_COUNT = 3  # or 5% of the column, if that is less


def normalize_label(value: object, normalization: Normalization = "case") -> str:
    """Return the text that all equivalent spellings of `value` share."""
    if isinstance(value, str):
        text = value if normalization == "none" else " ".join(value.split())
        if normalization != "case":
            return text
        text = text.casefold()
        return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text
    if value is None or value != value:
        return MISSING_LEVEL
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).casefold()


def count_values(column: pl.Series) -> dict[object, int]:
    """Return the frequency of each value of `column`, nulls included."""
    return dict(column.alias("value").value_counts().iter_rows())


def select_declared_normalization(levels: Iterable[object]) -> Normalization:
    """Return the most lenient normalization under which `levels` stay distinct."""
    unique = {normalize_label(level, "none") for level in levels}
    return next(
        normalization
        for normalization in reversed(NORMALIZATIONS)
        if len({normalize_label(level, normalization) for level in unique}) == len(unique)
    )


def infer_normalization(counts: Mapping[object, int]) -> Normalization:
    """Return "case" if the spellings with these frequencies are plain variants, else "whitespace".

    Case has meaning where a code such as "AA" is common in several casings, unless an ordinary
    word such as "yes" is too, which shows that the column was typed inconsistently.
    """
    min_count = min(_MIN_VARIANT_COUNT, 0.05 * sum(counts.values()))
    variants: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for value, count in counts.items():
        variants[normalize_label(value)][normalize_label(value, "whitespace")] += count
    has_code = has_word = False
    for spellings in (spellings for spellings in variants.values() if len(spellings) > 1):
        if len({spelling.casefold() for spelling in spellings}) > 1:  # "345.0" beside "345"
            return "whitespace"
        threshold = max(min_count, _MIN_VARIANT_FRACTION * spellings.total())
        common = [spelling for spelling, count in spellings.items() if count >= threshold]
        if len(common) > 1:
            is_word = all(map(_is_ordinary_word, common))
            has_word, has_code = has_word or is_word, has_code or not is_word
    return "whitespace" if has_code and not has_word else "case"


def _is_ordinary_word(text: str) -> bool:
    casings: list[Callable[[str], str]] = [str.lower, str.upper, str.title, str.capitalize]
    letters = set(filter(str.isalpha, text.casefold()))
    is_long = len(letters) >= 3 or text.casefold() == "no"
    return is_long and any(text == casing(text) for casing in casings)


def find_merged_spellings(
    values: Iterable[object], normalization: Normalization
) -> list[list[str]]:
    """Return the groups of distinct strings in `values` that `normalization` merges, sorted."""
    groups = defaultdict(list)
    for value in values:
        if isinstance(value, str):
            groups[normalize_label(value, normalization)].append(value)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def merge_label_variants(labels: pl.Series) -> pl.Series:
    """Replace plain variants in a column of untyped text by their most frequent spelling."""
    if labels.dtype != pl.String:
        return labels
    normalization = infer_normalization(count_values(labels))
    most_frequent: dict[str, str] = {}
    replacements = {}
    for label in find_mode(labels):
        spelling = most_frequent.setdefault(normalize_label(label, normalization), label)
        if spelling != label:
            replacements[label] = spelling
    if not replacements:
        return labels
    emit_warning(
        f"In column {labels.name!r}, read {format_names(replacements)} as "
        f"{format_names(replacements.values())}: they differ only in case or spacing."
    )
    return labels.replace(replacements)
