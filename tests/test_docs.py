"""Every example in the manual runs and prints what it shows, and every link has a target."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from commands import run_command

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
# An example, and the `text` block of its output if one follows directly.
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


def find_examples(page):
    return EXAMPLE.findall(page.read_text("utf-8"))


def run_script(script):
    """Return the output of a shell script. Plain commands run in this process, which is faster."""
    lines = script.replace("\\\n", " ").splitlines()
    if all(line.startswith("vicinal ") and not re.search(r"[|<>$*]", line) for line in lines):
        commands = (shlex.split(line, comments=True)[1:] for line in lines)
        return "".join(run_command(*command).output for command in commands)
    process = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert process.returncode == 0, f"{script}\n{process.stderr}"
    return process.stdout + process.stderr


def extract_words(text):
    """Return the words of `text`. Fitted numbers vary slightly between processors."""
    return set(re.findall(r"[A-Za-z_]{3,}", text))


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
@pytest.mark.parametrize("page", [*filter(find_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, code, shown_output in find_examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            output = capsys.readouterr().out
        else:
            output = run_script(code)
        assert extract_words(shown_output) - extract_words(output) == set(), output


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
