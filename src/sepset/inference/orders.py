"""Elimination orders, their widths, and what a plan will cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np

from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.slices import peak_bytes
from sepset.engine.job import Job
from sepset.engine.weights import Weights
from sepset.inference.planner import REUSED, Planner
from sepset.inference.settings import Limits, Order, check_settings
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import NO_EVIDENCE, Evidence, Findings, Likelihoods, resolve
from sepset.model.model import Model, arrays_of, as_structure, assemble, scopes_of
from sepset.model.variables import Name
from sepset.planning.contraction_tree import plan_order, width_of_plan
from sepset.planning.trees import width_of
from sepset.runtime.arrays import Ints, whole_power_of_two
from sepset.runtime.errors import format_seconds
from sepset.runtime.memory import format_bytes


@dataclass(frozen=True)
class Cost:
    """The estimated time and memory of exact inference.

    Attributes
    ----------
    width
        The most variables in any message of `order`.
    log2_operations
        The multiply-adds of one forward pass over all slices, as a power of two. All marginals take three
        times as many, or more if tables are recomputed.
    bytes
        The peak memory of all marginals under the budget. Z alone takes less. If no slicing fits the budget
        and the work limit, it is the memory needed without slicing. It is capped at 2^1020.
    order
        The order in which the plan sums out the variables.
    slices
        How many times the plan is run, with some variables fixed, to fit the budget or to fill an executor.
    seconds
        A rough time for all marginals, from counts and the speed of a recent processor.
    is_feasible
        Whether all marginals are within the budget and the work limit.
    """

    width: int
    log2_operations: float
    bytes: int
    order: tuple[Name, ...] = field(repr=False)
    slices: int
    seconds: float
    is_feasible: bool

    @property
    def operations(self) -> int:
        """The multiply-adds of one forward pass."""
        return whole_power_of_two(self.log2_operations)

    def __str__(self) -> str:
        sliced = f" in each of {self.slices:,} slices" if self.slices > 1 else ""
        time = f"about {format_seconds(self.seconds)}{'' if self.is_feasible else ', too wide'}"
        size = f"{format_bytes(self.bytes)}{sliced}"
        return f"width {self.width}, 2^{self.log2_operations:.1f} operations, {size}, {time}"


def estimate(
    model: Model,
    evidence: Findings | None = None,
    *,
    likelihoods: Likelihoods | None = None,
    log_likelihoods: Likelihoods | None = None,
    order: Order = None,
    **limits: Unpack[Limits],
) -> Cost:
    """The cost of all marginals under this evidence, however large. It plans, but allocates no table.

    >>> import sepset
    >>> estimate(sepset.load("examples/asia.bif")).width
    2
    """
    return cost_of(*_planned(model, evidence, likelihoods, log_likelihoods, order, limits))


def _planned(
    model: Model,
    evidence: Findings | None,
    likelihoods: Likelihoods | None,
    log_likelihoods: Likelihoods | None,
    order: Order,
    limits: Limits,
) -> tuple[Planner, Evidence, Job | None]:
    variables, _ = scopes_of(model := as_structure(model))
    resolved = resolve(variables, evidence, likelihoods, log_likelihoods)
    planner = Planner(model, check_settings(variables, order, resolved.observed, **limits))
    return planner, resolved, planner.planned_job(resolved, runs=REUSED)


def elimination_order(
    model: Model,
    method: Order = "anneal",
    evidence: Findings | None = None,
    *,
    likelihoods: Likelihoods | None = None,
    log_likelihoods: Likelihoods | None = None,
) -> tuple[Name, ...]:
    """An order by one method: "anneal", "min-fill", "weighted-min-fill", "min-degree" or "min-weight".

    Observed variables are left out.

    >>> import sepset
    >>> chain = sepset.Model.pairwise([[1, 1]] * 3, [(0, 2), (2, 1)], [[2, 1], [1, 2]])
    >>> elimination_order(chain, "min-degree")
    (0, 1, 2)
    """
    planner, resolved, job = _planned(model, evidence, likelihoods, log_likelihoods, method, {})
    return planner.variables.named(order_of(planner, resolved, job).tolist())


def width(model: Model, order: Order) -> int:
    """The most variables in any message when eliminating in an order.

    >>> import sepset
    >>> chain = sepset.Model.pairwise([[1, 1]] * 3, [(0, 1), (1, 2)], [[2, 1], [1, 2]])
    >>> width(chain, [0, 1, 2]), width(chain, [1, 0, 2])
    (1, 2)
    """
    model = as_structure(model)
    planner = Planner(model, check_settings(scopes_of(model).variables, order))
    job = planner.planned_job(NO_EVIDENCE, runs=REUSED) if planner.settings.order is None else None
    return width_of(planner.hypergraph(NO_EVIDENCE), order_of(planner, NO_EVIDENCE, job))


def cost_of(planner: Planner, evidence: Evidence, job: Job | None) -> Cost:
    """The cost of a job that the solver made. Where it needed none, that of the unsimplified model."""
    hypergraph, order = planner.hypergraph(evidence), order_of(planner, evidence, job)
    if job is None:
        planner = Planner(assemble(*arrays_of(planner.model)), planner.settings)
        domain = apply_evidence(planner.variables, NO_EVIDENCE)
        assert domain is not None  # No state has been ruled out.
        domain.extents[list(evidence.observed)] = 0
        job = Job(plan_order(hypergraph, order), Weights(planner.tables), domain, planner.settings)
    found = arrange(job)
    return Cost(
        width=width_of_plan(job.plan) if planner.gates else width_of(hypergraph, order),
        log2_operations=found.log2_operations,
        bytes=peak_bytes(job, found),
        order=planner.variables.named(order.tolist()),
        slices=found.slices,
        seconds=found.seconds,
        is_feasible=found.is_within(job.settings.work_limit),
    )


def order_of(planner: Planner, evidence: Evidence, job: Job | None, keep: Sequence[int] = ()) -> Ints:
    """The elimination order behind a job: the caller's, or else the one that its plan sums variables in."""
    if job is None or planner.settings.order is not None:
        return planner.chosen_order(evidence, keep)
    hypergraph = planner.hypergraph(evidence, keep)
    eliminated = np.flatnonzero((hypergraph.extents > 0) & ~hypergraph.kept)
    order = eliminated[np.argsort(job.plan.summed_at[eliminated], kind="stable")]
    if job.domain.extents[eliminated].all():
        return order
    # The plan takes no care over variables that are down to one state, but a textbook still counts them.
    return min(
        order, planner.chosen_order(evidence, keep), key=lambda candidate: width_of(hypergraph, candidate)
    )
