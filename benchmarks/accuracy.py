"""Error of the default table models against tuned k-NN, gradient boosting and a random forest.

    python benchmarks/accuracy.py DIRECTORY [NAME ...]

DIRECTORY holds CSV files and an index.csv with the columns name, target and task. Every model gets
the same seeded splits. Error is the error rate plus half a point, or RMSE. The peers take most of
the time: --cache keeps their errors for the next run.
"""

import argparse
import json
import re
import time
import warnings
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import vicinal

GRID = {"k": [1, 3, 5, 9, 15, 25, 51], "weights": ["uniform", "distance"], "p": [1, 2]}
MIN_SCORED_ROWS, MAX_SPLITS = 2400, 10


def iter_tables(directory, names, max_rows):
    """Yield each table's name, columns, target and whether that is a class."""
    for entry in pd.read_csv(directory / "index.csv").itertuples():
        if not names or entry.name in names:
            table = pd.read_csv(
                directory / f"{entry.name}.csv", keep_default_na=False, na_values=["", "NA", "?"]
            )
            if len(table) > max_rows:
                table = table.sample(max_rows, random_state=0).sort_index()
            yield entry.name, table, table.pop(entry.target), entry.task == "classification"


def make_splits(y, is_classification):
    """Return enough of 5 folds to score MIN_SCORED_ROWS rows; small tables repeat them."""
    splitter = (RepeatedStratifiedKFold if is_classification else RepeatedKFold)(random_state=0)
    count = min(MAX_SPLITS, -(-MIN_SCORED_ROWS * 5 // len(y)))
    return list(islice(splitter.split(y, y), count))


def prepare_for_peers(table):
    """Drop IDs and free text, and expand dates, which the peers cannot do themselves."""
    columns = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            is_row_number = column.dtype.kind == "i" and column.is_unique
            if column.nunique() > 1 and not is_row_number and name.lower() != "id":
                columns[name] = column.astype(float)
        elif re.match(r"\d{4}-\d\d-\d\d", str(column.iloc[0])):
            date = pd.to_datetime(column)
            columns[name] = (date - date.min()).dt.total_seconds()
            columns[f"{name} weekday"], columns[f"{name} hour"] = date.dt.weekday, date.dt.hour
        elif column.nunique() < min(255, len(column) / 2):
            columns[name] = column.fillna("missing").astype("category")
    return pd.DataFrame(columns)


def make_encoder():
    return make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
    )


def compute_error(actual, predicted, is_classification):
    if is_classification:
        return float(np.mean(actual != predicted)) + 0.005
    return float(np.sqrt(np.mean((actual - predicted) ** 2)))


def make_tuned_knn(X, y, is_classification):
    """Return GridSearchCV's choice over GRID with three folds. Settings share each search."""
    model = neighbors.KNeighborsClassifier if is_classification else neighbors.KNeighborsRegressor
    errors = dict.fromkeys(product(*GRID.values()), 0.0)
    shuffled = np.random.default_rng(0).permutation(len(y))
    points, y = make_encoder().fit_transform(X)[shuffled], y[shuffled]
    for (train, test), p in product(
        check_cv(3, y, classifier=is_classification).split(y, y), GRID["p"]
    ):
        search = neighbors.NearestNeighbors(n_neighbors=max(GRID["k"]), p=p).fit(points[train])
        distances, rows = search.kneighbors(points[test])
        values = (np.eye(y.max() + 1)[y] if is_classification else y[:, None])[train][rows]
        for k, weighting in product(GRID["k"], GRID["weights"]):
            weights = np.maximum(distances[:, :k], 1e-30) ** -float(weighting == "distance")
            mean = np.einsum("qk,qkc->qc", weights / weights.sum(1, keepdims=True), values[:, :k])
            predicted = mean.argmax(1) if is_classification else mean[:, 0]
            errors[k, weighting, p] += compute_error(y[test], predicted, is_classification)
    k, weighting, p = min(errors, key=errors.get)
    return make_pipeline(make_encoder(), model(k, weights=weighting, p=p))


def make_boosting(X, y, is_classification):
    kind = "Classifier" if is_classification else "Regressor"
    return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)


def make_forest(X, y, is_classification):
    model = ensemble.RandomForestClassifier if is_classification else ensemble.RandomForestRegressor
    return make_pipeline(make_encoder(), model(random_state=0))


def make_vicinal(X, y, is_classification):
    return vicinal.TableClassifier() if is_classification else vicinal.TableRegressor()


PEERS = {"tuned k-NN": make_tuned_knn, "boosting": make_boosting, "forest": make_forest}


def measure_model(make_model, X, y, is_classification):
    """Return the error over all splits, and the CPU seconds per split."""
    y = pd.factorize(y, sort=True)[0] if is_classification else y.to_numpy(float)
    actual, predicted, start = [], [], time.process_time()
    for train, test in make_splits(y, is_classification):
        model = make_model(X.iloc[train], y[train], is_classification).fit(X.iloc[train], y[train])
        actual.append(y[test])
        predicted.append(model.predict(X.iloc[test]))
    seconds = (time.process_time() - start) / len(actual)
    return compute_error(
        np.concatenate(actual), np.concatenate(predicted), is_classification
    ), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--max-rows", type=int, default=12_000)
    parser.add_argument("--cache", type=Path, help="a JSON file for the peers' errors")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cache = {}
    if options.cache and options.cache.exists():
        cache = json.loads(options.cache.read_text())

    print("| table | rows | error | CPU s |", " | ".join(f"÷ {name}" for name in PEERS), "|")
    print("|---|" + "--:|" * (3 + len(PEERS)))
    ratios = []
    for name, X, y, is_classification in iter_tables(
        options.directory, options.names, options.max_rows
    ):
        key = f"{name} {len(y)}"
        if key not in cache:
            cache[key] = [
                measure_model(peer, prepare_for_peers(X), y, is_classification)[0]
                for peer in PEERS.values()
            ]
            if options.cache:
                options.cache.write_text(json.dumps(cache))
        error, seconds = measure_model(make_vicinal, X, y, is_classification)
        ratios.append(error / np.array(cache[key]))
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios[-1])
        print(f"| {name} | {len(y):,} | {error:.4g} | {seconds:.2f} | {cells} |", flush=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    print("| **geometric mean** | | | |", " | ".join(f"**{mean:.3f}**" for mean in means), "|")


if __name__ == "__main__":
    main()
