"""The table models as scikit-learn estimators."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import PLAIN_KNN, make_houses, make_loans

import vicinal
from vicinal import TableClassifier, TableRegressor

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def get_expected_failures(estimator):
    if estimator.task == "regression":  # selects k = 1 there, for which the two agree
        return {}
    reason = "A weight scales a row's vote; it does not take the place of other neighbors."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [TableClassifier(weights="distance"), TableRegressor(weights="distance")],
    expected_failed_checks=get_expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_model_keeps_its_own_copy_of_the_rows():
    X, y = np.array([[0.0], [9.0]]), np.array([1.0, 2.0])
    model = TableRegressor(1, **PLAIN_KNN).fit(X, y)
    X[:], y[:] = 5, 0
    assert_array_equal(model.predict([[1], [8]]), [1, 2])
    assert model.rows_.rows() == [(0,), (9,)]


def test_failed_fit_leaves_the_model_unfitted():
    model = TableClassifier(2, **PLAIN_KNN).fit({"x": [0, 9]}, ["a", "b"])
    with pytest.raises(ValueError, match="nowhere"):
        model.set_params(metric="nowhere").fit({"x": [0, 9]}, ["c", "d"])
    with pytest.raises(ValueError, match="not fitted"):
        model.predict({"x": [1]})


def test_used_model_with_a_filter_can_be_pickled():
    X, y = make_houses(60)
    model = TableRegressor(
        3, **PLAIN_KNN, neighbor_filter=vicinal.NeighborFilter(exact_match="district")
    )
    expected = model.fit(X, y).predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_no_queries_give_empty_outputs():
    X, y = make_loans(30)
    model = TableClassifier(3, **PLAIN_KNN).fit(X, y)
    assert model.predict_proba(X[:0]).shape == (0, 2) and model.kneighbors(X[:0])[1].shape == (0, 3)
    assert (
        model.predict_frame(X[:0], neighbors=1).schema == model.predict_frame(X, neighbors=1).schema
    )


def test_class_weight_moves_the_decision_but_not_the_unweighted_probability():
    (X, y), queries = make_loans(300), make_loans(300, seed=1)[0]
    plain, weighted = (TableClassifier(15, class_weight=w).fit(X, y) for w in (None, {"bad": 10}))
    plain_odds, weighted_odds = (np.divide(*m.predict_proba(queries).T) for m in (plain, weighted))
    assert_allclose(weighted_odds, 10 * plain_odds)
    assert (weighted.predict(queries) == "bad").sum() > 1.3 * (
        plain.predict(queries) == "bad"
    ).sum()
    expected = plain.predict_proba(queries)
    assert_allclose(weighted.predict_proba(queries, weighted=False), expected)
    assert_allclose(weighted.predict_frame(queries)["unweighted_probability_bad"], expected[:, 0])


def test_balanced_class_weight_and_unknown_class():
    model = TableClassifier(4, **PLAIN_KNN, class_weight="balanced").fit([[0]] * 4, [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])
    with pytest.raises(ValueError, match="'poor', but the classes are 'bad', 'good'"):
        TableClassifier(class_weight={"poor": 2}).fit(*make_loans(50))


def test_common_factor_of_sample_weight_does_not_change_the_default_model():
    X, prices = make_houses(60)
    weights = np.random.default_rng(0).uniform(1, 3, len(X))
    first, second = (TableRegressor().fit(X, prices, weights * factor) for factor in (1, 4))
    assert_allclose(first.predict(None), second.predict(None))


def test_sample_weight_scales_votes_and_zero_leaves_a_row_out():
    X, y = {"x": range(5)}, list("abbbb")
    model = TableClassifier(4, **PLAIN_KNN)
    assert model.fit(X, y, sample_weight=[1000] * 5).predict({"x": [0]}) == ["b"]
    assert_allclose(
        model.fit(X, y, sample_weight=[6, 1, 1, 0, 2]).predict_proba({"x": [0]}), [[0.6, 0.4]]
    )
    assert_array_equal(model.kneighbors({"x": [0]})[1], [[0, 1, 2, 4]])


@pytest.mark.parametrize("labels", [["EU", "NA"], ["AA", "Aa", "aa"], [" <=50K", " >50K"]])
def test_labels_come_back_as_given(labels):
    X = {"x": np.arange(len(labels)) * 1.5}
    model = TableClassifier(1, **PLAIN_KNN).fit(X, labels)
    assert model.predict(X).tolist() == labels and model.score(X, labels) == 1


def test_missing_values_parameter_applies_to_training_and_to_queries():
    X = {"depth": ["1.5", "none", "3.5", "8.5"], "region": ["NA", "EU", "none", "EU"]}
    model = TableRegressor(1, **PLAIN_KNN, missing_values="none").fit(X, [1, 2, 3, 4])
    assert model.rows_.rows() == [(1.5, "NA"), (None, "EU"), (3.5, None), (8.5, "EU")]
    assert model.explain({"depth": ["none"], "region": ["NA"]}).queries.rows() == [(None, "NA")]


def test_decimal_mark_and_day_order_are_part_of_the_model(tmp_path):
    X = {"kg": ["1,25", "2,5", "1.300,5"], "day": ["25/01/2024", "01/02/2024", "13/03/2024"]}
    vicinal.save(TableRegressor(1, **PLAIN_KNN).fit(X, [1, 2, 3]), tmp_path / "model")
    query = (
        vicinal.load(tmp_path / "model").explain({"kg": ["1,250"], "day": ["03/04/2024"]}).queries
    )
    assert (query["kg"].item(), query["day"].item().month) == (1.25, 4)


def test_too_few_rows_give_an_infinite_interval():
    model = TableRegressor(1, **PLAIN_KNN).fit({"x": [1, 2, 4]}, [-1, 2, 3])
    assert_array_equal(model.predict_interval({"x": [2]}), [[-np.inf, np.inf]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval({"x": [2]}, 90)


def test_prediction_frame_lists_the_nearest_ids():
    (X, y), queries = make_houses(100), make_houses(20, seed=1)[0]
    model = TableRegressor(5, metric="manhattan").fit(X, y)
    frame = model.predict_frame(queries, coverage=0.8, neighbors=2)
    assert frame.columns == [
        "prediction",
        "lower",
        "upper",
        "unfamiliar",
        "neighbor_1",
        "neighbor_2",
    ]
    assert_array_equal(frame["lower", "upper"], model.predict_interval(queries, 0.8))
    assert_array_equal(
        frame["neighbor_2"], X["house_id"].gather(model.kneighbors(queries, 2)[1][:, 1])
    )


def test_evaluate_leaves_training_rows_out_of_their_own_vote():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    model = TableClassifier(1, **PLAIN_KNN).fit(X[:150], y[:150])
    accuracy = model.evaluate(X[:150], y[:150]).scores["accuracy"].value
    assert accuracy == np.mean(model.predict(None) == y[:150]) < 0.7
    assert "holds 150 of these 200" in model.evaluate(X, y).notes[0]
    assert not model.evaluate(X[150:], y[150:]).notes


def test_evaluate_keeps_the_duplicates_of_new_rows_that_match_by_chance():
    x = np.random.default_rng(0).integers(30, size=200)
    model = TableClassifier(1, **PLAIN_KNN).fit({"x": x[:120]}, x[:120] % 2)
    new_rows = {"x": x[120:]}, x[120:] % 2
    assert model.evaluate(*new_rows).scores["accuracy"].value == model.score(*new_rows)


def test_class_that_training_lacked_counts_as_an_error():
    model = TableClassifier(1, **PLAIN_KNN).fit({"x": [0, 9]}, ["ant", "bee"])
    evaluation = model.evaluate({"x": [1, 8, 7]}, ["ANT", "bee", "cow"])
    assert evaluation.classes == ["ant", "bee", "cow"]
    assert evaluation.scores["accuracy"].value == pytest.approx(2 / 3)


def test_vector_column_through_fit_explain_and_save(tmp_path):
    images, digits = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).normal(size=800)
    X = pl.DataFrame({"image": images[:800].tolist(), "noise": noise})
    model = TableClassifier(5).fit(X[::2], digits[:800:2])
    assert model.roles_["image"] == "vector" and model.score(X[1::2], digits[1:800:2]) > 0.94
    vicinal.save(model, tmp_path / "model")
    explanation = vicinal.load(tmp_path / "model").explain(X[1])
    assert explanation.to_dict() == model.explain(X[1]).to_dict()
    assert explanation.gaps["column"].to_list()[:2] == ["image", "noise"]
