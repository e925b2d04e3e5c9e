"""PACE tree decompositions, as elimination orders. Vertex i is the model's i-th variable.

A file is the line `s td BAGS LARGEST VERTICES`, a line `b NUMBER VERTEX...` for each bag, and a line for each
edge of the tree.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.formats.models.gr import PAIR, name_comments, pace_tokens
from sepset.formats.source import Source
from sepset.model.model import Model, outline_of
from sepset.model.variables import Variables
from sepset.planning.clusters import buckets_of
from sepset.planning.graphs.adjacency import clique_hypergraph, elimination_tree, graph_of, joining, places_in
from sepset.planning.treewidth.sparse_orders import sweep_order
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import FormatError

_MOST_MEMBERS = 50_000_000


class _Decomposition(NamedTuple):
    """Bag `holders[i]` has the vertex `members[i]`. All count from 0, but for the lines of the bags."""

    holders: Ints
    members: Ints
    links: Ints
    lines: Ints


def read_td(source: Source, model: Model) -> Ints:
    """An order whose clusters each lie within a bag, if the file is a tree decomposition of the model."""
    variables, tables = outline_of(model)
    holders, members, links, lines = _parse(source, len(variables))
    ranks, parents = _rooted(source, links, lines)
    pairs = np.sort(holders << 32 | members)

    def holds(bags: Ints, vertices: Ints) -> Ints:
        wanted = bags << 32 | vertices
        return np.searchsorted(pairs, wanted, "right") - np.searchsorted(pairs, wanted)

    # The bags of a vertex are connected if just one of them has a parent that lacks it.
    is_top = holds(parents[holders], members) == 0
    counts = np.bincount(members[is_top], minlength=len(variables))
    if (counts == 0).any():
        raise FormatError(f"{source.name}: {_vertex(variables, counts.argmin())} is in no bag")
    if (counts > 1).any():
        first, second = holders[is_top & (members == counts.argmax())][:2]
        raise source.error_on(
            lines[second],
            f"{_vertex(variables, counts.argmax())} is in bags {first + 1} and {second + 1}, "
            "but not in every bag between them",
        )
    tops = np.empty(len(variables), np.int64)
    tops[members[is_top]] = holders[is_top]
    first, second = graph_of(tables, len(variables)).edges().T
    if (is_apart := holds(tops[first], second) + holds(tops[second], first) == 0).any():
        ends = " and ".join(_vertex(variables, end[is_apart.argmax()]) for end in (first, second))
        raise FormatError(f"{source.name}: no bag has both {ends}, which are joined")
    return np.argsort(-ranks[tops], kind="stable")


def _vertex(variables: Variables, position: int | np.integer) -> str:
    name = variables.names[int(position)]
    return f"vertex {position + 1}" + ("" if str(name) == str(position + 1) else f" ({name!r})")


def _parse(source: Source, size: int) -> _Decomposition:
    tokens = pace_tokens(
        source,
        "s td BAGS LARGEST VERTICES",
        rf"b(?: +[0-9]{{1,18}})++|{PAIR}",
        "a bag, as 'b NUMBER VERTEX...', or an edge, as two bag numbers",
    )
    count, largest, declared = tokens.integers(3, "the header")
    if declared != size:
        raise tokens.error(f"this decomposes a graph of {declared:,} vertices, and the model has {size:,}")
    lines: dict[int, int] = {}
    sizes: list[int] = []
    members: list[int] = []
    links: list[list[int]] = []
    for line, text in enumerate(tokens.source.text.lower().split("\n"), 1):
        if not (words := text.split()) or words[0] == "s":
            continue
        is_bag = words[0] == "b"
        numbers = [int(word) for word in words[is_bag:]]
        bags, vertices = (numbers[:1], numbers[1:]) if is_bag else (numbers, [])
        for noun, given, most in (("bag", bags, count), ("vertex", vertices, size)):
            if wrong := [number for number in given if not 1 <= number <= most]:
                raise source.error_on(line, f"there is no {noun} {wrong[0]}; they count from 1 to {most:,}")
        if not is_bag:
            links.append(bags)
            continue
        if lines.setdefault(bags[0], line) != line:
            raise source.error_on(line, f"bag {bags[0]} was already given on line {lines[bags[0]]}")
        if len(set(vertices)) < len(vertices):
            raise source.error_on(line, f"bag {bags[0]} has a vertex twice")
        sizes.append(len(vertices))
        members += vertices
    if len(lines) != count:
        raise tokens.error(f"{count:,} bags are declared, but the file has {len(lines):,}")
    if max(sizes, default=0) != largest:
        raise tokens.error(f"the largest bag has {max(sizes, default=0):,} vertices, not {largest:,}")
    if len(links) != max(0, count - 1):
        raise tokens.error(
            f"a tree of {count:,} bags has {count - 1:,} edges, but the file has {len(links):,}"
        )
    return _Decomposition(
        np.repeat(np.array(list(lines), np.int64), np.array(sizes, np.int64)) - 1,
        np.array(members, np.int64) - 1,
        np.array(links, np.int64).reshape(-1, 2) - 1,
        np.array([lines[bag] for bag in sorted(lines)], np.int64),
    )


def _rooted(source: Source, links: Ints, lines: Ints) -> tuple[Ints, Ints]:
    """Each bag's rank in a walk down from a root, and its parent or -1."""
    tree = joining(len(lines), links)
    ranks, children = places_in(sweep_order(tree), tree.size), tree.sources()
    is_upward = ranks[tree.neighbours] < ranks[children]
    parents = np.full(tree.size, -1)
    parents[children[is_upward]] = tree.neighbours[is_upward]
    if len(roots := np.flatnonzero(parents < 0)) > 1:
        raise source.error_on(
            lines[roots[1]], f"the bags are not a tree: no path joins bags {roots[0] + 1} and {roots[1] + 1}"
        )
    return ranks, parents


def write_td(model: Model, order: Ints) -> Iterator[str]:
    """The junction tree of an order, less the clusters that lie within another."""
    variables, tables = outline_of(model)
    hypergraph = clique_hypergraph(tables.scope_starts, tables.scopes, np.zeros(len(variables), np.bool_))
    if (members := int(elimination_tree(hypergraph, order).widths.sum()) + len(order)) > _MOST_MEMBERS:
        raise FormatError(
            f"the clusters have {members:,} vertices in all, and the limit is {_MOST_MEMBERS:,}"
        )
    buckets = buckets_of(hypergraph, order)
    bags: list[list[int]] = []
    numbers: list[int] = []
    for bucket in buckets:
        wider = [sender for sender in bucket.senders if len(buckets[sender].separator) == len(bucket.cluster)]
        if not wider:
            bags.append(bucket.cluster)
        numbers.append(numbers[wider[0]] if wider else len(bags))
    yield f"s td {len(bags)} {max(map(len, bags), default=0)} {len(variables)}\n"
    yield from name_comments(variables)
    for number, bag in enumerate(bags, 1):
        yield f"b {number} {' '.join([str(vertex + 1) for vertex in bag])}\n"
    for number, bucket in zip(numbers, buckets, strict=True):
        if bucket.receiver >= 0 and numbers[bucket.receiver] != number:
            yield f"{number} {numbers[bucket.receiver]}\n"
