"""Text that stands for a missing value."""

import polars as pl

DEFAULT_MISSING_VALUES = (
    *("?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "#N/A", r"\N"),
)
# "None" and "-" are levels of many categories, so they are missing only among numbers and dates.
PLACEHOLDER_PATTERN = (
    r"(?i)^(?:[-–—.?]+|n[./]?a\.?|nan|-?inf|null|none|nil|missing|unknown|#[a-z/0_]+[!?]?)$"
)
WHITESPACE = " \t\r\n\x00\u00a0\u2009\u202f\u200b\u3000\ufeff"


def normalize_text(text: pl.Series) -> pl.Series:
    """Strip surrounding whitespace and compose accents (NFC)."""
    return text.str.strip_chars(WHITESPACE).str.replace_all("\u00a0", " ").str.normalize("NFC")


def exclude_levels(levels: pl.Series) -> tuple[str, ...]:
    """Return the default missing values that are not among the declared `levels`."""
    present = set(levels.filter(levels.is_in(DEFAULT_MISSING_VALUES)).unique())
    return tuple(marker for marker in DEFAULT_MISSING_VALUES if marker not in present)


def is_na_a_code(distinct: pl.Series) -> bool:
    """Return whether "NA" stands among codes of its own shape, such as "EU" and "AS"."""
    if "NA" not in distinct:
        return False
    others = distinct.filter(~distinct.is_in(["", "NO", *DEFAULT_MISSING_VALUES]))
    code_count = others.str.contains("^(?:[A-Z]{2}|EMEA|APAC|LATAM)$").sum()
    return bool(others.len() and 2 * code_count >= others.len())
