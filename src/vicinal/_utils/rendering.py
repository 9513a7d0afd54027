"""Paragraphs and tables that render alike in a terminal, a notebook and an HTML page."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

lazy import jinja2
lazy from markupsafe import Markup
lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console, ConsoleOptions, RenderableType
lazy from rich.table import Table
lazy from rich.text import Text

from vicinal._utils.formatting import escape_control_characters

type Block = str | TextTable

_NUMERIC_CELL = re.compile(r"[-+−·–]$|[-+−<(]*\d")
_MAX_COLUMN_WIDTH = 32  # longer cells wrap
_MAX_CELL_LENGTH = 200  # longer cells are truncated
_MIN_DENSE_COLUMNS = 11
_REPR_WIDTH = 120


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells whose first column labels the rows.

    `highlighted` holds the (row index, column index) of each cell to emphasize. A table that is
    too wide for a terminal is split, and each part repeats the first `repeated_column_count`.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    highlighted: frozenset[tuple[int, int]] = frozenset()
    repeated_column_count: int = 1
    totals_start: int | None = None  # the index of the row above which HTML draws a rule

    @property
    def is_dense(self) -> bool:
        """Whether the table has so many columns that its padding is reduced."""
        return len(self.header) >= _MIN_DENSE_COLUMNS

    @cached_property
    def escaped_rows(self) -> list[list[str]]:
        """The header and then the rows, escaped and truncated."""
        return [
            [escape_control_characters(cell, _MAX_CELL_LENGTH) for cell in row]
            for row in [self.header, *self.rows]
        ]

    @cached_property
    def is_left_aligned(self) -> list[bool]:
        """For each column, whether it holds mostly text and not numbers."""
        columns = ([row[index] for row in self.rows] for index in range(1, len(self.header)))
        return [True, *map(_is_text_column, columns)]

    def is_wrapped(self, cell: str) -> bool:
        """Return whether `cell` is too long for one line."""
        return len(cell) > _MAX_COLUMN_WIDTH

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        yield Text(escape_control_characters(self.title), style="bold")
        for section_index, column_indices in enumerate(self._split_columns(options.max_width)):
            if section_index:
                yield Text()
            yield self._build_rich_table(column_indices)
        if self.caption:
            yield Text(escape_control_characters(self.caption), style="dim")

    def _split_columns(self, max_width: int) -> Iterator[list[int]]:
        """Yield runs of column indices that fit `max_width`, each after the repeated columns."""
        padding = 1 if self.is_dense else 3
        widths = [
            _measure_width([*cells, *heading.split()]) + padding  # a heading wraps between words
            for heading, *cells in zip(*self.escaped_rows, strict=True)
        ]
        repeated = range(self.repeated_column_count)
        run = [*repeated]
        for index in range(len(repeated), len(widths)):
            width = sum(widths[i] for i in [*run, index]) - padding
            if len(run) > len(repeated) and width > max_width:
                yield run
                run = [*repeated]
            run.append(index)
        yield run

    def _build_rich_table(self, column_indices: list[int]) -> Table:
        header, *rows = self.escaped_rows
        padding = 0 if self.is_dense else (0, 1)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=padding)
        for index in column_indices:
            table.add_column(
                Text(header[index]),
                justify="left" if self.is_left_aligned[index] else "right",
                min_width=_measure_width([row[index] for row in rows]),
                overflow="fold",
            )
        for row_index, row in enumerate(rows):
            table.add_row(
                *(
                    Text(row[index], "bold cyan" if (row_index, index) in self.highlighted else "")
                    for index in column_indices
                )
            )
        return table


def _is_text_column(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    text_count = sum(not _NUMERIC_CELL.match(cell) for cell in filled)
    return 2 * text_count > len(filled) or any(len(cell) > _MAX_COLUMN_WIDTH for cell in filled)


def _measure_width(cells: list[str]) -> int:
    return min(max(map(cell_len, cells), default=0), _MAX_COLUMN_WIDTH)


def _escape_expression(value: object) -> object:
    is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
    return escape_control_characters(value) if is_plain_text else value


@cache
def _create_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("vicinal", "."),
        autoescape=True,
        finalize=_escape_expression,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_template(path: str, **context: object) -> str:
    """Render the Jinja template at `path`, relative to the package, escaping every string."""
    return _create_environment().get_template(path).render(context)


class RichReprMixin:
    """Terminal, notebook and `repr` output for a class that implements `_build_blocks`."""

    def _build_blocks(self) -> Sequence[Block]:
        raise NotImplementedError

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        for index, block in enumerate(self._build_blocks()):
            if index:
                yield Text()
            yield block if isinstance(block, TextTable) else Text(escape_control_characters(block))

    def _repr_html_(self) -> str:
        return render_template("_utils/templates/notebook.html", blocks=self._build_blocks())

    def __repr__(self) -> str:
        output = io.StringIO()
        Console(file=output, width=_REPR_WIDTH, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


@dataclass(frozen=True, repr=False)
class Document(RichReprMixin):
    """A sequence of paragraphs and tables that prints and displays itself."""

    blocks: Sequence[Block]

    def _build_blocks(self) -> Sequence[Block]:
        return self.blocks
