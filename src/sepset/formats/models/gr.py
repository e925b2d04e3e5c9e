"""PACE graphs, and what PACE's tree decompositions share with them.

A graph is the line `p tw VERTICES EDGES`, and then a line for each edge. Loops are dropped. In both formats a
line that starts with `c` is a comment, and written files give the variables' names in such lines.
"""

import re
from collections.abc import Iterator

import numpy as np

from sepset.formats.models.tokens import Tokens
from sepset.formats.source import Source
from sepset.model.model import Model, assemble, outline_of
from sepset.model.printing import printable
from sepset.model.tables import Tables
from sepset.model.variables import Index, Variables

MOST_VERTICES = 5_000_000
# Patterns for one line, in which a space stands for any blank but a line end.
PAIR = r"[0-9]{1,18} +[0-9]{1,18}"


def read_gr(source: Source) -> Model:
    """The variables are 1..n, with two states, and each edge is a factor of ones."""
    tokens = pace_tokens(source, "p tw VERTICES EDGES", PAIR, "an edge, as two vertex numbers")
    size = tokens.integer("the number of vertices", high=MOST_VERTICES)
    declared = tokens.integer("the number of edges")
    ends = np.array(tokens.words[tokens.at :], np.int64)
    if len(ends) != 2 * declared:
        raise tokens.error(f"{declared:,} edges are declared, but the file has {len(ends) // 2:,}")
    if (is_wrong := (ends < 1) | (ends > size)).any():
        at = int(is_wrong.argmax())
        raise tokens.error(f"there is no vertex {ends[at]}; they count from 1 to {size:,}", tokens.at + at)
    edges = ends.reshape(-1, 2)[ends[::2] != ends[1::2]] - 1
    count = len(edges)
    tables = Tables(
        np.arange(0, 2 * count + 1, 2),
        edges.ravel(),
        np.zeros(count, np.int64),
        np.full(count, 4),
        np.zeros(count, np.bool_),
        np.ones(4),
    )
    names = Index(tuple(range(1, size + 1)))
    return assemble(Variables(names, [Index(range(2))] * size, np.full(size, 2)), tables)


def pace_tokens(source: Source, header: str, line_pattern: str, line_meaning: str) -> Tokens:
    """The words from the header's first number on, once every line is known to have the right form."""
    tokens = Tokens(source._replace(text=re.sub(r"(?im)^[^\S\n]*c.*", "", source.text)))
    text, start, form = tokens.source.text, tokens.position(0), header.split()
    first_line = text[start:].partition("\n")[0]
    words = first_line.lower().split()
    if words[:2] != form[:2] or len(words) != len(form):
        found = repr(first_line[:40]) if words else "the end of the file"
        raise tokens.error(f"expected the header '{header}', not {found}", 0)
    misfit = rf"(?i)\n(?! *(?:{line_pattern})? *(?:\n|$))(.*)".replace(" ", r"[^\S\n]")
    if wrong := re.compile(misfit).search(text, start):
        raise tokens.source.error(wrong.end(), f"expected {line_meaning}, not {wrong[1].strip()[:40]!r}")
    tokens.at = 2
    return tokens


def write_gr(model: Model) -> Iterator[str]:
    """The graph that joins variables which share a factor."""
    from sepset.planning.graphs.adjacency import graph_of

    variables, tables = outline_of(model)
    edges = graph_of(tables, len(variables)).edges() + 1
    yield f"p tw {len(variables)} {len(edges)}\n"
    yield from name_comments(variables)
    for first, second in edges.tolist():
        yield f"{first} {second}\n"


def name_comments(variables: Variables) -> Iterator[str]:
    """A comment for each vertex whose variable is not named by its number."""
    for number, name in enumerate(map(printable, variables), 1):
        if name != str(number):
            yield f"c vertex {number} is {name}\n"
