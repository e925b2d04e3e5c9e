"""From a model and evidence to a job for the engine: simplify, then plan or reuse a plan."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sepset.engine.domain import allowed_states, drop_unsupported
from sepset.engine.footprint import bytes_needed
from sepset.engine.job import Job, Settings
from sepset.engine.offsets import Domain
from sepset.engine.questions import kept_table, log_total
from sepset.engine.scaled import Scaled
from sepset.engine.weights import Weights
from sepset.inference.simplify import ancestors, apply_evidence
from sepset.model.bayesian import children_of
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.model import Model, arrays_of
from sepset.model.tables import Tables, table_shape
from sepset.planning.greedy import greedy_order
from sepset.planning.plan import Plan, add_leaves, plan_order, with_extents
from sepset.planning.search import search
from sepset.planning.structure import Structure, structure_of
from sepset.planning.timing import run_seconds
from sepset.runtime.arrays import Flags, Ints, whole_power_of_two
from sepset.runtime.memory import fits, require

# How long to search for a plan, in runs of that plan.
ONE_OFF, REUSED = 0.5, 1000.0
# A scan for zeros is worth it in a run of this many multiply-adds, plus that many for each entry.
_WORTH_A_SCAN, _WORTH_AN_ENTRY = 10_000, 40
_SHORT_SECONDS = 0.5


class Solver:
    """Plans each question on a model for its own evidence. A job of None stands for weight zero."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.variables, self.tables = arrays_of(model)
        self.settings = settings
        self._log_z = [0.0] if model.is_bayesian else []  # In a list, so that copies share it.

    def job(self, evidence: Evidence) -> Job | None:
        """A job over the whole model."""
        return self.planned_job(evidence)

    def light_job(self, evidence: Evidence) -> Job | None:
        """A job over the whole model, unless it would have to be sliced."""
        job = self.job(evidence)
        return job if job and is_light(job) else None

    def under(self, settings: Settings) -> Self:
        """A solver with other limits, which shares what this one has planned so far."""
        solver = copy.copy(self)
        solver.settings = settings
        return solver

    def known_job(self) -> Job | None:
        """A job for no evidence, if one has been planned already."""
        return None

    def planned_job(
        self,
        evidence: Evidence,
        keep: Sequence[int] = (),
        late: Sequence[int] = (),
        targets: Sequence[int] | None = None,
        runs: float = ONE_OFF,
    ) -> Job | None:
        """A job planned now. If it is only to sum for some `targets`, what they do not need is left out."""
        if (domain := apply_evidence(self.variables, evidence)) is None:
            return None
        tables = (
            self.tables if targets is None else self.tables_for([*targets, *evidence.variables()], domain)
        )
        weights = Weights(tables.extend(evidence.likelihood_tables()) if evidence.likelihoods else tables)
        return (
            self.job_over(weights, domain, evidence, keep, late, runs)
            if drop_unsupported(domain, weights)
            else None
        )

    def tables_for(self, targets: list[int], domain: Domain) -> Tables:
        """The tables that a sum for some variables needs. The others' variables are fixed in `domain`."""
        if not self.model.is_bayesian:
            return self.tables
        needed = ancestors(self.tables, targets)
        domain.extents[~needed] = 0
        return self.tables.select(needed[children_of(self.tables)])

    def job_over(
        self,
        weights: Weights,
        domain: Domain,
        evidence: Evidence,
        keep: Sequence[int] = (),
        late: Sequence[int] = (),
        runs: float = ONE_OFF,
    ) -> Job:
        """Plan for these very tables and states, by the method of the settings."""
        kept = self._flags(keep)
        structure = structure_of(weights.tables, domain.extents, kept, *([self._flags(late)] if late else []))
        if self.settings.order is None:
            plan = search(structure, runs)
        elif late and isinstance(self.settings.order, str):
            plan = plan_order(structure, greedy_order(structure, self.settings.order).order)
        else:
            order = self.chosen_order(evidence, keep)
            plan = plan_order(
                structure, order[np.argsort(structure.late[order], kind="stable")] if late else order
            )
        return Job(plan, weights, domain, self.settings)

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

    def for_any_evidence(self) -> "Solver":
        """This solver, unless its order leaves out variables that were observed when it was given."""
        if isinstance(self.settings.order, np.ndarray) and len(self.settings.order) < len(self.variables):
            return Solver(self.model, self.settings._replace(order=None))
        return self

    def log_z(self) -> float:
        """The model's own log Z."""
        if not self._log_z:
            job = self.for_any_evidence().job(NO_EVIDENCE)
            self._log_z.append(log_total(job) if job else -math.inf)
        return self._log_z[0]

    def table_over(self, job: Job | None, keep: list[int], maximize: bool = False) -> Scaled:
        """Run a job that keeps some variables, for the weight of every joint state of theirs."""
        shape = table_shape(self.variables, keep)
        # The table is copied three times on its way to the caller.
        require(
            32 * math.prod(shape),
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

    def _flags(self, positions: Sequence[int]) -> Flags:
        flags = np.zeros(len(self.variables), np.bool_)
        if positions:
            flags[list(positions)] = True
        return flags


class _Compiled(NamedTuple):
    job: Job | None
    allowed: Flags | None = None
    is_worth_a_scan: bool = False
    is_light: bool = True


class CompiledSolver(Solver):
    """Plans once, with no evidence. Evidence then only takes axes and states out of that plan."""

    _compiled: _Compiled | None = None

    def compiled(self) -> _Compiled:
        """The job for no evidence, and the states that the model's own zeros leave."""
        if self._compiled is None:
            if (job := self.planned_job(NO_EVIDENCE, runs=REUSED)) is None:
                self._compiled = _Compiled(None)
            else:
                worth = math.log2(_WORTH_A_SCAN + _WORTH_AN_ENTRY * job.weights.entries_near_zeros)
                self._compiled = _Compiled(
                    job, allowed_states(job.domain), job.plan.log2_operations > worth, is_light(job)
                )
        return self._compiled

    def light_job(self, evidence: Evidence) -> Job | None:
        return self.job(evidence) if (self._compiled or self.compiled()).is_light else None

    def known_job(self) -> Job | None:
        return self._compiled.job if self._compiled else None

    def job(self, evidence: Evidence) -> Job | None:
        base, allowed, is_worth_a_scan, is_base_light = self._compiled or self.compiled()
        if base is None or (domain := apply_evidence(self.variables, evidence, allowed)) is None:
            return None
        if is_worth_a_scan and not drop_unsupported(domain, base.weights):
            return None
        job = Job(base.plan, base.weights, domain, self.settings)
        if not is_base_light and evidence.variables():
            job = with_live_extents(job)
            if not is_light(job):
                # A plan made for this evidence may be far better than what it leaves of the general one.
                replanned = self.planned_job(evidence)
                if replanned is None or replanned.plan.log2_operations < job.plan.log2_operations:
                    return replanned
        return with_factors(job, evidence.likelihood_tables()) if evidence.likelihoods else job


def is_light(job: Job) -> bool:
    """Whether a plan, with room to spare, is within the budget and the work limit as it is."""
    plan, settings = job.plan, job.settings
    entries = whole_power_of_two(plan.log2_entries) + whole_power_of_two(plan.log2_largest)
    return fits(10 * entries, settings.memory) and run_seconds(plan, 3, 1) <= settings.work_limit


def with_live_extents(job: Job) -> Job:
    """The job with its plan measured for the states that are live."""
    return job._replace(plan=with_extents(job.plan, job.domain.extents))


def side_by_side(plan: Plan, settings: Settings) -> int:
    """How many runs of a plan to make at once.

    Large ones use the threads within their steps. Side by side they would each take the whole budget, and
    Ctrl-C would have to wait for them.
    """
    threads = settings.threads
    is_short = run_seconds(plan, 3, 1) < _SHORT_SECONDS
    return threads if is_short and fits(threads * bytes_needed(plan, threads), settings.memory) else 1


def with_factors(job: Job, more: Tables) -> Job:
    """A job with more factors, each over one variable, and no new search for a plan."""
    sources = len(job.weights.tables.sizes) + np.arange(len(more.sizes))
    return job._replace(
        plan=add_leaves(job.plan, more.scopes, sources), weights=Weights(job.weights.tables.extend(more))
    )
