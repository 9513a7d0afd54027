"""Scoring a whole fitting procedure, by repeating it without the rows that it is scored on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._evaluation import MAJORITY_CLASS, MEAN, Evaluation
from vicinal._model_selection.baselines import BaselineData, predict_baselines, predict_constant
from vicinal._model_selection.fitting import fit_table
from vicinal._model_selection.held_out_predictions import (
    HeldOutPredictions,
    ModelOutputs,
    expand_classes,
)
from vicinal._model_selection.search_space import SearchSpace
from vicinal._model_selection.split import Split, Splitter
from vicinal._model_selection.user_splits import CrossValidation
from vicinal._preprocessing import (
    LabeledTable,
    TableEncoder,
    TrainingSet,
    describe_target_leakage,
    detect_target_leakage,
    find_repeated_ids,
    get_columns_with_role,
)
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import collect_warnings

_MAX_ROWS_FOR_FOLDS = 3000
_MAX_ROWS_FOR_FIVE_FOLDS = 1000  # beyond this, three give nearly the same score in half the time
_HOLDOUT_FRACTION, _MAX_HOLDOUT_ROWS = 0.2, 20_000
_TIME_BIN_COUNT = 30  # rows close in time err together, so confidence intervals count time bins


class SplitPredictor(Protocol):
    def __call__(self, table: LabeledTable, split: Split) -> ModelOutputs:
        """Fit on `split.train` and predict `split.test`, with a column for every class."""


@dataclass(frozen=True)
class TableSplitPredictor:
    """Refits a table model, including its model selection."""

    space: SearchSpace

    def __call__(self, table: LabeledTable, split: Split) -> ModelOutputs:
        fold = table.select_rows(split.train)
        fitted = fit_table(fold, TrainingSet.from_table(fold), self.space.drop_input_splits())
        queries = fitted.table.encode_queries(table.rows[split.test])
        outputs = ModelOutputs.from_raw(fitted, fitted.predict_raw(queries, self.space.n_jobs))
        if table.classes is None:
            return outputs
        codes, class_count = np.unique(table.encoded_target[split.train]), len(table.classes)
        weighted = outputs.weighted_probabilities
        return ModelOutputs(
            expand_classes(outputs.values, codes, class_count),
            None if weighted is None else expand_classes(weighted, codes, class_count),
        )


class _SplitPlan(NamedTuple):
    splits: list[Split]
    method: str  # completes "Scored on N rows"
    times: ndarray | None


@dataclass(frozen=True, kw_only=True)
class CrossValidator:
    """Chooses the splits of a table, and scores a predictor and the baselines on them."""

    table: LabeledTable
    predict_split: SplitPredictor
    groups: ndarray | None  # of the role `group`
    cv: CrossValidation = field(default_factory=CrossValidation)
    fixed_k: int | None = None
    seed: int = 0
    n_jobs: int | None = None

    @cached_property
    def leakage_notes(self) -> list[str]:
        """A note if a column nearly determines the target, which no split can make up for."""
        if not self.table.feature_columns:
            return []
        with collect_warnings():
            columns = detect_target_leakage(TrainingSet.from_table(self.table))
        return [describe_target_leakage(columns, self.table.target.name)] if columns else []

    def evaluate(self, holdout: float | None) -> Evaluation:
        """Score by cross-validation or on a holdout, and on the latest rows if there is a date."""
        evaluation = self._score_splits(self._plan_splits(holdout))
        latest_plan = self._plan_latest_split() if self.table.times is None else None
        if latest_plan is None:
            return evaluation
        return replace(evaluation, latest=self._score_splits(latest_plan))

    def predict_baselines(self, train: ndarray, queries: pl.DataFrame) -> dict[str, ndarray]:
        """Fit the baselines on the rows at `train`, and return their outputs for `queries`."""
        table = self.table
        targets = table.encoded_target[train]
        weights = None if table.sample_weight is None else table.sample_weight[train]
        class_count = 0 if table.classes is None else len(table.classes)
        constant = predict_constant(targets, class_count, weights)
        name = MAJORITY_CLASS if class_count else MEAN
        outputs = {name: np.repeat([constant], len(queries), axis=0)}
        if not table.feature_columns:
            return outputs
        rows = table.rows[train]
        with collect_warnings():
            encoder = TableEncoder.fit(rows, table.roles)
        data = BaselineData(encoder, rows, targets, class_count, weights)
        return outputs | predict_baselines(data, queries, self.n_jobs)

    @cached_property
    def _splitter(self) -> Splitter:
        table = self.table
        return Splitter(
            len(table.rows),
            classes=table.encoded_target if table.is_classification else None,
            groups=table.duplicate_groups if self.groups is None else self.groups,
            times=table.times,
            seed=self.seed,
        )

    @property
    def _holdout_fraction(self) -> float:
        return min(_HOLDOUT_FRACTION, _MAX_HOLDOUT_ROWS / len(self.table.rows))

    def _plan_splits(self, holdout: float | None) -> _SplitPlan:
        table, row_count = self.table, len(self.table.rows)
        if holdout is None and self.cv.has_custom_splits:
            splits = self.cv.make_custom_splits(table, np.empty((row_count, 1)))
            return _SplitPlan(splits, "by the splits given as cv", table.times)
        grouping = ""
        if self.groups is not None:
            grouping = f", each {get_columns_with_role(table.roles, 'group')[0]!r} held out whole"
        elif table.duplicate_groups is not None:
            grouping = ", copies of a row held out together"
        latest = "".join(f"the latest by {n!r}" for n in get_columns_with_role(table.roles, "time"))
        if holdout is None and (self.cv.fold_count or latest or row_count <= _MAX_ROWS_FOR_FOLDS):
            default_count = 3 if latest or row_count > _MAX_ROWS_FOR_FIVE_FOLDS else 5
            splits = self._splitter.make_folds(self.cv.fold_count or default_count)
            method = f"by {len(splits)}-fold cross-validation"
            if latest:
                method = f"{latest}, in {len(splits)} rolling periods"
        else:
            splits = [
                self._splitter.make_holdout(self._holdout_fraction if holdout is None else holdout)
            ]
            method = latest or "held out at random"
        return _SplitPlan(splits, method + grouping, table.times)

    def _plan_latest_split(self) -> _SplitPlan | None:
        for name in get_columns_with_role(self.table.roles, "date"):
            times = self.table.rows[name].to_physical().cast(pl.Float64).to_numpy()
            splitter = replace(self._splitter, times=times)
            if splitter.has_two_times:
                split = splitter.make_holdout(self._holdout_fraction)
                return _SplitPlan([split], f"the latest by {name!r}", times)
        return None

    def _score_splits(self, plan: _SplitPlan) -> Evaluation:
        table, outputs, baseline_parts = self.table, [], []
        with collect_warnings():  # they would describe a part of the table as if it were the whole
            for split in track_progress(plan.splits, "Scoring"):
                outputs.append(self.predict_split(table, split))
                baseline_parts.append(self.predict_baselines(split.train, table.rows[split.test]))
        tested = np.concatenate([split.test for split in plan.splits])
        order = tested.argsort(kind="stable")
        tested = tested[order]
        baselines = {
            name: np.concatenate([part[name] for part in baseline_parts])[order]
            for name in baseline_parts[0]
        }
        if table.classes is not None:
            # Frequencies that differ by fold would rank the rows, which a constant must not.
            baselines[MAJORITY_CLASS][:] = baselines[MAJORITY_CLASS].mean(axis=0)
        return HeldOutPredictions(
            method=plan.method,
            target_name=table.target.name,
            row_numbers=table.positions[tested],
            inputs=table.rows[tested],
            actual=table.encoded_target[tested],
            labels=None if table.classes is None else table.classes.tolist(),
            outputs=ModelOutputs.concatenate(outputs).select_rows(order),
            baselines=baselines,
            groups=self._group_dependent_rows(tested, plan.times),
            notes=self._describe_caveats(plan.splits) + self.leakage_notes,
        ).score()

    def _group_dependent_rows(self, tested: ndarray, times: ndarray | None) -> ndarray | None:
        if self._splitter.groups is not None:
            return self._splitter.groups[tested]
        if times is None:
            return None
        ranks = np.sort(times[tested]).searchsorted(times[tested])
        return ranks * _TIME_BIN_COUNT // len(tested)

    def _describe_caveats(self, splits: list[Split]) -> list[str]:
        notes = []
        train_count = min(len(split.train) for split in splits)
        if self.fixed_k is not None and self.fixed_k > train_count:
            notes.append(
                f"With rows held out only {train_count} were left, so they stood in for "
                f"k = {self.fixed_k}."
            )
        if self.table.groups is None and (
            ids := find_repeated_ids(self.table.rows, self.table.roles)
        ):
            notes.append(
                f"Scored rows share their {ids[0]!r} with training rows. If new rows will not, "
                "give it the role group."
            )
        return notes
