"""Progress reporting for long loops."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

# The command line sets this to draw progress bars. It receives the items and a description.
progress_tracker: ContextVar[Callable[[Sequence[Any], str], Iterator[Any]] | None] = ContextVar(
    "progress_tracker", default=None
)


def track_progress[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate over `items`, through `progress_tracker` if one is set."""
    tracker = progress_tracker.get()
    return iter(items) if tracker is None else tracker(items, description)
