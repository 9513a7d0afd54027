import pytest
from commands import PENGUINS, TEXTBOOK_FLAGS, run_command


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "penguins.vicinal"
    options = "--k", 5, *TEXTBOOK_FLAGS, "--no-report", "--out", path
    run_command("fit", PENGUINS, "--target", "species", *options)
    return path
