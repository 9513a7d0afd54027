"""Results on standard output; warnings and progress on standard error."""

import io
import os
import sys
import threading
import warnings
from collections.abc import Buffer, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TextIO

lazy from numba.core import event
lazy from rich.console import Console, RenderableType
lazy from rich.progress import Progress, TextColumn
lazy from rich.text import Text

from vicinal._utils.formatting import escape_control_characters, format_count
from vicinal._utils.progress import progress_tracker
from vicinal.exceptions import VicinalWarning

PIPED_OUTPUT_WIDTH = 120
_COMPILATION_NOTICE = "Compiling for this machine. This happens once; later runs start faster."


class Terminal:
    """The output streams of one command.

    Attributes
    ----------
    notices : list of str
        The distinct warning messages so far, whether printed or not.
    """

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.notices: list[str] = []
        self._seen_messages: set[str] = set()
        self._seen_keys: set[Hashable] = set()
        self._suppressed_count = 0
        self._progress: Progress | None = None

    @contextmanager
    def capture_events(self) -> Iterator[None]:
        """Display the library's warnings, progress and first compilation during the block."""
        shows_progress = not self.quiet and sys.stderr.isatty()
        with (
            progress_tracker.set(self._track_progress if shows_progress else None),
            warnings.catch_warnings(action="always", category=VicinalWarning),
            _call_on_first_compilation(lambda: self.print_status(_COMPILATION_NOTICE)),
        ):
            warnings.showwarning = lambda message, *_, **__: self._handle_warning(message)
            try:
                yield
            finally:
                self.flush_status()

    def print_status(self, message: str) -> None:
        """Print one line on standard error, unless `quiet` is set."""
        if not self.quiet:
            self._stderr.print(Text(escape_control_characters(message)), soft_wrap=True)

    def print_blocks(self, blocks: Sequence[RenderableType]) -> None:
        """Print `blocks` on standard output, separated by empty lines."""
        console = Console(
            highlight=False, width=None if sys.stdout.isatty() else PIPED_OUTPUT_WIDTH
        )
        with console.capture() as capture:
            for index, block in enumerate(blocks):
                if index:
                    console.line()
                if isinstance(block, str):
                    text = Text(escape_control_characters(block))
                    console.print(text, soft_wrap=not console.is_terminal)
                else:
                    console.print(block)
        print("\n".join(line.rstrip(" ") for line in capture.get().split("\n")), end="")

    def flush_status(self) -> None:
        """Remove the progress bars, and report how many repeated warnings were suppressed."""
        if self._progress is not None:
            self._progress.stop()
            self._progress = None
        if count := self._suppressed_count:
            self._suppressed_count = 0
            self.print_status(
                f"Note: {format_count(count, 'more note')} like the above, for other rows."
            )

    @cached_property
    def _stderr(self) -> Console:
        console = Console(stderr=True, highlight=False)
        console.on_broken_pipe = lambda: discard_stream(sys.stderr)  # type: ignore[method-assign]
        return console

    def _handle_warning(self, warning: Warning | str) -> None:
        message = str(warning)
        if message in self._seen_messages:
            return
        self._seen_messages.add(message)
        self.notices.append(message)
        key = warning.key if isinstance(warning, VicinalWarning) else None
        if key is not None and key in self._seen_keys:
            self._suppressed_count += 1
        else:
            self._seen_keys.add(key)
            self.print_status(f"Note: {message}")

    def _track_progress[T](self, items: Sequence[T], description: str) -> Iterator[T]:
        if len(items) < 2:
            yield from items
            return
        if self._progress is None:
            label = TextColumn("{task.description}", markup=False)
            columns = (label, *Progress.get_default_columns()[1:])
            self._progress = Progress(
                *columns, console=self._stderr, transient=True, redirect_stdout=False
            )
            self._progress.start()
        progress = self._progress
        task = progress.add_task(escape_control_characters(description), total=len(items))
        try:
            for item in items:
                yield item
                progress.advance(task)
        finally:
            progress.remove_task(task)


class _EscapingWriter(io.BytesIO):
    """Forwards UTF-8 text to standard output, with its control characters escaped."""

    def write(self, data: Buffer) -> int:
        lines = bytes(data).decode().split("\n")
        return sys.stdout.write("\n".join(map(escape_control_characters, lines)))


def get_binary_stdout() -> IO[bytes]:
    """Return the stream for table data: verbatim for a pipe or file, escaped for a terminal."""
    return _EscapingWriter() if sys.stdout.isatty() else sys.stdout.buffer


def discard_stream(stream: TextIO) -> None:
    """Redirect a broken `stream` to the null device, so that flushing it at exit does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _call_on_first_compilation(callback: Callable[[], None]) -> Iterator[None]:
    is_first = threading.Lock()

    class CompilationListener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if is_first.acquire(blocking=False):
                callback()

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield
