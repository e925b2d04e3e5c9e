"""Depth-first branch and bound, in rounds that each look only for assignments below a rising target."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sepset.planning.cost import BRIEF
from sepset.runtime.arrays import Ints
from sepset.search.components import blocks_of
from sepset.search.cost_network import FORBIDDEN, CostNetwork, network_of
from sepset.search.incumbents import Incumbents, Solution
from sepset.search.reduction import Reduction, bytes_to_reduce, reduce
from sepset.search.restriction import Statistics, restrict, statistics_of
from sepset.search.workspace import (
    MOST_WRITTEN,
    PER_STEP,
    PER_WIDE_FACTOR,
    SearchSpace,
    Steps,
    writing_seconds,
)

# Sweeping stops when it closes less than this share of the gap, at the root and below it.
_STALL_AT_ROOT, _STALL = 0.003, 0.02
# A network is reduced once only this share of its entries is live, or at once if its tables are this small.
_SHRUNK, _SMALL_TABLES = 0.6, 32
# Tables that many factors share are written out only up to this many entries.
_MOST_UNSHARED = 10**6
# Seconds on a subtree before the exact solver is tried, and the share of effort that refusals may take.
_FIRST_ATTEMPT, _DECLINING_SHARE = 0.15, 0.1
# A binary network of this many variables is offered for a cut, since sweeps would be slow to converge.
_WORTH_A_CUT = 1000


@dataclass
class SearchNode:
    """A part of the search space, in which every assignment costs `bound` more than in `network`.

    `reductions` lead here from the first network, where the variables have the numbers `variables`. The
    network had `written` entries when it was made. Work on the node began when the effort was `entered`, and
    it is next offered to the exact solver when it has taken `patience`. It and its own reductions take `held`
    bytes. The states that its child has are `explored` by the time that it is taken up again.
    """

    network: CostNetwork
    bound: int
    variables: Ints
    written: float
    reductions: tuple[Reduction, ...] = ()
    entered: float = 0.0
    patience: float = _FIRST_ATTEMPT
    held: int = 0
    explored: Ints | None = None


class BranchAndBound:
    """Finds the best assignments of a network. Every assignment that `found` lacks costs at least `bound`.

    A target well below the best known cost rules out far more states, and makes large penalties hard.
    """

    def __init__(self, network: CostNetwork, constant: int, found: Incumbents, space: SearchSpace) -> None:
        stats = statistics_of(network)
        is_small = 0 < stats.entries <= _SMALL_TABLES * len(network.links) // 2
        written = math.inf if is_small else max(stats.entries, min(len(network.costs), 2 * stats.entries))
        self.root = SearchNode(network, constant, np.arange(network.size), written, entered=space.spent)
        self.found, self._space = found, space
        self.is_short_of_memory = self.has_assigned = False
        self._refuted = constant if stats.counts.all() else FORBIDDEN
        self._target, self._declining = FORBIDDEN, 0.0
        self._failures = np.ones(network.size)
        self._stack: list[SearchNode] = []

    @property
    def bound(self) -> int:
        """The proven lower bound on the cost of any assignment that is not in `found`."""
        in_this_round = min(self._target, self._stack[0].bound) if self._stack else 0
        return min(self.found.cutoff, max(self._refuted, self.root.bound, in_this_round))

    @property
    def is_proven(self) -> bool:
        """Whether nothing better is left to find."""
        return self.bound >= self.found.cutoff

    def tighten_root(self) -> Steps[None]:
        """Raise the root's bound and shrink its network as far as is possible without branching."""
        if not self.is_proven:
            yield from self._tighten(self.root)

    def branch(self) -> Steps[None]:
        """Branch until the best assignments are proven, or memory runs out."""
        found, reach = self.found, 0
        while not (self.is_proven or self.is_short_of_memory):
            gap = found.cutoff - self.root.bound
            reach = reach or (self._first_reach() if found.solutions else 0)
            self._target = self.root.bound + reach if 0 < 2 * reach < gap else FORBIDDEN
            if (yield from self._round(until_first=not found.solutions)):
                self._refuted, reach = self._target, 2 * reach

    def _first_reach(self) -> int:
        """How far above the bound the first target is. Runners-up are looked for close to the best."""
        bound = self.root.bound
        gap, to_best = self.found.cutoff - bound, max(0, self.found.solutions[0].cost - bound)
        return 1 + min(max(bound // 4, gap // 256), 2 * to_best + bound // 1024 + gap // 2**20)

    @property
    def _cutoff(self) -> int:
        return min(self._target, self.found.cutoff)

    def _round(self, until_first: bool) -> Steps[bool]:
        """Search for assignments that cost less than the target. True if the search was exhaustive."""
        stack, space, branched = self._stack, self._space, None
        self._push(self.root)
        while stack and not (self.is_short_of_memory or (until_first and self.found.solutions)):
            node = stack[-1]
            if node.explored is not None:
                node.network.unary[node.explored], node.explored = FORBIDDEN, None
            yield from self._tighten(node)
            if node.bound >= self._cutoff:
                if branched is not None:
                    self._failures[branched] += 1
                self._pop_to(len(stack) - 1)
            elif not (yield from self._solve_apart(node)):
                branched = self._split(node)
            space.spent += 4 * PER_STEP
            yield from self._hand_over()
        is_complete = not (stack or self.is_short_of_memory)
        self._refuted = max(self._refuted, self.bound)
        self._pop_to(0)
        return is_complete

    def _push(self, node: SearchNode) -> bool:
        held = node.network.unary.nbytes + node.network.messages.nbytes + 1000
        if held > self._space.memory:
            self.is_short_of_memory = True
            return False
        self._space.memory -= held
        entered = node.entered if node is self.root else self._space.spent
        self._stack.append(
            replace(node, network=node.network.copy(), entered=entered, patience=_FIRST_ATTEMPT, held=held)
        )
        return True

    def _pop_to(self, depth: int) -> None:
        self._space.memory += sum(node.held for node in self._stack[depth:])
        del self._stack[depth:]

    def _tighten(self, node: SearchNode) -> Steps[None]:
        """Pass messages and reduce the network until the bound stalls or reaches the cutoff."""
        space, is_root = self._space, node is self.root
        stall = _STALL_AT_ROOT if is_root else _STALL
        stats, is_stalled = statistics_of(node.network), False
        may_cut = is_root and stats.largest > 4 and self.found.count == 1
        while node.bound < self._cutoff:
            if may_cut and stats.largest <= 4 and node.network.size >= _WORTH_A_CUT:
                may_cut = False
                if (yield from self._solve(node, stats, 0.0)):
                    break
            if self._reduce(node, stats):
                stats, is_stalled = statistics_of(node.network), False
                node.written = stats.entries
                yield
                if node.bound >= self._cutoff:
                    break
            if is_stalled:
                break
            gain = yield from space.tighten(node.network, stats.reads, self._cutoff - node.bound)
            node.bound += gain
            if node.bound >= self._cutoff:
                break
            stats, cutoff = statistics_of(node.network), self._cutoff
            is_stalled = gain <= stall * min(cutoff - node.bound, node.bound)
            if is_stalled or is_root:
                cost, states = yield from space.assign(node.network, stats.entries)
                space.offer(self.found, [Solution(node.bound + cost, states)], node.reductions)
                self.has_assigned = True
                is_stalled &= self._cutoff == cutoff
                if stats.largest <= 1:
                    node.bound = FORBIDDEN  # That was the only assignment.

    def _reduce(self, node: SearchNode, stats: Statistics) -> bool:
        """Replace a node's network by a reduced one, if enough states are dead and it fits. True if so."""
        network, space = node.network, self._space
        is_due = stats.entries < _SHRUNK * node.written or (network.size > 0 and not len(network.links))
        most = min(MOST_WRITTEN, max(_MOST_UNSHARED, len(network.costs)))
        if not is_due or stats.entries > most or bytes_to_reduce(network, stats) > space.memory:
            return False
        node.network, constant, reduction = reduce(network, stats, self._cutoff - node.bound)
        node.bound, node.variables = node.bound + constant, node.variables[reduction.kept]
        node.reductions += (reduction,)
        held = sum(array.nbytes for array in (*node.network, *reduction.factors[:-1], *reduction.live))
        node.held, space.memory = node.held + held, space.memory - held
        space.spent += 2 * writing_seconds(network, stats)
        return True

    def _split(self, node: SearchNode) -> int:
        """Move a variable's best states to a new node, and return that variable.

        The choice favours a variable with many neighbours, close rival states and many past failures.
        """
        network, stats = node.network, statistics_of(node.network)
        starts, scale = network.state_starts, min(self._cutoff - node.bound, node.bound + 1)
        beliefs = np.where(network.unary < FORBIDDEN, self._space.beliefs[: starts[-1]], FORBIDDEN)
        # The best state has a belief of 0, so this is the share of the others that are nearly as good.
        rivals = np.add.reduceat(1 / (1 + beliefs * (10 / scale)), starts[:-1]) - 1
        rivals /= np.maximum(stats.counts - 1, 1)
        merits = (stats.degrees + 0.5) * self._failures[node.variables] * rivals
        variable = np.where(stats.counts > 1, merits, -np.inf).argmax()
        first, count = starts[variable], stats.counts[variable]
        ranked = first + np.argsort(beliefs[first : starts[variable + 1]], kind="stable")
        best, rest = ranked[: max(1, count // 4)], ranked[max(1, count // 4) :]
        if self._push(node):
            self._stack[-1].network.unary[rest], node.explored = FORBIDDEN, best
        return int(node.variables[variable])

    def _solve_apart(self, node: SearchNode) -> Steps[bool]:
        """Solve and fix up to half of a node, if it has independent components. True if that was tried."""
        network, space = node.network, self._space
        if self.found.count > 1:
            return False
        blocks = blocks_of(network, np.arange(network.size), network.size)
        if not blocks.any():
            return False
        stats, gap = statistics_of(network), self._cutoff - node.bound
        sizes = np.bincount(blocks, stats.counts > 1)
        order = np.argsort(sizes, kind="stable")
        chosen = np.isin(blocks, order[2 * sizes[order].cumsum() <= sizes.sum()])
        needed = bytes_to_reduce(network, stats)
        is_affordable = needed <= space.memory and stats.entries <= MOST_WRITTEN
        if stats.counts[chosen].max(initial=1) == 1 or not is_affordable:
            return False
        factors, count, live = restrict(network, stats, gap)
        factors = factors.first(count)
        firsts, arities = factors.scope_starts[:-1], np.diff(factors.scope_starts)
        used = (arities > 0) & chosen[factors.scopes.take(firsts, mode="clip")]
        part = BranchAndBound(
            *network_of(factors, used, chosen), Incumbents(1, gap, self.found.slack // 64), space
        )
        space.spent, space.memory = space.spent + writing_seconds(network, stats), space.memory - needed // 2
        yield from part.tighten_root()
        yield from part.branch()
        space.memory += needed // 2 + part.root.held
        if not part.is_proven:
            self.is_short_of_memory = True
        elif not part.found.solutions:
            node.bound += gap
        else:
            ranks = np.zeros(network.size, np.int64)
            ranks[chosen] = part.found.solutions[0].states
            node.network = network.given(live.at(ranks), ~chosen)
        return True

    def _hand_over(self) -> Steps[None]:
        """Let the exact solver close the largest subtree that has already taken longer than it would."""
        space = self._space
        if self._declining > _DECLINING_SHARE * (space.spent - self.root.entered):
            return
        for depth, node in enumerate(self._stack):
            if (taken := space.spent - node.entered) < _FIRST_ATTEMPT:
                break
            planning = PER_WIDE_FACTOR * len(node.network.links) / 2
            if taken > max(node.patience, planning) and planning < BRIEF and node.bound < self._cutoff:
                if (yield from self._solve(node, statistics_of(node.network), taken)):
                    self._pop_to(depth)
                break

    def _solve(self, node: SearchNode, stats: Statistics, seconds: float) -> Steps[bool]:
        """Give a node to the exact solver with a budget of `seconds`. True if the node was solved."""
        gap = self._cutoff - node.bound
        ranked, took, needs = self._space.solve(node.network, stats, gap, self.found.count, seconds)
        if ranked is None:
            self._declining, node.patience = self._declining + took, min(max(needs, 2 * seconds), 8 * seconds)
            return False
        solutions = []
        for states in ranked:
            cost, _ = yield from self._space.evaluate(node.network, states)
            solutions.append(Solution(node.bound + cost, states))
        self._space.offer(self.found, solutions, node.reductions)
        node.bound = FORBIDDEN
        return True
