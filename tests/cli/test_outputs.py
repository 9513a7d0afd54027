"""The overwrite rule, which all commands share."""

import shutil
from pathlib import Path

import pytest
from commands import PENGUINS, TEXTBOOK_FLAGS, run_command, write_file

COMMANDS = {
    "fit": ("out.vicinal", "fit", "DATA", "-t", "sex", "-k", 1, *TEXTBOOK_FLAGS, "--no-report"),
    "predict": ("out.csv", "predict", "MODEL", "DATA"),
    "explain": ("out.html", "explain", "MODEL", "DATA", "--row", 0),
    "similar": ("out.csv", "similar", "DATA", "--row", 0),
    "impute": ("out.csv", "impute", "DATA"),
    "audit": ("out.csv", "audit", "DATA", "--no-report"),
    "recommend": (
        *("out.vicinal", "recommend", "DATA"),
        *("--user-column", "year", "--item-column", "island"),
    ),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_only_its_unchanged_output_from_the_same_input(model_path, command):
    output, *arguments = COMMANDS[command]
    lines = PENGUINS.read_text().splitlines(keepends=True)
    for name in "a.csv", "b.csv":
        write_file(name, "".join(lines[::10]))

    def run_on_table(data, *options, exit_code=0):
        words = [{"DATA": data, "MODEL": model_path}.get(word, word) for word in arguments]
        return run_command(*words, "--out", output, *options, exit_code=exit_code).stderr

    write_file(output, "mine")
    assert "is not an earlier output" in run_on_table("a.csv", exit_code=1)
    run_on_table("a.csv", "--force")
    write_file("a.csv", "".join(lines[::9]))
    run_on_table("a.csv")
    assert "was written from" in run_on_table("b.csv", exit_code=1)
    annotated = Path(output).read_bytes() + b"checked\n"
    Path(output).write_bytes(annotated)
    assert "has changed since" in run_on_table("a.csv", exit_code=1)
    assert Path(output).read_bytes() == annotated


def test_an_input_is_not_overwritten(model_path):
    run_command("predict", model_path, PENGUINS, "-o", "out.csv")
    result = run_command("predict", model_path, "out.csv", "-o", "out.csv", exit_code=1)
    assert "is an input" in result.stderr


def test_another_model_or_a_pipe_is_another_input(model_path):
    run_command("predict", model_path, PENGUINS, "-o", "out.csv")
    run_command("predict", shutil.copy(model_path, "b"), PENGUINS, "-o", "out.csv", exit_code=1)
    piped = "predict", model_path, "-", "-o", "piped.csv"
    run_command(*piped, stdin=PENGUINS.read_text())
    assert "pipe" in run_command(*piped, stdin=PENGUINS.read_text(), exit_code=1).stderr


def test_fit_checks_the_report_path_before_it_writes_the_model():
    write_file("penguins.html", "mine")
    assert "penguins.html exists" in run_command("fit", PENGUINS, "-t", "sex", exit_code=1).stderr
    assert not Path("penguins.vicinal").exists()
