"""What every command shares: the common options, loading models, and printing results."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
lazy import json

lazy from rich.console import RenderableType

from vicinal._cli.console import Terminal
from vicinal._cli.errors import report_errors
from vicinal._cli.options import format_flag, make_option
from vicinal._cli.overwriting import Output
from vicinal._utils.formatting import to_json_value
from vicinal._utils.options import option_formatter
lazy from vicinal._persistence.archive import load
lazy from vicinal._tabular.base import TableModel

_PANEL = "Every command"


@dataclass(frozen=True)
class CommandContext:
    """One run of a command. The fields are the options that all commands take."""

    as_json: Annotated[bool, make_option(_PANEL, "Print one JSON object.", "--json")] = False
    quiet: Annotated[bool, make_option(_PANEL, "No notes or progress.", "--quiet", "-q")] = False
    jobs: Annotated[
        int | None, make_option(_PANEL, "Threads.", min=1, metavar="N", show_default="all cores")
    ] = None
    force: Annotated[bool, make_option(_PANEL, "Overwrite any output file.", "--force")] = False

    @cached_property
    def terminal(self) -> Terminal:
        return Terminal(self.quiet)

    def load_model[Model](self, path: Path, expected: type[Model], description: str) -> Model:
        """Load a model of the class `expected`, which `description` names for the user."""
        model = load(path)
        if not isinstance(model, expected):
            raise ValueError(f"{path} holds a {type(model).__name__}, not {description}.")
        return model

    def load_table_model(self, path: Path) -> TableModel:
        model = self.load_model(path, TableModel, "a TableClassifier or TableRegressor")
        return model.set_params(n_jobs=self.jobs)

    def reserve_output(
        self, command: str, path: Path, sources: Sequence[Path], other_inputs: Iterable[Path] = ()
    ) -> Output:
        """Check, before any long computation, that `command` can and may write `path`."""
        output = Output(path.expanduser(), command, [source.expanduser() for source in sources])
        output.check_writable()
        if not self.force:
            output.check_replaceable(other_inputs)
        return output

    def print_result(self, *blocks: RenderableType, result: object, **fields: object) -> None:
        """Print `blocks` or, with --json, one object of `result`, `fields` and the notices."""
        self.terminal.flush_status()
        if self.as_json:
            document = {"result": result, **fields, "notices": self.terminal.notices}
            print(json.dumps(to_json_value(document), allow_nan=False))
        else:
            self.terminal.print_blocks(blocks)
        sys.stdout.flush()


def wrap_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt ``function(context, ...)`` to Typer, with handling of warnings and errors.

    A parameter annotated with a dataclass is a group of options, one for each field.
    """
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @functools.wraps(function)
    def wrapper(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{field: options.pop(field) for field in _get_fields(group)})
        terminal = options["context"].terminal
        with option_formatter.set(format_flag), report_errors(), terminal.capture_events():
            function(**options)

    flattened = [parameter for name, parameter in parameters.items() if name not in groups]
    for group in reversed(groups.values()):
        flattened += _get_fields(group).values()
    flattened = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flattened]
    wrapper.__signature__ = inspect.Signature(flattened)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flattened}
    return wrapper


@functools.cache
def _get_fields(group: type) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(group).parameters)
