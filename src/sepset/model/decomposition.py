"""A model's gates as ordinary tables over helper variables, which come after the model's own."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, count as counting, repeat, zip_longest
from typing import NamedTuple

import numpy as np

from sepset.model.disjunctions import Disjunction, Literal, literal, share_inputs
from sepset.model.gates import Chain, Gate
from sepset.model.tables import Tables
from sepset.model.variables import Index, Variables
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.collector import collector_paused

# The inputs of a gate that counts share their links, if those would have more entries than this.
_WORTH_SHARING = 1000
# A gate that counts is written out as one table if its inputs have at most this many states in all.
_MOST_STATES_OF_A_TABLE = 8


class _Helper:
    """A name that no other variable can have."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<a gate's running total>"


class Place(NamedTuple):
    """Where a noisy or counting gate's helper variables and its new factors lie."""

    helpers: slice
    factors: slice


class Decomposition(NamedTuple):
    """A gate's own factor gives its child by its last total. A Bayesian network stays one."""

    variables: Variables
    tables: Tables
    places: Mapping[int, Place]
    # Whether any inputs that gates share were given a gate of their own.
    shares_inputs: bool = False


@collector_paused()
def decompose(
    variables: Variables,
    tables: Tables,
    gates: Mapping[int, Gate],
    shares_inputs: bool = False,
    has_noise: bool = False,
) -> Decomposition:
    """Every chain takes its inputs in the model's order, so that chains which share inputs run side by side.

    With `has_noise`, the level that an input of a noisy gate draws is a variable too, so that the first total
    and the next factors are the gate's `leak` and `effects`, and all tables lie end to end.
    """
    builder, places, disjunctions = _Builder(variables, tables), dict[int, Place](), dict[int, Disjunction]()
    for number, gate in gates.items():
        if gate.threshold in (1, len(gate.on)):
            disjunctions[number] = _as_disjunction(gate, tables.scope(number))
        elif gate.threshold and len(gate.effects) <= _MOST_STATES_OF_A_TABLE:
            builder.add_table(number, gate)
        else:
            places[number] = builder.add_totals(number, gate, has_noise)
    listed = list(disjunctions.values())
    if shares_inputs:
        share_inputs(listed, len(builder.counts))
        builder.counts += [2] * (len(listed) - len(disjunctions))
    for (output, inputs), own in zip_longest(listed, disjunctions):
        builder.add_disjunction(own, output, sorted(inputs))
    joined = builder.tables()
    return Decomposition(
        with_helper_variables(variables, builder.counts[len(variables) :]),
        joined.end_to_end() if has_noise else joined,
        places,
        len(listed) > len(disjunctions),
    )


def _as_disjunction(gate: Gate, scope: list[int]) -> Disjunction:
    is_or = gate.threshold == 1
    inputs = map(literal, scope, gate.on.tolist(), repeat(is_or), gate.cardinalities.tolist())
    return literal(scope[-1], gate.outputs.item(1), is_or, 2), set(inputs)


class _Builder:
    """A model's factors and variables as its gates are replaced. `counts` has each variable's cardinality."""

    def __init__(self, variables: Variables, tables: Tables) -> None:
        self.counts: list[int] = variables.cardinalities.tolist()
        self._given, self._added, self._outputs = tables, _NewFactors(), _NewFactors()
        self._replaced: list[int] = []
        self._written: dict[int, Floats] = {}

    def tables(self) -> Tables:
        """The model's factors, with each gate's last table in its place, and then the new ones."""
        order = np.arange(len(self._given.sizes) + len(self._added.sizes))
        order[self._replaced] = len(order) + np.arange(len(self._replaced))
        return self._given.extend(self._added.tables()).extend(self._outputs.tables()).take(order)

    def add_table(self, number: int, gate: Gate) -> None:
        """Add a small gate's whole table."""
        if id(gate) not in self._written:
            self._written[id(gate)] = gate.written_out(None)
        self._outputs.add_shared(tuple(self._given.scope(number)), self._written[id(gate)])
        self._replaced.append(number)

    def add_totals(self, number: int, gate: Gate, has_noise: bool) -> Place:
        """Add a gate's first total, and a link to the next total for each input."""
        chain, (*inputs, child), added = gate.chain(), self._given.scope(number), self._added
        first, size, count, own = len(self.counts), len(chain.start), len(inputs), len(self._given.sizes)
        start, total_before = own + len(added.sizes), dict(zip(sorted(inputs), counting(first)))
        sources, sizes, starts = inputs, gate.cardinalities.tolist(), None
        self.counts += [size] * (count + 1)
        added.extend([(first,)], [size], chain.start)
        if has_noise and gate.is_noisy:
            sources = list(range(first + count + 1, first + 2 * count + 1))
            self.counts += [size] * count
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
        self._outputs.extend([(first + count, child)], [chain.output.size], chain.output)
        self._replaced.append(number)
        return Place(slice(first, len(self.counts)), slice(start, own + len(added.sizes)))

    def add_disjunction(self, number: int | None, output: Literal, inputs: list[Literal]) -> None:
        """Add a chain of ORs of two. The last takes the place of factor `number`, if there is one."""
        so_far = inputs[:1]
        for each in inputs[1:]:
            if len(so_far) == 2 or so_far[0][0] == each[0]:  # A variable may be in a scope only once.
                self._add_or(self._added, so_far, helper := (len(self.counts), 1, True))
                self.counts.append(2)
                so_far = [helper]
            so_far.append(each)
        self._add_or(self._added if number is None else self._outputs, so_far, output)
        if number is not None:
            self._replaced.append(number)

    def _add_or(self, factors: "_NewFactors", inputs: list[Literal], output: Literal) -> None:
        axes = tuple([(self.counts[variable], state, holds) for variable, state, holds in inputs])
        factors.add_shared((*[each[0] for each in inputs], output[0]), _or_table(axes, output[2]))


@lru_cache(1024)
def _or_table(axes: tuple[tuple[int, int, bool], ...], output_holds: bool) -> Floats:
    """The table of an OR of literals, each given with its variable's cardinality in place of the variable."""
    truths = [(np.arange(cardinality) == state) == holds for cardinality, state, holds in axes]
    table: Floats = np.eye(2)[(reduce(np.logical_or.outer, truths) == output_holds).astype(np.int64)]
    return table


def with_helper_variables(variables: Variables, counts: list[int]) -> Variables:
    """Some variables and then helpers, which have so many states."""
    labels = {count: Index(range(count)) for count in set(counts)}
    names = Index([_Helper() for _ in counts])
    return variables.extend(Variables(names, [labels[count] for count in counts], np.array(counts, np.int64)))


def _shared_links(gate: Gate, chain: Chain) -> tuple[Floats, list[int]]:
    """A counting gate's distinct links, and where each input's starts. A link has about k^2 entries."""
    kinds = list(zip(gate.cardinalities.tolist(), gate.on.tolist(), strict=True))
    rows = starts_of(gate.cardinalities)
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
        self._shared_starts: dict[int, int] = {}

    def add_shared(self, scope: tuple[int, ...], table: Floats) -> None:
        """Add a factor, whose entries are stored only once if the same array comes again."""
        if (start := self._shared_starts.setdefault(id(table), self._end)) == self._end:
            self._values.append(table)
            self._end += table.size
        self._scopes.append(scope)
        self._starts.append(start)
        self.sizes.append(table.size)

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
