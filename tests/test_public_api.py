"""The public names: they load lazily, and each has a valid docstring whose example runs."""

import doctest
import inspect
import subprocess
import sys

import pytest
from numpydoc.validate import validate

import vicinal

# Layout conventions, optional sections, and *args, which numpydoc demands by default.
IGNORED_CHECKS = {"GL01", "GL02", "ES01", "SA01", "SS05", "SS06", "PR06", "RT02"}
MODULES = [vicinal, vicinal.plot, vicinal.exceptions]
PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}
PUBLIC_METHODS = [
    f"{path}.{name}"
    for path, value in PUBLIC_OBJECTS.items()
    if inspect.isclass(value)
    for name, method in inspect.getmembers(value, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("vicinal.")
]


def list_docstring_errors(path, ignored_checks):
    errors = validate(path)["errors"]
    return [f"{path}: {code} {message}" for code, message in errors if code not in ignored_checks]


def test_public_objects_have_numpydoc_docstrings():
    errors = [list_docstring_errors(path, IGNORED_CHECKS) for path in PUBLIC_OBJECTS]
    errors += [list_docstring_errors(path, IGNORED_CHECKS | {"EX01"}) for path in PUBLIC_METHODS]
    assert not any(errors), "\n".join(message for messages in errors for message in messages)


@pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")
@pytest.mark.parametrize("path", PUBLIC_OBJECTS)
def test_docstring_examples_print_what_they_show(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(PUBLIC_OBJECTS[path], globs={}):
        runner.run(test)
    assert runner.tries
    assert not runner.failures


def test_importing_the_package_loads_no_dependency():
    code = "import sys, vicinal; assert not {'numpy', 'numba', 'polars'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
