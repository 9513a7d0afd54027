import itertools
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import (
    PENGUINS,
    TEXTBOOK_FLAGS,
    fit_text,
    list_files,
    parse_csv,
    predict_text,
    run_command,
    run_json_command,
    write_file,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def test_default_fit_writes_a_model_and_a_report():
    write_file("penguins.csv", "".join(PENGUINS.read_text().splitlines(keepends=True)[::4]))
    result = run_command("fit", "penguins.csv", "--target", "species")
    assert "Accuracy" in result.stdout
    assert result.stderr.count("'NA'") == 1 and "'NA'" not in result.stdout
    assert list_files() == ["penguins.csv", "penguins.html", "penguins.vicinal"]
    assert vicinal.load("penguins.vicinal").reason_ in result.stdout


def test_textbook_options_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3)) * [1, 10, 100]
    y = np.where(X[:, 0] + rng.normal(size=150) > 0, "yes", "no")
    table = pl.DataFrame(X).with_columns(y=y)
    table.head(100).write_csv("t.csv")
    table.tail(50).write_csv("test.csv")
    reference = make_pipeline(MinMaxScaler(), KNeighborsClassifier(7)).fit(X[:100], y[:100])
    options = "--k", 7, *TEXTBOOK_FLAGS, "--no-report", "--test", "test.csv"
    scores = run_json_command("fit", "t.csv", "-t", "y", *options)["result"]["scores"]
    assert scores["accuracy"]["value"] == reference.score(X[100:], y[100:])
    predicted = [row["prediction"] for row in predict_text(table.tail(50).write_csv())]
    assert predicted == reference.predict(X[100:]).tolist()


def test_two_rows_are_enough():
    fit_text("x,y\n1,wasp\n9,moth\n", k=2)
    assert predict_text("x\n0\n")[0]["prediction"] == "wasp"


def test_options_are_passed_to_the_model():
    rows = "".join(
        f"{n},{'SML'[n % 3]},{n % 7},{n},x{n},{'<=' if n % 2 else '>'}5\n" for n in range(30)
    )
    roles = "n=id", "size=S,M,L", "north,east=place", "secret=ignore"
    options = "--column-weight", "size=2", "--class-weight", "<=5=3", "--seed", 4, "--holdout", 0.3
    fit_text("n,size,north,east,secret,y\n" + rows, *(f"--role={r}" for r in roles), *options)
    model = vicinal.load("t.vicinal")
    assert list(model.roles_.values()) == ["id", ["S", "M", "L"], "place", "place", "ignore"]
    assert (model.column_weights, model.class_weight) == ({"size": 2}, {"<=5": 3})
    assert model.random_state == 4
    assert "secret" not in model.rows_
    (row,) = predict_text("size,north,east\nS,0,0\n", "--neighbors", 1)
    assert row["neighbor_1"] == "0" and "unweighted_probability_<=5" in row


def test_task_overrides_the_inferred_one():
    text = "x,y\n" + "".join(f"{n / 7},{n % 3}\n" for n in range(30))
    fit_text(text, "--task", "regression")
    assert list(predict_text("x\n1\n")[0]) == ["x", "prediction", "lower", "upper", "unfamiliar"]
    fit_text(text.replace(",2\n", ",20\n"), "--task", "classification")
    assert vicinal.load("t.vicinal").classes_.tolist() == [0, 1, 20]


def test_sample_weight_column_scales_votes_and_is_no_feature():
    text = "x,w,y\n0,5,a\n1,1,b\n2,1,b\n9,1,a\n"
    fit_text(text, "--sample-weight", "w", k=3)
    assert list(vicinal.load("t.vicinal").roles_) == ["x"]
    assert predict_text("x\n1\n")[0]["prediction"] == "a"
    result = fit_text(text.replace("0,5", "0,-5"), "--sample-weight", "w", exit_code=1)
    assert "row 0 of 'w' is -5" in result.stderr


def test_missing_values_option_is_saved_with_the_model():
    fit_text("x,y\n1,NA\n2,NA\n8,none\n9,none\n-999,none\n5,-\n", "--missing-values", "-999,-")
    model = vicinal.load("t.vicinal")
    assert model.classes_.tolist() == ["NA", "none"]
    assert model.rows_["x"].to_list() == [1, 2, 8, 9, None]
    result = run_json_command("explain", "t.vicinal", write_file("new.csv", "x\n-999\n"))
    assert "-999" not in str(result["result"])


def test_an_empty_missing_values_option_keeps_every_marker_as_a_class():
    result = fit_text("x,y\n1,NA\n2,NA\n8,null\n9,null\n", "--missing-values", "")
    assert vicinal.load("t.vicinal").classes_.tolist() == ["NA", "null"]
    assert "missing" not in result.stderr


def test_the_target_keeps_its_notation():
    fit_text("x;y\n1;1,5\n2;2,25\n3;3,75\n", "--task", "regression")
    assert vicinal.load("t.vicinal").types_["y"].decimal == ","


def test_label_variants_in_text_files_are_one_class():
    fit_text("x,y\n" + "1,Yes\n9,No\n" * 20 + "2,YES\n")
    assert vicinal.load("t.vicinal").classes_.tolist() == ["No", "Yes"]
    result = run_json_command("evaluate", "t.vicinal", write_file("new.csv", "x,y\n0,yes\n8,NO\n"))
    assert result["result"]["scores"]["accuracy"]["value"] == 1


def test_label_variants_in_a_workbook_are_one_class():
    pl.DataFrame({"x": range(41), "y": ["Yes", "No"] * 20 + ["yes "]}).write_excel("t.xlsx")
    run_command(
        "fit", "t.xlsx", "-t", "y", "--k", 1, *TEXTBOOK_FLAGS, "--no-report", "--role", "x=number"
    )
    assert vicinal.load("t.vicinal").classes_.tolist() == ["No", "Yes"]


def test_a_vector_column_works_through_fit_predict_and_explain():
    vectors = np.random.default_rng(0).normal(size=(30, 4))
    pl.DataFrame({"v": vectors.tolist(), "y": vectors[:, 0] > 0}).write_parquet("t.parquet")
    run_command("fit", "t.parquet", "-t", "y", "--k", 1, "--no-report")
    run_command("predict", "t.vicinal", "t.parquet", "--out", "p.parquet")
    written = pl.read_parquet("p.parquet")
    assert written["v"].to_list() == vectors.tolist()
    assert written["prediction"].to_list() == written["y"].to_list()
    assert run_json_command("explain", "t.vicinal", "t.parquet", "--row", 3)["rows"] == [3]


def test_model_remembers_the_notation_of_the_training_file():
    fit_text("day;size;y\n01/02/2024;1,5;feb\n13/01/2024;1,25;jan\n", "--column-weight", "size=0")
    assert predict_text("day,size\n01/02/2024,1\n")[0]["prediction"] == "feb"
    assert vicinal.load("t.vicinal").predict({"day": ["01/02/2024"], "size": ["1,5"]})[0] == "feb"
    fit_text("code,y\n007,bond\n012,none\n")
    assert predict_text("code\n12\n")[0]["prediction"] == "none"


# The first value of each option is the default.
OPTION_VALUES = [
    ["", "--k 3"],
    ["", "--metric learned", "--metric cosine"],
    ["", "--scale robust"],
    ["", "--weights distance"],
    ["", "--categories onehot"],
    ["", "--holdout 0.3", "--test t.csv"],
    ["", "--role when=time", "--role shop=group"],
    ["", "--exact-match kind"],
    ["", "--sample-weight weight"],
    ["", "--column-weight size=2"],
    ["-t label", "-t label --class-weight balanced", "-t price", "-t price --adjust"],
]
FIXED_METRIC_WORDS = {"cosine", "--scale", "--categories", "--column-weight"}


def is_contradictory(case):
    """Return whether `case` asks for a learned metric, and also fixes a part of the metric."""
    words = set(" ".join(case).split())
    return bool(words & {"learned", "--adjust"} and words & FIXED_METRIC_WORDS)


def generate_pairwise_cases():
    """Return combinations that cover every valid pair of option values, chosen greedily."""
    cases = itertools.filterfalse(is_contradictory, itertools.product(*OPTION_VALUES))
    candidates = random.Random(0).sample(list(cases), 1000)
    pairs = {case: set(itertools.combinations(enumerate(case), 2)) for case in candidates}
    uncovered, selected = set().union(*pairs.values()), []
    while uncovered:
        best = max(pairs, key=lambda case: len(pairs[case] & uncovered))
        uncovered -= pairs[best]
        selected.append(" ".join(filter(None, best)))
    return selected


@pytest.mark.parametrize("options", generate_pairwise_cases())
def test_option_pairs_work_through_evaluation_report_json_and_loading(options):
    rng = np.random.default_rng(0)
    size, noise = rng.normal(size=(2, 60))
    target = options.partition("-t ")[2].split()[0]
    table = pl.DataFrame(
        {
            "size": size,
            "kind": rng.choice(["a", "b"], 60),
            "shop": rng.choice(list("pqrstuvw"), 60),
            "when": np.datetime64("2024-01-01") + rng.permutation(60),
            "weight": rng.uniform(0.5, 2, 60),
            target: np.where(size > 0, "high", "low") if target == "label" else size + noise / 5,
        }
    )
    table.write_csv("t.csv")
    output = run_json_command("fit", "t.csv", *options.split())
    model = vicinal.load("t.vicinal")
    assert output["model"]["best_params"] == model.best_params_
    assert output["result"]["scores"]
    assert "<svg" in Path("t.html").read_text("utf-8") or "<img" in Path("t.html").read_text(
        "utf-8"
    )
    latest = table.sort("when").tail(5)
    expected = [str(value) for value in model.predict(latest)]
    written = parse_csv(run_command("predict", "t.vicinal", "-", stdin=latest.write_csv()).stdout)
    assert [row["prediction"] for row in written] == expected
    assert run_json_command("explain", "t.vicinal", "t.csv", "--row", 0)["rows"] == [0]
