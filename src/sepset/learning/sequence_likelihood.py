"""What a fit needs of sequences. Each iteration is one pass over all their steps, end to end."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from sepset.engine.job import Settings
from sepset.learning.components import Normals, moments_of
from sepset.learning.expected_counts import Expected
from sepset.model.gaussian import log_densities
from sepset.model.model import outline_of
from sepset.model.tables import Tables
from sepset.runtime.arrays import Floats, starts_of
from sepset.runtime.errors import EvidenceError
from sepset.runtime.kernels import kernel_with
from sepset.temporal.passes import StepEntries
from sepset.temporal.programs import Programs, require_possible
from sepset.temporal.sequences import Sequences
from sepset.temporal.steps import Goal
from sepset.temporal.template import Template

# In nats. It covers a double's digits, times the square of any measurement's distance in sds.
_MARGIN = 100.0


class SequenceData:
    """Sequences for a dynamic model, with the attributes and the methods of `CaseData`."""

    lightest = 1.0

    def __init__(self, programs: Programs, tables: Tables, sequences: Sequences, settings: Settings) -> None:
        self._programs, self._sequences, self._settings = programs, sequences, settings
        self.variables, self.tables = outline_of(programs.template.network).variables, tables
        template, columns = programs.template, sequences.columns.states
        variables, every = template.variables, range(len(template.variables))
        self.values = {at: own for at, own in sequences.values.items() if not np.isnan(own).all()}
        if not (seen := {*self.values, *(at for at in columns if sequences.states_of(at).max() >= 0)}):
            raise EvidenceError("the table has only rows that are empty, so there is nothing to fit to")
        relevant = template.ancestors(seen)
        complete = {at for at in seen if at in self.values or sequences.states_of(at).min() >= 0}
        is_used = np.any(
            [(sequences.states >= 0).any(axis=1), *(~np.isnan(own) for own in self.values.values())], axis=0
        )
        self.total, self.rows = float(len(sequences.states)), int(is_used.sum())
        self.is_informed = np.array([family[-1].variable in relevant for family in template.families])
        self.has_gaps, self.unused_columns = not relevant <= complete, sequences.unused_columns
        self.hidden = variables.named(at for at in every if at not in seen)
        self.irrelevant = variables.named(at for at in every if at not in relevant)
        originals = (name if name in variables else name.name for name in template.network.variables)
        self.is_incomplete = np.array([variables.position(name) not in complete for name in originals])
        self.counts = _complete_counts(template, sequences)
        self._query = programs.query(sequences, Goal.COUNT)

    def require_possible(self) -> None:
        """Raise for a step that picks a zero."""
        if self.counts[np.isneginf(self.tables.log_values())].any():
            self.expect(self.tables, {})  # This raises an error that names the step.

    def expect(self, tables: Tables, normals: Normals) -> Expected:
        """One pass over the steps and any measurements, under other numbers for the tables."""
        template, sequences, query, firsts = self._programs.template, self._sequences, self._query, {}
        carriers = {at: template.carrier(at) for at in normals}
        if normals:
            sequences = sequences.with_logs(
                (carriers[at], log_densities(self.values[at], *normals[at])) for at in normals
            )
            soft = sequences.columns.logs
            firsts = dict(
                zip(soft, starts_of(template.variables.cardinalities[list(soft)]).tolist(), strict=False)
            )
            if template.static.union(template.variables.real, sequences.columns.states).isdisjoint(soft):
                self._raise_far_densities(sequences, tables, firsts)
            query = self._programs.query(sequences, Goal.COUNT, soft)
        outcome = self._programs.run(query, sequences, self._settings, StepEntries(tables))
        require_possible(outcome, sequences, ". A zero in a given table stays zero")
        sums = {
            at: moments_of(self.values[at], outcome.marginals, firsts[carriers[at]], *normals[at])
            for at in normals
        }
        return Expected(float(outcome.log_weights.sum()), outcome.counts, sums)

    def _raise_far_densities(self, sequences: Sequences, tables: Tables, firsts: dict[int, int]) -> None:
        """Densities far below a step's best would force the whole pass into logs, which is much slower.

        With no zeros in the tables, a hidden variable can change state at any one step for a bounded cost.
        Beyond that cost and a wide margin, a density has no effect on any digit, so it may as well be there.
        """
        template = self._programs.template
        is_discrete = [family[-1].variable not in template.variables.real for family in template.families]
        least = np.minimum.reduceat(tables.log_values(), tables.value_starts)[is_discrete].sum()
        depth = float((template.order + 1) * least - _MARGIN)
        for at, first in firsts.items():
            _raise_to(sequences.logs, first, template.variables.cardinalities.item(at), depth)


@kernel_with(lambda logs, *_: 1e-6 * logs.size)
def _raise_to(logs: Floats, first: int, count: int, depth: float) -> None:
    """Raise each row's logs in some columns to at least their largest plus `depth`, which is negative."""
    for row in range(len(logs)):
        largest = -math.inf
        for at in range(first, first + count):
            largest = max(largest, logs[row, at])
        for at in range(first, first + count):
            logs[row, at] = max(logs[row, at], largest + depth)


def _complete_counts(template: Template, sequences: Sequences) -> Floats:
    """How often each entry is picked at a step that observes all of its table's variables."""
    tables, starts = outline_of(template.network).tables, sequences.starts
    counts, observed = np.zeros(len(tables.values)), set(sequences.columns.states)
    countable = [
        at for at, family in enumerate(template.families) if observed >= {node.variable for node in family}
    ]
    if not countable:
        return counts
    steps = np.minimum(sequences.steps_of(np.arange(starts[-1])), template.order)
    in_use = np.array([template.tables_at(step) for step in range(template.order + 1)])
    for number in countable:
        family = template.families[number]
        child = family[-1].variable
        rows = starts[:-1] if child in template.static else np.flatnonzero(in_use[steps, child] == number)
        states = np.array([sequences.states_of(variable)[rows + time] for variable, time in family])
        shape = template.variables.cardinalities[[node.variable for node in family]]
        entries = np.ravel_multi_index(tuple(states[:, (states >= 0).all(axis=0)]), tuple(shape))
        counts[tables.value_starts[number] :][: tables.sizes[number]] = np.bincount(
            entries, minlength=shape.prod()
        )
    return counts


def numbered_factors(template: Template, names: Any) -> Any:
    """The factor `names`, with each child's name replaced by the positions of all its tables."""
    if not isinstance(names, Iterable):
        return names
    numbered: list[Any] = []
    for name in [names] if isinstance(names, str) else names:
        is_child = not isinstance(name, Integral) and name in template.variables
        child = template.variables.position(name) if is_child else None
        numbered += [name] if child is None else template.tables_of(child)
    return numbered


def tied_by_lag(template: Template, groups: Any) -> Any:
    """Groups of tied factors, with each group of whole variables split into one for each of their tables."""
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        return groups
    return [part for group in groups for part in _by_lag(template, numbered_factors(template, group))]


def _by_lag(template: Template, group: Any) -> list[Any]:
    """Tying whole variables ties their tables with no `Lag`, and then those with each longer lag in turn."""
    if not isinstance(group, list) or not all(isinstance(number, Integral) for number in group):
        return [group]
    whole = [own for own in map(template.tables_of, range(len(template.variables))) if set(own) <= set(group)]
    is_alike = len(whole) > 1 and len({*map(len, whole)}) == 1 and sum(map(len, whole)) == len(group)
    return [list(tables) for tables in zip(*whole, strict=True)] if is_alike else [group]
