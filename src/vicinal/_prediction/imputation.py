"""Imputation of values from donors: similar rows that have them."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy import ndarray
from scipy.sparse import csr_array

from vicinal._metric_learning import FixedMetricLearner
from vicinal._preprocessing import (
    Role,
    TableEncoder,
    get_feature_columns,
    get_geo_points,
    is_measured,
)
from vicinal._search import build_index
from vicinal._utils.csr import expand_row_indices
from vicinal._utils.warnings import collect_warnings
from vicinal._voting import VoteParams, WeightedNeighborSearch

_MAX_DONORS = 15


def impute_columns(
    table_rows: pl.DataFrame,
    roles: Mapping[str, Role],
    queries: pl.DataFrame,
    columns: Sequence[str],
    *,
    column_weights: Mapping[str, float] | None = None,
    n_jobs: int | None = None,
) -> pl.DataFrame:
    """Return `queries` with the `columns` that it lacks, from the rows nearest in its others.

    Left missing, these columns would draw a query to the few rows that lack the same values. One
    search serves all columns, so this is fast for a query that lacks most of them. A value stays
    missing if most donors lack it too.
    """
    unpaired = {
        name
        for pair in get_geo_points(roles)
        if not set(pair) <= {*queries.columns}
        for name in pair
    }
    known_roles = {
        name: "number" if name in unpaired else role
        for name, role in roles.items()
        if name in queries.columns and name not in columns
    }
    weights = _find_donor_weights(table_rows, known_roles, queries, column_weights or {}, n_jobs)
    imputed = []
    for name in columns:
        values = aggregate_donors(table_rows[name], roles[name], weights)
        is_usually_missing = weights @ table_rows[name].is_null().to_numpy() > 0.5
        imputed.append(values.gather(_mask_indices(np.arange(len(values)), is_usually_missing)))
    return pl.DataFrame([*queries.drop(columns, strict=False), *imputed])


def _find_donor_weights(
    table_rows: pl.DataFrame,
    roles: Mapping[str, Role],
    queries: pl.DataFrame,
    column_weights: Mapping[str, float],
    n_jobs: int | None,
) -> csr_array:
    row_count = len(table_rows)
    if not get_feature_columns(roles):
        return csr_array(np.full((len(queries), row_count), 1 / row_count))
    with collect_warnings():  # the model's own encoder has reported these columns
        encoder, features = TableEncoder.fit_transform(table_rows, roles)
    metric = FixedMetricLearner(column_weights=column_weights).fit_features(encoder, features)
    search = WeightedNeighborSearch(build_index(metric.transform(features), metric.search_metric))
    points = metric.transform(encoder.transform(queries, warn=False))
    params = VoteParams(min(_MAX_DONORS, row_count // 10 + 1))
    return search.compute_weights(points, params, n_jobs=n_jobs).expand_rows().to_csr(row_count)


def aggregate_donors(
    column: pl.Series,
    role: object,
    weights: csr_array,
    statistic: Literal["median", "mean"] = "median",
) -> pl.Series:
    """Return one value of `column` per row of the (n_queries, len(column)) `weights`.

    It is the weighted `statistic` of a measured column, and the weighted mode of any other.
    Missing values are skipped; a query whose donors all lack the value gets null. The mean of
    numbers is Float64, and every other result is a donor's value.
    """
    is_known = column.is_finite() if column.dtype.is_float() else column.is_not_null()
    known = is_known.fill_null(False).to_numpy()
    if statistic == "mean" and column.dtype.is_numeric() and is_measured(column, role):
        totals = weights @ np.where(known, column.cast(pl.Float64).to_numpy(), 0)
        with np.errstate(invalid="ignore"):
            return pl.Series(column.name, totals / (weights @ known), nan_to_null=True)

    # Only the donors' values are ranked, so a few queries cost little in a large table.
    donors = np.unique(weights.indices[known[weights.indices]])
    values = column.gather(donors)
    if values.dtype.is_nested():
        values = values.hash()
    codes = values.rank("dense").to_numpy().astype(np.intp) - 1
    example_rows = donors[np.unique(codes, return_index=True)[1]]
    one_hot = csr_array((np.ones(len(donors)), (donors, codes)), (len(column), len(example_rows)))
    totals = weights @ one_hot
    selected = _select_medians(totals) if is_measured(column, role) else select_modes(totals)
    return column.gather(_mask_indices(np.append(example_rows, 0)[selected], selected < 0))


def select_modes(totals: csr_array) -> ndarray:
    """Return the first column with the largest value in each row, or −1 for an empty row."""
    rows = expand_row_indices(totals.indptr)
    order = np.lexsort((totals.indices, -totals.data, rows))
    firsts = np.append(totals.indices[order], -1)[totals.indptr[:-1]]
    return np.where(np.diff(totals.indptr) > 0, firsts, -1)


def _select_medians(totals: csr_array) -> ndarray:
    """Return the first column at which each row's running sum exceeds half, or −1 if empty."""
    totals = totals.sorted_indices()
    cumulative = np.append(0, totals.data.cumsum())
    starts, stops = totals.indptr[:-1], totals.indptr[1:]
    # The margin makes an exact half, up to rounding, select the upper of two values.
    halves = cumulative[starts] + (cumulative[stops] - cumulative[starts]) * (0.5 + 1e-9)
    entries = np.clip(cumulative.searchsorted(halves, "right"), starts + 1, stops) - 1
    return np.where(stops > starts, np.append(totals.indices, -1)[entries], -1)


def _mask_indices(indices: ndarray, is_null: ndarray) -> pl.Series:
    return pl.Series(indices).set(pl.Series(is_null), None)
