"""Time every public call, at a usual size and at ten times that, beside a peer or a lower bound.

    python benchmarks/everything.py [SECTION ...] [--rows 2000] [--cpu] [--wisconsin FILE]

The sections are arrays, tables and ratings (the default), unsupervised, plots and memory.
`commands.py` times the command line.
"""

import argparse
import copy
import io
import tempfile
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import sklearn.impute
import sklearn.neighbors
from measurement import measure_best_time, print_header, print_row
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.preprocessing import minmax_scale

import vicinal

QUERY_COUNT = 2000
WARM_UP_ROW_COUNT = 600
DEFAULT_SECTIONS = ["arrays", "tables", "ratings"]


class Case(NamedTuple):
    name: str
    call: Callable[[], object]
    peer_name: str = ""
    peer_call: Callable[[], object] | None = None


def fit_and_call(model, X, y, method, queries):
    return getattr(model.fit(X, y), method)(queries)


def iter_array_cases(rng, row_count, directory):
    data = rng.normal(size=(row_count + QUERY_COUNT, 6)) @ rng.normal(size=(6, 20))
    X, queries = data[:row_count], data[row_count:]
    y = X[:, 0] + rng.normal(size=row_count)
    radius = float(np.median(vicinal.NearestNeighbors().fit(X).kneighbors(queries, 20)[0][:, -1]))

    def compare_modules(name, make_call, peer_module=sklearn.neighbors):
        return Case(name, make_call(vicinal), "scikit-learn", make_call(peer_module))

    for name, parameters, target, methods in [
        ("KNeighborsClassifier", {}, y > 0, ["predict", "predict_proba"]),
        ("KNeighborsRegressor", {"weights": "distance"}, y, ["predict"]),
        ("NearestNeighbors", {"radius": radius}, None, ["kneighbors", "radius_neighbors"]),
        ("KNeighborsTransformer", {}, None, ["transform"]),
        (
            "RadiusNeighborsClassifier",
            {"radius": radius, "outlier_label": True},
            y > 0,
            ["predict"],
        ),
        ("RadiusNeighborsRegressor", {"radius": radius}, y, ["predict"]),
        ("RadiusNeighborsTransformer", {"radius": radius}, None, ["transform"]),
        ("LocalOutlierFactor", {"novelty": True}, None, ["score_samples"]),
    ]:
        for method in methods:
            ours, theirs = (
                partial(fit_and_call, getattr(m, name)(**parameters), X, target, method, queries)
                for m in (vicinal, sklearn.neighbors)
            )
            yield Case(f"{name}: fit, {method}", ours, "scikit-learn", theirs)
    yield compare_modules("kneighbors_graph", lambda m: partial(m.kneighbors_graph, X, 10))
    yield compare_modules(
        "radius_neighbors_graph", lambda m: partial(m.radius_neighbors_graph, X, radius)
    )
    incomplete = np.where(rng.random(queries.shape) < 0.02, np.nan, queries)
    yield compare_modules(
        "KNNImputer: fit, transform",
        lambda m: partial(fit_and_call, m.KNNImputer(), X, None, "transform", incomplete),
        sklearn.impute,
    )
    yield compare_modules(
        "predict one row",
        lambda m: partial(m.KNeighborsClassifier().fit(X, y > 0).predict, queries[:1]),
    )
    model, path = vicinal.KNeighborsClassifier().fit(X, y > 0), directory / "array.vicinal"
    search = partial(model.kneighbors, queries)
    yield Case("predict", partial(model.predict, queries), "own search", search)
    yield Case("kneighbors, half masked", partial(search, mask=y > 0), "unmasked", search)
    yield Case(
        "add_rows 100, remove_rows, predict one",
        lambda: copy.copy(model).add_rows(X[:100], y[:100] > 0).remove_rows([0]).predict(X[:1]),
        "refit",
        partial(fit_and_call, vicinal.KNeighborsClassifier(), X, y > 0, "predict", X[:1]),
    )
    yield Case("save", partial(vicinal.save, model, path))
    yield Case("load", partial(vicinal.load, path))


def generate_table(rng, row_count):
    """Return 8 numeric and 3 categorical columns, and a numeric target."""
    numbers, levels = rng.normal(size=(row_count, 8)), rng.integers(6, size=(row_count, 3))
    numbers[:, 2] += 2 * numbers[:, 0]
    y = np.sin(numbers[:, 0]) * levels[:, 0] + numbers[:, 1] ** 2 + rng.normal(size=row_count)
    X = pl.DataFrame(numbers, schema=list("abcdefgh"), orient="row").with_columns(
        pl.Series(f"kind_{i}", np.array(list("uvwxyz"))[levels[:, i]]) for i in range(3)
    )
    return X, y


def iter_table_cases(rng, row_count, directory):
    (X, y), (queries, actual) = generate_table(rng, row_count), generate_table(rng, QUERY_COUNT)
    coded, coded_queries = (
        frame.with_columns(pl.col(pl.String).rank("dense")).to_numpy() for frame in (X, queries)
    )
    model, classifier = vicinal.TableRegressor(), vicinal.TableClassifier()
    boosting = HistGradientBoostingRegressor(categorical_features=[8, 9, 10])
    yield Case(
        "TableRegressor.fit", partial(model.fit, X, y), "boosting", partial(boosting.fit, coded, y)
    )
    for name, count in {"predict": QUERY_COUNT, "predict one row": 1}.items():
        peer_call = partial(boosting.predict, coded_queries[:count])
        yield Case(name, partial(model.predict, queries[:count]), "boosting", peer_call)
    predict = partial(model.predict, queries)
    same_kind = vicinal.NeighborFilter(exact_match=["kind_0"], max_difference={"a": 1})
    for name, call in {
        "predict with a NeighborFilter": partial(predict, neighbor_filter=same_kind),
        "predict_interval": partial(model.predict_interval, queries),
        "predict_frame": partial(model.predict_frame, queries, neighbors=3),
        "kneighbors": partial(model.kneighbors, queries, 10),
        "evaluate": partial(model.evaluate, queries, actual),
    }.items():
        yield Case(name, call, "predict", predict)
    yield Case("explain one row", lambda: str(model.explain(queries[:1])))
    yield Case(
        "add_rows 100, remove_rows, predict one",
        lambda: copy.copy(model).add_rows(X[:100], y[:100]).remove_rows([0]).predict(X[:1]),
    )
    yield Case("TableClassifier.fit", partial(classifier.fit, X, y > 1))
    yield Case("predict_proba", partial(classifier.predict_proba, queries))
    evaluations = []
    yield Case("cross_evaluate", lambda: evaluations.append(vicinal.cross_evaluate(model, X, y)))
    yield Case("report", partial(vicinal.report, model, evaluations[0], directory / "report.html"))
    path, parquet, csv = (directory / f"table.{suffix}" for suffix in ("vicinal", "pq", "csv"))
    yield Case(
        "save", partial(vicinal.save, model, path), "Parquet", partial(X.write_parquet, parquet)
    )
    yield Case("load", partial(vicinal.load, path), "Parquet", partial(pl.read_parquet, parquet))
    X.write_csv(csv)
    yield Case("read_table", partial(vicinal.read_table, csv), "Polars", partial(pl.read_csv, csv))


def iter_unsupervised_cases(rng, row_count, directory):
    (X, y), (queries, _) = generate_table(rng, row_count), generate_table(rng, QUERY_COUNT)
    index, imputer = vicinal.TableNeighbors(), vicinal.TableImputer()
    yield Case("TableNeighbors.fit", partial(index.fit, X))
    yield Case("kneighbors", partial(index.kneighbors, queries))
    yield Case("explain one row", lambda: str(index.explain(queries[:1])))
    incomplete = pl.DataFrame(c.set(pl.Series(rng.random(row_count) < 0.05), None) for c in X)
    yield Case("TableImputer.fit_transform", partial(imputer.fit_transform, incomplete))
    yield Case("find_donors", partial(imputer.find_donors, incomplete))
    audits = []
    yield Case("audit_table", partial(vicinal.audit_table, X))
    yield Case("audit_table with labels", lambda: audits.append(vicinal.audit_table(X, y > 1)))
    yield Case("report of an audit", partial(vicinal.report, audits[0], directory / "audit.html"))


def iter_plot_cases(rng, row_count, directory):
    (X, y), (queries, actual) = generate_table(rng, row_count), generate_table(rng, QUERY_COUNT)
    regressor = vicinal.TableRegressor().fit(X, y)
    classifier = vicinal.TableClassifier().fit(X, y > 1)
    regression = regressor.evaluate(queries, actual)
    classification = classifier.evaluate(queries, actual > 1)
    arguments = {
        "calibration_curve": [classification],
        "column_weights": [regressor],
        "confusion_matrix": [classification],
        "curse_of_dimensionality": [classifier],
        "decision_surface": [classifier, "a", "b"],
        "decision_surfaces": [classifier, "a", "b"],
        "neighborhood": [classifier, queries[:1]],
        "precision_recall_curve": [classification],
        "predicted_vs_actual": [regression],
        "regression_curve": [regressor, "a"],
        "residuals": [regression],
        "roc_curve": [classification],
        "score_by_k": [regressor],
        "train_vs_test": [X, queries, "a", "b"],
        "true_vs_predicted": [classification, "a", "b"],
    }

    def render_plot(name):
        getattr(vicinal.plot, name)(*arguments[name])
        plt.gcf().savefig(io.BytesIO())
        plt.close("all")

    for name in vicinal.plot.__all__:
        yield Case(f"plot.{name}", partial(render_plot, name))


def iter_rating_cases(rng, row_count, directory):
    count = 5 * row_count
    frame = pl.DataFrame(
        {
            "user": rng.integers(row_count // 10, size=count),
            "item": ((row_count / 4) ** rng.random(count)).astype(int),
            "rating": rng.integers(1, 6, size=count),
        }
    )
    new, model = frame[:QUERY_COUNT].with_columns(pl.col("user") + 1), vicinal.Recommender()
    yield Case("Recommender.fit, 5 ratings per row", partial(model.fit, frame))
    yield Case("predict", partial(model.predict, new))
    yield Case("recommend", partial(model.recommend, 7))
    yield Case("similar", partial(model.similar, 7))
    yield Case("evaluate", partial(model.evaluate, new))
    yield Case("add_rows 100, recommend", lambda: copy.copy(model).add_rows(new[:100]).recommend(7))
    yield Case("save", partial(vicinal.save, model, directory / "ratings.vicinal"))
    yield Case("load", partial(vicinal.load, directory / "ratings.vicinal"))


SECTIONS = {
    "arrays": iter_array_cases,
    "tables": iter_table_cases,
    "unsupervised": iter_unsupervised_cases,
    "plots": iter_plot_cases,
    "ratings": iter_rating_cases,
}


def measure_memory(rng):
    print_header("data", "the index's peak memory ÷ the data's")
    for row_count, width in (1_000_000, 3), (200_000, 32), (50_000, 500):
        for dtype in np.float64, np.float32:
            X = rng.normal(size=(row_count, width)).astype(dtype)
            for _ in range(2):  # the first round loads the kernels
                tracemalloc.start()
                vicinal.NearestNeighbors().fit(X).kneighbors(X[:5000])
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            print_row(f"{row_count:,} × {width} {dtype.__name__}", f"{peak / X.nbytes:.2f}")


def score_wisconsin(path):
    frame = vicinal.read_table(path)
    X, y = minmax_scale(frame.drop("id", "diagnosis").to_numpy()), frame["diagnosis"].to_numpy()
    predicted = vicinal.KNeighborsClassifier(21).fit(X[:469], y[:469]).predict(X[469:])
    print(f"\nWisconsin breast cancer, k = 21: {(predicted == y[469:]).sum()} of 100 correct")


def measure_section(name, row_count, clock, directory):
    def measure_cases(size):
        for case in SECTIONS[name](np.random.default_rng(0), size, directory):
            ours, theirs = (
                call and getattr(measure_best_time(call, budget=0.1), clock)
                for call in (case.call, case.peer_call)
            )
            yield case, ours, f"{theirs / ours:.2f}" if theirs else ""

    for case in SECTIONS[name](np.random.default_rng(0), WARM_UP_ROW_COUNT, directory):
        for call in filter(None, (case.call, case.peer_call)):
            call()
    sizes = row_count, 10 * row_count
    print_header(name, "peer", *(f"{n:,} rows, ms | peer ÷ ours" for n in sizes), "growth")
    usual, large = (list(measure_cases(size)) for size in sizes)
    for (case, seconds, ratio), (_, large_seconds, large_ratio) in zip(usual, large, strict=True):
        cells = f"{seconds * 1e3:,.1f}", ratio, f"{large_seconds * 1e3:,.1f}", large_ratio
        print_row(case.name, case.peer_name, *cells, f"{large_seconds / seconds:.1f}×")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS, "memory"])
    parser.add_argument("--rows", type=int, default=2000, help="the usual size")
    parser.add_argument("--cpu", action="store_true", help="report CPU time, not wall-clock time")
    parser.add_argument("--wisconsin", type=Path, help="the path of wisc_bc_data.csv")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    print(f"Unless the name says otherwise, a query has {QUERY_COUNT:,} rows.")
    with tempfile.TemporaryDirectory() as directory:
        for name in options.sections or DEFAULT_SECTIONS:
            if name == "memory":
                measure_memory(np.random.default_rng(0))
            else:
                measure_section(
                    name, options.rows, "cpu" if options.cpu else "wall", Path(directory)
                )
    if options.wisconsin:
        score_wisconsin(options.wisconsin)


if __name__ == "__main__":
    main()
