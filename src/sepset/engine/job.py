"""A job for the engine: a plan, the numbers to run it on, and the limits to run it under."""

from typing import Any, NamedTuple

from sepset.engine.offsets import Domain
from sepset.engine.weights import Weights
from sepset.planning.contraction_tree import ContractionTree
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.progress import Progress

WORK_LIMIT = 3600.0


class Settings(NamedTuple):
    """A job's limits. `order` is an explicit order, a heuristic's name, or None for the default search."""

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
        """The settings for a subtask: its own `memory`, and no executor or progress callback."""
        return self._replace(memory=memory, executor=None, progress=None)


class Job(NamedTuple):
    """The input of one run. A job that `is_slice` was costed as part of a larger job."""

    plan: ContractionTree
    weights: Weights
    domain: Domain
    settings: Settings
    is_slice: bool = False

    def free_map_variables(self) -> Flags:
        """The variables that marginal MAP maximises, less those that are fixed."""
        return self.plan.hypergraph.map_variables & (self.domain.extents > 0)


def swapped(job: Job, values: Floats) -> Job:
    """The job with other table entries. They must keep every zero that its plan relies on."""
    return job._replace(weights=Weights(job.weights.tables._replace(values=values)))


class Demand(NamedTuple):
    """What a question asks of a run: max or sum, a backward pass, tracebacks, and room for its answer.

    With `drops_states`, each slice drops the states that the tables' zeros rule out.
    """

    maximize: bool = False
    backward: bool = False
    tracebacks: int = 0
    answer_bytes: int = 0
    drops_states: bool = True

    @property
    def retains(self) -> bool:
        """Whether tables are read again after the forward pass."""
        return self.backward or self.tracebacks > 0

    @property
    def passes(self) -> int:
        """The work, in forward passes, if no table is recomputed."""
        return 3 if self.backward else 1


BOTH_WAYS = Demand(backward=True)
