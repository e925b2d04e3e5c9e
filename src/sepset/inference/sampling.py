"""Exact samples: down the plan of the whole model, or in a wide Bayesian network from parent to child."""

from functools import partial

import numpy as np

from sepset.engine import questions
from sepset.inference.conditioned import Conditioned
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of, lineage
from sepset.runtime.arrays import SmallInts
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require_for_answer


def sample(given: Conditioned, count: int, seed: int | np.random.Generator | None) -> SmallInts:
    """A row of states for each sample."""
    solver = given.solver
    needed = 8 * count * len(solver.variables)
    require_for_answer(needed, solver.settings.memory, f"Holding {count:,} samples", "Draw fewer at a time.")
    try:
        random = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ModelError(f"seed must be a whole number of at least 0, or a Generator: {error}") from None
    answer, is_whole = given.sum_over(partial(questions.samples, count=count, random=random), [], whole=True)
    _, states = given.possible(answer)
    if not is_whole:
        _draw_descendants(given, states, random)
    return states


def _draw_descendants(given: Conditioned, states: SmallInts, random: np.random.Generator) -> None:
    """A variable with no evidence at or below it depends only on its parents."""
    tables, factors = given.solver.tables, given.solver.model.factors
    is_drawn, factor_of = ancestors(tables, given.evidence.variables()), np.argsort(children_of(tables))
    for child in lineage(tables):
        if not is_drawn[child]:
            *parents, _ = tables.scope(number := int(factor_of[child]))
            totals = factors[number].values.cumsum(axis=-1)
            rows, limits = tuple(states[:, parents].T), random.random(len(states))
            limits *= totals[..., -1][rows]
            states[:, child] = sum(
                totals[..., state][rows] <= limits for state in range(totals.shape[-1] - 1)
            )
