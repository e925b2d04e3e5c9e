"""Exact samples: down the plan of the whole model, or in a wide Bayesian network from parent to child."""

from typing import TypeAlias

import numpy as np

from sepset.engine.execution.refusals import require_time
from sepset.engine.questions import SampledStates
from sepset.inference.conditioned import Conditioned
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of, topological_order
from sepset.model.tables import labelled
from sepset.planning.cost import PER_SAMPLED_STEP
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require_for_answer

# Quoted, since numpy.random is slow to import.
Seed: TypeAlias = "int | np.random.Generator | None"


def sample(given: Conditioned, count: int, seed: Seed) -> SmallInts:
    """A row of states for each sample."""
    planner = given.planner
    needed = 8 * count * len(planner.variables)
    require_for_answer(needed, planner.settings.memory, f"Holding {count:,} samples", "Draw fewer at a time.")
    random = generator(seed)
    seconds = count * PER_SAMPLED_STEP * len(planner.tables.sizes)
    require_time(seconds, planner.settings, f"Drawing {count:,} samples")
    job, is_whole = given.job_to_sum([], prefers_whole=True)
    states = given.possible(SampledStates(count, random)(job)).value
    if not is_whole:
        _draw_descendants(given, states, random)
    return np.ascontiguousarray(states[:, : len(planner.model.variables)])


def generator(seed: Seed) -> "np.random.Generator":
    """The random numbers for a caller's seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ModelError(f"seed must be a whole number of at least 0, or a Generator: {error}") from None


def _draw_descendants(given: Conditioned, states: SmallInts, random: "np.random.Generator") -> None:
    """A variable with no evidence at or below it depends only on its parents."""
    variables, tables = given.planner.variables, given.planner.tables
    is_drawn, factor_of = ancestors(tables, given.evidence.variables()), np.argsort(children_of(tables))
    for child in topological_order(tables):
        if not is_drawn[child]:
            *parents, _ = scope = tables.scope(number := int(factor_of[child]))
            table = labelled(variables, scope, tables.entries(number), bool(tables.is_log[number]))
            totals = table.values.cumsum(axis=-1)
            rows, limits = tuple(states[:, parents].T), random.random(len(states))
            limits *= totals[..., -1][rows]
            states[:, child] = sum(
                totals[..., state][rows] <= limits for state in range(totals.shape[-1] - 1)
            )
