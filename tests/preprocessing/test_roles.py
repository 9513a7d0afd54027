"""Role inference, declared roles, and the reporting of dropped columns."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from vicinal._preprocessing import find_repeated_ids, prepare_labeled_table, prepare_table
from vicinal._preprocessing.role_inference import infer_roles
from vicinal.exceptions import VicinalWarning

RNG = np.random.default_rng(0)
WORDS = ["red", "small", "oak", "table", "chair", "with", "legs", "round", "old", "blue", "lamp"]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("n", np.arange(200), "id"),
        ("n", RNG.permutation(300)[:200], "id"),
        ("n", np.arange(200.0), "id"),
        ("n", np.arange(10_000, 10_200), "id"),
        ("PassengerId", RNG.integers(10**6, size=200), "id"),
        ("account", RNG.integers(10**9, 10**10, 200), "id"),
        ("code", [f"AB-{index}" for index in range(200)], "id"),
        ("customerid", RNG.choice(10**5, 200, replace=False), "id"),
        ("invoice_no", 5000 + RNG.choice(10**6, 200, replace=False), "id"),
        ("column_1", RNG.choice(10**5, 200, replace=False), "id"),
        ("__index_level_0__", RNG.choice(10**5, 200, replace=False), "id"),
        ("horsepower", np.sort(RNG.choice(np.arange(45, 300), 60, replace=False)), "number"),
        ("horsepower", np.arange(50, 250), "number"),
        ("key", RNG.choice(np.arange(21, 109), 60, replace=False), "number"),
        ("humid", RNG.choice(10**4, 60, replace=False), "number"),
        ("revenue", RNG.integers(10**7, 10**8, 200), "number"),
        ("year", np.arange(1800, 2000), "number"),
        ("torque", np.sort(RNG.integers(10**4, 10**6, 200)), "number"),
        ("paid", RNG.normal(size=200), "number"),
        ("store_id", RNG.integers(9, size=200), "category"),
        ("wood", RNG.choice(["ash", "None"], 200), "category"),
        ("sold", RNG.random(200) < 0.5, "category"),
        ("zip", pl.Series([str(code) for code in range(200)], dtype=pl.Categorical), "category"),
        ("about", [" ".join(RNG.choice(WORDS, 4)) for _ in range(200)], "text"),
        ("day", [dt.date(2024, 1, 1 + index % 28) for index in range(200)], "date"),
        ("embedding", RNG.normal(size=(200, 3)), "vector"),
        ("embedding", RNG.normal(size=(200, 3)).tolist(), "vector"),
        ("empty", [None] * 200, "ignore"),
        ("size", pl.Series(["S", "L"] * 100, dtype=pl.Enum(["S", "M", "L"])), ["S", "M", "L"]),
    ],
)
def test_role_is_inferred(name, values, role):
    frame = pl.DataFrame({name: values, "other": np.linspace(0, 1, len(values))})
    assert infer_roles(frame, {})[name] == role


def test_geo_points_are_paired_by_name():
    names = ["from_lon", "to_lat", "from_lat", "to_lng", "lat"]
    roles = infer_roles(pl.DataFrame({name: [1.5, 2.5] for name in names}), {})
    assert list(roles) == ["to_lat", "to_lng", "from_lat", "from_lon", "lat"]
    assert list(roles.values()) == ["place"] * 4 + ["number"]


def test_invalid_geo_point_names_the_value():
    with pytest.raises(ValueError, match="column 'a' has 412"):
        prepare_table({"a": [412.0, 3.5], "b": [1.5, 2.5]}, {("a", "b"): "place"})


def test_only_column_is_a_number_even_if_it_counts_the_rows():
    assert infer_roles(pl.DataFrame({"x": range(100)}), {}) == {"x": "number"}


def test_consecutive_values_with_a_unit_are_a_number():
    X = {"took": [dt.timedelta(hours=hour) for hour in range(60)], "x": RNG.normal(size=60)}
    X["load"] = [f"{value} kg" for value in range(60)]
    assert set(prepare_table(X).roles.values()) == {"number"}


def test_every_dropped_column_is_reported():
    X = {"order_id": range(30), "empty": [None] * 30, "x": RNG.normal(size=30), "note": ["a"] * 30}
    with pytest.warns(VicinalWarning) as caught:
        table = prepare_table(X, {"note": "ignore"})
    assert [str(warning.message).split("'")[1] for warning in caught] == ["order_id", "empty"]
    assert table.feature_columns == ["x"]


def test_integer_key_is_a_name_before_it_is_a_position():
    values = RNG.normal(size=(5, 3))
    named = pd.DataFrame(values, columns=[1, 2, 3])
    assert prepare_table(named, {1: "ignore"}).rows.columns == ["2", "3"]
    assert prepare_table(values, {1: "ignore"}).rows.columns == ["1", "3"]


def test_positions_count_ignored_columns_and_rows_without_a_target():
    X = {"a": [1, 2, 3, 4], "b": [0, 1, 5, 9], "c": [1, 1, 2, 2]}
    with pytest.warns(VicinalWarning, match="Left out 1 of 4 rows"):
        table = prepare_labeled_table(
            X, [None, 1, 2, 3], {0: "ignore", 2: "category"}, False, sample_weight=[1, 2, 0, 4]
        )
    assert table.roles == {"a": "ignore", "b": "number", "c": "category"}
    assert table.positions.tolist() == [1, 3]
    subset = table.select_rows(np.array([1]))
    assert (subset.positions[0], subset.target[0], subset.sample_weight[0]) == (3, 3, 4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1], "row 1 has -1"), ([1, np.nan], "finite"), ([1], "shape"), ([0, 0], "zero")],
)
def test_invalid_sample_weight_is_rejected(weights, message):
    with pytest.raises(ValueError, match=message):
        prepare_labeled_table({"x": [1, 2]}, [1, 2], None, False, sample_weight=weights)


@pytest.mark.parametrize("name", ["patient_id", "subject", "who"])
@pytest.mark.parametrize("convert", [int, "s{}".format])
def test_repeated_subjects_become_a_group(name, convert):
    rng, subjects = np.random.default_rng(0), np.arange(600) // 10
    X = {name: [convert(subject) for subject in subjects], "pulse": rng.normal(size=600)}
    labels = rng.integers(2, size=60)[subjects]
    labels[[5, 77]] ^= 1
    with pytest.warns(VicinalWarning, match=f"'{name}' as a group"):
        table = prepare_labeled_table(X, labels, None, True)
    assert len(set(table.groups)) == 60


@pytest.mark.parametrize(
    "make_target",
    [
        lambda x: x > 30,
        lambda x: x // 5,
        lambda x: np.arange(600) % 2,
        lambda x: np.arange(600) < 1,
    ],
)
def test_measurement_with_repeats_is_not_a_group(make_target):
    values = np.arange(600) // 10
    X = {"depth": values, "noise": RNG.normal(size=600)}
    assert prepare_labeled_table(X, make_target(values), None, True).groups is None


def test_repeated_ids_are_found_by_name():
    rows = pl.DataFrame({"patient_id": np.arange(300) // 5, "city": np.arange(300) // 5})
    assert find_repeated_ids(rows, dict.fromkeys(rows.columns, "category")) == ["patient_id"]
