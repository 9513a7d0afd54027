"""Model files: one zip of a JSON manifest, arrays as .npy and frames as Parquet. No pickle."""

import io
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vicinal._io.atomic import open_atomic
from vicinal._persistence.migrations import CURRENT_FORMAT, migrate_state
from vicinal._persistence.registry import find_kind, find_schema
from vicinal._persistence.state import State

MANIFEST_NAME = "vicinal.json"

# `save` does not compress the zip, so a file that expands far beyond its size is not one of ours.
_SIZE_ALLOWANCE = 2**26
_MAX_EXPANSION = 20
_MAX_VALUES_PER_BYTE = 100

type Part = np.ndarray | pl.DataFrame
type KeyPath = list[str | int]


class _UnsupportedFileError(Exception):
    """A file that is intact, but is not opened. The message completes "<path> ..."."""


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, without pickle.

    The file holds the training rows, except for ignored columns. If writing fails, an older file
    at `path` stays intact.

    Parameters
    ----------
    model : estimator
        Any fitted Vicinal estimator whose parameters include no function.
    path : str or path-like
        The file to write.

    Examples
    --------
    >>> import pathlib, tempfile, vicinal
    >>> model = vicinal.TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     vicinal.save(model, pathlib.Path(directory, "prices.vicinal"))
    """
    kind = find_kind(model)
    schema = find_schema(kind)
    assert schema is not None
    parts: dict[str, tuple[KeyPath, Part]] = {}
    state = _extract_parts(schema.serialize_model(model), [], parts)
    key_paths = {name: key_path for name, (key_path, _) in parts.items()}
    manifest = {"format": CURRENT_FORMAT, "kind": kind, "parts": key_paths, "state": state}
    manifest_text = json.dumps(manifest)
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed timestamp, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), manifest_text)
        for name, (_, part) in parts.items():
            buffer = io.BytesIO()
            if isinstance(part, np.ndarray):
                np.save(buffer, part, allow_pickle=False)
            else:
                part.write_parquet(buffer)
            archive.writestr(zipfile.ZipInfo(name), buffer.getbuffer())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this or an earlier release. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted model.

    Examples
    --------
    >>> import pathlib, tempfile, vicinal
    >>> model = vicinal.TableRegressor(1, metric="euclidean").fit({"area": [50, 90]}, [100, 200])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "prices.vicinal")
    ...     vicinal.save(model, path)
    ...     vicinal.load(path).predict({"area": [80]})
    array([200.])
    """
    with Path(path).expanduser().open("rb") as file:
        if not is_model_file(path):
            raise ValueError(f"{path} is not a Vicinal model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, os.fstat(file.fileno()).st_size)
        except _UnsupportedFileError as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError as error:
            raise MemoryError(f"Ran out of memory while loading {path}.") from error
        except ImportError:  # a fault of the installation, or of the memory left to map a library
            raise
        # Damage can surface as almost any error, in zipfile, NumPy, Polars or a schema.
        except (Exception, pl.exceptions.PanicException) as error:
            if _is_out_of_memory(error):
                raise MemoryError(f"Ran out of memory while loading {path}: {error}") from error
            raise ValueError(
                f"{path} is damaged or cut short ({type(error).__name__}: {str(error)[:100]}). "
                "Copy it again, or fit the model again."
            ) from error


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the file is a model file, or the beginning of one."""
    path = Path(path).expanduser()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(64)
    if not header.startswith(b"PK"):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST_NAME in archive.namelist()
    except zipfile.BadZipFile, NotImplementedError, ValueError, OSError:
        return MANIFEST_NAME.encode() in header


def _is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation that a library reports by another type."""
    symptoms = "allocat", "out of memory", "can't start new thread", "temporarily unavailable"
    return any(symptom in str(error).lower() for symptom in symptoms)


def _extract_parts(
    value: object, key_path: KeyPath, parts: dict[str, tuple[KeyPath, Part]]
) -> object:
    """Return `value` as JSON values, after moving its arrays and frames to `parts`."""
    if isinstance(value, np.ndarray | pl.DataFrame):
        suffix = "npy" if isinstance(value, np.ndarray) else "parquet"
        parts[f"{len(parts)}.{suffix}"] = key_path, value
        return None
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"JSON has only text keys, unlike {key_path} in the model's state.")
        return {key: _extract_parts(item, [*key_path, key], parts) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_extract_parts(item, [*key_path, j], parts) for j, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _read_model(archive: zipfile.ZipFile, file_size: int) -> object:
    unpacked_size = sum(entry.file_size for entry in archive.infolist())
    _check_expansion(unpacked_size, _MAX_EXPANSION * file_size)
    manifest = json.loads(_read_member(archive, MANIFEST_NAME))
    if manifest["format"] > CURRENT_FORMAT:
        raise _UnsupportedFileError(
            f"was written by a newer Vicinal (format {manifest['format']}; this one reads up to "
            f"format {CURRENT_FORMAT}). Upgrade Vicinal to open it."
        )
    kind, state = manifest["kind"], manifest["state"]
    if (schema := find_schema(kind)) is None:
        raise ValueError(f"unknown kind of model {kind!r}")
    for name, key_path in manifest["parts"].items():
        content = _read_member(archive, name)
        part = _read_array(content) if name.endswith(".npy") else _read_frame(content, file_size)
        _insert_part(state, key_path, part)
    return schema.deserialize_model(kind, migrate_state(kind, state, manifest["format"]))


def _check_expansion(size: int, max_size: int) -> None:
    if size > _SIZE_ALLOWANCE + max_size:
        raise _UnsupportedFileError(
            "would unpack to far more than its own size, so it was not opened."
        )


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # Reading only the declared size keeps a member that understates it from being inflated whole.
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _read_array(content: bytes) -> np.ndarray:
    # A damaged shape would otherwise be allocated, and reported as a lack of memory.
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError(f"an array of shape {shape} has only {len(content)} bytes")
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _read_frame(content: bytes, file_size: int) -> pl.DataFrame:
    frame = pl.scan_parquet(content)
    value_count = frame.select(pl.len()).collect().item() * len(frame.collect_schema())
    _check_expansion(value_count, _MAX_VALUES_PER_BYTE * file_size)
    # Polars aborts the process when an allocation fails, whereas NumPy raises MemoryError.
    np.empty(2 * value_count)
    return frame.collect()


def _insert_part(state: State, key_path: KeyPath, part: Part) -> None:
    container: Any = state
    for key in key_path[:-1]:
        container = container[key]
    container[key_path[-1]] = part
