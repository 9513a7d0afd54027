"""Formats that declare their types: Parquet, Arrow, JSON, ARFF and Excel."""

import io
import json
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from table_files import make_workbook, make_zip, read_content, read_with_warnings, write_bytes

from vicinal._io.reader import open_table
from vicinal.exceptions import VicinalWarning


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc"])
def test_arrow_formats_keep_every_dtype(method):
    frame = pl.DataFrame(
        {
            "text": ["1", ""],
            "level": pl.Series(["10115", "NA"], dtype=pl.Categorical),
            "size": pl.Series(["L", "S"], dtype=pl.Enum(["S", "L"])),
            "vector": [[0.5, 1], [2.0, 3]],
            "price": [Decimal("1.10"), None],
            "duration": [timedelta(hours=5), None],
            "time": [time(5), None],
            "zoned": pl.Series([datetime(2024, 1, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
        }
    )
    table = read_content(write_bytes(getattr(frame, method)))
    assert table.schema == frame.schema
    assert table.equals(frame)


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
def test_ordered_dictionary_keeps_its_order(method):
    sizes = pd.Categorical(["L", "S"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "color": pd.Categorical(["red", "blue"])})
    table = read_content(write_bytes(getattr(frame, method)))
    assert table.dtypes == [pl.Enum(["S", "M", "L"]), pl.Categorical]


@pytest.mark.parametrize("index", [[0, 1, 2], [5, 3, 9], ["a", "b", "c"]])
def test_json_in_pandas_default_layout_is_read_by_column(index):
    frame = pd.DataFrame({"2020": [1, 2, 3], "2021": [10, 20, 30]}, index=index)
    assert read_content(frame.to_json()).to_dict(as_series=False) == frame.to_dict("list")


def test_json_nested_objects_lists_and_mixed_columns():
    records = [
        {"a": float("nan"), "b": {"c": "7"}, "mixed": 1, "vector": [1, 2]},
        {"a": 1.5, "b": None, "mixed": "n/a", "vector": [0.5, 2]},
    ]
    assert read_content("\n".join(map(json.dumps, records))).to_dicts() == [
        {"a": None, "b.c": "7", "mixed": 1, "vector": [1, 2]},
        {"a": 1.5, "b.c": None, "mixed": None, "vector": [0.5, 2]},
    ]


@pytest.mark.parametrize(
    ("declaration", "fields", "expected"),
    [
        ('date "MM.dd.yyyy"', ["01.02.2024", "?"], [date(2024, 1, 2), None]),
        ("date", ["2024-01-02T03:04:05"], [datetime(2024, 1, 2, 3, 4, 5)]),
        ('date "d MMM yy, hh:mm a"', ["'2 Jan 24, 03:04 PM'"], [datetime(2024, 1, 2, 15, 4)]),
        ('date "yyyy-MM-dd HH"', ["'2024-01-02 03'"], [datetime(2024, 1, 2, 3)]),
        ("date yyyy-MM", ["2024-03"], [date(2024, 3, 1)]),
        ("{NA,EU,'?'}", ["NA", "EU", "'?'", "?"], ["NA", "EU", "?", None]),
        ("{1,2}", ["2", "1"], ["2", "1"]),
        ("string", ["' a, 5%'", "'it\\'s'", "007"], [" a, 5%", "it's", "007"]),
        ("numeric", ["007", "1.250"], [7, 1.25]),
    ],
)
def test_arff_attribute_is_read_as_declared(declaration, fields, expected):
    content = "\n".join(["@relation r", f"@attribute a {declaration}", "@data", *fields])
    assert read_content(content)["a"].to_list() == expected


def test_arff_numeric_levels_stay_a_declared_category():
    assert read_content("@relation r\n@attribute a {1,2}\n@data\n1").dtypes == [pl.Categorical]


def test_workbook_cells_keep_their_types_and_digits():
    rows = [
        (1e-12, "007", "NA", True, date(2024, 2, 1), datetime(2024, 2, 1, 9, 30)),
        (1 / 3, "12", "1.10", False, None, datetime(2024, 2, 2)),
    ]
    workbook = make_workbook(First=[["x"], [1]], Second=[list("abcdef"), *rows])
    assert read_content(workbook, sheet="second").rows() == rows
    assert read_content(workbook, sheet=2).rows() == rows
    with pytest.raises(ValueError, match="The sheets are 'First', 'Second'"):
        read_content(workbook, sheet="Third")


def test_workbook_column_of_numbers_and_words_is_inferred():
    rows = [["a", "b"], [1.5, 1], ["n/a", 2], ["2", 3]]
    assert read_content(make_workbook(Data=rows))["a"].to_list() == [1.5, None, 2]


def test_merged_cells_are_filled():
    workbook = make_workbook(
        lambda _, sheet: sheet.merge_range("B2:B3", "north"),
        Data=[["region", "n"], [None, 1], [None, 2], [None, 3]],
    )
    assert read_content(workbook)["region"].to_list() == ["north", "north", None]


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("number_format", ["[h]:mm", "h:mm"])
@pytest.mark.parametrize("hours", [[4.5, 18], [4.5, 24, 30]])
def test_workbook_durations_are_hours(is_1904, number_format, hours):
    def write_durations(workbook, sheet):
        cell_format = workbook.add_format({"num_format": number_format})
        sheet.write_column(1, 1, [value / 24 for value in hours], cell_format)

    workbook = make_workbook(write_durations, is_1904, Data=[["duration"]])
    assert read_content(workbook)["duration"].to_list() == hours


@pytest.mark.parametrize(
    ("result", "message"),
    [("#DIV/0!", "#DIV/0! in row 3"), ("#SPILL!", "#SPILL! in row 3"), ("", "no saved value")],
)
def test_formula_without_a_value_is_missing_and_reported(result, message):
    workbook = make_workbook(
        lambda _, sheet: sheet.write_formula("C3", "=1/0", None, result and "#DIV/0!"),
        Data=[["a", "b"], [1, 2], [3], [5, 6]],
    )
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members = {name: xml.replace(b"#DIV/0!", result.encode()) for name, xml in members.items()}
    table, messages = read_with_warnings(make_zip(members))
    assert table["b"].to_list() == [2, None, 6]
    assert message in messages


def test_opendocument_sheet_is_read():
    def make_row(cell, values):
        return f"<table:table-row>{''.join(map(cell.format, values))}</table:table-row>"

    header = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    content = (
        '<office:document-content><office:body><office:spreadsheet><table:table table:name="Data">'
        f"{make_row(header, 'ab')}{make_row(number, [1, 2.5])}"
        "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": content}
    workbook = make_zip(members | {"META-INF/manifest.xml": "<manifest:manifest/>"})
    assert read_content(workbook).to_dicts() == [{"a": 1, "b": 2.5}]


def test_numbers_stored_as_text_are_reported():
    table, messages = read_with_warnings(make_workbook(Data=[["a", "b"], ["1.5", 1], ["2", 2]]))
    assert table["a"].to_list() == ["1.5", "2"]
    assert "declares 'a' as text" in messages


@pytest.mark.parametrize("file_format", ["excel", "json"])
def test_model_parses_measurements_stored_as_text_but_not_codes(file_format):
    names = ["price", "day", "zip", "level"]
    rows = [[f"{n}.5", f"{n + 13}/01/2024", f"101{n:02}", str(n % 3)] for n in range(12)]
    content = make_workbook(Data=[names, *rows])
    if file_format == "json":
        content = pl.DataFrame(rows, names, orient="row").write_json().encode()
    with open_table(io.BytesIO(content)) as table, pytest.warns(VicinalWarning):
        assert table.read().frame.row(0) == (0.5, date(2024, 1, 13), "10100", "0")


def test_typed_number_beside_text_with_a_decimal_comma_keeps_its_value():
    workbook = make_workbook(Data=[["a", "b"], [1.234, 1], ["2,5", 2], [3.125, 3]])
    assert read_content(workbook)["a"].to_list() == [1.234, 2.5, 3.125]


def test_nested_json_column_of_numbers_and_words_is_inferred():
    table = read_content('{"a": {"b": 1}}\n{"a": {"b": "n/a"}}')
    assert table["a.b"].to_list() == [1, None]
