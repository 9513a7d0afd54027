"""TableImputer: accuracy, types, donors and the scikit-learn contract."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from vicinal import TableImputer
from vicinal._prediction.columnwise.copula import GaussianCopula
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def make_incomplete_matrix(row_count=400, noise_count=2):
    """Return related and noise columns, and a copy in which a tenth of the values is NaN."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, row_count))
    related = [first, second, first + second, np.abs(first), first * second]
    values = np.column_stack([*related, rng.normal(size=(row_count, noise_count))])
    values += rng.normal(0, 0.05, values.shape)
    return values, np.where(rng.random(values.shape) < 0.1, np.nan, values)


def make_pandas_table():
    """Return a table of many dtypes whose values are all determined by `step`."""
    step = np.arange(60) // 20
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(step, "D")
    return pd.DataFrame(
        {
            "step": step,
            "count": pd.array(step * 10, "Int16"),
            "ratio": (step / 2).astype(np.float32),
            "name": np.array(["a", "b", "c"])[step],
            "zip": pd.Categorical(np.array([10115, 80331, 20095])[step]),
            "size": pd.Categorical.from_codes(step, ["S", "M", "L"], ordered=True),
            "is_big": pd.array(step > 1, "boolean"),
            "day": days,
            "local": (days + pd.Timedelta(hours=5)).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta(step, "h"),
            "price": np.array(["$1,000.50", "$2,000.50", "$3,000.50"])[step],
        }
    ).set_axis(np.arange(60)[::-1] // 2)


@pytest.mark.parametrize("noise_count", [2, 12])
def test_error_is_well_below_that_of_knn_imputer(noise_count):
    truth, incomplete = make_incomplete_matrix(noise_count=noise_count)
    incomplete[:, 5:] = truth[:, 5:]
    filled, peer = TableImputer().fit_transform(incomplete), KNNImputer().fit_transform(incomplete)
    assert np.linalg.norm(filled - truth) < 0.75 * np.linalg.norm(peer - truth)
    is_observed = ~np.isnan(incomplete)
    assert_array_equal(filled[is_observed], incomplete[is_observed])


def test_row_order_column_order_and_thread_count_do_not_matter():
    _, incomplete = make_incomplete_matrix(100, noise_count=0)
    expected = TableImputer(n_jobs=1).fit_transform(incomplete)
    assert_allclose(
        TableImputer().fit_transform(incomplete[::-1, ::-1])[::-1, ::-1], expected, atol=1e-4
    )


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_library_and_types_are_kept(library):
    complete = make_pandas_table()
    is_hidden = np.arange(60)[:, None] % 20 == np.arange(complete.shape[1])
    is_hidden[:, 0] = False
    incomplete = complete.mask(is_hidden)
    if library == "pandas":
        pd.testing.assert_frame_equal(
            TableImputer(3).fit_transform(incomplete), complete, atol=0.02
        )
        assert incomplete.isna().sum().sum() == is_hidden.sum()
        return
    given = (
        pl.from_pandas(incomplete) if library == "polars" else pl.from_pandas(incomplete).to_arrow()
    )
    filled = TableImputer(3).fit_transform(given)
    assert type(filled) is type(given)
    assert filled.schema == given.schema
    assert pl.DataFrame(filled).drop("ratio").equals(pl.from_pandas(complete).drop("ratio"))


def test_single_query_with_untyped_empty_columns_is_filled():
    imputer = TableImputer(3).fit(make_pandas_table()[["step", "name", "day", "ratio"]])
    query = {"step": [2], "name": [np.nan], "day": [None], "ratio": [None]}
    expected = [2, "c", dt.datetime(2024, 1, 3), pytest.approx(1, abs=0.1)]
    assert list(imputer.transform(query).row(0)) == expected
    assert imputer.transform(pd.DataFrame(query)).iloc[0].tolist() == expected


def test_markers_are_filled_and_unparsed_observations_are_not():
    levels = [str(value) for value in range(10, 50)]
    X = pl.DataFrame({"dose": np.arange(43) / 2, "level": [*levels, "NA", "<5", "-1"]})
    assert TableImputer().fit_transform(X)["level"][-2:].to_list() == ["<5", "-1"]
    filled = TableImputer(missing_values=["NA", "-1"]).fit_transform(X)["level"]
    assert {filled[-3], filled[-1]} <= set(levels)


def test_donors_add_up_to_the_filled_values():
    _, incomplete = make_incomplete_matrix(100, noise_count=0)
    X = pl.DataFrame(incomplete, list("abcde"))
    imputer = TableImputer().fit(X)
    donors, filled = imputer.find_donors(X), imputer.transform(X)
    cells = donors.partition_by("row", "column", as_dict=True)
    assert len(cells) == np.isnan(incomplete).sum()
    for (row, column), cell in cells.items():
        values = X[column].gather(cell["donor"]) + cell["adjustment"]
        assert (cell["share"] * values).sum() == pytest.approx(filled[column][row])


def test_imputer_works_in_a_pipeline():
    truth, incomplete = make_incomplete_matrix(200, noise_count=0)
    X, y = pd.DataFrame(incomplete, columns=list("abcde")), truth[:, 0] - truth[:, 1]
    pipeline = make_pipeline(TableImputer(), LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.75
    assert pipeline[0].get_feature_names_out().tolist() == list("abcde")


def test_degenerate_tables_get_an_answer_or_an_error():
    with pytest.warns(VicinalWarning, match="Did not fill 'empty'"):
        filled = TableImputer().fit_transform({"x": [2.0, None], "empty": [None, None]})
    assert filled.rows() == [(2, None), (2, None)]
    assert TableImputer().fit_transform({"x": [1], "z": ["a"]}).rows() == [(1, "a")]
    with pytest.raises(ValueError, match="No column is left"):
        TableImputer().fit({"order_id": range(30)})


def test_copula_fills_from_a_monotone_relation():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=500)
    truth = np.column_stack([latent, np.exp(latent), rng.normal(size=500)])
    incomplete = truth.copy()
    incomplete[::5, 0] = incomplete[::10, 2] = np.nan
    filled = GaussianCopula.fit(incomplete).fill_missing(incomplete)
    assert np.abs(filled - truth)[::5, 0].mean() < 0.1


@parametrize_with_checks([TableImputer()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)
