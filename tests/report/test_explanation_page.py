"""An explanation as a printable page and as CSV."""

import html

import polars as pl
import pytest
from numpy.testing import assert_allclose
from synthetic import make_houses

import vicinal

FORMULA = "=1+1<script>"


@pytest.fixture(scope="module")
def explanation():
    X, y = make_houses(200)
    X = X.with_columns(pl.col("district").replace("hill", FORMULA))
    model = vicinal.TableRegressor(6, adjust=True).fit(X, y)
    return model.explain(X[:12], leave_out=True)


def test_page_has_every_query_and_comparable(explanation, tmp_path, count_printed_pages):
    vicinal.report(explanation, tmp_path / "valuation.html")
    page = (tmp_path / "valuation.html").read_text("utf-8")
    assert page.count("Gross adjustment") == 12
    assert all(f"house_id {x}<" in page for x in explanation.rows["house_id"])
    assert html.escape(FORMULA) in page
    assert "<script>" not in page
    assert count_printed_pages(tmp_path / "valuation.html") == 1 + 12  # the summary comes first


def test_csv_has_every_comparable_and_no_formula(explanation, tmp_path):
    with pytest.warns(vicinal.exceptions.VicinalWarning, match="formula"):
        vicinal.report(explanation, path=tmp_path / "valuation.csv")
    neighbors = pl.read_csv(tmp_path / "valuation.csv").filter(kind="neighbor")
    assert_allclose(neighbors["gross_adjustment"], explanation.neighbors["gross_adjustment"])
    assert f"'{FORMULA}" in neighbors["district"]


def test_similar_rows_page_has_every_query(tmp_path):
    X = make_houses(40)[0]
    vicinal.report(vicinal.TableNeighbors(3).fit(X).explain(X[:12]), tmp_path / "similar.html")
    page = (tmp_path / "similar.html").read_text("utf-8")
    assert all(f"most similar to house_id {x}<" in page for x in X["house_id"][:12])
