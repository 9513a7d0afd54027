"""An explanation is the computation: its frames add up to the prediction."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cosine
from synthetic import PLAIN_KNN, make_houses, make_loans, make_sales

from vicinal import NeighborFilter, TableClassifier, TableRegressor
from vicinal._inspection import neighbor_pairs

QUERIES = make_houses(20, seed=1)[0]
PAIR = ["query", "row"]


@pytest.fixture(scope="module")
def regressor():
    return TableRegressor(6, adjust=True).fit(*make_houses(400))


def sum_by(frame, keys, expression):
    return frame.group_by(keys, maintain_order=True).agg(total=expression.sum())["total"]


@pytest.mark.parametrize("shift", [0, -1e6], ids=["by ratio", "by difference"])
def test_adjusted_values_add_up_to_the_prediction(shift):
    X, y = make_houses(400)
    model = TableRegressor(adjust=True).fit(X, y + shift)
    mansion = QUERIES[:1].with_columns(area=1e4, district=pl.lit("hill"))
    hut = mansion.with_columns(area=1.0, district=pl.lit("docks"))
    queries = pl.concat([QUERIES, mansion, hut])  # the last two are clipped to the training range
    explanation, predictions = model.explain(queries), model.predict(queries)
    neighbors, gaps, adjustment = explanation.neighbors, explanation.gaps, pl.col("adjustment")
    assert_array_equal(explanation.predictions["prediction"], predictions)
    contribution = pl.col("share") * (pl.col("target") + adjustment)
    assert_allclose(sum_by(neighbors, "query", contribution), predictions, rtol=1e-10)
    assert_allclose(sum_by(gaps, PAIR, adjustment), neighbors["adjustment"], atol=1e-6)
    assert_allclose(sum_by(gaps, PAIR, adjustment.abs()), neighbors["gross_adjustment"])
    assert_allclose(sum_by(gaps, PAIR, pl.col("share")), 1)
    assert explanation.rows.equals(X[neighbors["row"]])


def test_adjustment_has_the_sign_of_the_effect(regressor):
    explanation = regressor.explain(QUERIES[:1])
    adjustments = explanation.gaps.filter(column="area")["adjustment"].to_numpy()
    assert_array_equal(np.sign(adjustments), np.sign(QUERIES["area"][0] - explanation.rows["area"]))


def test_batching_does_not_change_an_explanation(regressor, monkeypatch):
    expected = regressor.explain(QUERIES).to_dict()
    monkeypatch.setattr(neighbor_pairs, "_MAX_VALUES_PER_BATCH", 100)
    assert regressor.explain(QUERIES).to_dict() == expected


def test_explanation_over_the_size_limit_is_refused(regressor, monkeypatch):
    monkeypatch.setattr(neighbor_pairs, "MAX_GAP_ROWS", 100)
    with pytest.raises(ValueError, match="Explain fewer rows"):
        regressor.explain(QUERIES)


def test_vote_lists_distances_shares_and_columns():
    X = {"x": [0, 3, 50], "wood": ["ash", "elm", "elm"]}
    model = TableClassifier(2, metric="manhattan", scale="none", weights="distance")
    explanation = model.fit(X, ["a", "b", "b"]).explain({"x": [1], "wood": ["ash"]})
    neighbors = explanation.neighbors["row", "distance", "share", "target"]
    assert neighbors.rows() == [(0, 1, 0.75, "a"), (1, 3, 0.25, "b")]
    assert_allclose(explanation.gaps["share"], [1, 0, 2 / 3, 1 / 3])
    assert explanation.predictions["effective_neighbors"].item() == pytest.approx(1.6)


def test_prediction_is_the_class_with_most_of_the_vote():
    model, queries = TableClassifier().fit(*make_loans(300)), make_loans(100, seed=1)[0]
    explanation = model.explain(queries)
    votes = sum_by(explanation.neighbors, "query", pl.col("share") * (pl.col("target") == "bad"))
    assert_array_equal(votes > 0.5, model.predict(queries) == "bad")
    assert_array_equal(
        explanation.predictions["probability_bad"], model.predict_proba(queries)[:, 0]
    )


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "euclidean", "scale": "minmax", "column_weights": {"area": 2}},
        {"metric": "minkowski", "p": 3, "scale": "standard", "categories": "onehot"},
        {"metric": "cosine", "scale": "standard"},
    ],
)
def test_distance_can_be_recomputed_from_the_scaled_values(params):
    X, y = make_sales(60)
    explanation = TableRegressor(3, **params, weights="uniform").fit(X[2:], y[2:]).explain(X[:2])
    pairs = explanation.scaled.partition_by(PAIR)
    for pair, distance in zip(pairs, explanation.neighbors["distance"], strict=True):
        if explanation.p is None:
            assert cosine(pair["query_value"], pair["neighbor_value"]) == pytest.approx(distance)
        else:
            assert np.linalg.norm(pair["difference"], explanation.p) == pytest.approx(distance)
        numbers = pair.drop_nulls()
        assert_allclose(
            abs(numbers["query_value"] - numbers["neighbor_value"]),
            numbers["difference"],
            atol=1e-12,
        )


def test_scaled_values_are_those_of_the_scaler():
    model = TableRegressor(1, metric="euclidean", scale="minmax").fit(
        {"cm": [150.5, 190.5]}, [1, 2]
    )
    scaled = model.explain({"cm": [180.5]}).scaled
    assert_allclose(scaled["query_value", "neighbor_value", "difference"], [[0.75, 1, 0.25]])


def test_training_row_can_be_left_out(regressor):
    row = make_houses(400)[0][7]
    assert regressor.explain(row).neighbors["row"][0] == 7
    explanation = regressor.explain(row, leave_out=True)
    assert 7 not in explanation.neighbors["row"]
    assert explanation.queries["house_id"].equals(row["house_id"])


def test_dict_is_strict_json():
    X = {"day": ["2024-01-01", "2024-01-02"], "x": [np.nan, 1]}
    explanation = TableRegressor(2, **PLAIN_KNN).fit(X, [1, 2]).explain(X)
    result = json.loads(json.dumps(explanation.to_dict(), allow_nan=False))
    assert result["rows"][0] == {"day": "2024-01-01", "x": None}


def test_absent_columns_are_imputed_from_similar_rows():
    size, index = np.linspace(0, 10, 200), pl.int_range(200)
    X = pl.DataFrame({"size": size, "mass": size**2, "kind": np.where(size > 7, "oak", "ash")})
    X = X.with_columns(
        kind=pl.when(index % 20 > 0).then("kind"),
        pest=pl.when(index % 20 == 1).then(pl.lit("moth")),
    )
    model = TableRegressor(5, **PLAIN_KNN).fit(X, size)
    explanation = model.explain({"size": [9.1, 2.2]})
    assert explanation.guessed == ["mass", "kind", "pest"]
    assert explanation.queries["kind", "pest"].rows() == [("oak", None), ("ash", None)]
    assert_allclose(explanation.predictions["prediction"], [9.1, 2.2], atol=0.1)
    with pytest.raises(ValueError, match="Did you mean 'maas'"):
        model.explain({"size": 1, "maas": 1, "kind": "oak", "pest": None})
    with pytest.raises(ValueError, match="needs the query's 'kind'"):
        model.explain({"size": [9.1]}, neighbor_filter=NeighborFilter(exact_match="kind"))
