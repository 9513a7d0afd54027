"""Exact and near-duplicate rows, by record linkage.

Blocking finds candidate pairs in time about linear in the rows: it sorts them by several keys and
pairs adjacent rows. A candidate is a near duplicate if it differs in few columns, by typos or
missing values, and the table would seldom hold such a pair by chance.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl

from vicinal._preprocessing.roles import Role
from vicinal._preprocessing.typos import compute_deletion_keys, count_typo_pairs, find_typos
from vicinal._schema.conversion import format_as_text

MAX_DIFFERING_COLUMNS = 3  # besides IDs
_MAX_BLOCKING_KEYS = 24
_WINDOW_SIZE = 3
_MAX_FALSE_DISCOVERY_RATE = 0.2
# More pairs of one kind than this, per row, are a property of the table and not errors.
_MAX_PAIRS_PER_ROW = 0.25
# Columns are correlated, so agreement is far more likely than their frequencies suggest. A pair
# with an unexplained difference must be this unlikely, and share a nearly unique value.
_MAX_UNEXPLAINED_CHANCE = 1e-6
_SECOND_EDIT_FACTOR = 30  # about how many more texts are two edits away than one
_SWAP_FRACTION = 0.2  # at most about this fraction of the numbers one edit apart differ by a swap


class _Difference(IntEnum):
    NONE = 0
    ONE_EDIT = 1
    TWO_EDITS = 2
    MISSING = 3
    OTHER_ID = 4
    UNEXPLAINED = 5


# What each `_Difference` adds to the distance. NONE is a variant of case, spacing or accents.
_COSTS = np.array([0.1, 0.25, 0.5, 0.5, 0.5, 1.0])


@dataclass(frozen=True)
class _Column:
    values: pl.Series  # text is normalized
    is_id: bool

    @cached_property
    def hashes(self) -> np.ndarray:
        return _hash_values(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each row's value."""
        return _count_equal(self.hashes)

    @cached_property
    def is_measured(self) -> bool:
        """Whether the values are quantities, in which any digit differs by chance."""
        return self.values.dtype != pl.String and not self.is_id

    @cached_property
    def text(self) -> pl.Series:
        text = format_as_text(self.values)
        return text.str.replace_all(r"\D", "") if self.is_measured else text

    @cached_property
    def typo_pair_count(self) -> float:
        return count_typo_pairs(self.text)

    def classify_differences(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the `_Difference` between the values of each pair of rows."""
        kinds = np.zeros(len(first), np.int8)
        pairs = np.flatnonzero(self.hashes[first] != self.hashes[second])
        kinds[pairs] = _Difference.OTHER_ID if self.is_id else _Difference.UNEXPLAINED
        is_null = self.values.is_null().to_numpy()
        has_null = is_null[first[pairs]] | is_null[second[pairs]]
        if not self.is_id:
            kinds[pairs[has_null]] = _Difference.MISSING
        pairs = pairs[~has_null]
        if not self.is_measured:  # two common spellings are two values
            pairs = pairs[np.minimum(self.counts[first[pairs]], self.counts[second[pairs]]) <= 2]
        if not len(pairs) or self.values.dtype.is_nested():
            return kinds
        # Consecutive IDs are one edit apart too.
        if not (self.is_id and self.typo_pair_count > len(self.values) / 2):
            texts = self.text.gather(first[pairs]), self.text.gather(second[pairs])
            edit_counts = find_typos(*texts, swaps_only=self.is_measured)
            kinds[pairs] = np.where(edit_counts, edit_counts, kinds[pairs])
        return kinds

    def estimate_agreement(self, rows: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
        """Return the probability that an unrelated row has the value of each group of copies."""
        other_counts, row_count = self.counts[rows] - group_sizes, len(self.values)
        # A value that no other row has is as rare as equal values are in the whole column.
        return np.where(other_counts > 0, other_counts + 1, min(1, self.counts.mean() - 1)) / (
            row_count - 1
        )

    def estimate_chance(self, kind: int, observed_count: int) -> float:
        """Return the probability of this difference between two unrelated rows."""
        row_count = len(self.values)
        if kind == _Difference.MISSING:
            return min(1, 2 * self.values.null_count() / row_count)
        if kind not in (_Difference.ONE_EDIT, _Difference.TWO_EDITS):
            return 1
        pair_count = max(self.typo_pair_count - observed_count, 0.1)
        factor = _SECOND_EDIT_FACTOR if kind == _Difference.TWO_EDITS else 1
        pair_count *= _SWAP_FRACTION if self.is_measured else 1
        return min(1, factor * pair_count / _count_pairs(row_count))


def find_duplicate_pairs(rows: pl.DataFrame, roles: Mapping[str, Role]) -> pl.DataFrame:
    """Return `row`, `other_row`, `distance` and `differing_columns`, nearest pairs first.

    Each row is the `other_row` of at most one earlier `row`, so m copies give m - 1 pairs.
    `distance` is the mean over the columns of `_COSTS`, and 0 for an exact copy.
    """
    originals = [column for column in rows if roles.get(column.name) != "ignore"]
    normalized = [_normalize_values(column) for column in originals]
    exact_hashes = [_hash_values(column) for column in originals]
    zeros = np.zeros(len(rows), np.uint64)
    # A row is paired with its first exact copy, or else with its first variant.
    partners = _find_first_equal(sum(exact_hashes, zeros))
    variants = _find_first_equal(sum(map(_hash_values, normalized), zeros))
    partners = np.where(partners < np.arange(len(rows)), partners, variants)
    copies = np.flatnonzero(partners < np.arange(len(rows)))

    distinct = np.flatnonzero(variants == np.arange(len(rows)))
    columns = [_Column(c.gather(distinct), roles.get(c.name) == "id") for c in normalized]
    first, second = _find_candidates(columns, len(distinct))
    kinds = np.array([column.classify_differences(first, second) for column in columns], np.int8)
    kinds = kinds.reshape(len(columns), len(first))
    is_duplicate = _select_unlikely_pairs(columns, first, kinds)

    first = np.concatenate([partners[copies], distinct[first[is_duplicate]]])
    second = np.concatenate([copies, distinct[second[is_duplicate]]])
    kinds = np.hstack([np.zeros((len(columns), len(copies)), np.int8), kinds[:, is_duplicate]])
    differs = np.array([h[first] != h[second] for h in exact_hashes]).reshape(kinds.shape)
    names = np.array([column.name for column in originals], dtype=object)
    pairs = pl.DataFrame(
        [
            pl.Series("row", first, pl.Int64),
            pl.Series("other_row", second, pl.Int64),
            pl.Series("distance", (differs * _COSTS[kinds]).sum(axis=0) / max(1, len(columns))),
            pl.Series(
                "differing_columns", [names[d].tolist() for d in differs.T], pl.List(pl.String)
            ),
        ]
    )
    return pairs.sort("distance", "row", "other_row").filter(
        pl.col("other_row").is_first_distinct()
    )


def _normalize_values(column: pl.Series) -> pl.Series:
    """Remove case, accents and extra spaces from text, unless they distinguish common values."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    levels = text.alias("text").value_counts().sort("count", descending=True)
    plain = levels["text"].str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "")
    plain = plain.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    if (levels["count"].filter(~plain.is_first_distinct()) > max(5, 0.1 * len(text))).any():
        return text
    return text.replace(levels["text"], plain)


def _hash_values(column: pl.Series) -> np.ndarray:
    """Return hashes that can be summed over columns: each column has its own seed."""
    seed = pl.Series([column.name]).hash().item()
    hashes = column.hash(seed).to_numpy()
    return (hashes ^ (hashes >> 32)) * np.uint64(seed | 1)


def _find_first_equal(keys: np.ndarray) -> np.ndarray:
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[inverse]


def _count_equal(keys: np.ndarray) -> np.ndarray:
    return pl.DataFrame({"key": keys}).select(pl.len().over("key")).to_series().to_numpy()


def _count_pairs(row_count: int) -> float:
    return row_count * (row_count - 1) / 2


def _find_candidates(columns: list[_Column], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the earlier and the later row of the pairs that share a key and most columns."""
    features = [column.hashes for column in columns if not column.is_id]
    found = [np.empty(0, np.int64)]
    for blocks in _iter_blocks(columns, features, row_count) if row_count > 1 else ():
        blocks = blocks.filter(pl.col("key").is_duplicated()).sort("key", "order", "index")
        keys, indices = blocks["key"].to_numpy(), blocks["index"].to_numpy().astype(np.int64)
        for offset in range(1, _WINDOW_SIZE + 1):
            starts = np.flatnonzero(keys[offset:] == keys[:-offset])
            pairs = np.sort([indices[starts], indices[starts + offset]], axis=0)
            counts = np.zeros(len(starts), np.int8)
            for hashes in features:
                counts += hashes[pairs[0]] != hashes[pairs[1]]
                is_near = counts <= MAX_DIFFERING_COLUMNS
                pairs, counts = pairs.compress(is_near, axis=1), counts[is_near]
            found.append(pairs[0] * row_count + pairs[1])
    return np.divmod(np.unique(np.concatenate(found)), max(1, row_count))


def _iter_blocks(
    columns: list[_Column], features: list[np.ndarray], row_count: int
) -> Iterator[pl.DataFrame]:
    """Yield rows ("index") with a blocking "key", and an "order" that keeps copies adjacent."""
    total = sum(features, np.zeros(row_count, np.uint64))
    yield pl.DataFrame({"key": total, "order": total}).with_row_index()
    # Runs of columns that are just long enough to separate the rows. Each omits some columns.
    for start in range(0, len(features), 1 + len(features) // _MAX_BLOCKING_KEYS):
        *run, _ = features[start:] + features[:start]
        key = np.zeros(row_count, np.uint64)
        for length, hashes in enumerate(run, start=1):
            key = key + hashes
            if length.bit_count() == 1 and 2 * pl.Series(key).n_unique() > row_count:
                break
        yield pl.DataFrame({"key": key, "order": total}).with_row_index()
    # Where the other columns do not separate the rows, the mistyped value itself has to.
    for column in columns:
        rest = total if column.is_id else total - column.hashes
        is_identifying = column.counts.mean() < 10 and not column.values.dtype.is_nested()
        if is_identifying and len(crowded := np.flatnonzero(_count_equal(rest) > _WINDOW_SIZE)):
            keys = compute_deletion_keys(column.text.gather(crowded))
            indices = crowded[keys["index"].to_numpy()]
            key = keys["key"].to_numpy() + rest[indices]
            yield pl.DataFrame({"index": indices, "key": key, "order": column.hashes[indices]})


def _select_unlikely_pairs(
    columns: list[_Column], rows: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """Return which candidates are unlikely to be chance. `kinds` is (n_columns, n_candidates)."""
    is_selected = np.zeros(len(rows), bool)
    if not len(rows):
        return is_selected
    row_count = len(columns[0].values)
    total = sum((c.hashes for c in columns if not c.is_id), np.zeros(row_count, np.uint64))
    group_sizes = np.maximum(2, _count_equal(total)[rows].astype(int))
    # How many pairs would agree as each candidate does, if the columns were independent.
    chance_counts = np.full(len(rows), _count_pairs(row_count))
    for column, column_kinds in zip(columns, kinds, strict=True):
        chance_counts *= np.where(column_kinds, 1, column.estimate_agreement(rows, group_sizes))
    is_unique = np.array([column.counts.mean() < 3 for column in columns])
    max_unexplained_counts = (kinds[is_unique] == _Difference.NONE).any(axis=0)
    pairs = np.flatnonzero((kinds == _Difference.UNEXPLAINED).sum(axis=0) <= max_unexplained_counts)
    patterns = pl.DataFrame({"pair": pairs, "kinds": [row.tobytes() for row in kinds.T[pairs]]})
    for pattern, indices in patterns.group_by("kinds").agg("pair").iter_rows():
        differences = [(c, kind) for c, kind in zip(columns, pattern, strict=True) if kind]
        count, expected = len(indices), chance_counts[indices]
        chance = np.prod([column.estimate_chance(kind, count) for column, kind in differences])
        if _Difference.UNEXPLAINED in pattern:
            is_unlikely = expected * chance < _MAX_UNEXPLAINED_CHANCE
        else:
            omitted = [column.hashes for column, _ in differences if not column.is_id]
            if omitted and expected.min() * chance < _MAX_FALSE_DISCOVERY_RATE * count:
                # Correlated columns show in the other pairs that agree on the same columns.
                agreeing_count = (_count_equal(total - sum(omitted)) - 1.0).sum() / 2
                expected = np.maximum(expected, agreeing_count - count)
            is_unlikely = expected * chance < _MAX_FALSE_DISCOVERY_RATE * (count if omitted else 1)
        is_common = count > max(3, _MAX_PAIRS_PER_ROW * row_count)
        differs_only_in_ids = set(pattern) <= {_Difference.NONE, _Difference.OTHER_ID}
        is_selected[indices] = is_unlikely & (differs_only_in_ids or not is_common)
    return is_selected
