"""Put a question to a job: in one run if that fits, and otherwise to each slice, merging the answers."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sepset.engine.execution import arena
from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import require_time
from sepset.engine.execution.runs import Run
from sepset.engine.execution.slices import Slices
from sepset.engine.job import Demand, Job
from sepset.engine.kernels.operands import NOTHING, Output, Workspace
from sepset.engine.kernels.work_sharing import new_board
from sepset.engine.precision import require_precision
from sepset.engine.tape.footprint import BudgetedTape
from sepset.engine.tape.records import Tape
from sepset.planning.cost import run_seconds

Value = TypeVar("Value")

NO_OUTPUT = Output(NOTHING, np.empty(0), np.empty(0, np.int64))
# A total that is this many times smaller than a log which went into it came about by cancelling.
_CANCELLED = 4


class Answer(NamedTuple, Generic[Value]):
    """The log of a job's total or largest weight, and a value, which may be None if that is -inf."""

    log_weight: float
    value: Value


class Question(Generic[Value]):
    """How to `read` an answer off a run, `merge` those of slices, and `finish` the one that results.

    Until `finish`, weights lack the scale of the job's tables. A question that `compares` weights is refused
    if huge logs round their differences away.
    """

    compares = True

    def demand(self, job: Job) -> Demand:
        """The passes and the memory that this question needs of a run."""
        return Demand()

    def prepare(self, job: Job, tape: Tape) -> Output:
        """Mark the steps of a new tape, and make room for what its backward pass writes."""
        return NO_OUTPUT

    def read(self, run: Run) -> Answer[Any]:
        """The answer of one run."""
        return Answer(run.log_total(), None)

    def takes_best_slice(self, job: Job) -> bool:
        """Whether the job's weight is the largest of its slices', and not their sum."""
        return self.demand(job).maximize

    def merge(self, value: Any, other: Any, share: float, other_share: float) -> Any:
        """Merge two slices' values, given their shares of the weight. Under max, the shares are 0 and 1."""
        return other if other_share > share else value

    def across(self, slices: Slices) -> Answer[Any] | None:
        """The merged answer of all slices."""
        merge = partial(self.merged, self.takes_best_slice(slices.job))
        answer: Answer[Any] | None = slices.fold(partial(_solve_slice, self), merge)
        return answer

    def finish(self, job: Job, answer: Answer[Any]) -> Answer[Value]:
        """The answer as the caller gets it."""
        return Answer(answer.log_weight + job.weights.log_scale, answer.value)

    def merged(self, takes_best: bool, answers: Iterable[Answer[Any] | None]) -> Answer[Any] | None:
        """Merge the answers of slices. Weights are summed relative to the largest, to limit rounding."""
        found, largest, multiple, value = False, -math.inf, 1.0, None
        for log_weight, other in filter(None, answers):
            ratio = math.exp(-abs(log_weight - largest)) if log_weight > -math.inf and not takes_best else 0.0
            old, new = (multiple * ratio, 1.0) if log_weight > largest else (multiple, ratio)
            largest, multiple = max(largest, log_weight), old + new
            found, value = True, self.merge(value, other, old / multiple, new / multiple) if found else other
        return Answer(largest + math.log(multiple), value) if found else None

    def __call__(self, job: Job | None) -> Answer[Value]:
        """The answer for a job. None stands for one that is known to have no weight."""
        answer = solve(self, job)
        return self.finish(job, answer) if job and answer else Answer[Any](-math.inf, None)


def solve(question: Question[Any], job: Job | None) -> Answer[Any] | None:
    """A question's answer before `finish`. The limits and the check of precision are all applied here."""
    if job is None:
        return None
    demand = question.demand(job)
    arrangement = arrange(job, demand)
    if arrangement.laid_out is None:
        answer = question.across(Slices(job, demand, arrangement))
        penalty = answer.log_weight if answer else 0.0
    else:
        run = _run(question, job, demand, arrangement.laid_out)
        answer, penalty = question.read(run), 0.0
        arena.give_back(run.space.memory)  # Not after an interrupt, when threads may still be writing.
        if run.space.in_logs and answer.log_weight > -math.inf:
            penalty = min(-run.outcome.penalty, run.largest_at_root())
            if run.outcome.largest_shift > _CANCELLED * abs(answer.log_weight):
                require_precision(run.outcome.largest_shift, demand.maximize)
        if job.settings.progress:
            job.settings.progress(1.0)
    if question.compares and penalty and not job.is_slice:  # A slice is judged by its weight.
        require_precision(penalty, demand.maximize)
    return answer


def _solve_slice(question: Question[Any], job: Job | None, number: int) -> Answer[Any] | None:
    return solve(question, job)


def _run(question: Question[Any], job: Job, demand: Demand, laid_out: BudgetedTape) -> Run:
    """Run a tape in plain doubles, or in logs if the weights leave the range of a double."""
    tape, settings, linear = laid_out.tape, job.settings, job.weights.linear
    space = Workspace(
        memory=arena.borrow(tape.sizes.memory, job.is_slice),
        offsets=np.empty(tape.sizes.offsets, np.int64),
        strides=np.empty(len(job.domain.extents), np.int64),
        board=new_board(settings.threads),
        output=question.prepare(job, tape),
        in_logs=False,
    )
    if linear and (run := Run(job, laid_out, demand, linear, space)).outcome.in_range:
        return run
    seconds = run_seconds(tape.work, demand.passes, settings.threads, in_logs=True)
    require_time(
        seconds, settings, "The weights span so wide a range that they must be summed as logs, which"
    )
    return Run(job, laid_out, demand, job.weights.logs, space._replace(in_logs=True))
