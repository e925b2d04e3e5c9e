"""Traceback: walk down a tape that has run forward, choosing a joint state for each step's summed variables.

Choosing the largest term decodes, and choosing at random in proportion to the terms samples.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.operands import Leaves, Workspace, bring_into_range, load_leaves
from sepset.engine.kernels.products import zero_weight
from sepset.engine.kernels.tiles import first_summed_axis
from sepset.engine.tape.records import SHARED, SUMMED, Tape, operands_of, result_of, term_count, tiling_of
from sepset.runtime.arrays import Floats, Ints, Record, SmallInts
from sepset.runtime.kernels import helper, inlined, kernel_with
from sepset.runtime.machine import unsigned


class Choices(NamedTuple):
    """The term that each step takes. Steps from `forced_from` on take `terms[step]`, the others the best.

    With `ranks`, each step that was free, and the last that was forced, gets its term in `terms`, its next
    best in `runners_up`, and in `losses` the log score that taking that would lose.
    """

    terms: Ints
    forced_from: int
    ranks: bool
    runners_up: Ints
    losses: Floats


@kernel_with(lambda tape, *_: 25e-6 * len(tape.steps), steady=True)
def choose_best(
    tape: Tape, leaves: Leaves, space: Workspace, first: int, last: int, chosen: SmallInts, choices: Choices
) -> Ints:
    """The states of the best assignment that makes the forced choices.

    It walks the steps `first:last`, and `chosen` carries its live states to the call for the steps below.
    Steps that summed, as for marginal MAP, are skipped.
    """
    domain, terms = leaves.domain, np.empty(_most_terms(tape, first, last), np.float64)
    for index in range(last - 1, first - 1, -1):
        if tiling_of(tape, index)["summed_axes"] == 0 or not tape.steps[index]["maximizes"]:
            continue
        _make_ready(tape, index, leaves, space)
        count = _list_terms(tape, index, domain.extents, space, chosen, 1, 0, terms)
        choice = (
            _best_after(terms, count, math.inf, 0) if index < choices.forced_from else choices.terms[index]
        )
        if choices.ranks and index <= choices.forced_from:
            choices.terms[index] = choice
            other = choices.runners_up[index] = _best_after(terms, count, terms[choice], choice)
            if other >= 0 and terms[other] > zero_weight(space.in_logs):
                best, second = terms[choice], terms[other]
                choices.losses[index] = best - second if space.in_logs else math.log(best) - math.log(second)
        _assign(tape, index, domain.extents, chosen, 1, 0, choice)
    states = np.empty(len(chosen), np.int64)
    for variable in range(len(chosen)):
        states[variable] = domain.states[domain.state_starts[variable] + chosen[variable]]
    return states


@kernel_with(lambda *given: 10e-6 * len(given[-1]))
def choose_at_random(
    tape: Tape, leaves: Leaves, space: Workspace, first: int, last: int, uniforms: Floats, states: SmallInts
) -> None:
    """Fill `states`, a row for each sample, using a uniform number for each sample and each step that sums.

    It walks the steps `first:last`. Until it has come to step 0, `states` only carries its choices from one
    call to the next. Samples that agree on a step's result share its terms, so they are taken together.
    """
    domain, extents = leaves.domain, leaves.domain.extents
    samples = len(states) // len(extents)
    buckets = 1
    while buckets < samples:
        buckets *= 2
    chosen, totals = np.empty(len(states), np.int32), np.empty(_most_terms(tape, first, last), np.float64)
    # A hash table of the samples by their entry of the result: the latest in each bucket, and the one before.
    entries, earlier = np.empty(samples, np.int64), np.empty(samples, np.int64)
    latest = np.empty(buckets, np.int64)
    for at in range(len(chosen)):
        chosen[at] = states[at] if last < len(tape.steps) else 0
    drawn = 0
    for index in range(last - 1, first - 1, -1):
        result = result_of(tape, index)
        if tiling_of(tape, index)["summed_axes"] == 0:
            continue
        _make_ready(tape, index, leaves, space)
        for sample in range(samples):
            entries[sample] = 0
        for axis in range(result["first_axis"], result["last_axis"]):
            extent, row = extents[tape.axes[axis]], tape.axes[axis] * samples
            for sample in range(samples):
                entries[sample] = entries[sample] * extent + chosen[unsigned(row + sample)]
        used = min(buckets, result["size"])
        for bucket in range(used):
            latest[bucket] = -1
        for sample in range(samples):
            slot = unsigned(entries[sample] & (buckets - 1))
            earlier[sample], latest[slot] = latest[slot], sample
        listed, count = -1, 0
        for bucket in range(used):
            sample = latest[bucket]
            while sample >= 0:
                if entries[unsigned(sample)] != listed:
                    listed = entries[unsigned(sample)]
                    count = _list_terms(tape, index, extents, space, chosen, samples, sample, totals)
                    _accumulate(totals, count, space.in_logs)
                choice = _first_above(
                    totals, count, uniforms[unsigned(drawn + sample)] * totals[unsigned(count - 1)]
                )
                _assign(tape, index, extents, chosen, samples, sample, choice)
                sample = earlier[unsigned(sample)]
        drawn += samples
    if first > 0:
        for at in range(len(chosen)):
            states[at] = chosen[at]
        return
    for sample in range(samples):
        for variable in range(len(extents)):
            live = domain.state_starts[variable] + chosen[unsigned(variable * samples + sample)]
            states[unsigned(sample * len(extents) + variable)] = domain.states[unsigned(live)]


@inlined
def _most_terms(tape: Tape, first: int, last: int) -> int:
    most = 1
    for index in range(first, last):
        most = max(most, term_count(tiling_of(tape, index)))
    return most


@inlined
def _make_ready(tape: Tape, index: int, leaves: Leaves, space: Workspace) -> None:
    """Reload and rescale a step's leaves, unless the forward pass retained them."""
    if tape.sizes.reloads:
        _reload(tape, index, leaves, space)


@helper
def _reload(tape: Tape, index: int, leaves: Leaves, space: Workspace) -> None:
    load_leaves(tape, index, leaves, space, True)
    bring_into_range(tape, index, space.memory, False, space.in_logs)


@inlined
def _list_terms(
    tape: Tape,
    index: int,
    extents: Ints,
    space: Workspace,
    chosen: SmallInts,
    samples: int,
    sample: int,
    terms: Floats,
) -> int:
    """Write the terms that a step reduced for one sample's entry of its result, and return their count."""
    tiling, (big, small) = tiling_of(tape, index), operands_of(tape, index)
    big_at = _entry(big, tape.axes, extents, chosen, samples, sample)
    small_at = _entry(small, tape.axes, extents, chosen, samples, sample)
    big_stride = 1 if tiling["lane_class"] == SUMMED else tiling["lanes"]
    small_stride = tiling["lanes"] if tiling["lane_class"] == SHARED else 1
    for term in range(term_count(tiling)):
        left = space.memory[unsigned(big_at + term * big_stride)]
        right = space.memory[unsigned(small_at + term * small_stride)]
        terms[term] = left + right if space.in_logs else left * right
    return term_count(tiling)


@inlined
def _entry(
    table: Record, axes: SmallInts, extents: Ints, chosen: SmallInts, samples: int, sample: int
) -> int:
    offset = 0
    for at in range(table["first_axis"], table["last_axis"]):
        offset = offset * extents[axes[at]] + chosen[axes[at] * samples + sample]
    return int(table["start"] + offset)


@inlined
def _assign(
    tape: Tape, index: int, extents: Ints, chosen: SmallInts, samples: int, sample: int, choice: int
) -> None:
    tiling, (_, small) = tiling_of(tape, index), operands_of(tape, index)
    first = first_summed_axis(tiling, small)
    for axis in range(first + tiling["summed_axes"] - 1, first, -1):
        choice, chosen[tape.axes[axis] * samples + sample] = divmod(choice, extents[tape.axes[axis]])
    chosen[unsigned(tape.axes[first] * samples + sample)] = choice


@inlined
def _best_after(terms: Floats, count: int, ceiling: float, previous: int) -> int:
    """The next term after one of value `ceiling`, by falling value and then by position, or -1."""
    best = -1
    for at in range(count):
        if (terms[at] < ceiling or (terms[at] == ceiling and at > previous)) and (
            best < 0 or terms[at] > terms[best]
        ):
            best = at
    return best


@inlined
def _accumulate(terms: Floats, count: int, in_logs: bool) -> None:
    largest, total = -math.inf, 0.0
    for at in range(count if in_logs else 0):
        largest = max(largest, terms[at])
    for at in range(count):
        total += math.exp(terms[at] - largest) if in_logs else terms[at]
        terms[at] = total


@inlined
def _first_above(totals: Floats, count: int, value: float) -> int:
    low = 0
    while count > 1:
        half = count >> 1
        low += half * (totals[unsigned(low + half - 1)] <= value)
        count -= half
    return low
