"""Unusual tables, through the estimators from input to prediction."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import PLAIN_KNN, make_houses, make_loans

from vicinal import TableClassifier, TableRegressor, cross_evaluate, load, save
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
RNG = np.random.default_rng(0)
CLASSES = np.arange(60) % 2
SIGNAL = CLASSES + RNG.normal(0, 0.05, 60)
# Each table determines CLASSES.
EDGE_CASES = {
    "constant columns": {"x": SIGNAL, "same": [3] * 60, "wood": ["ash"] * 60},
    "empty columns": {"x": SIGNAL, "null": [None] * 60, "nan": [np.nan] * 60},
    "only missingness": {"x": [None, 1.0] * 30},
    "infinite": {"x": SIGNAL, "z": [np.inf, -np.inf, *RNG.normal(size=58)]},
    "huge": {"x": 1e60 * SIGNAL},
    "tiny": {"x": 1e-200 * SIGNAL},
    "only categories": {"a": RNG.choice(list("xyz"), 60), "b": ["p", "q"] * 30},
    "only a geo point": {"lat": 40 * SIGNAL, "lon": RNG.uniform(0, 10, 60)},
    "only text": {"about": [f"{('oak table', 'red lamp')[row % 2]} x{row}" for row in range(60)]},
    "names of output columns": dict.fromkeys(["prediction", "row", "target", "query"], SIGNAL),
    "unusual names": dict.fromkeys(["", "a.*", "[/b]"], SIGNAL),
    "wide": {f"c{index}": SIGNAL + RNG.normal(0, 0.5, 60) for index in range(70)},
}


@pytest.mark.parametrize("name", EDGE_CASES)
@pytest.mark.parametrize("estimator", [TableClassifier, TableRegressor])
def test_edge_case_is_learned_explained_and_saved(estimator, name, tmp_path):
    X = pl.DataFrame(EDGE_CASES[name])
    model = estimator(5, metric="learned").fit(X[:50], CLASSES[:50])
    predictions = model.predict(X[50:])
    assert_allclose(predictions, CLASSES[50:], atol=0.2)
    assert sum(model.column_weights_.values()) == pytest.approx(1)
    assert model.explain(X[50]).neighbors["share"].sum() == pytest.approx(1)
    save(model, tmp_path / "model.vicinal")
    assert_array_equal(load(tmp_path / "model.vicinal").predict(X[50:]), predictions)


@pytest.mark.parametrize("row_count", [1, 2, 60])
def test_identical_rows_predict_the_mean(row_count):
    X, y = {"x": [1.5] * row_count, "wood": ["ash"] * row_count}, np.arange(row_count)
    assert_allclose(TableRegressor().fit(X, y).predict(X), y.mean())


def test_constant_target_is_predicted_with_certainty():
    X, _ = make_loans(60)
    assert_array_equal(TableClassifier().fit(X, ["good"] * 60).predict_proba(X[:2]), [[1], [1]])
    assert_allclose(TableRegressor().fit(X, [7] * 60).predict_interval(X[:1]), [[7, 7]])


def test_row_numbers_do_not_leak_a_sorted_target():
    X = pl.DataFrame({"n": range(200), "x": RNG.normal(size=200)})
    model = TableClassifier(5).fit(X, ["a"] * 100 + ["b"] * 100)
    assert list(model.column_weights_) == ["x"]
    assert_array_equal(model.predict(X.drop("n")), model.predict(X))


def test_none_is_a_level_and_na_is_missing():
    with pytest.warns(VicinalWarning, match="'NA'"):
        model = TableRegressor(1, **PLAIN_KNN)
        model.fit({"exercise": ["None", "Some", "NA", None]}, [1, 2, 3, 5])
    assert_array_equal(model.predict({"exercise": ["None", None]}), [1, 4])


def test_every_frame_library_and_batch_size_gives_the_same_predictions():
    X, y = make_houses(80)
    X = X.with_columns(built=pl.date(2020, 1, 1) + pl.duration(days=pl.col("area")), big=y > 2e5)
    model = TableRegressor().fit(X, y)
    expected = model.predict(X)
    for other in (X.to_pandas(), X.to_arrow(), X.to_dicts()):
        assert_array_equal(model.predict(other), expected)
    for row in range(6):
        assert model.predict(X[row]) == model.predict(X.to_pandas()[row : row + 1]) == expected[row]
    assert model.predict(X[:0]).shape == (0,)
    assert_array_equal(TableRegressor().fit(X.to_pandas(), y.to_pandas()).predict(X), expected)


def test_category_with_a_level_for_every_few_rows_is_used():
    rng = np.random.default_rng(0)
    shops = rng.integers(400, size=1200)
    X = pl.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": rng.normal(size=1200)})
    y = rng.normal(size=400)[shops] + rng.normal(0, 0.05, 1200)
    assert TableRegressor(5).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.7


def test_repeated_subjects_are_held_out_whole():
    rng, subjects = np.random.default_rng(0), np.arange(600) // 10
    X = {"who": [f"s{subject}" for subject in subjects], "pulse": rng.normal(size=60)[subjects]}
    X["pulse"] += rng.normal(0, 0.001, 600)
    evaluation = cross_evaluate(
        TableClassifier(3, **PLAIN_KNN), X, rng.integers(2, size=60)[subjects]
    )
    assert evaluation.scores["accuracy"].value < 0.7
    assert "'who'" in str(evaluation)
