"""The commands similar, impute and audit."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import PENGUINS, list_files, parse_csv, run_command, run_json_command, write_file

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

PEOPLE = "id,age,sex\nP1,30,f\nP2,30,f\nP3,31,m\nP4,60,f\nP5,61,m\n"


def test_similar_agrees_with_python_and_excludes_only_the_row_itself():
    _, expected = vicinal.TableNeighbors(4).fit(vicinal.read_table(PENGUINS)).kneighbors()
    run_command("similar", PENGUINS, "--k", 4, "--out", "all.csv")
    assert pl.read_csv("all.csv")["row"].to_list() == expected.ravel().tolist()
    write_file("t.csv", PEOPLE)
    run_command("similar", "t.csv", "--role", "id=id", "--row", 1, "--k", 1, "--out", "one.csv")
    assert pl.read_csv("one.csv").select("query", "row", "id").rows() == [(1, 0, "P1")]


def test_similar_writes_a_page_for_an_edited_row():
    options = "--role", "id=id", "--row", 0, "--set", "age=59", "--k", 1, "--out", "page.html"
    run_command("similar", write_file("t.csv", PEOPLE), *options)
    assert "P4" in Path("page.html").read_text("utf-8")


def test_similar_matches_a_query_file_under_a_filter():
    write_file("cases.csv", "id,age,sex\nC1,59,m\nC2,29,x\nC3,59,f\n")
    options = "--queries", "cases.csv", "--exact-match", "sex", "--k", 1, "--role", "id=id"
    rows = parse_csv(run_command("similar", write_file("t.csv", PEOPLE), *options).stdout)
    assert [(row["query_id"], row["id"]) for row in rows] == [("C1", "P5"), ("C3", "P4")]
    assert rows[0]["differing_columns"] == "age"


def test_matched_rows_are_written_as_typed():
    write_file("t.csv", "row,version,count\n1,1.10,5\n2,1.20,6\n3,9.50,9\n")
    run_command("similar", "t.csv", "--k", 1, "--out", "m.parquet")
    matches = pl.read_parquet("m.parquet").select("query", "row", "version", "count")
    assert matches.rows() == [(0, 1, "1.20", 6), (1, 0, "1.10", 5), (2, 1, "1.20", 6)]


def test_a_saved_index_can_be_updated_and_queried():
    run_command("similar", write_file("t.csv", PEOPLE), "--role", "id=id", "--out", "t.vicinal")
    new = write_file("new.csv", "id,age,sex\nP6,45,m\n")
    run_command("update", "t.vicinal", "--add", new, "--remove", "P4")
    output = run_command("similar", "t.vicinal", "--set", "age=59", "--k", 2).stdout
    assert "P6" in output and "P5" in output and "P4" not in output and "P3" not in output


def test_impute_keeps_observed_cells_as_typed_and_follows_their_notation():
    rows = [
        [f"{n:03}", f"1.{n}00,50 €", f"{n},50%", f"1{n}.02.2021", f"{n}:30:00", "TRUE", f"{n},10"]
        for n in range(1, 10)
    ]
    rows = [list(row) for row in rows * 4]
    for index in range(1, 7):
        rows[index + 3][index] = "NA" if index % 2 else ""
    write_file("t.csv", "\n".join(map(";".join, ["abcdefg", *rows])))
    output = run_json_command("impute", "t.csv", "--out", "filled.csv", "--donors", "donors.csv")
    assert output["result"]["filled"] == dict.fromkeys("bcdefg", 1)

    filled = np.array(pl.read_csv("filled.csv", infer_schema=False).rows())
    is_observed = ~np.isin(rows, ["NA", ""])
    np.testing.assert_array_equal(filled[is_observed], np.array(rows)[is_observed])
    assert filled[4, 1].endswith(" €") and filled[5, 2].endswith("%")
    expected = vicinal.TableImputer().fit_transform(vicinal.read_table("t.csv"))
    reread = vicinal.read_table("filled.csv")
    assert reread.schema == expected.schema
    np.testing.assert_allclose(reread["g"], expected["g"])
    np.testing.assert_allclose(reread["b", "c"], expected["b", "c"], rtol=0.15)
    donors = pl.read_csv("donors.csv").group_by("row", "column").agg(pl.col("share").sum())
    assert sorted(donors["row"]) == list(range(4, 10))
    np.testing.assert_allclose(donors["share"], 1)


def test_impute_keeps_declared_types():
    table = vicinal.read_table(PENGUINS).cast({"body_mass_g": pl.UInt16, "sex": pl.Categorical})
    table.write_parquet("t.parquet")
    run_command("impute", "t.parquet", "--out", "filled.parquet")
    filled = pl.read_parquet("filled.parquet")
    assert filled.schema == table.schema and sum(filled.null_count().row(0)) == 0
    assert filled.filter(table["sex"].is_not_null()).equals(table.drop_nulls("sex"))


def test_audit_reports_a_planted_error_in_every_output():
    lines = PENGUINS.read_text().replace(",3750,", ",37500,", 1).splitlines(keepends=True)
    write_file("ledger.csv", "".join(lines[:1] + lines[1::3]))
    result = run_command("audit", "ledger.csv", "--target", "species")
    assert list_files() == ["ledger-audit.csv", "ledger-audit.html", "ledger.csv"]
    for text in result.stdout, *(Path(name).read_text("utf-8") for name in list_files()[:2]):
        assert "37500" in text.replace("37,500", "37500")
    assert run_json_command("audit", "ledger.csv")["files"]["findings"] == "ledger-audit.csv"
