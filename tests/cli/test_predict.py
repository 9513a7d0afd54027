import bz2
import io
import sys
from pathlib import Path

import polars as pl
import pytest
from commands import (
    PENGUINS,
    TEXTBOOK_FLAGS,
    fit_text,
    list_files,
    predict_text,
    run_command,
    run_json_command,
    write_file,
)

import vicinal
from vicinal._cli.main import create_app
from vicinal._io.formats import base

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def test_predict_keeps_the_input_and_agrees_with_python(model_path):
    run_command("predict", model_path, PENGUINS, "--out", "out.csv")
    given, written = (pl.read_csv(path, infer_schema=False) for path in (PENGUINS, "out.csv"))
    assert written.select(given.columns).equals(given)
    expected = vicinal.load(model_path).predict(vicinal.read_table(PENGUINS)).tolist()
    assert written["prediction"].to_list() == expected
    result = run_json_command("predict", model_path, PENGUINS)["result"]
    assert [row["prediction"] for row in result["predictions"]] == expected


def test_input_columns_pass_through_to_parquet_as_typed():
    fit_text("x,y\n1,a\n9,b\n")
    write_file("new.csv", "x,version,phone\n1,1.10,+15550100\n2,1.1,+15550101\n")
    run_command("predict", "t.vicinal", "new.csv", "--out", "p.parquet")
    rows = pl.read_parquet("p.parquet").select("x", "version", "phone").rows()
    assert rows == [(1, "1.10", "+15550100"), (2, "1.1", "+15550101")]


def test_a_record_of_missing_values_gets_a_prediction():
    fit_text("x,y\n0,a\n1,b\n")
    assert [row["x"] for row in predict_text('x\n0.1\n""\n0.9\n')] == ["0.1", "", "0.9"]


def test_batch_size_changes_no_output_and_repeats_no_warning(model_path, monkeypatch):
    run_command("predict", model_path, PENGUINS, "--out", "whole.parquet")
    monkeypatch.setattr(base, "BATCH_CELL_COUNT", 400)
    result = run_command("predict", model_path, PENGUINS, "--out", "batches.parquet")
    assert pl.read_parquet("batches.parquet").equals(pl.read_parquet("whole.parquet"))
    assert result.stderr.count("'NA'") == 1

    write_file("broken.csv", PENGUINS.read_text() + "1,2,3,4,5,6,7,8,9\n")
    result = run_command("predict", model_path, "broken.csv", "-o", "out.csv", exit_code=1)
    assert "346" in result.stderr
    assert list_files() == ["batches.parquet", "broken.csv", "whole.parquet"]


def test_directories_and_globs_select_the_visible_tables(model_path):
    rows = vicinal.read_table(PENGUINS).head(3)
    for name in "in/nested", "in/.ipynb_checkpoints":
        Path(name).mkdir(parents=True)
        rows.write_parquet(f"{name}/a.parquet")
    rows.write_csv("in/b.csv")
    Path("in/c.csv.bz2").write_bytes(bz2.compress(rows.write_csv().encode()))
    write_file("in/notes.md", "not a table")
    for _ in range(2):  # the second run must not read the first run's output
        output = run_json_command("predict", model_path, "in", "-o", "in/out")
        names = [Path(path).relative_to("in/out").as_posix() for path in output["result"]["files"]]
        assert names == ["b.csv", "c.csv.bz2.csv", "nested/a.parquet"]
    assert "notes.md" in output["notices"][0]
    assert run_json_command("predict", model_path, "in/*.csv", "-o", "out")["result"]["rows"] == 3
    assert "is an input" in run_command("predict", model_path, "in", "-o", "in", exit_code=1).stderr


def test_two_inputs_never_share_an_output(model_path):
    for name in "a.txt", "a.txt.csv":
        write_file(name, PENGUINS.read_text())
    result = run_command("predict", model_path, "a.*", "-o", "out", "--force", exit_code=1)
    assert "would both be written" in result.stderr and not Path("out").exists()


def test_booleans_match_ones_and_zeros():
    fit_text("flag,y\n" + "TRUE,False\nFALSE,True\n" * 3)
    rows = predict_text("flag,note\n1,a\n0,b\n")
    assert [row["prediction"].lower() for row in rows] == ["false", "true"]


def test_a_file_without_header_is_matched_by_position():
    write_file("t.data", "a,0.5,9\nb,9.5,0\n")
    run_command("fit", "t.data", "-t", 1, "--k", 1, *TEXTBOOK_FLAGS, "--no-report")
    assert predict_text("9.5,0\n")[0]["prediction"] == "b"
    assert predict_text("?,0.5,9\n")[0]["prediction"] == "a"


def test_markup_formulas_and_name_clashes_stay_text():
    fit_text('prediction,,[/bold],[/bold],y\n1,2,3,4,=cmd\n5,6,7,8,"\x1b[31m"\n')
    (row,) = predict_text("prediction,,[/bold],[/bold]\n1,2,3,4\n")
    assert (row["prediction"], row["prediction_2"]) == ("1", "'=cmd")
    output = run_command("explain", "t.vicinal", "t.csv").stdout
    assert "[/bold]" in output and "\x1b" not in output


def test_control_characters_are_escaped_only_on_a_terminal(monkeypatch):
    class TerminalOutput(io.StringIO):
        def isatty(self):
            return True

    fit_text("x,y\n1,a\n9,b\n")
    write_file("new.csv", "x,note\x07\n1,\x1b[31mred\n")
    assert b"\x1b[31m" in run_command("predict", "t.vicinal", "new.csv").stdout_bytes
    monkeypatch.setattr(sys, "stdout", terminal := TerminalOutput())
    create_app(["predict"])(["predict", "t.vicinal", "new.csv"], standalone_mode=False)
    assert r"note\x07" in terminal.getvalue() and r"1,\x1b[31mred,a" in terminal.getvalue()


def test_json_output_has_null_for_infinite_intervals():
    fit_text("x,y\n1,1.5\n2,2.5\n3,3.25\n", "--task", "regression")
    output = run_json_command("predict", "t.vicinal", "t.csv", "--coverage", 0.99)
    assert output["result"]["predictions"][0]["upper"] is None
