"""A model's gates as ordinary tables over helper variables, which come after the model's own."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, count as counting
from typing import NamedTuple

import numpy as np

from sepset.model.gates import Chain, Gate
from sepset.model.tables import Tables
from sepset.model.variables import Index, Variables
from sepset.runtime.arrays import Floats, Ints, starts_of

# The inputs of a gate that counts share their links, if those would have more entries than this.
_WORTH_SHARING = 1000


class _Helper:
    """A name that no other variable can have."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<a gate's running total>"


class Place(NamedTuple):
    """Where a gate's helper variables and its new factors lie."""

    helpers: slice
    factors: slice


class Decomposition(NamedTuple):
    """A gate's own factor gives its child by its last total. A Bayesian network stays one."""

    variables: Variables
    tables: Tables
    places: Mapping[int, Place]


def decompose(
    variables: Variables, tables: Tables, gates: Mapping[int, Gate], has_noise: bool = False
) -> Decomposition:
    """Every chain takes its inputs in the model's order, so that chains which share inputs run side by side.

    A gate's new factors are its first total, and a link for each input. With `has_noise`, the level that an
    input of a noisy gate draws is a variable too, so that the first total and the next factors are the gate's
    `leak` and `effects`, and all tables lie end to end.
    """
    own, counts, places = len(tables.sizes), list[int](), dict[int, Place]()
    outputs, added = _NewFactors(), _NewFactors()
    for number, gate in gates.items():
        chain, (*inputs, child) = gate.chain(), tables.scope(number)
        first, size, count = len(variables) + len(counts), len(chain.start), len(inputs)
        start, total_before = own + len(added.sizes), dict(zip(sorted(inputs), counting(first)))
        sources, sizes, starts = inputs, gate.cardinalities.tolist(), None
        counts += [size] * (count + 1)
        added.extend([(first,)], [size], chain.start)
        if has_noise and gate.is_noisy:
            sources = list(range(first + count + 1, first + 2 * count + 1))
            counts += [size] * count
            added.extend([*zip(inputs, sources, strict=True)], [each * size for each in sizes], chain.effects)
            sizes, links = [size] * count, np.tile(chain.adding.ravel(), count)
        elif gate.threshold and count * size**2 > _WORTH_SHARING and not has_noise:
            links, starts = _shared_links(gate, chain)
        else:
            links = chain.links()
        scopes = [
            (source, total_before[at], total_before[at] + 1)
            for source, at in zip(sources, inputs, strict=True)
        ]
        added.extend(scopes, [each * size**2 for each in sizes], links, starts)
        outputs.extend([(first + count, child)], [chain.output.size], chain.output)
        places[number] = Place(
            slice(first, len(variables) + len(counts)), slice(start, own + len(added.sizes))
        )
    order = np.arange(own + len(added.sizes))
    order[list(gates)] = len(order) + np.arange(len(gates))
    joined = tables.extend(added.tables()).extend(outputs.tables()).take(order)
    return Decomposition(
        with_helper_variables(variables, counts), joined.end_to_end() if has_noise else joined, places
    )


def with_helper_variables(variables: Variables, counts: list[int]) -> Variables:
    """Some variables and then helpers, which have so many states."""
    labels = {count: Index(range(count)) for count in set(counts)}
    names = Index([_Helper() for _ in counts])
    return variables.extend(Variables(names, [labels[count] for count in counts], np.array(counts, np.int64)))


def _shared_links(gate: Gate, chain: Chain) -> tuple[Floats, list[int]]:
    """A counting gate's distinct links, and where each input's starts. A link has about k^2 entries."""
    kinds, rows = (
        list(zip(gate.cardinalities.tolist(), gate.on.tolist(), strict=True)),
        starts_of(gate.cardinalities),
    )
    examples = {kind: chain.effects[rows[at] : rows[at + 1]] for at, kind in enumerate(kinds)}
    sizes = [len(effects) * len(chain.start) ** 2 for effects in examples.values()]
    starts = dict(zip(examples, accumulate(sizes, initial=0), strict=False))
    links = chain._replace(effects=np.concatenate([*examples.values()])).links()
    return links, [starts[kind] for kind in kinds]


class _NewFactors:
    """Factors that are gathered in lists, since arrays for each gate would take most of the time."""

    def __init__(self) -> None:
        self._scopes: list[tuple[int, ...]] = []
        self._values, self._starts, self._end, self.sizes = [np.empty(0)], list[int](), 0, list[int]()

    def extend(
        self,
        scopes: Sequence[tuple[int, ...]],
        sizes: list[int],
        values: Floats,
        starts: list[int] | None = None,
    ) -> None:
        """Their entries lie end to end in `values`, unless they have `starts` there."""
        self._scopes += scopes
        self._starts += (
            [self._end + at for at in starts] if starts else accumulate(sizes[:-1], initial=self._end)
        )
        self._values.append(values)
        self._end += values.size
        self.sizes += sizes

    def tables(self) -> Tables:
        return Tables(
            starts_of(np.fromiter(map(len, self._scopes), np.int64)),
            np.array([variable for scope in self._scopes for variable in scope], np.int64),
            np.array(self._starts, np.int64),
            np.array(self.sizes, np.int64),
            np.zeros(len(self.sizes), np.bool_),
            np.concatenate(self._values, axis=None),
        )


def with_helpers(order: Ints, decomposition: Decomposition, own: int) -> Ints:
    """An order of a model's `own` variables, with each helper just after the last of its neighbours."""
    tables, ranks = decomposition.tables, np.full(len(decomposition.variables), -1)
    ranks[order] = np.arange(len(order))
    is_filled = np.diff(tables.scope_starts) > 0
    latest = np.maximum.reduceat(ranks[tables.scopes], tables.scope_starts[:-1][is_filled])
    np.maximum.at(
        neighbours := ranks.copy(), tables.scopes, np.repeat(latest, np.diff(tables.scope_starts)[is_filled])
    )
    variables = np.append(order, np.arange(own, len(ranks)))
    return variables[np.argsort(np.append(ranks[order], neighbours[own:]), kind="stable")]
