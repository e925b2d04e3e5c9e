"""Pictures of a model: its graph, its factors, its posterior and its super nodes."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain, cycle
from typing import Any

import numpy as np

from sepset.cases.table import table_of
from sepset.decisions.network import DecisionNetwork
from sepset.inference.posterior import Posterior
from sepset.model.factor import Factor
from sepset.model.model import Model, arcs_only, graph_of, scopes_of
from sepset.model.printing import counted, format_mean, format_probability, short
from sepset.model.supernodes import checked_groups
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import DynamicModel
from sepset.temporal.template import Lag
from sepset.views.excerpts import Excerpt, Focus, busiest, excerpt, layers, springs
from sepset.views.graphviz import (
    BLUE,
    INK,
    LINE,
    ORANGE,
    PALE_BLUE,
    PALE_GREY,
    PALE_ORANGE,
    Dot,
    aside,
    escaped,
    smaller,
    stacked,
)

_MOST_BARS, _BAR_POINTS = 8, 60
# So many children in one layer would make a strip. Nodes are wider than high, so their grid is not square.
_MANY_CHILDREN, _COLUMNS_PER_ROW = 12, 0.7
_GROUP_COLOURS = ["#fbd9b5", "#c9e7c4", "#e0d0f0", "#fbeaa7", "#f7cbd5", "#bfe5e6", "#dfd3c3", "#c8d5f7"]


# Graphviz's attributes for some nodes by name, or for some edges by (parent, child).
Looks = Mapping[Any, Mapping[str, Any]]


def network(model: Model, focus: Focus, directed: bool, looks: Looks, edge_looks: Looks) -> Dot:
    """The variables, joined from parent to child or else wherever they share a factor."""
    dot, part = _skeleton(model, focus, directed, not directed, edge_looks)
    names = scopes_of(model).variables.names
    for variable in part.nodes:
        name = names[variable]
        dot.node(f"v{variable}", escaped(short(name)), variable in part.cut, **looks.get(name, {}))
    return dot


def decision_looks(network: DecisionNetwork) -> dict[Name, dict[str, object]]:
    """Graphviz attributes: ovals for chance variables, boxes for decisions and diamonds for utilities."""
    oval: dict[str, object] = {"shape": "ellipse", "style": "filled"}
    box = oval | {"shape": "box", "color": "#2e7d46", "fillcolor": "#e4f3e7"}
    diamond = oval | {"shape": "diamond", "color": "#9a7400", "fillcolor": "#fdf3cf", "margin": 0.02}
    utilities = {utility.name: diamond for utility in network.utilities}
    return dict.fromkeys(network.variables, oval) | dict.fromkeys(network.decisions, box) | utilities


def strength_looks(model: Model, strengths: Any) -> Looks:
    """A width and a label for each edge, from the rows of `edge_strengths`. One that has no row is dashed."""
    if not isinstance(strengths, list):
        table, wanted = table_of(strengths), ("parent", "child", "strength")
        if absent := [name for name in wanted if name not in table.names]:
            raise ModelError(f"strengths= has no column {absent[0]!r}; make it with edge_strengths")
        batch = table.whole()
        columns = [batch.columns[table.names.index(name)] for name in wanted]
        strengths = [[column.cell(row) for column in columns] for row in range(len(batch.lines))]
    known = {frozenset(map(str, row[:2])): float(row[2]) for row in strengths}
    looks = {}
    for edge in ((parent, child) for child in model.variables for parent in model.parents(child)):
        strength = known.get(frozenset(map(str, edge)), 0.0)
        looks[edge] = {
            "penwidth": round(0.5 + 3.5 * strength, 2),
            "label": aside(f" {strength:.2f}") if strength else "",
            "style": "solid" if strength else "dashed",
        }
    return looks


def one_step(model: DynamicModel) -> tuple[Model, dict[Name, dict[str, object]]]:
    """The arcs of any late step, among variables of one state, and the looks of those from earlier steps."""

    def longest_lag(scope: tuple[Name, ...]) -> int:
        return max(member.steps if isinstance(member, Lag) else 0 for member in scope)

    scopes = {scope[-1]: scope for scope in sorted((each.scope for each in model.factors), key=longest_lag)}
    lags = dict.fromkeys(member for scope in scopes.values() for member in scope if isinstance(member, Lag))
    places = {name: place for place, name in enumerate([*model.variables, *lags])}
    nodes = arcs_only(places, ([*map(places.__getitem__, scopes.get(name, ())[:-1])] for name in places))
    return nodes, {lag: {"color": LINE, "fillcolor": PALE_GREY} for lag in lags}


def _skeleton(
    model: Model, focus: Focus, directed: bool, on_springs: bool, looks: Looks
) -> tuple[Dot, Excerpt]:
    """The edges of a model's graph, and the variables that the caller is to add."""
    variables, graph = scopes_of(model).variables, graph_of(model)
    centre = focus.around or busiest(model)

    def family(variable: int) -> list[int]:
        return graph.parents(variable) + graph.children(variable)

    part = excerpt(family if directed else graph.neighbours, len(variables), centre, focus.limit)
    caption = part.caption("variables", variables, centre)
    edges = [edge[::-1] if directed and edge[1] in graph.parents(edge[0]) else edge for edge in part.edges]
    hub, count = max(Counter(tail for tail, _ in edges).items(), key=lambda item: item[1], default=(0, 0))
    if directed and count >= _MANY_CHILDREN and not looks:
        children = [head for tail, head in edges if tail == hub]
        edges = [edge for edge in edges if edge[0] != hub]
        caption = [f"{short(variables.names[hub])} is a parent of every variable in the box.", *caption]
        dot = Dot(caption, layers(part._replace(edges=edges)) | {"compound": "true"}, directed)
        _box_children(dot, hub, children, edges)
    else:
        dot = Dot(caption, springs(part) if on_springs else layers(part), directed)
    for tail, head in edges:
        dot.edge(f"v{tail}", f"v{head}", **looks.get(tuple(variables.named([tail, head])), {}))
    return dot, part


def _box_children(dot: Dot, hub: int, children: list[int], edges: list[tuple[int, int]]) -> None:
    """One arrow to a box stands for an arrow to each child. Those with no other edge form a grid."""
    linked, heads = set(chain.from_iterable(edges)), {head for _, head in edges}
    loose = [child for child in children if child not in linked]
    columns = math.ceil(math.sqrt(len(loose) * _COLUMNS_PER_ROW))
    with dot.box("children", "", style="rounded", color=LINE, margin=12):
        for child in children:
            dot.include(f"v{child}")
    for upper, lower in zip(loose, loose[columns:], strict=False):
        dot.edge(f"v{upper}", f"v{lower}", style="invis")
    top = loose[:columns] or [child for child in children if child not in heads] or children
    dot.edge(f"v{hub}", f"v{top[len(top) // 2]}", lhead="cluster_children", minlen=2, penwidth=2)


def factor_graph(model: Model, focus: Focus) -> Dot:
    """A square for each factor, joined to the variables of its scope."""
    variables, tables = scopes_of(model)
    graph, count = graph_of(model), len(variables)

    def neighbours(node: int) -> list[int]:
        return (
            [count + factor for factor in graph.holders(node)] if node < count else tables.scope(node - count)
        )

    centre = focus.around or busiest(model)
    part = excerpt(neighbours, count + len(tables.sizes), centre, focus.limit)
    layout = layers(part, gap=0.25) if model.is_bayesian else springs(part)
    dot = Dot(part.caption("variables and factors", variables, centre), layout)
    square = {"style": "filled", "color": INK, "fillcolor": PALE_GREY, "width": 0.3, "height": 0.3}
    for node in part.nodes:
        if node < count:
            dot.node(f"v{node}", escaped(short(variables.names[node])), node in part.cut)
        else:
            label = f"φ{node - count + 1}"
            dot.node(f"f{node - count}", smaller(label), node in part.cut, margin=0.03, **square)
    for variable, node in part.edges:
        ends = [f"v{variable}", f"f{node - count}"]
        # The last variable hangs below its factor, so that a Bayesian network keeps its shape.
        dot.edge(*(ends[::-1] if tables.scope(node - count)[-1] == variable else ends))
    return dot


def posterior_bars(posterior: Posterior, focus: Focus) -> Dot:
    """The model's graph, with each variable's posterior as bars, and the evidence in another colour."""
    model, variables = posterior.model, scopes_of(posterior.model).variables
    marks = evidence_marks(posterior)
    focus = focus._replace(around=focus.around or list(map(variables.position, marks))[:1])
    dot, part = _skeleton(model, focus, model.is_bayesian, False, {})
    marginals = posterior.marginals(
        variables.named(at for at in part.nodes if not variables.labels[at].is_real)
    )
    for variable, name in zip(part.nodes, variables.named(part.nodes), strict=True):
        colour, pale = (ORANGE, PALE_ORANGE) if name in marks else (BLUE, PALE_BLUE)
        if name in marginals:
            label = _bars(marginals[name], marks.get(name), colour)
        else:
            number = format_mean(posterior.mean(name), posterior.sd(name), 4)
            label = stacked(f"<b>{escaped(short(name))}</b>", smaller(escaped(number)))
        dot.node(f"v{variable}", label, variable in part.cut, color=colour, fillcolor=pale, margin=0.06)
    return dot


def evidence_marks(posterior: Posterior) -> dict[Name, str]:
    """The kind of evidence on each variable that has any."""
    findings = posterior.evidence.items()
    return dict.fromkeys(posterior.likelihoods | posterior.log_likelihoods, "likelihood") | {
        name: "one of several" if isinstance(finding, set) else "observed" for name, finding in findings
    }


def _bars(marginal: Factor, mark: str | None, colour: str) -> str:
    values, labels = marginal.values, marginal.labels[0]
    ranked = np.argsort(-values, kind="stable")
    shown = len(values) if len(values) <= _MOST_BARS else _MOST_BARS - 1
    bars = [(short(labels[state]), values[state]) for state in sorted(ranked[:shown])]
    if shown < len(values):
        bars.append((f"({len(values) - shown:,} others)", values[ranked[shown:]].sum()))
    headings = [f"<b>{escaped(short(marginal.scope[0]))}</b>", *([aside(mark)] if mark else [])]
    rows = [f'<td colspan="3">{heading}</td>' for heading in headings]
    rows += [
        f'<td align="right">{smaller(escaped(label))}</td><td>{_bar(value, colour)}</td>'
        f'<td align="right">{smaller(escaped(format_probability(value, 3)))}</td>'
        for label, value in bars
    ]
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="1" cellpadding="1">{body}</table>'


def _bar(probability: float, colour: str) -> str:
    filled = round(probability * _BAR_POINTS)
    cells = "".join(
        f'<td width="{width}" height="9" fixedsize="true" bgcolor="{fill}"></td>'
        for width, fill in ((filled, colour), (_BAR_POINTS - filled, "white"))
        if width
    )
    size = f'width="{_BAR_POINTS}" height="9" fixedsize="true"'
    return f'<table border="0" cellspacing="0" cellpadding="0" {size}><tr>{cells}</tr></table>'


def super_nodes(model: Model, groups: Mapping[Name, Iterable[Name]], focus: Focus) -> Dot:
    """The model's graph with a box around each group, and beside it the graph that merging would give."""
    variables = scopes_of(model).variables
    members = checked_groups(variables, groups)
    centre = focus.around or busiest(model)
    part = excerpt(graph_of(model).neighbours, len(variables), centre, focus.limit)
    # A super node goes by the position of its first member.
    names = {group[0]: name for name, group in members.items()}
    node_of = {variable: variable for variable in part.nodes}
    node_of |= {variable: group[0] for group in members.values() for variable in group if variable in node_of}
    links = {(node_of[a], node_of[b]) for edge in part.edges for a, b in (edge, edge[::-1])}
    rank = _outwards(list(node_of.values()), links)
    colours = dict(zip((node for node in rank if node in names), cycle(_GROUP_COLOURS), strict=False))

    dot = Dot(part.caption("variables", variables, centre), {"ranksep": 0.4})

    def add(key: str, variable: int) -> None:
        dot.node(f"{key}{variable}", escaped(short(variables.names[variable])), variable in part.cut)

    with dot.box("groups", "<b>Groups</b>", color=PALE_GREY, style="rounded", margin=14):
        for node in rank:
            if node not in names:
                add("v", node)
                continue
            with dot.box(str(node), "", style="rounded,filled", color=colours[node], margin=8):
                for variable in part.nodes:
                    if node_of[variable] == node:
                        add("v", variable)
    with dot.box("merged", "<b>Merged</b>", color=PALE_GREY, style="rounded", margin=14):
        for node in rank:
            if node not in names:
                add("m", node)
                continue
            states = math.prod(variables.cardinalities[members[names[node]]].tolist())
            label = stacked(escaped(short(names[node])), aside(counted(states, "state")))
            dot.node(f"m{node}", label, color=LINE, fillcolor=colours[node], margin="0.18,0.04")
    for edge in part.edges:
        tail, head = sorted(edge, key=lambda variable: rank[node_of[variable]])
        dot.edge(f"v{tail}", f"v{head}")
    for tail, head in sorted(links):
        if rank[tail] < rank[head]:
            dot.edge(f"m{tail}", f"m{head}")
    return dot


def _outwards(nodes: list[int], links: set[tuple[int, int]]) -> dict[int, int]:
    """Number nodes breadth first, so that a merged graph that is a tree is drawn as one."""
    rank: dict[int, int] = {}
    for start in nodes:
        queue = [start]
        for node in queue:
            if node not in rank:
                rank[node] = len(rank)
                queue += sorted(head for tail, head in links if tail == node)
    return rank
