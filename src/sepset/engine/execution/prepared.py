"""The marginals of one brief job under ever new findings, with nothing checked or allocated twice.

In a small model, Python's share of a query would otherwise be most of it.
"""

from typing import Any

import numpy as np

from sepset.engine.domain import drop_unsupported, empty_domain, restrict
from sepset.engine.execution import arena
from sepset.engine.execution.runs import EVERY_LEVEL, leaves_of, log_of
from sepset.engine.job import BOTH_WAYS, Job
from sepset.engine.kernels.backward import normalize_factors, want_joint_weights, want_only
from sepset.engine.kernels.operands import MARGINALS, Output, Workspace
from sepset.engine.kernels.sweeps import LEADER, sweep
from sepset.engine.kernels.work_sharing import new_board
from sepset.engine.tape.layout import Layout
from sepset.engine.tape.records import Tape
from sepset.planning.cost import arithmetic_seconds, scan_seconds
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of
from sepset.runtime.properties import cached_property

_NO_PLACES = np.empty(0, np.int64)


class Prepared:
    """For a job in plain doubles that fits whole with no evidence, and so with any. It runs on one thread.

    `allowed` has the states that its zeros leave. With `drops_states`, they are looked at for each query.
    """

    def __init__(self, job: Job, allowed: Flags, drops_states: bool) -> None:
        self._job, self._allowed, self._drops_states = job, allowed, drops_states
        self._idle: list[_Arrays] = []  # One for each thread that asks at once.

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (self._job, self._allowed, self._drops_states)

    def suited_to(self, examples: list[Ints]) -> "Prepared":
        """The same for findings like these, which may leave too little work for dropping states to pay."""
        if not self._drops_states:
            return self
        plain, weights = Prepared(self._job, self._allowed, False), self._job.weights
        cost = scan_seconds(len(weights.tables.sizes), weights.entries_near_zeros)
        return self if plain.seconds(examples) - self.seconds(examples) > cost else plain

    def seconds(self, examples: list[Ints]) -> float:
        """The mean time of the arithmetic that findings like these leave."""
        arrays = _Arrays(self._job)
        tapes = (self._tape(arrays, findings) for findings in examples)
        return sum(arithmetic_seconds(tape.work) for tape in tapes if tape) / len(examples)

    def _tape(self, arrays: "_Arrays", findings: Ints) -> Tape | None:
        """None if the findings are seen to be impossible."""
        job, domain = self._job, arrays.domain
        if restrict(domain, self._allowed, findings) and (
            not self._drops_states or drop_unsupported(domain, job.weights, job.domain.extents)
        ):
            return arrays.layout.tape()
        return None

    def marginals(self, findings: Ints, targets: Ints | None = None) -> tuple[float, Floats] | None:
        """As the question `Marginals`, or None to leave a weight of zero or out of range to that."""
        return self._run(findings, targets, False)

    @cached_property
    def factor_starts(self) -> Ints:
        """Where each table of `factor_marginals` starts, and where the last ends."""
        return starts_of(self._job.weights.tables.sizes)

    def factor_marginals(self, findings: Ints) -> tuple[float, Floats] | None:
        """The same for the question `FactorMarginals`."""
        if answer := self._run(findings, None, True):
            normalize_factors(answer[1], self.factor_starts, False)
        return answer

    def _run(self, findings: Ints, targets: Ints | None, of_factors: bool) -> tuple[float, Floats] | None:
        try:
            arrays = self._idle.pop()
        except IndexError:
            arrays = _Arrays(self._job)
        domain, weights, answer = arrays.domain, self._job.weights, None
        if tape := self._tape(arrays, findings):
            if tape.sizes.memory > len(arrays.space.memory) or tape.sizes.offsets > len(arrays.space.offsets):
                arrays.grow(tape.sizes.memory, tape.sizes.offsets)
            if targets is not None:
                want_only(
                    tape.steps, _NO_PLACES, self._job.plan.summed_at[targets[domain.extents[targets] > 0]]
                )
            space = arrays.space
            if of_factors:
                space = space._replace(output=self._want_factors(arrays, tape))
            (output := space.output.values).fill(0.0)
            outcome = sweep(tape, arrays.leaves, space, 0, 2 * len(tape.steps), EVERY_LEVEL, LEADER)
            if outcome.in_range and outcome.total > 0:
                answer = log_of(outcome.total, outcome.scale) + weights.log_scale, output.copy()
        self._idle.append(arrays)
        return answer

    def _want_factors(self, arrays: "_Arrays", tape: Tape) -> Output:
        if arrays.joint_weights is None:
            starts = self.factor_starts
            arrays.joint_weights = want_joint_weights(tape, self._job.plan, starts, np.empty(starts[-1]))
        else:
            want_only(tape.steps, arrays.joint_weights.places, _NO_PLACES)
        return arrays.joint_weights


class _Arrays:
    """All that one query writes."""

    joint_weights: Output | None = None

    def __init__(self, job: Job) -> None:
        assert job.weights.linear is not None
        self.domain = domain = empty_domain(job.domain.cardinalities, job.domain.state_starts)
        self.layout = Layout(job.plan, domain.extents, 1, BOTH_WAYS)
        self.leaves = leaves_of(job._replace(domain=domain), job.weights.linear)
        output = Output(MARGINALS, np.empty(len(domain.states)), _NO_PLACES)
        self.space = Workspace(
            np.empty(0), _NO_PLACES, np.empty_like(domain.extents), new_board(1), output, False
        )

    def grow(self, memory: int, offsets: int) -> None:
        memory, offsets = max(memory, len(self.space.memory)), max(offsets, len(self.space.offsets))
        self.space = self.space._replace(memory=arena.aligned(memory), offsets=np.empty(offsets, np.int64))
