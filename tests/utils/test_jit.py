"""The kernel cache, tested in subprocesses on a minimal copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from vicinal._utils import jit

CALLEE = """
from package._utils.jit import inline_kernel

@inline_kernel
def get_value():
    return {}
"""
CALLER = """
from package._utils.jit import jit_kernel
from package.callee import get_value

@jit_kernel
def add_value(x):
    return x + get_value()
"""
SCRIPT = """
from package._utils.jit import load_cached
from package.caller import add_value
print("cached" if load_cached(add_value, (1,)) else "compiled", add_value(1))
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    directory = tmp_path / "package"
    (directory / "_utils").mkdir(parents=True)
    shutil.copy(jit.__file__, directory / "_utils")
    (directory / "callee.py").write_text(CALLEE.format(1))
    (directory / "caller.py").write_text(CALLER)
    return directory


def run_script(package, **variables):
    command = [sys.executable, "-c", SCRIPT]
    output = subprocess.check_output(
        command, cwd=package.parent, env=os.environ | variables, text=True
    )
    return output.strip()


def test_the_cache_is_rebuilt_after_corruption_or_an_edit_to_a_callee(package):
    assert run_script(package) == "compiled 2"
    for index_file in package.rglob("*.nbi"):
        index_file.write_bytes(b"corrupt")
    assert run_script(package) == "compiled 2"
    assert run_script(package) == "cached 2"
    (package / "callee.py").write_text(CALLEE.format(41))
    assert run_script(package) == "compiled 42"


def test_kernels_compile_when_no_directory_is_writable(package):
    blocker = package / "__pycache__"
    blocker.touch()  # a file in place of the directory stops even root
    assert run_script(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == "compiled 2"


def test_an_inline_kernel_is_interpreted_when_called_from_python():
    assert jit.inline_kernel(lambda x: x + 1)(1) == 2
