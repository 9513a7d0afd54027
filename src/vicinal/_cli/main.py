"""The Typer application and the process entry point."""

import gc
import io
import signal
import sys
from collections.abc import Callable, Collection
from typing import Annotated

import typer

import vicinal
from vicinal._cli.commands.audit import run_audit
from vicinal._cli.commands.compile import run_compile
from vicinal._cli.commands.evaluate import run_evaluate
from vicinal._cli.commands.explain import run_explain
from vicinal._cli.commands.fit import run_fit
from vicinal._cli.commands.impute import run_impute
from vicinal._cli.commands.predict import run_predict
from vicinal._cli.commands.recommend import run_recommend
from vicinal._cli.commands.similar import run_similar
from vicinal._cli.commands.update import run_update
from vicinal._cli.context import wrap_command

COMMANDS: dict[str, Callable[..., None]] = {
    "fit": run_fit,
    "predict": run_predict,
    "explain": run_explain,
    "evaluate": run_evaluate,
    "update": run_update,
    "similar": run_similar,
    "impute": run_impute,
    "audit": run_audit,
    "recommend": run_recommend,
    "compile": run_compile,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"vicinal {vicinal.__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Predict from the nearest training rows, and show those rows."""


def create_app(arguments: Collection[str]) -> typer.Typer:
    """Build the application. To start faster, only a command named in `arguments` gets options."""
    application = typer.Typer(
        name="vicinal",
        callback=_handle_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in COMMANDS.items():
        callback = wrap_command(function) if name in arguments else lambda: None
        application.command(name, help=function.__doc__)(callback)
    return application


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwind on SIGTERM as on Ctrl-C, so that temporary files are deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports create a million long-lived objects, which frequent collections would rescan.
    gc.set_threshold(200_000)
    try:
        # `predict` expands globs itself, in the same way on every platform.
        create_app(sys.argv)(prog_name="vicinal", windows_expand_args=False)
    finally:
        gc.freeze()
