"""What each decision of a network knows, as the arcs that files and pictures show."""

from itertools import pairwise

from sepset.decisions.decision_order import earlier_decisions, in_order
from sepset.decisions.network import DecisionNetwork, network_of
from sepset.decisions.problem import Problem
from sepset.decisions.relevance import Schedule, stages
from sepset.model.model import Model, annotated
from sepset.model.variables import Name


def known_without_recall(network: DecisionNetwork) -> dict[Name, list[Name]] | None:
    """All that each decision knows, if the network does not assume that nothing is forgotten."""
    return None if network._problem.known_without_recall is None else information_arcs(network, False)


def with_recall(network: DecisionNetwork) -> DecisionNetwork:
    """The network as one that forgets nothing."""
    if network._problem.order_is_open:
        in_order(network._problem.diagram, network._problem.schedule)
    return network_of(network._problem._replace(known_without_recall=None), network._annotations)


def refuse_if_recall_matters(network: DecisionNetwork) -> None:
    """Refuse a network that would have another value if it forgot nothing."""
    diagram, schedule, _, _, known, _ = network._problem
    for decision, observations, _ in stages(diagram, schedule) if known else ():
        if known and decision is not None and not set(observations) <= set(known[decision]):
            network.solve()
            return


def has_open_order(network: DecisionNetwork) -> bool:
    """Whether its arcs allow the decisions in another order too."""
    return network._problem.order_is_open


def information_arcs(network: DecisionNetwork, remembered: bool) -> dict[Name, list[Name]]:
    """Each decision's parents, with enough arcs to fix the order unless it is open.

    Programs that assume no memory need what is `remembered` too, where it can bear on the decision.
    """
    named = network._problem.diagram.named(_information_arcs(network._problem, remembered))
    return {decision: list(parents) for decision, parents in named.items()}


def _information_arcs(problem: Problem, remembered: bool) -> Schedule:
    diagram, schedule, _, order_is_open, limited, _ = problem
    if limited is not None:
        return {decision: limited[decision] for decision in schedule}
    parents = {decision: list(known) for decision, known in schedule.items()}
    for decision, observations, _ in stages(diagram, schedule) if remembered else ():
        if decision is not None:
            parents[decision] = list(dict.fromkeys([*parents[decision], *observations]))
    earlier = earlier_decisions(diagram, parents)
    for place, (first, second) in enumerate(pairwise(schedule)):
        if not (order_is_open or earlier[second] >> place & 1):
            parents[second].append(first)
    return parents


def skeleton_of(network: DecisionNetwork) -> Model:
    """The arcs and annotations of all nodes, utilities too, as a model whose variables have one state."""
    nodes = network._problem.arcs(_information_arcs(network._problem, remembered=False))
    return annotated(nodes, network._annotations._asdict())
