"""The default model, through the public estimators."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def make_interactions(row_count, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, row_count))
    kind = rng.choice(["x", "y", "z"], row_count)
    table = pl.DataFrame({"a": a, "b": b, "c": c, "noise": noise, "kind": kind})
    return table, (a + b) * c + (kind == "x") * a + rng.normal(0, 0.1, row_count)


@pytest.fixture(scope="module")
def regressor():
    return vicinal.TableRegressor().fit(*make_interactions(600))


def test_the_mixture_beats_its_primary_metric(regressor):
    X, y = make_interactions(500, seed=1)
    primary = vicinal.TableRegressor(metric="learned").fit(*make_interactions(600))
    assert len(regressor.fitted_.members) > 1
    assert 1 - regressor.score(X, y) < 0.8 * (1 - primary.score(X, y))


def test_explanations_add_up_and_rest_on_several_rows(regressor):
    X = make_interactions(20, seed=1)[0]
    X = pl.concat([X, X.with_columns(pl.col("a", "b", "c") * 4)])
    neighbors = regressor.explain(X).neighbors
    totals = neighbors.group_by("query", maintain_order=True).agg(
        value=(pl.col("share") * (pl.col("target") + pl.col("adjustment"))).sum(),
        largest_share=pl.col("share").max(),
    )
    np.testing.assert_allclose(totals["value"], regressor.predict(X), atol=1e-9)
    assert totals["largest_share"].max() <= 0.6 + 1e-9


def test_a_saved_mixture_predicts_identically(regressor, tmp_path):
    X = make_interactions(30, seed=1)[0]
    vicinal.save(regressor, tmp_path / "model")
    assert vicinal.load(tmp_path / "model").predict_frame(X).equals(regressor.predict_frame(X))


def test_row_order_column_order_and_threads_change_nothing(regressor):
    X, y = make_interactions(600)
    order, queries = np.random.default_rng(0).permutation(600), make_interactions(30, seed=1)[0]
    shuffled = vicinal.TableRegressor(n_jobs=1).fit(X[order].select(X.columns[::-1]), y[order])
    np.testing.assert_allclose(shuffled.predict(queries), regressor.predict(queries), atol=1e-9)


def test_a_noisy_target_gets_many_neighbors_and_keeps_its_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    y = X[:, 0] + 2 * rng.logistic(size=3000) > 3
    model = vicinal.TableClassifier().fit(X[:1000], y[:1000])
    auc = roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1])
    assert auc > roc_auc_score(y[1000:], X[1000:, 0]) - 0.04
    assert model.explain(X[1000:1020]).predictions["effective_neighbors"].median() > 50


def test_sample_weight_decides_between_conflicting_rows():
    rng = np.random.default_rng(0)
    X, is_trusted = rng.normal(size=(300, 2)), np.arange(300) % 2 == 0
    y = np.where(is_trusted, X[:, 0], X[:, 1])
    model = vicinal.TableRegressor().fit(X, y, sample_weight=np.where(is_trusted, 100, 1))
    queries = rng.normal(size=(200, 2))
    assert model.score(queries, queries[:, 0]) > 0.9


def test_a_duplicate_of_the_query_decides_where_duplicates_agree():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.normal(size=100)
    model = vicinal.TableRegressor().fit(X.repeat(3, axis=0), y.repeat(3))
    assert model.score(X, y) > 0.9
    assert model.predict(rng.normal(size=(100, 3))).std() < 0.4
