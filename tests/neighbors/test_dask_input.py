"""Rows and targets stay aligned when a Dask merge shuffles them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from vicinal import KNeighborsClassifier, KNeighborsRegressor

ROWS = pd.DataFrame({"id": range(300), "x": np.arange(300.0), "y": np.arange(300) % 7})


@pytest.fixture
def merged():
    left, right = dd.from_pandas(ROWS[["id", "x"]], 4), dd.from_pandas(ROWS[["id", "y"]][::-1], 4)
    return left.merge(right, on="id")


def test_fit_and_score_keep_the_labels_on_their_rows(merged):
    model = KNeighborsClassifier(1).fit(merged[["x"]], merged.y, sample_weight=merged.y + 1)
    assert_array_equal(model.predict(ROWS[["x"]]), ROWS.y)
    assert model.score(merged[["x"]], merged.y) == 1


def test_arrays_from_separate_shuffles_are_rejected_until_persisted(merged):
    with pytest.raises(ValueError, match=r"\.persist\(\)"):
        KNeighborsRegressor(1).fit(merged[["x"]].to_dask_array(), merged.y.to_dask_array())
    merged = merged.persist()
    X, y = merged[["x"]].to_dask_array(), merged.y.to_dask_array()
    assert KNeighborsRegressor(1).fit(X, y).score(X, y) == 1


def test_mask_applies_to_lazy_predictions():
    model = KNeighborsRegressor(1).fit(ROWS[["x"]], ROWS.y)
    predicted = model.predict(dd.from_pandas(ROWS[["x"]], 3), mask=ROWS.y == 3)
    assert_array_equal(predicted.compute(), np.full(300, 3))
