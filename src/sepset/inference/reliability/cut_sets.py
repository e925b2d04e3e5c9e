"""The most probable minimal cut sets, by Lawler's method of splitting what is left after each best solution.

With weight p for an event that has failed and 1 for one that works, the heaviest assignment in which the top
event happens is a minimal cut set. That holds with NOT gates too, if a cut set means that all else works.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import count as counting, islice
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.engine.execution.refusals import require_time
from sepset.engine.questions import BestStates
from sepset.inference.conditioned import Conditioned, narrow
from sepset.inference.logic import diagram_if_quicker, is_random, root_weights
from sepset.inference.reliability.events import Events, events_of
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.evidence import Evidence
from sepset.model.model import scopes_of
from sepset.model.results import ResultList, Row
from sepset.model.variables import Label, Name
from sepset.planning.cost import PER_DIAGRAM_ENTRY, PER_PIECE, run_seconds
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError, listing

# Basic events, by their places in `Events.basic`.
_Events: TypeAlias = frozenset[int]
# The state of each basic event in a heaviest assignment that has some in given states, if there is one.
_Solver: TypeAlias = Callable[[dict[int, int]], Ints | None]

# Every failure costs at least this log weight, so that rounding cannot leave a needless one in a set.
_LEAST_COST = 1e-9


class CutSet(NamedTuple):
    """Basic `events` that cause the top event, with none to spare, and the product of their probabilities."""

    events: tuple[Name, ...]
    probability: float

    def _row(self) -> Row:
        return ", ".join(map(str, self.events)), len(self.events), self.probability


def cut_sets(given: Conditioned, top: int, count: int, on: Label) -> ResultList[CutSet]:
    """The best `count`, or all if there are fewer."""
    planner, evidence = given.planner, given.evidence
    events = events_of(given, top, evidence.variables(), on)
    _require_logic(given, top)
    given.log_normalizer()
    logs, _ = root_weights(planner, evidence, events.basic)
    rows = np.arange(len(logs))
    log_failed, is_certain = logs[rows, events.failed], logs[rows, 1 - events.failed] == -np.inf
    weights = np.where(logs > -np.inf, 0.0, -np.inf)
    weights[rows, events.failed] = np.where(is_certain, 0, np.minimum(log_failed, -_LEAST_COST))
    solve, seconds = _solver(given, events, weights, count)
    runs = counting(1)

    def best(failed: _Events, working: _Events) -> _Events | None:
        require_time(next(runs) * seconds, planner.settings, f"Listing {count:,} cut sets")
        states = solve({at: int(events.failed[at] == (at in failed)) for at in failed | working})
        return (
            None
            if states is None
            else frozenset(np.flatnonzero((states == events.failed) & ~is_certain).tolist())
        )

    found = []
    for each in map(sorted, islice(_minimal_sets(best, weights[rows, events.failed]), count)):
        names = planner.variables.named(events.basic[each].tolist())
        found.append((-math.fsum(log_failed[each]), each, names))
        if planner.settings.progress:
            planner.settings.progress(len(found) / (count + 1))
    if planner.settings.progress:
        planner.settings.progress(1.0)
    ranked = (CutSet(names, math.exp(-cost)) for cost, _, names in sorted(found))
    return ResultList(ranked, ("events", "order", "probability"))


def _require_logic(given: Conditioned, top: int) -> None:
    variables, tables = scopes_of(given.planner.model)
    is_uncertain = is_random(tables) | np.isin(children_of(tables), list(given.evidence.likelihoods))
    for number, gate in given.planner.gates.items():
        is_uncertain[number] = gate.is_noisy or tables.scope(number)[-1] in given.evidence.likelihoods
    is_needed = ancestors(tables, [top, *given.evidence.variables()])[children_of(tables)]
    if wrong := children_of(tables)[is_uncertain & is_needed & (np.diff(tables.scope_starts) > 1)].tolist():
        raise ModelError(
            f"cut sets need every gate to follow from its inputs, but {listing(variables.named(wrong))} is "
            "random or has a likelihood. Give each random cause a basic event of its own"
        )


def _solver(given: Conditioned, events: Events, weights: Floats, count: int) -> tuple[_Solver, float]:
    """A solver for the events' log `weights`, and the seconds of one call."""
    planner, basic = given.planner, events.basic.tolist()
    if found := diagram_if_quicker(planner, given.evidence, [events.top]):
        diagram = found.diagram
        levels = np.argsort(diagram.roots)[np.isin(np.sort(diagram.roots), basic)]

        def by_diagram(fixed: dict[int, int]) -> Ints | None:
            logs = np.zeros_like(found.logs)
            logs[levels] = weights
            logs[levels[list(fixed)]] = np.where(np.eye(2)[list(fixed.values())], 0, -np.inf)
            states = diagram.best(logs, diagram.wanted[events.top_failed])
            return None if states is None else states[levels]

        return by_diagram, PER_PIECE + PER_DIAGRAM_ENTRY * len(diagram.fields)

    # A likelihood on each event turns its table into its weights.
    own, _ = root_weights(planner, given.evidence.only([]), events.basic)
    ratios = dict(zip(basic, weights - np.where(own > -np.inf, own, 0), strict=True))
    evidence = given.evidence._replace(likelihoods=ratios, in_logs=frozenset(basic))
    failing = evidence.narrowed(Evidence({events.top: events.top_failed}, {}, {}))
    job = planner.planned_job(failing, targets=[], runs=count)
    job = job and job._replace(settings=job.settings._replace(progress=None))

    def by_elimination(fixed: dict[int, int]) -> Ints | None:
        more = Evidence({basic[at]: state for at, state in fixed.items()}, {}, {})
        log_weight, states = BestStates()(job and narrow(planner, job, more))
        return states[basic] if log_weight > -math.inf else None

    return by_elimination, PER_PIECE + (run_seconds(job.plan.work, 1) if job else 0)


class _Found:
    """The minimal cut sets so far, with a row of flags for each event so that they are quick to search."""

    def __init__(self, events: int) -> None:
        self._sets: list[_Events] = []
        self._holds, self._orders = np.zeros((events, 1), np.bool_), np.zeros(1, np.int64)

    def add(self, events: _Events) -> None:
        if (at := len(self._sets)) == len(self._orders):
            self._holds, self._orders = np.pad(self._holds, [(0, 0), (0, at)]), np.pad(self._orders, (0, at))
        self._holds[list(events), at], self._orders[at] = True, len(events)
        self._sets.append(events)

    def within(self, events: _Events, spare: int = 0) -> list[_Events]:
        """The sets that have at most `spare` events beyond some given ones."""
        count = len(self._sets)
        beyond = self._orders[:count] - self._holds[list(events), :count].sum(axis=0)
        return [self._sets[at] for at in np.flatnonzero(beyond <= spare).tolist()]


def _minimal_sets(best: Callable[[_Events, _Events], _Events | None], logs: Floats) -> Iterator[_Events]:
    """Yields them heaviest first, given the `best` cut set that has some events and lacks others.

    A subproblem waits under its parent's cost, and is solved only if its turn comes. A cut set is minimal
    unless it contains one that came earlier.
    """
    found, numbers, nothing = _Found(len(logs)), counting(), frozenset[int]()
    waiting = [(0.0, True, 0, nothing, nothing, nothing)]
    while waiting:
        cost, is_unsolved, _, failed, working, solution = heapq.heappop(waiting)
        if is_unsolved:
            # No new set may complete an earlier one.
            lacking = [each - failed for each in found.within(failed, spare=1)]
            working = working.union(*lacking)
            if all(lacking) and (solved := best(failed, working)) is not None:
                cost = -math.fsum(logs[list(solved)])
                heapq.heappush(waiting, (cost, False, -next(numbers), failed, working, solved))
            continue
        if not (contained := found.within(solution)):
            found.add(solution)
            yield solution
        shortest = min((each - failed for each in contained or [solution]), key=len)
        for event in sorted(shortest):
            heapq.heappush(waiting, (cost, True, -next(numbers), failed, working | {event}, nothing))
            failed |= {event}
