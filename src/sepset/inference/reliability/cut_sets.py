"""The most probable minimal cut sets, from the binary decision diagram of the top event."""

import math
from typing import NamedTuple

import numpy as np

from sepset.bdd.diagram import Diagram
from sepset.bdd.minimal_sets import heaviest_sets, minimal_sets
from sepset.bdd.nodes import BYTES_PER_NODE
from sepset.engine.execution.refusals import require_time
from sepset.inference.conditioned import Conditioned
from sepset.inference.logic import ROOMS, Attempts
from sepset.inference.reliability.events import Events, events_of
from sepset.inference.simplify import ancestors, root_weights
from sepset.model.bayesian import children_of, is_random
from sepset.model.model import scopes_of
from sepset.model.results import ResultList, Row
from sepset.model.variables import Label, Name
from sepset.planning.cost import PER_CALL
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, TooWideError, listing
from sepset.runtime.memory import fits, require_for_answer

# About what a listed set takes, with the branches that wait beside it.
_BYTES_PER_SET = 1500


class CutSet(NamedTuple):
    """Basic `events` that cause the top event, with none to spare, and the product of their probabilities."""

    events: tuple[Name, ...]
    probability: float

    def _row(self) -> Row:
        return (
            ", ".join(map(str, self.events)) or "(no failure is needed)",
            len(self.events),
            self.probability,
        )


def cut_sets(given: Conditioned, top: int, count: int | None, on: Label) -> ResultList[CutSet]:
    """The `count` most probable minimal cut sets of a top event, or all of them."""
    planner = given.planner
    events = events_of(given, top, given.evidence.variables(), on)
    _require_logic(given, top)
    given.log_normalizer()
    logs, _ = root_weights(planner.tables, given.evidence, events.basic)
    family = _family_of_cut_sets(given, events, logs)
    log_failed = np.zeros(len(planner.variables))
    log_failed[events.basic] = logs[np.arange(len(logs)), events.failed]

    log_total = family.log_totals(np.zeros((len(family.roots), 2))).item(family.wanted[0])
    total = round(math.exp(min(log_total, 700)))
    count = total if count is None else min(count, total)
    task = f"Listing {count:,} cut sets"
    require_for_answer(_BYTES_PER_SET * count, planner.settings.memory, task, "Ask for fewer.")
    require_time(PER_CALL * count, planner.settings, task)
    sets = (
        sorted(family.roots[list(each)].tolist())
        for each in heaviest_sets(family, log_failed[family.roots], count)
    )
    ranked = sorted((-math.fsum(log_failed[each]), len(each), each) for each in sets)
    found = (CutSet(planner.variables.named(each), math.exp(-cost)) for cost, _, each in ranked)
    return ResultList(found, ("events", "order", "probability"))


def _family_of_cut_sets(given: Conditioned, events: Events, logs: Floats) -> Diagram:
    """All the minimal cut sets. An event that `logs` make certain is treated as observed."""
    is_certain, memory = logs.min(axis=1) == -np.inf, given.planner.settings.memory
    certain = dict(
        zip(events.basic[is_certain].tolist(), logs[is_certain].argmax(axis=1).tolist(), strict=True)
    )
    evidence = given.evidence._replace(observed=given.evidence.observed | certain)
    attempts = Attempts(given.planner, evidence, [events.top], events.basic[events.failed == 0].tolist())
    if diagram := attempts.within(math.inf):
        for room in ROOMS:
            is_worth_trying = room > len(diagram.fields) and fits(BYTES_PER_NODE * room, memory)
            if is_worth_trying and (family := minimal_sets(diagram, diagram.wanted[events.top_failed], room)):
                return family
    raise TooWideError(
        f"The decision diagram of these cut sets needs over {ROOMS[-1]:,} nodes, or more than the memory "
        "budget or the work limit allows. You can ask about a lower gate; observe more events; "
        "raise memory=; raise work_limit=."
    )


def _require_logic(given: Conditioned, top: int) -> None:
    variables, tables = scopes_of(given.planner.model)
    if measured := variables.named(given.evidence.measured):
        raise ModelError(
            f"cut sets take no measurement, such as that of {measured[0]!r}; give its densities as a "
            "likelihood on the basic event"
        )
    is_uncertain = is_random(tables)
    is_uncertain[list(given.planner.gates)] = [gate.is_noisy for gate in given.planner.gates.values()]
    is_uncertain |= np.isin(children_of(tables), list(given.evidence.likelihoods))
    is_needed = ancestors(tables, [top, *given.evidence.variables()])[children_of(tables)]
    is_root = np.diff(tables.scope_starts) == 1
    if wrong := children_of(tables)[is_needed & np.where(is_root, tables.sizes != 2, is_uncertain)].tolist():
        raise ModelError(
            "cut sets need gates that follow from their inputs and basic events with two labels, with no "
            f"likelihood on a gate, unlike {listing(variables.named(wrong))}. Give each random cause a "
            "basic event of its own"
        )
