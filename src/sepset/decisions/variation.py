"""Solve a decision network under many sets of numbers, which are its *members*, in one backward induction.

One more variable says which member it is. It is a parent of each table that varies, and every decision
observes it, so each member gets its own best policy. The engine then shares all the work that it can.
"""

import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sepset.decisions.expectations import Term, situations
from sepset.decisions.problem import Problem
from sepset.decisions.relevance import Diagram, Schedule, stages
from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Settings
from sepset.inference.planner import Planner
from sepset.inference.uncertainty import TableDraws
from sepset.model.bayesian import children_of, row_lengths
from sepset.model.decomposition import with_helper_variables
from sepset.model.entries import Entries
from sepset.model.evidence import Evidence
from sepset.model.model import assemble, scopes_of
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, Ints, normalized, starts_of

# The members of a block have about so many entries in all, each of which takes so many bytes with its copies.
_ENTRIES_AT_ONCE, _BYTES_PER_ENTRY = 2**20, 64
# An entry of a policy takes as much room as so many others.
_POLICY_COPIES = 4
# A larger product counts as this one, since observations may narrow it and the engine can slice it.
_MOST_LOG2_PRODUCT = 17
_DRAWS = 1000


class Outcomes(NamedTuple):
    """The solutions of some members, along the first axis. The next two are of the first open decision."""

    # NaN for a member that makes the evidence impossible.
    expected_utilities: Floats
    # By situation, the log probability of that and the evidence.
    log_weights: Floats
    # By situation and allowed option, the gains and losses.
    totals: Floats
    is_best: Flags


class Variations:
    """A problem whose numbers can be varied. `tables` has its probabilities, and then its payoffs."""

    def __init__(self, problem: Problem, evidence: Evidence, settings: Settings) -> None:
        self.problem, self._evidence, self._settings = problem, evidence, settings
        self.entries = Entries(problem.diagram.model)
        self._variables, tables = scopes_of(self.entries.plain)
        tables = tables.end_to_end()
        self._chances = tables._replace(is_log=np.zeros_like(tables.is_log), values=tables.plain_values())
        self._payoffs = [np.nan_to_num(each.values) for each in problem.named]
        payoffs = Tables.pack(problem.diagram.scopes, self._payoffs)
        self.tables = self._chances.extend(payoffs)
        self.is_chance = ~np.isin(children_of(tables), list(problem.schedule))
        # Nothing else moves with a payoff, so each is a row of its own.
        lengths = np.append(row_lengths(self._variables, tables), np.ones(len(payoffs.values), np.int64))
        self._row_starts, self._working_entries = starts_of(lengths), self._entries_to_solve()

    def acceptability(self, confidence: Any, random: np.random.Generator) -> Floats:
        """For each option of the first decision, the share of draws and situations in which it is best."""
        numbers = np.flatnonzero(self.is_chance)
        size, shares = self._most_members(numbers), []
        blocks = (
            (numbers, drawn[first : first + size])
            for drawn in TableDraws(self.entries, numbers, confidence).blocks(_DRAWS, random)
            for first in range(0, len(drawn), size)
        )
        for values, log_weights, _, is_best in self._solve_all(blocks, _DRAWS):
            chances = normalized(log_weights, in_logs=True, axis=1)[..., None]
            own = (chances * is_best / is_best.sum(axis=2, keepdims=True)).sum(axis=1)
            shares.append(own[~np.isnan(values)])
        return np.asarray(np.concatenate(shares).mean(axis=0))

    def unchanged(self) -> Outcomes:
        """The solution of one member with the problem's own numbers."""
        return self._solve(np.empty(0, np.int64), np.empty((1, 0)))

    def with_entries(self, places: Ints, values: Floats) -> Iterator[Outcomes]:
        """Blocks of members, each with an entry of `tables` changed and the rest of its row in proportion."""
        return self._solve_all(self._changed(places, values), len(places))

    def _changed(self, places: Ints, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """For each block, the tables that vary in it, and a row of their entries for each member."""
        numbers, owners = np.unique(
            self.tables.value_starts.searchsorted(places, "right") - 1, return_inverse=True
        )
        if len(places) > self._most_members(numbers):
            half = len(places) // 2
            yield from self._changed(places[:half], values[:half])
            yield from self._changed(places[half:], values[half:])
        elif len(places):
            varied = self.tables.take(numbers).end_to_end()
            shifts = (varied.value_starts - self.tables.value_starts[numbers])[owners]
            after = self._row_starts.searchsorted(places, "right")
            spans = np.column_stack([self._row_starts[after - 1], places, self._row_starts[after]])
            members = np.tile(varied.values, (len(places), 1))
            for member, (start, place, end), value in zip(
                members, spans + shifts[:, None], values, strict=True
            ):
                member[place] = 0
                member[start:end] *= (1 - value) / (member[start:end].sum() or 1)
                member[place] = value
            yield numbers, members

    def _solve_all(self, blocks: Iterable[tuple[Ints, Floats]], count: int) -> Iterator[Outcomes]:
        """The first block tells whether all `count` members are within the work limit."""
        for at, (numbers, members) in enumerate(blocks):
            started = time.perf_counter()
            found = self._solve(numbers, members)
            if at == 0:
                seconds = (time.perf_counter() - started) * count / len(members)
                require_time(seconds, self._settings, f"Solving the network {count:,} times")
            yield found

    def _solve(self, numbers: Ints, members: Floats) -> Outcomes:
        problem, count, member = self._with_members(numbers, members), len(members), len(self._variables)
        start, *choices = problem.solve(self._evidence, self._settings)[1].values()
        choice = choices[0] if choices else start
        scope = [member, *(at for at in choice.observations if at < member)]
        planner = Planner(problem.diagram.model, self._settings)
        logs = situations(planner, self._evidence, scope).logs().reshape(count, -1) + math.log(count)
        # A choice on which no varied table bears has no axis for the members.
        rows = (count if member in choice.observations else 1, logs.shape[1], -1)
        allowed = slice(None) if choice.allowed is None else choice.allowed
        totals = choice.totals[..., allowed, :].reshape(*rows, 2)
        is_best = choice.regrets()[..., allowed].reshape(rows) == 0
        values = (start.totals[..., 0] - start.totals[..., 1]).ravel()
        return Outcomes(
            np.where(logs.max(axis=1) > -np.inf, values, np.nan),
            logs,
            np.broadcast_to(totals, (count, *totals.shape[1:])),
            np.broadcast_to(is_best, (count, *is_best.shape[1:])),
        )

    def _with_members(self, numbers: Ints, members: Floats) -> Problem:
        """The problem with a variable for the member, and a `start` that is decided first and has one option.

        Every utility depends on the start, so that its choice holds each member's expected utility.
        """
        problem, count, member = self.problem, len(members), len(self._variables)
        start, first_payoff = member + 1, len(self._chances.sizes)
        scopes = [[*scope, start] for scope in problem.diagram.scopes]
        payoffs = [table[..., None] for table in self._payoffs]
        added_scopes, added = [[member], [start]], [np.full(count, 1 / count), np.ones(1)]
        sources = np.arange(first_payoff + len(added))
        parts = np.split(members, starts_of(self.tables.sizes[numbers])[1:-1], axis=1)
        for number, entries in zip(numbers.tolist(), parts, strict=False):
            if (at := number - first_payoff) >= 0:
                scopes[at], payoffs[at] = [member, *scopes[at]], entries.reshape(count, *payoffs[at].shape)
            else:
                sources[number] = first_payoff + len(added)
                added_scopes.append([member, *self.tables.scope(number)])
                added.append(entries)
        tables = self._chances.extend(Tables.pack(added_scopes, added))
        variables = with_helper_variables(self._variables, [count, 1])
        model = assemble(variables, tables.take(sources).end_to_end(), bayesian=True)
        terms = [
            Term.of(scope, utility.weight * table)
            for scope, utility, table in zip(scopes, problem.named, payoffs, strict=True)
        ]

        def informed(schedule: Schedule) -> Schedule:
            return {start: [member]} | {at: [member, start, *known] for at, known in schedule.items()}

        limits = problem.known_without_recall and informed(problem.known_without_recall)
        return Problem(Diagram(model, scopes), informed(problem.schedule), terms, known_without_recall=limits)

    def _entries_to_solve(self) -> float:
        """About how many entries a member needs besides its tables, for the largest policy and product."""
        diagram = self.problem.diagram
        policies = (
            math.prod(diagram.counts[at] for at in (*observations, decision))
            for decision, observations, _ in stages(diagram, self.problem.schedule, self._evidence)
            if decision is not None
        )
        targets = [*chain(*diagram.scopes, *self.problem.schedule.values())]
        job = Planner(self.entries.plain, self._settings).planned_job(self._evidence, targets=targets, runs=0)
        product = math.exp2(min(job.plan.log2_largest, _MOST_LOG2_PRODUCT)) if job else 0
        return _POLICY_COPIES * max(policies, default=1) + product

    def _most_members(self, numbers: Ints) -> int:
        """The size of a block in which some tables vary."""
        room = min(_ENTRIES_AT_ONCE, (self._settings.memory or math.inf) / _BYTES_PER_ENTRY)
        return max(1, int(room / (self._working_entries + self.tables.sizes[numbers].sum())))
