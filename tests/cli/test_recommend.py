from pathlib import Path

import pytest
from commands import run_command, run_json_command

from vicinal import Recommender, load, read_table

RATINGS = """userId,movieId,rating,when
1,10,5,01/02/2024
1,20,4.5,01/02/2024
2,10,4,03/02/2024
2,20,5,03/02/2024
2,30,1,03/02/2024
3,10,5,04/02/2024
4,30,4,05/02/2024
4,40,4.5,05/02/2024
"""
MOVIES = """movieId,title,genres
10,"Terminator, The (1984)",Action
20,Terminator 2 [/bold] (1991),Action
30,None,Drama
40,Emma (1996),Drama
50,Emma (2020),Drama
"""
WITH_TITLES = "recommend", "ratings.csv", "--items", "movies.csv"


@pytest.fixture(autouse=True)
def input_files(empty_working_directory):
    Path("ratings.csv").write_text(RATINGS)
    Path("movies.csv").write_text(MOVIES)


def test_a_liked_title_gives_recommendations_with_reasons():
    lines = run_command(*WITH_TITLES, "--liked", "The Terminator").stdout.splitlines()
    assert "Terminator 2 [/bold] (1991)" in lines[3]
    assert lines[3].endswith("Terminator, The (1984)")
    assert lines[4].endswith("(popular)")


def test_json_agrees_with_python():
    model = Recommender().fit(read_table("ratings.csv", text="when"))
    model.set_titles(read_table("movies.csv"))
    result = run_json_command(*WITH_TITLES, "--user", 3, "-n", 2)["result"]
    assert result == model.recommend(3, n=2).to_dict(as_series=False)
    assert run_json_command(*WITH_TITLES, "--similar", "emma")["result"]["title"] == ["None"]


def test_a_saved_model_keeps_its_titles():
    first = run_command(*WITH_TITLES, "--liked", "terminator", "--out", "films.vicinal")
    assert run_command("recommend", "films.vicinal", "--liked", "terminator").stdout == first.stdout
    run_command("recommend", "films.vicinal", "--no-rating", exit_code=2)


def test_out_does_not_overwrite_the_ratings():
    run_command(*WITH_TITLES, "--out", "ratings.csv", exit_code=1)
    assert Path("ratings.csv").read_text() == RATINGS


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RATINGS.replace(",", ";").replace(".", ","), ""),
        (RATINGS.replace("0,", "0.0,"), ""),
        (RATINGS.replace(",", ", ") + "NA, 10, 3, never\n", ""),
        (RATINGS.partition("\n")[2].replace(",", "\t"), ""),
        (
            RATINGS.replace("userId,movieId,rating", "a,b,c"),
            "--user-column a --item-column b --rating-column c",
        ),
    ],
)
def test_the_file_dialect_changes_no_result(text, options):
    expected = run_command(*WITH_TITLES, "--user", 3).stdout
    Path("ratings.csv").write_text(text)
    assert run_command(*WITH_TITLES, "--user", 3, *options.split()).stdout == expected


def test_ids_keep_their_leading_zeros():
    Path("sales.csv").write_text("customer,isbn\nann,0451\nann,451\nbo,0451\n")
    result = run_json_command("recommend", "sales.csv", "--user", "bo")["result"]
    assert (result["item"], result["because"]) == (["451"], [["0451"]])


def test_titles_are_read_from_the_ratings_file():
    joined = read_table("ratings.csv", text="when").join(read_table("movies.csv"), on="movieId")
    joined.write_csv("joined.csv")
    result = run_command("recommend", "joined.csv", "--liked", "terminator").stdout
    assert result == run_command(*WITH_TITLES, "--liked", "terminator").stdout


def test_held_out_ratings_are_scored():
    Path("test.csv").write_text("userId,movieId,rating\n3,20,5\n")
    assert "nDCG at 10" in run_command("recommend", "ratings.csv", "--test", "test.csv").stdout


def test_unknown_ids_and_invalid_options_are_reported():
    assert "No user has the ID '99'" in run_command(*WITH_TITLES, "--user", 99).stderr
    assert (
        "No item has the title 'Jaws'"
        in run_command(*WITH_TITLES, "--liked", "Jaws", exit_code=1).stderr
    )
    assert "--user-column" in run_command("recommend", "movies.csv", exit_code=1).stderr
    run_command(*WITH_TITLES, "--user", 1, "--similar", 10, exit_code=2)


def test_missing_values_applies_to_ratings_and_not_to_ids():
    Path("zeros.csv").write_text("user,item,rating\n0,0,0\n0,1,8\n1,0,9\n")
    run_command("recommend", "zeros.csv", "--missing-values", 0, "--out", "m.vicinal")
    model = load("m.vicinal")
    assert model.users_.to_list() == [0, 1] and model.predict([(0, 0)])[0] >= 8


def test_update_adds_ratings_and_removes_users_and_pairs():
    run_command(*WITH_TITLES, "--out", "m.vicinal")
    Path("new.csv").write_text("userId,movieId,rating\n5,10,5\n")
    options = "--add", "new.csv", "--remove", 3, "--remove", "4,40"
    result = run_json_command("update", "m.vicinal", *options)["result"]
    assert (result["added"], result["removed"]) == (1, 2)
    assert "rmse" in result["drift"]["evaluation"]["scores"]
    model = load("m.vicinal")
    assert (model.users_.to_list(), model.items_.to_list()) == ([1, 2, 4, 5], [10, 20, 30])
    assert model.recommend(5)["title"][0].startswith("Terminator 2")
