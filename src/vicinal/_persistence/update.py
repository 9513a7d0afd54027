"""Changing a saved model in place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from vicinal._persistence.archive import load, save


@contextmanager
def update_model_file(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Load a model under a lock, and save it when the block ends without an error.

    Updates of one file from several threads or processes run one after the other, so none is
    lost. The file is replaced atomically, so `load` needs no lock.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Yields
    ------
    estimator
        The model, to be changed with `add_rows` and `remove_rows`.

    Examples
    --------
    >>> import pathlib, tempfile, vicinal
    >>> model = vicinal.TableRegressor(1, metric="euclidean").fit({"area": [50, 60]}, [100, 120])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "prices.vicinal")
    ...     vicinal.save(model, path)
    ...     with vicinal.update_model_file(path) as model:
    ...         _ = model.add_rows({"area": [90]}, [200])
    ...     len(vicinal.load(path).rows_)
    3
    """
    target = Path(path).expanduser().resolve(strict=True)  # every link to it shares one lock
    lock_path = target.with_name(f".{target.name}.lock")
    with FileLock(lock_path):
        try:
            model = load(path)
            yield model
            save(model, path)
        finally:
            # Safe while held: a waiter that gets the lock of an unlinked file starts over. Windows
            # refuses, and there FileLock removes the file itself.
            with suppress(PermissionError):
                lock_path.unlink()
