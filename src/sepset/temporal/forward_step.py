"""Run one step at a time, from a message that is kept between calls."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.products import Semiring
from sepset.engine.precision import require_precision
from sepset.model.cells import UNOBSERVED
from sepset.runtime.arrays import Floats
from sepset.temporal.passes import StepEntries
from sepset.temporal.program_arrays import MESSAGE, SHIFT, Results, RowSpan, StepRows
from sepset.temporal.program_layout import Columns, ProgramLayout
from sepset.temporal.step_sweeps import sweep
from sepset.temporal.steps import Goal, StepQuery
from sepset.temporal.template import Node, Template

# A message in logs is made plain again once no entry is this far behind.
_PLAIN_RANGE = 300.0
_PLAIN, _IN_LOGS = Semiring(False, False), Semiring(False, True)


class Belief(NamedTuple):
    """All that the future needs of some steps. `score` is their log weight, as two parts.

    `recent` has every variable's observed state in each of the last steps, as far back as a lag reaches.
    The `known` nodes, which are counted from the next step, are read from it, and `message` is over the rest
    of the interface.
    """

    steps: int
    score: tuple[float, float]
    message: Floats
    in_logs: bool
    recent: tuple[int, ...]
    known: frozenset[Node]

    @classmethod
    def initial(cls, template: Template) -> "Belief":
        """The belief before the first step."""
        recent = (UNOBSERVED,) * len(template.variables)
        return cls(0, (0.0, 0.0), np.empty(0), False, recent, frozenset())


class StepEvidence(NamedTuple):
    """One step's evidence: a state or a gap for each variable, and the log-likelihoods of the `soft` ones.

    A leaf may be among the `observed` variables though it has a gap.
    """

    states: tuple[int, ...]
    observed: frozenset[int] = frozenset()
    soft: tuple[int, ...] = ()
    logs: Floats | None = None
    measured: Mapping[int, float] = {}


class ForwardStep:
    """One step of the forward algorithm for one pattern of evidence, with memory that all its calls share."""

    def __init__(
        self,
        template: Template,
        entries: StepEntries,
        lay_out: Callable[[StepQuery, Columns, range], ProgramLayout],
        step: int,
        known: frozenset[Node],
        observed: frozenset[int],
        soft: tuple[int, ...],
        targets: tuple[int, ...],
    ) -> None:
        static, count = template.static, len(template.variables)
        # A static variable that had an axis keeps it, and one that had none needs none.
        settled = {variable for variable in static if Node(variable) in known}
        picked = set(observed) - set(soft) - (static if step else set())
        query = StepQuery(
            Goal.FILTER,
            template.parents.union(static, observed, soft, targets),
            template.whole_interface(step + 1),
            known.union(map(Node, picked)),
            tuple(sorted({*observed, *soft} - picked - settled)),
            tuple(target for target in targets if target not in picked | settled),
        )
        self._layout = layout = lay_out(query, Columns(tuple(range(count)), soft), range(step, step + 1))
        self._entries, self._floors, self._lock = entries, entries.floors(layout), threading.Lock()
        self._known = template.aged(query.known & query.carried)
        self._observed_targets = set(targets) - set(query.targets)
        extents, row = template.variables.cardinalities.tolist(), min(step + 1, template.order)
        columns = dict(zip(soft, np.cumsum([0, *(extents[at] for at in soft)]).tolist(), strict=False))
        self._settled = [(variable, columns.get(variable)) for variable in settled]
        logs = np.zeros((row + 1, sum(extents[variable] for variable in soft)))
        self._rows = StepRows(np.array([0, row + 1]), np.zeros((row + 1) * count, np.int32), count, logs)
        marginals = np.zeros((row + 1, sum(extents[target] for target in targets)))
        self._results = Results(np.zeros((1, 2)), np.zeros(1, np.int64), marginals)
        self._span, self._memories = RowSpan(row, row + 1, 0), dict[bool, tuple[Floats, Floats, Floats]]()

    def advance(self, belief: Belief, evidence: StepEvidence) -> Belief | None:
        """The belief one step later, or None if the evidence is impossible."""
        with self._lock:
            return self._advance(belief, evidence)

    def advance_and_answer(self, belief: Belief, evidence: StepEvidence) -> tuple[Belief | None, Floats]:
        """The belief one step later, or None if it is impossible, and the target's distribution."""
        with self._lock:
            after, marginal = self._advance(belief, evidence), self._results.marginals[-1].copy()
        for target in self._observed_targets if after else ():
            marginal[after.recent[target - self._rows.width]] = 1  # type: ignore[union-attr]
        return after, marginal

    def _advance(self, belief: Belief, evidence: StepEvidence) -> Belief | None:
        rows, states, extra = self._rows, evidence.states, 0.0
        if evidence.logs is not None:
            rows.logs[-1] = evidence.logs
        for variable, column in self._settled:
            state = belief.recent[variable - rows.width]
            extra += 0.0 if column is None else rows.logs.item(-1, column + state)
            if states[variable] not in (state, UNOBSERVED) or extra == -math.inf:
                return None
            states = (*states[:variable], state, *states[variable + 1 :])
        rows.states[:] = window = (belief.recent + states)[-len(rows.states) :]
        message, in_logs = belief.message, belief.in_logs
        if in_logs or (outgoing := self._sweep(belief, message, _PLAIN)) is None:
            with np.errstate(divide="ignore"):
                outgoing = self._sweep(belief, message if in_logs else np.log(message), _IN_LOGS)
            assert outgoing is not None
            in_logs = bool(((outgoing < -_PLAIN_RANGE) & (outgoing > -math.inf)).any())
            outgoing = outgoing if in_logs else np.exp(outgoing)
        scores, failures, _ = self._results
        if failures.item() >= 0:
            return None
        score = scores.item(0), scores.item(1) + extra
        return Belief(belief.steps + 1, score, outgoing, in_logs, window, self._known)

    def _sweep(self, belief: Belief, message: Floats, semiring: Semiring) -> Floats | None:
        """The next message, or None if plain doubles cannot be vouched for."""
        program, results, in_logs = self._layout.program, self._results, semiring.in_logs
        memory, incoming, outgoing = self._memories.get(in_logs) or self._allocate(in_logs)
        incoming[:] = message
        results.scores[0, 0], results.scores[0, 1] = belief.score
        results.failures[0] = -1
        if not sweep(program, memory, self._rows, self._span, results, self._floors, semiring, False):
            return None
        if in_logs and results.failures.item() < 0:
            require_precision(memory.item(program.first_frame + program.frame_size + SHIFT))
        return outgoing.copy()

    def _allocate(self, in_logs: bool) -> tuple[Floats, Floats, Floats]:
        program, memory = self._layout.program, self._entries.memory(self._layout, 1, in_logs)
        messages, step = memory[program.first_frame + MESSAGE :], program.steps[0]
        views = messages[: step["incoming"]], messages[program.frame_size :][: step["size"]]
        return self._memories.setdefault(in_logs, (memory, *views))
