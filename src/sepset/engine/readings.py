"""Read the answer to each of `questions` off a single run. Each raises `NotWholeError` if `run` does."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from sepset.engine.descent import choose_at_random, choose_best
from sepset.engine.job import BOTH_WAYS, DESCENT, FORWARD, Demand, Job
from sepset.engine.run import Run, run
from sepset.engine.scaled import Scaled
from sepset.planning.structure import ONES
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import expect
from sepset.runtime.memory import ALWAYS_AVAILABLE

# Samples are drawn in blocks of about this many states, which stay in the cache.
_BLOCK_STATES, _LEAST_BLOCK = 1 << 17, 16
_NO_CHOICES, _NO_LOSSES = np.empty(0, np.int64), np.empty(0)
# An answer is copied on its way to the caller, or while the answers of slices are merged.
_COPIES = 3


def log_total(job: Job) -> float:
    """Log Z."""
    with run(job, False, FORWARD) as done:
        return done.log_total()


def kept_table(job: Job, kept: list[int], maximize: bool = False) -> Scaled:
    """The table over the live states of the plan's kept variables, with its axes in the order given."""
    size = math.prod(np.maximum(job.domain.extents[kept], 1).tolist())
    with run(job, maximize, Demand(answer_bytes=_COPIES * 8 * size)) as done:
        root, extents = done.tape.tables[-2], job.domain.extents
        axes = done.tape.axes[root["first_axis"] : root["last_axis"]].tolist()
        entries = done.space.memory[root["start"] :][: root["size"]].reshape(extents[axes])
        entries = entries.transpose([axes.index(variable) for variable in kept if extents[variable]]).copy()
    if kept and not maximize:
        done.require_precision(float(entries.max()))
    entries = entries.reshape(np.maximum(extents[kept], 1))
    if done.wide:
        return Scaled(entries, True, log_scale=float(done.scale))
    return Scaled(entries, False, int(done.scale), done.leaves.entries.log_scale)


def marginals(job: Job, targets: Ints | None = None) -> tuple[float, Floats]:
    """Log Z, and the probability of every state of every variable, or at least of the targets."""
    with run(job, False, BOTH_WAYS, np.zeros(len(job.domain.states)), targets=targets) as done:
        done.require_precision(done.total)
        return done.log_total(), done.space.output


def log_gradients(job: Job, factors: Flags, maximize: bool = False) -> tuple[float, Floats]:
    """Log Z, and the log of its derivative by each entry of some factors, whose tables lie end to end.

    With kept variables, Z is the sum over them. With `maximize`, it is the largest weight.
    """
    starts, sources = starts_of(job.weights.tables.sizes * factors), job.plan.structure.sources
    places = np.where(sources == ONES, -1, np.append(np.where(factors, starts[:-1], -1), -1)[sources])
    demand = Demand(backward=True, answer_bytes=_COPIES * 8 * int(starts[-1]))
    with run(job, maximize, demand, np.full(starts[-1], -np.inf), places) as done:
        logs = done.space.output
    if not maximize:
        done.require_precision(done.total)
    if not done.wide:
        job.weights.restore_scales(logs, factors)
    return done.log_total(), logs


def best_states(job: Job) -> tuple[float, Ints]:
    """The largest log weight of any assignment, and states that reach it."""
    with run(job, True, DESCENT) as done:
        states = _choose(done, np.empty(len(done.tape.steps), np.int64), len(done.tape.steps))
    return (score(job, states) if done.log_total() > -math.inf else -math.inf), states


def best_late_states(job: Job) -> tuple[float, Ints]:
    """The same for the plan's late variables, with the others summed out. Their states mean nothing."""
    with run(job, False, DESCENT) as done:
        done.require_precision(done.total)
        return done.log_total(), _choose(done, np.empty(len(done.tape.steps), np.int64), len(done.tape.steps))


class _Candidate(NamedTuple):
    """The best assignment that makes the choices of `parent` before `step`, and `choice` there."""

    loss: float
    number: int
    parent: Ints
    step: int
    choice: int


def top_states(job: Job, count: int) -> tuple[float, list[tuple[float, Ints]]]:
    """The largest log weight, and the best `count` assignments that have any weight, each with its own.

    Every assignment but the best departs from an earlier one at a single step, and is the best there is below
    that step. So one forward pass serves them all.
    """
    found: list[tuple[float, Ints]] = []
    with run(job, True, Demand(descents=max(1, count))) as done:
        steps = len(done.tape.steps)
        expect(count * steps * 20)
        waiting = (
            [_Candidate(0.0, 0, np.zeros(steps, np.int64), steps, 0)] if done.log_total() > -math.inf else []
        )
        while waiting and len(found) < count:
            best = heapq.heappop(waiting)
            choices, runners_up, losses = (
                best.parent.copy(),
                np.empty(steps, np.int64),
                np.full(steps, np.inf),
            )
            choices[best.step : best.step + 1] = best.choice
            states = _choose(done, choices, best.step, runners_up, losses)
            found.append((score(job, states), states))
            wanted = count - len(found)
            nearest = np.argpartition(losses, wanted)[:wanted] if wanted < steps else np.arange(steps)
            nearest = nearest[losses[nearest] < np.inf]
            for step, loss, choice in zip(
                nearest.tolist(), losses[nearest].tolist(), runners_up[nearest].tolist(), strict=True
            ):
                heapq.heappush(
                    waiting, _Candidate(best.loss + loss, len(found) * steps + step, choices, step, choice)
                )
            if len(waiting) > 4 * wanted + steps:
                waiting = heapq.nsmallest(wanted, waiting)
    return done.log_total(), ranked(found)


def samples(job: Job, count: int, random: np.random.Generator) -> tuple[float, SmallInts]:
    """Log Z, and independent samples, one in each row."""
    variables = len(job.domain.extents)
    with run(
        job, False, Demand(descents=1, answer_bytes=max(0, 8 * count * variables - ALWAYS_AVAILABLE))
    ) as done:
        done.require_precision(done.total)
        states = np.empty((count if done.log_total() > -math.inf else 0, variables), np.int32)
        expect(20 * states.size)
        block = max(_LEAST_BLOCK, _BLOCK_STATES // max(1, variables))
        for first, last in done.descent() if states.size else ():
            draws = np.count_nonzero(done.tape.steps["summed_axes"][first:last])
            for start in range(0, len(states), block):
                rows = states[start : start + block]
                uniforms = random.random(draws * len(rows))
                choose_at_random(
                    done.tape, done.leaves, done.space, done.wide, first, last, uniforms, rows.ravel()
                )
    return done.log_total(), states


def _choose(
    done: Run, choices: Ints, forced_from: int, runners_up: Ints = _NO_CHOICES, losses: Floats = _NO_LOSSES
) -> Ints:
    _, tape, leaves, space, wide = done[:5]
    chosen = np.zeros(len(leaves.domain.extents), np.int32)
    for first, last in done.descent():
        states = choose_best(
            tape, leaves, space, wide, first, last, chosen, choices, forced_from, runners_up, losses
        )
    return states


def ranked(found: list[tuple[float, Ints]]) -> list[tuple[float, Ints]]:
    """Assignments by falling log weight."""
    return sorted(found, key=lambda scored: -scored[0])


def score(job: Job, states: Ints) -> float:
    """Adding up the chosen logs keeps digits that multiplying weights near 1 loses."""
    return job.weights.tables.log_score(job.domain.cardinalities, states)
