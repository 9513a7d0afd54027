"""Rows with a suspect value, and rows that are far from all others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy import ndarray
from scipy.special import logsumexp

from vicinal._prediction.columnwise.cell_scores import score_categories, score_numbers
from vicinal._prediction.columnwise.decoding import decode_donors
from vicinal._prediction.columnwise.fitter import ColumnModelFitter, map_columns
from vicinal._prediction.columnwise.model import Donors
from vicinal._prediction.columnwise.row_scores import RowScores, score_rows
from vicinal._preprocessing import (
    Role,
    find_first_copies,
    find_missing_value_codes,
    get_feature_columns,
)
from vicinal._schema.conversion import format_as_text

LISTED_NEIGHBOR_COUNT = 20
_MAX_DONOR_ROWS = 20_000
# A larger table is checked against a smaller sample, which makes each search cheaper.
_LARGE_TABLE_DONOR_ROWS = 8000
_MIN_ROWS = 10
# A correct value's likelihood ratio exceeds t with probability at most 1 / t (Markov's inequality).
_MIN_FLAGGED_SCORE = np.log(300)
_MIN_REMOTE_SCORE = 3.0
_MIN_SCORE = -20.0  # also that of a row with nothing to check
_SECONDARY_COLUMN_COUNT, _SECONDARY_WEIGHT = 3, 0.35
_MISSING_VALUE_CODE_SCORE = 20.0


class _ColumnScores(NamedTuple):
    rows: ndarray
    scores: ndarray
    donors: Donors


@dataclass(frozen=True)
class OutlierDetector:
    """Scores each value of typed `rows` against the rows that are most similar in the others."""

    rows: pl.DataFrame
    roles: Mapping[str, Role]
    n_jobs: int | None = None

    def find_outliers(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return `AuditResult.outliers`, in row order.

        If `columns` are given, only they are checked, and not the rows as a whole.
        """
        first_copies = find_first_copies(self.rows[get_feature_columns(self.roles)])
        first_rows, copies = np.unique(first_copies, return_inverse=True)
        rows = self.rows[first_rows]
        fitter = ColumnModelFitter.from_rows(_mask_codes(rows, self.roles), self.roles)
        checked = [name for name in columns or fitter.columns if name in rows]
        findings = _Findings(len(rows), len(checked))

        def score_column(name: str, n_jobs: int) -> _ColumnScores | None:
            return self._score_column(fitter, rows[name], n_jobs)

        results = map_columns(score_column, checked, "Checking values", self.n_jobs)
        for index, (name, result) in enumerate(zip(checked, results, strict=True)):
            if result is not None:
                findings.add_column(index, fitter, rows[name], result)
        if columns is None and len(rows) >= _MIN_ROWS:
            donor_count = _get_donor_count(len(rows))
            if row_scores := score_rows(fitter, donor_count, self.n_jobs):
                findings.add_row_scores(row_scores)
        frame = findings.to_frame(first_rows)[copies]
        return frame.insert_column(0, pl.Series("row", np.arange(len(frame))))

    def _score_column(
        self, fitter: ColumnModelFitter, column: pl.Series, n_jobs: int
    ) -> _ColumnScores | None:
        values = fitter.get_values(column.name)
        is_known = ~np.isnan(values)
        if is_known.sum() < _MIN_ROWS or np.ptp(values[is_known]) == 0:
            return None
        k = None if len(values) <= _MAX_DONOR_ROWS else min(LISTED_NEIGHBOR_COUNT, is_known.sum())
        model = fitter.fit_column(column.name, _get_donor_count(len(values)), k, n_jobs)
        assert model is not None
        # These also include missing-value codes and infinities, which the fitter does not see.
        is_present = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
        rows = np.flatnonzero(is_present.fill_null(False).to_numpy())
        donors = model.find_donors(fitter.features[rows], rows, n_jobs)
        scores, known = np.full(len(rows), _MISSING_VALUE_CODE_SCORE), is_known[rows]
        score_values = score_categories if model.is_categorical else score_numbers
        scores[known] = score_values(
            values[rows[known]], donors if known.all() else donors.select_queries(known)
        )
        return _ColumnScores(rows, scores, donors)


class _Findings:
    """Each row's scores, and the details of its highest."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self._cell_scores = np.full((row_count, max(column_count, 1)), -np.inf)
        self._row_scores = np.full(row_count, -np.inf)
        self._best_scores = np.full(row_count, -np.inf)
        self._details = np.full((3, row_count), None)  # column, value and expected value
        self._neighbors = np.full((row_count, LISTED_NEIGHBOR_COUNT), -1)

    def add_column(
        self, index: int, fitter: ColumnModelFitter, column: pl.Series, result: _ColumnScores
    ) -> None:
        self._cell_scores[result.rows, index] = result.scores
        is_best = result.scores > self._best_scores[result.rows]
        if not is_best.any():
            return
        rows, donors = result.rows[is_best], result.donors.select_queries(is_best)
        expected = decode_donors(fitter, column, column, donors, column.dtype)
        if expected.dtype.is_float() and not fitter.is_categorical(column.name):
            expected = expected.round_sig_figs(7)
        self._best_scores[rows], self._details[0, rows] = result.scores[is_best], column.name
        self._details[1, rows] = format_as_text(column.gather(rows)).to_numpy()
        self._details[2, rows] = format_as_text(expected).to_numpy()
        self._set_neighbors(rows, donors.rows)

    def add_row_scores(self, result: RowScores) -> None:
        self._row_scores = result.scores
        # A row is reported as a whole only if no single value accounts for it.
        is_remote = result.scores > np.maximum(self._best_scores, _MIN_REMOTE_SCORE)
        is_unchecked = np.isinf(self._best_scores)
        rows = np.flatnonzero(is_remote & (self._best_scores < _MIN_FLAGGED_SCORE) | is_unchecked)
        self._details[:, rows] = None
        self._set_neighbors(rows, result.neighbors[rows])

    def _set_neighbors(self, rows: ndarray, neighbors: ndarray) -> None:
        self._neighbors[rows] = -1
        self._neighbors[rows, : neighbors.shape[1]] = neighbors[:, :LISTED_NEIGHBOR_COUNT]

    def _combine_scores(self) -> ndarray:
        """Average the columns' likelihood ratios, as any one value may be the error."""
        cells = self._cell_scores - np.log(self._cell_scores.shape[1])
        secondary = -np.sort(-cells, axis=1)[:, 1 : 1 + _SECONDARY_COLUMN_COUNT]
        scores = logsumexp(cells, axis=1) + _SECONDARY_WEIGHT * secondary.clip(min=0).sum(axis=1)
        return np.maximum(np.logaddexp(scores, self._row_scores), _MIN_SCORE)

    def to_frame(self, row_numbers: ndarray) -> pl.DataFrame:
        scores = self._combine_scores()
        details = zip(("column", "value", "expected"), self._details.tolist(), strict=True)
        neighbors = pl.Series("neighbors", np.append(row_numbers, -1)[self._neighbors])
        return pl.DataFrame(
            [
                pl.Series("score", scores),
                pl.Series("is_flagged", scores > _MIN_FLAGGED_SCORE),
                *(pl.Series(name, values, pl.String) for name, values in details),
                neighbors.arr.to_list().list.filter(pl.element() >= 0),
            ]
        )


def _get_donor_count(row_count: int) -> int:
    return row_count if row_count <= _MAX_DONOR_ROWS else _LARGE_TABLE_DONOR_ROWS


def _mask_codes(rows: pl.DataFrame, roles: Mapping[str, Role]) -> pl.DataFrame:
    """Replace missing-value codes such as −999 by null. Frequent ones would support each other."""
    masked = []
    for column in rows:
        if roles[column.name] == "number":
            values = column.cast(pl.Float64)
            if codes := find_missing_value_codes(values.to_numpy()):
                masked.append(column.set(values.is_in(codes).fill_null(False), None))
    return rows.with_columns(masked)
