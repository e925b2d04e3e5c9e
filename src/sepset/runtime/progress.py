"""Callbacks that are told the share of some work that is done."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], object]


def within(progress: Progress | None, since: float, until: float) -> Progress | None:
    """A callback for a subtask, which maps its progress from 0 to 1 onto `since` to `until`."""
    if progress is None:
        return None
    return lambda share: progress(until if share >= 1 else since + share * (until - since))
