"""Places for the nodes of a Bayesian network that have none, so that an editor opens it readably."""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from sepset.model.annotations import Pair
from sepset.model.bayesian import topological_order
from sepset.model.model import Model, annotations_of, outline_of
from sepset.model.variables import Name

BOX = (120, 48)
_COLUMN, _ROW = 150, 100
_LEAST_COLUMNS = 10


def complete_layout(model: Model) -> dict[Name, Pair]:
    """A position for every variable. Those that have none go in rows, beside those that have."""
    variables, tables = outline_of(model)
    known, sizes = dict(model.positions), annotations_of(model).sizes
    if len(known) == len(variables):
        return known
    left = max((x + sizes.get(name, BOX)[0] / 2 for name, (x, _) in known.items()), default=0) + _COLUMN / 2
    top = min((y for _, y in known.values()), default=_ROW / 2)
    scopes = {scope[-1]: scope[:-1] for scope in map(tables.scope, range(len(tables.sizes)))}
    missing = [at for at in topological_order(tables) if variables.names[at] not in known]
    places = _in_rows(
        {at: [one for one in scopes[at] if variables.names[one] not in known] for at in missing}
    )
    return known | {
        variables.names[at]: (round(left + column * _COLUMN), round(top + row * _ROW))
        for at, (column, row) in places.items()
    }


def _in_rows(parents: dict[int, list[int]]) -> dict[int, tuple[float, int]]:
    """Each node's column and row: below all its parents, and near them. Parents come first in the mapping."""
    depths: dict[int, int] = {}
    for node, own in parents.items():
        depths[node] = 1 + max(map(depths.__getitem__, own), default=-1)
    first_child: dict[int, int] = {}
    for node in sorted(parents, key=depths.__getitem__):
        for parent in parents[node]:
            first_child.setdefault(parent, node)
    layers = defaultdict(list)
    for node, own in parents.items():  # A root sinks to just above its first child, to keep its arc short.
        layers[depths[first_child[node]] - 1 if not own and node in first_child else depths[node]].append(
            node
        )
    width = min(max(map(len, layers.values())), max(_LEAST_COLUMNS, math.isqrt(2 * len(parents))))
    places: dict[int, tuple[float, int]] = {}

    def pull(node: int) -> float:
        """The mean column of its parents or, for a root, of its child's other parents."""
        near = parents[node] or parents.get(first_child.get(node, -1), [])
        above = (each for one in near[:width] for each in ([one] if one in places else parents[one][:1]))
        return fmean([places[one][0] for one in above if one in places] or [width / 2])

    row = 0
    for depth in sorted(layers):
        layer = sorted(layers[depth], key=lambda node: (pull(node), first_child.get(node, node)))
        count = -(-len(layer) // width)
        for offset in range(count):  # A long layer is dealt out over several rows, which keeps its order.
            nodes = layer[offset::count]
            places |= {node: (at + (width - len(nodes)) / 2, row + offset) for at, node in enumerate(nodes)}
        row += count
    return places


def flipped(positions: Mapping[Name, Pair]) -> dict[Name, Pair]:
    """Flip positions vertically, for a format whose y grows upwards. The range of y stays the same."""
    heights = [y for _, y in positions.values()]
    total = min(heights, default=0) + max(heights, default=0)
    return {name: (x, total - y) for name, (x, y) in positions.items()}
