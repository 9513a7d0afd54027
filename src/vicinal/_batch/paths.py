"""The tables in a directory or glob, and an output path for each."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from vicinal._io.reader import TABLE_SUFFIXES
from vicinal._utils.formatting import format_count, format_names
from vicinal._utils.warnings import emit_warning

OUTPUT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")

# Hidden entries, metadata such as Spark's _SUCCESS and _temporary/, and Excel's lock files.
_IGNORED_PREFIXES = (".", "_", "~$")


def is_multi_file_source(source: Path) -> bool:
    """Return whether `source` is a directory or a glob pattern."""
    return source.is_dir() or (not source.exists() and glob.has_magic(str(source)))


def find_tables(source: Path, output_directory: Path) -> list[Path]:
    """Return the files in the directory or glob `source`, without those in `output_directory`."""
    if source.is_dir():
        paths = _list_visible_files(source)
    else:
        paths = [Path(name) for name in glob.glob(str(source), recursive=True)]  # noqa: PTH207
    paths = sorted(path for path in paths if path.is_file())
    # An output directory inside the source holds earlier predictions, which are not inputs.
    output_directory = output_directory.resolve()
    paths = [path for path in paths if output_directory not in path.resolve().parents] or paths
    if source.is_dir():
        if skipped := [path for path in paths if not _has_suffix(path, TABLE_SUFFIXES)]:
            emit_warning(
                f"Skipped {format_count(len(skipped), 'file')} without the suffix of a table: "
                f"{format_names(path.name for path in skipped)}. A glob selects any file."
            )
        paths = [path for path in paths if _has_suffix(path, TABLE_SUFFIXES)]
    if not paths:
        raise ValueError(f"Found no table at {source}.")
    return paths


def map_output_paths(sources: Sequence[Path], output_directory: Path) -> list[Path]:
    """Mirror `sources` under `output_directory`, adding ".csv" to formats that are read-only."""
    root = os.path.commonpath([os.path.abspath(source.parent) for source in sources])  # noqa: PTH100
    sources_by_output: dict[Path, Path] = {}
    for source in sources:
        path = output_directory / os.path.relpath(source, root)
        if not _has_suffix(path, OUTPUT_SUFFIXES):
            path = path.with_name(f"{path.name}.csv")
        if path in sources_by_output:
            raise ValueError(
                f"{sources_by_output[path]} and {source} would both be written to {path}. "
                "Rename one of them."
            )
        sources_by_output[path] = source
    return list(sources_by_output)


def _list_visible_files(root: Path) -> list[Path]:
    paths = []
    for directory, directory_names, file_names in root.walk():
        directory_names[:] = [n for n in directory_names if not n.startswith(_IGNORED_PREFIXES)]
        paths += [directory / n for n in file_names if not n.startswith(_IGNORED_PREFIXES)]
    return paths


def _has_suffix(path: Path, suffixes: Sequence[str]) -> bool:
    return path.name.lower().endswith(tuple(suffixes))
