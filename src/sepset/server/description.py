"""What the page needs to draw a model: its nodes, their places, and its edges."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import Any

from sepset.decisions.information import skeleton_of
from sepset.decisions.network import DecisionNetwork, chance_model_of
from sepset.formats.models.node_positions import complete_layout
from sepset.model.annotations import Pair
from sepset.model.intervals import spans_of
from sepset.model.model import Model, arcs_only, counts_of, gates_of, scopes_of
from sepset.model.variables import Components, Index, Name
from sepset.views.json_documents import as_json

# A larger model is shown only as a list.
MOST_DRAWN = 2_000
_USUAL_SDS = 4


def describe(subject: Model | DecisionNetwork, untitled: str) -> dict[str, Any]:
    """The document of `/api/model`. `untitled` is the title of a model that has none."""
    if isinstance(subject, DecisionNetwork):
        kind, model, graph = "decision", chance_model_of(subject), skeleton_of(subject)
        decisions = subject.decisions
    else:
        kind, model, graph, decisions = "bayesian" if subject.is_bayesian else "markov", subject, subject, {}
    variables, edges = scopes_of(model).variables, _edges(graph)
    names = [str(name) for name in graph.variables]
    positions: Mapping[Name, Pair] = {}
    if 0 < len(names) <= MOST_DRAWN:
        positions = complete_layout(graph if graph.is_bayesian else _directed(graph, edges))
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
                "ranges": [] if labels is None else _ranges(labels),
                "extent": None if labels is None else _extent(labels),
                "position": positions.get(name),
            }
        )
    return {
        "title": subject.title or untitled,
        "comment": subject.comment,
        "kind": kind,
        "has_counts": isinstance(subject, Model) and bool(counts_of(subject)),
        "nodes": nodes,
        "edges": [(names[tail], names[head]) for tail, head in edges],
        "saved_evidence": findings_as_text(subject.saved_evidence),
    }


def _ranges(labels: Index) -> list[dict[str, Any]]:
    """The numbers that each label stands for. It `is_unnamed` if it only spells them."""
    return [
        {
            "label": str(label := labels.values[span.state]),
            "low": as_json(span.low),
            "high": as_json(span.high),
            "has_low": span.has_low,
            "has_high": span.has_high,
            "is_unnamed": label == str(span) or hasattr(label, "closed"),
        }
        for span in (spans_of(labels.values) if labels.bins else ())
    ]


def _extent(labels: Index) -> tuple[float, ...] | None:
    """The lowest and the highest number in the data, or to be expected of a real variable."""
    if isinstance(labels, Components):
        reach = _USUAL_SDS * labels.sds
        return float((labels.means - reach).min()), float((labels.means + reach).max())
    return getattr(labels.values, "extent", None)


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
