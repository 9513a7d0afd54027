"""Neighbor filters give the true nearest eligible rows, in every method."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances
from synthetic import PLAIN_KNN, make_sales

import vicinal
from vicinal import NeighborFilter, TableClassifier, TableRegressor, cross_evaluate
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

COLUMNS = ["house_id", "area", "district", "age", "lat", "lon", "sold", "size"]
X, PRICES = make_sales(200)
X, QUERIES = X[COLUMNS], make_sales(25, seed=1)[0][COLUMNS]


def compute_differences(name):
    """Return training value − query value, as (queries, rows); NaN if either is missing."""
    training, queries = (t[name].to_physical().cast(float).to_numpy() for t in (X, QUERIES))
    return training - queries[:, None]


def compute_kilometers():
    queries, training = (np.radians(table["lat", "lon"].to_numpy()) for table in (QUERIES, X))
    return 6371.0088 * haversine_distances(queries, training)


# Each rule: the parameter, its item, and a plain reference for the eligible (query, row) pairs.
RULES = [
    (
        "exact_match",
        "district",
        X["district"].to_numpy() == QUERIES["district"].to_numpy()[:, None],
    ),
    ("exact_match", "age", compute_differences("age") == 0),
    ("before", "sold", compute_differences("sold") < 0),
    ("max_difference", ("area", 300), abs(compute_differences("area")) <= 300),
    ("max_difference", ("age", "20"), abs(compute_differences("age")) <= 20),
    ("max_difference", ("sold", timedelta(days=200)), abs(compute_differences("sold")) <= 200),
    ("max_difference", (("lat", "lon"), 40), compute_kilometers() <= 40),
    ("allowed_values", ("size", ["S", "L"]), X["size"].is_in(["S", "L"]).to_numpy()),
]


@pytest.fixture(scope="module")
def model():
    return TableRegressor(4, metric="manhattan", scale="standard", weights="uniform").fit(X, PRICES)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(rule_indices=st.sets(st.integers(0, len(RULES) - 1), min_size=1, max_size=4))
def test_neighbors_and_predictions_match_a_plain_reference(model, rule_indices):
    items, is_eligible = {}, np.ones((len(QUERIES), len(X)), bool)
    for parameter, item, mask in (RULES[index] for index in rule_indices):
        items.setdefault(parameter, []).append(item)
        is_eligible &= mask
    as_dicts = {name: dict(items.pop(name, [])) for name in ("max_difference", "allowed_values")}
    neighbor_filter = NeighborFilter(**items, **as_dicts)
    distances = np.where(is_eligible, model.fitted_.table.compute_distances(QUERIES, X), np.inf)
    nearest = distances.argsort(axis=1, kind="stable")[:, :4]
    expected_distances = np.take_along_axis(distances, nearest, axis=1)
    is_found = np.isfinite(expected_distances)

    actual_distances, rows = model.kneighbors(QUERIES, neighbor_filter=neighbor_filter)
    assert_array_equal(actual_distances, expected_distances)
    assert_array_equal(rows, np.where(is_found, nearest, -1))
    frame = model.predict_frame(QUERIES, neighbor_filter=neighbor_filter)
    means = np.ma.array(PRICES.to_numpy()[nearest], mask=~is_found).mean(axis=1).filled(np.nan)
    assert_allclose(frame["prediction"], means)
    assert_allclose(model.predict(QUERIES, neighbor_filter=neighbor_filter), means)
    assert_array_equal(frame["neighbor_count"], is_found.sum(axis=1))
    assert_array_equal(frame["excluded_by"].is_null(), is_found.any(axis=1))


def test_query_without_eligible_rows_names_the_rule_and_spares_the_batch():
    training = {"x": [1.0, 2, 3], "town": ["a", "a", "b"], "year": [2001, 2002, 2005]}
    neighbor_filter = NeighborFilter(exact_match=["town"], before="year")
    model = TableClassifier(2, **PLAIN_KNN, neighbor_filter=neighbor_filter).fit(
        training, list("ppq")
    )
    queries = {"x": [1.0] * 4, "town": ["a", "c", "a", "b"], "year": [2002, 2009, 2001, 2003]}
    with pytest.warns(VicinalWarning, match="No training row is eligible for 3 rows"):
        frame = model.predict_frame(queries, neighbors=1)
    earlier = "year earlier than the query's"
    assert frame["prediction", "neighbor_count", "excluded_by", "neighbor_1"].rows() == [
        ("p", 1, None, 0),
        (None, 0, "the same town", None),
        (None, 0, earlier, None),
        (None, 0, f"the same town and {earlier}", None),
    ]
    with pytest.warns(VicinalWarning, match="fewer than k = 2"):
        assert model.predict(queries).tolist() == ["p", None, None, None]
    assert np.isnan(model.predict_proba(queries)[1:]).all()
    assert model.score(queries, list("pppp")) == 1
    assert "leave out 3 rows" in model.evaluate(queries, list("pppp")).notes[-1]
    explanation = model.explain(queries)
    assert explanation.neighbors["query", "row"].rows() == [(0, 0)] and earlier in str(explanation)
    assert model.explain(pl.DataFrame(queries)[1]).neighbors.is_empty()


def test_time_role_excludes_later_rows_unless_the_filter_is_empty():
    model = TableRegressor(5, metric="manhattan", roles={"sold": "time"}).fit(X, PRICES)

    def count_later_neighbors(queries, **options):
        explanation = model.explain(queries, **options)
        query_times = explanation.queries["sold"].gather(explanation.neighbors["query"])
        return (explanation.rows["sold"] > query_times).sum()

    assert count_later_neighbors(QUERIES) == count_later_neighbors(None) == 0
    assert count_later_neighbors(QUERIES, neighbor_filter=NeighborFilter(exact_match="size")) == 0
    assert count_later_neighbors(QUERIES, neighbor_filter=NeighborFilter()) > 0
    assert model.kneighbors(X[7], 1)[1] == [[7]]  # a row of the same time is eligible
    assert model.predict_frame(QUERIES[:1].with_columns(sold=None))["neighbor_count"].item() == 5


def test_default_mixture_uses_only_eligible_rows_and_reports_a_query_without_any():
    model = TableRegressor(roles={"sold": "time"}).fit(X[:80], PRICES[:80])
    same_district = NeighborFilter(exact_match=["district"])
    queries = pl.concat([QUERIES[:8], QUERIES[0].with_columns(district=pl.lit("moon"))])
    queries = queries.with_columns(sold=date(2021, 6, 1))
    with pytest.warns(VicinalWarning, match="1 row of 9.*the same district"):
        predictions = model.predict(queries, neighbor_filter=same_district)
    assert np.isnan(predictions[-1])

    explanation = model.explain(queries, neighbor_filter=same_district)
    neighbors, rows = explanation.neighbors, explanation.rows
    assert rows["district"].equals(queries["district"].gather(neighbors["query"]))
    assert rows["sold"].max() <= date(2021, 6, 1)
    terms = neighbors["share"] * (neighbors["target"] + neighbors["adjustment"])
    assert_allclose(np.bincount(neighbors["query"], terms), predictions[:-1])


def test_before_compares_several_columns_in_order():
    training = {"year": [2007, 2008, 2008, 2009], "month": [12, 2, 6, 1]}
    model = TableRegressor(4, **PLAIN_KNN, neighbor_filter=NeighborFilter(before=("year", "month")))
    queries = {"year": [2008, 2008, 2009, 2010, 2007], "month": [6, 7, 1, 1, 12]}
    frame = model.fit(training, [1, 2, 3, 4]).predict_frame(queries)
    assert frame["neighbor_count"].to_list() == [2, 3, 3, 4, 0]


def test_filter_may_name_a_column_outside_the_distance():
    neighbor_filter = NeighborFilter(
        exact_match="size", allowed_values={"house_id": ["10003", 10004]}
    )
    model = TableRegressor(
        1, **PLAIN_KNN, roles={"size": "ignore"}, neighbor_filter=neighbor_filter
    )
    explanation = model.fit(X, PRICES).explain(QUERIES)
    assert "size" not in model.column_weights_ and set(explanation.rows["house_id"]) == {
        10003,
        10004,
    }
    assert explanation.rows["size"].equals(QUERIES["size"].gather(explanation.neighbors["query"]))


def test_selection_intervals_and_scores_obey_the_filter():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=300), "shop": rng.choice(["a", "b", "c"], 300)}
    y = 100.0 * (table["shop"] == "a") + rng.normal(size=300)
    model = TableRegressor(**PLAIN_KNN, column_weights={"shop": 0}, cv=2)
    assert model.fit(table, y).leaderboard_["loss"].min() > 30
    model.set_params(neighbor_filter=NeighborFilter(exact_match="shop")).fit(table, y)
    assert model.leaderboard_["loss"].max() < 2
    assert np.ptp(model.predict_interval(table), axis=1).max() < 8
    assert cross_evaluate(model, table, y, holdout=0.3).scores["rmse"].value < 2


def test_filter_is_saved_with_the_model(tmp_path):
    neighbor_filter = NeighborFilter(
        exact_match=["district"],
        before="sold",
        max_difference={"sold": timedelta(days=500), ("lat", "lon"): 80},
        allowed_values={"size": ["S", "M"], "sold": [*X["sold"][:150], date(2030, 1, 1)]},
    )
    model = TableRegressor(3, **PLAIN_KNN, neighbor_filter=neighbor_filter).fit(X, PRICES)
    vicinal.save(model, tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert loaded.neighbor_filter == neighbor_filter
    assert loaded.predict_frame(QUERIES).equals(model.predict_frame(QUERIES))


@pytest.mark.parametrize(
    ("neighbor_filter", "message"),
    [
        (NeighborFilter(exact_match="distrct"), "Did you mean 'district'"),
        (NeighborFilter(before="district"), "needs dates or numbers"),
        (NeighborFilter(max_difference={"area": -1}), "0 or more"),
        (NeighborFilter(max_difference={"area": "3 days"}), "holds numbers"),
        (NeighborFilter(max_difference={("area", "age"): 2}), "latitude, longitude"),
        (NeighborFilter(allowed_values={"area": ["large"]}), "'large'"),
        ({"before": "sold"}, "must be a NeighborFilter"),
    ],
)
def test_invalid_filter_is_refused(model, neighbor_filter, message):
    with pytest.raises(ValueError, match=message):
        model.predict(QUERIES, neighbor_filter=neighbor_filter)
    with pytest.raises(ValueError, match=message):
        TableRegressor(1, **PLAIN_KNN, neighbor_filter=neighbor_filter).fit(X, PRICES)


def test_short_time_window_leaves_enough_held_out_rows_for_intervals():
    recent = NeighborFilter(max_difference={"sold": timedelta(days=10)})
    model = TableRegressor(3, metric="euclidean", roles={"sold": "time"}, neighbor_filter=recent)
    predictions = model.fit(X, PRICES).predict_frame(None, coverage=0.95)
    assert predictions["upper"].drop_nulls().is_finite().all()
