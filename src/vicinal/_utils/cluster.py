"""Run tasks on the current Dask cluster, after checking that its workers can run them."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from typing import Any

lazy import dask
lazy import distributed


def compute_tasks(*tasks: object) -> tuple[Any, ...]:
    """Return `dask.compute(*tasks)`. Inside a task, free the worker's thread while waiting."""
    if _is_inside_worker():
        with distributed.worker_client():
            return dask.compute(*tasks)
    return dask.compute(*tasks)


def check_worker_versions() -> None:
    """Raise ValueError if a worker of the current client has another version of Vicinal."""
    if "distributed" not in sys.modules or _is_inside_worker():
        return
    try:
        client = distributed.get_client()
    except ValueError:  # no cluster: tasks run in this process
        return

    # A nested function is sent by value, so it also runs where this module does not exist.
    def describe_version() -> str:
        if importlib.util.find_spec("vicinal") is None:
            return "no Vicinal"
        package = importlib.import_module("vicinal")
        return f"Vicinal {getattr(package, '__version__', '0.1.0')}"  # 0.1.0 has no attribute

    expected = describe_version()
    # A worker that dies meanwhile returns nothing, and Dask reassigns its tasks.
    for address, found in client.run(describe_version, on_error="ignore").items():
        if found != expected:
            raise ValueError(
                f"The Dask worker at {address} has {found}, but this process has {expected}. "
                "Install the same version on every machine, and restart the workers."
            )


def _is_inside_worker() -> bool:
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return distributed.get_worker() is not None
    return False
