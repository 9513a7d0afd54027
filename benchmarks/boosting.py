"""Error and fit time of the default table models against default CatBoost.

    python benchmarks/boosting.py DIRECTORY [NAME ...] [--time-catboost]

DIRECTORY holds Parquet files whose column `is_test` marks the test rows, and an index.csv with the
columns name, target, task, suite and catboost_error. Error is 1 - AUC for two classes, log loss
for more, or RMSE. With --time-catboost, CatBoost is also fitted, in the peers' interpreter.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from peer_interpreter import call_peer
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import vicinal


def compute_error(expected, predictions):
    if predictions.ndim == 1:
        return root_mean_squared_error(expected, predictions)
    if predictions.shape[1] == 2:
        return 1 - roc_auc_score(expected, predictions[:, 1])
    return log_loss(expected, predictions)


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def time_catboost(table, target, is_classification):
    columns = {
        name: column.to_numpy(float)
        if pd.api.types.is_numeric_dtype(column)
        else column.astype(object).fillna("missing").to_numpy(str)
        for name, column in table.items()
    }
    return call_peer("peers.boosting:time_catboost_fit", columns, target, is_classification)


def measure_table(directory, entry, should_time_catboost):
    table = pd.read_parquet(directory / f"{entry.name}.parquet")
    is_test, target = table.pop("is_test").to_numpy(), table.pop(entry.target)
    is_classification = entry.task == "classification"
    target = pd.factorize(target, sort=True)[0] if is_classification else target.to_numpy(float)
    model = vicinal.TableClassifier() if is_classification else vicinal.TableRegressor()
    predict = model.predict_proba if is_classification else model.predict

    fit_seconds = time_call(model.fit, table[~is_test], target[~is_test])[1]
    predictions, predict_seconds = time_call(predict, table[is_test])
    result = {
        "training rows": np.count_nonzero(~is_test),
        "error ÷ CatBoost": compute_error(target[is_test], predictions) / entry.catboost_error,
        "fit, s": fit_seconds,
        "predict, µs per row": 1e6 * predict_seconds / len(predictions),
    }
    if should_time_catboost:
        peer_seconds = time_catboost(table[~is_test], target[~is_test], is_classification)
        result["fit ÷ CatBoost"] = fit_seconds / peer_seconds
    return result


def compile_kernels():
    rows = np.random.default_rng(0).normal(size=(6000, 12))
    vicinal.TableRegressor().fit(rows, rows[:, 0] * rows[:, 1]).predict(rows)
    vicinal.TableClassifier().fit(rows.round(), rows[:, 0] > 0).predict(rows.round())


def print_row(label, values):
    cells = (f"{value:,.0f}" if value >= 20 else f"{value:.3g}" for value in values)
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--time-catboost", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    index = pd.read_csv(options.directory / "index.csv")
    index = index[index["name"].isin(options.names or index["name"])]

    compile_kernels()
    results = []
    for entry in index.itertuples():
        results.append(measure_table(options.directory, entry, options.time_catboost))
        if len(results) == 1:
            print(f"| table | {' | '.join(results[0])} |\n|---|{'--:|' * len(results[0])}")
        print_row(entry.name, results[-1].values())
    table, is_tabarena = pd.DataFrame(results), index["suite"].str.startswith("TabArena").to_numpy()
    print_row("**geometric mean**", gmean(table))
    if is_tabarena.any():
        print_row("**of the TabArena tables**", gmean(table[is_tabarena]))


if __name__ == "__main__":
    main()
