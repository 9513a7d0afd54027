"""A mixture's neighbor weights, with each column's part of every distance and adjustment."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy import ndarray

from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.predictors import NeighborRegressor
from vicinal._prediction.queries import Queries
from vicinal._search import MixedMinkowskiMetric
from vicinal._search.dense.rerank import Reranker
from vicinal._utils.csr import build_indptr
from vicinal._voting import NeighborWeights, mix_neighbor_weights

MAX_GAP_ROWS = 20_000_000
_MAX_VALUES_PER_BATCH = 1 << 20  # pairs × features


@dataclass(frozen=True)
class NeighborPairs:
    """One item per query and voting row, ordered by query, distance and row."""

    queries: ndarray
    positions: ndarray
    distances: ndarray  # by the primary metric
    shares: ndarray
    distance_shares: ndarray  # (pairs, columns)
    adjustments: ndarray  # (pairs, columns)


def find_neighbor_pairs(fitted: FittedTable, queries: Queries, n_jobs: int | None) -> NeighborPairs:
    """Return the neighbor weights that the predictions for `queries` are computed from."""
    encoder = fitted.table.encoder
    neighbor_count = sum(member.n_neighbors for member in fitted.members)
    batch_size = max(1, _MAX_VALUES_PER_BATCH // (neighbor_count * len(encoder.features)))
    parts: list[NeighborPairs] = []
    remaining_pairs = MAX_GAP_ROWS // len(encoder.columns)
    for start in range(0, len(queries), batch_size):
        batch = queries.select_rows(np.arange(start, min(start + batch_size, len(queries))))
        member_weights = fitted.compute_member_weights(batch, n_jobs)
        # Checked before ties are expanded, and projected so that a large request fails early.
        pair_count = max(weights.count_rows().sum() for weights in member_weights)
        if pair_count * (len(queries) - start) / len(batch) > remaining_pairs:
            raise ValueError(
                f"Explaining {len(queries):,} rows would take over {MAX_GAP_ROWS:,} lines, one "
                "for each neighbor and column. Explain fewer rows at a time."
            )
        pairs = _combine_members(fitted, batch, [w.expand_rows() for w in member_weights])
        remaining_pairs -= len(pairs.queries)
        parts.append(replace(pairs, queries=pairs.queries + start))
    names = [field.name for field in fields(NeighborPairs)]
    return NeighborPairs(*(np.concatenate([getattr(part, n) for part in parts]) for n in names))


def _combine_members(
    fitted: FittedTable, queries: Queries, member_weights: list[NeighborWeights]
) -> NeighborPairs:
    table, row_count = fitted.table, len(fitted.targets)
    mixed = mix_neighbor_weights(member_weights, fitted.member_shares)
    rows, row_indices = np.unique(mixed.indices, return_inverse=True)
    row_features = table.encode_rows(rows)
    distances = mixed.distances
    if np.isnan(distances).any():  # rows that only other members found
        distances = _measure_pairs(table, queries, row_features, mixed.entry_queries, row_indices)

    # Each member's adjustments count in proportion to its part of the row's share.
    keys = mixed.entry_queries * row_count + mixed.indices
    key_order = np.argsort(keys)
    adjustments = np.zeros((len(keys), len(table.encoder.columns)))
    for predictor, share, weights in zip(
        fitted.predictors, fitted.member_shares, member_weights, strict=True
    ):
        if not (
            share
            and len(keys)
            and isinstance(predictor, NeighborRegressor)
            and predictor.adjustment
        ):
            continue
        member_keys = weights.entry_queries * row_count + weights.indices
        entries = key_order[
            keys.searchsorted(member_keys, sorter=key_order).clip(max=len(keys) - 1)
        ]
        by_feature = predictor.compute_feature_adjustments(
            weights, queries.features, row_features[row_indices[entries]]
        )
        fractions = share * weights.shares / mixed.shares[entries]
        is_listed = keys[entries] == member_keys  # a share can underflow to 0 in the mixture
        by_column = table.encoder.sum_by_column(by_feature) * fractions[:, None]
        adjustments[entries[is_listed]] += by_column[is_listed]

    order = np.lexsort((mixed.indices, distances, mixed.entry_queries))
    pair_queries, row_indices = mixed.entry_queries[order], row_indices[order]
    distance_shares = np.zeros_like(adjustments)
    step = 1 + _MAX_VALUES_PER_BATCH // (4 * len(table.encoder.features))
    for start in range(0, len(order), step):
        part = slice(start, start + step)
        distance_shares[part] = table.compute_column_shares(
            queries.features[pair_queries[part]], row_features[row_indices[part]]
        )
    return NeighborPairs(
        pair_queries,
        mixed.indices[order],
        distances[order],
        mixed.shares[order],
        distance_shares,
        adjustments[order],
    )


def _measure_pairs(
    table: IndexedTable,
    queries: Queries,
    row_features: ndarray,
    pair_queries: ndarray,
    pair_rows: ndarray,
) -> ndarray:
    """Return the primary metric's distance for pairs that are sorted by query."""
    metric = table.primary.metric
    assert isinstance(metric.search_metric, MixedMinkowskiMetric)  # a mixture has no named metric
    reranker = Reranker(metric.transform(row_features), metric.search_metric)
    offsets = build_indptr(np.bincount(pair_queries, minlength=len(queries)))
    ranked = reranker.rerank_candidates(metric.transform(queries.features), offsets, pair_rows)
    distances = np.empty(len(pair_rows))
    by_row, ranked_by_row = (np.lexsort((rows, pair_queries)) for rows in (pair_rows, ranked.rows))
    distances[by_row] = ranked.distances[ranked_by_row]
    return distances
