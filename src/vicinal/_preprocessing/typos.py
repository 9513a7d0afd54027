"""Typing errors: whether two values differ by one, and how often that happens by chance."""

import numpy as np
import polars as pl

_MAX_DELETED_INDEX = 32
_HISTOGRAM_SIZE = 37


def count_edits(first: str, second: str, max_count: int) -> int:
    """Count insertions, deletions, substitutions and adjacent swaps, up to `max_count` + 1."""
    start = next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b),
        min(len(first), len(second)),
    )
    first, second = first[start:], second[start:]
    if not (first and second and max_count):
        return min(max(len(first), len(second)), max_count + 1)
    skips = [(1, 1), (1, 0), (0, 1), *[(2, 2)] * (first[:2] == second[1::-1])]
    return 1 + min(count_edits(first[i:], second[j:], max_count - 1) for i, j in skips)


def find_typos(first: pl.Series, second: pl.Series, swaps_only: bool) -> np.ndarray:
    """Return the number of edits in each pair of different texts, or 0 if it is no typo.

    A typo is one edit, or two in a long text. With `swaps_only`, it is one adjacent swap.
    """
    lengths = np.maximum(first.str.len_chars().to_numpy(), second.str.len_chars().to_numpy())
    max_counts = np.ones_like(lengths) if swaps_only else np.digitize(lengths, [4, 10])
    # An edit changes at most two character counts, and a swap none. This rules out most pairs.
    changes = np.abs(_count_characters(first) - _count_characters(second)).sum(axis=1)
    counts = np.zeros(len(first), np.int8)
    for index in np.flatnonzero(changes <= (0 if swaps_only else 2 * max_counts)).tolist():
        count = count_edits(first[index], second[index], int(max_counts[index]))
        counts[index] = count if count <= max_counts[index] else 0
    return counts


def compute_deletion_keys(text: pl.Series) -> pl.DataFrame:
    """Return "index" and "key", such that two texts one edit apart share a key.

    The keys are hashes of the start of the text, whole and without each character in turn.
    """
    frame = text.str.head(_MAX_DELETED_INDEX).to_frame("text").with_row_index().drop_nulls()
    value = pl.col("text")
    variants = (
        frame.lazy()
        .filter(value.str.len_chars() >= index)
        .select("index", key=(value.str.head(index) + value.str.slice(index + 1)).hash())
        for index in range(_MAX_DELETED_INDEX + 1)
    )
    return pl.concat(variants).unique().collect()


def count_typo_pairs(text: pl.Series) -> float:
    """Estimate the number of pairs of rows whose texts are one edit apart."""
    distinct = text.drop_nulls().alias("text").value_counts()
    keys = compute_deletion_keys(distinct["text"])
    counts = keys.with_columns(count=distinct["count"].gather(keys["index"]).cast(pl.Float64))
    count, index = pl.col("count"), pl.col("index")
    groups = counts.group_by("key").agg(
        count.sum() ** 2 - (count**2).sum(), first=index.min(), last=index.max()
    )
    return (
        float(groups.unique(["first", "last", "count"])["count"].sum()) / 2
    )  # a swap shares two keys


def _count_characters(text: pl.Series) -> np.ndarray:
    characters = np.frombuffer(text.str.join().item().encode("utf-32-le"), np.uint32)
    rows = np.repeat(np.arange(len(text)), text.str.len_chars().to_numpy())
    bins = rows * _HISTOGRAM_SIZE + characters % _HISTOGRAM_SIZE
    return np.bincount(bins, minlength=len(text) * _HISTOGRAM_SIZE).reshape(-1, _HISTOGRAM_SIZE)
