"""Fixtures that open a page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

# The pages allow no scripts, so they are inspected from a page that frames them at a phone's width.
INSPECTOR = """<iframe src="{name}" width="375" height="700"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const getVisible = () => all("{observed}").filter(element => element.checkVisibility())
    .map(element => element.alt || element.innerText);
  const before = getVisible();
  page.querySelector("{clicked}").click();
  document.querySelector("pre").textContent = JSON.stringify({{
    before, after: getVisible(), text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    broken_images: all("img").filter(image => !image.naturalWidth).length,
    requests: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
  }});
}};
</script>"""


@pytest.fixture
def run_chromium(tmp_path):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not installed")
    features = "gpu", "quic", "background-networking", "component-update", "sync"
    command = [
        executable,
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command += [f"--disable-{feature}" for feature in features]
    if os.name == "posix" and os.geteuid() == 0:
        command.append("--no-sandbox")
    return lambda *options: subprocess.check_output([*command, *options], text=True, timeout=120)


@pytest.fixture
def inspect_page(run_chromium):
    """Return a function that clicks one element, and reports on the page and on other elements."""

    def run_inspector(path, clicked, observed):
        inspector = path.with_name("inspector.html")
        inspector.write_text(INSPECTOR.format(name=path.name, clicked=clicked, observed=observed))
        dump = run_chromium("--allow-file-access-from-files", "--dump-dom", inspector.as_uri())
        result = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dump, re.S)[1]))
        assert (result["overflow"], result["broken_images"], result["requests"]) == (0, 0, [])
        return result

    return run_inspector


@pytest.fixture
def count_printed_pages(run_chromium):
    def print_page(path):
        run_chromium(f"--print-to-pdf={path.with_suffix('.pdf')}", path.as_uri())
        return len(re.findall(rb"/Type /Page\b", path.with_suffix(".pdf").read_bytes()))

    return print_page
