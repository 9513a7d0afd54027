"""Encoding of each role as features."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from vicinal._preprocessing import CategoryEncoder, TableEncoder, prepare_table
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
WORDS = ["red", "small", "oak", "table", "chair", "with", "legs", "round", "old", "blue", "lamp"]


def encode_table(X, roles=None):
    table = prepare_table(X, roles)
    return TableEncoder.fit_transform(table.rows, table.roles)


@pytest.mark.parametrize(
    ("values", "level_count"),
    [
        (["Yes"] * 30 + ["yes", "YES", " Yes"] + ["No"] * 20 + ["no"], 2),
        (["Yes", "yes", "YES", "No", "no"] * 10, 2),
        (["AA", "Aa", "aa"] * 10, 3),
        (["AA", "Aa", "Aa ", "aa"] * 10, 3),
        (["mW", "MW", "kW"] * 10, 3),
        (["AABB", "aabb"] * 10, 2),
        (["NY"] * 40 + ["ny"] + ["TX"] * 40, 2),
        (["345", "345.0", "V12"] * 10, 3),
        (pl.Series(["Oak"] * 30 + ["oak", "Oak "], dtype=pl.Categorical), 3),
    ],
)
def test_only_plain_variants_are_merged(values, level_count):
    assert len(CategoryEncoder.fit(pl.Series("x", values)).levels) == level_count


def test_merged_spellings_are_reported_and_match_at_prediction_time():
    with pytest.warns(VicinalWarning, match="'ELM', 'Elm', 'elm'; 'Oak', 'oak'"):
        encoder, features = encode_table({"wood": ["Oak", "oak", "ELM", "elm", "Elm"]})
    assert features[:, 0].tolist() == [1, 1, 0, 0, 0]
    assert encoder.transform(pl.DataFrame({"wood": [" OAK"]})).item() == 1


def test_declared_categories_are_encoded_as_declared():
    X = pd.DataFrame(
        {
            "zip": pd.Categorical(["10115", "80331", "20095"]),
            "grade": pd.Categorical([5, 1, 0], [5, 0, 1], ordered=True),
            "gene": ["aa", "AA", "Aa"],
            "region": ["NA", "EU", "AS"],
            "code": ["1.1", "1.10", "1.2"],
        }
    )
    roles = {"gene": ["aa", "Aa", "AA"], "region": ["EU", "NA", "AS"], "code": "category"}
    encoder, features = encode_table(X, roles)
    assert encoder.kinds.tolist() == ["category", "number", "number", "number", "category"]
    assert features.T.tolist() == [[0, 2, 1], [0, 2, 1], [0, 2, 1], [1, 0, 2], [0, 1, 2]]


def test_ordered_levels_allow_missing_markers_but_no_other_value():
    _, features = encode_table({"size": ["s", "L", "NA"]}, {"size": ["S", "M", "L"]})
    assert features.tolist() == [[0, 0], [2, 0], [1, 1]]
    with pytest.raises(ValueError, match="'XL', which its list of levels leaves out"):
        encode_table({"size": ["S", "XL"]}, {"size": ["S", "M"]})


@pytest.mark.parametrize("dtypes", [(pl.Float32, pl.Float64), (pl.Float64, pl.Float32)])
def test_float_level_matches_in_either_precision(dtypes):
    training, queries = (pl.DataFrame({"dose": pl.Series([0.1, 0.3], dtype=d)}) for d in dtypes)
    encoder, features = encode_table(training, {"dose": "category"})
    assert_array_equal(encoder.transform(queries), features)


def test_extended_encoder_keeps_old_codes_and_separates_new_levels():
    encoder, features = encode_table({"wood": ["oak", "oak", "elm"]})
    new_rows = pl.DataFrame({"wood": ["oak", "elm", "yew", "ash", None, "Yew"]})
    with pytest.warns(VicinalWarning, match="not seen in training: 'Yew', 'ash', 'yew'"):
        assert encoder.transform(new_rows)[2:, 0].tolist() == [-1] * 4
    extended = encoder.extend(new_rows)
    assert extended.transform(new_rows)[:, 0].tolist() == [*features[1:, 0], 4, 3, 2, 4]
    reduced = extended.remove_unused_levels(new_rows[1:3])
    assert reduced.get_levels("wood") == (None, "elm", None, None, "yew")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_column_that_is_constant_up_to_rounding_is_constant(dtype):
    value = dtype(0.3)
    _, features = encode_table({"x": np.array([value, np.nextafter(value, dtype(1))] * 5)})
    assert np.ptp(features) == 0
    assert np.ptp(encode_table({"x": [1e-200, 2e-200]}).features) > 0


def test_dates_get_calendar_features_and_elapsed_time():
    starts = [dt.datetime(2020, 1, 1, 6) + dt.timedelta(hours=150 * step) for step in range(100)]
    encoder, features = encode_table({"start": starts, "end": [dt.date(2022, 1, 1)] * 100})
    parts = [feature.part for feature in encoder.features]
    assert parts == ["value", "value", "hour", "weekday", "month", "since"]
    assert_allclose(features[0], [18262.25, 18993, 6, 6, 0, 730.75])


def test_text_features_are_projected_tf_idf_in_any_row_order():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, 4)) for _ in range(100)]
    encoder, features = encode_table({"about": texts})
    tf_idf = TfidfVectorizer(binary=True).fit_transform(texts)
    assert_allclose(features, tf_idf @ encoder.column_encoders[0].components, atol=1e-12)
    assert_array_equal(encode_table({"about": texts[::-1]}).features[::-1], features)


def test_vectors_get_unit_length_and_a_missing_indicator():
    X = pl.DataFrame({"v": [[3.0, 4.0], [3e200, 4e200], [0.0, 0.0], None, [1.0, None], []]})
    _, features = encode_table(X)
    assert_allclose(features[:3, :2], [[0.6, 0.8], [0.6, 0.8], [0, 0]])
    assert features[:, 2].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pl.DataFrame({"v": [[1, 2], [3, 4], [5]]}), "2 components, but that in row 2 has 1"),
        ({"x": [1, 2], "z": [1e300, 1]}, "'z' has a number beyond"),
        ({"x": [1, 2], "*": [1, 2]}, r"Rename '\*'"),
        ({"order_id": range(30)}, "No column is left"),
        ({"x": [None, None]}, "No column is left"),
    ],
)
def test_table_that_cannot_be_encoded_is_rejected(X, message):
    with pytest.raises(ValueError, match=message):
        encode_table(X)


def test_features_do_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    table = prepare_table(
        pl.DataFrame(
            {
                "x": pl.Series(rng.normal(size=60)).scatter([1, 7], None),
                "count": rng.integers(9, size=60),
                "wood": pl.Series(rng.choice(["oak", "elm"], 60)).scatter(2, None),
                "sold": rng.random(60) < 0.5,
                "day": [dt.date(2024, 1, 1 + day) for day in rng.integers(28, size=60)],
                "lat": rng.uniform(-90, 90, 60),
                "lon": rng.uniform(-180, 180, 60),
                "about": [" ".join(rng.choice(WORDS, 4)) for _ in range(60)],
                "embedding": rng.normal(size=(60, 5)),
            }
        )
    )
    encoder, features = TableEncoder.fit_transform(table.rows, table.roles)
    for rows in (slice(0, 0), slice(1, 2), slice(0, 16), slice(0, 17)):
        assert_array_equal(encoder.transform(table.rows[rows]), features[rows])
