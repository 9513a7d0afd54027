"""Finding columns by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
lazy import difflib

from vicinal._utils.formatting import format_names


def normalize_name(name: str) -> str:
    """Return `name` without case, spaces and punctuation."""
    return re.sub(r"[\s_.()-]", "", unicodedata.normalize("NFKC", name).casefold())


def match_columns(available: Sequence[str], expected: Iterable[str]) -> dict[str, str]:
    """Map each expected name to itself, or else to the only column that normalizes alike."""
    matches = {name: name for name in expected}
    if absent := matches.keys() - set(available):
        unused = [name for name in available if name not in matches]
        candidates = defaultdict(list)
        for name in unused:
            candidates[normalize_name(name)].append(name)
        for name in sorted(absent):
            if len(candidates[normalize_name(name)]) == 1:
                matches[name] = candidates[normalize_name(name)].pop()
        _reject_missing([n for n in matches if n in absent and matches[n] == n], available, unused)
    return matches


def require_columns(available: Sequence[str], expected: Iterable[str]) -> None:
    """Raise ValueError, suggesting the most similar name, unless every expected name is there."""
    present = set(available)
    _reject_missing([name for name in expected if name not in present], available, available)


def _reject_missing(missing: list[str], available: Sequence[str], unused: Sequence[str]) -> None:
    if not missing:
        return
    names = {normalize_name(name): name for name in unused}
    hint = f"The columns are {format_names(available, 20)}."
    for similar in difflib.get_close_matches(normalize_name(str(missing[0])), names, n=1):
        hint = f"Did you mean {names[similar]!r}?"
    subject = "is no column" if len(missing) == 1 else "are no columns"
    raise ValueError(f"There {subject} {format_names(missing)}. {hint}")
