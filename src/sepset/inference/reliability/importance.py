"""Importance measures, all from the gradient of the top event's weight by the basic events' probabilities."""

from typing import NamedTuple

import numpy as np

from sepset.engine.questions import LogGradients
from sepset.inference.conditioned import Conditioned, narrow
from sepset.inference.logic import diagram_if_quicker
from sepset.inference.planner import last_factors
from sepset.inference.reliability.events import Events, events_of
from sepset.inference.sensitivity import exp_difference
from sepset.inference.simplify import root_weights
from sepset.model.bayesian import children_of
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.results import ResultList, Row
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats, Ints


class Importance(NamedTuple):
    """How much a basic `event` matters to the top event. Every probability is given the evidence.

    Attributes
    ----------
    probability
        P(event).
    birnbaum
        P(top | event) - P(top | no event).
    criticality
        `birnbaum` * P(event) / P(top), the share of the risk that would go if the event could not happen.
    diagnosis
        P(event | top).
    raw
        The risk achievement worth, P(top | event) / P(top).
    rrw
        The risk reduction worth, P(top) / P(top | no event).
    """

    event: Name
    probability: float
    birnbaum: float
    criticality: float
    diagnosis: float
    raw: float
    rrw: float

    def _row(self) -> Row:
        return tuple(self)


def importance(given: Conditioned, top: int, on: Label) -> ResultList[Importance]:
    """The measures of each basic event, with the most critical first."""
    events = events_of(given, top, [], on)
    given.log_normalizer()
    # Rows for working and for failed, of: the event's own log weight, and given it, the log weight of the
    # evidence with the top event, and of the evidence alone.
    own, with_top, in_all = (
        np.take_along_axis(logs, np.column_stack([1 - events.failed, events.failed]), axis=1).T
        for logs in _log_gradients(given, events)
    )
    with np.errstate(all="ignore"):
        log_z, log_with_top = np.logaddexp(*(own + in_all)), np.logaddexp(*(own + with_top))
        log_top = log_with_top - log_z
        log_event = own[1] + in_all[1] - log_z
        if_working, if_failed = with_top - in_all
        criticality = exp_difference(if_failed + log_event - log_top, if_working + log_event - log_top)
        columns = np.stack(
            [
                np.exp(log_event),
                exp_difference(if_failed, if_working),
                criticality,
                np.exp(own[1] + with_top[1] - log_with_top),
                np.exp(if_failed - log_top),
                np.exp(log_top - if_working),
            ]
        )
    order = np.argsort(-criticality.astype(np.float32), kind="stable")  # Rounding must not break ties.
    names = given.planner.variables.named(events.basic[order].tolist())
    return ResultList(map(Importance, names, *columns[:, order].tolist()), Importance._fields)


def _log_gradients(given: Conditioned, events: Events) -> tuple[Floats, Floats, Floats]:
    """By event and state: its log weight, and the log gradients of Z with the top event and of all Z."""
    planner, evidence = given.planner, given.evidence
    if found := diagram_if_quicker(planner, evidence, [events.top], drops_states=False):
        diagram, levels = found.diagram, _places(found.diagram.roots, events.basic)
        with_top, in_all = (
            diagram.log_gradients(found.logs, edge)[levels]
            for edge in (diagram.wanted[events.top_failed], diagram.evidence)
        )
        for at in np.flatnonzero(np.isin(events.basic, list(evidence.likelihoods))).tolist():
            is_excluded = evidence.log_likelihood(events.basic.item(at)) == -np.inf
            with_top[at, is_excluded] = in_all[at, is_excluded] = -np.inf
        return found.logs[levels], with_top, in_all
    # States that zeros rule out are kept, since an event that never happens may still matter if it did.
    job = planner.planned_job(evidence, targets=[events.top], drops_states=False)
    assert job is not None  # The evidence is possible.
    children = children_of(job.weights.tables)
    is_basic = np.isin(children, events.basic) & ~last_factors(job, len(evidence.likelihoods))
    question, places = LogGradients(is_basic), _places(children[is_basic], events.basic)
    own, _ = root_weights(planner.tables, NO_EVIDENCE, events.basic)
    with_top, in_all = np.full(own.size, -np.inf), np.zeros(own.size)
    if failing := narrow(planner, job, Evidence({events.top: events.top_failed}, {}, {})):
        with_top = question(failing).value
    if evidence.variables():
        in_all = question(job).value
    return own, with_top.reshape(-1, 2)[places], in_all.reshape(-1, 2)[places]


def _places(values: Ints, wanted: Ints) -> Ints:
    """Where each wanted value is among some distinct ones."""
    order = np.argsort(values)
    return order[values[order].searchsorted(wanted)]
