import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import PENGUINS, fit_text, predict_text, run_command, run_json_command, write_file

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

SALES = "sale,x,y\nS-1,1,a\nS-2,2,a\nS-3,8,b\nS-4,9,b\n"


def test_update_replaces_a_row_and_keeps_the_numbering():
    fit_text(SALES, "--role", "sale=id")
    write_file("new.csv", "sale,x,y\nS-2,2,c\nS-5,20,d\n")
    options = "--add", "new.csv", "--remove", "S-2", "--remove-row", 3
    result = run_json_command("update", "t.vicinal", *options)["result"]
    assert (result["added"], result["removed"], result["rows"]) == (2, 2, 4)
    assert vicinal.load("t.vicinal").positions_.tolist() == [0, 2, 4, 5]
    rows = predict_text("x\n2\n19\n9\n", "--neighbors", 1)
    assert [(row["prediction"], row["neighbor_1"]) for row in rows] == [
        ("c", "S-2"),
        ("d", "S-5"),
        ("b", "S-3"),
    ]


def test_adding_a_known_id_warns():
    fit_text(SALES, "--role", "sale=id")
    assert "'sale' the model had" in run_command("update", "t.vicinal", "--add", "t.csv").stderr


def test_a_failed_update_leaves_the_file_unchanged():
    fit_text(SALES, "--role", "sale=id")
    content = Path("t.vicinal").read_bytes()
    new = write_file("new.csv", "sale,y\nS-5,a\n")
    result = run_command("update", "t.vicinal", "--remove", "S-1", "--add", new, exit_code=1)
    assert "'x'" in result.stderr and Path("t.vicinal").read_bytes() == content


def test_ids_are_read_like_the_id_column():
    fit_text(SALES.replace("S-", "000"), "--role", "sale=id")
    run_command("update", "t.vicinal", "--remove", 2, "--remove", "0003")
    assert vicinal.load("t.vicinal").rows_["sale"].to_list() == ["0001", "0004"]
    result = run_command("explain", "t.vicinal", "--set", "sale=0001", exit_code=1)
    assert "The distance does not use 'sale'" in result.stderr


def test_fit_does_not_overwrite_an_updated_model():
    fit_text(SALES)
    run_command("update", "t.vicinal", "--remove-row", 0)
    assert "has changed since" in fit_text(SALES, exit_code=1).stderr


@pytest.mark.parametrize("has_drifted", [False, True])
def test_update_scores_the_new_rows_and_advises_a_refit_after_drift(model_path, has_drifted):
    rows = vicinal.read_table(PENGUINS).gather_every(4).with_columns(pl.col("body_mass_g") + 10)
    rows.with_columns(rows["species"].reverse() if has_drifted else "species").write_csv("new.csv")
    output = run_command("update", shutil.copy(model_path, "a"), "--add", "new.csv").stdout
    assert "Accuracy" in output
    result = run_json_command("update", shutil.copy(model_path, "b"), "--add", "new.csv")["result"]
    assert result["drift"]["has_drifted"] is has_drifted


def test_update_takes_an_array_estimator():
    model = vicinal.KNeighborsClassifier(1).fit(np.array([[0.0, 0], [1, 1], [5, 5]]), [0, 0, 1])
    vicinal.save(model, "m.vicinal")
    write_file("new.csv", "a,b,label\n9,9,2\n4,5,1\n")
    result = run_json_command("update", "m.vicinal", "--add", "new.csv", "--remove", 0)["result"]
    assert (result["rows"], result["score"]) == (4, 0.5)
    updated = vicinal.load("m.vicinal")
    assert updated.predict([[10, 10]]).tolist() == [2]
    assert updated.kneighbors([[0, 0], [10, 10]], 1)[1].ravel().tolist() == [1, 3]
