"""The caller's options for reading a file."""

from collections.abc import Sequence
from dataclasses import dataclass

lazy from vicinal._schema.column_type import ParseOptions


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`. None leaves an option to be detected."""

    sep: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing_values: Sequence[str] | None = None

    @property
    def parse_options(self) -> ParseOptions:
        return ParseOptions(self.decimal, self.day_first, self.missing_values)
