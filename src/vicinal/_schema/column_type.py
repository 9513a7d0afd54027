"""The type of a column, the options of type inference, and a frame with its types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from vicinal._utils.formatting import format_names

type Kind = Literal["number", "date", "text", "boolean", "vector"]

# The unit of a model that did not record one: it takes a value in any unit.
UNKNOWN_UNIT = "unknown"
SAMPLE_SIZE = 200


@dataclass(frozen=True)
class ColumnType:
    """A column's kind and notation. A model stores it, to read new data as its training data."""

    kind: Kind
    decimal: str | None = None
    day_first: bool | None = None
    unit: str | None = None  # "kg", "$", "%", "seconds", or the layout of a time such as "h:mm"
    time_zone: str | None = None  # a name, an offset such as "+09:00", or "mixed"
    code_width: int | None = None  # of zero-padded codes such as "007"
    magnitude: float | None = None  # the 90th percentile of the absolute training values
    missing_values: Sequence[str] | None = None  # None stands for the defaults
    is_verbatim: bool = False  # declared text, which is not stripped

    def __post_init__(self) -> None:
        if self.missing_values is not None:  # JSON turns tuples into lists
            object.__setattr__(self, "missing_values", tuple(self.missing_values))


@dataclass(frozen=True)
class ParseOptions:
    """What the caller, and the reader of a file, know about text besides its values."""

    decimal: str | None = None
    day_first: bool | None = None
    missing_values: Sequence[str] | None = None
    separator: str = ""  # of a delimited file
    is_trimmed: bool = False  # the text is known to need no `normalize_text`
    read_bounds: bool = True  # whether ">80" may be read as 80
    line_numbers: pl.Series | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if (values := self.missing_values) is not None:
            markers = [values] if np.isscalar(values) else values
            object.__setattr__(self, "missing_values", tuple(str(m).strip() for m in markers))

    def format_examples(self, text: pl.Series, values: pl.Series, max_count: int = 3) -> str:
        """Format the first `values` for a message, with the location of the first in `text`."""
        first, *others = values.unique(maintain_order=True).head(max_count)
        row = text.index_of(first) or 0
        location = f"row {row}" if self.line_numbers is None else f"line {self.line_numbers[row]}"
        listed = f", {format_names(others)}" if others else ""
        return f"{format_names([first])} ({location}){listed}"


@dataclass(frozen=True, eq=False)
class TypedFrame:
    """A frame with the types inferred so far. A column in `types` is never inferred again."""

    frame: pl.DataFrame
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    options: ParseOptions = ParseOptions()

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, names: Sequence[str]) -> Self:
        frame = pl.DataFrame({name: self.frame.get_column(name) for name in names})
        return replace(
            self, frame=frame, types={n: self.types[n] for n in names if n in self.types}
        )

    def drop(self, *names: str) -> Self:
        dropped = set(names)
        return self.select([name for name in self.columns if name not in dropped])

    def take(self, positions: Sequence[int] | np.ndarray) -> Self:
        return replace(self, frame=self.frame[positions])


def sample_values(text: pl.Series) -> pl.Series:
    """Return about `SAMPLE_SIZE` evenly spaced non-null values."""
    step = max(1, len(text) // SAMPLE_SIZE)
    sample = (text[np.arange(0, len(text), step)] if step > 1 else text).drop_nulls()
    is_sparse = step > 1 and 2 * len(sample) < SAMPLE_SIZE  # dropping nulls first copies the column
    return sample_values(text.drop_nulls()) if is_sparse else sample
