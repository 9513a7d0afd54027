"""The form in which schemas hand a model to the archive."""

from typing import Any

# Nested dicts with text keys and lists, whose leaves are JSON values, arrays and Polars frames.
type State = dict[str, Any]
