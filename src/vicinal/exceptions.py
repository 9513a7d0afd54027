"""Warnings that Vicinal emits."""

from collections.abc import Hashable

__all__ = ["VicinalWarning"]


class VicinalWarning(UserWarning):
    """Warning about something that Vicinal inferred, excluded or could not match.

    Attributes
    ----------
    key : hashable or None
        Equal for warnings about one problem whose messages differ only in counts or locations.

    Examples
    --------
    >>> import warnings
    >>> from vicinal.exceptions import VicinalWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", VicinalWarning)
    """

    key: Hashable = None
