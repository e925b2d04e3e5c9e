"""Gates: conditional tables that are given by a few numbers for each input, and never written out.

Each input, and the leak, draws a level. The child shows the highest level drawn or, in a gate that counts,
whether the levels add up to a threshold. So a gate is a chain of running totals, all of whose entries are
positive or zero: nothing is lost to cancelling.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sepset.model.variables import Name
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import FormatError, ModelError
from sepset.runtime.memory import require

NOISY_KINDS = ("noisy_or", "noisy_max")
MOST_WRITTEN_OUT = 1 << 22
# About this many tables from one count to the next are held while a gate is decomposed.
_COPIES = 10


class LargeGateError(ModelError, FormatError):
    """Something needs a gate's whole table, and that is too large."""


class Gate(NamedTuple):
    """A gate over states. Its scope, inputs first, is kept by whoever holds it.

    `effects` has a row for each state of each input in turn, and `leak` one more: the probability of each
    level. Input i has `cardinalities[i]` states, and is present in state `on[i]`, unless this is a noisy-MAX.
    `outputs` is the child's state for each level. With a `threshold`, that many inputs must be present.
    """

    kind: str
    cardinalities: Ints
    on: Ints
    effects: Floats
    leak: Floats
    outputs: Ints
    threshold: int = 0

    @property
    def is_noisy(self) -> bool:
        """Whether it has parameters, so that the inputs do not settle the child."""
        return self.kind in NOISY_KINDS

    def rows(self) -> list[Floats]:
        """Each input's part of `effects`."""
        return np.split(self.effects, starts_of(self.cardinalities)[1:-1])

    def parameters(self) -> Floats:
        """A noisy-OR's probability for each input and then its leak, or likewise the rows of a noisy-MAX."""
        if self.kind == "noisy_or":
            return np.append(self.effects[starts_of(self.cardinalities)[:-1] + self.on, 1], self.leak[1])
        return np.vstack([self.effects, self.leak]) if self.is_noisy else np.empty(0)

    def states_of_parameter(self, index: int) -> dict[int, int]:
        """The states that one of the flat `parameters` is about, by their variables' places in the scope."""
        starts, child = starts_of(self.cardinalities), len(self.cardinalities)
        row, level = divmod(index, len(self.leak))
        if self.kind == "noisy_or":
            row, level = np.append(starts[:-1] + self.on, starts[-1]).item(index), 1
        place = int(starts.searchsorted(row, "right")) - 1
        return {place: row - starts.item(place), child: self.outputs.item(level)}

    def with_numbers(self, numbers: Floats) -> "Gate":
        """With its leak and then its effects taken from the start of an array."""
        levels = len(self.leak)
        rows = numbers[: levels + self.effects.size].reshape(-1, levels).copy()
        return self._replace(leak=rows[0], effects=rows[1:])

    def chain(self) -> "Chain":
        """The running totals. A gate that counts takes the absent inputs if that needs fewer of them."""
        if not self.threshold:
            return Chain(self.leak, self.effects, *_running_maximum(tuple(self.outputs.tolist())))
        fewest_absent = len(self.cardinalities) - self.threshold + 1
        step = 1 if self.threshold <= fewest_absent else -1
        enough = min(self.threshold, fewest_absent)
        require(_COPIES * 8 * enough**2, None, f"Counting up to {enough:,} inputs", "Use smaller gates.")
        counts, certain = np.arange(enough + 1), np.eye(enough + 1)
        outputs = self.outputs[::step][counts // enough]
        totals = np.minimum(np.add.outer([0, 1], counts), enough)
        return Chain(certain[0], self.effects[:, ::step], certain[totals], np.eye(2)[outputs])

    def as_maximum(self) -> "Gate | None":
        """The same table as a gate whose child shows the highest level drawn, if there is one."""
        if self.threshold <= 1:
            return self._replace(threshold=0)
        if self.threshold < len(self.cardinalities):
            return None
        return self._replace(effects=self.effects[:, ::-1], outputs=self.outputs[::-1], threshold=0)

    def written_out(self, child: Name) -> Floats:
        """The table, unless it is too large."""
        shape = self.cardinalities.tolist()
        if (size := math.prod(shape) * len(self.outputs)) > MOST_WRITTEN_OUT:
            raise LargeGateError(
                f"the {self.kind} gate of {child!r} is too large to write out as a table: its {len(shape):,} "
                f"inputs give 2^{math.log2(size):.0f} entries, and the limit is {MOST_WRITTEN_OUT:,}"
            )
        chain = self.chain()
        totals = chain.start[None]
        for links in np.split(chain.links(), starts_of(self.cardinalities)[1:-1]):
            totals = np.einsum("rh,xhk->rxk", totals, links).reshape(-1, len(chain.start))
        return np.asarray((totals @ chain.output).reshape(*shape, -1))

    def entries(self, child: Name) -> tuple[Floats, bool]:
        """The table, and whether it is in logs, which it is only if an entry would otherwise underflow."""
        table = self.written_out(child)
        if self.is_noisy and (is_tiny := table < np.finfo(float).tiny).any():
            logs = self.log_table({})
            if logs[is_tiny].max() > -np.inf:
                return logs, True
        return table, False

    def log_terms(self) -> tuple[Floats, Floats]:
        """For a noisy gate, two numbers by each row of `effects` or the leak, and by the child's state.

        The first is the log probability of drawing no higher level. The second is the hazard: minus the log
        probability of drawing a lower one, given that. Both add up over the inputs and the leak.
        """
        draws = np.vstack([self.effects, self.leak])
        at_most, hazards = draws.cumsum(axis=1), np.full(draws.shape, np.inf)
        with np.errstate(divide="ignore", over="ignore", under="ignore"):
            np.divide(draws[:, 1:], at_most[:, :-1], out=hazards[:, 1:], where=at_most[:, :-1] > 0)
            levels = np.argsort(self.outputs)
            return np.log(at_most)[:, levels], np.log1p(hazards)[:, levels]

    def log_table(self, observed: Mapping[int, int]) -> Floats:
        """A noisy gate's table in logs, less the axis of each place in the scope that is `observed`."""
        child, starts = observed.get(len(self.cardinalities)), starts_of(self.cardinalities).tolist()
        # By child state, kind of term and row. The table grows along the last axis, where NumPy is quick.
        terms = np.stack(self.log_terms()).transpose(2, 0, 1)[slice(None) if child is None else [child]]
        fixed = [starts[at] + state for at, state in observed.items() if at < len(self.cardinalities)]
        totals = terms[..., [*fixed, -1]].sum(axis=2, keepdims=True)
        free = [at for at in range(len(self.cardinalities)) if at not in observed]
        for at in reversed(free):
            totals = terms[..., starts[at] : starts[at + 1], None] + totals[..., None, :]
            totals = totals.reshape(len(terms), 2, -1)
        shape = [*self.cardinalities[free].tolist(), *[len(terms)] * (child is None)]
        return np.asarray(totals[:, 0] + log_chance(totals[:, 1])).T.reshape(shape)

    def log_row(self, states: Ints) -> Floats:
        """A noisy gate's log probability of each state of its child, given a state for each input."""
        rows = np.append(starts_of(self.cardinalities)[:-1] + states, -1)
        logs, hazards = self.log_terms()
        return np.asarray(logs[rows].sum(axis=0) + log_chance(hazards[rows].sum(axis=0)))

    def log_entry(self, states: Sequence[int]) -> float:
        """The log of one entry, given a state for each variable of the scope."""
        if self.is_noisy:
            return self.log_row(np.array(states[:-1])).item(states[-1])
        is_present = np.count_nonzero(self.on == states[:-1]) >= self.threshold
        return 0.0 if self.outputs[int(is_present)] == states[-1] else -math.inf

    def reordered(self, orders: Sequence[Sequence[int]]) -> "Gate":
        """With the states of each variable of the scope in a new order, given by their old positions."""
        *inputs, child = orders
        effects = np.concatenate([rows[list(order)] for rows, order in zip(self.rows(), inputs, strict=True)])
        on = [order.index(state) for order, state in zip(inputs, self.on.tolist(), strict=True)]
        return self._replace(on=np.array(on), effects=effects, outputs=np.argsort(child)[self.outputs])


@lru_cache(16)
def _running_maximum(outputs: tuple[int, ...]) -> tuple[Floats, Floats]:
    """The `adding` and `output` of a chain that keeps the highest level."""
    levels, certain = np.arange(len(outputs)), np.eye(len(outputs))
    return certain[np.maximum.outer(levels, levels)], certain[list(outputs)]


def log_chance(hazards: Floats) -> Floats:
    """The log probability that something of this hazard happens."""
    with np.errstate(divide="ignore", under="ignore"):
        return np.asarray(np.log(-np.expm1(-hazards)))


class Chain(NamedTuple):
    """The tables of a gate as running totals.

    They are the first total, each input's level by its state, `adding[level, total, next total]`, and the
    child's state by the last total.
    """

    start: Floats
    effects: Floats
    adding: Floats
    output: Floats

    def links(self) -> Floats:
        """The next total, by an input's state and the total before it, for each row of `effects`."""
        levels, *shape = self.adding.shape
        return (self.effects @ self.adding.reshape(levels, -1)).reshape(-1, *shape)
