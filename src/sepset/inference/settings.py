"""The options that say how to plan and run, checked once."""

from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.model.variables import Name, Variables
from sepset.planning.greedy import HEURISTICS
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.memory import parse_bytes
from sepset.runtime.threads import thread_count

Order: TypeAlias = Iterable[Name] | str | None
Memory: TypeAlias = float | str | None

METHODS = ("anneal", *HEURISTICS)


class Settings(NamedTuple):
    """`order` is the caller's own, or the name of a greedy heuristic, or None for the default search."""

    order: Ints | str | None
    memory: int | None
    threads: int


def check_settings(
    variables: Variables, order: Order, memory: Memory, threads: int | None, optional: Iterable[int] = ()
) -> Settings:
    """An order must name every variable but the `optional` ones."""
    return Settings(check_order(variables, order, optional), parse_bytes(memory), thread_count(threads))


def check_order(variables: Variables, order: Order, optional: Iterable[int] = ()) -> Ints | str | None:
    """The positions in an order, or a method's name as `Settings` has it."""
    if order is None:
        return None
    if isinstance(order, str):
        if order not in METHODS:
            raise ModelError(f"order must be a list of variables or one of {listing(METHODS)}, not {order!r}")
        return order if order in HEURISTICS else None
    positions = np.array(variables.positions(order, "the order"), np.int64)
    missing = np.ones(len(variables), np.bool_)
    missing[positions] = missing[list(optional)] = False
    if missing.any():
        raise ModelError(f"the order leaves out {listing(variables.named(np.flatnonzero(missing).tolist()))}")
    return positions


def check_count(given: int, name: str) -> int:
    """How many of something were asked for."""
    if not isinstance(given, Integral) or isinstance(given, bool) or given < 0:
        raise ModelError(f"{name} must be a whole number of at least 0, not {given!r}")
    return int(given)
