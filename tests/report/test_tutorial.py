import shutil
from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_tutorial_is_stored_without_outputs_and_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(EXAMPLES / "tutorial.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)

    monkeypatch.delenv("MPLBACKEND", raising=False)
    shutil.copy(EXAMPLES / "penguins.csv", tmp_path)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 10
    assert any(
        "Confusion matrix" in output.get("data", {}).get("text/html", "") for output in outputs
    )
    assert (tmp_path / "tutorial.html").exists()
