"""With a named metric, the table estimators are plain k-NN."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from synthetic import PLAIN_KNN

from vicinal import TableClassifier, TableRegressor
from vicinal.exceptions import VicinalWarning

SCALERS = {
    "standard": preprocessing.StandardScaler(),
    "minmax": preprocessing.MinMaxScaler(),
    "robust": preprocessing.RobustScaler(),
    "none": "passthrough",
}


def make_mixed_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "wide": rng.normal(500, 100, row_count),
            "narrow": rng.exponential(size=row_count),
            "wood": rng.choice(["oak", "ash", "elm"], row_count),
        }
    )
    table.loc[::9, "narrow"] = np.nan
    return table, rng.normal(size=row_count)


@pytest.mark.parametrize(
    ("metric", "p", "scale", "categories", "weights"),
    [
        ("euclidean", 2, "standard", "onehot", "uniform"),
        ("euclidean", 2, "minmax", "dummy", "distance"),
        ("manhattan", 2, "robust", "onehot", "distance"),
        ("minkowski", 3, "none", "dummy", "distance"),
        ("cosine", 2, "standard", "onehot", "distance"),
        ("cosine", 2, "minmax", "dummy", "uniform"),
    ],
)
def test_equals_a_scikit_learn_pipeline(metric, p, scale, categories, weights):
    (X, y), (queries, _) = make_mixed_table(120, 0), make_mixed_table(30, 1)
    encoder = preprocessing.OneHotEncoder(drop="first" if categories == "dummy" else None)
    numbers = make_pipeline(SimpleImputer(strategy="median"), SCALERS[scale])
    columns = make_column_transformer((numbers, ["wide", "narrow"]), (encoder, ["wood"]))
    options = {"n_neighbors": 5, "metric": metric, "p": p, "weights": weights}
    params = {"scale": scale, "categories": categories} | options

    reference = make_pipeline(columns, KNeighborsRegressor(**options)).fit(X, y)
    model = TableRegressor(**params).fit(X, y)
    assert_allclose(model.predict(queries), reference.predict(queries), atol=1e-9)
    assert model.leaderboard_.is_empty()

    reference = make_pipeline(columns, KNeighborsClassifier(**options)).fit(X, y > 0)
    model = TableClassifier(**params).fit(X, y > 0)
    assert_allclose(model.predict_proba(queries), reference.predict_proba(queries), atol=1e-9)


def test_classic_datasets_get_their_usual_accuracy():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = TableClassifier(21, **PLAIN_KNN | {"scale": "minmax"}).fit(X[:469], y[:469])
    assert model.score(X[469:], y[469:]) >= 0.96
    assert (
        cross_val_score(TableClassifier(metric="euclidean"), *load_iris(return_X_y=True)).mean()
        >= 0.95
    )


@pytest.mark.parametrize(
    ("options", "distance"),
    [
        ({"metric": "manhattan"}, 3 + 1 + 2),
        ({"metric": "euclidean"}, 14**0.5),
        ({"metric": "chebyshev"}, 3),
        ({"metric": "hamming"}, 1),
        ({"metric": "manhattan", "categories": "onehot"}, 3 + 2 + 2),
        ({"metric": "manhattan", "column_weights": {"x": 10, "wood": 0}}, 30 + 2),
        ({"metric": lambda a, b: 7.0 * (a != b).any()}, 7),
    ],
)
def test_distance_between_two_rows(options, distance):
    X = pl.DataFrame({"x": [0, 3], "wood": ["ash", "elm"], "size": ["S", "L"]})
    model = TableRegressor(1, **PLAIN_KNN | options, roles={"size": ["S", "M", "L"]}).fit(X, [1, 2])
    assert_allclose(model.kneighbors(X[:1], 2)[0], [[0, distance]])


def test_tied_vote_goes_to_the_nearer_class():
    model = TableClassifier(2, **PLAIN_KNN).fit({"x": [1, 9]}, ["wasp", "moth"])
    assert_array_equal(model.predict({"x": [0, 10]}), ["wasp", "moth"])
    assert_array_equal(model.predict_proba({"x": [0, 10]}).argmax(axis=1), [1, 0])


def test_rows_tied_at_the_kth_distance_share_its_weight():
    model = TableRegressor(3, **PLAIN_KNN).fit({"x": [1] * 50 + [-1] * 50}, range(100))
    assert model.predict({"x": [0]}) == pytest.approx(49.5)


@pytest.mark.parametrize("weights", ["gaussian", "softmax", "triangular", "distance"])
def test_distant_query_gets_a_finite_prediction(weights):
    model = TableRegressor(2, **PLAIN_KNN | {"weights": weights}).fit({"x": [0, 1, 2]}, [5, 6, 7])
    assert 6 <= model.predict({"x": [1e12]})[0] <= 7


@pytest.mark.parametrize("categories", ["mismatch", "onehot"])
def test_unseen_category_is_equally_far_from_all(categories):
    model = TableRegressor(3, **PLAIN_KNN, categories=categories)
    model.fit({"wood": ["ash", "elm", "oak"]}, [1, 2, 6])
    with pytest.warns(VicinalWarning, match="'wood'.*'yew'"):
        assert_array_equal(model.kneighbors({"wood": ["yew"]})[0], [[1, 1, 1]])


@pytest.mark.parametrize(
    "options",
    [{}, {"roles": {("lat", "lon"): "place"}}, {"metric": "haversine", "scale": "auto"}],
)
def test_unscaled_geo_distance_is_in_kilometers(options):
    X = {"lon": [13, 10, 16.3], "lat": [60, 62, 60]}
    model = TableRegressor(3, **PLAIN_KNN | options).fit(X, [1, 2, 3])
    distances, rows = model.kneighbors({"lat": [60], "lon": [10]})
    assert_allclose(distances, [[166.78, 222.39, 350.13]], atol=0.01)
    assert_array_equal(rows, [[0, 1, 2]])


def test_scaling_does_not_depend_on_the_query_batch():
    model = TableRegressor(1, **PLAIN_KNN | {"scale": "minmax"})
    model.fit([[0, 0], [1, 1], [10, 2]], [0, 1, 2])
    assert model.predict([[0, 2]])[0] == model.predict([[0, 2], [100, 0]])[0] == 1


def test_columns_are_matched_by_name():
    model = TableRegressor(1, **PLAIN_KNN).fit({"w": [0, 9], "h": [9, 0]}, [1, 2])
    assert model.predict({"note": ["?!"], "h": [0], "w": [9]})[0] == 2
    with pytest.raises(ValueError, match="no column 'w'"):
        model.predict({"h": [0], "depth": [9]})


def test_date_difference_is_in_days():
    X = {"day": ["2024-01-01", "2024-01-11", "2024-03-01"]}
    model = TableRegressor(2, **PLAIN_KNN).fit(X, [1, 2, 3])
    assert_allclose(model.kneighbors({"day": ["2024-01-04"]})[0], [[3, 7]])


def test_none_predicts_each_training_row_without_itself():
    model = TableRegressor(2, **PLAIN_KNN).fit({"x": [2, 2, 2, 7]}, [10, 20, 60, 0])
    assert_allclose(model.predict(None)[:3], [40, 35, 15])
    assert_array_equal(model.kneighbors(return_distance=False)[:2], [[1, 2], [0, 2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 5}, "5 neighbors among only 3 rows"),
        ({"n_neighbors": 0}, "whole number"),
        ({"metric": "euclid"}, "euclid"),
        ({"metric": "haversine"}, "role 'place'"),
        ({"scale": "zscore"}, "scale=? must be one of"),
        ({"weights": "near"}, "weights=? must be one of"),
        ({"column_weights": {"x": -1}}, "0 or more"),
        ({"column_weights": {"xx": 1}}, "Did you mean 'x'"),
        ({"roles": {"x": "numeric"}}, "not a role"),
        ({"roles": {"x": "ignore"}}, "No column is left"),
        ({"roles": {"x": [1, 2]}}, "levels leaves out"),
        ({"scoring": "accuracy"}, "scoring=? must be one of"),
        ({"metric": "euclidean", "adjust": True}, "learned"),
    ],
)
def test_invalid_parameter_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor(**options).fit({"x": [1, 2, 4]}, [1, 2, 3])


def test_level_is_the_same_with_or_without_a_decimal_point():
    model = TableClassifier(1, **PLAIN_KNN).fit({"floors": ["many", "1", "2"]}, ["a", "b", "c"])
    assert model.predict({"floors": ["2.0", "1.0"]}).tolist() == ["c", "b"]
