"""The printed explanation states what the frames hold, and its figures add up."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import PLAIN_KNN, make_houses, make_loans

from vicinal import NeighborFilter, TableClassifier, TableRegressor
from vicinal._inspection.export import build_grid_frame
from vicinal._inspection.values import round_to_total
from vicinal._utils.rendering import TextTable

QUERIES = make_houses(12, seed=1)[0]


def make_sales(count):
    """Return dated sales whose price depends about equally on each of 30 columns."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(count, 30))
    X = pl.DataFrame(values, [f"x{index}" for index in range(30)]).with_columns(
        sale_id=pl.Series([f"S-{index}" for index in range(count)]),
        sold=pl.Series([date(2020, 1, 1) + timedelta(index) for index in range(count)]),
        town=pl.Series(["north", "south"] * (count // 2)),
    )
    return X, pl.Series("price", (200_000 + 5000 * values.sum(axis=1)).round())


@pytest.fixture(scope="module")
def default_regressor():
    return TableRegressor(adjust=True).fit(*make_houses(400))


@pytest.fixture(scope="module")
def comparables():
    neighbor_filter = NeighborFilter(exact_match=["town"], before="sold")
    model = TableRegressor(6, adjust=True, neighbor_filter=neighbor_filter)
    return model.fit(*make_sales(300))


def get_tables(explanation, **options):
    return [block for block in explanation.format(**options).blocks if isinstance(block, TextTable)]


def get_text(explanation):
    return " ".join(str(explanation).split())


def index_rows(table):
    return {row[0]: row[1:] for row in table.rows}


def parse_number(text):
    return float(text.split()[0].strip("()%").replace(",", ""))


def assert_grid_adds_up(grid, prediction):
    rows = index_rows(grid)
    total, *contributions = map(parse_number, rows["Contribution"])
    assert total == sum(contributions) == round(prediction)
    assert sum(map(parse_number, rows["Weight"][1:])) == pytest.approx(100, abs=0.3)
    for index in range(1, len(grid.header) - 1):
        cells = " ".join(row[index] for row in rows.values())
        net = sum(map(parse_number, re.findall(r"\(([-+][\d,]+)\)", cells)))
        assert net == parse_number(rows["Net adjustment"][index])
        assert parse_number(rows["price"][index]) + net == parse_number(
            rows["Adjusted value"][index]
        )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6) | st.just(0.0), min_size=1, max_size=20))
def test_round_to_total_preserves_the_sum_and_zeros(values):
    values = np.array(values)
    rounded = round_to_total(values, round(values.sum(), 1), 1)
    assert rounded.sum() == pytest.approx(round(values.sum(), 1), abs=1e-6)
    assert np.abs(rounded - values).max() <= 0.1 + 1e-6
    assert not rounded[values == 0].any()


def test_printed_figures_of_the_default_model_add_up(default_regressor):
    _, *grids = get_tables(default_regressor.explain(QUERIES))
    assert len(grids) == 10
    for grid, prediction in zip(grids, default_regressor.predict(QUERIES), strict=False):
        assert_grid_adds_up(grid, prediction)


def test_spread_weight_is_accounted_for(default_regressor):
    explanation = default_regressor.explain(QUERIES[0])
    weights, (grid,), text = (
        explanation.neighbors["share"],
        get_tables(explanation),
        get_text(explanation),
    )
    heaviest_ids = explanation.rows["house_id"].gather(weights.arg_sort(descending=True)[:3])
    assert grid.header[2:] == [
        *(f"house_id {x}" for x in heaviest_ids),
        f"{len(weights) - 3} others",
    ]
    assert f"effective number of neighbors is {1 / (weights**2).sum():.0f}" in text
    listed, others = map(float, re.search(r"have ([\d.]+)% of it.*? have ([\d.]+)%", text).groups())
    assert listed == pytest.approx(100 * weights.top_k(3).sum(), abs=0.1)
    assert listed + others == pytest.approx(100)
    assert f"district ({QUERIES['district'][0]} in " in text


def test_fixed_k_lists_every_comparable_with_id_date_and_adjustment_totals(comparables):
    explanation = comparables.explain(make_sales(300)[0][250])
    (grid,), neighbors = get_tables(explanation), explanation.neighbors
    rows = index_rows(grid)
    assert grid.header[2:] == [f"sale_id {x}" for x in explanation.rows["sale_id"]]
    assert [cell.split()[0] for cell in rows["sold"][1:]] == [*map(str, explanation.rows["sold"])]
    for label, column in [
        ("Net adjustment", "adjustment"),
        ("Gross adjustment", "gross_adjustment"),
    ]:
        assert_allclose([*map(parse_number, rows[label][1:])], neighbors[column], atol=0.5)
    assert_grid_adds_up(grid, explanation.predictions["prediction"][0])
    assert get_text(explanation).startswith("Neighbors must meet these rules: the same town; sold")


def test_hidden_columns_are_never_the_largest_adjustment(comparables):
    for grid in get_tables(comparables.explain(make_sales(300)[0][280:290]))[1:]:
        (hidden,) = (row for row in grid.rows if "other column" in row[0])
        for index in range(2, len(grid.header)):
            cells = " ".join(row[index] for row in grid.rows if row is not hidden)
            largest = max(abs(parse_number(x)) for x in re.findall(r"\(([-+][\d,]+)\)", cells))
            assert abs(parse_number(hidden[index] or "0")) < largest


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
def test_several_queries_start_with_a_summary(comparables):
    X = make_sales(300)[0][[0, 250, 251, 252]]
    explanation = comparables.explain(X)
    summary = index_rows(get_tables(explanation)[0])
    assert summary["sale_id S-0"] == ["no prediction", "", "0", ""]
    prediction, lower, upper = explanation.predictions.select("prediction", "lower", "upper").row(1)
    gross = pl.col("share") * pl.col("gross_adjustment") / pl.col("target")
    mean_gross = explanation.neighbors.filter(query=1).select(gross.sum()).item()
    expected = [f"{prediction:,.0f}", f"{lower:,.0f} to {upper:,.0f}", "6", f"{mean_gross:.1%}"]
    assert summary["sale_id S-250"] == expected


def test_all_columns_shows_every_column(comparables):
    X = make_sales(300)[0]
    explanation = comparables.explain(X[250])
    (grid,) = get_tables(explanation, all_columns=True)
    assert {*X.columns} - {*index_rows(grid)} == {"sale_id"}
    assert_grid_adds_up(grid, explanation.predictions["prediction"][0])


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
def test_short_and_empty_neighbor_lists_are_reported(comparables):
    text = get_text(comparables.explain(make_sales(300)[0][[0, 4]]))
    assert re.search(r"S-0: No prediction, because no training row is eligible\..*?sold", text)
    assert "Only 2 training rows are eligible, fewer than k = 6." in text


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
def test_grid_frame_has_each_query_and_reproduces_its_prediction(comparables):
    X = make_sales(300)[0][[0, 250, 251]]
    frame = build_grid_frame(comparables.explain(X))
    assert frame["kind"].to_list() == ["query", *(["query", *["neighbor"] * 6] * 2)]
    assert frame.filter(kind="query")["sale_id"].equals(X["sale_id"])
    neighbors = frame.filter(kind="neighbor")
    totals = neighbors.group_by("query", maintain_order=True).agg(pl.col("contribution").sum())
    assert_allclose(totals["contribution"], comparables.predict(X[1:]))
    by_column = neighbors.select(pl.col("^adjustment_.*$")).sum_horizontal()
    assert_allclose(by_column, neighbors["net_adjustment"])


def test_named_metric_shows_scaled_values_from_which_the_distance_follows():
    X = {"height": [150.5, 170.5, 190.5], "kind": ["ash", "elm", "elm"], "mass": [50.0, 90.0, 60.0]}
    model = TableClassifier(2, metric="euclidean", scale="minmax").fit(X, ["a", "b", "b"])
    table = get_tables(model.explain({"height": [160.5], "kind": ["elm"], "mass": [80.0]}))[-1]
    assert index_rows(table) == {
        "height": ["0.25", "0.5 (0.25)", "1 (0.75)"],
        "kind": ["", "(0)", "(0)"],
        "mass": ["0.75", "1 (0.25)", "0.25 (0.5)"],
        "Distance": ["", f"{np.hypot(0.25, 0.25):.4g}", f"{np.hypot(0.75, 0.5):.4g}"],
    }
    assert "square root of the sum of the squared differences" in table.caption


def test_unlisted_neighbors_are_summarized():
    X = {"x": np.arange(100.0) / 2, "kind": ["a"] * 10 + ["b"] * 90}
    model = TableClassifier(16, **PLAIN_KNN).fit(X, np.arange(100) >= 25)
    explanation = model.explain({"x": [0.0], "kind": ["a"]})
    vote, grid, _ = get_tables(explanation)
    assert vote.rows == [["False", "16", "100.0%", "100.0%", "25.0%"]]
    assert (index_rows(grid)["x"][-1], index_rows(grid)["kind"][-1]) == ("3.5 to 6", "a: 50%")
    assert "That class has 16 of the 16 neighbors" in get_text(explanation)


def test_class_weights_show_both_probabilities():
    X, y = make_loans(100)
    model = TableClassifier(9, class_weight="balanced", **PLAIN_KNN).fit(X, y)
    row = X[int(np.abs(model.predict_proba(X)[:, 0] - 0.6).argmin())]
    weighted, unweighted = (
        model.predict_proba(row)[0, 0],
        model.predict_proba(row, weighted=False)[0, 0],
    )
    expected = (
        f"class-weighted probability {weighted:.1%} (unweighted probability {unweighted:.1%})"
    )
    assert expected in get_text(model.explain(row))


def test_locations_and_vectors_are_shown_by_their_distance():
    X = pl.DataFrame({"lat": [60, 62], "lon": [13, 10], "embedding": [[1.0, 0.0], [-1.0, 0.0]]})
    query = pl.DataFrame({"lat": [60], "lon": [10], "embedding": [[0.6, 0.8]]})
    rows = index_rows(
        get_tables(TableRegressor(1, metric="manhattan").fit(X, [1, 2]).explain(query))[0]
    )
    assert rows["lat, lon"] == ["60, 10", "166.78 km away"]
    assert rows["embedding"] == ["[2 numbers]", "cosine distance 0.40"]


def test_unfamiliar_and_imputed_values_are_reported(default_regressor):
    assert "(area is 60,000)" in get_text(
        default_regressor.explain(QUERIES[0].with_columns(area=6e4))
    )
    text = get_text(default_regressor.explain({"area": [1500.0]}))
    assert "no value for 3 columns" in text
    assert re.search(r"district ≈ \w+", text)


def test_markup_and_control_characters_are_escaped():
    X = {"<b>": ["[/bold]", "$x$"], "x": [np.nan, 1]}
    explanation = TableClassifier(2, **PLAIN_KNN).fit(X, ["<i>", "\x1b[2J"]).explain(X)
    assert "<b>" not in explanation._repr_html_()
    assert "&lt;i&gt;" in explanation._repr_html_()
    assert "[/bold]" in str(explanation)
    assert "\x1b" not in str(explanation)
