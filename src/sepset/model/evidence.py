"""Findings and likelihoods, checked against a model and turned into positions."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.array_checks import checked_table
from sepset.model.cells import UNOBSERVED, reader_of, state_observed
from sepset.model.gaussian import log_densities
from sepset.model.notation import USUAL
from sepset.model.tables import Tables
from sepset.model.variables import Index, Label, Name, Variables, state_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError, ModelError, listing

Findings: TypeAlias = Mapping[Name, Label]
Likelihoods: TypeAlias = Mapping[Name, ArrayLike | Mapping[Label, float]]

_ONE_OF = (set, frozenset, list)


class Evidence(NamedTuple):
    """`observed` maps a variable to its state, and `one_of` to the states that it may still have.

    The `likelihoods` of the variables `in_logs` are natural logs. Those of the `measured` variables are the
    densities of their values.
    """

    observed: dict[int, int]
    one_of: dict[int, list[int]]
    likelihoods: dict[int, Floats]
    in_logs: frozenset[int] = frozenset()
    measured: Mapping[int, float] = {}

    def variables(self) -> list[int]:
        """Every variable that the evidence says something about."""
        return [*self.observed, *self.one_of, *self.likelihoods]

    def likelihood_tables(self) -> Tables:
        """The likelihoods as factors."""
        scopes = [[variable] for variable in self.likelihoods]
        return Tables.pack(
            scopes, list(self.likelihoods.values()), [at in self.in_logs for at in self.likelihoods]
        )

    def log_likelihood(self, variable: int) -> Floats:
        """A variable's likelihood as logs, however it was given."""
        weights = self.likelihoods[variable]
        with np.errstate(divide="ignore"):
            return weights if variable in self.in_logs else np.log(weights)

    def within(self, positions: list[int]) -> "Evidence":
        """The findings on some variables, numbered as `Variables.select` numbers them."""
        observed = {at: self.observed[old] for at, old in enumerate(positions) if old in self.observed}
        one_of = {at: self.one_of[old] for at, old in enumerate(positions) if old in self.one_of}
        return Evidence(observed, one_of, {})

    def describe(self, variables: Variables) -> str:
        """The first few findings, in words."""
        names, labels = variables.names, variables.labels
        parts = [f"{names[at]!r} = {labels[at].values[state]!r}" for at, state in self.observed.items()]
        for at, states in self.one_of.items():
            parts.append(f"{names[at]!r} in {{{listing([labels[at].values[state] for state in states])}}}")
        parts += [f"{names[at]!r} = {value!r}" for at, value in self.measured.items()]
        parts += [f"a likelihood on {names[at]!r}" for at in self.likelihoods if at not in self.measured]
        return ", ".join(parts[:12]) + (f" and {len(parts) - 12:,} more" if len(parts) > 12 else "")

    def only(self, variables: Iterable[int]) -> "Evidence":
        """What the evidence says about some variables."""
        return self.renumbered({at: at for at in variables})

    def renumbered(self, places: Mapping[int, int]) -> "Evidence":
        """What the evidence says about the variables in `places`, under their new positions."""
        parts: tuple[Mapping[int, Any], ...] = self.observed, self.one_of, self.likelihoods, self.measured
        observed, one_of, likelihoods, measured = (
            {places[at]: part[at] for at in part if at in places} for part in parts
        )
        in_logs = frozenset(places[at] for at in self.in_logs if at in places)
        return Evidence(observed, one_of, likelihoods, in_logs, measured)

    def narrowed(self, more: "Evidence") -> "Evidence":
        """This evidence and further findings, both at once. A variable may be left with no state."""
        one_of = dict(self.one_of)
        for variable, states in ({at: [state] for at, state in more.observed.items()} | more.one_of).items():
            one_of[variable] = sorted(set(states).intersection(one_of.get(variable, states)))
        return self._replace(one_of=one_of)


NO_EVIDENCE = Evidence({}, {}, {})


def resolve(
    variables: Variables,
    findings: Findings | None,
    likelihoods: Likelihoods | None = None,
    log_likelihoods: Likelihoods | None = None,
    allows_missing: bool = True,
) -> Evidence:
    """Check evidence against a model's variables. The result shares nothing with what was passed.

    A finding is read as a cell of a table is, so one that is missing is left out, unless that is not allowed.
    """
    evidence = Evidence({}, {}, {})
    try:
        for name, label in _entries(findings, "evidence"):
            variable = variables.position(name)
            labels = variables.labels[variable]
            # A frozenset is the one kind of `_ONE_OF` that `find` can take for a label.
            if (state := labels.find(label)) >= 0 and (
                type(label) is str or (labels.bins is None and type(label) is not frozenset)
            ):
                evidence.observed[variable] = state
            elif labels.is_real:
                if not (allows_missing and USUAL.is_marker(label)):
                    evidence = _with_measurement(variables, evidence, variable, label)
            elif label is None and allows_missing:
                continue
            elif type(label) not in (str, float, int) and _is_weights(label, labels):
                raise ModelError(
                    f"the evidence on {name!r} looks like a weight for each label; pass that as likelihoods="
                    ", or pass a set of labels for one of them"
                )
            elif not isinstance(label, _ONE_OF):
                if (found := reader_of(variables, variable).state(label)) >= 0:
                    evidence.observed[variable] = found
                elif found != UNOBSERVED or state >= 0 or not allows_missing:
                    evidence.observed[variable] = state_observed(variables, variable, label)
            elif len(states := sorted({state_observed(variables, variable, each) for each in label})) > 1:
                evidence.one_of[variable] = states
            elif states:
                evidence.observed[variable] = states[0]
            else:
                raise ModelError(f"no label is given for {name!r}; its labels are {listing(labels.values)}")
        for name, weights in _entries(likelihoods, "likelihoods"):
            variable = variables.position(name)
            evidence.likelihoods[variable] = _likelihood(variables, variable, weights, False)
        if log_likelihoods is not None:
            evidence = _with_logs(variables, evidence, log_likelihoods)
    except ModelError as error:
        raise EvidenceError(str(error)) from None
    return evidence


def _with_measurement(variables: Variables, evidence: Evidence, variable: int, finding: Any) -> Evidence:
    components, name = variables.components(variable), variables.names[variable]
    if not components.low <= (value := USUAL.number(finding)) <= components.high:
        raise ModelError(components.fault(name, finding))
    evidence.likelihoods[variable] = log_densities(np.array([value]), components.means, components.sds)[0]
    return evidence._replace(
        in_logs=evidence.in_logs | {variable}, measured={**evidence.measured, variable: value}
    )


def _with_logs(variables: Variables, evidence: Evidence, log_likelihoods: Likelihoods) -> Evidence:
    """A variable that has a likelihood already gets the product of both."""
    logs = {}
    for name, given in _entries(log_likelihoods, "log_likelihoods"):
        variable = variables.position(name)
        earlier = evidence.log_likelihood(variable) if variable in evidence.likelihoods else 0.0
        logs[variable] = earlier + _likelihood(variables, variable, given, True)
    return evidence._replace(likelihoods=evidence.likelihoods | logs, in_logs=evidence.in_logs.union(logs))


def _is_weights(finding: Any, labels: Index) -> bool:
    """Whether a finding is a number for each label, and not plainly a list of all the labels."""
    if isinstance(finding, Mapping):
        return len(finding) == len(labels.values) and all(isinstance(each, Real) for each in finding.values())
    if not (isinstance(finding, list | tuple) or getattr(finding, "ndim", 0) == 1):
        return False
    if len(finding) != len(labels.values) or not all(isinstance(weight, Real) for weight in finding):
        return False
    states = [labels.find(weight) for weight in finding]
    return len(set(states) - {-1}) < len(states) or any(
        isinstance(weight, float) != isinstance(labels.values[state], float)
        for weight, state in zip(finding, states, strict=True)
    )


def states_of(variables: Variables, assignment: Findings) -> Ints:
    """The state of every variable in a full assignment. A real variable's is left at 0."""
    observed = dict.fromkeys(variables.real, 0) | resolve(variables, assignment).observed
    if len(observed) < len(variables):
        missing = [name for variable, name in enumerate(variables) if variable not in observed]
        raise EvidenceError(f"the assignment needs one label for {listing(missing)}")
    states = np.empty(len(variables), np.int64)
    states[list(observed)] = list(observed.values())
    return states


def _entries(given: Mapping[Name, Label] | None, role: str) -> Iterable[tuple[Name, Label]]:
    if given is None:
        return ()
    if not hasattr(given, "items"):
        raise ModelError(f"{role} must be a mapping with variable names as keys, not {type(given).__name__}")
    return given.items()


def _likelihood(
    variables: Variables, variable: int, weights: ArrayLike | Mapping[Label, float], is_log: bool
) -> Floats:
    name, labels = variables.names[variable], variables.labels[variable]
    if labels.is_real:
        raise ModelError(f"{name!r} is real, so it takes a number as evidence, and no likelihood")
    if hasattr(weights, "items"):
        by_state = {state_of(name, labels, label): weight for label, weight in weights.items()}
        weights = [by_state[state] for state in sorted(by_state)]
    place = f"the log-likelihood of {name!r}" if is_log else f"the likelihood of {name!r}"
    table = checked_table(weights, is_log, place)
    if table.shape != (len(labels.values),):
        raise ModelError(f"{place} needs one weight for each of {listing(labels.values)}")
    return table
