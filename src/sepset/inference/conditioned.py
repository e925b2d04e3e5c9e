"""A model under evidence: the work that questions share, done once and kept."""

import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from sepset.engine.domain import allowed_states
from sepset.engine.execution.driver import Answer, Question
from sepset.engine.job import Job
from sepset.engine.precision import require_precision
from sepset.engine.questions import StateProbabilities, Total
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.runtime.arrays import Floats

if TYPE_CHECKING:
    from sepset.engine.circuit.block_plan import BlockPlan

Value = TypeVar("Value")


class Conditioned:
    """Works in positions, not names. Threads that ask at once may each work something out, and will agree."""

    job: Job | None = None
    probabilities: Floats | None = None
    _log_z: float | None = None

    def __init__(self, planner: Planner, evidence: Evidence) -> None:
        self.planner = planner
        self.evidence = evidence

    def whole_job(self) -> Job | None:
        """The job over the whole model. None if simplifying has shown the evidence to be impossible."""
        job = self.job = self.job or self.planner.job(self.evidence)
        return job

    def keep(self, job: Job) -> None:
        """Use this job over the whole model for later questions too, since planning more would not pay."""
        self.job = job

    def job_to_sum(self, targets: list[int], prefers_whole: bool = False) -> tuple[Job | None, bool]:
        """A job for some variables' marginals, and whether it is over the whole model."""
        job, is_whole = self.planner.job_to_sum(
            self.evidence, targets, self.whole_job() if prefers_whole else self.job
        )
        self.job = job if is_whole else self.job
        return job, is_whole

    def ask(self, question: Question[Value]) -> Answer[Value]:
        """Put a question to the whole model, under evidence that must be possible."""
        return self.possible(question(self.whole_job()))

    def possible(self, answer: Answer[Value]) -> Answer[Value]:
        """An answer, unless it shows the evidence to be impossible."""
        if answer.log_weight == -math.inf:
            self._log_z = -math.inf
            raise impossible(self.planner, self.evidence)
        return answer

    def log_z(self) -> float:
        """-inf if the evidence is impossible."""
        if self._log_z is None:
            self._from_circuit([])
        if self._log_z is None and (by_diagram := self.by_diagram([])):
            self._log_z = by_diagram.log_weight
        if self._log_z is None:
            self._log_z = Total()(self.job_to_sum([])[0]).log_weight
        return self._log_z

    def log_normalizer(self) -> float:
        """Log Z, for a question that divides by Z, and so needs it to be neither zero nor rounded."""
        require_precision(log_z := self.possible(Answer(self.log_z(), None)).log_weight)
        return log_z

    def probability_of(self, log_weight: float) -> float:
        """The share of Z that some weight is."""
        return math.exp(min(0.0, log_weight - self.log_normalizer()))

    def marginals(self, targets: list[int] | None = None, prefers_whole: bool = False) -> Floats:
        """The probability of every state, or at least of the targets'."""
        if (
            self.probabilities is None
            and (found := self._from_circuit(None if prefers_whole else targets)) is not None
        ):
            return found
        if self.probabilities is not None:
            return self.probabilities
        if by_diagram := self.by_diagram(targets):
            return self.possible(by_diagram).value
        only = None if targets is None or prefers_whole else np.array(targets, np.int64)
        job, is_whole = (
            (self.whole_job(), True) if targets is None else self.job_to_sum(targets, prefers_whole)
        )
        log_z, probabilities = self.possible(StateProbabilities(only)(job))
        if self._log_z is None:
            self._log_z = log_z
        if is_whole and only is None:
            self.probabilities = probabilities
        return probabilities

    def by_diagram(self, targets: list[int] | None) -> Answer[Floats] | None:
        """Log Z and the targets' probabilities from a binary decision diagram, if that is the quicker way."""
        if not self.planner.gates or self.job or self.planner.is_brief():
            return None
        from sepset.inference.logic import diagram_if_quicker

        targets = list(range(len(self.planner.own_variables))) if targets is None else targets
        if not (found := diagram_if_quicker(self.planner, self.evidence, targets)):
            return None
        answer = found.state_probabilities(self.planner.variables.state_starts[-1])
        self._log_z = answer.log_weight
        return answer

    def circuit(self, of_factors: bool = False) -> "BlockPlan | None":
        """The planner's circuit, if it has one that takes this evidence."""
        planner, evidence = self.planner, self.evidence
        is_plain = planner.is_reused and not (
            evidence.one_of or evidence.likelihoods or planner.settings.progress
        )
        return planner.circuit(of_factors) if is_plain else None

    def _from_circuit(self, targets: list[int] | None) -> Floats | None:
        if not ((circuit := self.circuit()) and (answer := circuit.run_one(self.evidence.observed, targets))):
            return None
        if self._log_z is None:
            self._log_z = answer[0]
        if targets is None or circuit.has_all_marginals:
            self.probabilities = answer[1]
        return answer[1]

    def given(self, more: Evidence) -> "Conditioned":
        """A copy with further findings, on the same plan if there is one."""
        narrowed = Conditioned(self.planner, self.evidence.narrowed(more))
        narrowed.job = self.job and narrow(self.planner, self.job, more)
        return narrowed


def narrow(planner: Planner, job: Job, more: Evidence) -> Job | None:
    """A job under further findings, on the same plan."""
    domain = apply_evidence(planner.variables, more, allowed_states(job.domain))
    return domain and job._replace(domain=domain)
