import json
from datetime import date

import numpy as np
import polars as pl
import pytest

from vicinal._utils.formatting import format_names, format_number, format_percent, to_json_value
from vicinal._utils.rendering import Document, TextTable


@pytest.mark.parametrize(
    ("number", "expected"), [(123456.7, "123,457"), (12.3456, "12.35"), (0.5, "0.5"), (np.nan, "–")]
)
def test_format_number(number, expected):
    assert format_number(number) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"), [(0, "0.0%"), (1e-5, "<0.1%"), (0.99999, "99.9%"), (1, "100.0%")]
)
def test_format_percent_never_rounds_to_a_bound(fraction, expected):
    assert format_percent(fraction) == expected


def test_format_names_truncates_and_counts_the_remainder():
    assert format_names(["a" * 50, 2, "c", "d"], 2) == f"'{'a' * 39}…', '2' and 2 more"


def test_to_json_value_returns_strict_json():
    frame = pl.DataFrame({"day": [date(2024, 1, 2)], "vector": [[1.0, np.inf]]})
    value = {1: (np.float32("nan"), np.True_), "array": np.array([[1, 2]]), "frame": frame}
    assert json.loads(json.dumps(to_json_value(value), allow_nan=False)) == {
        "1": [None, True],
        "array": [[1, 2]],
        "frame": [{"day": "2024-01-02", "vector": [1.0, None]}],
    }


def test_html_table_aligns_highlights_and_escapes_cells():
    table = TextTable("<T>", ["", "n"], [["a&b", "1"], ["c", "2"]], highlighted=frozenset({(1, 1)}))
    page = Document([table])._repr_html_()
    assert '<p class="title">&lt;T&gt;</p>' in page
    assert '<tr><td class="text">a&amp;b</td><td>1</td></tr>' in page
    assert '<td class="highlighted">2</td>' in page
