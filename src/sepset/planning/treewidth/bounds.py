"""Close in on a graph's treewidth from both sides, for as long as is allowed.

The two sides take turns by estimated work, never by the clock. So a search always takes the same path, and
time only decides how far along it gets.
"""

import math
import threading
import time
from collections.abc import Generator, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from sepset.model.tables import Tables
from sepset.planning.cost import BRIEF
from sepset.planning.graphs.adjacency import Adjacency, elimination_tree, graph_of, places_in
from sepset.planning.greedy import greedy_order
from sepset.planning.treewidth.exact import FEASIBLE, INFEASIBLE, RUNNING, Decision
from sepset.planning.treewidth.reductions import contract, reduce_safely
from sepset.planning.treewidth.rotations import Cooling, narrow
from sepset.planning.treewidth.sparse_orders import least_degree_order, sweep_order
from sepset.planning.treewidth.windows import window_around
from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import clock, kernel
from sepset.runtime.threads import stoppable

# Rough nanoseconds: of a pass over a graph, for each arc, and of the Python around it; of an annealing move,
# and more for each 64 vertices; and of one turn of the exact search.
_PER_ARC, _PER_PASS, _PER_MOVE, _PER_WORD, _TURN = 150, 500_000, 20, 1, 5_000_000
# How much more work goes to the upper bound than to the lower.
_UPPER_SHARE = 2

_MOST_GREEDY_PAIRS, _LARGEST_MINOR, _WIDEST_WINDOW = 30_000_000, 1024, 4096
# Annealing holds two bits for each clique and vertex of its window.
_MOST_WINDOW_BITS = 1_000_000_000
_FIRST_SWEEPS, _LENGTHENING, _MOST_LENGTHENINGS = 100, 1.2, 45
# A move changes a wider bag by more, so past this width annealing starts hotter in proportion.
_USUAL_WIDTH = 30
# Where each attempt starts, None being the best order so far, and the size of its window. Heat finds other
# kinds of tree, and cold refines the one in hand.
_ATTEMPTS = (
    (None, Cooling(1, 4, 0.5), 4096),
    ("min-fill", Cooling(2, 3, 1), 1024),
    (None, Cooling(1.5, 5, 0), 2048),
    ("min-degree", Cooling(1.3, 3, 2), 1024),
    (None, Cooling(3, 8, 0.5), 4096),
)


class Bracket(NamedTuple):
    """The treewidth is at least `lower`, and `order` has the width `upper`."""

    lower: int
    upper: int
    order: Ints


class WidthSearch:
    """A search for treewidth bounds. `best` is always valid, so it can be read after an interrupt."""

    def __init__(self, tables: Tables, size: int) -> None:
        started, graph = clock(), graph_of(tables, size)
        self._focus_on(graph, np.arange(graph.size), np.empty(0, np.int64))
        self.best = Bracket(int(len(graph.neighbours) > 0), self._tree.width, self._tree.order)
        self._spent = clock() - started

    def run(self, seconds: float) -> None:
        """Search until the bounds meet or the time is up. Loading machine code does not count."""
        if seconds > self._spent and not self._is_proven():
            stoppable(partial(self._run_until, clock() + seconds - self._spent), is_long=True)

    def _run_until(self, deadline: float, stop: Ints) -> None:
        def keep_time() -> None:
            while not stop[0] and (left := deadline - clock()) > 0:
                time.sleep(min(left, BRIEF))
            stop[0] = 1

        threading.Thread(target=keep_time, daemon=True).start()
        for _ in self._steps(stop):
            if stop[0] or self._is_proven():
                return

    def _is_proven(self) -> bool:
        return self.best.lower == self.best.upper

    def _steps(self, stop: Ints) -> Iterator[None]:
        self._reduce(stop)
        yield
        self._offer(least_degree_order(self._core, stop))
        yield
        if _is_quick_for_greedy(self._core.size, self._tree.width):
            self._offer(greedy_order(self._hypergraph, "min-fill").order)
            yield
        raising, lowering, lead = self.raise_lower(stop), self.lower_upper(stop), 0.0
        while True:
            lead += -_UPPER_SHARE * next(raising) if lead >= 0 else next(lowering, math.inf)
            yield

    def _focus_on(self, core: Adjacency, vertices: Ints, removed: Ints) -> None:
        """Continue on `core`: the graph left on `vertices` after safe reductions took out `removed`."""
        self._core, self._vertices, self._removed = core, vertices, removed
        self._hypergraph = core.hypergraph()
        self._tree = elimination_tree(self._hypergraph, sweep_order(core))

    def _reduce(self, stop: Ints) -> None:
        core, vertices, removed = self._core, self._vertices, self._removed
        for is_first in (True, False):
            # A higher bound lets more vertices go.
            if not (is_first or stop[0]):
                self._raise_to(contract(core, 0, 0, stop)[1])
            if stop[0] or self._is_proven():
                break
            core, left, gone, lower = reduce_safely(core, self.best.lower, stop)
            vertices, removed = vertices[left], np.concatenate([removed, vertices[gone]])
            self._raise_to(lower)
        if len(removed) > len(self._removed) and not (self._is_proven() or (stop[0] and core.size)):
            self._focus_on(core, vertices, removed)
            self._publish()

    def _raise_to(self, lower: int) -> None:
        self.best = self.best._replace(lower=max(self.best.lower, lower))

    def _offer(self, order: Ints) -> None:
        """Adopt an order of the reduced graph, unless it is wider or has more bags of the greatest width."""
        tree = elimination_tree(self._hypergraph, order)
        if tree.rank <= self._tree.rank:
            self._tree = tree
            self._publish()

    def _publish(self) -> None:
        # No removed vertex had more neighbours than the lower bound.
        upper = max(self.best.lower, self._tree.width)
        if upper < self.best.upper:
            order = np.concatenate([self._removed, self._vertices[self._tree.order]])
            self.best = Bracket(self.best.lower, upper, order)

    def lower_upper(self, stop: Ints) -> Iterator[float]:
        """Lower the upper bound by annealing around a widest bag. Yields estimated nanoseconds of work."""
        random, failures = np.random.default_rng(0), 0
        for seed in count(1):
            tree = self._tree
            if tree.width > _WIDEST_WINDOW:
                return
            heuristic, cooling, size = _ATTEMPTS[failures % len(_ATTEMPTS)]
            cooling = cooling._replace(hot=cooling.hot / max(1, tree.width / _USUAL_WIDTH))
            sweeps = int(_FIRST_SWEEPS * _LENGTHENING ** min(failures, _MOST_LENGTHENINGS))
            centre = int(random.choice(np.flatnonzero(tree.widths == tree.width)))
            window = window_around(self._core, tree, centre, size)
            while len(window.hypergraph.sources) * len(window.hypergraph.extents) > _MOST_WINDOW_BITS:
                window = window_around(self._core, tree, centre, len(window.vertices) // 2)
            hypergraph = window.hypergraph
            start = np.arange(len(window.vertices))
            if heuristic and _is_quick_for_greedy(len(hypergraph.extents), tree.width):
                start = greedy_order(hypergraph, heuristic, seed).order
            self._offer(window.spliced(tree.order, narrow(hypergraph, start, sweeps, cooling, seed, stop)))
            per_move = _PER_MOVE + _PER_WORD * len(hypergraph.extents) / 64
            yield 2 * _work_of(self._core) + sweeps * len(hypergraph.sources) * per_move
            failures += self._tree.rank == tree.rank

    def raise_lower(self, stop: Ints) -> Iterator[float]:
        """Raise the lower bound by solving ever larger minors of the widest component. Yields its work."""
        for seed in count(1):
            tree = self._tree
            roots = _roots(tree.order, tree.parents)
            vertices = np.flatnonzero(roots == roots[tree.widths.argmax()])
            component = self._core.induced(vertices)
            largest = contract(component, _LARGEST_MINOR, seed, stop)[0]
            yield 3 * _work_of(self._core)
            size = self.best.lower + 8
            while True:
                minor, lower = contract(largest, size, seed * _LARGEST_MINOR + size, stop)
                self._raise_to(lower)
                yield 3 * _work_of(largest)
                order = yield from self._solve(minor, stop)
                if order is not None and minor.size == component.size:
                    rest = self._tree.order[places_in(vertices, self._core.size)[self._tree.order] < 0]
                    self._offer(np.concatenate([vertices[order], rest]))
                    yield _work_of(self._core)
                if order is None or size >= largest.size:
                    break
                size += 1 + size // 8

    def _solve(self, minor: Adjacency, stop: Ints) -> Generator[float, None, Ints | None]:
        """Raise the lower bound until a minor has an order within it. None means that memory ran out."""
        while True:
            core, vertices, removed, lower = reduce_safely(minor, self.best.lower, stop)
            self._raise_to(lower)
            yield _work_of(minor)
            if core.size <= lower + 1:
                return np.concatenate([removed, vertices])
            decision, verdict = Decision(core, lower), RUNNING
            while verdict == RUNNING:
                verdict, work = decision.advance(_TURN, stop)
                yield work
            if verdict == FEASIBLE:
                return np.concatenate([removed, vertices[decision.order()]])
            if verdict != INFEASIBLE:
                return None
            self._raise_to(lower + 1)
            del decision  # Its memory is wanted for the next.


def _is_quick_for_greedy(size: int, width: int) -> bool:
    """Whether a greedy order, which visits each pair in each cluster and cannot be stopped, is quick."""
    return size * (width + 8) ** 2 <= _MOST_GREEDY_PAIRS


def _work_of(graph: Adjacency) -> float:
    return _PER_PASS + _PER_ARC * len(graph.neighbours)


@kernel
def _roots(order: Ints, parents: Ints) -> Ints:
    roots = np.empty(len(order), np.int64)
    for turn in range(len(order) - 1, -1, -1):
        vertex = order[turn]
        roots[vertex] = roots[parents[vertex]] if parents[vertex] >= 0 else vertex
    return roots
