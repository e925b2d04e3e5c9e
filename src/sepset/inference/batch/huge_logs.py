"""Answer for a member of a batch whose logs may be too large to add up or to compare."""

import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from sepset.engine.execution.driver import Answer, Question
from sepset.engine.job import Job, swapped
from sepset.engine.questions import TopStates, Total
from sepset.inference.conditioned import narrow
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.runtime.errors import ModelError

# A lead in log weight that leaves the others no probability, and the share of it that rounding may take.
_DECISIVE_LEAD, _ROUNDING = 750.0, 1e-9


def answer_despite_huge_logs(question: Question[Any], planner: Planner, job: Job | None) -> Answer[Any]:
    """The answer, with NaN for a log weight that may have overflowed and None for a value that is lost."""
    if job is None:
        return question(job)
    tables = job.weights.tables
    limit = sys.float_info.max / (2 * len(tables.sizes) + 1)
    if tables.values.max(initial=0) > limit:
        return Answer(math.nan, None)
    try:
        answer = question(job)
    except (ModelError, OverflowError):
        answer = _if_one_assignment_leads(question, planner, job)
    if answer.log_weight == -math.inf and (tables.values[np.isfinite(tables.values)] < -limit).any():
        support = Total()(swapped(job, np.where(np.isfinite(tables.values), 0.0, -math.inf)))
        return answer if support.log_weight == -math.inf else Answer(math.nan, None)
    return answer


def _if_one_assignment_leads(question: Question[Any], planner: Planner, job: Job) -> Answer[Any]:
    """Rounding does no harm if one assignment is far ahead of all others, and so has all the weight."""
    tables, cardinalities, best_two = job.weights.tables, job.domain.cardinalities, TopStates(2)
    best_two.compares = False
    starts, first = np.unique(tables.value_starts, return_index=True)
    with np.errstate(over="ignore"):  # With no log above zero, no sum of them cancels.
        largest = np.maximum(np.maximum.reduceat(tables.values, starts), np.finfo(float).min)
        ranked = best_two(swapped(job, tables.values - largest.repeat(tables.sizes[first]))).value
    if not ranked:
        return Answer(-math.inf, None)
    (best, states), second = ranked[0], ranked[1][0] if len(ranked) > 1 else -math.inf
    if best - second > _DECISIVE_LEAD + np.log(cardinalities).sum() + _ROUNDING * abs(best):
        ones = swapped(job, np.zeros_like(tables.values))
        certain = narrow(planner, ones, Evidence(dict(enumerate(states.tolist())), {}, {}))
        return Answer(tables.log_score(cardinalities, states), question(certain).value)
    if not question.demand(job).maximize:
        with suppress(ModelError, OverflowError):  # Z alone needs no states to be told apart.
            return Total()(job)
    return Answer(math.nan, None)
