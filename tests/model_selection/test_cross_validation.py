"""Scores hold on new rows, and `fit` and `cross_evaluate` read their options alike."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic import PLAIN_KNN, make_houses, make_loans

import vicinal
from vicinal import TableClassifier, TableRegressor, cross_evaluate
from vicinal._evaluation import BOOSTING, LINEAR, MEAN
from vicinal._model_selection import cross_validation
from vicinal._model_selection.split import Splitter
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


@pytest.fixture
def no_baselines(monkeypatch):
    """Skip the fitted baselines, which take most of the time on small tables."""
    monkeypatch.setattr(cross_validation, "predict_baselines", lambda *_: {})


def test_predictions_and_baselines_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 120)
    evaluation = cross_evaluate(TableRegressor(3, **PLAIN_KNN, cv=KFold(2)), X, y)
    expected = cross_val_predict(vicinal.KNeighborsRegressor(3), X, y, cv=KFold(2))
    assert_allclose(evaluation.predictions["predicted"], expected)
    assert list(evaluation.baselines) == [MEAN, LINEAR, BOOSTING]
    boosted = cross_val_predict(HistGradientBoostingRegressor(), X, y, cv=KFold(2))
    assert evaluation.baselines[BOOSTING]["mae"] == pytest.approx(np.abs(boosted - y).mean())


def test_target_leakage_is_noted(no_baselines):
    X, y = make_loans(150)
    evaluation = cross_evaluate(
        TableClassifier(1, **PLAIN_KNN), X.with_columns(chased=y == "bad"), y
    )
    assert "'chased'" in evaluation.notes[-1]


def test_repeated_subjects_are_held_out_whole(no_baselines):
    rng = np.random.default_rng(0)
    subject = np.arange(60).repeat(10)
    X = {"subject": [f"s{number}" for number in subject], "x": rng.normal(size=600)}
    model = TableClassifier(5, metric="manhattan")
    evaluation = cross_evaluate(model, X, rng.integers(2, size=60)[subject])
    assert evaluation.scores["accuracy"].value < 0.65
    assert "each 'subject' held out whole" in evaluation.method


def test_copies_within_a_rare_class_are_held_out_together(no_baselines):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(1112, 4)), rng.normal(size=(8, 4)).repeat(11, axis=0)])
    model = TableClassifier(15, metric="euclidean", scale="none")
    evaluation = cross_evaluate(model, X, np.arange(1200) >= 1112)
    assert evaluation.scores["auc"].value < 0.7
    assert "copies" in evaluation.method


def test_duplicated_rows_inflate_no_score_or_interval(no_baselines):
    (X, y), new_rows = make_houses(300), make_houses(600, seed=1)
    doubled = pl.concat([X, X]), pl.concat([y, y])
    model = TableRegressor(metric="manhattan").fit(*doubled)
    scores = model.evaluate(*new_rows).scores
    assert model.roles_["house_id"] == "id" and scores["coverage"].value > 0.85
    for evaluation in cross_evaluate(model, *doubled, holdout=0.4), model.evaluate(X, y):
        assert evaluation.scores["rmse"].value > 0.7 * scores["rmse"].value


def test_rows_that_must_repeat_or_that_disagree_are_not_copies(no_baselines):
    rng = np.random.default_rng(0)
    code, model = rng.integers(40, size=400), TableClassifier(1, **PLAIN_KNN)
    assert "copies" not in cross_evaluate(model, {"code": code}, code % 2).method
    X = dict.fromkeys("abc", code)
    assert "copies" not in cross_evaluate(model, X, rng.integers(2, size=400)).method


def test_panel_data_gets_an_ordinary_fit(no_baselines):
    rng = np.random.default_rng(0)
    week, store = np.divmod(np.arange(30 * 52), 30)
    X = {"store": store, "week": week, "price": rng.normal(size=len(week))}
    y = 3 * X["price"] + rng.normal(size=len(week))
    model = TableRegressor(
        metric="manhattan", scale="minmax", roles={"store": "group", "week": "time"}
    )
    assert model.fit(X, y).best_params_["n_neighbors"] > 1
    assert np.isfinite(model.predict_interval({"week": [52], "price": [0.5]})).all()
    evaluation = cross_evaluate(model, X, y)
    assert evaluation.scores["r2"].value > 0.6
    assert "'week'" in evaluation.method and "'store'" in evaluation.method


@pytest.mark.parametrize(("role", "message"), [("group", "one group"), ("time", "same time")])
def test_role_that_cannot_split_is_reported_and_selection_still_runs(role, message):
    X, y = make_houses(100)
    model = TableRegressor(metric="manhattan", roles={"site": role})
    with pytest.warns(VicinalWarning, match=message):
        model.fit(X.with_columns(site=7), y)
    assert not model.leaderboard_.is_empty()


def test_error_inside_model_selection_is_raised(monkeypatch):
    def raise_error(*_):
        raise ValueError("from the splitter")

    monkeypatch.setattr(Splitter, "make_folds", raise_error)
    with pytest.raises(ValueError, match="from the splitter"):
        TableRegressor().fit(*make_houses(50))


@pytest.mark.parametrize(
    "cv",
    [
        [(np.arange(30), np.arange(30, 40))],
        [(np.arange(40) < 30, np.arange(40) >= 30)],
        PredefinedSplit(np.where(np.arange(40) < 30, -1, 0)),
    ],
    ids=["positions", "masks", "PredefinedSplit"],
)
def test_positions_refer_to_the_input_everywhere(cv, no_baselines):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    y[[0, 1, 2, 35]] = np.nan
    model = TableRegressor(**PLAIN_KNN, roles={0: "ignore"}, column_weights={1: 0}, cv=cv)
    tested = [30, 31, 32, 33, 34, 36, 37, 38, 39]
    expected = vicinal.KNeighborsRegressor(1).fit(X[3:30, 2:], y[3:30]).predict(X[tested, 2:])

    loss = model.fit(X, y).leaderboard_.filter(n_neighbors=1)["loss"].item()
    assert loss == pytest.approx(np.sqrt(np.mean((expected - y[tested]) ** 2)))
    predictions = cross_evaluate(model.set_params(n_neighbors=1), X, y).predictions
    assert predictions["row"].to_list() == tested
    assert_allclose(predictions["predicted"], expected)


@pytest.mark.parametrize(
    ("cv", "message"),
    [(1, "2 or more"), ([([0], [99])], "among 20 rows"), (iter([]), "no split"), ("5", "cv")],
)
def test_invalid_cv_is_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor(cv=cv).fit(*make_houses(20))


def test_class_weight_for_a_class_of_one_row():
    X, y = make_loans(60)
    model = TableClassifier(3, **PLAIN_KNN, class_weight={"rare": 5}, cv=2)
    evaluation = cross_evaluate(model, X, y.scatter(0, "rare"))
    assert evaluation.classes == ["bad", "good", "rare"] and evaluation.n_rows == 60


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array])
def test_array_estimator_is_scored_on_held_out_rows(convert, no_baselines):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.choice(["a", "b"], 200)
    model = vicinal.KNeighborsClassifier(1)
    evaluation = cross_evaluate(model, convert(X), y)
    assert evaluation.n_rows == 200 and evaluation.scores["accuracy"].value < 0.62
    assert not hasattr(model, "classes_")


def test_pipeline_is_scored_on_a_test_table():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), vicinal.KNeighborsClassifier())
    evaluation = cross_evaluate(pipeline, X[::2], y[::2], test=(X[1::2], y[1::2]))
    expected = pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert evaluation.scores["accuracy"].value == pytest.approx(expected)
    assert evaluation.baselines[LINEAR]["accuracy"] > 0.9


def test_pipeline_of_documents_is_scored():
    documents = [f"{word} note{number}" for number in range(20) for word in ("good", "poor")]
    pipeline = make_pipeline(CountVectorizer(), vicinal.KNeighborsClassifier(5))
    assert cross_evaluate(pipeline, documents, [1, 0] * 20).scores["accuracy"].value > 0.9


def test_pipeline_takes_the_time_role_of_its_table_model(no_baselines):
    X, y = make_houses(100)
    pipeline = make_pipeline(TableRegressor(3, **PLAIN_KNN, roles={"day": "time"}))
    evaluation = cross_evaluate(pipeline, X.with_row_index("day"), y)
    assert evaluation.predictions["row"].min() == 50


def test_only_classifiers_and_regressors_are_scored():
    with pytest.raises(TypeError, match="not NearestNeighbors"):
        cross_evaluate(vicinal.NearestNeighbors(), [[0], [1]], [0, 1])
