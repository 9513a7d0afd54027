"""Warnings attributed to the caller's line."""

import os
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from vicinal.exceptions import VicinalWarning

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"
_collected: ContextVar[list[VicinalWarning] | None] = ContextVar("collected", default=None)


def emit_warning(message: str, *, key: Hashable = None) -> None:
    """Emit a `VicinalWarning` at the first stack frame outside the package.

    `key` identifies the problem where `message` varies from batch to batch, as with counts or
    line numbers: for example ``("unseen_levels", column_name)``.
    """
    warning = VicinalWarning(message)
    warning.key = key
    if (collected := _collected.get()) is not None:
        collected.append(warning)
    else:
        warnings.warn(warning, skip_file_prefixes=(_PACKAGE_PREFIX,))


@contextmanager
def collect_warnings() -> Iterator[list[VicinalWarning]]:
    """Divert this thread's `emit_warning` calls to the yielded list.

    Unlike `warnings.catch_warnings`, this changes no process-wide state, so it is thread-safe.
    """
    collected: list[VicinalWarning] = []
    with _collected.set(collected):
        yield collected
