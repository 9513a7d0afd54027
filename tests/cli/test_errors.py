import os
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ENVIRONMENT, PENGUINS, list_files, run_command, write_file

from vicinal._cli import context
from vicinal._cli.options import format_flag


@pytest.mark.parametrize(
    ("line", "exit_code", "message"),
    [
        ("fit DATA -t speceis", 1, "Did you mean 'species'"),
        ("fit nowhere.csv -t y", 1, "nowhere.csv: No such file"),
        ("fit DATA -t species -o nowhere/m.vicinal", 1, "no directory"),
        ("fit DATA -t species --k 999", 1, "--k"),
        ("fit DATA -t species --role sex=gender", 2, "gender"),
        ("fit DATA -t species --role species=id", 1, "--role"),
        ("fit DATA -t species --metric euclidian", 2, "euclidean"),
        ("fit DATA -t species --column-weight sex", 2, "age=2"),
        ("fit DATA -t species --holdout 20", 2, "between"),
        ("fit DATA -t species --exact-match iland", 1, "Did you mean 'island'"),
        ("fit DATA -t species --max-difference year=soon", 1, "'soon'"),
        ("fit DATA -t species --before year --no-filter", 2, "--no-filter"),
        ("fit DATA -t body_mass_g --class-weight balanced", 2, "numbers"),
        ("predict DATA MODEL", 1, "not a Vicinal model"),
        ("predict MODEL MODEL", 1, "model file"),
        ("predict MODEL DATA -o out.xlsx", 1, ".csv"),
        ("predict MODEL DATA --coverage 90", 2, "between"),
        ("explain MODEL", 2, "--set"),
        ("explain MODEL DATA --row 344", 1, "0 to 343"),
        ("explain MODEL DATA --row 0-99999999999", 2, "at most"),
        ("explain MODEL DATA --row -1", 2, "from 0"),
        ("explain MODEL --set year=soon", 1, "'soon'"),
        ("explain MODEL --set iland=Dream", 1, "Did you mean 'island'"),
        ("explain MODEL DATA -o grid.pdf", 1, ".html"),
        ("update MODEL", 2, "--add"),
        ("update MODEL --remove 999", 1, "999"),
        ("similar DATA", 2, "--row"),
        ("similar DATA --row 344", 1, "344"),
        ("similar MODEL --row 0", 1, "TableClassifier"),
        ("audit DATA --task regression", 2, "--target"),
    ],
)
def test_invalid_input_gets_a_message_and_writes_nothing(model_path, line, exit_code, message):
    words = [{"DATA": PENGUINS, "MODEL": model_path}.get(word, word) for word in line.split()]
    result = run_command(*words, exit_code=exit_code)
    assert message in result.stderr
    assert result.stdout == "" and list_files() == []


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        ("missing_values", ..., "--missing-values"),
        ("missing_values", [], "--missing-values ''"),
        ("day_first", False, "--month-first"),
        ("header", False, "--no-header"),
        ("n_neighbors", 5, "--k 5"),
        ("roles", {"zip code": "category"}, "--role 'zip code=category'"),
        ("rating", None, "--no-rating"),
    ],
)
def test_keywords_are_spelled_as_flags(keyword, value, expected):
    assert format_flag(keyword, value) == expected


def test_library_messages_name_flags():
    write_file("t.csv", "day,y\n01/02/2024,a\n03/04/2024,b\n")
    message = run_command("fit", "t.csv", "-t", "y", exit_code=1).stderr
    assert "--month-first" in message and "day_first" not in message


def test_running_out_of_memory_is_reported_as_such(model_path, monkeypatch):
    def raise_memory_error(path):
        raise MemoryError

    monkeypatch.setattr(context, "load", raise_memory_error)
    assert "Out of memory" in run_command("predict", model_path, PENGUINS, exit_code=1).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_full_disk_is_reported(model_path, name):
    Path(name).symlink_to("/dev/full")
    result = run_command("predict", model_path, PENGUINS, "-o", name, exit_code=1)
    assert "No space left" in result.stderr


def start_process(*arguments, python_options=()):
    command = [sys.executable, *python_options, "-m", "vicinal", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT, text=True, **pipes)


def list_imported_modules(verbose_output):
    lines = verbose_output.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("import '")}


def test_predict_ends_quietly_at_a_closed_stdout_and_loads_no_training_code(model_path):
    with start_process("predict", model_path, PENGUINS, python_options=["-v"]) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 0 and "Broken pipe" not in errors
    modules = list_imported_modules(errors)
    assert "vicinal._batch.predict" in modules
    assert not modules & {"vicinal._model_selection.fitting", "vicinal._report", "matplotlib"}


def test_a_closed_stderr_does_not_stop_the_command():
    with start_process("recommend", write_file("t.csv", "user,item\n1,tea\n")) as process:
        process.stderr.close()
        assert "tea" in process.stdout.read()
    assert process.returncode == 0


def test_help_loads_no_numerical_library():
    with start_process("fit", "--help", python_options=["-v"]) as process:
        modules = list_imported_modules(process.communicate()[1])
    assert process.returncode == 0 and "typer" in modules
    assert not modules & {"numpy", "polars", "numba", "sklearn", "matplotlib"}
