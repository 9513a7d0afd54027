"""The protocol of the format readers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

# The number of cells in a batch, which bounds the memory of `vicinal predict`.
BATCH_CELL_COUNT = 2**20
# The last column of a batch from a text file or a sheet. No header yields a name with a line feed.
LINE = "\nline"


class TableReader(Protocol):
    """Yields the rows of a file with the dtypes that its format declares."""

    columns: list[str]
    untyped_columns: Sequence[str] = ()  # the String columns whose type is left to inference
    hour_columns: Sequence[str] = ()  # the times and durations that are read as hours
    is_loosely_typed: bool = False  # numbers and dates are often stored as text in this format
    separator: str = ""  # of a delimited file
    is_trimmed: bool = False  # the text is known to be ASCII without surrounding whitespace
    batch_count: int = 1  # an estimate, for progress bars

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield frames of `columns`, followed by `LINE` if the file has lines."""

    def read_plain_numbers(self, text_columns: Collection[str]) -> pl.DataFrame | None:
        """Read a large, clean file whole with its plain numbers parsed, or else return None."""
        return None


@dataclass
class FrameReader(TableReader):
    """A table of a format that is loaded whole."""

    frame: pl.DataFrame
    untyped_columns: Sequence[str] = ()
    hour_columns: Sequence[str] = ()
    is_loosely_typed: bool = False

    def __post_init__(self) -> None:
        self.columns = [name for name in self.frame.columns if name != LINE]

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        yield self.frame
