"""From a model and evidence to a job for the engine: simplify, and then make a plan or reuse one."""

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sepset.engine.domain import allowed_states, drop_unsupported
from sepset.engine.execution.arranging import fits_whole, is_brief
from sepset.engine.job import Job, Settings
from sepset.engine.offsets import Domain
from sepset.engine.precision import require_precision
from sepset.engine.questions import Total
from sepset.engine.weights import Weights
from sepset.inference.settings import pickled_limits
from sepset.inference.simplify import ancestors, apply_evidence
from sepset.model.bayesian import children_of
from sepset.model.decomposition import Decomposition, decompose, with_helpers
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.model import Model, decomposition_of, gates_of, scopes_of
from sepset.model.tables import Tables
from sepset.planning.contraction_tree import ContractionTree, add_leaves, plan_order, with_extents
from sepset.planning.cost import (
    PLAIN_SECONDS_PER_AXIS,
    arithmetic_seconds,
    greedy_seconds,
)
from sepset.planning.greedy import greedy_order
from sepset.planning.hypergraph import Hypergraph, hypergraph_of
from sepset.planning.search import search
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import expect

if TYPE_CHECKING:
    from sepset.engine.circuit.block_plan import BlockPlan

# How long to search for a plan, in runs of that plan.
ONE_OFF, QUICK, REUSED = 0.5, 16.0, 1000.0
# A scan for zeros is worth it in a run of this many multiply-adds, plus that many for each entry.
_WORTH_A_SCAN, _WORTH_AN_ENTRY = 10_000, 40
# A remembered plan takes about this many times the bytes of its key, and all are held to these limits.
_BYTES_PER_KEY_BYTE, _REMEMBERED_BYTES, _MOST_REMEMBERED = 4, 64 * 2**20, 64
# A decomposition that is this cheap is not worth comparing with another.
_CHEAP_LOG2_OPERATIONS = 20


class _General(NamedTuple):
    """The job for no evidence, and the states that the model's own zeros leave."""

    job: Job | None
    allowed: Flags | None = None
    is_worth_a_scan: bool = False
    fits_whole: bool = True
    is_brief: bool = False
    # Its circuits that have been asked for, by whether they are for factor marginals.
    circuits: "dict[bool, BlockPlan | None]" = {}  # noqa: RUF012


class Planner:
    """Chooses the plan for each question on a model. A job of None stands for weight zero.

    One that is to serve many `runs` makes a general plan once, from which evidence only takes axes and
    states, and remembers its other plans. It may rely on some variables being `always_observed`. Its
    `variables` and `tables` are the model's with any gates decomposed.
    """

    def __init__(
        self, model: Model, settings: Settings, runs: float = ONE_OFF, always_observed: Sequence[int] = ()
    ) -> None:
        self.model, self.settings, self.own_variables = model, settings, scopes_of(model).variables
        self.decomposition, self.gates = decomposition_of(model, _cheaper_decomposition), gates_of(model)
        self.variables, self.tables = self.decomposition.variables, self.decomposition.tables
        self._runs, self._always_observed, self.is_reused = runs, always_observed, runs > ONE_OFF
        # Copies share these three.
        self._general: dict[float, _General] = {}
        self._log_z = [0.0] if model.is_bayesian else []
        self._plans: dict[tuple[Any, ...], ContractionTree] = {}

    def state(self) -> dict[str, Any]:
        """What a pickle keeps of it: no plan, and no executor or callback, which belong to one process."""
        limits = pickled_limits(self.settings)
        return {"model": self.model, "is_reused": self.is_reused, "order": self.settings.order, **limits}

    @classmethod
    def from_state(cls, model: Model, is_reused: bool, **limits: Any) -> Self:
        """The inverse of `state`."""
        return cls(model, Settings(**limits), REUSED if is_reused else ONE_OFF)

    def under(self, settings: Settings) -> Self:
        """A planner with other limits, which shares what this one has planned so far."""
        planner = copy.copy(self)
        planner.settings = settings
        return planner

    def quick(self, runs: float = 0) -> Self:
        """A copy that spends about `runs` run times on planning, unless its general job is then not brief."""
        planner = copy.copy(self)
        planner._runs = min(max(runs, QUICK), self._runs)
        return planner if planner.is_brief() else self

    def laid_out_as(self, tables: Tables) -> Self:
        """A copy whose factors have the same numbers in other places."""
        planner = copy.copy(self)
        planner.tables = tables
        return planner

    def over(self, model: Model) -> "Planner":
        """A planner for a model with more variables, which are to be kept. It remembers its plans here."""
        planner = Planner(model, self.settings, self._runs)
        planner._plans = self._plans
        return planner

    def for_any_evidence(self) -> "Planner":
        """This planner, unless its order leaves out variables that were observed when it was given."""
        if isinstance(self.settings.order, np.ndarray) and len(self.settings.order) < len(
            self.model.variables
        ):
            return Planner(self.model, self.settings._replace(order=None))
        return self

    def job(self, evidence: Evidence, runs: float = ONE_OFF) -> Job | None:
        """A job over the whole model. A plan just for this evidence gets the time of `runs` runs."""
        if not self.is_reused:
            return self.planned_job(evidence, runs=runs)
        general, allowed, is_worth_a_scan, is_whole, _, _ = self._general_plan()
        if general is None or (domain := apply_evidence(self.variables, evidence, allowed)) is None:
            return None
        if is_worth_a_scan and not drop_unsupported(domain, general.weights, general.domain.extents):
            return None
        job = Job(general.plan, general.weights, domain, self.settings)
        if not is_whole and evidence.variables():
            job = job._replace(plan=with_extents(job.plan, domain.extents))
            if not fits_whole(job):
                # A plan made for this evidence may be far better than what it leaves of the general one.
                replanned = self.planned_job(evidence, runs=runs)
                if replanned is None or replanned.plan.log2_operations < job.plan.log2_operations:
                    return replanned
        return with_factors(job, evidence.likelihood_tables()) if evidence.likelihoods else job

    def job_to_sum(
        self, evidence: Evidence, targets: Sequence[int], whole: Job | None = None
    ) -> tuple[Job | None, bool]:
        """A job for some variables' marginals, and whether it is over the whole model.

        In a Bayesian network it is over their ancestors, unless a plan for the `whole` is at hand and fits.
        """
        if not self.model.is_bayesian or (self.is_reused and self._general_plan().fits_whole):
            return whole or self.job(evidence), True
        if whole and fits_whole(whole):
            return whole, True
        return self.planned_job(evidence, targets=targets), False

    def is_brief(self) -> bool:
        """Whether it has a general plan that runs quickly and whole under any evidence."""
        return self.is_reused and self._general_plan().is_brief

    def circuit(self, of_factors: bool = False) -> "BlockPlan | None":
        """The general plan as a circuit for one set of findings at a time, if it is brief."""
        general = self._general.get(self._runs) or (self._general_plan() if self.is_reused else None)
        if not (general and general.is_brief and general.job):
            return None
        if of_factors not in general.circuits:
            from sepset.engine.circuit.block_plan import plan_single

            general.circuits[of_factors] = plan_single(general.job, len(self.own_variables), of_factors)
        return general.circuits[of_factors]

    def general_job(self, plans: bool = True) -> Job | None:
        """The job for no evidence. Without `plans`, None if it has not been planned yet."""
        job = self._general_plan().job if plans or self._runs in self._general else None
        return job and job._replace(settings=self.settings)

    def planned_job(
        self,
        evidence: Evidence,
        keep: Sequence[int] = (),
        map_variables: Sequence[int] | None = None,
        targets: Sequence[int] | None = None,
        runs: float = ONE_OFF,
        drops_states: bool = True,
    ) -> Job | None:
        """A job with a plan of its own. If it is only to sum for some `targets`, it has what they need."""
        if (domain := apply_evidence(self.variables, evidence)) is None:
            return None
        tables = (
            self.tables if targets is None else self.tables_for([*targets, *evidence.variables()], domain)
        )
        expect(PLAIN_SECONDS_PER_AXIS * len(tables.scopes))
        weights = Weights(tables.extend(evidence.likelihood_tables()) if evidence.likelihoods else tables)
        if drops_states and not drop_unsupported(domain, weights):
            return None
        maximised = None if map_variables is None else self._flags(map_variables)
        if self.is_reused and runs == ONE_OFF and tables is self.tables and evidence.variables():
            # One quick plan for all evidence serves best, if it runs in less time than planning takes.
            extents = np.where(self.variables.cardinalities > 1, self.variables.cardinalities, 0)
            plan = self._plan(
                hypergraph_of(weights.tables, extents, self._flags(keep), maximised), NO_EVIDENCE, 0
            )
            if arithmetic_seconds(plan.work) < greedy_seconds(plan.step_count, 0):
                return Job(plan, weights, domain, self.settings)
        hypergraph = hypergraph_of(weights.tables, domain.extents, self._flags(keep), maximised)
        return Job(self._plan(hypergraph, evidence, runs), weights, domain, self.settings)

    def tables_for(self, targets: list[int], domain: Domain) -> Tables:
        """The tables that a sum for some variables needs. The others' variables are fixed in `domain`."""
        if not self.model.is_bayesian or (needed := ancestors(self.tables, targets)).all():
            return self.tables
        domain.extents[~needed] = 0
        return self.tables.select(needed[children_of(self.tables)])

    def hypergraph(self, evidence: Evidence, keep: Sequence[int] = ()) -> Hypergraph:
        """The model as a textbook has it: observed variables are taken out, and nothing else is."""
        variables, tables = scopes_of(self.model)
        extents = variables.cardinalities.copy()
        extents[list(evidence.observed)] = 0
        return hypergraph_of(tables, extents, self._flags(keep)[: len(extents)])

    def chosen_order(self, evidence: Evidence, keep: Sequence[int] = ()) -> Ints:
        """The order that the settings give or name, less the observed and the kept variables."""
        order = self.settings.order
        if isinstance(order, np.ndarray):
            return order[~self._flags([*keep, *evidence.observed])[order]]
        return greedy_order(self.hypergraph(evidence, keep), order or "min-fill").order

    def log_z(self) -> float:
        """The model's own log Z, to be taken from that under some evidence."""
        if not self._log_z:
            self._log_z.append(Total()(self.for_any_evidence().job(NO_EVIDENCE)).log_weight)
        require_precision(self._log_z[0])
        return self._log_z[0]

    def _general_plan(self) -> _General:
        return self._general.get(self._runs) or self._general.setdefault(self._runs, self._plan_general())

    def _plan_general(self) -> _General:
        expect(PLAIN_SECONDS_PER_AXIS * len(self.tables.scopes))
        domain, weights = apply_evidence(self.variables, NO_EVIDENCE), Weights(self.tables)
        if domain is None or not drop_unsupported(domain, weights):
            return _General(None)
        allowed, observed = allowed_states(domain), Evidence(dict.fromkeys(self._always_observed, 0), {}, {})
        domain.extents[list(observed.observed)] = 0
        plan = self._search(hypergraph_of(self.tables, domain.extents), observed, self._runs)
        job = Job(plan, weights, domain, self.settings)
        worth = math.log2(_WORTH_A_SCAN + _WORTH_AN_ENTRY * weights.entries_near_zeros)
        return _General(job, allowed, plan.log2_operations > worth, fits_whole(job), is_brief(job), {})

    def _plan(self, hypergraph: Hypergraph, evidence: Evidence, runs: float) -> ContractionTree:
        """The plans used last are remembered, by their hypergraphs."""
        if not (self.is_reused or self.gates):  # Choosing a route for gates asks for a plan more than once.
            return self._search(hypergraph, evidence, runs)
        parts = [np.asarray(part).tobytes() for part in hypergraph]
        key = (_BYTES_PER_KEY_BYTE * sum(map(len, parts)), runs, *parts)
        remembered = self._plans.pop(key, None)
        plan = self._plans[key] = remembered or self._search(hypergraph, evidence, runs)
        held = 0
        for age, known in enumerate(reversed(list(self._plans))):  # A list, since other threads may add more.
            held += known[0]
            if age >= _MOST_REMEMBERED or (age and held > _REMEMBERED_BYTES):
                self._plans.pop(known, None)
        return plan

    def _search(self, hypergraph: Hypergraph, evidence: Evidence, runs: float) -> ContractionTree:
        method = self.settings.order
        if method is None and self.gates:
            first = self._plan(hypergraph, evidence, 0) if runs else self._first_plan(hypergraph)
            return search(hypergraph, runs, first)
        if method is None:
            return search(hypergraph, runs)
        if isinstance(method, str) and (hypergraph.is_marginal_map or self.gates):
            return plan_order(hypergraph, greedy_order(hypergraph, method).order)
        return self._plan_order(
            hypergraph, self.chosen_order(evidence, np.flatnonzero(hypergraph.kept).tolist())
        )

    def _first_plan(self, hypergraph: Hypergraph) -> ContractionTree:
        """A greedy plan, unless it is quicker to run all the gates' chains along their inputs together."""
        together = self._plan_order(hypergraph, np.flatnonzero(~hypergraph.kept[: len(self.own_variables)]))
        return min(search(hypergraph, 0), together, key=lambda plan: plan.log2_operations)

    def _plan_order(self, hypergraph: Hypergraph, order: Ints) -> ContractionTree:
        if self.gates:
            order = with_helpers(order, self.decomposition, len(self.own_variables))
        return plan_order(hypergraph, order[np.argsort(hypergraph.map_variables[order], kind="stable")])

    def _flags(self, positions: Sequence[int]) -> Flags:
        flags = np.zeros(len(self.variables), np.bool_)
        if positions:
            flags[list(positions)] = True
        return flags


def _cheaper_decomposition(model: Model) -> Decomposition:
    """Giving shared inputs a gate of their own narrows a model, unless its gates can run side by side."""
    variables, tables = scopes_of(model)
    shared = decompose(variables, tables, gates_of(model), shares_inputs=True)
    if not shared.shares_inputs:
        return shared
    cost = search(hypergraph_of(shared.tables, shared.variables.cardinalities), 0).log2_operations
    if cost < _CHEAP_LOG2_OPERATIONS:
        return shared
    plain = decompose(variables, tables, gates_of(model))
    order = with_helpers(np.arange(len(variables)), plain, len(variables))
    side_by_side = plan_order(hypergraph_of(plain.tables, plain.variables.cardinalities), order)
    return plain if side_by_side.log2_operations < cost else shared


def annealed(job: Job, runs: float = ONE_OFF) -> Job:
    """A job whose greedy plan is improved for about the time of `runs` runs."""
    return job._replace(plan=search(job.plan.hypergraph, runs, start=job.plan))


def with_factors(job: Job, more: Tables) -> Job:
    """A job with more factors, each over one variable, and no new search for a plan."""
    sources = len(job.weights.tables.sizes) + np.arange(len(more.sizes))
    plan = add_leaves(job.plan, more.scopes, sources)
    return job._replace(plan=plan, weights=Weights(job.weights.tables.extend(more)))


def last_factors(job: Job | None, count: int) -> Flags:
    """Flags for the factors that were added to a job last."""
    factors = len(job.weights.tables.sizes) if job else 0
    return np.arange(factors) >= factors - count
