"""What a target depends on: which variable to observe next, and which findings moved it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sepset.engine.execution.arranging import arrange
from sepset.engine.execution.refusals import require_runs, require_time
from sepset.engine.job import Job
from sepset.engine.questions import LogGradients
from sepset.inference.conditioned import Conditioned, narrow
from sepset.inference.marginals import routes
from sepset.inference.marginals.joints import table_over
from sepset.inference.planner import Planner, last_factors, with_factors
from sepset.inference.simplify import log_state_weights
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.model import scopes_of
from sepset.model.results import ResultDict, ResultList, Row
from sepset.model.tables import Tables, labelled, runs
from sepset.model.variables import Label, Name, Variables
from sepset.planning.cost import PER_FINDING, greedy_seconds
from sepset.runtime.arrays import Floats, normalized, starts_of

# Findings are taken one at a time unless together they would be this many times quicker.
_CLEAR_GAIN = 4
_LEAST_PRECISE = 1e-290


class Impact(NamedTuple):
    """The effect of the finding on one `variable`, given all the other findings.

    `without` is the target's posterior if that finding is removed, and `distance` is the total variation
    distance from there. The finding adds `log_odds` to the natural log of the odds of the target's `label`.
    """

    variable: Name
    distance: float
    without: Factor
    label: Label
    log_odds: float

    def _row(self) -> Row:
        return self.variable, self.distance, self.without[self.label], self.label, self.log_odds


def information(given: Conditioned, target: int, candidates: list[int] | None) -> ResultDict[Name]:
    """The mutual information of each other unobserved variable with the target, largest first.

    It is the mean divergence of their marginals under each of the target's states, so one pair of sweeps for
    each state serves every variable.
    """
    planner, (variables, _) = given.planner, scopes_of(given.planner.model)
    weights = _of(given, given.marginals([target]), target)
    states = np.flatnonzero(weights).tolist()
    if not planner.model.is_bayesian or planner.is_brief():
        require_runs(given.whole_job(), len(states), "A query for each of the target's labels")
    else:  # Each query chooses its own way, within its share of the time.
        settings = planner.settings._replace(work_limit=planner.settings.work_limit / len(states))
        given = Conditioned(planner.under(settings), given.evidence)
    listed = range(len(variables)) if candidates is None else candidates
    ranked = [
        at
        for at in listed
        if at != target and at not in given.evidence.observed and not variables.labels[at].is_real
    ]
    entries = runs(variables.state_starts[ranked], variables.cardinalities[ranked])

    # The divergence of a mixture can be added up one part at a time, each against the mixture so far.
    mixture, total, divergences = np.zeros(len(entries)), 0.0, np.zeros(len(entries))
    for state in states:
        narrowed = given.given(Evidence({target: state}, {}, {}))
        then, weight = routes.marginals(narrowed, candidates)[entries], weights.item(state)
        with np.errstate(under="ignore"):
            merged = (total * mixture + weight * then) / (total + weight)
            divergences += total * _divergence(mixture, merged) + weight * _divergence(then, merged)
        mixture, total = merged, total + weight
    nats = np.maximum(0, np.add.reduceat(divergences, starts_of(variables.cardinalities[ranked])[:-1]))
    largest_first = np.argsort(-nats, kind="stable").tolist()
    return ResultDict(
        ((variables.names[ranked[at]], nats.item(at)) for at in largest_first), ("variable", "nats")
    )


def _divergence(first: Floats, second: Floats) -> Floats:
    """p log(p/q) - p + q has the same sum as p log(p/q), and loses nothing where p rounds to 1."""
    terms, is_live = second - first, (first > 0) & (second > 0)
    terms[is_live] += first[is_live] * (np.log(first[is_live]) - np.log(second[is_live]))
    return terms


def impacts(given: Conditioned, target: int, state: int | None) -> ResultList[Impact]:
    """What each variable's evidence does to the target, by distance or by the log-odds of a given state."""
    planner, evidence = given.planner.for_any_evidence(), given.evidence
    variables = planner.variables
    logs, informed = _log_posterior(given, target), list(dict.fromkeys(evidence.variables()))
    job, _ = given.job_to_sum([target])
    assert job is not None  # The evidence is possible.
    each = arrange(job).seconds + PER_FINDING * len(informed)
    groups = list(_groups(planner, evidence, informed, target, each))
    seconds = sum(seconds for _, seconds in groups)
    require_time(seconds, planner.settings, f"The impacts of {len(informed):,} findings")

    withouts = {
        variables.names[variable]: less
        for group, _ in groups
        for variable, less in zip(group, _without_each(planner, evidence, group, target), strict=True)
    }
    return ranked_impacts(variables, target, state, logs, withouts)


def ranked_impacts(
    variables: Variables, target: int, state: int | None, logs: Floats, withouts: Mapping[Name, Floats]
) -> ResultList[Impact]:
    """The impacts, from the target's log weights under all the findings and without each in turn."""
    found, now, chosen = [], normalized(logs, True), int(logs.argmax()) if state is None else state
    label, log_odds = variables.labels[target].values[chosen], _log_odds(logs, chosen)
    for name, less in withouts.items():
        # A probability near 1 has lost its change to rounding, but the others add up to it.
        changes = np.delete(now - (without := normalized(less, True)), now.argmax())
        distance = float(abs(changes).sum() + abs(changes.sum())) / 2
        added = 0.0 if (before := _log_odds(less, chosen)) == log_odds else log_odds - before
        found.append(Impact(name, distance, labelled(variables, [target], without, False), label, added))
    found.sort(key=lambda impact: -(impact.distance if state is None else abs(impact.log_odds)))
    return ResultList(found, Impact._fields)


def _log_odds(logs: Floats, state: int) -> float:
    with np.errstate(under="ignore"):
        return float(logs[state] - np.logaddexp.reduce(np.delete(logs, state), initial=-np.inf))


def _log_posterior(given: Conditioned, target: int) -> Floats:
    """Up to a constant. A probability too small for a double is found from the weights themselves."""
    probabilities = _of(given, given.marginals([target]), target)
    if probabilities.min() > _LEAST_PRECISE:
        return np.log(probabilities)
    job = given.planner.planned_job(given.evidence, [target], targets=[target])
    return table_over(given.planner, job, [target])._replace(log_scale=0.0, exponent=0).logs()


def _groups(
    planner: Planner, evidence: Evidence, variables: list[int], target: int, each: float
) -> Iterator[tuple[list[int], float]]:
    """The variables in groups that are quickest taken together, with their times. One alone takes `each`."""
    states = int(planner.variables.cardinalities[target])
    if len(variables) <= _CLEAR_GAIN * states or planner.tables.has_huge_logs():
        yield from (([variable], each) for variable in variables)
        return
    job = _job_without(planner, evidence, variables, target)
    whole = arrange(job, may_slice=False)
    seconds = states * whole.seconds + 2 * greedy_seconds(job.plan.step_count, 0)
    if whole.is_within(math.inf) and seconds < each * len(variables):
        yield variables, seconds
    else:  # Without their findings the model is too wide.
        for half in (variables[: len(variables) // 2], variables[len(variables) // 2 :]):
            yield from _groups(planner, evidence, half, target, each)


def _job_without(planner: Planner, evidence: Evidence, variables: list[int], target: int) -> Job:
    rest = evidence.only(set(evidence.variables()).difference(variables))
    job = planner.planned_job(rest, targets=[target, *variables], runs=0)
    assert job is not None  # Less evidence is possible too.
    return job


def _without_each(planner: Planner, evidence: Evidence, variables: list[int], target: int) -> Floats:
    """A row for each variable: the target's log weights without the findings on it.

    With each finding as a factor, Z without one is the sum of the gradient by its factor. So a pair of sweeps
    for each state of the target serves them all.
    """
    if len(variables) == 1:
        less = Conditioned(planner, evidence.only(set(evidence.variables()).difference(variables)))
        return _log_posterior(less, target)[None]
    cardinalities = planner.variables.cardinalities
    weights = np.concatenate([log_state_weights(planner.variables, evidence, at) for at in variables])
    findings = Tables.unary(np.array(variables), cardinalities[variables], weights)
    findings.is_log[:] = True
    job = with_factors(_job_without(planner, evidence, variables, target), findings)
    question, logs = (
        LogGradients(last_factors(job, len(variables))),
        np.full((len(variables), cardinalities[target]), -np.inf),
    )
    for state in range(cardinalities[target]):
        if narrowed := narrow(planner, job, Evidence({target: state}, {}, {})):
            with np.errstate(under="ignore"):
                logs[:, state] = np.logaddexp.reduceat(question(narrowed).value, findings.value_starts)
    return logs


def _of(given: Conditioned, probabilities: Floats, variable: int) -> Floats:
    starts = given.planner.variables.state_starts
    return probabilities[starts[variable] : starts[variable + 1]]
