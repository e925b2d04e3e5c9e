"""Run a program over whole sequences, a span of rows at a time, within a memory budget.

A sequence that is longer than a span keeps only the message at the start of each span, as a checkpoint, and
the way back recomputes one span after another.
"""

import math
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepset.engine.execution.refusals import require_time
from sepset.engine.job import Settings
from sepset.engine.kernels.products import Semiring
from sepset.engine.precision import require_precision
from sepset.model.tables import Tables
from sepset.planning.cost import BRIEF, LOG_SLOWDOWN, PER_OPERATION
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.machine import VECTOR_LENGTH
from sepset.runtime.memory import budget_for, require, require_for_answer
from sepset.temporal.program_arrays import MESSAGE, SHIFT, Results, RowSpan, StepRows
from sepset.temporal.program_layout import ProgramLayout
from sepset.temporal.step_sweeps import sweep
from sepset.temporal.steps import Goal
from sepset.temporal.viterbi import trace

# Frames beyond this many bytes cost more to touch for the first time than to recompute.
_LARGEST_SPAN = 30 * 2**20
_SECONDS_PER_PRODUCT = 10e-9


class StepEntries:
    """A model's entries and then the weights 0 and 1, both plain and as logs."""

    def __init__(self, tables: Tables) -> None:
        logs = tables.log_values()
        self.plain, self.logs = np.append(tables.plain_values(), [0.0, 1.0]), np.append(logs, [-np.inf, 0.0])
        self._least_logs = np.minimum.reduceat(np.where(logs > -np.inf, logs, 0), tables.value_starts)

    def floors(self, layout: ProgramLayout) -> Floats:
        """For each step, the product of its factors' least entries other than zero."""
        return np.array([math.exp(self._least_logs[factors].sum()) for factors in layout.factors])

    def memory(self, layout: ProgramLayout, rows: int, in_logs: bool) -> Floats:
        """The shared tables, and frames for a span of so many rows."""
        program = layout.program
        memory = np.empty(program.first_frame + (rows + 1) * program.frame_size + VECTOR_LENGTH)
        values, multiply = (self.logs, np.add) if in_logs else (self.plain, np.multiply)
        values.take(layout.sources, out=memory[: program.first_frame], mode="wrap")
        with np.errstate(under="ignore"):  # Then the step's floor is too low, and the table is not used.
            for start, sources in layout.absorbed:
                table = memory[start : start + len(sources)]
                multiply(table, values[sources], out=table)
        return memory


class PassOutcome(NamedTuple):
    """Each sequence's log weight and first impossible row or -1, the task's answer, and the last message.

    That message is whole only after a single sequence, and a task with no way back.
    """

    log_weights: Floats
    failures: Ints
    marginals: Floats
    path: Ints
    counts: Floats
    message: Floats
    in_logs: bool


class _OutOfRangeError(Exception):
    """Plain doubles cannot be vouched for."""


def run(layout: ProgramLayout, entries: StepEntries, rows: StepRows, settings: Settings) -> PassOutcome:
    """Run a program in plain doubles, or in logs if those would lose an entry."""
    count = int(rows.starts[-1])
    needed = 8 * count * layout.width
    require_for_answer(needed, None, f"The answer for {count:,} steps", "Ask for fewer at a time.")
    with suppress(_OutOfRangeError):
        return _Pass(layout, entries, rows, settings, False).outcome()
    return _Pass(layout, entries, rows, settings, True).outcome()


class _Pass:
    def __init__(
        self, layout: ProgramLayout, entries: StepEntries, rows: StepRows, settings: Settings, in_logs: bool
    ) -> None:
        self._layout, self._entries, self._rows = layout, entries, rows
        task, width = layout.task, layout.width
        self._semiring, self._floors = Semiring(task is Goal.DECODE, in_logs), entries.floors(layout)
        self._goes_back, self._progress = task not in (Goal.TOTAL, Goal.FILTER), settings.progress
        program, count, sequences = layout.program, int(rows.starts[-1]), len(rows.starts) - 1
        products = int(program.steps[-1]["end"] - program.steps[-1]["forward"])
        seconds = _SECONDS_PER_PRODUCT * products + PER_OPERATION * layout.operations * LOG_SLOWDOWN**in_logs
        require_time(count * seconds, settings, f"A pass over {count:,} steps")
        self._length = self._span_length(max(1, int(BRIEF / seconds)), settings.memory)
        self._memory = entries.memory(layout, self._length, in_logs)
        marginals = np.empty((count, 0 if task is Goal.DECODE else width))
        self._results = Results(np.zeros((sequences, 2)), np.full(sequences, -1), marginals)
        self._path = np.empty((count, width if task is Goal.DECODE else 0), np.int64)
        self._chosen = np.zeros(layout.tables, np.int64)

    def outcome(self) -> PassOutcome:
        starts, first = self._rows.starts, 0
        while first < starts[-1]:
            # As many whole sequences as fit in a span, or else one.
            fitting, following = np.searchsorted(starts, [first + self._length, first], "right")
            last = int(starts[max(fitting - 1, following)])
            self._both_ways(list(pairwise([*range(first, last, self._length), last])))
            first = last
        scores, failures, marginals = self._results
        log_weights = np.where(failures < 0, scores.sum(axis=1), -np.inf)
        size = self._layout.program.steps[-1]["size"]
        message, in_logs = self._message(0)[:size].copy(), self._semiring.in_logs
        return PassOutcome(log_weights, failures, marginals, self._path, self._counts(), message, in_logs)

    def _span_length(self, brief: int, memory: int | None) -> int:
        """The most rows that take a brief time and fit the budget, beside their checkpoints."""
        program, starts = self._layout.program, self._rows.starts
        frame, count = 8 * program.frame_size, int(starts[-1])
        fixed = 2 * self._layout.sources.nbytes + program.lists.nbytes + frame
        messages = 8 * program.message_size * int(np.diff(starts).max(initial=0)) * self._goes_back
        leanest = max(1, math.isqrt(messages // frame))
        length = max(1, min(count, max(leanest, min(brief, _LARGEST_SPAN // frame))))

        def needed(length: int) -> int:
            return fixed + length * frame + messages // length

        budget = budget_for(needed(length), memory)
        while length > leanest and needed(length) > budget:
            length = max(leanest, length // 2)
        require(needed(length), memory, f"A pass over {count:,} steps", "Raise memory=.")
        return length

    def _both_ways(self, spans: list[tuple[int, int]]) -> None:
        checkpoints = np.empty((len(spans) * self._goes_back, self._layout.program.message_size))
        for number, (first, last) in enumerate(spans):
            checkpoints[number : number + 1] = self._message(0)
            self._forward(first, last)
            if number + 1 < len(spans) or not self._goes_back:
                self._message(0)[:] = self._message(last - first)
            self._report(spans[0][0], (last - spans[0][0]) / (1 + self._goes_back))
        for number in reversed(range(len(checkpoints))):
            first, last = spans[number]
            if number + 1 < len(spans):
                self._message(0)[:] = checkpoints[number]
                sequence = self._sequence_of(first)
                score = self._results.scores[sequence].copy()  # It has been counted already.
                self._forward(first, last)
                self._results.scores[sequence] = score
            self._backward(first, last)
            self._report(spans[-1][1], (spans[0][0] - first) / 2)

    def _forward(self, first: int, last: int) -> None:
        program, span = self._layout.program, RowSpan(first, last, self._sequence_of(first))
        if not sweep(
            program, self._memory, self._rows, span, self._results, self._floors, self._semiring, False
        ):
            raise _OutOfRangeError
        if self._semiring.in_logs:
            shifts = self._memory[program.first_frame + SHIFT :: program.frame_size][1 : last - first + 1]
            require_precision(float(shifts.min()), self._semiring.maximize)

    def _backward(self, first: int, last: int) -> None:
        program, span = self._layout.program, RowSpan(first, last, self._sequence_of(last - 1))
        if self._layout.task is Goal.DECODE:
            trace(program, self._memory, self._rows, span, self._chosen, self._path, self._semiring.in_logs)
        else:
            sweep(program, self._memory, self._rows, span, self._results, self._floors, self._semiring, True)

    def _counts(self) -> Floats:
        """An entry's expected count is the entry times its gradient."""
        if self._layout.task is not Goal.COUNT:
            return np.empty(0)
        entries, counts = self._entries, np.zeros(len(self._entries.plain))
        with np.errstate(under="ignore"):
            for start, sources in self._layout.counted:
                gradients = self._memory[start : start + sources.shape[1]]
                if self._semiring.in_logs:
                    expected = np.exp(gradients + entries.logs[sources].sum(axis=0))
                else:
                    expected = gradients * entries.plain[sources].prod(axis=0)
                for of_one_factor in sources:
                    np.add.at(counts, of_one_factor, expected)
        return counts[:-2]

    def _message(self, frame: int) -> Floats:
        program = self._layout.program
        return self._memory[program.first_frame + frame * program.frame_size + MESSAGE :][
            : program.message_size
        ]

    def _sequence_of(self, row: int) -> int:
        return int(self._rows.starts.searchsorted(row, "right")) - 1

    def _report(self, row: int, beyond: float) -> None:
        if self._progress:
            self._progress((row + beyond) / int(self._rows.starts[-1]))
