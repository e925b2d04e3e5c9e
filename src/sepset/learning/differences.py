"""`compare`: what changed from one model to another."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from itertools import combinations

from sepset.learning.row_changes import AnyModel, RowChange, changed_rows, is_undirected
from sepset.model.results import ResultList, Row, Tabular
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.runtime.properties import cached_property

Edge = tuple[Name, Name]


class Comparison(Tabular):
    """The differences between two models.

    Attributes
    ----------
    added, removed, reversed
        Lists of (parent, child). A reversed edge is given as the old model has it.
    added_variables, removed_variables
        Lists of names.
    shd
        The structural Hamming distance: the pairs of variables that the two equivalence classes join
        differently. Reversing an edge counts only if that changes what the network can express.
    """

    _headings = RowChange._fields

    def __init__(self, old: AnyModel, new: AnyModel) -> None:
        self.old, self.new = old, new
        before, after = edges_of(old), edges_of(new)
        if is_undirected(old):
            after = {edge[::-1] if edge[::-1] in before else edge: None for edge in after}
        self.added = [edge for edge in after if edge not in before and edge[::-1] not in before]
        self.removed = [edge for edge in before if edge not in after and edge[::-1] not in after]
        self.reversed = [edge for edge in before if edge[::-1] in after]
        self.added_variables = [name for name in new.variables if name not in old.variables]
        self.removed_variables = [name for name in old.variables if name not in new.variables]
        first, second = _equivalence_class(old, before), _equivalence_class(new, after)
        self.shd = sum(first.get(pair) != second.get(pair) for pair in first | second)

    @property
    def rows(self) -> ResultList[RowChange]:
        """The rows that differ, over the parents of both tables, with the largest change first."""
        return self._changes[0]

    @property
    def not_compared(self) -> list[Name]:
        """The variables whose two tables have other labels or no numbers, or are too large to compare."""
        return self._changes[1]

    @cached_property
    def _changes(self) -> tuple[ResultList[RowChange], list[Name]]:
        return changed_rows(self.old, self.new)

    def _rows(self) -> Iterable[Row]:
        return self.rows._rows()

    def __repr__(self) -> str:
        edges = (
            f"{len(self.added):,} added, {len(self.removed):,} removed and {len(self.reversed):,} reversed"
        )
        return f"<Comparison: edges {edges}; structural Hamming distance {self.shd:,}>"


def compare(old: AnyModel, new: AnyModel) -> Comparison:
    """The edges and the rows of tables that differ between two models of one kind.

    Variables and labels are matched by name, in any order.

    Examples
    --------
    >>> old = asia().model
    >>> changes = compare(old, old.set("cancer", {"smoker": "yes"}, {"yes": 0.2}))
    >>> changes.shd, changes.rows[0].given, round(changes.rows[0].distance, 6)
    (0, {'smoker': 'yes'}, 0.1)
    """
    for model in (old, new):
        if not isinstance(model, AnyModel):
            raise ModelError(f"expected two models, not a {type(model).__name__}; sepset.load reads a file")
    if type(old) is not type(new) or is_undirected(old) != is_undirected(new):
        raise ModelError(f"only models of one kind can be compared, and not {old!r} with {new!r}")
    return Comparison(old, new)


def edges_of(model: AnyModel) -> dict[Edge, None]:
    """Each edge once, in order. Those of a dynamic model are of its later steps."""
    if is_undirected(model):
        pairs = (pair for factor in model.factors for pair in combinations(factor.scope, 2))
        return dict.fromkeys({frozenset(pair): pair for pair in pairs}.values())
    return {(parent, child): None for child in nodes_of(model) for parent in model.parents(child)}


def nodes_of(model: AnyModel) -> list[Name]:
    """The variables, and then any utilities."""
    return [*model.variables, *(each.name for each in getattr(model, "utilities", ()))]


def _equivalence_class(model: AnyModel, edges: Mapping[Edge, None]) -> dict[frozenset[Name], Edge | bool]:
    """For each pair that is joined, its edge if that is compelled, or else True. By Chickering (1995)."""
    if is_undirected(model):
        return dict.fromkeys(map(frozenset, edges), True)
    parents: dict[Name, set[Name]] = {node: set() for edge in edges for node in edge}
    for parent, child in edges:
        parents[child].add(parent)
    # Time and decisions fix the direction of their edges, as two parents of their own would.
    for node, own in parents.items():
        if node not in model.variables or node in getattr(model, "decisions", ()):
            own.update((object(), object()))
    places = {node: place for place, node in enumerate(TopologicalSorter(parents).static_order())}
    compelled: dict[Name, set[Name]] = {}
    for child in places:
        own, compelled[child] = parents.get(child, set()), set()
        if own:
            last = max(own, key=places.__getitem__)
            is_fixed = not (compelled[last] <= own and own - {last} <= parents.get(last, set()))
            compelled[child] = own if is_fixed else compelled[last]
    return {frozenset(edge): edge if edge[0] in compelled[edge[1]] else True for edge in edges}
