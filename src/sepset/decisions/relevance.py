"""What bears on each decision, by the graph alone: which utilities, which observations, and which tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from sepset.model.bayesian import topological_order
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.model import Model, graph_of, outline_of
from sepset.model.variables import Name

# Each decision in the order taken, with what is observed before it.
Schedule: TypeAlias = Mapping[int, Sequence[int]]

# Small utilities share a query, which then carries them all at each step.
_MOST_SHARING, _MOST_SHARED_ENTRIES = 8, 1024


class Diagram:
    """A Bayesian network in which each decision is a uniform root, and the scopes of the utilities."""

    def __init__(self, model: Model, scopes: list[list[int]]) -> None:
        self.model, self.scopes, self.graph = model, scopes, graph_of(model)
        self.variables, tables = outline_of(model)
        self.counts: list[int] = self.variables.cardinalities.tolist()
        self.parents = {variable: self.graph.parents(variable) for variable in topological_order(tables)}

    def named(self, schedule: Schedule) -> dict[Name, tuple[Name, ...]]:
        """A schedule with names in place of positions."""
        return {self.variables.names[at]: self.variables.named(known) for at, known in schedule.items()}

    def latest_causes(self, decisions: Sequence[int]) -> list[int]:
        """For each variable, the place in `decisions` of the last that it is or descends from, or -1."""
        latest = [-1] * len(self.counts)
        for place, decision in enumerate(decisions):
            latest[decision] = place
        for variable, parents in self.parents.items():
            for parent in parents:
                if latest[parent] > latest[variable]:
                    latest[variable] = latest[parent]
        return latest


class Expectation(NamedTuple):
    """One query: the mean of some `terms`, each with its scope, for each joint state of those `given`.

    The tables of the `families`, named by their children, are all that it needs. None stands for all
    ancestors, as at the start, where there is no observation to rule out.
    """

    terms: dict[int, list[int]]
    given: list[int]
    families: list[int] | None


class Stage(NamedTuple):
    """A decision, or None for the start, with its requisite observations and the sum that it maximises.

    Terms are numbered: first the utilities, and then each stage's value as a table over its observations.
    """

    decision: int | None
    observations: list[int]
    expectations: list[Expectation]


def stages(diagram: Diagram, schedule: Schedule, evidence: Evidence = NO_EVIDENCE) -> Iterator[Stage]:
    """From the last decision back to the start. An observed decision has been taken, and has no stage."""
    decisions = [decision for decision in schedule if decision not in evidence.observed]
    latest, graph = diagram.latest_causes(decisions), diagram.graph
    scopes = [[at for at in scope if at not in evidence.observed] for scope in diagram.scopes]
    buckets: list[list[int]] = [[] for _ in range(len(decisions) + 1)]  # The last, -1, is the start's.

    def file(term: int) -> None:
        buckets[max([-1, *map(latest.__getitem__, scopes[term])])].append(term)

    for term in range(len(scopes)):
        file(term)
    # What is known and its ancestors grow with each decision, and then shrink on the way back.
    known, ancestral = dict.fromkeys(evidence.observed, -1), graph.ancestors(evidence.variables())
    additions: list[tuple[list[int], set[int]]] = []
    learned: list[int] = []
    for decision, observations in schedule.items():
        for variable in (*observations, decision):
            if variable not in known:
                known[variable] = len(known)
                learned.append(variable)
        if decision not in evidence.observed:
            additions.append((learned, graph.ancestors(learned, ancestral)))
            ancestral |= additions[-1][1]
            learned = []
    for variable in learned:
        del known[variable]

    def expectation(terms: list[int]) -> Expectation:
        scope = {*chain.from_iterable(scopes[term] for term in terms)}
        families = []
        if not known.keys() >= scope:
            more = graph.ancestors(scope, ancestral)
            ancestral.update(more)
            families = graph.families_reached(scope, known, ancestral)
            ancestral.difference_update(more)
            scope.update(families, *map(diagram.parents.__getitem__, families))
        given = sorted([at for at in scope if known.get(at, -1) >= 0], key=known.__getitem__)
        return Expectation({term: scopes[term] for term in terms}, given, families)

    for place in reversed(range(len(decisions))):
        found = list(map(expectation, _batches(buckets[place], scopes, diagram.counts)))
        requisite = {*chain.from_iterable(each.given for each in found)} - {decisions[place]}
        scopes.append(sorted(requisite, key=known.__getitem__))
        yield Stage(decisions[place], scopes[-1], found)
        file(len(scopes) - 1)
        learned, ancestors = additions.pop()
        ancestral -= ancestors
        for variable in learned:
            del known[variable]
    batches = _batches(buckets[-1], scopes, diagram.counts)
    yield Stage(None, [], [Expectation({at: scopes[at] for at in terms}, [], None) for terms in batches])


def _batches(terms: list[int], scopes: list[list[int]], counts: list[int]) -> Iterator[list[int]]:
    small = []
    for term in terms:
        if math.prod(map(counts.__getitem__, scopes[term])) > _MOST_SHARED_ENTRIES:
            yield [term]
        else:
            small.append(term)
    for start in range(0, len(small), _MOST_SHARING):
        yield small[start : start + _MOST_SHARING]
