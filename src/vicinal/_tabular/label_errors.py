"""Labels that disagree with the out-of-fold prediction from similar rows."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._inspection.outliers import LISTED_NEIGHBOR_COUNT, OutlierDetector
from vicinal._preprocessing import (
    LabeledTable,
    Role,
    TrainingSet,
    compute_content_order,
    find_first_copies,
)
from vicinal._schema.column_type import TypedFrame
from vicinal._tabular.classification import TableClassifier
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import collect_warnings

_MAX_ROWS_FOR_FIVE_FOLDS = 10_000
# A label is flagged if its probability is below this fraction of its class's average.
_MAX_RELATIVE_PROBABILITY = 0.2


def find_label_errors(table: LabeledTable, n_jobs: int | None) -> pl.DataFrame:
    """Return `AuditResult.label_errors` for the rows of `table`, in row order."""
    # Any row may inform on any other, so a time is an ordinary column here.
    roles = {name: table.roles[name] for name in table.rows.columns}
    for name in [name for name, role in roles.items() if role == "time"]:
        roles[name] = "date" if table.rows[name].dtype.is_temporal() else "number"
    check_labels = _check_classes if table.is_classification else _check_numbers
    findings = check_labels(table, roles, n_jobs)
    positions = pl.Series(table.positions)
    return findings.select(
        row=positions,
        score="score",
        is_flagged="is_flagged",
        label=table.target,
        suggested="suggested",
        neighbors=pl.lit(positions.implode()).list.gather("neighbors"),
    )


def _check_numbers(
    table: LabeledTable, roles: Mapping[str, Role], n_jobs: int | None
) -> pl.DataFrame:
    name = "_" + max(roles, key=len)  # differs from every column name
    rows = table.rows.with_columns(table.target.alias(name))
    outliers = OutlierDetector(rows, {**roles, name: "number"}, n_jobs).find_outliers([name])
    return outliers.with_columns(suggested=pl.col("expected").cast(pl.Float64))


def _check_classes(
    table: LabeledTable, roles: Mapping[str, Role], n_jobs: int | None
) -> pl.DataFrame:
    codes, folds = table.encoded_target, _assign_folds(table)
    probabilities = np.zeros((len(codes), codes.max() + 1))
    k = min(LISTED_NEIGHBOR_COUNT, len(codes) - int(np.bincount(folds).max()))
    if not k:
        raise ValueError("Finding label errors takes at least 2 rows or groups with a target.")
    neighbors = np.empty((len(codes), k), np.int64)
    rows = TypedFrame(table.rows, table.types)
    for fold in track_progress(np.unique(folds).tolist(), "Checking labels"):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        with collect_warnings():  # they would describe the fold, not the table
            model = TableClassifier(roles=roles, n_jobs=n_jobs)
            model.fit(rows.take(train), codes[train])
            probabilities[test[:, None], model.classes_] = model.predict_proba(rows.take(test))
            neighbors[test] = train[model.kneighbors(rows.take(test), k, return_distance=False)]

    label_probabilities = probabilities[np.arange(len(codes)), codes]
    class_means = np.bincount(codes, label_probabilities) / np.bincount(codes)
    is_unlikely = label_probabilities <= _MAX_RELATIVE_PROBABILITY * class_means[codes]
    suggested = probabilities.argmax(axis=1)
    return pl.DataFrame(
        {
            "score": 1 - label_probabilities,
            "is_flagged": is_unlikely & (suggested != codes) & (probabilities.max(axis=1) > 0.5),
            "suggested": table.target.unique().sort().gather(suggested),
            "neighbors": pl.Series(neighbors).arr.to_list(),
        }
    )


def _assign_folds(table: LabeledTable) -> ndarray:
    """Return each row's fold. Groups and copies stay together, and row order does not matter."""
    with collect_warnings():
        features = TrainingSet.from_table(table).features
    order = compute_content_order(np.column_stack([features, table.encoded_target]))
    order = order[np.argsort(table.encoded_target[order], kind="stable")]  # stratifies
    groups = table.groups
    if groups is None:
        groups = find_first_copies(table.rows[table.feature_columns])
    _, first_ranks, group_indices = np.unique(groups[order], return_index=True, return_inverse=True)
    fold_count = 5 if len(order) <= _MAX_ROWS_FOR_FIVE_FOLDS else 2
    folds = np.empty(len(order), np.intp)
    folds[order] = (first_ranks.argsort().argsort() % fold_count)[group_indices]
    return folds
