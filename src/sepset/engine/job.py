"""A job for the engine: a plan, the numbers to run it on, and the limits to run it under."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from sepset.engine.offsets import Domain
from sepset.engine.weights import Weights
from sepset.planning.plan import Plan
from sepset.runtime.arrays import Ints

Progress: TypeAlias = Callable[[float], object]

WORK_LIMIT = 3600.0


class Settings(NamedTuple):
    """`order` is the caller's own, or the name of a greedy heuristic, or None for the default search."""

    order: Ints | str | None
    memory: int | None
    threads: int
    work_limit: float = WORK_LIMIT
    executor: Any = None
    progress: Progress | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """An executor and a callback belong to one process, so a copy has neither."""
        return Settings, (self.order, self.memory, self.threads, self.work_limit)

    def for_a_part(self, memory: int | None) -> "Settings":
        """The settings for one part of some work, whose owner spreads the parts and reports on them."""
        return self._replace(memory=memory, executor=None, progress=None)


class Job(NamedTuple):
    """A slice has been costed as part of a larger job, and may recompute tables to fit its budget."""

    plan: Plan
    weights: Weights
    domain: Domain
    settings: Settings
    is_slice: bool = False


class Demand(NamedTuple):
    """What a question asks of a run: a backward pass, some walks down the tree, and room for its answer."""

    backward: bool = False
    descents: int = 0
    answer_bytes: int = 0

    @property
    def retains(self) -> bool:
        """Whether tables are read again after the forward pass."""
        return self.backward or self.descents > 0

    @property
    def passes(self) -> int:
        """The work, in forward passes, if no table is recomputed."""
        return 3 if self.backward else 1


FORWARD, BOTH_WAYS, DESCENT = Demand(), Demand(backward=True), Demand(descents=1)


def within(progress: Progress | None, since: float, until: float) -> Progress | None:
    """The callback for a part of the work, which takes the whole from one share to another."""
    if progress is None:
        return None
    return lambda share: progress(until if share >= 1 else since + share * (until - since))


def for_turn(progress: Progress | None, done: int, count: int) -> Progress | None:
    """The callback for the next of some equal parts, when so many are done."""
    return within(progress, done / count, (done + 1) / count)
