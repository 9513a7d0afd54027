"""The held-out rows on which hyperparameters are compared and predictions are calibrated."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._evaluation import compute_row_losses
from vicinal._metric_learning import FittedMetric
from vicinal._model_selection.search_space import SearchSpace
from vicinal._model_selection.split import Split, Splitter
from vicinal._prediction.adjustment import RowAdjustment, TargetAdjustment
from vicinal._prediction.compiled_filter import CompiledFilter, compile_filter
from vicinal._prediction.input_schema import InputSchema
from vicinal._prediction.metric_index import MetricIndex
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._prediction.predictors import (
    NeighborClassifier,
    NeighborPredictor,
    NeighborRegressor,
    QueryNeighbors,
)
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import RawPredictions
from vicinal._preprocessing import (
    LabeledTable,
    TrainingSet,
    compute_content_order,
    find_first_occurrences,
    get_columns_with_role,
)
from vicinal._search import build_index
from vicinal._utils.warnings import emit_warning
from vicinal._voting import VoteParams

_FOLD_COUNT, _SMALL_FOLD_COUNT = 4, 7
_MIN_ROWS_FOR_SMALL_FOLDS = 500
_MAX_SPLITS = 7
_MIN_MIXTURE_HELD_OUT_ROWS = 900  # averaging needs fewer rows than selecting
_MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 1500, 3000


@dataclass(frozen=True)
class FoldNeighbors:
    """One search for the held-out rows of a split, reusable for any vote with up to k neighbors."""

    predictor: NeighborPredictor
    neighbors: QueryNeighbors

    def compute_nearest_distances(self) -> ndarray:
        """Return each held-out row's distance to its nearest row, in no particular order."""
        return np.concatenate([b.compute_nearest_distances() for b in self.neighbors.batches])


def predict_folds(folds: Sequence[FoldNeighbors], vote: VoteParams) -> ndarray:
    """Return vote shares or values for the held-out rows of `folds`, in order."""
    return np.concatenate([fold.predictor.predict(fold.neighbors, vote) for fold in folds])


def predict_folds_raw(folds: Sequence[FoldNeighbors], vote: VoteParams) -> RawPredictions:
    """Like `predict_folds`, with the statistics that calibration needs."""
    parts = [fold.predictor.predict_raw(fold.neighbors, vote) for fold in folds]
    return type(parts[0]).concatenate(parts)


@dataclass(frozen=True, kw_only=True)
class ValidationPlan:
    """Splits of a training set. Every test row has an eligible neighbor under the filter."""

    space: SearchSpace
    training_set: TrainingSet  # reordered by content, so that the input order cannot matter
    rows: pl.DataFrame  # in the same order
    compiled_filter: CompiledFilter | None  # likewise
    splits: list[Split]  # empty if the table is too small to hold a row out
    class_count: int  # 0 for regression
    class_weights: ndarray | None
    is_temporal: bool
    # If set, a test row's neighbors are all other rows, as for a new row; else only `train`.
    is_leave_one_out: bool
    is_grouped_by_duplicates: bool = False  # and by nothing else

    @cached_property
    def held_out(self) -> ndarray:
        """The test rows of all splits, in order."""
        return np.concatenate([np.empty(0, np.intp), *(split.test for split in self.splits)])

    @cached_property
    def targets(self) -> ndarray:
        """The targets of `held_out`."""
        return self.training_set.target[self.held_out]

    @cached_property
    def sample_weight(self) -> ndarray | None:
        """The weights of `held_out`, scaled to a mean of 1."""
        if self.training_set.sample_weight is None or not self.splits:
            return None
        weights = self.training_set.sample_weight[self.held_out]
        weights = weights / weights.max()  # keeps the sum finite
        return weights / weights.mean()

    def search_fold(self, metric: FittedMetric, split: Split, k: int) -> FoldNeighbors:
        """Find the `k` nearest eligible rows of each test row of `split`."""
        data = self._select_voters(split)
        metric_index = MetricIndex.build(metric, data.features, n_jobs=self.space.n_jobs)
        predictor: NeighborPredictor
        if self.class_count:
            predictor = NeighborClassifier(
                metric_index, data.target, self.class_count, data.sample_weight
            )
        else:
            predictor = NeighborRegressor(metric_index, data.target, data.sample_weight)
        neighbors = predictor.find_neighbors(self._make_queries(split), k, self.space.n_jobs)
        return FoldNeighbors(predictor, replace(neighbors, batches=list(neighbors.batches)))

    def adjust_fold(
        self, fold: FoldNeighbors, split: Split, adjustment: TargetAdjustment
    ) -> FoldNeighbors:
        """Return the same neighbors, to vote with adjusted targets."""
        predictor = copy(fold.predictor)
        features = self._select_voters(split).features
        predictor.adjustment = RowAdjustment.build(adjustment, features, self.space.n_jobs)
        inputs = adjustment.transform(self.training_set.features[split.test])
        return FoldNeighbors(predictor, replace(fold.neighbors, adjustment_inputs=inputs))

    def compute_losses(self, outputs: ndarray) -> ndarray:
        """Return one weighted loss per held-out row, under the `scoring` of the search space."""
        scoring = self.space.scoring
        if scoring == "log_loss":  # unsmoothed, one unanimous error would outweigh all other rows
            floor = 1 / len(outputs)
            outputs = (outputs + floor) / (1 + floor * self.class_count)
        elif self.class_weights is not None and scoring not in ("brier", "auc"):
            outputs = outputs * self.class_weights
        # A score can be undefined, such as AUC when a single class is held out.
        losses = np.nan_to_num(compute_row_losses(scoring, self.targets, outputs))
        return losses if self.sample_weight is None else losses * self.sample_weight

    def drop_ineligible_rows(self) -> Self:
        """Return the plan without the test rows for which the filter excludes every row."""
        splits = []
        for split in self.splits:
            queries = self._make_queries(split)
            if queries.row_filter is not None:
                # Eligibility does not depend on the metric, so row positions serve as points.
                row_count = len(self.rows) if self.is_leave_one_out else len(split.train)
                index = build_index(np.arange(float(row_count))[:, None])
                points, row_filter = np.zeros((len(queries), 1)), queries.build_search_filter()
                neighbors = index.query_knn(points, 1, self.space.n_jobs, row_filter=row_filter)
                split = Split(split.train, split.test[neighbors.counts > 0])
            splits.append(split)
        return replace(self, splits=[split for split in splits if len(split.test)])

    def _select_voters(self, split: Split) -> TrainingSet:
        data = self.training_set
        return data if self.is_leave_one_out else data.select_rows(split.train)

    def _make_queries(self, split: Split) -> Queries:
        compiled = self.compiled_filter
        if compiled is not None and not self.is_leave_one_out:
            compiled = compiled.select_rows(split.train)
        excluded = split.test if self.is_leave_one_out else None
        features = self.training_set.features[split.test]
        return Queries.build(self.rows[split.test], features, compiled, excluded)


def select_split_groups(
    table: LabeledTable, neighbor_filter: NeighborFilter | None
) -> ndarray | None:
    """Return the codes of the role ``group``, if its rows must be held out together.

    They need not be if neighbors have to match on that column: new rows then share the groups.
    """
    schema = InputSchema.from_table(table)
    matched = (
        [] if neighbor_filter is None else map(schema.resolve_column, neighbor_filter.exact_match)
    )
    return None if set(matched) & set(get_columns_with_role(table.roles, "group")) else table.groups


def plan_validation(
    table: LabeledTable, training_set: TrainingSet, space: SearchSpace
) -> ValidationPlan:
    """Choose the splits for the rows of `table`, which `training_set` holds encoded."""
    schema = InputSchema.from_table(table)
    compiled = compile_filter(space.neighbor_filter, schema, training_set.encoder, table.rows)
    rows = table.rows
    if space.cv.has_custom_splits:
        splits = space.cv.make_custom_splits(table, training_set.features)
        is_temporal = is_leave_one_out = has_duplicate_groups = False
    else:
        # Ranks, so that a common factor of the weights cannot change the order.
        weights = [] if table.sample_weight is None else [_rank_values(table.sample_weight)]
        contents = np.column_stack([training_set.features, training_set.target, *weights])
        order = compute_content_order(contents)
        training_set, rows = training_set.select_rows(order), rows[order]
        compiled = compiled and compiled.select_rows(order)
        splitter = _build_splitter(table, training_set, order, space)
        is_temporal = splitter.times is not None
        # Under a time window, the rows before a test period are eligible for few of its rows.
        has_time_window = compiled is not None and compiled.has_time_window
        is_leave_one_out = splitter.groups is None and (not is_temporal or has_time_window)
        has_duplicate_groups = not (is_temporal or is_leave_one_out) and table.groups is None
        # A mixture keeps the embeddings of its folds, which should therefore see most rows.
        has_small_folds = (
            space.is_mixture and not is_temporal and len(rows) >= _MIN_ROWS_FOR_SMALL_FOLDS
        )
        fold_count = space.cv.fold_count or (_SMALL_FOLD_COUNT if has_small_folds else _FOLD_COUNT)
        splits = [] if len(rows) < 2 else splitter.make_folds(fold_count)
        if splits and space.cv.fold_count is None:
            splits = _limit_held_out_rows(
                splits, training_set, is_leave_one_out and not is_temporal, space
            )
    plan = ValidationPlan(
        space=space,
        training_set=training_set,
        rows=rows,
        compiled_filter=compiled,
        splits=splits,
        class_count=0 if table.classes is None else len(table.classes),
        class_weights=space.compute_class_weights(table),
        is_temporal=is_temporal,
        is_leave_one_out=is_leave_one_out,
        is_grouped_by_duplicates=has_duplicate_groups,
    )
    return plan if compiled is None else plan.drop_ineligible_rows()


def _rank_values(values: ndarray) -> ndarray:
    return np.unique(values, return_inverse=True)[1]


def _build_splitter(
    table: LabeledTable, training_set: TrainingSet, order: ndarray, space: SearchSpace
) -> Splitter:
    """Return the splitter for `training_set`, whose row i is row `order[i]` of `table`."""
    groups, times = select_split_groups(table, space.neighbor_filter), table.times
    splitter = Splitter(
        len(order),
        classes=training_set.target if table.is_classification else None,
        groups=None if groups is None else groups[order],
        times=None if times is None else times[order],
        seed=space.seed,
    )
    if groups is not None and not splitter.has_two_groups:
        emit_warning("All rows belong to one group, so they were held out one by one.")
        splitter = replace(splitter, groups=None)
    if times is not None and not splitter.has_two_times:
        emit_warning("All rows have the same time, so they were held out at random.")
        splitter = replace(splitter, times=None)
    if splitter.groups is None and training_set.duplicate_groups is not None:
        by_duplicates = replace(
            splitter, groups=find_first_occurrences(training_set.duplicate_groups)
        )
        return by_duplicates if by_duplicates.has_two_groups else splitter
    return splitter


def _limit_held_out_rows(
    splits: list[Split], training_set: TrainingSet, is_leave_one_out: bool, space: SearchSpace
) -> list[Split]:
    """Keep only as many folds and test rows as a comparison of settings needs."""
    splits = splits[::-1]  # the latest period first
    test_counts = np.cumsum([len(split.test) for split in splits])
    min_rows = _MIN_MIXTURE_HELD_OUT_ROWS if space.is_mixture else _MIN_HELD_OUT_ROWS
    splits = splits[: test_counts.searchsorted(min_rows) + 1][:_MAX_SPLITS]
    train, test = splits[0]
    affordable_rows = 500_000 // training_set.features.shape[1]
    max_rows = min(_MAX_HELD_OUT_ROWS, max(_MIN_HELD_OUT_ROWS, affordable_rows))
    if len(test) <= max_rows:
        return splits
    test = np.sort(np.random.default_rng(space.seed).choice(test, max_rows, replace=False))
    if is_leave_one_out:
        train = np.delete(np.arange(training_set.row_count), test)
    return [Split(train, test)]
