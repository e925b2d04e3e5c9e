"""The options that say how to plan and run, checked once."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeAlias, TypedDict

import numpy as np

from sepset.engine.job import WORK_LIMIT, Settings
from sepset.model.variables import Name, Variables
from sepset.planning.greedy import HEURISTICS
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.memory import parse_bytes
from sepset.runtime.progress import Progress
from sepset.runtime.threads import thread_count
from sepset.runtime.workers import check_executor

Order: TypeAlias = Iterable[Name] | str | None
Memory: TypeAlias = float | str | None

METHODS = ("anneal", *HEURISTICS)


class Limits(TypedDict, total=False):
    """The keywords that say how to run, as `infer` describes them."""

    memory: Memory
    threads: int | None
    work_limit: float
    executor: Any
    progress: Progress | None


def check_settings(
    variables: Variables,
    order: Order,
    optional: Iterable[int] = (),
    /,
    *,
    memory: Memory = None,
    threads: int | None = None,
    work_limit: float = WORK_LIMIT,
    executor: Any = None,
    progress: Progress | None = None,
    **unknown: Any,
) -> Settings:
    """An order must name every variable but the `optional` ones."""
    if unknown:
        raise TypeError(
            f"there is no option {listing(unknown)}; the limits are {listing(Limits.__annotations__)}"
        )
    if not isinstance(work_limit, float | Real) or isinstance(work_limit, bool) or not work_limit > 0:
        raise ModelError(f"work_limit must be a positive number of seconds, not {work_limit!r}")
    if not (progress is None or callable(progress)):
        raise ModelError(f"progress must be a function of the share that is done, not {progress!r}")
    if executor is not None:
        check_executor(executor)
        threads = 1 if threads is None else threads  # The executor is there to keep the cores busy.
    checked = check_order(variables, order, optional)
    return Settings(
        checked, parse_bytes(memory), thread_count(threads), float(work_limit), executor, progress
    )


def check_seconds(seconds: float) -> float:
    """The time that a search or a sampler is given."""
    if not isinstance(seconds, float | Real) or isinstance(seconds, bool) or not 0 < seconds < math.inf:
        raise ModelError(f"seconds must be a positive, finite number, not {seconds!r}")
    return float(seconds)


def pickled_limits(settings: Settings) -> dict[str, Any]:
    """The limits that a pickle keeps. An executor and a progress callback belong to one process."""
    return {"memory": settings.memory, "threads": settings.threads, "work_limit": settings.work_limit}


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
