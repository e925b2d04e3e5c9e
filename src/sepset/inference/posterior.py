"""A model under some evidence, and the questions that can be put to it."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from sepset.engine import run
from sepset.inference.answers import Decoding, Marginals
from sepset.inference.jobs import CompiledSolver, Solver
from sepset.inference.pairwise import (
    UnfitError,
    decode_by_conditional_modes,
    decode_by_cut,
    decode_by_expansion,
)
from sepset.inference.settings import Memory, Order, check_settings
from sepset.model.evidence import Evidence, Findings, Likelihoods, resolve
from sepset.model.factor import Factor
from sepset.model.model import Model, arrays_of
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, TooWideError, listing

Answer = TypeVar("Answer")

DECODING_METHODS = ("junction-tree", "graph-cut", "expansion", "icm")
_LOCAL_SEARCHES = {"expansion": decode_by_expansion, "icm": decode_by_conditional_modes}
# A plan of up to this many multiply-adds for each of its steps runs about as fast as a cut.
_CHEAP_STEP = 4096


def infer(
    model: Model,
    evidence: Findings | None = None,
    likelihoods: Likelihoods | None = None,
    *,
    order: Order = None,
    memory: Memory = None,
    threads: int | None = None,
) -> "Posterior":
    """Condition a model on evidence, for a one-off query. For many queries, use `JunctionTree`.

    This call only checks its arguments. The first question makes a plan for this very evidence.

    Parameters
    ----------
    model
        Any model.
    evidence
        A label for each observed variable. A set of labels means "one of these".
    likelihoods
        For some variables, a weight for each state, which multiplies the model as given.
    order
        An elimination order, or the name of a method: "anneal" (the default), "min-fill",
        "weighted-min-fill", "min-degree" or "min-weight".
    memory
        The most that tables may take, in bytes or as text such as "2GB". By default, half of what is free.
    threads
        The most threads to use. By default, one for each core, up to 8.

    Examples
    --------
    >>> import sepset
    >>> posterior = infer(sepset.load("examples/asia.bif"), {"xray": "yes", "smoker": "no"})
    >>> round(posterior["cancer"]["yes"], 4)
    0.1423
    """
    variables, _ = arrays_of(model)
    resolved = resolve(variables, evidence, likelihoods)
    return Posterior(
        Solver(model, check_settings(variables, order, memory, threads, resolved.observed)), resolved
    )


class Posterior:
    """The answers for one set of evidence, each worked out when it is first asked for.

    If the evidence is impossible, `log_z` and `log_evidence` are -inf, and every other question raises
    `ImpossibleEvidenceError`. Any question may raise `TooWideError`.
    """

    # What is known so far. Threads that ask at once may each work it out, and will agree.
    _job: run.Job | None = None
    _log_z: float | None = None
    _marginals: Marginals | None = None
    _best: Decoding | None = None
    _was_asked_for_one = False
    _is_too_wide_for_all = False

    def __init__(self, solver: Solver, evidence: Evidence) -> None:
        self._solver = solver
        self._evidence = evidence

    @property
    def model(self) -> Model:
        """The model."""
        return self._solver.model

    @property
    def log_z(self) -> float:
        """The natural log of the total weight of the joint states, evidence included."""
        if self._log_z is None:
            log_z = self._sum(
                lambda: self._ask(run.log_total), lambda: self._ask_about([], run.log_total), first=True
            )
            self._log_z = -math.inf if log_z is None else log_z
        return self._log_z

    @property
    def log_evidence(self) -> float:
        """`log_z` minus the model's own log Z: the log of the probability of the evidence."""
        if self.log_z == -math.inf:
            return -math.inf
        return self.log_z - self._solver.log_z() if self._evidence.variables() else 0.0

    def marginals(self, variables: Iterable[Name] | None = None) -> Mapping[Name, Factor]:
        """The posterior of every variable, or of those named, all from one pair of sweeps.

        >>> import sepset
        >>> sepset.infer(sepset.load("examples/asia.bif")).marginals(["tuberculosis"])["tuberculosis"].values
        array([0.0104, 0.9896])
        """
        if variables is None:
            return self._marginals or self._all_marginals()
        targets = self._solver.variables.positions(variables, "the list of targets")
        known = self._marginals or self._sum(
            self._all_marginals, lambda: self._some_marginals(targets), first=True
        )
        return {name: known[name] for name in self._solver.variables.named(targets)}

    def __getitem__(self, name: Name) -> Factor:
        """One variable's posterior."""
        if self._marginals is not None:
            return self._marginals[name]
        target = self._solver.variables.position(name)
        # Someone who asks for a second variable usually goes on to ask for many.
        first, self._was_asked_for_one = not self._was_asked_for_one, True
        return self._sum(self._all_marginals, lambda: self._some_marginals([target]), first)[name]

    __iter__ = None  # Python would otherwise iterate by asking for the variables 0, 1, 2...

    def joint(self, variables: Iterable[Name]) -> Factor:
        """The joint posterior of any variables, with its axes in the order asked.

        >>> import sepset
        >>> sepset.infer(sepset.load("examples/asia.bif")).joint(["smoker", "cancer"]).values
        array([[0.05 , 0.45 ],
               [0.005, 0.495]])
        """
        solver = self._solver
        keep = solver.variables.positions(variables, "the joint")
        table = solver.table_over(solver.planned_job(self._evidence, keep, targets=keep), keep)
        return solver.normalized(table, keep, self._evidence)

    def decode(self, method: str | None = None) -> Decoding:
        """A most probable assignment of all the variables.

        Parameters
        ----------
        method
            By default an exact one is chosen: "graph-cut" if the model under its evidence is binary, pairwise
            and attractive up to flipping labels, else "junction-tree". A forest, or a model that already has
            a cheap plan, takes the second. "expansion" and "icm" are for pairwise models, and are not exact.

        Examples
        --------
        >>> import sepset
        >>> posterior = sepset.infer(sepset.load("examples/asia.bif"), {"dyspnoea": "yes"})
        >>> posterior.decode().assignment["bronchitis"]
        'yes'
        """
        if method is not None:
            return self._decode(method)
        if self._best is None and not self._has_cheap_plan():
            with suppress(UnfitError):
                self._best = self._decode("graph-cut", unless_forest=True)
        self._best = self._best or self._decode("junction-tree")
        return replace(self._best)  # A copy, since its assignment is the caller's to change.

    def __repr__(self) -> str:
        return f"<Posterior: {self._evidence.describe(self._solver.variables) or 'no evidence'}>"

    def _decode(self, method: str, unless_forest: bool = False) -> Decoding:
        if method == "junction-tree":
            log_score, states = self._possible(self._ask(run.best_states))
        elif method == "graph-cut":
            log_score, states = decode_by_cut(self._solver, self._evidence, unless_forest)
        elif method in DECODING_METHODS:
            log_score, states = _LOCAL_SEARCHES[method](self._solver, self._evidence)
        else:
            raise ModelError(f"method must be one of {listing(DECODING_METHODS)}, not {method!r}")
        return Decoding(
            self._solver.variables, states, log_score, method, exact=method not in _LOCAL_SEARCHES
        )

    def _has_cheap_plan(self) -> bool:
        job = self._job or self._solver.known_job()
        if job is None:
            return False
        return job.plan.log2_operations <= math.log2(_CHEAP_STEP * len(job.plan.operands) / 2)

    def _sum(
        self, over_all: Callable[[], Answer], over_ancestors: Callable[[], Answer], first: bool
    ) -> Answer:
        """Answer from the whole model, or from just the part of a Bayesian network that matters."""
        if not self.model.is_bayesian:
            return over_all()
        has_plan = self._job is not None or isinstance(self._solver, CompiledSolver)
        if (has_plan or not first) and not self._is_too_wide_for_all:
            try:
                return over_all()
            except TooWideError:
                self._is_too_wide_for_all = True
        return over_ancestors()

    def _ask(self, question: Callable[[run.Job], Answer]) -> Answer | None:
        job = self._job = self._job or self._solver.job(self._evidence)
        return self._solver.answer(question, job, self._evidence) if job else None

    def _ask_about(self, targets: list[int], question: Callable[[run.Job], Answer]) -> Answer | None:
        job = self._solver.planned_job(self._evidence, targets=targets)
        return question(job) if job else None

    def _all_marginals(self) -> Marginals:
        self._marginals = self._as_marginals(self._ask(run.marginals))
        return self._marginals

    def _some_marginals(self, targets: list[int]) -> Marginals:
        """Only the targets' entries of the result are meaningful."""
        return self._as_marginals(self._ask_about(targets, run.marginals))

    def _as_marginals(self, answer: tuple[float, Floats] | None) -> Marginals:
        log_z, probabilities = self._possible(answer)
        if self._log_z is None:
            self._log_z = log_z
        return Marginals(self._solver.variables, probabilities)

    def _possible(self, answer: tuple[float, Answer] | None) -> tuple[float, Answer]:
        if answer is None or answer[0] == -math.inf:
            self._log_z = -math.inf
            raise self._evidence.impossible(self._solver.variables)
        return answer
