"""Explain impossible evidence by a part of it that is impossible too, and has no finding to spare."""

import math
from collections.abc import Callable

import numpy as np

from sepset.engine.domain import drop_unsupported
from sepset.engine.job import Job
from sepset.engine.questions import log_total
from sepset.engine.scaled import Scaled
from sepset.engine.weights import Weights
from sepset.inference.jobs import Solver
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.tables import labelled
from sepset.planning.greedy import greedy_order
from sepset.planning.plan import plan_order
from sepset.planning.structure import structure_of
from sepset.runtime.errors import ImpossibleEvidenceError, TooWideError

# The explanation must not cost much more than the question did, though less evidence makes a model wider.
_MOST_SECONDS = 1.0


def impossible(solver: Solver, evidence: Evidence) -> ImpossibleEvidenceError:
    """The error for evidence that leaves every joint state with weight zero."""
    judge = _Judge(solver, evidence)
    conflict = list(dict.fromkeys(evidence.variables()))
    if judge.zeros_refute(conflict):
        conflict = _minimal(judge.zeros_refute, [], conflict)
    try:
        conflict, caveat = _minimal(judge.refutes, [], conflict), ""
    except TooWideError:
        caveat = " (fewer may, but the model is too wide to tell)"
    if not conflict:
        return ImpossibleEvidenceError("the model gives every joint state weight zero")
    described = evidence.only(conflict).describe(solver.variables)
    message = f"the evidence has probability zero, because these findings conflict{caveat}: {described}"
    return ImpossibleEvidenceError(message, solver.variables.named(conflict))


def normalized(solver: Solver, table: Scaled, scope: list[int], evidence: Evidence) -> Factor:
    """The joint posterior that a table of weights gives."""
    if table.log_total(maximize=True) == -math.inf:
        raise impossible(solver, evidence)
    return labelled(solver.variables, scope, table.probabilities(), False)


class _Judge:
    """Says whether the findings on some variables are impossible. Only the tables with zeros bear on that."""

    def __init__(self, solver: Solver, evidence: Evidence) -> None:
        self._solver, self._evidence, self._weights = solver, evidence, Weights(solver.tables)

    def zeros_refute(self, variables: list[int]) -> bool:
        """A quick test, which can miss a conflict."""
        domain = apply_evidence(self._solver.variables, self._evidence.only(variables))
        return domain is None or not drop_unsupported(domain, self._weights)

    def refutes(self, variables: list[int]) -> bool:
        solver = self._solver
        domain = apply_evidence(solver.variables, self._evidence.only(variables))
        if domain is None or not drop_unsupported(domain, self._weights):
            return True
        tables = solver.tables_for(variables, domain)
        weights = Weights(tables.select(Weights(tables).has_zeros))
        structure = structure_of(weights.tables, domain.extents, np.zeros(len(domain.extents), np.bool_))
        plan = plan_order(structure, greedy_order(structure, "weighted-min-fill").order)
        settings = solver.settings.for_a_part(solver.settings.memory)._replace(work_limit=_MOST_SECONDS)
        return log_total(Job(plan, weights, domain, settings)) == -math.inf


def _minimal(
    refutes: Callable[[list[int]], bool], base: list[int], rest: list[int], is_new: bool = True
) -> list[int]:
    """QuickXplain: a minimal part of `rest` that is refuted along with `base`, given that all of it is."""
    if not rest or (is_new and refutes(base)):
        return []
    if len(rest) == 1:
        return rest
    first, second = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    second = _minimal(refutes, base + first, second)
    return _minimal(refutes, base + second, first, is_new=bool(second)) + second
