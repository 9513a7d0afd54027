"""The model report, as text and in a browser."""

import html
import re

import numpy as np
import polars as pl
import pytest
from synthetic import make_houses, make_loans

import vicinal

MARKUP = "<b>$x$[/bold]<img src=x onerror=alert(1)>"


def write_report(model, X, y, directory):
    evaluation = vicinal.cross_evaluate(model.fit(X, y), X, y, holdout=0.3)
    vicinal.report(model, evaluation, directory / "page.html")
    return directory / "page.html"


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    X, y = make_loans(300)
    X = X.rename({"debt": MARKUP}).with_columns(pl.col("job").replace("fixed", MARKUP))
    y = y.replace("bad", MARKUP).alias("<i>status")
    return write_report(vicinal.TableClassifier(9), X, y, tmp_path_factory.mktemp("report"))


def test_page_has_every_section_figure_and_baseline(page_path):
    page = page_path.read_text("utf-8")
    sections = re.findall(r'<section id="(\w+)"', page)
    assert sections == ["verdict", "data", "model", "scores", "surface", "cases"]
    for title in "Confusion matrix", "ROC curve", "Precision-recall curve", "Calibration":
        assert f'alt="{title}.' in page
    for text in "Majority class", "Linear model", "Gradient boosting", "The worst error":
        assert text in page


def test_page_escapes_user_text_and_has_no_external_links(page_path):
    page = page_path.read_text("utf-8")
    assert html.escape(MARKUP) in page
    assert "<img src=x" not in page
    assert "<i>status" not in page
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="(.*?)"', page))


def test_page_fits_a_phone_and_switches_k(page_path, inspect_page):
    result = inspect_page(page_path, clicked="label[for=k3]", observed=".layer img")
    assert result["before"] == ["Predictions with k = 9"]
    assert result["after"] == ["Predictions with k = 3"]
    assert MARKUP in result["text"]


def test_page_prints(page_path, count_printed_pages):
    assert 2 < count_printed_pages(page_path) < 15


def test_worked_examples_are_predictions_of_the_saved_model(tmp_path):
    X, y = make_houses(150)
    model = vicinal.TableRegressor()
    page = write_report(model, X, y, tmp_path).read_text("utf-8")
    assert "The model is a mixture of" in page
    pattern = r"Row (\d+) .*?The saved model: price is about ([\d,]+).*?mean of ([\d,]+) neighbors"
    examples = re.findall(pattern, page, re.S)
    assert len(examples) == 4
    for row, prediction, neighbor_count in examples:
        explanation = model.explain(X[int(row)], leave_out=True)
        assert prediction == f"{explanation.predictions['prediction'][0]:,.0f}"
        assert neighbor_count == f"{len(explanation.neighbors):,}"
    assert 'alt="Residuals.' in page


def test_page_size_is_bounded_for_a_large_table(tmp_path):
    X, y = make_houses(10_000)
    model = vicinal.TableRegressor(5, metric="euclidean", scale="standard", weights="uniform")
    vicinal.report(model.fit(X, y), model.evaluate(X, y), tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 1_000_000


def test_cosine_metric_is_reported(tmp_path):
    path = write_report(vicinal.TableClassifier(metric="cosine"), *make_loans(80), tmp_path)
    assert "nearest rows by cosine distance" in path.read_text("utf-8")


@pytest.mark.parametrize("y", [["a"] * 6, [0.5, 1, 2, 4, 8, 9]])
def test_one_column_and_six_rows_have_no_surface(tmp_path, y):
    model = vicinal.TableClassifier() if isinstance(y[0], str) else vicinal.TableRegressor()
    page = write_report(model, {"x": np.arange(6.0) ** 2}, y, tmp_path).read_text("utf-8")
    assert 'id="scores"' in page
    assert 'id="surface"' not in page
