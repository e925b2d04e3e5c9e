"""The errors that sepset raises, and the wording that they share."""

from collections.abc import Collection
from itertools import islice
from typing import Any

_TIMES = (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


class SepsetError(Exception):
    """The base of every error that sepset raises on purpose."""


class ModelError(SepsetError, ValueError):
    """A model, or a question put to it, is malformed."""


class FormatError(SepsetError, ValueError):
    """A file cannot be read as a model or as evidence."""


class EvidenceError(SepsetError, ValueError):
    """Evidence does not fit the model."""


class ImpossibleEvidenceError(SepsetError):
    """The evidence has probability zero, so there is no posterior.

    `conflict` names the variables of a minimal set of findings that are impossible together.
    """

    def __init__(self, message: str, conflict: tuple[object, ...] = ()) -> None:
        super().__init__(message)
        self.conflict = conflict


class TooWideError(SepsetError):
    """The exact answer needs more memory than the budget allows, or more time than the work limit.

    From `decode`, `best` is the best assignment found, as a `Decoding` that is not exact. Otherwise, and if
    none was found, it is None.
    """

    best: Any = None


class WorkerError(SepsetError):
    """An executor could not be reached, or could not finish a task."""


class UnknownNameError(ModelError, KeyError):
    """A look-up names a variable or label that does not exist."""

    __str__ = Exception.__str__  # KeyError would put the whole message in quotes.


def format_seconds(seconds: float) -> str:
    """A rough time for people to read, however long.

    >>> format_seconds(0.0042), format_seconds(3600), format_seconds(1e12)
    ('4.2 ms', '60 min', '3.2e+04 years')
    """
    unit, length = next(((unit, length) for unit, length in _TIMES if seconds >= 2 * length), _TIMES[-1])
    return f"{float(f'{seconds / length:.2g}'):.4g} {unit}"


def listing(items: Collection[object], most: int = 12) -> str:
    """The first few items as they would be typed, for a message."""
    shown = ", ".join(repr(item) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
