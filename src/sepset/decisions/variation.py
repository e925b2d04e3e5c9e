"""Solve a decision network again under other numbers: for its tornado, and for draws of its tables."""

import math
import time
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sepset.decisions.expectations import Term
from sepset.decisions.problem import Problem
from sepset.decisions.relevance import Diagram
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Settings
from sepset.inference.tornado import Swing, Tornado
from sepset.inference.uncertainty import TableDraws
from sepset.model.bayesian import children_of, row_lengths
from sepset.model.entries import Entries
from sepset.model.model import scopes_of, with_tables
from sepset.model.results import Row, Tabular
from sepset.model.tables import runs
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Flags, Floats, starts_of
from sepset.runtime.errors import ImpossibleEvidenceError

# A payoff's threshold is sought within so many times the largest payoff.
_PAYOFF_REACH = 1000.0
# Differences below this share of the gains and losses are rounding.
_ROUNDING = 1e-11
_MOST_HALVINGS = 50
_DRAWS = 1000


class Outcome(NamedTuple):
    """A solution: its expected utility and log Z and, by situation, the first decision's chances and options.

    `totals` has the gains and losses of each option that is allowed.
    """

    expected_utility: float
    log_z: float
    chances: Floats
    totals: Floats
    is_best: Flags


class Variations:
    """A problem with plain tables in place of its gates. `solve` takes it, or one with other numbers."""

    def __init__(self, problem: Problem, solve: Callable[[Problem], Outcome], settings: Settings) -> None:
        self.entries, self._solve, self._settings = Entries(problem.diagram.model), solve, settings
        self.problem = problem._replace(diagram=Diagram(self.entries.plain, problem.diagram.scopes))
        variables, tables = scopes_of(self.entries.plain)
        self.tables = tables = tables.end_to_end()
        self.values, self._row_starts = tables.plain_values(), starts_of(row_lengths(variables, tables))
        self.is_chance = ~np.isin(children_of(tables), list(problem.schedule))
        self.base, started = solve(self.problem), time.perf_counter()
        self.with_values(self.values)
        self._seconds = time.perf_counter() - started

    def require_time(self, count: int) -> None:
        require_time(count * self._seconds, self._settings, f"Solving the network {count:,} times")

    def with_values(self, values: Floats) -> Outcome | None:
        """The solution under other entries, or None if they make the evidence impossible."""
        diagram = copy(self.problem.diagram)
        tables = self.tables._replace(is_log=np.zeros_like(self.tables.is_log), values=values)
        diagram.model = with_tables(diagram.model, tables)
        try:
            return self._solve(self.problem._replace(diagram=diagram))
        except ImpossibleEvidenceError:
            return None

    def with_entry(self, place: int, value: float) -> Outcome | None:
        """The solution with one entry changed, and the rest of its row in proportion."""
        after, values = self._row_starts.searchsorted(place, "right"), self.values.copy()
        row, values[place] = values[self._row_starts[after - 1] : self._row_starts[after]], 0
        row *= (1 - value) / row.sum()
        values[place] = value
        return self.with_values(values)

    def with_payoff(self, number: int, place: int, payoff: float) -> Outcome | None:
        """The solution with one payoff of one utility changed."""
        terms = list(self.problem.utilities)
        payoffs = np.array(terms[number].table[..., 0] - terms[number].table[..., 1])
        payoffs.flat[place] = payoff * self.problem.named[number].weight
        terms[number] = Term.of(terms[number].scope, payoffs)
        return self._solve(self.problem._replace(utilities=terms))


def acceptability(variations: Variations, confidence: Any, random: np.random.Generator) -> Floats:
    """For each option of the first decision, the share of draws and situations in which it is best."""
    wanted, values = np.flatnonzero(variations.is_chance), variations.values.copy()
    draws = TableDraws(variations.entries, wanted, confidence)
    places = runs(variations.tables.value_starts[wanted], variations.tables.sizes[wanted])
    variations.require_time(_DRAWS)
    shares = []
    for block in draws.blocks(_DRAWS, random):
        for drawn in block:
            values[places] = drawn
            if found := variations.with_values(values):
                shares.append(found.chances @ (found.is_best / found.is_best.sum(axis=1, keepdims=True)))
    return np.asarray(np.mean(shares, axis=0))


class _Number(NamedTuple):
    """A number that can be varied: what it is, its value, its range, and the solution at another value."""

    about: tuple[Name, dict[Name, Label], Label]
    value: float
    least: float
    most: float
    solve: Callable[[float], Outcome | None]


class DecisionTornado(Tornado):
    """The tornado of an expected utility. Each threshold is found when it is first asked for."""

    def __init__(self, variations: Variations, by: float) -> None:
        self._base, self._thresholds = variations.base, dict[int, float]()
        self._numbers = [*_probabilities(variations), *_payoffs(variations)]
        variations.require_time(2 * len(self._numbers))
        ends = np.empty((3, len(self._numbers)))
        for at, each in enumerate(self._numbers):
            step = by * abs(each.value)
            found = each.solve(each.value - step), each.solve(min(each.most, each.value + step))
            ends[:, at] = each.value, *(own.expected_utility if own else math.nan for own in found)
        varied = np.arange(len(self._numbers))
        super().__init__(
            "expected utility", self._base.expected_utility, by, variations.entries, varied, ends
        )

    @property
    def _headings(self) -> tuple[str, ...]:
        return Swing._fields

    def _make(self, number: int) -> Swing:
        own = self._numbers[self._varied.item(number)]
        if number not in self._thresholds:
            self._thresholds[number] = _threshold(own, self._base)
        value, low, high = self._ends[:, number].tolist()
        return Swing(*own.about, value, low, high, self._thresholds[number])

    def _rows(self) -> Iterable[Row]:
        return (each._row() for each in self)

    to_frame = Tabular.to_frame


def _probabilities(variations: Variations) -> Iterable[_Number]:
    entries = variations.entries
    is_chance = np.repeat(variations.is_chance, variations.tables.sizes)[entries.places]
    for at in np.flatnonzero(is_chance & (entries.values > 0) & (entries.values < 1)).tolist():
        *given, (variable, label) = entries.labels_at(at)
        solve = partial(variations.with_entry, entries.places.item(at))
        yield _Number((variable, dict(given), label), entries.values.item(at), 0, 1, solve)


def _payoffs(variations: Variations) -> Iterable[_Number]:
    problem = variations.problem
    variables = problem.diagram.variables
    reach = _PAYOFF_REACH * max((float(term.table.max()) for term in problem.utilities), default=0)
    for number, utility in enumerate(problem.named):
        for place, labels in enumerate(product(*map(variables.__getitem__, utility.scope))):
            if (payoff := np.nan_to_num(utility.values.item(place))) and utility.weight:
                about = utility.name, dict(zip(utility.scope, labels, strict=True)), None
                solve, most = partial(variations.with_payoff, number, place), reach / abs(utility.weight)
                yield _Number(about, float(payoff), -most, most, solve)


class _Worths(NamedTuple):
    """By situation, times its weight: the worth of the chosen option, of the best other, and a scale."""

    chosen: Floats
    rival: Floats
    size: Floats


def _threshold(number: _Number, base: Outcome) -> float:
    """The nearest value beyond which, in some situation, another option is better than the one now chosen."""
    if (options := base.is_best.shape[1]) == 1:
        return math.nan
    is_chosen, is_possible = base.is_best.argmax(axis=1)[:, None] == np.arange(options), base.chances > 0

    def worths(found: Outcome | None) -> _Worths:
        if found is None:
            return _Worths(*np.zeros((3, len(is_chosen))))
        worth = found.totals[..., 0] - found.totals[..., 1]
        weights = is_possible * found.chances * math.exp(found.log_z - base.log_z)
        rivals = np.where(is_chosen, -np.inf, worth).max(axis=1)
        return _Worths(*(weights * [worth[is_chosen], rivals, found.totals.max(axis=(1, 2))]))

    def crossing(near: float, at_near: _Worths, far: float, at_far: _Worths, halvings: int) -> float:
        """A weighted worth is convex, so it is below its chord by at most twice as much as midway."""
        at_middle = worths(number.solve(middle := (near + far) / 2))
        below_chord = _Worths(*(np.add(at_near, at_far) / 2 - at_middle))
        rounding = _ROUNDING * np.maximum(at_near.size, at_far.size)
        near_leads, far_leads = at_near.chosen - at_near.rival, at_far.chosen - at_far.rival
        if (np.minimum(near_leads, far_leads) - 2 * below_chord.chosen >= -rounding).all():
            return math.nan
        if (np.maximum(below_chord.chosen, below_chord.rival) <= rounding).all() or not halvings:
            is_lost = far_leads < -rounding
            shares = near_leads[is_lost] / (near_leads - far_leads)[is_lost]
            return near + (far - near) * float(shares.min()) if is_lost.any() else math.nan
        first = crossing(near, at_near, middle, at_middle, halvings - 1)
        return crossing(middle, at_middle, far, at_far, halvings - 1) if math.isnan(first) else first

    ends = number.least, number.most
    found = [
        crossing(number.value, worths(base), end, worths(number.solve(end)), _MOST_HALVINGS) for end in ends
    ]
    return min(
        (at for at in found if not math.isnan(at)), key=lambda at: abs(at - number.value), default=math.nan
    )
