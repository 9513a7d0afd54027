"""Atomic replacement of a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block succeeds."""
    given = Path(path).expanduser()
    target = given.resolve()
    temporary_path = target.with_name(f".vicinal-{secrets.token_hex(6)}.tmp")
    try:
        if given.exists() and not given.is_file():  # a device or a pipe must not be renamed over
            with given.open("wb") as file:
                yield file
            return
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if temporary_path.exists():
            temporary_path.unlink()
