"""Give each table of some planned steps a place in memory, and write their products as a `Program`."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from sepset.model.model import outline_of
from sepset.runtime.arrays import Ints
from sepset.temporal.program_arrays import (
    ANSWER,
    INCOMING,
    LIKELIHOOD,
    MESSAGE,
    OPERAND,
    OUTGOING,
    PICK,
    PRODUCT,
    STEP,
    Program,
)
from sepset.temporal.steps import Goal, PlannedStep, Product, Role, StepQuery, StepTable, entries_of
from sepset.temporal.strided_products import Axis, cut_into_blocks, offsets_of
from sepset.temporal.template import Node, Template

# The sources of the weights that are in no factor. They come after the factors' entries.
ZERO, ONE = -2, -1
# Up to this many multiply-adds, a scalar loop is done before vectors are set up.
_SMALL = 40
# Up to this many states, the loops of `chains` are quicker than vectors.
_MOST_CHAIN_STATES = 12
_IN_FRAME = -1


class Columns(NamedTuple):
    """The variable of each column of observed states, and the variables whose log-likelihoods are given."""

    states: tuple[int, ...]
    logs: tuple[int, ...]


class ProgramLayout(NamedTuple):
    """A program, and the entry of the model that each shared number starts as.

    From each start in `absorbed` on, they are multiplied by more entries. From each start in
    `counted` on, the gradient of a table adds up, whose entries are the products of the columns of that array
    of sources. `factors` has those of each step.
    """

    program: Program
    task: Goal
    # The number of columns in the answer.
    width: int
    sources: Ints
    absorbed: list[tuple[int, Ints]]
    counted: list[tuple[int, Ints]]
    factors: list[list[int]]
    tables: int
    operations: float


class _Place(NamedTuple):
    start: int
    axes: tuple[Node, ...]
    in_frame: int = 0
    picks: tuple[int, int] = (0, 0)


class ProgramWriter:
    """Writes the program of some steps, of which the last repeats."""

    def __init__(
        self, template: Template, query: StepQuery, columns: Columns, steps: list[PlannedStep]
    ) -> None:
        self._template, self._query, self._columns, self._steps = template, query, columns, steps
        self._extents = template.variables.cardinalities.tolist()
        self._records: dict[np.dtype[np.void], list[tuple[int, ...]]] = defaultdict(list)
        self._lists, self._sources = _Runs(), _Runs()
        self._counted: list[tuple[int, Ints]] = []
        self._absorbed: list[tuple[int, Ints]] = []
        self._places: dict[StepTable, _Place] = {}
        self._copies: dict[tuple[object, ...], _Place] = {}
        self._numbers: dict[StepTable, int] = {}
        messages = [step.outgoing for step in steps]
        messages += [leaf for step in steps for leaf in step.leaves if leaf.role is Role.INCOMING]
        self._message_size = max(map(self._size, messages))
        self._frame_size = max(map(self._fill_frame, steps))
        room = self._message_size if query.task in (Goal.SMOOTH, Goal.COUNT) else 0
        self._from_future, self._to_past = (self._sources.add(np.full(room, ZERO)) for _ in range(2))

    def layout(self) -> ProgramLayout:
        for step in self._steps:
            self._write_step(step)
        kinds = STEP, PRODUCT, OPERAND, PICK, LIKELIHOOD, ANSWER
        steps, products, operands, picks, likelihoods, answers = (
            np.array(self._records[kind], kind) for kind in kinds
        )
        program = Program(
            *(steps, products, operands, picks, likelihoods, answers, self._lists.joined()),
            *(self._sources.length, self._frame_size, self._message_size, self._from_future, self._to_past),
        )
        task, targets = self._query.task, self._query.targets
        return ProgramLayout(
            program,
            task,
            len(targets) if task is Goal.DECODE else sum(self._extents[target] for target in targets),
            self._sources.joined(),
            self._absorbed,
            self._counted,
            [step.factors() for step in self._steps],
            len(self._numbers) + 2,
            self._steps[-1].plan.work.operations,
        )

    def _size(self, table: StepTable) -> int:
        return entries_of(self._template, table.axes)

    def _fill_frame(self, step: PlannedStep) -> int:
        """Place the tables that each step has its own copy of, and return where they end."""
        is_traced = self._query.task is Goal.DECODE
        read_again = {
            table
            for out, *operands in (step.forward if is_traced else step.backward)
            for table in operands
            if not is_traced or not set(table.axes) <= set(out.axes)
        }
        own = [leaf for leaf in step.leaves if leaf.role is Role.LIKELIHOOD]
        own += [out for out, _, _ in step.forward if out in read_again and out.role is Role.PRODUCT]
        end = MESSAGE + self._message_size
        for table in own:
            self._places[table] = _Place(end, table.axes, _IN_FRAME)
            end += self._size(table)
        return end

    def _write_step(self, step: PlannedStep) -> None:
        products, likelihoods, answers = (self._records[kind] for kind in (PRODUCT, LIKELIHOOD, ANSWER))
        forward, first_likelihood, first_answer = len(products), len(likelihoods), len(answers)
        for product in (*step.forward, *step.backward):
            self._write_product(product)
        observed, soft = self._columns
        for leaf in step.leaves:
            if leaf.role is Role.LIKELIHOOD:
                state = observed.index(leaf.source) if leaf.source in observed else -1
                logs = self._first_column(soft, leaf.source) if leaf.source in soft else -1
                likelihoods.append((self._places[leaf].start, self._size(leaf), state, logs))
        incoming = sum(self._size(leaf) for leaf in step.leaves if leaf.role is Role.INCOMING)
        answers += [self._answer(target, table) for target, table in step.answers.items()]
        making = {
            product.out.role: at for at, product in enumerate(step.backward, forward + len(step.forward))
        }
        self._records[STEP].append(
            (
                *(forward, forward + len(step.forward), len(products), incoming, self._size(step.outgoing)),
                *(first_likelihood, len(likelihoods), first_answer, len(answers)),
                *(self._is_chain(step), making.get(Role.TO_PAST, -1), making.get(Role.COUNTS, -1)),
            )
        )

    def _is_chain(self, step: PlannedStep) -> bool:
        """Whether it is one matrix from a variable's last state to its next, and only that is asked about."""
        if len(step.outgoing.axes) != 1 or not 1 < self._size(step.outgoing) <= _MOST_CHAIN_STATES:
            return False
        now = step.outgoing.axes[0]
        before = Node(now.variable, -1)
        leaves = [(leaf.role, leaf.axes) for leaf in step.leaves]
        is_matrix = leaves == [(Role.FACTOR, (before, now)), (Role.INCOMING, (before,))]
        return is_matrix and (self._query.task is Goal.DECODE or self._query.targets in ((), (now.variable,)))

    def _first_column(self, variables: tuple[int, ...], variable: int) -> int:
        return sum(self._extents[earlier] for earlier in variables[: variables.index(variable)])

    def _answer(self, target: int, table: StepTable) -> tuple[int, ...]:
        place, targets = self._places[table], self._query.targets
        if self._query.task is not Goal.DECODE:
            return place.start, self._extents[target], 0, self._first_column(targets, target)
        states = (
            np.arange(self._size(table)) // self._strides(place.axes)[Node(target)] % self._extents[target]
        )
        return self._lists.add(states), 0, self._number(table), targets.index(target)

    def _write_product(self, product: Product) -> None:
        tables, adds = list(product), product.out.role is Role.COUNTS
        places = [self._place(table, self._order(table, product)) for table in tables]
        strides = [self._strides(place.axes) for place in places]
        nodes = dict.fromkeys(node for place in places for node in place.axes)
        axes = [Axis(self._extents[node.variable], *(own.get(node, 0) for own in strides)) for node in nodes]
        blocks = cut_into_blocks(axes, adds)
        if blocks.is_swapped:
            tables[1:], places[1:] = tables[:0:-1], places[:0:-1]
            axes = [axis._replace(first=axis.second, second=axis.first) for axis in axes]
        is_small = math.prod(axis.extent for axis in axes) <= _SMALL
        entries = terms = self._lists.length
        if is_small or self._query.task is Goal.DECODE:
            self._lists.add(offsets_of(axis for axis in axes if axis.out)[:, 1:])
            terms = self._lists.add(offsets_of(axis for axis in axes if not axis.out)[1:, 1:])
        last_term = self._lists.add(blocks.offsets)
        shape = blocks.rows, blocks.columns, blocks.depth, blocks.lanes
        self._records[PRODUCT].append(
            (
                *(is_small, adds, self._size(product.out), entries, terms, last_term),
                *(last_term, self._lists.length, *(axis.extent for axis in shape)),
            )
        )
        self._records[OPERAND] += [
            (place.start, place.in_frame, *place.picks, self._number(table), *(axis[at] for axis in shape))
            for at, (table, place) in enumerate(zip(tables, places, strict=True), 1)
        ]

    def _order(self, table: StepTable, product: Product) -> tuple[Node, ...]:
        """A factor is copied for each use, with the result's axes last if the other operand allows lanes."""
        out = product.out.axes
        other = product.first if table is product.second else product.second
        if table.role is not Role.FACTOR or (
            out and other.role is not Role.FACTOR and out[-1] in other.axes[:-1]
        ):
            return table.axes
        return tuple(sorted(table.axes, key=out.__contains__))

    def _place(self, table: StepTable, axes: tuple[Node, ...]) -> _Place:
        match table.role:
            case Role.FACTOR | Role.COUNTS:
                if (key := (table.role, table.source, table.absorbed, axes)) not in self._copies:
                    self._copies[key] = self._copy(table, axes)
                place = self._copies[key]
            case Role.INCOMING:
                place = _Place(MESSAGE - self._frame_size, axes, _IN_FRAME)
            case Role.OUTGOING:
                place = _Place(MESSAGE, axes, _IN_FRAME)
            case Role.FROM_FUTURE:
                place = _Place(self._from_future, axes)
            case Role.TO_PAST:
                place = _Place(self._to_past, axes)
            case _:
                fill = ONE if table.role is Role.ONES else ZERO
                place = self._places.get(table) or _Place(
                    self._sources.add(np.full(self._size(table), fill)), axes
                )
        self._places[table] = place
        return place

    def _copy(self, table: StepTable, axes: tuple[Node, ...]) -> _Place:
        """The known axes come first. A known leaf has one more state, -1 for a gap."""
        numbers, families = (table.source, *table.absorbed), self._template.families
        known = sorted({node for number in numbers for node in families[number]} - set(axes))
        children = {families[number][-1] for number in numbers}
        gaps = [int(node in children and node.variable not in self._template.parents) for node in known]
        nodes = [*known, *axes]
        shape = [self._extents[node.variable] for node in nodes]
        shape[: len(gaps)] = map(sum, zip(shape, gaps, strict=False))
        entries, *more = (np.broadcast_to(self._entries(number, nodes, shape), shape) for number in numbers)
        strides = [math.prod(shape[at + 1 :]) for at in range(len(known))]
        picks, observed = self._records[PICK], self._columns.states
        picks += [
            (observed.index(node.variable) + node.time * len(observed), stride)
            for node, stride in zip(known, strides, strict=True)
        ]
        if table.role is Role.FACTOR:
            start = self._sources.add(entries)
            self._absorbed += [(start, other.ravel()) for other in more]
        else:
            start = self._sources.add(np.full(entries.size, ZERO))
            self._counted.append((start, np.reshape([entries, *more], (len(numbers), -1))))
        return _Place(start + sum(compress(strides, gaps)), axes, 0, (len(picks) - len(known), len(picks)))

    def _entries(self, factor: int, nodes: list[Node], shape: list[int]) -> Ints:
        """The numbers of a factor's entries, with an axis for each of some nodes."""
        family, tables = self._template.families[factor], outline_of(self._template.network).tables
        entries = tables.value_starts[factor] + np.arange(tables.sizes[factor])
        entries = entries.reshape([self._extents[node.variable] for node in family])
        if shape[nodes.index(family[-1])] > entries.shape[-1]:
            gaps = np.full((*entries.shape[:-1], 1), ONE)
            if self._query.task is Goal.DECODE:
                gaps = np.take_along_axis(entries, tables.values[entries].argmax(-1, keepdims=True), -1)
            entries = np.concatenate([gaps, entries], axis=-1)
        entries = entries.transpose(np.argsort([nodes.index(node) for node in family]))
        return np.expand_dims(entries, [at for at, node in enumerate(nodes) if node not in family])

    def _strides(self, axes: tuple[Node, ...]) -> Mapping[Node, int]:
        return {node: entries_of(self._template, axes[at + 1 :]) for at, node in enumerate(axes)}

    def _number(self, table: StepTable) -> int:
        if table.role in (Role.INCOMING, Role.OUTGOING):
            return INCOMING if table.role is Role.INCOMING else OUTGOING
        return self._numbers.setdefault(table, len(self._numbers) + 2)


class _Runs:
    """Runs of whole numbers, laid end to end."""

    def __init__(self) -> None:
        self._runs: list[Ints] = [np.empty(0, np.int64)]
        self.length = 0

    def add(self, run: Ints) -> int:
        """Returns where the run begins."""
        self._runs.append(run)
        self.length += run.size
        return self.length - run.size

    def joined(self) -> Ints:
        return np.concatenate(self._runs, axis=None)
