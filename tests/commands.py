"""Running the command line inside the test process."""

import csv
import io
import json
import tempfile
from pathlib import Path

from typer.testing import CliRunner

from vicinal._cli.main import create_app

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
TEXTBOOK_FLAGS = ("--metric", "euclidean", "--scale", "minmax", "--weights", "uniform")

_state_directory = tempfile.TemporaryDirectory()
ENVIRONMENT = {"XDG_STATE_HOME": _state_directory.name}


def run_command(*arguments, exit_code=0, stdin=None):
    words = list(map(str, arguments))
    result = CliRunner().invoke(create_app(words), words, input=stdin, env=ENVIRONMENT)
    assert result.exit_code == exit_code, result.output
    assert "bug in Vicinal" not in result.stderr
    return result


def run_json_command(*arguments):
    """Run a command with --json, and parse its output as strict JSON."""

    def reject_constant(name):
        raise AssertionError(f"{name} is not valid JSON")

    return json.loads(run_command(*arguments, "--json").stdout, parse_constant=reject_constant)


def write_file(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def fit_text(text, *options, k=1, exit_code=0):
    """Fit textbook k-NN on the CSV `text`, with the target y, and write t.vicinal."""
    arguments = "fit", write_file("t.csv", text), "-t", "y", "--k", k, "--no-report"
    return run_command(*arguments, *TEXTBOOK_FLAGS, *options, exit_code=exit_code)


def predict_text(text, *options):
    return parse_csv(run_command("predict", "t.vicinal", "-", *options, stdin=text).stdout)


def list_files():
    return sorted(path.name for path in Path().iterdir())
