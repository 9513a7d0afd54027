"""The audit report, as text and in a browser."""

import html

import numpy as np
import polars as pl
import pytest

import vicinal

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    """Row 7 has a wrong price, row 9 a wrong label, and row 300 duplicates row 20."""
    rng = np.random.default_rng(0)
    size = rng.uniform(50, 150, 300).round(2)
    price = (100 * size * rng.normal(1, 0.02, 300)).round()
    size[[7, 9]], price[[7, 9]] = [95, 140], [950, 14_000]
    X = pl.DataFrame({MARKUP: size, "price": price, "rank": (size + rng.normal(size=300)).round(2)})
    y = pl.Series("class", np.where(size > 100, "large", "small")).scatter(9, "small")
    rows = [*range(300), 20]
    path = tmp_path_factory.mktemp("audit") / "audit.html"
    vicinal.report(vicinal.audit_table(X[rows], y[rows]), path)
    return path


def test_page_states_each_planted_error_and_escapes_user_text(page_path):
    page = page_path.read_text("utf-8")
    assert "<img src=x" not in page
    text = html.unescape(page)
    assert "row 7: price is 950, where its" in text
    assert "row 20 and row 300 have the same values" in text
    assert "row 9: class is 'small', where" in text


def test_page_fits_a_phone_and_toggles_a_finding(page_path, inspect_page):
    result = inspect_page(page_path, clicked="#duplicates summary", observed="#duplicates table")
    assert len(result["before"]) == len(result["after"]) + 1
    assert MARKUP in result["before"][0]


def test_page_without_findings_says_so(tmp_path):
    x = np.arange(40.0) + 0.5
    vicinal.report(
        vicinal.audit_table({"x": x, "y": 2 * x}), tmp_path / "audit.html", title="Clean"
    )
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert "<h1>Clean</h1>" in page
    assert "None were found." in page
