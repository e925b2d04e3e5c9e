"""What the engine can be asked about a job. Where every joint state has weight zero, the log is -inf.

Each question is read off one run if that fits, and otherwise put to each slice, with the answers merged.
"""

import math
import operator
from array import array
from functools import partial

import numpy as np

from sepset.engine import readings
from sepset.engine.job import Job
from sepset.engine.run import NotWholeError
from sepset.engine.scaled import Scaled
from sepset.engine.slices import Slices
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts

Ranked = list[tuple[float, Ints]]
# Blocks of a table in logs, by the states of those of its variables that are sliced.
Blocks = dict[tuple[int, ...], Floats]


def log_total(job: Job) -> float:
    """Log Z."""
    try:
        return readings.log_total(job)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    total = slices.fold(_slice_total, Scaled.plus)
    return total.log_total() + slices.log_scale if total else -math.inf


def _slice_total(job: Job, _: int) -> Scaled | None:
    return _weighted(log_total(job), np.empty(0))


def _weighted(log_weight: float, probabilities: Floats) -> Scaled | None:
    """A weight, followed by some shares of it."""
    if log_weight == -math.inf:
        return None
    return Scaled(np.append(1.0, probabilities), wide=False, log_scale=log_weight)


def marginals(job: Job, targets: Ints | None = None) -> tuple[float, Floats]:
    """Log Z, and the probability of every state of every variable, or at least of the targets."""
    try:
        return readings.marginals(job, targets)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    if (total := slices.fold(partial(_slice_marginals, targets), Scaled.plus)) is None:
        return -math.inf, np.zeros(len(job.domain.states))
    slices.require_precision(log_z := total.log_scale + math.log(total.entries[0]))
    with np.errstate(under="ignore"):
        return log_z + slices.log_scale, np.minimum(1.0, total.entries[1:] / total.entries[0])


def _slice_marginals(targets: Ints | None, job: Job, _: int) -> Scaled | None:
    return _weighted(*marginals(job, targets))


def kept_table(job: Job, kept: list[int], maximize: bool = False) -> Scaled:
    """The table over the live states of the plan's kept variables, with its axes in the order given."""
    try:
        return readings.kept_table(job, kept, maximize)
    except NotWholeError as error:
        slices = Slices(job, error.demand, drops_states=False)
    sliced, extents = slices.variables, job.domain.extents
    ask = partial(_slice_block, kept, maximize, sliced, extents[list(sliced)])
    blocks = slices.fold(ask, partial(_merge_blocks, maximize)) or {}
    logs = np.empty(np.maximum(extents[kept], 1))
    while blocks:
        corner, block = blocks.popitem()
        logs[tuple(slice(at, at + length) for at, length in zip(corner, block.shape, strict=True))] = block
    if kept and not maximize:
        slices.require_precision(float(logs.max()))
    return Scaled(logs, wide=True, log_scale=slices.log_scale)


def _slice_block(
    kept: list[int], maximize: bool, sliced: tuple[int, ...], extents: Ints, job: Job, number: int
) -> Blocks:
    states = dict(zip(sliced, np.unravel_index(number, extents.tolist()), strict=True))
    corner = tuple(int(states.get(variable, 0)) for variable in kept)
    return {corner: kept_table(job, kept, maximize).logs()}


def _merge_blocks(maximize: bool, blocks: Blocks, more: Blocks) -> Blocks:
    for corner, block in more.items():
        blocks[corner] = _reduce_logs(maximize, blocks[corner], block) if corner in blocks else block
    return blocks


def _reduce_logs(maximize: bool, first: Floats, second: Floats) -> Floats:
    with np.errstate(under="ignore"):
        return np.asarray((np.maximum if maximize else np.logaddexp)(first, second))


def log_gradients(job: Job, factors: Flags, maximize: bool = False) -> tuple[float, Floats]:
    """Log Z, and the log of its derivative by each entry of some factors, whose tables lie end to end.

    With kept variables, Z is the sum over them. With `maximize`, it is the largest weight.
    """
    try:
        return readings.log_gradients(job, factors, maximize)
    except NotWholeError as error:
        # The derivative by a zero need not be zero.
        slices = Slices(job, error.demand, drops_states=False)
    logs = slices.fold(partial(_slice_gradients, factors, maximize), partial(_reduce_logs, maximize))
    assert logs is not None
    if not maximize:
        slices.require_precision(logs[0])
    job.weights.restore_scales(logs[1:], factors)
    return float(logs[0] + slices.log_scale), logs[1:]


def _slice_gradients(factors: Flags, maximize: bool, job: Job, _: int) -> Floats:
    return np.append(*log_gradients(job, factors, maximize))


def best_states(job: Job) -> tuple[float, Ints]:
    """The largest log weight of any assignment, and states that reach it."""
    try:
        return readings.best_states(job)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    log_weight, states = slices.fold(_slice_best, _better) or _no_states(job)
    return (readings.score(job, states) if log_weight > -math.inf else log_weight), states


def _slice_best(job: Job, _: int) -> tuple[float, Ints]:
    return best_states(job)


def _better(first: tuple[float, Ints], second: tuple[float, Ints]) -> tuple[float, Ints]:
    return second if second[0] > first[0] else first


def _no_states(job: Job) -> tuple[float, Ints]:
    return -math.inf, job.domain.states[job.domain.state_starts[:-1]]


def best_late_states(job: Job) -> tuple[float, Ints]:
    """The same for the plan's late variables, with the others summed out. Their states mean nothing."""
    structure = job.plan.structure
    if not job.domain.extents[np.flatnonzero(structure.late)].any():
        plan = job.plan._replace(structure=structure._replace(late=structure.late[:0]))
        return log_total(job._replace(plan=plan)), _no_states(job)[1]
    try:
        return readings.best_late_states(job)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    log_weight, states = slices.fold(_slice_best_late, _better) or _no_states(job)
    slices.require_precision(log_weight)
    return log_weight + slices.log_scale, states


def _slice_best_late(job: Job, _: int) -> tuple[float, Ints]:
    return best_late_states(job)


def top_states(job: Job, count: int) -> tuple[float, Ranked]:
    """The largest log weight, and the best `count` assignments that have any weight, each with its own."""
    try:
        return readings.top_states(job, count)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    found = slices.fold(partial(_slice_top, max(1, count)), partial(_best_of_both, max(1, count))) or []
    ranked = readings.ranked([(readings.score(job, states), states) for _, states in found])
    return ranked[0][0] if ranked else -math.inf, ranked[:count]


def _slice_top(count: int, job: Job, _: int) -> Ranked:
    return top_states(job, count)[1]


def _best_of_both(count: int, first: Ranked, second: Ranked) -> Ranked:
    return readings.ranked(first + second)[:count]


def samples(job: Job, count: int, random: np.random.Generator) -> tuple[float, SmallInts]:
    """Log Z, and independent samples, one in each row."""
    try:
        return readings.samples(job, count, random)
    except NotWholeError as error:
        slices = Slices(job, error.demand)
    # The slices are weighed first, to share the samples out among them.
    numbers, logs = np.reshape(slices.fold(_numbered_total, operator.iadd, until=0.5) or [], (-1, 2)).T
    states = np.empty((count if len(logs) else 0, len(job.domain.extents)), np.int32)
    if not len(logs):
        return -math.inf, states
    weights = Scaled(logs, wide=True)
    slices.require_precision(weights.log_total())
    drawn = np.bincount(random.choice(len(logs), count, p=weights.probabilities()), minlength=len(logs))
    counts = dict(zip(numbers[drawn > 0].astype(int).tolist(), drawn[drawn > 0].tolist(), strict=True))
    ask = partial(_slice_samples, counts, int(random.integers(2**63)))
    places = random.permutation(count)
    for rows in slices.fold(ask, operator.iadd, list(counts), since=0.5) or []:
        states[places[: len(rows)]], places = rows, places[len(rows) :]
    return weights.log_total() + slices.log_scale, states


def _numbered_total(job: Job, number: int) -> "array[float] | None":
    log_weight = log_total(job)
    return array("d", [number, log_weight]) if log_weight > -math.inf else None


def _slice_samples(counts: dict[int, int], seed: int, job: Job, number: int) -> list[SmallInts]:
    return [samples(job, counts[number], np.random.default_rng([seed, number]))[1]]
