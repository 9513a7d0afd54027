"""Lookup of an item by a typed title, tolerant of case, punctuation, articles and typos."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vicinal._utils.warnings import emit_warning

MAX_TITLE_LENGTH = 300
MAX_LISTED_TITLES = 8
MIN_TYPO_SIMILARITY, MIN_HINT_SIMILARITY = 0.88, 0.7

_ARTICLES = "the|a|an|le|la|les|l|el|los|las|il|der|die|das"
_NUMBER_WORDS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen",
    "i ii iii iv v vi vii viii ix x xi xii xiii",
)
_SYNONYMS = {word: str(n) for words in _NUMBER_WORDS for n, word in enumerate(words.split(), 1)}
_SYNONYMS |= {"&": "and", "volume": "vol", "doctor": "dr"}

type Candidates = dict[int, list[str]]  # the names of each title, by its index


class UnknownItemError(ValueError):
    """No item has the given ID or title."""


class _ParsedTitle(NamedTuple):
    names: list[str]  # normalized: the main title, then the alternatives in parentheses
    year: str


class TitleMatcher:
    """Finds IDs by title. `popularity` orders ambiguous matches, and is 0 for an unrated item."""

    def __init__(
        self, ids: Sequence[object], titles: Sequence[str], popularity: Sequence[int]
    ) -> None:
        self._ids, self._titles, self._popularity = ids, titles, popularity
        self._parsed = [_parse_title(title) for title in titles]

    def match_exact(self, text: str, require_prefix: bool) -> object | None:
        """Return the ID whose title equals `text` up to case, punctuation, article and year.

        With `require_prefix`, the title must also start with `text`, so "1" is not "The One".
        """
        matches = next(filter(None, self._iter_exact_matches(text)), [])
        if require_prefix:
            matches = [i for i in matches if self._titles[i].startswith(text)]
        return self._ids[self._select_match(text, matches)] if matches else None

    def match_partial(self, text: str, allow_typos: bool) -> object:
        """Return the ID whose title contains the words of `text`, or is spelled nearly like it."""
        matches = next(filter(None, self._iter_partial_matches(text, allow_typos)), [])
        if not matches:
            raise UnknownItemError(
                f"No item has the title {text[:MAX_TITLE_LENGTH]!r}.{self._suggest_titles(text)}"
            )
        index = self._select_match(text, matches)
        emit_warning(f"Matched {text!r} to the title {self._titles[index]!r}.")
        return self._ids[index]

    def _iter_interpretations(self, text: str) -> Iterator[tuple[str, Candidates]]:
        """Yield the typed name and the titles of its year. A final number may be a year or not."""
        (name, *_), year = _parse_title(text)
        interpretations = [(name, year)]
        if not year and (match := re.fullmatch(r".+ (\d{4})", name)):
            interpretations.append((_parse_title(text.replace(match[1], "")).names[0], match[1]))
        for name, year in interpretations:
            if name:
                yield name, {i: t.names for i, t in enumerate(self._parsed) if year in ("", t.year)}

    def _iter_exact_matches(self, text: str) -> Iterator[list[int]]:
        """Yield lists of matching indices, from the strictest comparison to the loosest."""
        yield [i for i, title in enumerate(self._titles) if title == text]
        for name, candidates in self._iter_interpretations(text):
            for make_key in (_remove_spaces, _make_match_key):
                key = make_key(name)
                yield [i for i, names in candidates.items() if key == make_key(names[0])]
            yield [i for i, names in candidates.items() if key in map(_make_match_key, names[1:])]

    def _iter_partial_matches(self, text: str, allow_typos: bool) -> Iterator[list[int]]:
        for name, candidates in self._iter_interpretations(text):
            words = set(_remove_article(name).split())
            yield [i for i, names in candidates.items() if words <= set(" ".join(names).split())]
        if not allow_typos:
            return
        for name, candidates in self._iter_interpretations(text):
            # The numbers must agree: "Toy Story 5" is not a typo of "Toy Story 3".
            numbers = _extract_numbers(name)
            closest = _find_closest_spellings(name, candidates, MIN_TYPO_SIMILARITY)
            yield [i for i in closest if _extract_numbers(candidates[i][0]) == numbers]

    def _select_match(self, text: str, matches: list[int]) -> int:
        matches = [i for i in matches if self._popularity[i]] or matches
        if len(matches) > 1:
            titles = self._format_titles(sorted(matches, key=lambda i: -self._popularity[i]))
            raise ValueError(
                f"{text!r} could be {titles}. Give more of the title, its year or its ID."
            )
        return matches[0]

    def _suggest_titles(self, text: str) -> str:
        candidates = {i: title.names for i, title in enumerate(self._parsed)}
        name = _parse_title(text).names[0]
        closest = _find_closest_spellings(name, candidates, MIN_HINT_SIMILARITY)
        return f" Did you mean {self._format_titles(closest)}?" if closest else ""

    def _format_titles(self, indices: list[int]) -> str:
        listed, omitted = indices[:MAX_LISTED_TITLES], indices[MAX_LISTED_TITLES:]
        labels = [f"{self._titles[i][:MAX_TITLE_LENGTH]!r} (ID {self._ids[i]!r})" for i in listed]
        return " or ".join([*labels, f"{len(omitted):,} more"] if omitted else labels)


def _parse_title(title: str) -> _ParsedTitle:
    """Parse "Postman, The (Postino, Il) (1994)" as ["the postman", "il postino"] and "1994"."""
    text = unicodedata.normalize("NFKD", title[:MAX_TITLE_LENGTH]).casefold().strip()
    text = re.sub("[\u0300-\u036f'’]", "", text)
    year = re.search(r"(?<=.)\((\d{4})[-–\d ]*\)$", text)
    main, *others = re.split(r"(?<=.)\((?:a\.k\.a\.)?", text[: year.start()] if year else text)
    names = []
    for name in (main, *others):
        name = re.sub(rf"^(.*), ({_ARTICLES})(?=[\s)]*$|:)", r"\2 \1", name)
        names.append(" ".join(_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+|&", name)))
    if "-" in main:  # also "xmen", where x is not a Roman numeral
        names.append(re.sub(r"[\W_]", "", main))
    return _ParsedTitle(names, year[1] if year else "")


def _remove_article(name: str) -> str:
    first_word, _, rest = name.partition(" ")
    return rest if rest and f"|{first_word}|" in f"|{_ARTICLES}|" else name


def _remove_spaces(name: str) -> str:
    return name.replace(" ", "")


def _make_match_key(name: str) -> str:
    return _remove_spaces(_remove_article(name).replace(" part ", " "))


def _extract_numbers(name: str) -> list[str]:
    return re.findall(r"\d+", name)


def _find_closest_spellings(name: str, candidates: Candidates, min_similarity: float) -> list[int]:
    keys = {i: _make_match_key(names[0]) for i, names in candidates.items()}
    closest = difflib.get_close_matches(
        _make_match_key(name), set(keys.values()), 1, min_similarity
    )
    return [i for i, key in keys.items() if key in closest]
