from pathlib import Path

import pytest
from commands import PENGUINS, fit_text, predict_text, run_command, run_json_command, write_file

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

SALES = """sale,area,zone,kind,date,y
S-1,100,north,Normal,2024-01-10,100.5
S-2,101,south,Normal,2024-02-10,200.5
S-3,102,north,Auction,2024-03-10,300.5
S-4,150,north,Normal,2024-04-10,400.5
S-5,103,north,Normal,2024-09-10,500.5
"""
QUERY = "area,zone,kind,date\n103,north,Normal,2024-06-01\n"


def test_explain_agrees_with_python(model_path):
    expected = vicinal.load(model_path).explain(vicinal.read_table(PENGUINS)[[200, 5, 6]])
    output = run_json_command("explain", model_path, PENGUINS, "--row", 200, "--row", "5-6")
    assert output["result"]["neighbors"] == expected.to_dict()["neighbors"]
    assert output["rows"] == [200, 5, 6]
    assert "--leave-out" in output["notices"][-1]


def test_set_changes_or_creates_a_row(model_path):
    changed = run_command("explain", model_path, PENGUINS, "--row", 0, "--set", "body_mass_g=3,333")
    assert "3333" in changed.stdout.replace(",", "")
    created = run_json_command("explain", model_path, "--set", "island=Dream")
    assert "sex" in created["result"]["guessed"]


def test_explain_writes_a_page_or_a_table():
    fit_text(SALES, "--role", "sale=id", "--task", "regression", k=2)
    for name in "grid.html", "grid.csv":
        run_command("explain", "t.vicinal", write_file("new.csv", QUERY), "--all", "--out", name)
        text = Path(name).read_text("utf-8")
        assert all(word in text for word in ("S-5", "area", "zone", "kind"))


def test_evaluate_agrees_with_python(model_path):
    table = vicinal.read_table(PENGUINS)
    expected = vicinal.load(model_path).evaluate(table, table["species"]).to_dict()
    assert run_json_command("evaluate", model_path, PENGUINS)["result"] == expected
    assert run_command("evaluate", model_path, PENGUINS, "--quiet").stderr == ""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--exact-match zone,kind", {"S-1", "S-4", "S-5"}),
        ("--before date", {"S-1", "S-2", "S-3", "S-4"}),
        ("--max-difference area=2", {"S-2", "S-3", "S-5"}),
        ("--max-difference date=90d", {"S-3", "S-4"}),
        ("--allowed-values zone=south,east --allowed-values kind=Normal", {"S-2"}),
    ],
)
def test_filter_options_select_the_eligible_rows(options, expected):
    def list_neighbors(*flags):
        (row,) = predict_text(QUERY, "--neighbors", 5, *flags)
        return {row[f"neighbor_{rank}"] for rank in range(1, 6)} - {""}

    common = "--role", "sale=id", "--task", "regression", "--test", "t.csv"
    fit_text(SALES, *common, k=2)
    assert list_neighbors(*options.split()) == expected
    fit_text(SALES, *common, *options.split(), k=2)
    assert list_neighbors() == expected
    assert len(list_neighbors("--no-filter")) == 5


def test_a_query_without_eligible_rows_does_not_fail_the_batch():
    fit_text(SALES, "--role", "sale=id", "--task", "regression", "--exact-match", "zone")
    write_file("new.csv", QUERY + "103,west,Normal,2024-06-01\n")
    output = run_json_command("predict", "t.vicinal", "new.csv")
    first, second = output["result"]["predictions"]
    assert first["prediction"] is not None and second["prediction"] is None
    assert "zone" in second["excluded_by"] and output["result"]["without_neighbors"] == 1
    assert "zone" in run_command("explain", "t.vicinal", "new.csv", "--row", 1).stdout
    result = run_json_command("evaluate", "t.vicinal", "t.csv", "--before", "date")["result"]
    assert result["n_rows"] == 4
