"""Queries that are unlike the training rows name the column responsible."""

import numpy as np
import polars as pl
import pytest
from synthetic import PLAIN_KNN, make_houses

from vicinal import TableRegressor
from vicinal.exceptions import VicinalWarning

QUERIES = make_houses(1000, seed=1)[0]


@pytest.fixture(scope="module")
def model():
    return TableRegressor(9, metric="learned").fit(*make_houses(400))


def test_value_far_outside_the_range_is_unfamiliar(model):
    assert model.predict_frame(QUERIES[:1].with_columns(area=60_000))["unfamiliar"].item() == "area"
    assert model.predict_frame(QUERIES)["unfamiliar"].count() < 20


@pytest.mark.parametrize("missing_value", [None, float("nan")])
def test_empty_column_warns_and_makes_rows_unfamiliar(model, missing_value):
    with pytest.warns(VicinalWarning, match="Every value of 'noise' is missing"):
        frame = model.predict_frame(QUERIES[:5].with_columns(noise=missing_value))
    assert frame["unfamiliar"].to_list() == ["noise"] * 5


@pytest.mark.filterwarnings("error")
def test_missing_value_that_training_also_had_is_familiar(model):
    assert model.predict_frame(QUERIES[:1].with_columns(age=None))["unfamiliar"].item() is None


def test_unseen_combination_is_unfamiliar():
    rng = np.random.default_rng(0)
    height = rng.uniform(0, 1, 200)
    X = {"height": height, "weight": height + rng.normal(0, 0.02, 200)}
    model = TableRegressor(3, **PLAIN_KNN).fit(X, rng.normal(size=200))
    columns = model.predict_frame({"height": [0.5, 0.9], "weight": [0.5, 0.1]})["unfamiliar"]
    assert columns[0] is None and columns[1] in X


def test_first_negative_number_and_new_level_are_unfamiliar_until_added():
    X = {"income": np.arange(200) % 50 + 0.5, "home": ["own", "rent"] * 100}
    model = TableRegressor(3, **PLAIN_KNN).fit(X, np.arange(200) % 7)
    queries = pl.DataFrame({"income": [-0.5, 8.5, 8.5], "home": ["own", "boat", "own"]})
    with pytest.warns(VicinalWarning, match="'boat'"):
        assert model.predict_frame(queries)["unfamiliar"].to_list() == ["income", "home", None]
    assert model.add_rows(queries, [1, 2, 3]).predict_frame(queries)["unfamiliar"].count() == 0
