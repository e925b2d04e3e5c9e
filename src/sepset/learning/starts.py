"""Where a fit starts: from what can be counted, and elsewhere from the given numbers, made asymmetric."""

import math

import numpy as np

from sepset.learning.likelihood import Likelihood
from sepset.model.tables import table_shape
from sepset.runtime.arrays import Flags, Floats
from sepset.temporal.template import Lag, unlagged

# How far a start's logs may lie below their table's largest. Further out, the gradient vanishes.
_WIDEST = 10.0
# The noise added to a symmetric table's logs, and the decimals to which distinct states must differ.
_NOISE, _DECIMALS = 0.7, 2
# Any other table is nudged, since it may have a subtler symmetry, as between two variables.
_NUDGE = 0.02
# The odds that a hidden state stays as it was, in the starts that have it persist.
_PERSISTENCE = 30
# Those starts have less noise, so that the runs in the data decide what each state stands for.
_QUIET_NOISE = 0.2


def starting_points(likelihood: Likelihood, most: int, seed: int) -> list[Floats]:
    """`most` random starting points, or just one if they differ by no more than `_NUDGE` explains.

    The states of the variables that measurements tell apart need no noise.
    """
    data, parameters = likelihood.data, likelihood.parameters
    random, variables, tables = np.random.default_rng(seed), data.variables, parameters.tables
    told_apart = likelihood.components.parents if likelihood.components else ()
    is_guessed = np.zeros(len(tables.values), np.bool_)
    is_guessed[parameters.entries] = likelihood.seen == 0
    is_guessed &= np.repeat(tables.touching(data.is_incomplete), tables.sizes)
    has_lags = any(isinstance(name, Lag) for name in variables)
    may_be_symmetric = data.is_incomplete & [unlagged(name) not in told_apart for name in variables]
    starts = [
        _guess(likelihood, is_guessed, may_be_symmetric, random, has_lags and number % 4 != 3)
        for number in range(most)
    ]
    return starts[:1] if np.allclose(starts[0], starts[-1], rtol=0, atol=2 * _NUDGE) else starts


def _guess(
    likelihood: Likelihood,
    is_guessed: Flags,
    may_be_symmetric: Flags,
    random: np.random.Generator,
    persists: bool,
) -> Floats:
    """A log for each parameter. It is 0 where the cases have a count, or leave nothing to guess."""
    variables, tables = likelihood.data.variables, likelihood.parameters.tables
    logs = np.zeros(len(tables.values))
    for factor in np.flatnonzero(np.logical_or.reduceat(is_guessed, tables.value_starts)).tolist():
        scope, start = tables.scope(factor), tables.value_starts[factor]
        entries = slice(start, start + tables.sizes[factor])
        given = tables.values[entries].reshape(table_shape(variables, scope))
        table = np.maximum(given - given.max(), -_WIDEST)
        if any(_has_twins(table, axis) for axis in np.flatnonzero(may_be_symmetric[scope]).tolist()):
            table += random.normal(0, _QUIET_NOISE if persists else _NOISE, table.shape)
            names = variables.named(scope)
            if persists and (lag := Lag(names[-1])) in names:
                stays = np.moveaxis(table, names.index(lag), -2)
                stays[..., np.eye(table.shape[-1], dtype=np.bool_)] += math.log(
                    _PERSISTENCE * table.shape[-1]
                )
        else:
            table += random.uniform(-_NUDGE, _NUDGE, table.shape)
        logs[entries] = table.ravel()
    logs[~is_guessed] = 0
    return logs.take(likelihood.parameters.entries)


def _has_twins(table: Floats, axis: int) -> bool:
    """Whether two states on `axis` have proportional slices, a symmetry that no iteration would break."""
    if table.ndim == 1:
        return False
    slices = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
    shapes = (slices - slices.max(axis=1, keepdims=True)).round(_DECIMALS)
    return len({*map(tuple, shapes.tolist())}) < len(shapes)
