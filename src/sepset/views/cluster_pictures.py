"""Pictures of an elimination order: the edges that it fills in, and its junction tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.model.graph import Graph
from sepset.model.printing import counted, joined, short
from sepset.model.tables import Tables
from sepset.runtime.errors import ModelError
from sepset.views.excerpts import Excerpt, Focus, excerpt, layers, springs
from sepset.views.graphviz import LINE, ORANGE, PALE_GREY, PALE_ORANGE, Dot, aside, escaped, smaller, stacked
from sepset.views.outline import Outline

_LINE_LETTERS, _MOST_NAMES, _MOST_FACTORS = 24, 24, 4


class Filled(NamedTuple):
    """Part of the graph once an order has filled it in. `added` has the step, from 0, of each new edge."""

    part: Excerpt
    added: dict[tuple[int, int], int]

    def added_at(self, index: int) -> list[tuple[int, int]]:
        """The edges that one step fills in."""
        return [edge for edge, step in self.added.items() if step == index]


def filled(outline: Outline, seeds: list[int], limit: int) -> Filled:
    """The filled-in graph around some variables."""
    clusters = [bucket.cluster for bucket in outline.buckets]
    scopes = Tables.pack(clusters, [np.empty(0)] * len(clusters))
    graph = Graph(len(outline.variables), outline.tables.extend(scopes), is_bayesian=False)
    part = excerpt(graph.neighbours, len(outline.variables), seeds, limit)
    holders = {variable: set(graph.holders(variable)) for variable in part.nodes}
    # An edge comes from the first scope that holds both its ends, and the factors' come before the clusters.
    steps = {(a, b): min(holders[a] & holders[b]) - len(outline.tables.sizes) for a, b in part.edges}
    return Filled(part, {edge: step for edge, step in steps.items() if step >= 0})


def fill_in(outline: Outline, focus: Focus) -> Dot:
    """The undirected graph, with each variable's turn in the order and the edges that the order adds."""
    centre = _centre(outline, focus)
    graph = filled(outline, centre, focus.limit)
    caption = [
        f"Width {outline.width}, with {counted(len(graph.added), 'fill-in edge')} dashed here.",
        "Each variable has the step that removes it.",
        *graph.part.caption("variables", outline.variables, centre),
    ]
    return filled_graph(outline, graph, caption)


def filled_graph(outline: Outline, graph: Filled, caption: list[str]) -> Dot:
    """Variable i is the node `vi`."""
    dot = Dot(caption, springs(graph.part))
    for variable in graph.part.nodes:
        name, is_cut = escaped(short(outline.variables.names[variable])), variable in graph.part.cut
        if variable in outline.step_of:
            dot.node(f"v{variable}", f"{name}<br/>{aside(str(outline.step_of[variable] + 1))}", is_cut)
        else:
            dot.node(f"v{variable}", name, is_cut, color=LINE, fillcolor=PALE_GREY)
    # Slack springs leave the model its own shape. But fill-in may be all that joins a part of it.
    dashed = {"color": ORANGE, "style": "dashed", "penwidth": 1.6, "len": 99 if graph.part.is_whole else 2}
    for first, second in graph.part.edges:
        dot.edge(f"v{first}", f"v{second}", **(dashed if (first, second) in graph.added else {}))
    return dot


def nearest_clusters(outline: Outline, focus: Focus) -> Excerpt:
    """The clusters around those of some variables, or else around the largest."""
    if stays := [variable for variable in focus.around if variable not in outline.step_of]:
        raise ModelError(f"around: no step removes {outline.variables.names[stays[0]]!r}")
    seeds = [outline.step_of[variable] for variable in focus.around]
    return excerpt(outline.neighbours, len(outline.buckets), seeds or outline.largest, focus.limit)


def junction_tree(outline: Outline, focus: Focus) -> Dot:
    """The clusters with their factors and sizes, and the separators between them."""
    part = nearest_clusters(outline, focus)
    caption = [
        f"Width {outline.width}, with {entries(sum(outline.sizes))} in all.",
        "A cluster removes its bold variable. The largest are orange.",
        *part.caption("clusters", outline.variables, _centre(outline, focus)),
    ]
    largest = [index for index in part.nodes if outline.sizes[index] == outline.sizes[outline.largest[0]]]
    return cluster_tree(outline, part, Dot(caption, layers(part, gap=0.18)), largest)


def cluster_tree(outline: Outline, part: Excerpt, dot: Dot, marked: Sequence[int] = ()) -> Dot:
    """Add the tree to a graph. Cluster i is the node `ci`, and the separator that it sends over is `si`."""
    for index in part.nodes:
        bucket = outline.buckets[index]
        factors = [joined([f"φ{number + 1}" for number in bucket.factors], _MOST_FACTORS)]
        label = stacked(
            aside(f"Cluster {index + 1}"),
            *_name_lines(outline, bucket.separator, bucket.variable),
            aside(*(factors if bucket.factors else []), entries(outline.sizes[index])),
        )
        colours = {"color": ORANGE, "fillcolor": PALE_ORANGE} if index in marked else {}
        dot.node(f"c{index}", label, index in part.cut, margin="0.08,0.04", **colours)
    for sender, receiver in part.edges:
        separator = outline.buckets[sender].separator
        names = map(smaller, _name_lines(outline, separator))
        label = stacked(*names, aside(f"τ{sender + 1}: {entries(outline.entries(separator))}"))
        dot.node(
            f"s{sender}", label, style="filled", color=LINE, fillcolor="white", margin="0.05,0.01", height=0
        )
        dot.edge(f"c{sender}", f"s{sender}")
        dot.edge(f"s{sender}", f"c{receiver}")
    return dot


def _centre(outline: Outline, focus: Focus) -> list[int]:
    return focus.around or [outline.buckets[index].variable for index in outline.largest]


def entries(count: int) -> str:
    """The size of a table, in words."""
    return counted(count, "entry", "entries")


def _name_lines(outline: Outline, scope: list[int], bold: int | None = None) -> list[str]:
    """Names as markup, wrapped between one and the next."""
    lines: list[list[str]] = []
    room = 0
    for variable in ([] if bold is None else [bold]) + scope[:_MOST_NAMES]:
        name = short(outline.variables.names[variable])
        if len(name) >= room:
            lines.append([])
            room = _LINE_LETTERS
        lines[-1].append(f"<b>{escaped(name)}</b>" if variable == bold else escaped(name))
        room -= len(name) + 2
    hidden = len(scope) - _MOST_NAMES
    texts = [", ".join(line) for line in lines] + [f"and {hidden:,} more"] * (hidden > 0)
    return [f"{text}," for text in texts[:-1]] + texts[-1:]
