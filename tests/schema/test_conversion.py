from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from vicinal._schema.conversion import format_as_text, to_frame, to_series
from vicinal._schema.inference import infer_types


@pytest.mark.parametrize("repeat_count", [1, 60])
def test_pandas_dtypes_are_converted(repeat_count):
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "count": pd.array([1, None], dtype="Int64"),
            "size": pd.Categorical(["L", None], ["S", "L"], ordered=True),
            "zip": pd.Categorical([10115, None]),
            "bin": pd.cut([1, 5], [0, 2]),
            "time": pd.to_datetime(["2024-01-01 01:00+01:00", None]),
            "mixed": pd.Series([Decimal("1.5"), np.nan], dtype=object),
            0: [1.5, np.nan],
        }
    ).iloc[[0, 1] * repeat_count]
    result = infer_types(frame).frame
    first = ("a", 1, "L", "10115", "(0, 2]", datetime(2024, 1, 1, tzinfo=UTC), 1.5, 1.5)
    assert result.head(2).rows() == [first, (None,) * 8]
    assert result["size", "zip"].dtypes == [pl.Enum(["S", "L"]), pl.Categorical]


def test_few_pandas_rows_are_converted_like_many():
    columns = {"a": [1.5, None], "b": [2**60 + 1, 2], "c": ["x", None], "d": [True, False]}
    for frame in (pd.DataFrame(columns), pd.DataFrame(columns)[["a", "b"]]):
        few, many = to_frame(frame), to_frame(frame.iloc[[0, 1] * 20])
        assert (few.schema, few.rows()) == (many.schema, many.head(2).rows())


def test_declared_categories_stay_categories():
    ordered = pa.DictionaryArray.from_arrays([1, 0], ["S", "L"], ordered=True)
    for table in ({"a": ordered}, pa.table({"a": ordered})):
        assert infer_types(table).frame.dtypes == [pl.Enum(["S", "L"])]
    codes = pd.Categorical(["10115", "80331"])
    for table in ({"a": codes}, pd.DataFrame({"a": codes})):
        assert infer_types(table).frame["a"].to_list() == ["10115", "80331"]


def test_to_series_keeps_labels_as_given():
    assert to_series(pd.Series([3, 5], dtype="category")).to_list() == [3, 5]
    assert to_series(pd.DataFrame({"y": pd.Categorical([3, 5])})).to_list() == [3, 5]
    assert to_series(np.array([[1], [2]])).to_list() == [1, 2]


@pytest.mark.parametrize(
    "table",
    [
        {"a": np.eye(2)},
        {"a": [[1, 0], [0, 1]]},
        [{"a": [1, 0]}, {"a": (0, 1)}],
        pd.DataFrame({"a": list(np.eye(2))}),
        pa.table({"a": [[1, 0], [0, 1]]}),
    ],
)
def test_lists_of_numbers_are_vectors(table):
    typed = infer_types(table)
    assert (typed.types["a"].kind, typed.frame["a"].to_list()) == ("vector", [[1, 0], [0, 1]])


def test_other_containers_are_converted():
    rows, columns = [(1, "x"), (2, "y")], {"1": [1, 2], "2": ["x", "y"]}
    records = pl.DataFrame(columns).to_dicts()
    for data in (rows, np.array(rows, dtype=object), columns, pa.table(columns), records):
        assert to_frame(data).to_dict(as_series=False) == columns
    with pytest.raises(ValueError, match="Reshape"):
        to_frame(np.arange(3))
    with pytest.raises(ValueError, match="More than one column"):
        to_frame(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_format_as_text_is_independent_of_precision():
    for dtype in (pl.Float32, pl.Float64):
        assert format_as_text(pl.Series([0.1, 1.0], dtype=dtype)).to_list() == ["0.1", "1"]
