"""Distinct, non-empty column names."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from vicinal._schema.conversion import is_pattern
from vicinal._schema.missing_values import WHITESPACE
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning


def make_positional_names(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def clean_names(header: Sequence[str]) -> list[str]:
    """Return one-line names. An empty name becomes column_3, and a second price, price_2."""
    names = [
        unicodedata.normalize("NFC", " ".join(name.strip(WHITESPACE).splitlines())) or f"column_{i}"
        for i, name in enumerate(header, start=1)
    ]
    names = [f"{name}_" if is_pattern(name) else name for name in names]
    distinct = deduplicate_names(names)
    if renamed := [new for old, new in zip(names, distinct, strict=True) if old != new]:
        emit_warning(f"Some columns share a name, so the later ones are {format_names(renamed)}.")
    return distinct


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Number the repeated names: a, a becomes a, a_2."""
    used, counts, result = set(names), Counter[str](), []
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in used:
            counts[name] += 1
        result.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
        used.add(result[-1])
    return result
