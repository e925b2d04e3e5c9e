"""What a `Runner` can ask of each member: how a circuit answers it, and how an ordinary job does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.engine import questions
from sepset.engine.circuit.circuit_arrays import TIE
from sepset.engine.execution.driver import Answer, Question
from sepset.engine.job import BOTH_WAYS, Demand, Job
from sepset.engine.weights import Weights
from sepset.inference.batch.huge_logs import answer_despite_huge_logs
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.model.tables import runs
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, starts_of


class Probabilities:
    """Log Z, and a row with the probability of each state of each target."""

    demand = BOTH_WAYS
    suits_a_circuit = True
    # The gradient by so many of the tables' first entries is wanted, and by the last so many of those summed.
    gradients = summed = 0
    # What fills the row of a member that has no weight.
    blank: float = 0.0

    def __init__(self, variables: Variables, targets: Sequence[int]) -> None:
        self.targets = np.array(targets, np.int64)
        self._lengths = variables.cardinalities[self.targets]
        self._states = runs(variables.state_starts[self.targets], self._lengths)
        # The length of a circuit's row of marginals, and of a row of the answer.
        self.marginals = self.width = len(self._states)

    def read(self, log_weights: Floats, marginals: Floats) -> NDArray[Any]:
        """The rows of some members, from a circuit's marginals. A member that they leave open gets NaN."""
        return marginals

    def job(self, planner: Planner, evidence: Evidence) -> Job | None:
        """The job of one member on its own."""
        return planner.job_to_sum(evidence, self.targets.tolist())[0]

    def ask(self, planner: Planner, evidence: Evidence, weights: Weights | None) -> Answer[Any]:
        """The log weight and the row of one member on its own. Any `weights` replace those of the planner."""
        job = self.job(planner, evidence)
        job = job._replace(weights=weights) if job and weights else job
        question = self._engine_question(planner)
        answer = question(job) if weights is None else answer_despite_huge_logs(question, planner, job)
        return answer if answer.value is None else Answer(answer.log_weight, self._row(planner, answer.value))

    def _engine_question(self, planner: Planner) -> Question[Any]:
        return questions.StateProbabilities(self.targets)

    def _row(self, planner: Planner, value: Any) -> Any:
        return value[self._states]


class BestStates(Probabilities):
    """The best log score, and the targets' states in an assignment that has it."""

    demand = Demand(maximize=True, tracebacks=1)
    blank = -1

    def __init__(self, variables: Variables, targets: Sequence[int]) -> None:
        super().__init__(variables, targets)
        self.width = len(targets)

    def read(self, log_weights: Floats, marginals: Floats) -> NDArray[Any]:
        """The state with each target's largest marginal. A member in which some are tied gets NaN."""
        starts = starts_of(self._lengths)[:-1]
        largest = np.maximum.reduceat(marginals, starts, axis=1).repeat(self._lengths, axis=1)
        is_best = marginals >= largest * (1 - TIE)
        log_weights[(is_best.sum(axis=1) != self.width) & (log_weights > -math.inf)] = math.nan
        return np.add.reduceat(is_best * runs(0 * starts, self._lengths), starts, axis=1)

    def job(self, planner: Planner, evidence: Evidence) -> Job | None:
        return planner.job(evidence)

    def _engine_question(self, planner: Planner) -> Question[Any]:
        return questions.BestStates()

    def _row(self, planner: Planner, value: Any) -> Any:
        return value[self.targets]


class Gradients(Probabilities):
    """Log Z, and its gradient by the tables' first `entries`. The first of those are each member's `own`."""

    def __init__(self, planner: Planner, entries: int, own: int = 0) -> None:
        super().__init__(planner.variables, [])
        self.gradients, self.summed, self.marginals, self.width = entries, entries - own, own, own
        self._is_end_to_end = np.array_equal(
            planner.tables.value_starts, starts_of(planner.tables.sizes)[:-1]
        )

    def _engine_question(self, planner: Planner) -> Question[Any]:
        return questions.FactorProbabilities(planner.tables.sizes)

    def _row(self, planner: Planner, value: Any) -> Any:
        """The marginals of factors that share entries add up."""
        if not self._is_end_to_end:
            value = np.bincount(runs(planner.tables.value_starts, planner.tables.sizes), value)
        return value[: self.gradients]
