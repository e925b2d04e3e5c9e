"""What one more parent would add to a variable's score, for every possible parent at once."""

import math
from typing import NamedTuple

import numpy as np

from sepset.cases.observations import Observations
from sepset.runtime.arrays import Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import inlined, kernel_with
from sepset.runtime.machine import unsigned
from sepset.runtime.memory import require

# The cases sampled to find each variable's commonest state. A wrong guess only costs speed.
_SAMPLED = 1000


class _Cases(NamedTuple):
    """Variable v has a slot for each state and then one for a gap, from `slot_starts[v]`.

    Case i fills `slots[case_starts[i]:case_starts[i + 1]]`. Each variable's `commonest` slot is left out,
    and is counted by subtraction. `states` has the cases of one variable after those of another.
    """

    states: SmallInts
    weights: Floats
    cardinalities: Ints
    slot_starts: Ints
    commonest: Ints
    case_starts: Ints
    slots: SmallInts


class Gains:
    """Gains in the log-likelihood less `penalty` times BIC's, or in BDeu if there is a `sample_size`.

    Each compares a family with and without the new parent, on the cases that observe all of them.
    """

    def __init__(
        self, cardinalities: Ints, cases: Observations, penalty: float = 0.0, sample_size: float = 0.0
    ) -> None:
        self.cardinalities, self._penalty, self._sample_size = cardinalities, penalty, sample_size
        self.total = float(cases.weights.sum())
        self._has_gaps = cases.states.min(axis=0) < 0
        starts, narrow = starts_of(cardinalities + 1), np.min_scalar_type(-int(cardinalities.max()) - 1)
        slots = np.where(cases.states < 0, cardinalities.astype(narrow), cases.states)
        commonest = np.array(
            [np.bincount(column).argmax() for column in slots[:: 1 + len(slots) // _SAMPLED].T]
        )
        is_listed = slots != commonest.astype(narrow)
        # With cases of one length together, the processor can tell when each will end.
        order = np.argsort(lengths := is_listed.sum(axis=1), kind="stable")
        # The list comes first, so that its temporary arrays are gone before the states are widened.
        listed = np.compress(is_listed[order].ravel(), np.add(slots[order], starts[:-1], dtype=np.int32))
        self._cases = _Cases(
            cases.states[order].T.astype(np.int32, order="C").ravel(),
            cases.weights[order],
            cardinalities,
            starts,
            starts[:-1] + commonest,
            starts_of(lengths[order]),
            listed,
        )
        self._entries = np.empty(len(order), np.int64)
        self._latest: tuple[tuple[int, ...], Floats] = (), np.empty(0)
        self._known: dict[tuple[int, ...], Floats] = {}

    def __call__(self, child: int, parents: tuple[int, ...] = ()) -> Floats:
        """The gain from adding each variable as a parent. Entries for the family's members mean nothing."""
        if (family := (*parents, child)) not in self._known:
            gains = self._known[family] = np.empty(len(self.cardinalities))
            _compare(
                self._cases, child, self._counts(family).ravel(), self._penalty, self._sample_size, gains
            )
        return self._known[family]

    def _counts(self, family: tuple[int, ...]) -> Floats:
        """A family's counts against every variable. Subsets of the latest family reuse its counts."""
        latest, counts = self._latest
        others = [axis for axis, member in enumerate(latest) if member not in family]
        if len(latest) - len(others) == len(family) and not any(self._has_gaps[latest[at]] for at in others):
            axes = [*others, *map(latest.index, family), len(latest)]
            return np.asarray(counts.transpose(axes).sum(axis=tuple(range(len(others)))))
        members = np.array(family, np.int64)
        shape = [*self.cardinalities[members].tolist(), int(self._cases.slot_starts[-1]) + 1]
        require(8 * math.prod(shape), None, "Comparing parents", "Leave out the columns with most labels.")
        self._latest = family, (counts := np.zeros(shape))
        _cross_tabulate(self._cases, members, self._entries, counts.ravel())
        return counts


@kernel_with(lambda cases, family, *_: 0.6e-6 * (len(cases.slots) + len(cases.weights) * (len(family) + 2)))
def _cross_tabulate(cases: _Cases, family: Ints, entries: Ints, counts: Floats) -> None:
    """A row of `counts` for each entry of the family's table: the weight in each slot, and then in all."""
    length, count = cases.slot_starts[-1] + 1, len(cases.weights)
    for case in range(count):
        entries[case] = 0
    for member in family:
        first, states = member * count, cases.cardinalities[member]
        for case in range(count):
            state = int(cases.states[unsigned(first + case)])
            entries[case] = entries[case] * states + state if state >= 0 else -1
    for case in range(count):
        if entries[case] >= 0:  # After a gap it stays negative.
            row, weight = entries[case] * length, cases.weights[case]
            counts[unsigned(row + length - 1)] += weight
            for at in range(cases.case_starts[case], cases.case_starts[case + 1]):
                counts[unsigned(row + cases.slots[unsigned(at)])] += weight
    for row in range(0, len(counts), length):
        for variable in range(len(cases.commonest)):
            rest = counts[row + length - 1]
            for slot in range(cases.slot_starts[variable], cases.slot_starts[variable + 1]):
                rest -= counts[unsigned(row + slot)]
            counts[row + cases.commonest[variable]] = rest


@kernel_with(lambda cases, child, counts, *_: 3e-6 * len(counts))
def _compare(
    cases: _Cases, child: int, counts: Floats, penalty: float, sample_size: float, gains: Floats
) -> None:
    length, states = cases.slot_starts[-1] + 1, cases.cardinalities[child]
    rows = len(counts) // (length * states)
    for variable in range(len(gains)):
        first, gap = cases.slot_starts[variable], cases.slot_starts[variable + 1] - 1
        before, after = sample_size / rows, sample_size / (rows * (gap - first))
        gain = total = 0.0
        for row in range(0, len(counts), length * states):
            in_row = 0.0
            for entry in range(row, row + length * states, length):
                seen = counts[unsigned(entry + length - 1)] - counts[unsigned(entry + gap)]
                gain -= _term(seen, before / states)
                in_row += seen
            gain += _term(in_row, before)
            total += in_row
            for slot in range(row + first, row + gap):
                in_row = 0.0
                for entry in range(slot, slot + length * states, length):
                    gain += _term(counts[unsigned(entry)], after / states)
                    in_row += counts[unsigned(entry)]
                gain -= _term(in_row, after)
        parameters = rows * (states - 1) * (gap - first - 1)
        gains[variable] = gain - penalty * parameters * math.log(max(total, 1.0)) / 2


@inlined
def _term(count: float, prior: float) -> float:
    """One count's term in a score, which is the sum over a table's entries less the sum over its rows."""
    if count <= 0:
        return 0.0
    return math.lgamma(count + prior) - math.lgamma(prior) if prior else count * math.log(count)
