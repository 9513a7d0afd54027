"""From a path, an open file or standard input, to an uncompressed local file of UTF-8."""

import codecs
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from xopen import xopen
lazy from bs4 import UnicodeDammit

from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning

type Source = str | os.PathLike[str] | IO[Any]

MAX_LINE_BYTES = 2**26
_CHUNK_BYTES = 2**17
# A compressed file may expand to this many bytes, plus `_MAX_EXPANSION` times its size.
_BASE_EXPANSION_BYTES = 2**28
_MAX_EXPANSION = 100


def get_source_name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if str(source) == "-" else str(source)
    return str(getattr(source, "name", "the table"))


def get_uncompressed_path(source: Source, stack: ExitStack) -> Path:
    """Return a regular file with the content of `source`. `stack` deletes temporary copies."""
    if not isinstance(source, str | os.PathLike):
        path = _copy_stream(source, stack)
    elif str(source) == "-":
        path = _copy_stream(sys.stdin.buffer, stack)
    elif not (path := Path(source).expanduser()).is_file():
        path = _copy_stream(stack.enter_context(path.open("rb")), stack)
    max_size = _BASE_EXPANSION_BYTES + _MAX_EXPANSION * path.stat().st_size
    # A file opened by descriptor has no name, so xopen goes by the content alone.
    file = os.fdopen(stack.enter_context(path.open("rb")).fileno(), "rb", closefd=False)
    try:
        if (stream := xopen(file, "rb", threads=0)) is not file:
            return _copy_stream(stream, stack, max_size)
        if read_prefix(path).startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(file) as archive:
                _check_expansion(sum(entry.file_size for entry in archive.infolist()), max_size)
                names = [n for n in archive.namelist() if not re.search("/$|^__MACOSX/", n)]
                if len(names) == 1:
                    return _copy_stream(archive.open(names[0]), stack, max_size)
    except RuntimeError as error:  # a password, or an unknown compression method
        raise ValueError(f"Cannot open the archive ({error}); extract it first.") from error
    except Exception as error:  # each of xopen's backends has its own error class
        if isinstance(error, ValueError | MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(f"The file is damaged or cut short ({error}).") from error
    return path.absolute()


def get_utf8_path(path: Path, encoding: str | None, stack: ExitStack) -> Path:
    """Return `path`, or a copy of it in UTF-8."""
    hint = f"If it is text, set {format_option('encoding')}."
    encoding = encoding or _detect_encoding(path)
    try:
        if codecs.lookup(encoding).name != "utf-8":
            with path.open(encoding=encoding, newline="") as file:
                path = _copy_stream(file, stack)
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding; try utf-8 or cp1252.") from None
    except UnicodeError as error:
        raise ValueError(f"The file is not {encoding} ({error}). {hint}") from error
    if re.search(rb"\A.{0,7}\0|[\x01-\x08]{2}", read_prefix(path), re.DOTALL):
        raise ValueError(f"This is not a table in CSV, Excel, Parquet, JSON or ARFF. {hint}")
    return path


def read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def iter_line_chunks(path: Path, start: int = 0, size: int = _CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the content from the offset `start`, in chunks that end at a line feed."""
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(size):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES and b"\r" not in rest:
                raise ValueError(f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
            yield chunk + rest


def sample_lines(path: Path, start: int, count: int) -> Iterator[str]:
    """Yield about `count` evenly spaced lines after the offset `start`."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for offset in range(start, size, 1 + (size - start) // count):
            file.seek(offset)
            file.readline(MAX_LINE_BYTES)
            yield file.readline(MAX_LINE_BYTES).decode(errors="replace").replace("\r", "")


def write_temporary_file(
    chunks: Iterable[bytes], stack: ExitStack, max_size: int | None = None
) -> Path:
    directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="vicinal-"))
    with (path := Path(directory, "table")).open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            _check_expansion(file.tell(), max_size)
    return path


def _detect_encoding(path: Path) -> str:
    """Detect the encoding from the first lines that are not ASCII, which may be the last."""
    sample = next((chunk for chunk in iter_line_chunks(path) if not chunk.isascii()), None)
    if sample is None:
        return "utf-8"
    sample += b"\0" * (len(sample) % 2)  # a line feed of UTF-16 has a second byte
    encoding = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding or ""
    if encoding.startswith("utf"):
        return encoding
    emit_warning(
        "The file is not UTF-8, and was read as Windows-1252. "
        f"Select another encoding with {format_option('encoding')}."
    )
    return "cp1252"


def _copy_stream(stream: IO[Any], stack: ExitStack, max_size: int | None = None) -> Path:
    chunks = iter(lambda: stream.read(_CHUNK_BYTES) or None, None)
    return write_temporary_file(
        (c.encode() if isinstance(c, str) else c for c in chunks), stack, max_size
    )


def _check_expansion(size: int, max_size: int | None) -> None:
    if max_size is not None and size > max_size:
        raise ValueError(f"It expands to over {_MAX_EXPANSION} times its size; extract it first.")
