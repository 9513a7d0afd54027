"""Imputation from donors, against a row-by-row reference."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from vicinal._prediction.imputation import aggregate_donors, impute_columns


@pytest.mark.parametrize("seed", range(5))
def test_aggregates_equal_those_of_repeated_donors(seed):
    rng = np.random.default_rng(seed)
    column = pl.Series("x", rng.integers(5, size=12)).scatter([0, 5], None)
    counts = rng.integers(4, size=(40, 12)) * (rng.random((40, 12)) < 0.25)
    samples = [column.gather(np.arange(12).repeat(row)).drop_nulls().sort() for row in counts]
    weights = csr_array(counts / 7)
    medians = [sample[len(sample) // 2] if len(sample) else None for sample in samples]
    assert aggregate_donors(column, "number", weights).to_list() == medians
    means = aggregate_donors(column, "number", weights, "mean").to_list()
    assert means == pytest.approx([sample.mean() for sample in samples])
    modes = aggregate_donors(column, "category", csr_array(counts.astype(float))).to_list()
    assert modes == [sample.mode().min() for sample in samples]


def test_absent_columns_come_from_the_nearest_rows():
    is_large = np.arange(100) >= 50
    rows = pl.DataFrame(
        {
            "area": np.arange(100),
            "kind": np.where(is_large, "house", "flat"),
            "built": [dt.date(2000 + int(large), 1, 1) for large in is_large],
            "garden": [5.0 if large else None for large in is_large],
            "photo": [[float(large), 1.0] for large in is_large],
        }
    )
    roles = dict(zip(rows.columns, ["number", "category", "date", "number", "vector"], strict=True))
    imputed = impute_columns(rows, roles, rows[[10, 90]].select("area"), rows.columns[1:])
    assert imputed.equals(rows[[10, 90]])


def test_query_without_a_feature_gets_the_typical_values():
    rows = pl.DataFrame({"id": ["a", "b", "c"], "area": [10, 20, 90]})
    imputed = impute_columns(rows, {"id": "id", "area": "number"}, rows[:1, :1], ["area"])
    assert imputed.rows() == [("a", 20)]
