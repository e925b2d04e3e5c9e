"""What the engine can be asked about a job. Call a question with a job for its `Answer`."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.execution.driver import NO_OUTPUT, Answer, Question, solve
from sepset.engine.execution.runs import Run
from sepset.engine.execution.slices import Slices
from sepset.engine.job import BOTH_WAYS, Demand, Job
from sepset.engine.kernels.backward import normalize_factors, want_joint_weights, want_only
from sepset.engine.kernels.operands import LOG_GRADIENTS, MARGINALS, Output
from sepset.engine.kernels.traceback import Choices, choose_at_random, choose_best
from sepset.engine.precision import require_precision
from sepset.engine.scaled import Scaled
from sepset.engine.tape.records import Tape, root_of
from sepset.planning.hypergraph import ONES
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts, starts_of
from sepset.runtime.memory import ALWAYS_AVAILABLE

Ranked: TypeAlias = list[tuple[float, Ints]]
# Parts of a table, by the state of each of its variables that is fixed, and -1 for the others.
_Blocks: TypeAlias = dict[tuple[int, ...], Scaled]

# Samples are drawn in blocks of about this many states, which stay in the cache.
_BLOCK_STATES, _LEAST_BLOCK = 1 << 17, 16
# An answer of doubles is copied on its way to the caller, or while the answers of slices are merged.
BYTES_PER_ENTRY = 3 * 8
_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)


class Total(Question[None]):
    """Log Z alone."""

    compares = False


@dataclass
class StateProbabilities(Question[Floats]):
    """The probability of every state of every variable, or at least of the targets."""

    targets: Ints | None = None

    def demand(self, job: Job) -> Demand:
        return BOTH_WAYS

    def prepare(self, job: Job, tape: Tape) -> Output:
        if (targets := self.targets) is not None:
            want_only(tape.steps, _NO_INTS, job.plan.summed_at[targets[job.domain.extents[targets] > 0]])
        return Output(MARGINALS, np.zeros(len(job.domain.states)), _NO_INTS)

    def read(self, run: Run) -> Answer[Floats]:
        return Answer(run.log_total(), run.space.output.values)

    def merge(self, value: Floats, other: Floats, share: float, other_share: float) -> Floats:
        # Dividing by the sum of the shares keeps a certain state at exactly 1.
        with np.errstate(under="ignore"):
            return (share * value + other_share * other) / (share + other_share)


class FactorProbabilities(StateProbabilities):
    """The joint posterior of each factor's scope, for the first `len(sizes)` factors.

    They lie end to end, and are the gradient of log Z by those factors' logs. With kept variables, Z is the
    sum over them.
    """

    def __init__(self, sizes: Ints) -> None:
        self._starts = starts_of(sizes)

    def demand(self, job: Job) -> Demand:
        return Demand(backward=True, answer_bytes=BYTES_PER_ENTRY * int(self._starts[-1]))

    def prepare(self, job: Job, tape: Tape) -> Output:
        return want_joint_weights(tape, job.plan, self._starts, np.full(self._starts[-1], -np.inf))

    def read(self, run: Run) -> Answer[Floats]:
        normalize_factors(run.space.output.values, self._starts, run.space.in_logs)
        return Answer(run.log_total(), run.space.output.values)


@dataclass
class KeptTable(Question[Scaled]):
    """The table over all the states of the plan's kept variables, with its axes in the order given."""

    kept: list[int]
    maximize: bool = False

    def __post_init__(self) -> None:
        self.compares = bool(self.kept)

    def demand(self, job: Job) -> Demand:
        size = math.prod(np.maximum(job.domain.extents[self.kept], 1).tolist())
        return Demand(self.maximize, answer_bytes=BYTES_PER_ENTRY * size, drops_states=False)

    def read(self, run: Run) -> Answer[_Blocks]:
        root, domain, scale = root_of(run.tape), run.job.domain, run.outcome.scale
        axes, extents = (
            run.tape.axes[root["first_axis"] : root["last_axis"]].tolist(),
            domain.extents[self.kept],
        )
        order = [axes.index(variable) for variable in self.kept if domain.extents[variable]]
        entries = (
            run.root().reshape(domain.extents[axes]).transpose(order).copy().reshape(np.maximum(extents, 1))
        )
        block = (
            Scaled(entries, True, log_scale=scale)
            if run.space.in_logs
            else Scaled(entries, False, int(scale))
        )
        corner = np.where(extents > 0, -1, domain.states[domain.state_starts[self.kept]])
        return Answer(block.log_total(self.maximize), {tuple(corner.tolist()): block})

    def merge(self, value: _Blocks, other: _Blocks, share: float, other_share: float) -> _Blocks:
        for corner, block in other.items():
            earlier = value.get(corner)
            value[corner] = (
                Scaled(_reduce(earlier.logs(), block.logs(), self.maximize), True) if earlier else block
            )
        return value

    def finish(self, job: Job, answer: Answer[_Blocks]) -> Answer[Scaled]:
        domain, blocks, log_scale = job.domain, answer.value, job.weights.log_scale
        live = [domain.states[domain.state_starts[at] :][: domain.extents[at]] for at in self.kept]
        # A lone block keeps its own form, which has more digits than logs would.
        table = next(iter(blocks.values())) if len(blocks) == 1 else Scaled(_NO_FLOATS, True)
        entries = np.full(domain.cardinalities[self.kept], -np.inf if table.in_logs else 0.0)
        for corner, block in blocks.items():
            place = np.ix_(*(states if at < 0 else [at] for states, at in zip(live, corner, strict=True)))
            entries[place] = (
                block.entries if block is table else _reduce(entries[place], block.logs(), self.maximize)
            )
        table = table._replace(entries=entries, log_scale=table.log_scale + log_scale)
        return Answer(answer.log_weight + log_scale, table)


@dataclass
class LogGradients(Question[Floats]):
    """The log of Z's derivative by each entry of some factors, whose tables lie end to end.

    With kept variables, Z is the sum over them. With `maximize`, it is the largest weight. Whoever divides
    these by Z must check that log Z is precise.
    """

    factors: Flags
    maximize: bool = False

    def __post_init__(self) -> None:
        self.compares = self.maximize

    def demand(self, job: Job) -> Demand:
        size = int(job.weights.tables.sizes[self.factors].sum())
        # The derivative by a zero need not be zero.
        return Demand(self.maximize, backward=True, answer_bytes=BYTES_PER_ENTRY * size, drops_states=False)

    def prepare(self, job: Job, tape: Tape) -> Output:
        starts, sources = starts_of(job.weights.tables.sizes * self.factors), job.plan.hypergraph.sources
        places = np.where(
            sources == ONES, -1, np.append(np.where(self.factors, starts[:-1], -1), -1)[sources]
        )
        want_only(tape.steps, places, _NO_INTS)
        return Output(LOG_GRADIENTS, np.full(starts[-1], -np.inf), places)

    def read(self, run: Run) -> Answer[Floats]:
        return Answer(run.log_total(), run.space.output.values)

    def merge(self, value: Floats, other: Floats, share: float, other_share: float) -> Floats:
        return _reduce(value, other, self.maximize)

    def finish(self, job: Job, answer: Answer[Floats]) -> Answer[Floats]:
        job.weights.restore_scales(answer.value, self.factors)
        if self.maximize:  # These are to be compared as they are, with the scale put back.
            require_precision(answer.log_weight + job.weights.log_scale)
        return super().finish(job, answer)


class BestStates(Question[Ints]):
    """States that reach the largest weight of any assignment."""

    def demand(self, job: Job) -> Demand:
        return Demand(maximize=True, tracebacks=1)

    def read(self, run: Run) -> Answer[Ints]:
        return Answer(run.log_total(), _trace_best(run))

    def finish(self, job: Job, answer: Answer[Ints]) -> Answer[Ints]:
        return Answer(_score(job, answer.value), answer.value) if answer.log_weight > -math.inf else answer


class MarginalMap(Question[Ints]):
    """The best states of the plan's MAP variables. The states returned for summed variables mean nothing."""

    def demand(self, job: Job) -> Demand:
        return Demand(tracebacks=int(self.takes_best_slice(job)))

    def prepare(self, job: Job, tape: Tape) -> Output:
        tape.steps["maximizes"][job.plan.summed_at[job.free_map_variables()]] = True
        return NO_OUTPUT

    def read(self, run: Run) -> Answer[Ints]:
        return Answer(run.log_total(), _trace_best(run))

    def takes_best_slice(self, job: Job) -> bool:
        return bool(job.free_map_variables().any())


class _Candidate(NamedTuple):
    """The best assignment that takes the terms of `parent` before `step`, and `term` there."""

    loss: float
    number: int
    parent: Ints
    step: int
    term: int


@dataclass
class TopStates(Question[Ranked]):
    """The best `count` assignments that have any weight, each with its log weight.

    Every assignment but the best departs from an earlier one at a single step, and is the best there is below
    that step. So one forward pass serves them all.
    """

    count: int

    def demand(self, job: Job) -> Demand:
        return Demand(maximize=True, tracebacks=max(1, self.count))

    def read(self, run: Run) -> Answer[Ranked]:
        found: Ranked = []
        steps, log_best = len(run.tape.steps), run.log_total()
        waiting = [_Candidate(0.0, 0, np.zeros(steps, np.int64), steps, 0)] if log_best > -math.inf else []
        while waiting and len(found) < self.count:
            best = heapq.heappop(waiting)
            terms, runners_up, losses = best.parent.copy(), np.empty(steps, np.int64), np.full(steps, np.inf)
            terms[best.step : best.step + 1] = best.term
            states = _trace_best(run, Choices(terms, best.step, True, runners_up, losses))
            found.append((log_best - best.loss, states))
            wanted = self.count - len(found)
            nearest = np.argpartition(losses, wanted)[:wanted] if wanted < steps else np.arange(steps)
            for step in nearest[losses[nearest] < np.inf].tolist():
                loss, number = best.loss + losses.item(step), len(found) * steps + step
                heapq.heappush(waiting, _Candidate(loss, number, terms, step, runners_up.item(step)))
            if len(waiting) > 4 * wanted + steps:
                waiting = heapq.nsmallest(wanted, waiting)
        return Answer(log_best, found)

    def merge(self, value: Ranked, other: Ranked, share: float, other_share: float) -> Ranked:
        return _ranked(value + other)[: self.count]

    def finish(self, job: Job, answer: Answer[Ranked]) -> Answer[Ranked]:
        rescored = _ranked((_score(job, states), states) for _, states in answer.value)
        return super().finish(job, Answer(answer.log_weight, rescored))


@dataclass
class SampledStates(Question[SmallInts]):
    """Independent samples, one in each row."""

    count: int
    random: "np.random.Generator"

    def demand(self, job: Job) -> Demand:
        size = 8 * self.count * len(job.domain.extents)
        return Demand(tracebacks=1, answer_bytes=max(0, size - ALWAYS_AVAILABLE))

    def read(self, run: Run) -> Answer[SmallInts]:
        variables = len(run.job.domain.extents)
        states = np.empty((self.count if run.log_total() > -math.inf else 0, variables), np.int32)
        block = max(_LEAST_BLOCK, _BLOCK_STATES // max(1, variables))
        for first, last in run.traceback() if states.size else ():
            draws = np.count_nonzero(run.tape.tilings["summed_axes"][run.tape.steps["tiling"][first:last]])
            for start in range(0, len(states), block):
                rows = states[start : start + block]
                uniforms = self.random.random(draws * len(rows))
                choose_at_random(run.tape, run.leaves, run.space, first, last, uniforms, rows.ravel())
        return Answer(run.log_total(), states)

    def across(self, slices: Slices) -> Answer[SmallInts] | None:
        """The slices are weighed first, to share the samples out among them. The rows are then shuffled."""
        weights = Scaled(np.array(slices.fold(_weigh_slice, _joined, until=0.5)), True)
        if (log_z := weights.log_total()) == -math.inf:
            return None
        counts = self.random.multinomial(self.count, weights.probabilities())
        drawn = {number: int(counts[number]) for number in np.flatnonzero(counts).tolist()}
        draw = partial(_sample_slice, drawn, int(self.random.integers(2**63)))
        states = np.empty((self.count, len(slices.job.domain.extents)), np.int32)
        places = self.random.permutation(self.count)
        for rows in slices.fold(draw, _joined, list(drawn), since=0.5):
            states[places[: len(rows)]], places = rows, places[len(rows) :]
        return Answer(log_z, states)


def _weigh_slice(job: Job | None, number: int) -> list[float]:
    answer = solve(Total(), job)
    return [answer.log_weight if answer else -math.inf]


def _sample_slice(counts: dict[int, int], seed: int, job: Job | None, number: int) -> list[SmallInts]:
    return [SampledStates(counts[number], np.random.default_rng([seed, number]))(job).value]


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


def _reduce(logs: Floats, others: Floats, maximize: bool) -> Floats:
    with np.errstate(under="ignore"):
        return np.asarray((np.maximum if maximize else np.logaddexp)(logs, others))


def _trace_best(run: Run, choices: Choices | None = None) -> Ints:
    steps, chosen = len(run.tape.steps), np.zeros(len(run.job.domain.extents), np.int32)
    choices = choices or Choices(_NO_INTS, steps, False, _NO_INTS, _NO_FLOATS)
    for first, last in run.traceback():
        states = choose_best(run.tape, run.leaves, run.space, first, last, chosen, choices)
    return states


def _ranked(found: Iterable[tuple[float, Ints]]) -> Ranked:
    return sorted(found, key=lambda scored: -scored[0])


def _score(job: Job, states: Ints) -> float:
    """An assignment's log score, summed from logs because a product of weights near 1 loses digits."""
    return job.weights.tables.log_score(job.domain.cardinalities, states)
