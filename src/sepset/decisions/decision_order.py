"""The order of decisions that a file gives only by its arcs."""

from graphlib import CycleError, TopologicalSorter
from itertools import chain

from sepset.decisions.relevance import Diagram, Schedule, stages
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.runtime.errors import ModelError


def earlier_decisions(diagram: Diagram, schedule: Schedule) -> dict[int, int]:
    """For each decision, a bit for each one from which a directed path leads to it, by its place."""
    parents = {**diagram.parents, **schedule}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        path = " -> ".join(map(repr, diagram.variables.named(error.args[1][:20])))
        raise ModelError(f"the network has a cycle: {path}") from None
    bits = {decision: 1 << place for place, decision in enumerate(schedule)}
    above = dict.fromkeys(order, 0)
    for variable in order:
        for parent in parents[variable]:
            above[variable] |= above[parent] | bits.get(parent, 0)
    return {decision: above[decision] for decision in schedule}


def in_order(
    diagram: Diagram, schedule: Schedule, evidence: Evidence = NO_EVIDENCE, recall: bool = True
) -> tuple[Schedule, bool]:
    """The decisions in an order that the arcs allow, and whether they allow others.

    It is refused if another order might have a different value under the evidence. Without `recall`, the
    order changes nothing that a decision knows.
    """
    earlier, order = earlier_decisions(diagram, schedule), list(schedule)
    places = {decision: place for place, decision in enumerate(order)}
    if any(earlier[decision] >> place for decision, place in places.items()):
        order.sort(key=lambda decision: earlier[decision].bit_count())
    if not recall:  # A decision that observes less goes first, and so is not shown what the others see.
        order.sort(key=lambda decision: (earlier[decision].bit_count(), len(schedule[decision])))
    is_total = all(earlier[decision].bit_count() == place for place, decision in enumerate(order))
    for decision in () if is_total or not recall else order:
        ancestors = {each for each in order if earlier[decision] >> places[each] & 1}
        after = [each for each in order if each == decision or earlier[each] >> places[decision] & 1]
        if len(ancestors) + len(after) < len(order) and decision not in evidence.observed:
            latest = {each: schedule[each] for each in sorted(order, key=set(after).__contains__)}
            _refuse_open_order(diagram, latest, decision, ancestors, evidence)
    return {decision: schedule[decision] for decision in order}, not is_total


def _refuse_open_order(
    diagram: Diagram, schedule: Schedule, decision: int, earlier: set[int], evidence: Evidence
) -> None:
    """Taken as late as it can be, a decision must need nothing that it would not know in every order.

    It may need another decision that needs nothing more, since the two can then be chosen together.
    """
    certain = {*earlier, *chain.from_iterable(schedule[each] for each in (*earlier, decision))}
    order = list(schedule)
    observers = {
        variable: each
        for each in reversed(order[: order.index(decision)])
        for variable in schedule[each]
        if variable not in certain and variable not in schedule
    }
    needed = {decision}
    for stage in stages(diagram, schedule, evidence) if observers else ():
        if stage.decision in needed:
            needed = (needed - {stage.decision}) | (set(stage.observations) - certain)
        for variable in sorted(needed & observers.keys()):
            one, other, seen = diagram.variables.named([decision, observers[variable], variable])
            raise ModelError(
                f"the order of the decisions {other!r} and {one!r} is left open, and it matters: {one!r} "
                f"could use {seen!r}, which is known at {other!r}. Add an arc from the earlier to the later"
            )
        if not needed:
            return
