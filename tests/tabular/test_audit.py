"""audit_table on tables with planted faults."""

import json

import numpy as np
import polars as pl
import pytest

from vicinal import audit_table

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def make_staff(row_count=600):
    rng = np.random.default_rng(0)
    age, office = rng.integers(18, 65, row_count), rng.integers(6, size=row_count)
    seniority = ((age - 18) * rng.uniform(0.3, 1, row_count)).round()
    return pl.DataFrame(
        {
            "staff_id": [f"S{index}" for index in range(row_count)],
            "age": age,
            "seniority": seniority,
            "salary": (30_000 + 900 * seniority) * rng.lognormal(0, 0.05, row_count),
            "office": np.array(["Lyon", "Nice", "Bonn", "Kiel", "Rome", "Bari"])[office],
            "country": np.array(["FR", "DE", "IT"])[office // 2],
        }
    )


def replace_values(table, row, **values):
    return table.with_columns(
        table[name].clone().scatter(row, value) for name, value in values.items()
    )


def get_flagged_rows(findings):
    return set(findings.filter("is_flagged")["row"])


def test_clean_table_has_few_flags():
    audit = audit_table(make_staff())
    assert audit.outliers["is_flagged"].mean() <= 0.01
    assert sorted(audit.outliers["row"]) == list(range(600))
    assert audit.outliers["score"].is_sorted(descending=True)
    assert audit.label_errors is None


def test_wrong_values_are_found_with_their_column_and_expected_value():
    clean = make_staff()
    X = replace_values(clean, 10, salary=clean["salary"][10] / 10)
    X = replace_values(X, 20, age=19, seniority=40, salary=66_000)
    X = replace_values(X, 30, office="Lyon", country="IT")
    audit = audit_table(X)
    assert set(audit.outliers["row"][:3]) == {10, 20, 30} <= get_flagged_rows(audit.outliers)
    findings = {finding["row"]: finding for finding in audit.outliers[:3].iter_rows(named=True)}
    assert (findings[10]["column"], findings[20]["column"]) == ("salary", "age")
    assert float(findings[10]["expected"]) == pytest.approx(clean["salary"][10], 0.15)
    assert (findings[30]["column"], findings[30]["expected"]) == ("country", "FR")
    assert len(findings[30]["neighbors"]) == 20
    assert set(X["office"].gather(findings[30]["neighbors"])) == {"Lyon"}
    assert "S10" in audit.to_frame()["id"]
    assert len(json.loads(json.dumps(audit.to_dict(), allow_nan=False))["outliers"]) >= 3


def test_copies_neither_hide_nor_inflate_a_score():
    X = replace_values(make_staff(200), 10, salary=900.0).drop("staff_id")
    expected = audit_table(X).outliers.sort("row")["score"]
    audit = audit_table(pl.concat([X, X[[10] * 30], X[[11] * 30]]))
    scores = audit.outliers.sort("row")["score"]
    assert scores.to_list() == [*expected, *[expected[10]] * 30, *[expected[11]] * 30]
    assert (audit.duplicates["distance"] == 0).sum() == 60


def test_row_that_is_remote_as_a_whole_is_found():
    values = np.random.default_rng(0).normal(size=(300, 10))
    values[7] = 2.5 * (-1) ** np.arange(10)
    finding = audit_table(values).outliers.row(0, named=True)
    assert (finding["row"], finding["column"]) == (7, None)


def test_small_cluster_of_remote_rows_is_ranked_first():
    values = np.random.default_rng(0).normal(size=(400, 3))
    values[:8] = 4 + values[:8] / 10
    assert set(audit_table(values).outliers["row"][:8]) == set(range(8))


def test_repeated_error_does_not_support_itself():
    rng = np.random.default_rng(0)
    quantities = rng.uniform(10, 100, 400)
    prices = 90 * quantities * rng.lognormal(0, 0.03, 400) / np.where(np.arange(400) < 16, 10, 1)
    outliers = audit_table({"quantity": quantities, "price": prices}).outliers
    assert (outliers["row"][:16] < 16).sum() >= 13


def test_rare_combination_of_unrelated_categories_is_not_flagged():
    rng = np.random.default_rng(0)
    X = {name: rng.choice(["a", "b", "c"], 500, p=[0.8, 0.18, 0.02]) for name in "xyz"}
    assert not audit_table(X).outliers["is_flagged"].any()


def test_frequent_missing_value_codes_and_infinities_are_flagged():
    rows = list(range(0, 200, 8))
    X = replace_values(replace_values(make_staff(200), rows, seniority=-999), 1, salary=np.inf)
    outliers = audit_table(X).outliers
    assert {1, *rows} <= get_flagged_rows(outliers)
    assert set(outliers.filter(pl.col("row").is_in(rows))["value"]) == {"-999"}


def test_flipped_labels_get_the_original_as_a_suggestion():
    X = make_staff(200)
    labels = pl.Series("grade", np.where(X["seniority"] > 15, "senior", "junior"))
    rows = X["seniority"].arg_sort().gather([1, -2]).to_list()
    noisy = labels.clone().scatter(rows, ["senior", "junior"]).scatter(0, None)
    findings = audit_table(X, noisy).label_errors
    assert len(findings) == len(X)
    assert set(findings["row"][:2]) == set(rows) <= get_flagged_rows(findings)
    assert findings["suggested"][:2].to_list() == labels.gather(findings["row"][:2]).to_list()
    assert set(labels.gather(findings["neighbors"][0][:5])) == {findings["suggested"][0]}


def test_numeric_target_is_checked_like_a_column():
    X = make_staff(200)
    finding = audit_table(X.drop("salary"), X["salary"].clone().scatter(5, 950)).label_errors[0]
    assert finding.select("row", "is_flagged", "label").row(0) == (5, True, 950)
    assert finding["suggested"].item() == pytest.approx(X["salary"][5], 0.15)


@pytest.mark.parametrize(
    "X",
    [
        {"x": [1.5], "kind": ["a"]},
        {"x": np.linspace(0, 1, 50), "empty": [None] * 50},
        {"x": [3] * 50, "kind": ["a"] * 50},
        {"kind": ["a", "b"] * 25},
        {"vector": np.random.default_rng(0).normal(size=(50, 3))},
    ],
)
def test_degenerate_table_has_no_outliers(X):
    audit = audit_table(X)
    assert audit.outliers["score"].is_finite().all()
    assert not audit.outliers["is_flagged"].any()
    assert "0 rows" in str(audit)


def test_table_of_ids_is_rejected():
    with pytest.raises(ValueError, match="No column is left"):
        audit_table({"order_id": range(30)})
