"""Fitting of the column models of one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from vicinal._metric_learning import FittedMetric, FixedMetricLearner, GamNcaLearner
from vicinal._prediction.columnwise.copula import GaussianCopula
from vicinal._prediction.columnwise.model import ColumnModel, Predictors
from vicinal._preprocessing import (
    OrdinalEncoder,
    Role,
    TableEncoder,
    TrainingSet,
    compute_content_order,
)
from vicinal._search import build_index
from vicinal._utils.parallel import get_thread_count, single_blas_thread
from vicinal._utils.progress import track_progress

_MAX_PREDICTORS = 12
_MAX_LEARNING_ROWS = 3000
_MAX_LEARNING_ROWS_IF_WIDE = 2000
_MIN_LEARNING_ROWS = 40
_MAX_SCREENING_ROWS = 1200
_MAX_SCREENING_LEVELS = 8
_MAX_NEIGHBORS = 32
_ROWS_PER_NEIGHBOR = 6


@dataclass(frozen=True, eq=False)
class ColumnModelFitter:
    """An encoded table from which a `ColumnModel` of any number, date or category is fitted.

    Attributes
    ----------
    encoder : TableEncoder
    features : ndarray of shape (n_rows, n_features)
        With NaN for missing values, those of categories included.
    row_order : ndarray of shape (n_rows,)
        A random order that depends only on the rows' content. Samples are its prefixes.
    """

    encoder: TableEncoder
    features: ndarray
    row_order: ndarray

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, roles: Mapping[str, Role]) -> Self:
        """Encode typed `rows`."""
        # A latitude and its longitude are separate numbers here, so that each predicts the other.
        roles = {name: "number" if role == "place" else role for name, role in roles.items()}
        encoder, filled = TableEncoder.fit_transform(rows, roles)
        order = np.random.default_rng(0).permutation(compute_content_order(filled))
        return cls(encoder, encoder.transform_with_missing(rows, warn=False), order)

    @property
    def columns(self) -> list[str]:
        """The columns that can be modeled: all but text and vectors."""
        features = self.encoder.features
        return [
            feature.column
            for feature in features
            if feature.part == "value" and feature.kind in ("number", "category")
        ]

    @property
    def _is_wide(self) -> bool:
        return len(self.encoder.columns) - 1 > _MAX_PREDICTORS

    def get_values(self, column: str) -> ndarray:
        """Return the encoded values of `column`, with NaN for missing ones."""
        values = self.features[:, self.encoder.get_feature_index(column)]
        if self.is_categorical(column) and "" in (levels := self.encoder.get_levels(column)):
            return np.where(values == levels.index(""), np.nan, values)
        return np.where(np.isfinite(values), values, np.nan)

    def is_categorical(self, column: str) -> bool:
        """Return whether `column` has unordered levels."""
        return self.encoder.kinds[self.encoder.get_feature_index(column)] == "category"

    def is_ordinal(self, column: str) -> bool:
        """Return whether `column` has ordered levels."""
        encoders = self.encoder.column_encoders
        return any(isinstance(item, OrdinalEncoder) and item.column == column for item in encoders)

    def fit_column(
        self,
        column: str,
        max_donors: int,
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
    ) -> ColumnModel | None:
        """Return the model of `column`, or None if it has no value."""
        values, is_categorical = self.get_values(column), self.is_categorical(column)
        rows = self.row_order[~np.isnan(values[self.row_order])][:max_donors]
        if not len(rows):
            return None
        values = values[rows]
        target = values.astype(np.intp) if is_categorical else _clip_extremes(values)
        sample = slice(_MAX_LEARNING_ROWS_IF_WIDE if self._is_wide else _MAX_LEARNING_ROWS)
        predictors = self._select_predictors(column, self.features[rows[sample]], target[sample])
        features = predictors.extract_features(self.features[rows])
        metric = _fit_metric(
            column,
            TrainingSet(predictors.encoder, features[sample], target[sample], is_categorical),
            n_jobs,
        )
        residuals = None
        if adjustment := metric.adjustment:
            residuals = adjustment.link.compute_residuals(
                target, adjustment.compute_scores(features)
            )
        index = build_index(metric.transform(features), metric.search_metric)
        k = min(n_neighbors or min(_MAX_NEIGHBORS, 1 + len(rows) // _ROWS_PER_NEIGHBOR), len(rows))
        return ColumnModel(is_categorical, predictors, metric, index, rows, values, residuals, k)

    def _select_predictors(self, column: str, sample: ndarray, values: ndarray) -> Predictors:
        encoder = self.encoder
        is_selected = np.array(
            [
                column not in (feature.column, feature.start_column) and feature.part != "missing"
                for feature in encoder.features
            ]
        )
        if self._is_wide:
            features = encoder.fill_missing(sample[-_MAX_SCREENING_ROWS:].copy())[:, is_selected]
            importances = np.zeros((1, len(is_selected)))
            importances[0, is_selected] = _compute_importances(
                features, values[-_MAX_SCREENING_ROWS:], self.is_categorical(column)
            )
            ranking = np.argsort(-encoder.sum_by_column(importances)[0], kind="stable")
            kept = [encoder.columns[index] for index in ranking if encoder.columns[index] != column]
            kept = kept[:_MAX_PREDICTORS]
            is_selected &= [
                feature.column in kept and feature.start_column in (None, *kept)
                for feature in encoder.features
            ]
        if not is_selected.any():  # the only column stands in as a predictor of weight zero
            is_selected[encoder.get_feature_index(column)] = True
        selected = encoder.select_features(is_selected)
        numbers = sample[:, is_selected & (encoder.kinds == "number")]
        return Predictors(is_selected, selected, GaussianCopula.fit(numbers))


def map_columns[T](
    function: Callable[[str, int], T], columns: Sequence[str], description: str, n_jobs: int | None
) -> Iterator[T]:
    """Yield `function(column, thread_count)` for each column, computed in parallel."""
    thread_count = get_thread_count(n_jobs)
    worker_count = max(1, min(thread_count, len(columns)))
    with single_blas_thread, ThreadPoolExecutor(worker_count) as executor:
        results = executor.map(
            lambda column: function(column, thread_count // worker_count),
            columns,
            buffersize=2 * worker_count,
        )
        for _ in track_progress(columns, description):
            yield next(results)


def _clip_extremes(values: ndarray) -> ndarray:
    """Limit gross errors, which would distort the fit, to a multiple of the central range."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    margin = 3 * (high - low)
    return values.clip(low - margin, high + margin) if margin else values


def _fit_metric(column: str, training_set: TrainingSet, n_jobs: int | None) -> FittedMetric:
    if column in training_set.encoder.columns:
        return FixedMetricLearner(column_weights={column: 0}).fit(training_set)
    learned = None
    if training_set.row_count >= _MIN_LEARNING_ROWS:
        learned = GamNcaLearner(n_jobs=n_jobs).fit(training_set)
    return learned or FixedMetricLearner().fit(training_set)


def _compute_importances(features: ndarray, values: ndarray, is_categorical: bool) -> ndarray:
    """Return each feature's importance in a small forest, which also detects interactions."""
    if is_categorical:  # codes are in descending order of frequency
        targets = values[:, None] == np.arange(_MAX_SCREENING_LEVELS)
    else:
        targets = rankdata(values)
    # Ordering the features by content makes the result independent of the column order.
    order = compute_content_order(features[:64].T)
    ranks = rankdata(features[:, order], axis=0)
    forest = ExtraTreesRegressor(
        12, min_samples_leaf=10, max_features=min(len(order), 16), random_state=0
    )
    return forest.fit(ranks, targets).feature_importances_[np.argsort(order)]
