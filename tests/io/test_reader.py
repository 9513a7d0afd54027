import bz2
import gzip
import io
import json
import lzma
import random
from compression import zstd
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import (
    CLEAN_ARFF,
    CLEAN_CSV,
    CLEAN_TABLE,
    encode_text,
    make_workbook,
    make_zip,
    read_content,
    read_with_warnings,
    write_bytes,
)

from vicinal import read_table
from vicinal._io import sources
from vicinal._io.formats import base
from vicinal._io.reader import open_table
from vicinal._schema.column_type import ColumnType
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

FILES = {
    "bom": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN_CSV.replace("\n", "\r\n") + "\x1a",
    "old mac": CLEAN_CSV.replace("\n", "\r"),
    "no last line end": CLEAN_CSV.strip(),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "pipes": CLEAN_CSV.replace(",", " | "),
    "runs of spaces": CLEAN_CSV.replace(",", "   "),
    "spaces before quotes": '"'
    + CLEAN_CSV.strip().replace(",", '", "').replace("\n", '"\n"')
    + '"',
    "declared separator": "sep=:\n" + CLEAN_CSV.replace(",", ":"),
    "title": "Trees, by size\n\n" + CLEAN_CSV,
    "padded title": "Trees,,\n,,\n" + CLEAN_CSV + ",,\n,,\n",
    "comments": "# Trees\n# Made 2024-01-01, at noon\n" + CLEAN_CSV,
    "export details": "Made,on,2024-01-01\nBy,the,office\n\n" + CLEAN_CSV,
    "group names": "tree,measures,measures\n" + CLEAN_CSV,
    "units": CLEAN_CSV.replace("\n", "\n,m,$\n", 1),
    "dashes as units": CLEAN_CSV.replace("\n", "\n,-,-\n", 1),
    "orange": CLEAN_CSV.replace("\n", "\nd,c,continuous\nmeta,,class\n", 1).replace(",", "\t"),
    "psql": CLEAN_CSV.replace(",", " | ").replace("\n", "\n-----+------+------\n", 1)
    + "(4 rows)\n",
    "qualtrics": CLEAN_CSV.replace(
        "\n", '\nWhich?,How big?,Cost?\n"{""ImportId"":""QID1""}",{},{}\n', 1
    ),
    "surveymonkey": CLEAN_CSV.replace("\n", "\n,Response,Open-Ended Response\n", 1),
    "total and average": CLEAN_CSV + "Total,10,903.25\nAverage,2.5,225.8\n",
    "autosum": CLEAN_CSV + "\n,10,903.25\n",
    "empty rows": CLEAN_CSV.replace("\n", "\n\n  \n"),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separators on rows only": CLEAN_CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "money": CLEAN_CSV.replace("1200.5", '"$1,200.50"').replace("-300", "(300)"),
    "header repeated": CLEAN_CSV.replace("oak", "name,size,price\noak"),
    "total and footnote": CLEAN_CSV + "Total,10,903.25\n\nPrices as of May\n",
    "code fence": f"```csv\n{CLEAN_CSV}```\n",
    "gzip": gzip.compress(CLEAN_CSV.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "bzip2 -5": bz2.compress(CLEAN_CSV.encode(), 5),
    "zstd": zstd.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zip": make_zip({"trees.csv": CLEAN_CSV}),
    "parquet": write_bytes(CLEAN_TABLE.write_parquet),
    "arrow": write_bytes(CLEAN_TABLE.write_ipc),
    "json lines": write_bytes(CLEAN_TABLE.write_ndjson),
    "json lines with a comment": b"// trees\n" + write_bytes(CLEAN_TABLE.write_ndjson),
    "json": json.dumps(CLEAN_TABLE.to_dicts(), indent=2),
    "json in a wrapper": json.dumps({"count": 4, "data": CLEAN_TABLE.to_dicts()}, indent=2),
    "json by column": json.dumps(CLEAN_TABLE.to_dict(as_series=False)),
    **{
        f"pandas json {orient}": CLEAN_TABLE.to_pandas().to_json(orient=orient)
        for orient in ("columns", "index", "split")
    },
    "pandas json table": CLEAN_TABLE.to_pandas().to_json(orient="table", index=False),
    "arff": CLEAN_ARFF,
    "excel": make_workbook(
        Cover=[["Trees"]], Data=[["Trees"], [], CLEAN_TABLE.columns, *CLEAN_TABLE.rows()]
    ),
}


@pytest.mark.parametrize("variant", FILES)
def test_read_table_gives_one_table_for_every_variant(variant):
    table = read_content(FILES[variant])
    assert table.schema == CLEAN_TABLE.schema
    assert table.equals(CLEAN_TABLE)


def test_format_is_detected_from_content_not_suffix(tmp_path):
    for name, variant in [("a.csv.gz", "bom"), ("[b].csv", "excel"), ("c*.xlsx", "gzip")]:
        (tmp_path / name).write_bytes(FILES[variant])
        assert read_table(tmp_path / name).equals(CLEAN_TABLE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_euro_prices_are_read_in_every_encoding(encoding):
    content = "item,price\nchair,€12.50\nlamp,€7.25\ndesk,€80.10".encode(encoding)
    assert read_content(content)["price"].to_list() == [12.5, 7.25, 80.1]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encoding_is_detected_from_the_last_lines(encoding):
    words = ["Café", "Straße", "it’s – “so”", "€ or £"]
    lines = ["city,n", *["plain,1"] * 40_000, *(f"{word},2" for word in words)]
    table, messages = read_with_warnings("\n".join(lines).encode(encoding))
    assert table["city"].tail(4).to_list() == words
    assert ("Windows-1252" in messages) == (encoding == "cp1252")


def test_options_override_detection():
    assert read_content("1,2\n3,4\n", header=True).to_dicts() == [{"1": 3, "2": 4}]
    assert read_content("a,b\nc,d\n", header=False).height == 2
    assert read_content("a;b,c\nd;e,f\n", sep=",").columns == ["a;b", "c"]
    assert read_content("a;b\n1,234;x\n", decimal=".")["a"].item() == 1234
    assert read_content("a,b\n01/02/2024,x\n", day_first=True)["a"].item() == date(2024, 2, 1)
    assert read_content("a,b\n1984,NA\n", text=["a"]).row(0) == ("1984", None)
    assert read_content("a,b\nłódź,1\n".encode("cp1250"), encoding="cp1250")["a"].item() == "łódź"


def test_missing_values_option_replaces_the_default_markers():
    content = "a,b,c\nNA,-999,1.5\nEurope,2,-999.0\nnone,,3\n"
    assert read_content(content, missing_values=["-999", "none"]).rows() == [
        ("NA", None, 1.5),
        ("Europe", 2, None),
        (None, None, 3),
    ]
    frame = pl.DataFrame({"a": [1, -999], "b": ["-999", "NA"], "c": [date(2024, 1, 1)] * 2})
    table = read_content(write_bytes(frame.write_parquet), missing_values=[-999])
    assert table.drop("c").rows() == [(1, None), (None, "NA")]
    assert table.schema == frame.schema


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ('a,b\n"x\ny",1\n\n2,3,4\n5,6\n', "Line 5 has 3 fields"),
        ('a,b\n1,2\n3,"x\n5,6\n', "Line 3 opens a quote"),
        ('a,b\n1,2\n3,"x\n', "Line 3 opens a quote"),
        ('a,b\n"x\ny",\nz,01/02/2024\n', r"'01/02/2024' \(line 4\).*day_first=True"),
        ('{"a": 1}\n{"a": 2,}\n', "Line 2 is not JSON"),
        (CLEAN_ARFF + "ash,1\n", "Line 12 has 2 values"),
        (CLEAN_ARFF + "ash,one,1\n", "Line 12 has 'one' for the integer attribute 'size'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a table"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        (FILES["gzip"][:-12], "cut short"),
        (FILES["parquet"][:-20], "cut short"),
        (FILES["excel"][:-99], "cut short"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_invalid_file_raises_error_with_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["title"], "above the table: 'Trees"),
        (FILES["total and footnote"], "below the table (line 6): 'Total"),
        (FILES["header repeated"], "repeat of the header, from line 4"),
        (FILES["units"], "under the header: 'm', '$'"),
        (CLEAN_CSV + "fir,5", "fewer than 3 fields, from line 6"),
        (CLEAN_CSV + "fir", "fewer than 3 fields, from line 6"),
        ("1,2\n3,4\n", "no header"),
    ],
)
def test_omitted_rows_and_assumptions_are_reported(content, message):
    assert message in read_with_warnings(content)[1]


def test_warning_points_at_the_caller():
    with pytest.warns(VicinalWarning) as records:
        read_table(io.StringIO("1,2\n3,4\n"))
    assert records[0].filename == __file__


def test_size_limits_are_enforced(monkeypatch):
    monkeypatch.setattr(sources, "_BASE_EXPANSION_BYTES", 1000)
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 2**20)
    content = b"0,0\n" * 10**6
    for compressed in (gzip.compress(content), make_zip({"a.csv": content})):
        with pytest.raises(ValueError, match="100 times"):
            read_content(compressed)
    with pytest.raises(ValueError, match="limit of 1 MB"):
        read_content(b"a\n" + b"x" * 2**21)


def test_batches_are_typed_alike(monkeypatch, tmp_path):
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 200)
    path, types = tmp_path / "table", {"code": ColumnType("text"), "day": ColumnType("date")}
    text = pl.DataFrame({"code": ["x"] + ["1"] * 599, "day": ["13/02/2024"] + ["01/02/2024"] * 599})
    for write in (text.write_csv, text.write_parquet):
        write(path)
        with open_table(path) as table:
            batches = list(table.iter_batches(types, ""))
        assert len(batches) > 5
        assert pl.concat(batch.raw for batch in batches).equals(text)
        assert batches[-1].typed.row(-1) == ("1", date(2024, 2, 1))

    text.vstack(pl.DataFrame({"code": ["x"] * 599, "day": "02/13/2024"})).write_csv(path)
    with open_table(path) as table, pytest.raises(ValueError, match="day"):
        list(table.iter_batches(types, ""))


def test_read_for_a_model_keeps_the_notation_and_the_declared_types():
    with open_table(io.StringIO("day;count;price\n13/02/2024;5;1,5 €")) as table:
        types = table.read().types
    assert (types["day"].day_first, types["count"].decimal, types["price"].unit) == (True, ",", "€")
    with open_table(io.StringIO('{"zip": "10115", "size": "2"}')) as table:
        assert table.read({"size": "number"}).frame.row(0) == ("10115", 2)


def write_arff(frame):
    kinds = {pl.Int64: "integer", pl.Float64: "real", pl.Date: 'date "yyyy-MM-dd"'}
    header = [f"@attribute {column.name} {kinds.get(column.dtype, 'string')}" for column in frame]
    rows = [",".join("?" if v is None else repr(str(v)) for v in row) for row in frame.rows()]
    return "\n".join(["@relation frame", *header, "@data", *rows])


WRITERS = {
    "parquet": lambda frame: write_bytes(frame.write_parquet),
    "arrow": lambda frame: write_bytes(frame.write_ipc),
    "json": lambda frame: frame.write_json(),
    "json lines": lambda frame: frame.write_ndjson(),
    "excel": lambda frame: make_workbook(Data=[frame.columns, *frame.rows()]),
    "arff": write_arff,
    "csv": lambda frame: frame.write_csv(),
    "tsv": lambda frame: frame.write_csv(separator="\t"),
    "german csv": lambda frame: frame.write_csv(separator=";", decimal_comma=True),
}
AMBIGUOUS_TEXT = ["NA", "?", "007", "1.10", "1.1", "true", "01/02/2024", " x", "Total", "a,'b\"\n"]


@pytest.mark.parametrize("file_format", WRITERS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_frame_reads_back_equal(file_format, data):
    # Delimited text declares no types, so its words must not look like anything else.
    words = st.text('ab é,;\t"\n', max_size=4).map("<{}>".format)
    values = {
        "count": st.integers(-(2**40), 2**40),
        "ratio": st.integers(-(10**6), 10**6).map(lambda n: (2 * n + 1) / 16),
        "word": words if "sv" in file_format else st.sampled_from(AMBIGUOUS_TEXT),
        "day": st.dates(date(1950, 1, 1), date(2100, 1, 1)),
    }
    first = data.draw(st.fixed_dictionaries(values))
    nullable = st.fixed_dictionaries({name: st.none() | value for name, value in values.items()})
    frame = pl.DataFrame([first, *data.draw(st.lists(nullable, max_size=5))]).with_columns(
        key=pl.int_range(pl.len()) * 7
    )
    table = read_content(WRITERS[file_format](frame))
    assert table.schema == frame.schema
    assert table.equals(frame)


@pytest.mark.parametrize(
    "variant", ["money", "title", "utf-16", "gzip", "parquet", "json", "arff", "excel", "orange"]
)
def test_corrupted_file_gives_a_table_or_a_clear_error(variant):
    rng = random.Random(0)
    for _ in range(30):
        content = bytearray(encode_text(FILES[variant]))
        for _ in range(rng.randint(1, 4)):
            index = rng.randrange(len(content))
            content[index : index + rng.randint(0, 2)] = rng.choices(
                b"\0\xff\r\n\",;' {1a\t\\", k=1
            )
        try:
            assert read_content(bytes(content)).height > 0
        except ValueError as error:
            assert str(error).startswith("the table: ")
