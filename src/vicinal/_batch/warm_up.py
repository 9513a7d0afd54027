"""Small jobs that together compile the kernels of every common job."""

from collections.abc import Callable

import numpy as np
import polars as pl

from vicinal._neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNNImputer,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
)
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._recommender import Recommender
from vicinal._search.warm_up import compile_search_kernels
from vicinal._tabular.audit import audit_table
from vicinal._tabular.classification import TableClassifier
from vicinal._tabular.imputer import TableImputer
from vicinal._tabular.neighbors import TableNeighbors
from vicinal._tabular.regression import TableRegressor
from vicinal._utils.jit import is_cache_writable
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import collect_warnings
from vicinal._voting.warm_up import compile_vote_kernels

ROW_COUNT = 600  # enough for every learner to take part


def compile_kernels() -> None:
    """Compile, or load from the JIT cache, the kernels that the estimators and commands use."""
    if not is_cache_writable():
        raise ValueError(
            "No directory is writable for the JIT cache. Set NUMBA_CACHE_DIR to one that is."
        )
    jobs: list[Callable[[], None]] = [
        compile_search_kernels,
        compile_vote_kernels,
        _run_array_estimators,
        _run_table_estimators,
        _run_unsupervised_estimators,
        _run_recommender,
    ]
    with collect_warnings():
        for job in track_progress(jobs, "Compiling"):
            job()


def _generate_table() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    x, y, noise = rng.normal(size=(3, ROW_COUNT))
    return pl.DataFrame(
        {
            "x": x,
            "y": pl.Series(np.where(noise > 1.5, np.nan, y), nan_to_null=True),
            "level": rng.choice(list("abcd"), ROW_COUNT),
            "count": rng.poisson(2, ROW_COUNT),
            "target": np.sin(2 * x) + x * y + noise / 4,
        }
    )


def _run_array_estimators() -> None:
    rng = np.random.default_rng(0)
    for dtype in np.float32, np.float64:
        X: np.ndarray = rng.normal(size=(ROW_COUNT, 4)).astype(dtype)
        for weights in "uniform", "distance":
            KNeighborsClassifier(weights=weights).fit(X, X[:, 0] > 0).predict(X)
            KNeighborsRegressor(weights=weights).fit(X, X[:, 0]).predict(X)
        RadiusNeighborsClassifier().fit(X, X[:, 0] > 0).predict(X)
        LocalOutlierFactor().fit(X)
        KNNImputer().fit_transform(np.where(X > 1.5, np.nan, X))


def _run_table_estimators() -> None:
    table = _generate_table()
    X, values = table.drop("target"), table["target"]
    neighbor_filter = NeighborFilter(exact_match=["level"], before="x")
    for estimator, y in (TableClassifier, values.round()), (TableRegressor, values):
        for model in estimator(), estimator(5, metric="euclidean"):
            model.fit(X, y).evaluate(X, y)
            model.add_rows(X[:5], y[:5]).remove_rows([0])
            model.predict_frame(X, neighbors=1, neighbor_filter=neighbor_filter)
            model.explain(X[:1])
        # Few distinct rows, which are searched through their duplicate groups.
        estimator().fit(X["level", "count"], y).explain(X["level", "count"][:1])


def _run_unsupervised_estimators() -> None:
    table = _generate_table()
    TableNeighbors().fit(table).explain(table[:1])
    TableImputer().fit_transform(table)
    audit_table(table.drop("level"), table["level"])


def _run_recommender() -> None:
    ratings = [(1, 1, 4), (1, 2, 5)]
    Recommender().fit(ratings).predict(ratings)
