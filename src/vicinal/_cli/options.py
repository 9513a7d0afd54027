"""Options that several commands take, and their parsers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
lazy import csv
lazy import shlex

import typer

lazy from vicinal._io.options import ReadOptions
lazy from vicinal._preprocessing import ROLES, Role
lazy from vicinal._schema.column_matching import match_columns

STANDARD_STREAM = Path("-")
MAX_SELECTED_ROWS = 10_000

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file written by vicinal fit.")
]
TableArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="The table, or - for standard input.")
]
TaskOption = Annotated[
    Literal["classification", "regression"] | None,
    typer.Option(
        "--task", metavar="TASK", help="classification or regression.", show_default="inferred"
    ),
]
RoleOption = Annotated[
    list[str] | None,
    typer.Option(
        "--role",
        metavar="COL=ROLE",
        help="number, category, date, text, vector, id, ignore, time or group; "
        "or ordered levels, as in size=S,M,L; or lat,lon=place.",
    ),
]
RowOption = Annotated[
    list[str] | None,
    typer.Option(
        "--row", metavar="N", help="A row of DATA, counted from 0; or several: 3,7,10-19."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="COL=VALUE", help="A value for a new row, or for the --row."),
]
AllColumnsOption = Annotated[
    bool, typer.Option("--all", help="Show every column, not only the most important.")
]
SampleWeightOption = Annotated[
    str | None,
    typer.Option("--sample-weight", metavar="COL", help="A column of weights for the rows' votes."),
]


def make_option(panel: str, description: str, *flags: str, **settings: Any) -> Any:
    """Return a Typer option that `--help` lists under the heading `panel`."""
    return typer.Option(*flags, help=description, rich_help_panel=panel, **settings)


_READING = "Reading files"


@dataclass(frozen=True)
class ReadFlags:
    """The keyword arguments of `vicinal.read_table`, as options."""

    sep: Annotated[str | None, make_option(_READING, "The separator: ';', tab, space ...")] = None
    encoding: Annotated[str | None, make_option(_READING, "The text encoding: cp1252 ...")] = None
    sheet: Annotated[str | None, make_option(_READING, "A sheet name, or number from 1.")] = None
    header: Annotated[
        bool | None,
        make_option(_READING, "Whether a row names the columns.", "--header/--no-header"),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, make_option(_READING, "The decimal mark.")] = None
    day_first: Annotated[
        bool | None, make_option(_READING, "How to read 01/02/2024.", "--day-first/--month-first")
    ] = None
    missing_values: Annotated[
        list[str] | None,
        make_option(
            _READING,
            "The values that count as missing, as in NA,-999. With '', only empty cells do.",
            metavar="VALUES",
            show_default="NA, ?, NULL and the like",
        ),
    ] = None

    def to_options(self) -> ReadOptions:
        return ReadOptions(
            sep=self.sep,
            encoding=self.encoding,
            sheet=self.sheet,
            header=self.header,
            decimal=self.decimal,
            day_first=self.day_first,
            missing_values=self.parse_missing_values(),
        )

    def parse_missing_values(self) -> list[str] | None:
        if self.missing_values is None:
            return None
        return [value for text in self.missing_values for value in split_values(text)]


def split_values(text: str) -> list[str]:
    """Split `text` at commas. A value in double quotes may contain commas, as in CSV."""
    return [value.strip() for row in csv.reader(text.splitlines()) for value in row]


def resolve_columns(text: str, columns: Sequence[str]) -> list[str]:
    """Return the `columns` that `text` names: one, or several separated by commas."""
    return list(match_columns(columns, [text] if text in columns else split_values(text)).values())


def parse_pairs(settings: Iterable[str] | None, flag: str, example: str) -> list[tuple[str, str]]:
    """Split each NAME=VALUE of the repeated option `flag`."""
    pairs = []
    for setting in settings or ():
        name, separator, value = setting.partition("=")
        if not name or not separator:
            raise typer.BadParameter(f"write it as {example}, not {setting!r}.", param_hint=flag)
        pairs.append((name.strip(), value.strip()))
    return pairs


def parse_weights(settings: Iterable[str] | None, flag: str, example: str) -> dict[str, float]:
    """Split each NAME=WEIGHT at its last equals sign, since a class may be named "<=50K"."""
    weights = {}
    for setting in settings or ():
        name, _, number = setting.rpartition("=")
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not name or not 0 <= weight < math.inf:
            raise typer.BadParameter(f"write it as {example}, not {setting!r}.", param_hint=flag)
        weights[name.strip()] = weight
    return weights


def parse_roles(settings: Iterable[str] | None, columns: Sequence[str]) -> dict[str, Role]:
    """Convert the values of --role to the estimators' `roles` parameter."""
    roles: dict[str, Role] = {}
    for names, role in parse_pairs(settings, "--role", "zip=category"):
        levels = split_values(role)
        if len(levels) < 2 and role.lower() not in ROLES:
            raise typer.BadParameter(
                f"{role!r} is not one of {', '.join(ROLES)}, nor ordered levels such as S,M,L.",
                param_hint="--role",
            )
        for name in resolve_columns(names, columns):
            roles[name] = levels if len(levels) > 1 else role.lower()
    return roles


def parse_row_numbers(settings: Iterable[str] | None, flag: str = "--row") -> list[int]:
    """Expand values such as "3,7,10-19" to distinct row numbers, in the order given."""
    numbers: dict[int, None] = {}
    for part in (part for setting in settings or () for part in setting.split(",")):
        bounds = [bound.strip() for bound in part.split("-", 1)]
        if not all(map(str.isdecimal, bounds)) or int(bounds[0]) > int(bounds[-1]):
            raise typer.BadParameter(
                f"give a row number from 0, or a range such as 0-9, not {part!r}.", param_hint=flag
            )
        first, last = int(bounds[0]), int(bounds[-1])
        if len(numbers) + last - first >= MAX_SELECTED_ROWS:
            raise typer.BadParameter(f"give at most {MAX_SELECTED_ROWS:,} rows.", param_hint=flag)
        numbers |= dict.fromkeys(range(first, last + 1))
    return list(numbers)


# The keyword arguments whose flag is not the keyword with hyphens.
_RENAMED_FLAGS = {
    "n_neighbors": "--k",
    "n_jobs": "--jobs",
    "n": "--top",
    "random_state": "--seed",
    "roles": "--role",
    "column_weights": "--column-weight",
    "y": "--target",
    "neighbor_filter": "--exact-match, --before, --max-difference or --allowed-values",
    **{field: f"--{field}-column" for field in ("user", "item", "rating", "title")},
}


def format_flag(keyword: str, value: object = ...) -> str:
    """Spell a keyword argument of the library as a shell user would type it."""
    flag = _RENAMED_FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
    match keyword, value:
        case "day_first", False:
            return "--month-first"
        case "day_first", _ if value is ...:
            return "--day-first or --month-first"
        case "header", _ if value is ...:
            return "--header or --no-header"
        case "rating", None:
            return "--no-rating"
        case "text", str(name) | [name]:
            return format_flag("roles", {name: "category"})
        case "text", _:
            return "--role COL=category"
        case _, False:
            return f"--no-{flag.removeprefix('--')}"
        case _, Mapping() as pairs:
            arguments = (f"{_join_values(key)}={_join_values(item)}" for key, item in pairs.items())
            return " ".join(f"{flag} {shlex.quote(argument)}" for argument in arguments)
        case _ if value is ... or value is True:
            return flag
        case _:
            return f"{flag} {shlex.quote(_join_values(value))}"


def _join_values(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
