"""Self-contained HTML pages about a model, an explanation or an audit."""

from vicinal._report.writer import report

__all__ = ["report"]
