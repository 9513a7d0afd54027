"""TableImputer and audit_table against scikit-learn, on real tables with planted faults.

    python benchmarks/unsupervised.py DATA_DIRECTORY [--cases impute cells rows labels scale]
        [--tables NAME ...] [--rows 1500] [--default-forest]

DATA_DIRECTORY has CSV files and an index.csv with the columns name, target and task.

IterativeImputer gets 30 extra trees and 4 iterations, to keep the run short. --default-forest gives
it scikit-learn's defaults, a random forest of 100 trees and 10 iterations, and takes minutes.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import gmean
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestRegressor,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

import vicinal

DEFAULT_CASES = ["impute", "cells", "rows", "labels"]
NUMERIC_TABLES = ["diamonds", "california_housing", "concrete", "abalone", "penguins"]
LABELED_TABLES = ["penguins", "vehicle"]
MISSING_FRACTION, ERROR_FRACTION, FLIPPED_FRACTION = 0.1, 0.02, 0.05


class Table(NamedTuple):
    """Complete, distinct rows. The `numbers` are the Float64 columns that get faults."""

    rows: pl.DataFrame
    numbers: list[str]
    target: pl.Series


def load_table(directory, name, row_count):
    index = pl.read_csv(directory / "index.csv")
    target = index.filter(name=name)["target"].item()
    rows = vicinal.read_table(directory / f"{name}.csv")
    rows = pl.DataFrame([column for column in rows if column.null_count() < len(rows) / 4])
    rows = rows.drop_nulls().unique(maintain_order=True)
    rows = rows.sample(min(row_count, len(rows)), shuffle=True, seed=0)
    roles = vicinal.TableImputer().fit(rows).roles_
    usable = [column for column in rows if roles[column.name] in ("number", "place", "category")]
    numbers = [
        column.name for column in usable if column.dtype.is_numeric() and column.n_unique() > 2
    ]
    frame = pl.DataFrame(usable).with_columns(pl.col(numbers).cast(pl.Float64))
    return Table(frame, numbers, rows[target])


def encode_for_peers(rows, numbers):
    """Return the standardized numbers, followed by indicators of the other columns' levels."""
    values = rows[numbers].to_numpy()
    standardized = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    others = rows.drop(numbers)
    return (
        np.hstack([standardized, others.to_dummies().to_numpy()]) if others.width else standardized
    )


def replace_numbers(table, values):
    return table.rows.with_columns(pl.DataFrame(values, table.numbers, orient="row").fill_nan(None))


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def benchmark_imputation(table, rng, use_default_forest):
    """Return ratios of the root mean squared error, in standard deviations, and of the time."""
    truth = table.rows[table.numbers].to_numpy()
    is_hidden = rng.random(truth.shape) < MISSING_FRACTION
    observed = np.where(is_hidden, np.nan, truth)
    rows = replace_numbers(table, observed)
    means, deviations = np.nanmean(observed, axis=0), np.nanstd(observed, axis=0)

    def compute_error(standardized):
        errors = standardized[:, : truth.shape[1]] - (truth - means) / deviations
        return np.sqrt(np.mean(errors[is_hidden] ** 2))

    filled, seconds = time_call(vicinal.TableImputer().fit_transform, rows)
    error = compute_error((filled[table.numbers].to_numpy() - means) / deviations)
    matrix = encode_for_peers(rows, table.numbers)
    forest = ExtraTreesRegressor(30, n_jobs=-1, random_state=0)
    iterative = IterativeImputer(forest, max_iter=4, skip_complete=True, random_state=0)
    if use_default_forest:
        forest = RandomForestRegressor(n_jobs=-1, random_state=0)
        iterative.set_params(estimator=forest, max_iter=10)
    forest_filled, forest_seconds = time_call(iterative.fit_transform, matrix)
    return {
        "error": error,
        "/ KNNImputer": error / compute_error(KNNImputer().fit_transform(matrix)),
        "/ forest": error / compute_error(forest_filled),
        "time / forest": seconds / forest_seconds,
    }


def insert_cell_errors(table, rng):
    """Replace one value in some rows by another row's, at least a standard deviation away."""
    values = table.rows[table.numbers].to_numpy(writable=True)
    original = values.copy()
    rows = rng.choice(len(values), round(ERROR_FRACTION * len(values)), replace=False)
    for row, column in zip(rows, rng.integers(values.shape[1], size=len(rows)), strict=True):
        candidates = original[:, column]
        is_far = np.abs(candidates - candidates[row]) >= candidates.std()
        values[row, column] = rng.choice(candidates[is_far])
    return replace_numbers(table, values), np.isin(np.arange(len(values)), rows)


def insert_row_outliers(table, rng):
    """Add noise of one standard deviation to every number of some rows."""
    values = table.rows[table.numbers].to_numpy(writable=True)
    is_outlier = rng.permutation(len(values)) < round(ERROR_FRACTION * len(values))
    values[is_outlier] += rng.normal(size=values[is_outlier].shape) * values.std(axis=0)
    return replace_numbers(table, values), is_outlier


def compute_best_peer_precision(rows, numbers, is_planted):
    matrix = encode_for_peers(rows, numbers)
    peer_scores = [
        -LocalOutlierFactor().fit(matrix).negative_outlier_factor_,
        -IsolationForest(random_state=0).fit(matrix).score_samples(matrix),
        NearestNeighbors().fit(matrix).kneighbors()[0][:, -1],
    ]
    return max(average_precision_score(is_planted, scores) for scores in peer_scores)


def compare_outlier_scores(table, rows, is_planted):
    scores = vicinal.audit_table(rows).outliers.sort("row")["score"]
    precision = average_precision_score(is_planted, scores)
    best = compute_best_peer_precision(rows, table.numbers, is_planted)
    return {"average precision": precision, "/ best peer": precision / best}


def benchmark_cell_errors(table, rng):
    flagged = vicinal.audit_table(table.rows).outliers["is_flagged"].sum()
    results = compare_outlier_scores(table, *insert_cell_errors(table, rng))
    return results | {"% flagged as is": 100 * flagged / len(table.rows)}


def benchmark_row_outliers(table, rng):
    return compare_outlier_scores(table, *insert_row_outliers(table, rng))


def benchmark_label_errors(table, rng):
    classes, codes = np.unique(table.target.to_numpy(), return_inverse=True)
    is_flipped = rng.permutation(len(codes)) < round(FLIPPED_FRACTION * len(codes))
    codes = (codes + is_flipped * rng.integers(1, len(classes), len(codes))) % len(classes)
    X = table.rows.drop(table.target.name)
    audit = vicinal.audit_table(X, codes, task="classification")
    precision = average_precision_score(is_flipped, audit.label_errors.sort("row")["score"])
    matrix = encode_for_peers(X, [name for name in table.numbers if name in X.columns])
    folds = KFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(
        HistGradientBoostingClassifier(), matrix, codes, cv=folds, method="predict_proba"
    )
    peer = average_precision_score(is_flipped, -probabilities[np.arange(len(codes)), codes])
    return {"average precision": precision, "/ HistGradientBoosting": precision / peer}


def benchmark_scale(row_count, column_count, rng):
    """Return the time of imputing and auditing a synthetic table, relative to one default fit."""
    latent = rng.normal(size=(row_count, 6))
    values = np.tanh(latent @ rng.normal(size=(6, column_count + 1)) / 2)
    values += rng.normal(0, 0.1, values.shape)
    X, y = values[:, 1:], values[:, 0]
    _, fit_seconds = time_call(vicinal.TableRegressor().fit, X, y)
    incomplete = np.where(rng.random(X.shape) < MISSING_FRACTION, np.nan, X)
    return {
        "fit seconds": fit_seconds,
        "impute / fit": time_call(vicinal.TableImputer().fit_transform, incomplete)[1]
        / fit_seconds,
        "audit / fit": time_call(vicinal.audit_table, X)[1] / fit_seconds,
    }


def print_results(title, results):
    """Print a Markdown table, with the geometric mean of each ratio."""
    columns = list(next(iter(results.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, values in results.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values.values())} |")
    means = [
        f"{gmean([values[column] for values in results.values()]):.2f}" if "/" in column else ""
        for column in columns
    ]
    print(f"| geometric mean | {' | '.join(means)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--cases", nargs="+", choices=[*DEFAULT_CASES, "scale"], default=DEFAULT_CASES
    )
    parser.add_argument("--tables", nargs="+", help="instead of each case's own few")
    parser.add_argument("--rows", type=int, default=1500, help="sampled from each table")
    parser.add_argument("--default-forest", action="store_true")
    arguments = parser.parse_args()
    cases = {
        "impute": (
            partial(benchmark_imputation, use_default_forest=arguments.default_forest),
            NUMERIC_TABLES,
        ),
        "cells": (benchmark_cell_errors, NUMERIC_TABLES),
        "rows": (benchmark_row_outliers, NUMERIC_TABLES),
        "labels": (benchmark_label_errors, LABELED_TABLES),
    }
    warnings.simplefilter("ignore")
    warm_up = np.random.default_rng(0).normal(size=(4000, 4))  # compiles the kernels
    vicinal.audit_table(warm_up)
    vicinal.TableRegressor().fit(warm_up[:200, 1:], warm_up[:200, 0])

    for case in arguments.cases:
        if case == "scale":
            results = {
                f"{row_count:,} × {column_count}": benchmark_scale(
                    row_count, column_count, np.random.default_rng(0)
                )
                for row_count, column_count in [(100_000, 30), (50_000, 30), (50_000, 15)]
            }
        else:
            benchmark, names = cases[case]
            results = {
                name: benchmark(
                    load_table(arguments.directory, name, arguments.rows), np.random.default_rng(0)
                )
                for name in arguments.tables or names
            }
        print_results(case, results)


if __name__ == "__main__":
    main()
