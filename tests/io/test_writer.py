import csv
import gzip
import io
import os
from datetime import date

import polars as pl
import pytest

from vicinal._io.atomic import open_atomic
from vicinal._io.writer import write_csv, write_table
from vicinal.exceptions import VicinalWarning


def test_write_csv_escapes_formulas():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=cmd", "-1x"]
    values = ["-5", "+1.5", "-$1,200.50", "-1,5", "-", "a=b"]
    file = io.BytesIO()
    with pytest.warns(VicinalWarning, match="apostrophe"):
        write_csv([pl.DataFrame({"=name": formulas + values})], file)
    cells = [cell for (cell,) in csv.reader(io.StringIO(file.getvalue().decode()))]
    assert cells == ["'=name", *(f"'{formula}" for formula in formulas), *values]


def test_parquet_column_is_typed_only_if_every_value_prints_as_typed(tmp_path):
    columns = {
        "integer": (["1", None], [1, None]),
        "float": (["1", "2.5"], [1.0, 2.5]),
        "day": ([None, "2024-02-01"], [None, date(2024, 2, 1)]),
        "code": (["10", "007"], None),
        "version": (["1.1", "1.10"], None),
        "phone": (["1", "+15550100"], None),
        "region": (["1", "NA"], None),
        "long": (["9007199254740993", "0.5"], None),
    }
    frame = pl.DataFrame({name: text for name, (text, _) in columns.items()})
    write_table([frame[:1], frame[1:]], tmp_path / "out.parquet", frame.columns)
    expected = {name: values or text for name, (text, values) in columns.items()}
    assert pl.read_parquet(tmp_path / "out.parquet").to_dict(as_series=False) == expected


def test_suffix_selects_the_format(tmp_path):
    batches = [pl.DataFrame({"a": [1], "b": [[2]]})] * 2
    write_table(batches, tmp_path / "out.TSV.gz")
    assert gzip.decompress((tmp_path / "out.TSV.gz").read_bytes()) == b"a\tb\n1\t[2]\n1\t[2]\n"
    with pytest.raises(ValueError, match=r"\.csv"):
        write_table(batches, tmp_path / "out.xlsx")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_interrupted_write_keeps_the_old_file(tmp_path, name):
    def iter_batches():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(iter_batches(), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.skipif(os.name == "nt", reason="needs links and permission bits")
def test_open_atomic_keeps_links_and_permissions(tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    private.touch(0o600)
    link.symlink_to(private)
    with open_atomic(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"new", 0o600)
