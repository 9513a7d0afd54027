"""TableNeighbors: the default distance, explanations, filters, updates and saving."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal import NeighborFilter, TableNeighbors, load, save

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def make_customers(row_count, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "customer_id": [f"C{seed}-{index}" for index in range(row_count)],
            "age": pl.Series(rng.integers(18, 80, row_count)).scatter(3, None),
            "income": rng.lognormal(10, 2, row_count),
            "plan": rng.choice(["basic", "plus"], row_count),
            "lat": rng.uniform(40, 50, row_count),
            "lon": rng.uniform(0, 10, row_count),
            "profile": rng.normal(size=(row_count, 4)),
        }
    )


def compute_rank_error(X, name):
    """Return the mean rank difference in one column between rows and their neighbors."""
    ranks = X[name].rank().to_numpy() / len(X)
    return np.abs(ranks[TableNeighbors(5).fit(X).kneighbors()[1]] - ranks[:, None]).mean()


def test_skewed_number_counts_like_a_symmetric_one():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"skewed": rng.lognormal(0, 3, 500), "symmetric": rng.normal(size=500)})
    ratio = compute_rank_error(X, "skewed") / compute_rank_error(X, "symmetric")
    assert 0.7 < ratio < 1.5


def test_many_level_category_does_not_decide_the_neighbors():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(1000, 3)), ["a", "b", "c"])
    with_shops = X.with_columns(
        shop="shop" + pl.Series(rng.integers(100, size=1000)).cast(pl.String)
    )
    assert compute_rank_error(with_shops, "a") < 1.2 * compute_rank_error(X, "a")


def test_redundant_columns_share_the_weight_of_one():
    rng = np.random.default_rng(0)
    size, level = rng.normal(size=500), rng.integers(3, size=500)
    X = {f"size_{unit}": size * unit + rng.normal(0, 0.01, 500) for unit in range(1, 6)}
    X |= {"other": rng.normal(size=500), "color": np.array(["r", "g", "b"])[level]}
    single = TableNeighbors().fit(X).column_weights_
    assert sum(single[f"size_{unit}"] for unit in range(1, 6)) == pytest.approx(
        single["other"], 0.15
    )
    double = TableNeighbors().fit(X | {"hue": np.array(["x", "y", "z"])[level]}).column_weights_
    assert double["color"] + double["hue"] == pytest.approx(single["color"], 0.05)


def test_text_whose_words_seldom_recur_does_not_dominate():
    names = [f"first{index} last{index}" for index in [0, *range(99)]]
    X = {"name": names, "x": np.linspace(0, 1, 100)}
    distances, _ = TableNeighbors(roles={"name": "text"}).fit(X).kneighbors()
    assert distances.max() < 3


def test_row_and_column_order_do_not_change_the_distances():
    X = make_customers(100)
    expected = TableNeighbors().fit(X).kneighbors()[0]
    assert_allclose(TableNeighbors().fit(X[::-1, ::-1]).kneighbors()[0][::-1], expected)


def test_queries_beyond_the_training_range_stay_ordered():
    model = TableNeighbors(1).fit({"x": [1.0, 2.0, 3.0]})
    distances, rows = model.kneighbors({"x": [3.5, 30, 3000]})
    assert (np.diff(distances[:, 0], prepend=0) > 0).all()
    assert rows[:, 0].tolist() == [2, 2, 2]


def test_explanation_divides_each_distance_among_the_columns():
    X = make_customers(60)
    model = TableNeighbors(4, column_weights={"profile": 0}).fit(X)
    explanation = model.explain(X[5].with_columns(age=pl.col("age") + 1))
    assert explanation.neighbors.row(0, named=True)["differing_columns"] == ["age"]
    assert explanation.rows.equals(model.rows_[explanation.neighbors["row"]])
    assert_allclose(explanation.gaps.group_by("row").agg(pl.sum("share"))["share"], 1)
    assert explanation.gaps.filter(column="profile")["share"].sum() == 0
    assert "C0-5" in str(explanation)


def test_partial_query_is_compared_in_its_own_columns():
    X = make_customers(60)
    explanation = TableNeighbors(3).fit(X).explain({"income": [X["income"][7]]})
    assert explanation.neighbors.row(0) == (0, 7, 0.0, [])
    assert set(explanation.neighbors["differing_columns"][1:].explode()) == {"income"}
    assert "income" in str(explanation)


def test_training_row_is_not_its_own_neighbor_but_its_copy_is():
    model = TableNeighbors(1).fit({"x": [1.5, 1.5, 9.0]})
    assert model.explain_rows([1, 0]).neighbors["row"].to_list() == [0, 1]


def test_filter_matches_cases_to_controls():
    X = make_customers(80)
    rule = NeighborFilter(exact_match=["plan"], max_difference={"age": 5})
    distances, rows = TableNeighbors(3, neighbor_filter=rule).fit(X[10:]).kneighbors(X[4:10])
    all_rows = TableNeighbors(70).fit(X[10:]).kneighbors(X[4:10], return_distance=False)
    for query, (age, plan) in enumerate(X[4:10].select("age", "plan").rows()):
        candidates = X[10:][all_rows[query]]
        is_eligible = (candidates["plan"] == plan) & ((candidates["age"] - age).abs() <= 5)
        expected = all_rows[query][is_eligible.to_numpy()][:3]
        assert_array_equal(rows[query][np.isfinite(distances[query])], expected)


def test_query_without_an_eligible_row_names_the_rule():
    model = TableNeighbors(neighbor_filter=NeighborFilter(exact_match=["plan"]))
    explanation = model.fit({"plan": ["a", "b"], "x": [1, 2]}).explain({"plan": ["c"], "x": [1]})
    assert explanation.neighbors.is_empty()
    assert "plan" in explanation.excluded_by[0]


@pytest.mark.parametrize("columns", [slice(None), ["plan"]])
def test_updated_model_survives_saving(tmp_path, columns):
    new_rows = make_customers(5, seed=1).with_columns(plan=pl.Series(list("vwxyz")))[:, columns]
    model = TableNeighbors(2).fit(make_customers(30)[:, columns]).add_rows(new_rows)
    distances, rows = model.remove_rows([0, 1]).kneighbors(new_rows)
    assert rows[:, 0].tolist() == [30, 31, 32, 33, 34]
    assert (distances[:, 1] > 0).all()
    save(model, tmp_path / "model.vicinal")
    assert_array_equal(load(tmp_path / "model.vicinal").kneighbors(new_rows), (distances, rows))


def test_degenerate_tables_get_an_answer_or_an_error():
    model = TableNeighbors().fit({"x": [1.5], "empty": [None]})
    assert model.kneighbors({"x": [1.5]}) == ([[0]], [[0]])
    with pytest.raises(ValueError, match="No column is left"):
        TableNeighbors().fit({"order_id": range(30)})
