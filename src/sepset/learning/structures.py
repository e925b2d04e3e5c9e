"""Check what is asked of a structure, and find its edges."""

import math
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.cases.headings import column_named
from sepset.cases.observations import Observations
from sepset.inference.settings import check_count
from sepset.learning.chow_liu import naive_bayes, spanning_tree, tree_augmented
from sepset.learning.options import MAX_TREEWIDTH, SAMPLE_SIZE, SCORES, STRUCTURES
from sepset.learning.scores import Gains
from sepset.learning.tabu import TabuSearch
from sepset.learning.width_limit import MOST_LOG2_ENTRIES, WidthLimit
from sepset.model.intervals import is_number
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Flags
from sepset.runtime.errors import ModelError, listing

Edges: TypeAlias = Iterable[tuple[Name, Name]]


class SearchOptions(NamedTuple):
    """The options of the structure search, which the docstring of `learn` describes."""

    score: str | None = None
    equivalent_sample_size: float | None = None
    max_treewidth: int | None = None
    required: Edges | None = None
    forbidden: Edges | None = None


class Structure:
    """A kind of structure with its options, checked against a table's columns before any case is read."""

    def __init__(self, kind: str | Edges, target: Name, search: SearchOptions, names: Sequence[Any]) -> None:
        self._kind, self._target = kind if isinstance(kind, str) else None, target
        if self._kind not in (None, *STRUCTURES):
            raise ModelError(f"structure must be {listing(STRUCTURES)} or a list of edges, not {kind!r}")
        if self._kind in ("naive", "tan") and target is None:
            raise ModelError(f"the structure {kind!r} needs a column to predict; name it with target=")
        for option, value in search._asdict().items():
            if value is not None and self._kind != "search":
                raise ModelError(f"only the structure 'search' takes {option}=")
        score, size, width, required, forbidden = search
        if score not in (None, *SCORES):
            raise ModelError(f"score must be one of {listing(SCORES)}, not {score!r}")
        if size is not None and not (score == "bdeu" and is_number(size) and 0 < size < math.inf):
            raise ModelError("the score 'bdeu' alone takes equivalent_sample_size=, which must be above 0")
        self._sample_size = float(size or SAMPLE_SIZE) if score == "bdeu" else 0.0
        self._width = check_count(MAX_TREEWIDTH if width is None else width, "max_treewidth")
        self._given = _edges(required, "required", names) if self._kind else _edges(kind, "structure", names)
        self._forbidden = _edges(forbidden, "forbidden", names)
        if both := [edge for edge in self._given if edge in self._forbidden]:
            raise ModelError(f"the edge {both[0][0]!r} -> {both[0][1]!r} is both required and forbidden")
        _refuse_cycles(self._given)
        self.needed = {name for edge in self._given for name in edge}

    def parents(self, variables: Variables, cases: Observations) -> list[list[int]]:
        """Each variable's parents."""
        target = 0 if self._target is None else variables.position(self._target)
        match self._kind:
            case "search":
                edges = self._search(variables, cases)
            case "tree":
                edges = spanning_tree(Gains(variables.cardinalities, cases), target)
            case "tan":
                edges = tree_augmented(Gains(variables.cardinalities, cases), target)
            case "naive":
                edges = naive_bayes(len(variables), target)
            case _:
                edges = [(variables.position(tail), variables.position(head)) for tail, head in self._given]
        parents: list[list[int]] = [[] for _ in variables]
        for parent, child in edges:
            parents[child].append(parent)
        return parents

    def _search(self, variables: Variables, cases: Observations) -> list[tuple[int, int]]:
        required, limit = _matrix(variables, self._given), WidthLimit(variables.cardinalities, self._width)
        if not limit.allows([tuple(np.flatnonzero(row).tolist()) for row in required]):
            raise ModelError(
                f"the required edges alone need a width over {self._width}, or a cluster of over "
                f"{2**MOST_LOG2_ENTRIES:,} entries; require fewer, or raise max_treewidth="
            )
        gains = Gains(variables.cardinalities, cases, float(not self._sample_size), self._sample_size)
        return TabuSearch(gains, limit, required, _matrix(variables, self._forbidden)).run()


def _edges(given: Any, role: str, names: Sequence[Any]) -> dict[tuple[Name, Name], None]:
    """Each edge once, in order, by the columns' own names."""
    edges: dict[tuple[Name, Name], None] = {}
    for edge in () if given is None else given if isinstance(given, Iterable) else [given]:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise ModelError(f"{role} must be a list of (parent, child) pairs, and {edge!r} is not one")
        edges[column_named(edge[0], names), column_named(edge[1], names)] = None
    return edges


def _refuse_cycles(edges: Edges) -> None:
    sorter: TopologicalSorter[Name] = TopologicalSorter()
    for parent, child in edges:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        raise ModelError(f"the edges make a cycle: {' -> '.join(map(repr, error.args[1]))}") from None


def _matrix(variables: Variables, edges: Edges) -> Flags:
    """The edges as a matrix of child by parent. Edges of dropped columns are skipped."""
    matrix = np.zeros((len(variables), len(variables)), np.bool_)
    for parent, child in edges:
        if parent in variables and child in variables:
            matrix[variables.position(child), variables.position(parent)] = True
    return matrix
