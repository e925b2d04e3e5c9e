"""Run one plan for many members, which differ in their findings or in some of their tables.

Members go in blocks through a circuit, if that is quicker and fits. Any that it cannot vouch for, and all
those of a model that is wide until it has evidence, run alone as ordinary jobs. Only this module chooses
threads and tasks for an executor, and it holds them all to the limits.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engine.circuit.block_plan import BlockPlan
from sepset.engine.circuit.building import Varying
from sepset.engine.circuit.circuit_arrays import Members
from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import require_time
from sepset.engine.questions import BYTES_PER_ENTRY
from sepset.engine.weights import Weights
from sepset.inference.batch.choose_blocks import plan_blocks
from sepset.inference.batch.member_questions import Probabilities
from sepset.inference.planner import Planner
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.planning.cost import BRIEF, PER_FINDING, WORTH_A_THREAD
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts
from sepset.runtime.memory import fits
from sepset.runtime.progress import Progress, within
from sepset.runtime.properties import cached_property
from sepset.runtime.threads import in_waves
from sepset.runtime.workers import TASKS_PER_WORKER, Broadcast, workers_of

# A thread takes blocks for so many seconds at a time, if that leaves so many tasks.
_TASK_SECONDS, _TASKS_IN_A_BATCH = 1e-3, 8
# The most entries of results that may wait to be added up.
_WAITING_ENTRIES = 1 << 22
# The time of members that run alone is judged by so many of them.
_MOST_EXAMPLES = 8
# The share of a report of progress that blocks take, since few members are left after them.
_BLOCKS_SHARE = 0.99


class Batch(NamedTuple):
    """Some members. Logs take the place of the planner's entries, which must be logs too."""

    # A row for each column, with a state, or UNOBSERVED, or -2 - i for the states flagged at `subsets[i:]`.
    states: SmallInts
    subsets: Flags = np.empty(0, np.bool_)
    # A row for each member, for the first entries of the tables.
    own_logs: NDArray[Any] | None = None
    # The rest of the entries.
    shared_logs: Floats | None = None
    # What each member counts for in the gradient of the shared entries.
    weights: Floats | None = None


class Answers(NamedTuple):
    """A log weight and a row for each member, and the sum of their gradients by the shared entries."""

    log_weights: Floats
    rows: NDArray[Any]
    summed: Floats
    # The members whose question had no answer, though they have some weight.
    refused: list[int]


class Runner:
    """Asks one question of about `count` members, which may come a batch at a time, in some `passes`.

    They have findings on the variables `columns`, besides the `evidence` of them all. `work` names them in a
    refusal. The first batch decides how they are run.
    """

    _blocks: BlockPlan | None = None
    _broadcast: Broadcast | None = None
    _is_planned = False

    def __init__(
        self,
        planner: Planner,
        question: Probabilities,
        columns: Sequence[int],
        count: int,
        work: str,
        passes: int = 1,
        evidence: Evidence = NO_EVIDENCE,
    ) -> None:
        settings, workers = planner.settings, workers_of(planner.settings.executor)
        self._question, self._columns, self._evidence = question, np.array(columns, np.int64), evidence
        self._count, self._passes, self._work, self._progress = count, passes, work, settings.progress
        # Fewer members than workers are better taken in turn, each spreading its own slices.
        self._workers = workers if workers and count >= workers.count else None
        self._planner, self._runs = planner.under(settings._replace(progress=None)), 0.0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None, "_broadcast": None, "_progress": None}

    @property
    def bytes(self) -> int:
        """The memory that it holds between batches."""
        return self._blocks.bytes if self._blocks else 0

    def run(self, batch: Batch) -> Answers:
        """The answers of some members."""
        count = batch.states.shape[1]
        if count and not self._is_planned:
            self._plan(batch)
        if not (count and self._workers and self._broadcast):
            return self._run_here(batch, self._progress)
        size = -(-count // (TASKS_PER_WORKER * self._workers.count))
        tasks = [
            (batch._replace(states=batch.states[:, start : start + size]),) for start in range(0, count, size)
        ]
        with self._broadcast.results(Runner._run_here, tasks, self._progress) as parts:
            log_weights, rows, summed, _ = zip(*parts, strict=True)
        return Answers(np.concatenate(log_weights), np.concatenate(rows), summed[0], [])

    def _plan(self, batch: Batch) -> None:
        """Choose between blocks and ordinary jobs, and refuse a pass that is over the work limit."""
        if batch.shared_logs is not None:  # Sending the tables would take longer than the members do.
            self._workers = None
        elif self._workers:
            settings = self._planner.settings
            self._planner = self._planner.under(settings.for_a_part(self._workers.budget(settings.memory)))
        planner, question = self._planner, self._question
        if question.suits_a_circuit:
            own = 0 if batch.own_logs is None else batch.own_logs.shape[1]
            share = (
                np.count_nonzero(batch.states >= 0) / batch.states.shape[1] / max(1, len(planner.variables))
            )
            has_logs = batch.shared_logs is not None
            varying = Varying(
                self._columns,
                question.targets,
                own,
                question.gradients,
                has_logs,
                share,
                question.demand.maximize,
            )
            self._blocks, self._runs = plan_blocks(
                planner, self._evidence, varying, self._count, self._passes
            )
        if self._blocks:
            seconds = self._blocks.seconds / planner.settings.threads
        else:
            seconds = self._survey(batch, np.arange(batch.states.shape[1]))[0] if self._count > 1 else 0.0
        workers = self._workers.count if self._workers else 1
        require_time(self._count * seconds / workers, planner.settings, self._work)
        self._is_planned = True
        self._broadcast = Broadcast(self._workers, self) if self._workers else None

    def _run_here(self, batch: Batch, progress: Progress | None = None) -> Answers:
        question, count = self._question, batch.states.shape[1]
        rows, summed = np.empty((count, question.width), type(question.blank)), np.zeros(question.summed)
        answers = Answers(np.full(count, math.nan), rows, summed, [])
        if self._blocks and count:
            self._run_blocks(self._blocks, batch, answers, within(progress, 0, _BLOCKS_SHARE))
            progress = within(progress, _BLOCKS_SHARE, 1)
        if len(alone := np.flatnonzero(np.isnan(answers.log_weights))):
            self._run_alone(batch, alone, answers, progress)
        elif progress:
            progress(1.0)
        rows[answers.log_weights == -math.inf] = question.blank
        return answers

    def _run_blocks(
        self, blocks: BlockPlan, batch: Batch, answers: Answers, progress: Progress | None
    ) -> None:
        question, count = self._question, batch.states.shape[1]
        shared = None if batch.shared_logs is None else blocks.shared(batch.shared_logs)
        in_a_task = min(_TASK_SECONDS / blocks.seconds, count / _TASKS_IN_A_BATCH) // blocks.lanes
        size = blocks.lanes * (1 if blocks.has_core else max(1, int(in_a_task)))

        def run(start: int, _: Progress | None) -> Floats:
            part = slice(start, start + size)
            log_weights, rows, summed = (
                answers.log_weights[part],
                answers.rows[part],
                np.zeros(question.summed),
            )
            marginals = rows if rows.dtype == float else np.zeros((len(rows), question.marginals))
            members = Members(
                states=_flat(batch.states[:, part], np.int32),
                subsets=_flat(batch.subsets, np.bool_),
                logs=_flat([] if batch.own_logs is None else batch.own_logs[part], np.float64),
                weights=_flat([] if batch.weights is None else batch.weights[part], np.float64),
                log_weights=log_weights,
                rows=marginals.ravel(),
                summed=summed,
            )
            blocks.run(members, shared)
            if marginals is not rows:
                rows[:] = question.read(log_weights, marginals)
            return summed

        threads = self._planner.settings.threads if count * blocks.seconds > WORTH_A_THREAD else 1
        wave = min(int(BRIEF / size / blocks.seconds), _WAITING_ENTRIES // (1 + question.summed))
        # The sum is taken in one order, however many threads there are.
        for summed in in_waves(run, range(0, count, size), threads, wave, progress):
            answers.summed[:] += summed

    def _run_alone(self, batch: Batch, members: Ints, answers: Answers, progress: Progress | None) -> None:
        planner, question, threads = self._planner_alone, self._question, 1
        settings = planner.settings
        if len(members) > 1:
            seconds, threads = self._survey(batch, members)
            require_time(len(members) * seconds, settings, self._work)
        if threads > 1:
            settings = settings.for_a_part(settings.memory and settings.memory // threads)._replace(threads=1)
            planner = planner.under(settings)

        is_shared = batch.own_logs is None or not batch.own_logs.shape[1]
        shared = self._weights_of(batch, 0) if is_shared else None

        def ask(member: int, report: Progress | None) -> Any:
            own = planner.under(settings._replace(progress=report)) if report else planner
            return question.ask(
                own, self._evidence_of(batch, member), shared or self._weights_of(batch, member)
            )

        found = in_waves(ask, members.tolist(), threads, 4 * threads, progress)
        for member, (log_weight, row) in zip(members.tolist(), found, strict=True):
            answers.log_weights[member] = log_weight
            if log_weight == -math.inf:
                continue
            if row is None:
                answers.refused.append(member)
                continue
            weight = 1 if batch.weights is None else batch.weights[member]
            answers.rows[member] = row[: question.width]
            answers.summed[:] += weight * row[question.width :]

    @cached_property
    def _planner_alone(self) -> Planner:
        return self._planner.quick(self._runs)

    def _survey(self, batch: Batch, members: Ints) -> tuple[float, int]:
        """The time that each of some members adds if they run alone, and how many to run at once."""
        planner = self._planner_alone
        examples = members[:: -(-len(members) // _MOST_EXAMPLES)] if len(self._columns) else members[:1]
        seconds, threads = PER_FINDING * len(self._columns), planner.settings.threads
        answer_bytes = BYTES_PER_ENTRY * int(planner.tables.sizes.sum()) if self._question.gradients else 0
        for member in examples.tolist():
            if job := self._question.job(planner, self._evidence_of(batch, member)):
                found = arrange(job, self._question.demand)
                # A member that is too wide is refused for that when its turn comes.
                seconds += found.seconds / len(examples) if found.is_within(job.settings.work_limit) else 0
                has_room = fits(threads * (found.bytes + answer_bytes), job.settings.memory)
                threads = threads if has_room and WORTH_A_THREAD < found.seconds < BRIEF else 1
        return seconds / threads, threads

    def _evidence_of(self, batch: Batch, member: int) -> Evidence:
        if not len(self._columns):
            return self._evidence
        states, counts = batch.states[:, member], self._planner.variables.cardinalities
        is_seen, is_subset = states >= 0, states < UNOBSERVED
        observed = dict(zip(self._columns[is_seen].tolist(), states[is_seen].tolist(), strict=True))
        one_of = {
            variable: np.flatnonzero(batch.subsets[-2 - state :][: counts[variable]]).tolist()
            for variable, state in zip(
                self._columns[is_subset].tolist(), states[is_subset].tolist(), strict=True
            )
        }
        return Evidence(self._evidence.observed | observed, self._evidence.one_of | one_of, {})

    def _weights_of(self, batch: Batch, member: int) -> Weights | None:
        if (logs := batch.shared_logs) is None:
            return None
        if batch.own_logs is not None:
            logs = np.concatenate([batch.own_logs[member], logs], dtype=np.float64)
        return Weights(self._planner.tables._replace(values=logs))


def _flat(values: Any, dtype: Any) -> NDArray[Any]:
    """The one type of array that a kernel takes."""
    return np.ravel(np.require(values, dtype, ["C", "W"]))
