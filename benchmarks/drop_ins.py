"""KNNImputer, LocalOutlierFactor and kneighbors_graph against scikit-learn's, and row updates.

    python benchmarks/drop_ins.py DATA_DIRECTORY [impute] [outliers] [graph] [memory] [updates]

DATA_DIRECTORY holds the CSV files in TABLES, of which the standardized numeric columns are used.
Both libraries run with their defaults. `--rows` sets how many rows are sampled from each table.
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import impute, neighbors
from sklearn.preprocessing import scale

import vicinal

TABLES = ["adult", "california_housing", "diamonds", "letter", "lending_club"]
MISSING_RATE = 0.1


def load_matrices(data_directory, row_count):
    rng = np.random.default_rng(0)
    for name in TABLES:
        table = pl.read_csv(data_directory / f"{name}.csv", infer_schema_length=None)
        values = table.select(pl.selectors.numeric()).drop_nulls().to_numpy().astype(float)
        yield name, scale(rng.permutation(values)[:row_count])
    yield "noise", rng.normal(size=(row_count, 30))


def hide_values(X):
    return np.where(np.random.default_rng(0).random(X.shape) < MISSING_RATE, np.nan, X)


def measure_seconds(function, repeat_count=1):
    """Return the shortest time of `function()`, and its result."""
    timings = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        timings.append(time.perf_counter() - start)
    return min(timings), result


def run_imputer(library, X):
    imputer = vicinal.KNNImputer() if library is vicinal else impute.KNNImputer()
    return imputer.fit_transform(X)[np.isnan(X)]


def run_outlier_factor(library, X):
    return library.LocalOutlierFactor().fit(X).negative_outlier_factor_


def run_graph(library, X):
    return library.kneighbors_graph(X, 10, mode="distance").data


def compare_libraries(run, matrices):
    print("| table | shape | scikit-learn, s | Vicinal, s | speedup | equal results |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, X in matrices:
        seconds, result = measure_seconds(partial(run, vicinal, X), 3)
        peer_seconds, expected = measure_seconds(partial(run, neighbors, X), 1 + (seconds < 0.05))
        agreement = np.isclose(result, expected, atol=1e-6).mean()  # the rest are ties
        print(
            f"| {name} | {len(X):,} × {X.shape[1]} | {peer_seconds:.3f} | {seconds:.3f} | "
            f"{peer_seconds / seconds:.1f}× | {agreement:.1%} |",
            flush=True,
        )


def measure_memory(row_count):
    print("| rows × 10 columns | KNNImputer, MB | LocalOutlierFactor, MB |\n|--:|--:|--:|")
    for count in row_count, 4 * row_count:
        X, peaks = np.random.default_rng(0).normal(size=(count, 10)), []
        for run, values in (run_imputer, hide_values(X)), (run_outlier_factor, X):
            run(vicinal, values[:5000])  # compiling takes memory too
            tracemalloc.start()
            run(vicinal, values)
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        print(f"| {count:,} | {peaks[0]:.0f} | {peaks[1]:.0f} |", flush=True)


def measure_updates(width):
    """Add 100 rows to 400,000 and predict 100 queries; then time queries after 1,000 updates."""
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(500_000, width)), rng.normal(size=(2000, width))
    y, model = X.sum(axis=1), vicinal.KNeighborsRegressor()
    refit_seconds, _ = measure_seconds(
        lambda: model.fit(X[:400_000], y[:400_000]).predict(queries[:100]), 3
    )
    update_seconds = []
    for start in range(400_000, 500_000, 100):
        start_time = time.perf_counter()
        model.add_rows(X[start : start + 100], y[start : start + 100])
        if len(update_seconds) < 50:
            model.predict(queries[:100])
            update_seconds.append(time.perf_counter() - start_time)
    updated_seconds, _ = measure_seconds(lambda: model.predict(queries), 3)
    model.fit(X, y)
    fresh_seconds, _ = measure_seconds(lambda: model.predict(queries), 3)
    ratios = np.median(update_seconds) / refit_seconds, updated_seconds / fresh_seconds
    print(f"| {width} | {ratios[0]:.3f} | {ratios[1]:.2f} |", flush=True)


def main():
    cases = ["impute", "outliers", "graph", "memory", "updates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cases", nargs="*", choices=cases)
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Duplicate values")
    matrices = list(load_matrices(arguments.data_directory, arguments.rows))
    for case in arguments.cases or cases:
        print(f"\n{case}\n")
        match case:
            case "impute":
                compare_libraries(run_imputer, [(name, hide_values(X)) for name, X in matrices])
            case "outliers":
                compare_libraries(run_outlier_factor, matrices)
            case "graph":
                compare_libraries(run_graph, matrices)
            case "memory":
                measure_memory(arguments.rows)
            case "updates":
                print("| columns | update / refit | queries, updated / fresh |\n|--:|--:|--:|")
                for width in 4, 16:
                    measure_updates(width)


if __name__ == "__main__":
    main()
