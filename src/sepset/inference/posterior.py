"""A model under some evidence, and the questions that can be put to it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sepset.engine.job import WORK_LIMIT
from sepset.inference.answers import Marginals, Samples, with_drawn_values
from sepset.inference.conditioned import Conditioned
from sepset.inference.marginals import joints, routes
from sepset.inference.planner import Planner
from sepset.inference.settings import Limits, Memory, Order, check_count, check_seconds, check_settings
from sepset.model.display import Displayed
from sepset.model.evidence import Evidence, Findings, Likelihoods, resolve
from sepset.model.factor import Factor
from sepset.model.model import (
    Compound,
    Model,
    as_model,
    blanks_of,
    outline_of,
    with_observed_roots,
)
from sepset.model.results import ResultDict, ResultList
from sepset.model.variables import Label, Name, state_of
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError
from sepset.runtime.pickles import Pickled
from sepset.runtime.progress import Progress

# The rest is imported on use, since most scripts ask only for marginals.
if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation
    from sepset.inference.decoding.assignments import Decoding
    from sepset.inference.diagnosis import Impact
    from sepset.inference.marginals.factor_marginals import FactorMarginals
    from sepset.inference.reliability.cut_sets import CutSet
    from sepset.inference.reliability.importance import Importance
    from sepset.inference.sampling import Seed
    from sepset.inference.sensitivity import Sensitivity
    from sepset.inference.tornado import Tornado


def infer(
    model: Model | Compound,
    evidence: Findings | None = None,
    likelihoods: Likelihoods | None = None,
    *,
    log_likelihoods: Likelihoods | None = None,
    order: Order = None,
    memory: Memory = None,
    threads: int | None = None,
    work_limit: float = WORK_LIMIT,
    executor: Any = None,
    progress: Progress | None = None,
) -> Posterior:
    """Condition a model on evidence, for a one-off query. For many queries, use `JunctionTree`.

    This call only checks its arguments. The first query makes a plan for this particular evidence.

    Parameters
    ----------
    model
        Any model.
    evidence
        A label for each observed variable. A set of labels means "one of these".
    likelihoods
        Soft evidence: for some variables, a weight for each state. The weights are not normalised.
    log_likelihoods
        The same as natural logs, for weights beyond the range of a double. -inf rules a state out.
    order
        An elimination order, or the name of a method: "anneal" (the default), "min-fill",
        "weighted-min-fill", "min-degree" or "min-weight".
    memory
        The memory budget, in bytes or as text such as "2GB". By default, half of the free memory.
        A larger job recomputes tables or runs in slices.
    threads
        The most threads to use. By default, one for each core, up to 8. With an executor, one.
    work_limit
        A query that is estimated to take more seconds than this raises `TooWideError`. By default, an hour.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, to run slices and blocks of rows on. `memory` and
        `threads` then apply to each task.
    progress
        Called with the fraction of the work that is done, and finally with 1. If it raises, the work stops.

    Examples
    --------
    >>> import sepset
    >>> posterior = infer(sepset.load("examples/asia.bif"), {"xray": "yes", "smoker": "no"})
    >>> round(posterior["cancer"]["yes"], 4)
    0.1423
    """
    (variables, tables), blanks = outline_of(model := as_model(model)), blanks_of(model)
    resolved = resolve(variables, evidence, likelihoods, log_likelihoods)
    if blanks:
        model = with_observed_roots(model, resolved.observed)
        # A root that is set is no finding, since there is no answer without it.
        roots = {tables.scope(number)[-1] for number in blanks - blanks_of(model)}
        resolved = resolved._replace(
            observed={at: state for at, state in resolved.observed.items() if at not in roots}
        )
    limits = Limits(
        memory=memory, threads=threads, work_limit=work_limit, executor=executor, progress=progress
    )
    return Posterior(Planner(model, check_settings(variables, order, resolved.observed, **limits)), resolved)


class Posterior(Pickled, Displayed):
    """A model conditioned on evidence. Each result is computed when you first ask for it.

    If the evidence is impossible, `log_z` and `log_evidence` are -inf, and every other question raises
    `ImpossibleEvidenceError`. Any question may raise `TooWideError`.

    In the examples, `asia(xray="yes")` stands for `infer(load("examples/asia.bif"), {"xray": "yes"})`.
    """

    _marginals: Marginals | None = None
    _best: Decoding | None = None
    _was_asked_for_one = False
    # What is taken out of the measurements' log densities, which may be too large to add other logs to.
    _log_scale = 0.0

    def __init__(self, planner: Planner, evidence: Evidence) -> None:
        self._variables, self._evidence = planner.own_variables, evidence
        if evidence.measured:
            peaks = {at: evidence.likelihoods[at].max() for at in evidence.measured}
            shifted = {at: evidence.likelihoods[at] - peak for at, peak in peaks.items()}
            evidence = evidence._replace(likelihoods=evidence.likelihoods | shifted)
            self._log_scale = math.fsum(peaks.values())
        self._given = Conditioned(planner, evidence)

    @property
    def model(self) -> Model:
        """The model."""
        return self._given.planner.model

    @property
    def evidence(self) -> dict[Name, Label]:
        """The findings, with a label or a number for each observed variable and a set for "one of these"."""
        evidence, names, labels = self._given.evidence, self._variables.names, self._variables.labels
        return (
            {names[at]: labels[at].values[state] for at, state in evidence.observed.items()}
            | {
                names[at]: {labels[at].values[state] for state in states}
                for at, states in evidence.one_of.items()
            }
            | {names[at]: value for at, value in evidence.measured.items()}
        )

    @property
    def likelihoods(self) -> dict[Name, list[float]]:
        """The weight of each state, for the variables that were given a likelihood."""
        return self._likelihoods(in_logs=False)

    @property
    def log_likelihoods(self) -> dict[Name, list[float]]:
        """The log weight of each state, for the variables that were given a log-likelihood."""
        return self._likelihoods(in_logs=True)

    def _likelihoods(self, in_logs: bool) -> dict[Name, list[float]]:
        evidence, names = self._given.evidence, self._variables.names
        given = ((at, weights) for at, weights in evidence.likelihoods.items() if at not in evidence.measured)
        return {names[at]: weights.tolist() for at, weights in given if (at in evidence.in_logs) == in_logs}

    @property
    def log_z(self) -> float:
        """The natural log of the total weight of the joint states, evidence included."""
        return self._given.log_z() + self._log_scale

    @property
    def log_evidence(self) -> float:
        """The log of the probability of the evidence, which is `log_z` minus the model's own log Z."""
        if self.log_z == -math.inf:
            return -math.inf
        return self.log_z - self._given.planner.log_z() if self._given.evidence.variables() else 0.0

    def marginals(self, variables: Iterable[Name] | None = None) -> Marginals:
        """The marginal of every variable that has labels, or of those named, from one pass each way.

        >>> asia().marginals(["tuberculosis"])["tuberculosis"].values
        array([0.0104, 0.9896])
        """
        if variables is None:
            if self._marginals is None:
                self._marginals = self._named(routes.marginals(self._given)).discrete()
            return self._marginals
        targets = self._discrete(variables, "the list of targets")
        return self._named(routes.marginals(self._given, targets)).only(targets)

    def _discrete(self, names: Iterable[Name], role: str) -> list[int]:
        return [*map(self._variables.discrete, self._variables.positions(names, role))]

    def _target(self, name: Name) -> int:
        return self._variables.discrete(self._variables.position(name))

    def _event(self, name: Name, label: Label) -> tuple[int, int]:
        return (variable := self._target(name)), state_of(name, self._variables.labels[variable], label)

    def _named(self, probabilities: Floats, is_log: bool = False) -> Marginals:
        if self._given.planner.gates:
            probabilities = probabilities[: self._variables.state_starts[-1]]
        return Marginals(self._variables, probabilities, is_log)

    def __getitem__(self, name: Name) -> Factor:
        """One variable's posterior."""
        if self._marginals is not None and not self._variables.real:
            return self._marginals[name]
        # Someone who asks for a second variable usually goes on to ask for many.
        probabilities = self._given.marginals(
            [self._variables.position(name)], prefers_whole=self._was_asked_for_one
        )
        known, self._was_asked_for_one = self._named(probabilities), not self._given.planner.gates
        if probabilities is self._given.probabilities:
            self._marginals = known.discrete()
        return known[name]

    __iter__ = None  # Python would otherwise iterate by asking for the variables 0, 1, 2...

    def mean(self, name: Name) -> float:
        """The posterior mean of a real variable, or of one that has intervals or numbers as its labels.

        An interval counts as the mean of its data if `learn` made it, and otherwise as its midpoint.

        >>> from sepset import Gaussian
        >>> weight = Gaussian(["smoker"], "weight", mean=[70, 76], sd=12)
        >>> infer(asia().model.add({"weight": float}, weight)).mean("weight")
        73.0
        """
        from sepset.model.means import mean_of

        probabilities = self._probabilities(variable := self._variables.position(name))
        if variable in self._evidence.measured:
            return self._evidence.measured[variable]
        return float(mean_of(name, self._variables.labels[variable], probabilities))

    def sd(self, name: Name) -> float:
        """The posterior standard deviation of a real variable, which is 0 if it was measured."""
        if not self._variables.labels[variable := self._variables.position(name)].is_real:
            raise ModelError(f"{name!r} is not real, so it has no standard deviation")
        components, mean = self._variables.components(variable), self.mean(name)
        variance = self._probabilities(variable) @ (components.sds**2 + (components.means - mean) ** 2)
        return 0.0 if variable in self._evidence.measured else math.sqrt(variance)

    def _probabilities(self, variable: int) -> Floats:
        return self._given.marginals([variable])[
            slice(*self._variables.state_starts[variable : variable + 2])
        ]

    def approximate(self, seconds: float = 5.0, seed: Seed = None) -> Approximation:
        """All the marginals and log Z in about `seconds`, with their errors, however wide the model is.

        The answer is exact if that fits in the time. Otherwise it is estimated by sequential Monte Carlo. The
        `seed` fixes the random numbers, but how many are drawn depends on the speed of the machine. Ctrl-C
        raises `ApproximationInterrupt`, whose `best` has the estimates so far.

        >>> rough = asia(xray="yes").approximate(seconds=1)
        >>> rough.exact, round(rough["cancer"]["yes"], 4), rough.error("cancer")["yes"]
        (True, 0.4887, 0.0)
        """
        from sepset.inference.approximation.routes import approximate

        given = Conditioned(self._given.planner, self._evidence) if self._log_scale else self._given
        return approximate(given, check_seconds(seconds), seed)

    def factor_marginals(self) -> FactorMarginals:
        """The joint posterior over each factor's scope, from one forward and one backward pass.

        The result's `flat` is the gradient of log Z with respect to `model.log_entries`.

        >>> asia().factor_marginals()[3].values  # Over smoker and cancer.
        array([[0.05 , 0.45 ],
               [0.005, 0.495]])
        """
        from sepset.inference.marginals.factor_marginals import factor_marginals

        return factor_marginals(self._given)

    def joint(self, variables: Iterable[Name]) -> Factor:
        """The joint posterior of any variables, with its axes in the order asked.

        >>> asia().joint(["smoker", "cancer"]).values
        array([[0.05 , 0.45 ],
               [0.005, 0.495]])
        """
        keep = self._discrete(variables, "the joint")
        return joints.joint(self._given.planner, self._given.evidence, keep)

    def probability(self, event: Findings) -> float:
        """The posterior probability of an event, which is written like evidence.

        >>> round(asia().probability({"smoker": "yes", "cancer": "yes"}), 6)
        0.05
        """
        findings = resolve(self._variables, event, allows_missing=False)
        for variable in findings.measured:
            raise ModelError(
                f"{self._variables.names[variable]!r} is real, so any one number has probability zero"
            )
        self._given.log_normalizer()  # The event then runs on the same plan.
        return self._given.probability_of(self._given.given(findings).log_z())

    def decode(self, method: str | None = None, *, seconds: float | None = None) -> Decoding:
        """A most probable assignment of all the variables.

        This is MAP, or MPE, inference. If the junction tree is too expensive, and search finds no proof in a
        sixtieth of the work limit, it raises `TooWideError`, whose `best` is the best assignment found.

        Parameters
        ----------
        method
            By default the quickest exact one is chosen: "graph-cut" if the model under its evidence is
            binary, pairwise and attractive up to flipping labels, "junction-tree" if it is narrow, or else
            "search", which is branch and bound. "expansion" and "icm" are for pairwise models, and not exact.
        seconds
            Return the best assignment found in this time, with an `upper_bound` on the best log score. It
            is `exact` only with a proof.

        Examples
        --------
        >>> asia(dyspnoea="yes").decode().assignment["bronchitis"]
        'yes'
        """
        from sepset.inference.decoding import gate_maxima  # Cuts and search are slow to import.

        if method is not None or seconds is not None:
            return self._measured(gate_maxima.best(self._given, method, seconds))
        self._best = self._best or self._measured(gate_maxima.best(self._given, None, None))
        return replace(self._best)  # Each caller gets an `assignment` of its own.

    def _measured(self, found: Decoding) -> Decoding:
        return found._given(self._evidence.measured, self._log_scale) if self._evidence.measured else found

    def top(self, k: int) -> ResultList[Decoding]:
        """The `k` most probable assignments in order, or all that are possible if there are fewer.

        >>> [round(best.probability, 4) for best in asia().top(3)]
        [0.2904, 0.2011, 0.1508]
        """
        from sepset.inference.decoding import gate_maxima

        found = gate_maxima.top(self._given, check_count(k, "k"))
        return ResultList(map(self._measured, found), (*self._variables.names, "log_score", "probability"))

    def max_marginals(self) -> Marginals:
        """For each label of each variable, the unnormalised weight of the best assignment that has it.

        >>> asia().max_marginals()["smoker"].values.round(4)
        array([0.2011, 0.2904])
        """
        from sepset.inference.decoding import gate_maxima, methods

        logs = methods.log_max_marginals(gate_maxima.for_maxima(self._given))
        return self._named(logs + self._log_scale, is_log=True).discrete()

    def marginal_map(self, variables: Iterable[Name]) -> Decoding:
        """The most probable joint state of some variables, with the rest summed out.

        >>> asia(xray="yes").marginal_map(["smoker", "cancer"]).assignment
        {'smoker': 'yes', 'cancer': 'yes'}
        """
        from sepset.inference.decoding import gate_maxima

        return self._measured(
            gate_maxima.marginal_map(self._given, self._discrete(variables, "marginal_map"))
        )

    def sample(self, n: int, seed: Seed = None) -> Samples:
        """Exact, independent samples of all the variables.

        >>> asia(either="no").sample(1000, seed=0).states[:, 3].min()  # Nobody has cancer.
        np.int32(1)
        """
        from sepset.inference.sampling import generator, sample

        states = sample(self._given, check_count(n, "n"), random := generator(seed))
        return with_drawn_values(self._variables, states, random, self._evidence.measured)

    def information(self, target: Name, candidates: Iterable[Name] | None = None) -> ResultDict[Name]:
        """The mutual information with a target, in nats, of each unobserved variable or of `candidates`.

        >>> list(asia(dyspnoea="yes").information("cancer"))[:2]
        ['either', 'xray']
        """
        from sepset.inference.diagnosis import information

        chosen = None if candidates is None else self._discrete(candidates, "candidates")
        return information(self._given, self._target(target), chosen)

    def impacts(self, target: Name, label: Label = None) -> ResultList[Impact]:
        """How much each finding changes a target's posterior, given all the other findings, largest first.

        Each also has the `log_odds` that it adds to a label of the target, by default the likeliest. If a
        label is given, they are ranked by the size of that.

        >>> impacts = asia(xray="yes", smoker="no").impacts("cancer")
        >>> [(impact.variable, round(impact.distance, 3)) for impact in impacts]
        [('smoker', 0.346), ('xray', 0.132)]
        """
        from sepset.inference.diagnosis import impacts

        variable, state = (self._target(target), None) if label is None else self._event(target, label)
        return impacts(self._given, variable, state)

    def sensitivity(self, target: Name, label: Label) -> Sensitivity:
        """The exact derivative of P(target = label) with respect to every table entry, zeros included.

        In a Bayesian network, the rest of the entry's row varies in proportion, so that it still sums to 1.
        For a gate, the derivatives are with respect to its `parameters`.

        >>> asia().sensitivity("cancer", "yes")[1].round(6)  # By the table of smoker.
        array([ 0.09, -0.09])
        """
        from sepset.inference.sensitivity import sensitivity

        return sensitivity(self._given, *self._event(target, label))

    def tornado(self, target: Name, label: Label, by: float = 0.2) -> Tornado:
        """P(target = label) with each entry of the tables lowered and raised by a share of itself, exactly.

        The rest of the entry's row varies in proportion. Zeros, probabilities of 1, and entries that have
        no effect are left out.

        >>> widest = asia(xray="yes").tornado("cancer", "yes")[0]
        >>> widest.variable, widest.given, widest.label, round(widest.low, 3), round(widest.high, 3)
        ('xray', {'either': 'no'}, 'no', 0.187, 0.848)
        """
        from sepset.inference.tornado import check_share, tornado

        return tornado(self._given, *self._event(target, label), check_share(by))

    def interval(
        self, target: Name, level: float = 0.9, confidence: float | None = None, seed: Seed = 0
    ) -> tuple[Any, Any]:
        """The two ends of a credible interval for each label of a target, from draws of the tables.

        Each row is drawn from the Dirichlet distribution of its counts, or with `confidence` as if it came
        from that many cases. The ends are two factors or, for a list of targets, two mappings of them.

        >>> low, high = asia(xray="yes").interval("cancer", confidence=500)
        >>> low["yes"] < asia(xray="yes")["cancer"]["yes"] < high["yes"]
        True
        """
        from sepset.inference.uncertainty import warn_of_held

        low, high, held = intervals_of(
            self, target if isinstance(target, list) else [target], level, confidence, seed
        )
        warn_of_held(held)
        return (low, high) if isinstance(target, list) else (low[target], high[target])

    def unsupported(self, target: Name) -> float:
        """The share of a target's posterior that comes from rows of tables that no case of the fit reached.

        Such a row has only the prior's numbers. Tables that cannot bear on the answer do not count.
        """
        from sepset.inference.uncertainty import unsupported

        return unsupported(self._given, self._variables.position(target))

    def importance(self, top: Name, *, on: Label = None) -> ResultList[Importance]:
        """The importance measures of a fault tree's unobserved basic events, with the most critical first.

        The basic events are the ancestors of `top` that have no parents. `on` is the label that means failed,
        or a mapping from each variable to its own. It may be left out for False and True, or 0 and 1.

        >>> from sepset import load
        >>> plant = infer(load("examples/plant.xml", mission_time=1000))
        >>> [(each.event, round(each.criticality, 2)) for each in plant.importance("outage")[:2]]
        [('pump_c', 0.48), ('pump_b', 0.43)]
        """
        from sepset.inference.reliability.importance import importance

        return importance(self._given, self._variables.position(top), on)

    def cut_sets(self, top: Name, k: int | None = 20, *, on: Label = None) -> ResultList[CutSet]:
        """The `k` most probable minimal cut sets of a fault tree in order, or all if `k` is None.

        If a set's events fail and all others work, `top` happens and the evidence holds. Events that are
        certain to have failed are left out of the sets. `on` is as for `importance`.

        >>> from sepset import load
        >>> plant = infer(load("examples/plant.xml", mission_time=1000))
        >>> [each.events for each in plant.cut_sets("outage", 2)]
        [('pump_b', 'pump_c'), ('valve',)]
        """
        from sepset.inference.reliability.cut_sets import cut_sets

        return cut_sets(
            self._given, self._variables.position(top), None if k is None else check_count(k, "k"), on
        )

    def _state(self) -> dict[str, Any]:
        return self._released_state(vars(self))

    def _restore(self, **state: Any) -> None:
        evidence = Evidence(**state.pop("evidence"))
        Posterior.__init__(self, Planner.from_state(**state), evidence)

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        given = attributes["_given"]
        return {**given.planner.state(), "evidence": attributes.get("_evidence", given.evidence)._asdict()}

    def __repr__(self) -> str:
        return f"<Posterior: {self._given.evidence.describe(self._variables) or 'no evidence'}>"


def intervals_of(
    posterior: Posterior, names: list[Name], level: float, confidence: float | None, seed: Seed
) -> tuple[Marginals, Marginals, list[Name]]:
    """The ends of some variables' intervals, and the variables whose tables were taken as exact."""
    from sepset.inference.sampling import generator
    from sepset.inference.uncertainty import credible_intervals

    targets = posterior._discrete(names, "the list of targets")
    ends, held = credible_intervals(posterior._given, targets, level, confidence, generator(seed))
    low, high = (Marginals(posterior._variables.select(targets), end) for end in ends)
    return low, high, held
