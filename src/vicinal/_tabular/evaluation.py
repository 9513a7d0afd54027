"""Predicting labeled rows with a fitted table model, for `evaluate` and `score`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._evaluation import MAJORITY_CLASS, MEAN
from vicinal._model_selection.held_out_predictions import HeldOutPredictions, ModelOutputs
from vicinal._prediction.fitted_classifier import FittedClassifier, encode_labels
from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import RawPredictions, has_prediction
from vicinal._preprocessing import find_duplicate_groups, match_training_rows
from vicinal._utils.formatting import format_percent

_MAX_USUAL_DUPLICATE_SHARE = 0.1


class ScoredRows[Raw: RawPredictions](NamedTuple):
    raw: Raw
    target: pl.Series
    sample_weight: ndarray | None


def predict_for_score[Raw: RawPredictions](
    fitted: FittedTable[Raw], X: object, y: object, sample_weight: object, n_jobs: int | None
) -> ScoredRows[Raw]:
    """Predict the rows of `X` that have a target, and keep those that get a prediction."""
    labeled = fitted.read_labeled_input(X, y)
    queries = fitted.table.make_queries(labeled.table.take(labeled.positions))
    raw = fitted.predict_with_warnings(queries, n_jobs)
    is_defined = has_prediction(raw.outputs)
    if not is_defined.any():
        raise ValueError("No row has an eligible neighbor, so there is nothing to score.")
    positions = labeled.positions[is_defined]
    weights = None if sample_weight is None else np.asarray(sample_weight, float)[positions]
    return ScoredRows(raw.select_queries(is_defined), labeled.target.filter(is_defined), weights)


def predict_labeled_rows(
    fitted: FittedTable,
    X: object,
    y: object,
    neighbor_filter: NeighborFilter | None,
    n_jobs: int | None,
) -> HeldOutPredictions:
    """Predict the rows of `X` that have a target, none of them from itself."""
    labeled = fitted.read_labeled_input(X, y)
    queries = fitted.table.make_queries(labeled.table.take(labeled.positions), neighbor_filter)
    notes = []
    if isinstance(fitted, FittedClassifier):
        actual, labels = encode_labels(labeled.target, fitted.classes)
        baselines = {MAJORITY_CLASS: np.tile(fitted.class_frequencies, (len(queries), 1))}
        if actual.min() >= len(fitted.classes):
            notes.append("None of these rows has a class that the model knows. Check the spelling.")
    else:
        actual, labels = labeled.target.to_numpy(), None
        mean = np.average(fitted.targets, weights=fitted.sample_weight)
        baselines = {MEAN: np.full(len(queries), mean)}

    queries, training_row_count = _exclude_training_rows(fitted, queries, actual)
    if training_row_count:
        notes.append(
            f"The model holds {training_row_count:,} of these {len(actual):,} rows, so each was "
            "left out of its own vote. They still shaped the model: on new rows it may score lower."
        )
    raw = fitted.predict_raw(queries, n_jobs)
    if (duplicate_share := np.mean(raw.nearest_distances == 0)) > _MAX_USUAL_DUPLICATE_SHARE:
        notes.append(
            f"{format_percent(duplicate_share, 0)} of the scored rows have an exact duplicate "
            "among the training rows. If new rows will not, expect a worse score."
        )
    return HeldOutPredictions(
        method="given for the test",
        target_name=fitted.target_name,
        row_numbers=labeled.positions,
        inputs=queries.rows,
        actual=actual,
        labels=labels,
        outputs=ModelOutputs.from_raw(fitted, raw),
        baselines=baselines,
        notes=notes,
    )


def _exclude_training_rows(
    fitted: FittedTable, queries: Queries, actual: ndarray
) -> tuple[Queries, int]:
    """Make queries that are training rows ignore themselves, and count those queries.

    In a table full of duplicates, such as an oversampled one, they ignore their duplicates too.
    """
    table, targets = fitted.table, fitted.targets
    features = table.encode_rows()
    positions = match_training_rows(features, queries.features, targets, actual)
    is_classification = fitted.task == "classification"
    inputs = table.rows[table.encoder.columns]
    groups = find_duplicate_groups(inputs, pl.Series(targets), is_classification)
    if groups is None:
        count = int(np.count_nonzero(positions >= 0)) if len(targets) > 1 else 0
        return replace(queries, excluded_positions=positions if count else None), count

    codes, firsts = np.unique(groups, return_index=True)
    matches = match_training_rows(features[firsts], queries.features, targets[firsts], actual)
    # Some new rows are duplicates too, but not all of them.
    if len(codes) < 2 or (positions.max() < 0 and matches.min() < 0):
        return queries, 0
    query_groups = np.where(matches >= 0, codes[matches], -1)
    return queries.exclude_groups(groups, query_groups), int(np.count_nonzero(matches >= 0))
