"""A model under evidence: the work that questions share, done once and kept."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from sepset.engine import questions
from sepset.engine.domain import allowed_states
from sepset.engine.job import Job
from sepset.inference.conflicts import impossible
from sepset.inference.jobs import CompiledSolver, Solver, is_light
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.runtime.arrays import Floats

Answer = TypeVar("Answer")


class Conditioned:
    """Works in positions, not names. Threads that ask at once may each work something out, and will agree."""

    job: Job | None = None
    probabilities: Floats | None = None
    _log_z: float | None = None
    _is_too_wide_for_all = False

    def __init__(self, solver: Solver, evidence: Evidence) -> None:
        self.solver = solver
        self.evidence = evidence

    def ask(self, question: Callable[[Job], Answer]) -> Answer | None:
        """Put a question to the whole model. None if simplifying has shown the evidence to be impossible."""
        job = self.job = self.job or self.solver.job(self.evidence)
        return question(job) if job else None

    def possible(self, answer: tuple[float, Answer] | None) -> tuple[float, Answer]:
        """An answer that begins with a log weight, unless that shows the evidence to be impossible."""
        if answer is None or answer[0] == -math.inf:
            self._log_z = -math.inf
            raise impossible(self.solver, self.evidence)
        return answer

    def log_z(self) -> float:
        """-inf if the evidence is impossible."""
        if self._log_z is None:
            log_z, _ = self.sum_over(questions.log_total, [], whole=False)
            self._log_z = -math.inf if log_z is None else log_z
        return self._log_z

    def possible_log_z(self) -> float:
        """Log Z, for a question that has no answer if the evidence is impossible."""
        return self.possible((self.log_z(), None))[0]

    def marginals(self, targets: list[int] | None = None, whole: bool = False) -> Floats:
        """The probability of every state, or at least of the targets'. `whole` prefers all of them."""
        if self.probabilities is not None:
            return self.probabilities
        return self.possible(self.weigh(targets, whole))[1]

    def weigh(self, targets: list[int] | None, whole: bool = False) -> tuple[float, Floats] | None:
        """Log Z and what `marginals` gives, with no error if the evidence is impossible."""
        if targets is None:
            answer, is_whole = self.ask(questions.marginals), True
        else:
            question = partial(questions.marginals, targets=None if whole else np.array(targets, np.int64))
            answer, is_unpruned = self.sum_over(question, targets, whole)
            is_whole = whole and is_unpruned
        if answer and answer[0] > -math.inf:
            self._log_z = answer[0] if self._log_z is None else self._log_z
            self.probabilities = answer[1] if is_whole else self.probabilities
        return answer

    def given(self, more: Evidence) -> "Conditioned":
        """The same with further findings, on the same plan if there is one."""
        narrowed = Conditioned(self.solver, self.evidence.narrowed(more))
        if self.job and (
            domain := apply_evidence(self.solver.variables, more, allowed_states(self.job.domain))
        ):
            narrowed.job = self.job._replace(domain=domain)
        return narrowed

    def sum_over(
        self, question: Callable[[Job], Answer], targets: list[int], whole: bool
    ) -> tuple[Answer | None, bool]:
        """Ask the whole model, or just the part of a Bayesian network that matters, and say which."""
        if not self.solver.model.is_bayesian:
            return self.ask(question), True
        if (whole or self.job or isinstance(self.solver, CompiledSolver)) and not self._is_too_wide_for_all:
            if self.job is None:
                self.job = job = self.solver.light_job(self.evidence)
            else:
                job = self.job if is_light(self.job) else None
            if job:
                return question(job), True
            self._is_too_wide_for_all = True
        job = self.solver.planned_job(self.evidence, targets=targets)
        return question(job) if job else None, False
