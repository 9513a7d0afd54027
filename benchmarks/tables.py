"""The default table models: interval coverage, a forecast, and the time to fit and to predict.

    python benchmarks/tables.py DATA_DIRECTORY [PART ...] [--tables NAME ...]

DATA_DIRECTORY is as for accuracy.py. The parts intervals, forecast and latency run by default;
search and growth take minutes.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import vicinal

MAX_INTERVAL_ROWS = 12_000
GRID_SETTINGS_PER_METRIC = 14  # 7 values of k × 2 weight functions


def load_table(data_directory, name):
    """Return a table's features, its target, and whether that is a class."""
    entry = pd.read_csv(data_directory / "index.csv", index_col="name").loc[name]
    path = data_directory / f"{name}.csv"
    table = pd.read_csv(path, keep_default_na=False, na_values=["", "NA", "?"])
    return table, table.pop(entry["target"]), entry["task"] == "classification"


def create_model(is_classification):
    return vicinal.TableClassifier() if is_classification else vicinal.TableRegressor()


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_coverage(X, y, train_count, seed):
    """Return the coverage of the 90% intervals, overall and in the highest fifth of predictions."""
    order = np.random.default_rng(seed).permutation(len(y))[:MAX_INTERVAL_ROWS]
    train, test = np.split(order, [train_count])
    frame = vicinal.TableRegressor().fit(X.iloc[train], y[train]).predict_frame(X.iloc[test])
    predicted, lower, upper = frame["prediction", "lower", "upper"].to_numpy().T
    is_covered = (lower <= y[test]) & (y[test] <= upper)
    return is_covered.mean(), is_covered[predicted >= np.quantile(predicted, 0.8)].mean()


def report_intervals(data_directory, names):
    print("| table | covered | in the top fifth | from 300 rows | in the top fifth |")
    print("|---|--:|--:|--:|--:|")
    for name in names or ["abalone", "ames", "concrete", "power_plant"]:
        X, y, is_classification = load_table(data_directory, name)
        if is_classification:
            continue
        row_count, measure = (
            min(len(y), MAX_INTERVAL_ROWS),
            partial(measure_coverage, X, y.to_numpy()),
        )
        large = [measure(row_count * 3 // 4, seed) for seed in range(1 + 2000 // row_count)]
        small = [measure(min(300, row_count - 98), seed) for seed in range(4)]
        shares = [*np.mean(large, axis=0), *np.mean(small, axis=0)]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def report_forecast(data_directory, _names):
    table = vicinal.read_table(data_directory / "bike_hourly.csv")
    is_past = pl.col("dteday") < pl.date(2012, 10, 1)
    past, future = table.filter(is_past), table.filter(~is_past)
    predicted = vicinal.TableRegressor().fit(past.drop("cnt"), past["cnt"]).predict(future)
    error = root_mean_squared_error(future["cnt"], predicted)
    print(f"bike_hourly from October 2012: RMSE {error:.1f}, lowest count {predicted.min():.1f}")


def report_latency(data_directory, names):
    print("| table | one row, ms | bulk, µs a row |\n|---|--:|--:|")
    for name in names or ["penguins", "ames"]:
        X, y, is_classification = load_table(data_directory, name)
        model, queries = create_model(is_classification).fit(X, y), pl.from_pandas(X)
        one_row = np.median([measure_seconds(model.predict, queries[j]) for j in range(100)])
        bulk = min(measure_seconds(model.predict, queries) for _ in range(2)) / len(y)
        print(f"| {name} | {one_row * 1e3:.2f} | {bulk * 1e6:.0f} |", flush=True)


def create_grid_search(is_classification):
    """Return a search over two metrics. Its time hardly depends on k or on the weight function."""
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    peer = KNeighborsClassifier if is_classification else KNeighborsRegressor
    pipeline = Pipeline([("encoder", encoder), ("knn", peer(9, weights="distance"))])
    return GridSearchCV(pipeline, {"knn__p": [1, 2]}, cv=3, refit=False)


def report_search_time(data_directory, names):
    print("| table | rows | `fit`, s | `GridSearchCV`, s | ratio |\n|---|--:|--:|--:|--:|")
    for name in names or ["penguins", "adult", "diamonds"]:
        X, y, is_classification = load_table(data_directory, name)
        seconds = min(measure_seconds(create_model(is_classification).fit, X, y) for _ in range(2))
        peer_seconds = measure_seconds(create_grid_search(is_classification).fit, X, y)
        peer_seconds *= GRID_SETTINGS_PER_METRIC
        cells = f"{len(y):,} | {seconds:.2f} | {peer_seconds:.1f} | {peer_seconds / seconds:.0f}×"
        print(f"| {name} | {cells} |", flush=True)


def report_growth(_data_directory, _names):
    print("| generated rows, 12 columns | `fit`, s |\n|--:|--:|")
    for row_count in 10_000, 100_000, 1_000_000:
        rng = np.random.default_rng(0)
        X, levels = rng.normal(size=(row_count, 10)), rng.integers(5, size=(2, row_count))
        y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) * levels[0] + rng.normal(size=row_count) > 0
        frame = pl.DataFrame(X).with_columns(a=np.char.mod("a%d", levels[0]), b=levels[1] > 2)
        seconds = measure_seconds(vicinal.TableClassifier().fit, frame, y)
        print(f"| {row_count:,} | {seconds:.1f} |", flush=True)


PARTS = {
    "intervals": report_intervals,
    "forecast": report_forecast,
    "latency": report_latency,
    "search": report_search_time,
    "growth": report_growth,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS, default=list(PARTS)[:3])
    parser.add_argument("--tables", nargs="+", help="names from index.csv")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        PARTS[part](arguments.data_directory, arguments.tables)
        print()


if __name__ == "__main__":
    main()
