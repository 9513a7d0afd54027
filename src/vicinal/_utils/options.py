"""Options in messages, spelled as the caller would type them."""

from collections.abc import Callable
from contextvars import ContextVar


def _format_keyword(name: str, value: object) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


# The command line sets this, to spell keyword arguments as its flags.
option_formatter: ContextVar[Callable[[str, object], str]] = ContextVar(
    "option_formatter", default=_format_keyword
)


def format_option(name: str, value: object = ...) -> str:
    """Format the keyword argument `name`, with an optional `value`, for a message.

    ``format_option("day_first", False)`` is ``day_first=False`` in Python and ``--month-first``
    on the command line.
    """
    return option_formatter.get()(name, value)
