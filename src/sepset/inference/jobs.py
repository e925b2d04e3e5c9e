"""From a model and evidence to a job for the engine: simplify, then plan or reuse a plan."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.engine.domain import allowed_states, drop_unsupported
from sepset.engine.run import Job, kept_table, log_total
from sepset.engine.scaled import Scaled
from sepset.engine.weights import Weights
from sepset.inference.settings import Settings
from sepset.inference.simplify import ancestors, apply_evidence
from sepset.model.bayesian import children_of
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.factor import Factor
from sepset.model.model import Model, arrays_of
from sepset.model.tables import labelled, table_shape
from sepset.planning.greedy import greedy_order
from sepset.planning.plan import Plan, add_leaves, plan_order
from sepset.planning.search import search
from sepset.planning.structure import Structure, structure_of
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.errors import TooWideError
from sepset.runtime.memory import require

Answer = TypeVar("Answer")

# How long to search for a plan, in runs of that plan.
ONE_OFF, REUSED = 0.5, 1000.0
# A scan for zeros is worth it in a run of this many multiply-adds, plus that many for each entry.
_WORTH_A_SCAN, _WORTH_AN_ENTRY = 10_000, 40


class Solver:
    """Plans each question on a model for its own evidence. A job of None stands for weight zero."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.variables, self.tables = arrays_of(model)
        self.settings = settings
        self._log_z: float | None = 0.0 if model.is_bayesian else None

    def job(self, evidence: Evidence) -> Job | None:
        """A job over the whole model."""
        return self.planned_job(evidence)

    def known_job(self) -> Job | None:
        """A job for no evidence, if one has been planned already."""
        return None

    def planned_job(
        self,
        evidence: Evidence,
        keep: Sequence[int] = (),
        targets: Sequence[int] | None = None,
        runs: float = ONE_OFF,
    ) -> Job | None:
        """A job planned now. If it is only to sum for some `targets`, what they do not need is left out."""
        if (domain := apply_evidence(self.variables, evidence)) is None:
            return None
        tables = self.tables
        if targets is not None and self.model.is_bayesian:
            needed = ancestors(tables, [*targets, *evidence.variables()])
            tables = tables.select(needed[children_of(tables)])
            domain.extents[~needed] = 0
        if evidence.likelihoods:
            tables = tables.extend(evidence.likelihood_tables())
        weights = Weights(tables)
        if not drop_unsupported(domain, weights):
            return None
        structure = structure_of(tables, domain.extents, self._flags(keep))
        plan = self.plan(structure, evidence, runs)
        return Job(plan, weights, domain, self.settings.memory, self.settings.threads)

    def plan(self, structure: Structure, evidence: Evidence, runs: float) -> Plan:
        """A plan for a simplified structure, by the method of the settings."""
        if self.settings.order is None:
            return search(structure, runs, self.settings.memory)
        return plan_order(structure, self.chosen_order(evidence, np.flatnonzero(structure.kept).tolist()))

    def structure(self, evidence: Evidence, keep: Sequence[int] = ()) -> Structure:
        """The model as a textbook has it: observed variables are taken out, and nothing else is."""
        extents = self.variables.cardinalities.copy()
        extents[list(evidence.observed)] = 0
        return structure_of(self.tables, extents, self._flags(keep))

    def chosen_order(self, evidence: Evidence, keep: Sequence[int] = ()) -> Ints:
        """The order that the settings give or name, less the observed and the kept variables."""
        order = self.settings.order
        if isinstance(order, np.ndarray):
            return order[~self._flags([*keep, *evidence.observed])[order]]
        return greedy_order(self.structure(evidence, keep), order or "min-fill").order

    def answer(self, question: Callable[[Job], Answer], job: Job, evidence: Evidence) -> Answer | None:
        """Put a question to a job that `self.job(evidence)` made. None stands for weight zero."""
        return question(job)

    def log_z(self) -> float:
        """The model's own log Z."""
        if self._log_z is None:
            order = self.settings.order
            # An order that leaves out observed variables is no order for the model alone.
            is_partial = isinstance(order, np.ndarray) and len(order) < len(self.variables)
            solver = Solver(self.model, self.settings._replace(order=None)) if is_partial else self
            job = solver.job(NO_EVIDENCE)
            self._log_z = log_total(job) if job else -math.inf
        return self._log_z

    def table_over(self, job: Job | None, keep: list[int], maximize: bool = False) -> Scaled:
        """Run a job that keeps some variables, for the weight of every joint state of theirs."""
        shape = table_shape(self.variables, keep)
        # The table is copied twice on its way to the caller.
        require(
            24 * math.prod(shape),
            self.settings.memory,
            f"A table over {len(shape)} variables",
            "Ask for fewer.",
        )
        if job is None:
            return Scaled(np.zeros(shape), wide=False)
        live, domain = kept_table(job, keep, maximize), job.domain
        entries = np.full(shape, -np.inf if live.wide else 0.0)
        states = [
            domain.states[domain.state_starts[variable] :][: max(1, domain.extents[variable])]
            for variable in keep
        ]
        entries[np.ix_(*states)] = live.entries
        return live._replace(entries=entries)

    def normalized(self, table: Scaled, scope: list[int], evidence: Evidence) -> Factor:
        """The joint posterior that a table of weights gives."""
        if table.log_total(maximize=True) == -math.inf:
            raise evidence.impossible(self.variables)
        return labelled(self.variables, scope, table.probabilities(), False)

    def _flags(self, positions: Sequence[int]) -> Flags:
        flags = np.zeros(len(self.variables), np.bool_)
        if positions:
            flags[list(positions)] = True
        return flags


class _Compiled(NamedTuple):
    job: Job | None
    allowed: Flags | None


class CompiledSolver(Solver):
    """Plans once, with no evidence. Evidence then only takes axes and states out of that plan."""

    _compiled: _Compiled | None = None

    def compiled(self) -> _Compiled:
        """The job for no evidence, and the states that the model's own zeros leave."""
        if self._compiled is None:
            job = self.planned_job(NO_EVIDENCE, runs=REUSED)
            self._compiled = _Compiled(job, allowed_states(job.domain) if job else None)
        return self._compiled

    def known_job(self) -> Job | None:
        return self._compiled.job if self._compiled else None

    def job(self, evidence: Evidence) -> Job | None:
        base, allowed = self._compiled or self.compiled()
        if base is None or (domain := apply_evidence(self.variables, evidence, allowed)) is None:
            return None
        plan, weights = base.plan, base.weights
        is_worth_a_scan = plan.log2_operations > math.log2(
            _WORTH_A_SCAN + _WORTH_AN_ENTRY * weights.entries_near_zeros
        )
        if is_worth_a_scan and not drop_unsupported(domain, weights):
            return None
        if evidence.likelihoods:
            sources = len(self.tables.sizes) + np.arange(len(evidence.likelihoods))
            plan = add_leaves(plan, np.array(list(evidence.likelihoods), np.int64), sources)
            weights = Weights(self.tables.extend(evidence.likelihood_tables()))
        return Job(plan, weights, domain, base.memory, base.threads)

    def answer(self, question: Callable[[Job], Answer], job: Job, evidence: Evidence) -> Answer | None:
        try:
            return question(job)
        except TooWideError:
            if not evidence.variables():
                raise
        # A plan made for this evidence may fit where the general one does not.
        replanned = self.planned_job(evidence)
        return question(replanned) if replanned else None
