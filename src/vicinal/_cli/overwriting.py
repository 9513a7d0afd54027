"""The overwrite rule: a command replaces only its own unchanged output from the same inputs.

A CSV file has nowhere to store its provenance, so each output's command, input paths and digest
are recorded in the user's state directory. Without a record, replacing a file needs `--force`.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy import hashlib
lazy import json

lazy import platformdirs

from vicinal._cli.options import STANDARD_STREAM
lazy from vicinal._batch.paths import OUTPUT_SUFFIXES

_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_REMEDY = "Give another --out, or --force to overwrite it."


@dataclass(frozen=True)
class Output:
    """A file that `command` writes from the files `sources`."""

    path: Path
    command: str
    sources: Sequence[Path]

    def check_writable(self) -> None:
        if self.path.is_dir():
            raise ValueError(f"{self.path} is a directory; name a file to write.")
        if self.path.exists() and not self.path.is_file():  # a device or a pipe
            return
        directory = self.path.resolve().parent
        if not directory.is_dir():
            raise ValueError(f"Cannot write {self.path}: there is no directory {self.path.parent}.")
        if not all(os.access(path, os.W_OK) for path in (directory, self.path) if path.exists()):
            raise ValueError(f"Cannot write {self.path}: it or its directory is read-only.")

    def check_replaceable(self, other_inputs: Iterable[Path] = ()) -> None:
        """Raise ValueError if writing would destroy anything but this command's earlier output."""
        if not self.path.is_file():
            return
        inputs = (*self.sources, *other_inputs)
        if any(path.exists() and path.samefile(self.path) for path in inputs):
            raise ValueError(f"{self.path} is an input. {_REMEDY}")
        if self.path.stat().st_size and (conflict := self._find_conflict()):
            raise ValueError(f"{self.path} exists, and {conflict}. {_REMEDY}")

    def record_provenance(self) -> None:
        """Record the file as it is now. Call this once it is written."""
        if not self.path.is_file():
            return
        # With no writable state directory, the only effect is that the next run needs --force.
        with suppress(OSError):
            record = {
                "command": self.command,
                "sources": self._resolve_sources(),
                "sha256": self._compute_digest(),
            }
            record_path = self._get_record_path()
            record_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            record_path.write_text(json.dumps(record), "utf-8")

    def _find_conflict(self) -> str | None:
        try:
            record = json.loads(self._get_record_path().read_bytes())
        except OSError, ValueError:
            record = {}
        if record.get("command") != self.command:
            return f"is not an earlier output of vicinal {self.command}"
        if record["sha256"] != self._compute_digest():
            return f"has changed since vicinal {self.command} wrote it"
        if record["sources"] is None:
            return "was written from a pipe, which may have held other rows"
        if record["sources"] != self._resolve_sources():
            return f"was written from {' and '.join(record['sources'])}"
        return None

    def _resolve_sources(self) -> list[str] | None:
        """Return the absolute source paths, or None if one is a pipe, which has no identity."""
        if any(path == STANDARD_STREAM or not path.is_file() for path in self.sources):
            return None
        return [str(path.resolve()) for path in self.sources]

    def _compute_digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _get_record_path(self) -> Path:
        name = hashlib.sha256(bytes(self.path.resolve())).hexdigest()
        return platformdirs.user_state_path("vicinal", appauthor=False) / "outputs" / name


def get_table_name(path: Path, default: str) -> str:
    """Return the stem for default output names: "sales" for sales.csv.gz; `default` for a pipe."""
    if path == STANDARD_STREAM or not path.is_file():
        return default
    return Path(path.stem).stem if path.suffix.lower() in _COMPRESSION_SUFFIXES else path.stem


def is_html_path(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def check_page_or_table_format(path: Path) -> None:
    """Raise ValueError unless `path` names an HTML page or a table format that can be written."""
    if not (is_html_path(path) or path.name.lower().endswith(OUTPUT_SUFFIXES)):
        raise ValueError(f"Cannot write {path}: name an .html, .csv, .tsv or .parquet file.")
