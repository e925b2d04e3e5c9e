"""A search for a model's best assignments, which can be paused and asked what it has proven."""

import math
from collections.abc import Iterator, Sequence

from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Ints
from sepset.search.branching import BranchAndBound
from sepset.search.cost_network import LINK, TOP
from sepset.search.costs import Costs, costs_of
from sepset.search.incumbents import Incumbents, Solution
from sepset.search.local_search import LocalSearch
from sepset.search.workspace import (
    PER_STEP,
    PER_WRITTEN_ENTRY,
    PER_WRITTEN_LINK,
    ExactSolver,
    SearchSpace,
    Steps,
)

# Log scores this close are tied. Costs are counted afresh if they could be rounded by more than that.
_TIE = 1e-9


def bytes_to_search(tables: Tables, cardinalities: Ints) -> int:
    """The least memory that a search needs, in bytes."""
    messages, states = int(cardinalities[tables.scopes].sum()), int(cardinalities.sum())
    rows = int(tables.sizes.max(initial=0))
    return 8 * (len(tables.values) + messages + 3 * rows + 8 * states) + (LINK.itemsize + 72) * len(
        tables.scopes
    )


def seconds_to_start(tables: Tables) -> float:
    """The effort of turning tables into costs."""
    return 20 * PER_STEP + PER_WRITTEN_ENTRY * len(tables.values) + PER_WRITTEN_LINK * len(tables.scopes)


class Search:
    """A resumable search. Each iteration over it does a fraction of a second of work.

    `ranked` has the best `count` assignments so far. The search takes no more than `memory` bytes beyond
    `bytes_to_search`, and stops short of a proof if it would have to. It starts from any `hints`, and
    branches for an effort of `head_start` before local search gets an equal share.
    """

    _tree: BranchAndBound | None = None
    _costs: Costs

    def __init__(
        self,
        tables: Tables,
        cardinalities: Ints,
        allowed: Flags,
        count: int,
        memory: int,
        solver: ExactSolver,
        hints: Sequence[Ints],
        head_start: float,
    ) -> None:
        self._model, self._count, self._memory = (tables, cardinalities, allowed), count, memory
        largest = max(tables.sizes.max(initial=0), cardinalities.max(initial=0))
        self._space = SearchSpace(len(allowed), int(largest), memory, solver)
        self._found, self._earlier_bound = Incumbents(count, TOP, 0), math.inf
        self._hints, self._head_start, self.is_proven = hints, head_start, False
        self._steps = self._run()

    def __iter__(self) -> Iterator[None]:
        return self._steps

    def close(self) -> None:
        """End the search, so that its memory is freed with the last reference to it."""
        self._steps.close()

    @property
    def spent(self) -> float:
        """The effort so far, in rough seconds."""
        return self._space.spent

    @property
    def ranked(self) -> list[Ints]:
        """The assignments found, best first."""
        return [solution.states for solution in self._found.solutions]

    @property
    def has_assignment(self) -> bool:
        return bool(self._found.solutions)

    @property
    def has_tried(self) -> bool:
        """Whether the search has tried at least one assignment, even a forbidden one."""
        return self.has_assignment or (self._tree is not None and self._tree.has_assigned)

    @property
    def is_short_of_memory(self) -> bool:
        return self._tree is not None and self._tree.is_short_of_memory

    @property
    def loss(self) -> float:
        """How far the best assignment is below the sum of the tables' largest logs."""
        return self._found.solutions[0].cost * self._costs.unit

    @property
    def upper_bound(self) -> float:
        """No assignment has a higher log score."""
        if self._tree is None:
            return self._earlier_bound
        lowest = min([self._tree.bound, *(solution.cost for solution in self._found.solutions[:1])])
        highest, loss = self._costs.highest, lowest * self._costs.unit
        # The margin covers the rounding of logs, and of their sums.
        margin = _TIE + 2.0**-50 * (self._costs.magnitude + loss)
        return min(self._earlier_bound, highest - loss + margin)

    def _run(self) -> Steps[None]:
        """Start again whenever the assignments found allow a much finer unit, as after a huge penalty."""
        factors, ceiling = len(self._model[0].sizes), math.inf
        while True:
            self._earlier_bound, self._tree = self.upper_bound, None
            tree = yield from self._start(ceiling)
            yield
            for _ in self._interleave(tree):
                yield
                if self._finer_ceiling(factors):
                    break
            if not (ceiling := self._finer_ceiling(factors)):
                self.is_proven = tree.is_proven
                return
            del tree

    def _start(self, ceiling: float) -> Steps[BranchAndBound]:
        costs, space = costs_of(*self._model, ceiling), self._space
        space.spent, space.memory = space.spent + seconds_to_start(self._model[0]), self._memory
        found = Incumbents(self._count, TOP, int(_TIE / costs.unit))
        for states in self.ranked or self._hints:
            cost, _ = yield from space.evaluate(costs.network, states)
            found.offer([Solution(costs.constant + cost, states)])
        self._costs, self._found = costs, found
        self._tree = BranchAndBound(costs.network, costs.constant, found, space)
        return self._tree

    def _finer_ceiling(self, factors: int) -> float:
        unit, solutions = self._costs.unit, self._found.solutions
        if len(solutions) < self._count and not (solutions and self._tree and self._tree.is_proven):
            return 0.0
        ceiling = (solutions[-1].cost + factors + 1) * unit
        return ceiling if factors * unit > _TIE and 16 * max(1.0, ceiling) < TOP * unit else 0.0

    def _interleave(self, tree: BranchAndBound) -> Steps[None]:
        yield from tree.tighten_root()
        if tree.is_proven:
            return
        space, lead = self._space, -self._head_start
        branching, local = tree.branch(), LocalSearch(tree.root, self._found, space).run()
        while not tree.is_proven:
            before = space.spent
            if lead < 0 and not tree.is_short_of_memory:
                next(branching, None)
                lead += space.spent - before
            else:
                next(local)
                lead -= space.spent - before
            yield
