"""Exceptions as one-line messages and exit codes."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from vicinal._cli.console import discard_stream
from vicinal._utils.formatting import escape_control_characters


@contextmanager
def report_errors() -> Iterator[None]:
    """Print any exception of the block without a traceback, and exit with code 1."""
    try:
        yield
    except typer.TyperException, typer.Exit, typer.Abort, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # Polars' PanicException is not an Exception
        if isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.ENOSPC):
            if sys.__stdout__ and sys.stdout is sys.__stdout__:
                discard_stream(sys.__stdout__)
            if error.errno == errno.EPIPE:  # the consumer, such as `head`, has finished
                return
        if os.environ.get("VICINAL_DEBUG"):
            raise
        lines = _describe_error(error).splitlines()
        print("Error:", *map(escape_control_characters, lines), file=sys.stderr)
        raise typer.Exit(1) from None


def _describe_error(error: BaseException) -> str:
    match error:
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}." if error.filename else f"{reason}."
        case ValueError() | OSError() | ImportError():
            return str(error)
        case MemoryError():
            return "Out of memory. Use a smaller table or model, or allow the process more memory."
        case _:
            return (
                f"This is a bug in Vicinal ({type(error).__name__}: {error}). "
                "Set VICINAL_DEBUG=1 to see the traceback."
            )
