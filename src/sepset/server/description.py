"""What the page needs to draw a model: its nodes, their places, and its edges."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

from sepset.decisions.network import DecisionNetwork, chance_model_of, skeleton_of
from sepset.model.annotations import Pair
from sepset.model.arcs import arcs_only
from sepset.model.model import Model, gates_of, scopes_of
from sepset.model.variables import Name

Layout = Callable[[Model], Mapping[Name, Pair]]

# A larger model is shown only as a list.
MOST_DRAWN = 2_000


def describe(subject: Model | DecisionNetwork, untitled: str, layout: Layout) -> dict[str, Any]:
    """`layout` gives a position to every variable of a Bayesian network."""
    if isinstance(subject, DecisionNetwork):
        kind, model, graph = "decision", chance_model_of(subject), skeleton_of(subject)
        decisions = subject.decisions
    else:
        kind, model, graph, decisions = "bayesian" if subject.is_bayesian else "markov", subject, subject, {}
    variables, edges = scopes_of(model).variables, _edges(graph)
    names = [str(name) for name in graph.variables]
    positions: Mapping[Name, Pair] = {}
    if 0 < len(names) <= MOST_DRAWN:
        positions = layout(graph if graph.is_bayesian else _directed(graph, edges))
    titles, comments = graph.titles, graph.comments
    nodes = []
    for at, name in enumerate(graph.variables):
        labels = variables.labels[at] if at < len(variables) else None
        nodes.append(
            {
                "name": names[at],
                "kind": "utility" if labels is None else "decision" if name in decisions else "chance",
                "title": titles.get(name, ""),
                "comment": comments.get(name, ""),
                "labels": [] if labels is None or labels.is_real else list(map(str, labels.values)),
                "takes_numbers": labels is not None and labels.takes_numbers,
                "position": positions.get(name),
            }
        )
    return {
        "title": subject.title or untitled,
        "comment": subject.comment,
        "kind": kind,
        "nodes": nodes,
        "edges": [(names[tail], names[head]) for tail, head in edges],
        "saved_evidence": findings_as_text(subject.saved_evidence),
    }


def findings_as_text(findings: Mapping[Name, Any]) -> dict[str, str | list[str]]:
    """Findings as a request would give them."""
    return {
        str(name): sorted(map(str, label)) if isinstance(label, set | list) else str(label)
        for name, label in findings.items()
    }


def _edges(model: Model) -> list[tuple[int, int]]:
    tables, gates = scopes_of(model).tables, gates_of(model)
    edges: dict[tuple[int, int], None] = {}
    for number in range(len(tables.sizes)):
        scope = tables.scope(number)
        if model.is_bayesian or number in gates:
            edges.update(dict.fromkeys((parent, scope[-1]) for parent in scope[:-1]))
        else:
            edges.update(dict.fromkeys(combinations(sorted(scope), 2)))
    return list(edges)


def _directed(model: Model, edges: list[tuple[int, int]]) -> Model:
    """A Markov network's graph with each edge pointing to the later variable, to be laid out in layers."""
    parents = defaultdict(set)
    for edge in edges:
        parents[max(edge)].add(min(edge))
    graph = arcs_only(model.variables, (sorted(parents[at]) for at in range(len(model.variables))))
    return graph.annotate(positions=model.positions)
