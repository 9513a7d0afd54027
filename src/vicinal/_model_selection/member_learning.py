"""Learning each metric once per split, for validation, and once more for the final model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call

import numpy as np

from vicinal._metric_learning import (
    MAX_TRAINING_ROWS,
    EmbeddingLearner,
    FittedMetric,
    GamNcaLearner,
    TrainedEmbedding,
    average_embeddings,
    build_embedding_basis,
)
from vicinal._model_selection.search_space import LEARNED
from vicinal._model_selection.split import Split
from vicinal._model_selection.validation import FoldNeighbors, ValidationPlan
from vicinal._prediction.adjustment import GamAdjustment, TargetAdjustment
from vicinal._prediction.local_slopes import LocalSlopeAdjustment
from vicinal._utils.parallel import map_parallel

_MIN_PARALLEL_ROWS = 500  # below this, the tasks are mostly Python code that holds the GIL
_MAX_EMBEDDING_ROWS, _MAX_EMBEDDING_VALUES = 100_000, 10_000_000  # rows × features
_MAX_SAMPLED_ROWS = 3000
_MIN_RUN_COUNT = 2  # per kind of embedding, over all splits
_HIDDEN_UNITS = 80
_SMALL_TABLE_STEPS, _MAX_STEPS = (100, 300), 1000
_STEP_FACTOR = 5  # steps = factor × √rows
_ADDITIVE_STEP_FRACTION = 0.3
_DROPOUT_FACTOR, _DROPOUT_RANGE = 6, (0.03, 0.2)  # dropout = factor / √rows


@dataclass(frozen=True)
class LearnedMetrics:
    """One kind of metric: as learned without each split's test rows, and for the final model."""

    name: str
    by_split: Sequence[FittedMetric]
    final: FittedMetric

    def search_folds(self, plan: ValidationPlan, k: int) -> list[FoldNeighbors]:
        """Find the `k` nearest rows of each split's test rows, under that split's metric."""
        pairs = zip(self.by_split, plan.splits, strict=True)
        return [plan.search_fold(metric, split, k) for metric, split in pairs]

    def adjust_folds(
        self, plan: ValidationPlan, folds: Sequence[FoldNeighbors], slope_ridge: float | None = None
    ) -> list[FoldNeighbors]:
        """Return `folds` with the adjustment of each split's metric. See `build_adjustment`."""
        return [
            plan.adjust_fold(fold, split, build_adjustment(plan, metric, slope_ridge))
            for fold, metric, split in zip(folds, self.by_split, plan.splits, strict=True)
        ]


def learn_member_metrics(plan: ValidationPlan) -> list[LearnedMetrics]:
    """Return the primary metric and then the embeddings, or [] if there is nothing to learn."""

    def learn_primary() -> list[LearnedMetrics]:
        primary = learn_primary_metric(plan)
        return [] if primary is None else [primary]

    primary, embeddings = run_tasks([learn_primary, lambda: _learn_embeddings(plan)], plan)
    return primary + embeddings if primary else []


def learn_primary_metric(plan: ValidationPlan) -> LearnedMetrics | None:
    """Learn the per-column metric, or return None if some split has nothing to learn."""
    space, row_count = plan.space, plan.training_set.row_count
    subsets = [split.train for split in plan.splits]
    # A single split that has nearly all the rows the learner can use makes a refit pointless.
    is_representative = len(subsets[0]) >= min(MAX_TRAINING_ROWS, 0.85 * row_count)
    if plan.is_temporal or len(subsets) > 1 or not is_representative:
        subsets.append(np.arange(row_count))
    learner = GamNcaLearner(any(space.adjust_options), space.seed, space.n_jobs)

    def learn_metric(rows: np.ndarray) -> FittedMetric | None:
        return learner.fit(plan.training_set.select_rows(rows))

    results = run_tasks([partial(learn_metric, rows) for rows in subsets], plan)
    metrics = [metric for metric in results if metric is not None]
    if len(metrics) < len(subsets):
        return None
    return LearnedMetrics(LEARNED, metrics[: len(plan.splits)], metrics[-1])


def _learn_embeddings(plan: ValidationPlan) -> list[LearnedMetrics]:
    """Learn an additive embedding and one with interactions, each an average of several runs.

    Each run stops when the loss on its split's test rows stops falling. The final metric averages
    the runs of all splits, so that every row has shaped it and nothing is trained again.
    """
    data = plan.training_set
    max_rows = min(_MAX_EMBEDDING_ROWS, max(2000, _MAX_EMBEDDING_VALUES // data.features.shape[1]))
    rng = np.random.default_rng(plan.space.seed)
    sample = data.select_rows(rng.permutation(data.row_count)[:max_rows])
    basis = build_embedding_basis(sample)
    if basis is None or np.ptp(sample.target) == 0:
        return []
    learners = _configure_learners(sample.drop_duplicates().row_count)

    def train_run(
        learner: EmbeddingLearner, split: Split, run: int, step_count: int | None = None
    ) -> TrainedEmbedding:
        rng = np.random.default_rng([plan.space.seed, run, learner.hidden_units])
        rows = rng.permutation(_drop_duplicate_rows(split.train, data.duplicate_groups))[:max_rows]
        subset = data.select_rows(np.append(rows, rng.permutation(split.test)))
        learner = replace(learner, random_state=int(rng.integers(2**31)))
        return learner.train_embedding(basis, subset, len(split.test), step_count)

    def average_runs(runs: Sequence[TrainedEmbedding]) -> FittedMetric:
        return average_embeddings([run.metric for run in runs], sample.features[:_MAX_SAMPLED_ROWS])

    split_count = len(plan.splits)
    splits = plan.splits * max(1, round(_MIN_RUN_COUNT / split_count))
    tasks = [
        partial(train_run, learner, split, run)
        for learner in learners.values()
        for run, split in enumerate(splits)
    ]
    all_runs, results = run_tasks(tasks, plan), []
    for i, (name, learner) in enumerate(learners.items()):
        runs = all_runs[i * len(splits) : (i + 1) * len(splits)]
        by_split = [average_runs(runs[j::split_count]) for j in range(split_count)]
        if plan.is_temporal or plan.space.cv.has_custom_splits:
            # Such splits may train on few rows, and never on the latest ones.
            all_rows = Split(np.arange(data.row_count), np.empty(0, np.intp))
            steps = [run.step_count for run in runs[:_MIN_RUN_COUNT]]
            runs = run_tasks(
                [partial(train_run, learner, all_rows, *s) for s in enumerate(steps)], plan
            )
        results.append(LearnedMetrics(name, by_split, average_runs(runs)))
    return results


def build_adjustment(
    plan: ValidationPlan, metric: FittedMetric, slope_ridge: float | None = None
) -> TargetAdjustment:
    """Return the adjustment learned with `metric`; with local slopes if `slope_ridge` is given.

    `slope_ridge` is in units of the variance of the GAM's residuals.
    """
    adjustment, data = metric.adjustment, plan.training_set
    assert adjustment is not None
    if slope_ridge is None:
        return GamAdjustment(adjustment)
    stride = 1 + data.row_count // _MAX_SAMPLED_ROWS
    features, targets = data.features[::stride], data.target[::stride]
    # A held-out target can be negative although the logarithm suited all others.
    targets = targets if adjustment.link.offset is None else np.maximum(targets, 0)
    residuals = adjustment.link.transform_targets(targets) - adjustment.compute_scores(features)
    return LocalSlopeAdjustment.from_rows(
        adjustment, features, slope_ridge * float(residuals.var())
    )


def _drop_duplicate_rows(rows: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return rows if groups is None else rows[np.sort(np.unique(groups[rows], return_index=True)[1])]


def _configure_learners(row_count: int) -> dict[str, EmbeddingLearner]:
    """More rows support more steps and need less dropout. The additive map converges sooner."""
    steps = int(np.clip(row_count / 2, *_SMALL_TABLE_STEPS))
    steps = int(np.clip(_STEP_FACTOR * np.sqrt(row_count), steps, _MAX_STEPS))
    dropout = float(np.clip(_DROPOUT_FACTOR / np.sqrt(row_count), *_DROPOUT_RANGE))
    return {
        "interaction embedding": EmbeddingLearner(_HIDDEN_UNITS, dropout, steps),
        "additive embedding": EmbeddingLearner(0, dropout, int(steps * _ADDITIVE_STEP_FRACTION)),
    }


def run_tasks[T](tasks: Sequence[Callable[[], T]], plan: ValidationPlan) -> list[T]:
    """Return the results of `tasks`, which run in parallel unless the table is small."""
    n_jobs = plan.space.n_jobs if plan.training_set.row_count > _MIN_PARALLEL_ROWS else 1
    return map_parallel(call, tasks, n_jobs)
