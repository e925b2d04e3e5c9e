"""Fit a Bayesian network to cases that have no gaps, holding only a few copies of its tables."""

import math

import numpy as np

from sepset.cases.observations import Observations
from sepset.learning.parameters import Constraints
from sepset.learning.priors import Prior
from sepset.model.bayesian import row_lengths
from sepset.model.fit_report import Iteration
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import unsigned

_CELLS_AT_ONCE = 1 << 18


def count_entries(tables: Tables, cardinalities: Ints, cases: Observations) -> tuple[Floats, Flags]:
    """The weight of the cases that pick each entry, and a flag for each case that picks a zero."""
    counts, meets_zero = np.zeros(len(tables.values)), np.zeros(len(cases.rows), np.bool_)
    step = max(1, _CELLS_AT_ONCE // len(cardinalities))
    for start in range(0, len(cases.rows), step):
        part = slice(start, start + step)
        states = cases.states[part].astype(np.int32).ravel()
        _count(tables, cardinalities, states, cases.weights[part], counts, meets_zero[part])
    return counts, meets_zero


@kernel_with(lambda tables, cardinalities, states, weights, *_: 1e-6 * len(weights) * len(tables.scopes))
def _count(
    tables: Tables, cardinalities: Ints, states: SmallInts, weights: Floats, counts: Floats, meets_zero: Flags
) -> None:
    """Add each case's weight to its entry in every table whose variables it observes."""
    for case in range(len(weights)):
        for factor in range(len(tables.sizes)):
            entry, is_seen = 0, True
            for at in range(tables.scope_starts[factor], tables.scope_starts[factor + 1]):
                variable = tables.scopes[unsigned(at)]
                state = int(states[unsigned(case * len(cardinalities) + variable)])
                entry = entry * cardinalities[unsigned(variable)] + state
                is_seen &= state >= 0
            if is_seen:
                place = unsigned(tables.value_starts[factor] + entry)
                counts[place] += weights[case]
                meets_zero[case] |= tables.values[place] == (-math.inf if tables.is_log[factor] else 0.0)


def relative_frequencies(
    variables: Variables,
    given: Tables,
    counts: Floats,
    is_free: Flags,
    constraints: Constraints,
    prior: Prior,
) -> tuple[Tables, Floats, Floats, Iteration]:
    """Estimate the free tables from `counts`, pooled over each group of tied factors. Zeros stay zeros.

    Also returns the pooled counts with the prior's, where each zero has NaN, and without, and the iteration.
    """
    starts, values, tied_to = starts_of(given.sizes), counts.copy(), constraints.tied_to
    tied = [
        (slice(*starts[number : number + 2]), slice(*starts[tied_to[number] : tied_to[number] + 2]))
        for number in np.flatnonzero(~constraints.is_owner).tolist()
    ]
    for own, shared in tied:
        values[shared] += values[own]
    is_live = np.where(np.repeat(given.is_log, given.sizes), given.values > -np.inf, given.values > 0)
    cases, prior_counts = values.copy(), prior.borrowing(values, is_live, is_free)
    values += prior_counts
    values *= is_live
    pooled = np.where(is_live, values, np.nan)
    lengths = row_lengths(variables, given)
    row_starts = starts_of(lengths)[:-1]
    is_unreached = np.repeat(np.add.reduceat(values, row_starts) == 0, lengths)
    np.copyto(values, prior.fallback, where=is_unreached & is_live)
    values /= np.repeat(np.add.reduceat(values, row_starts), lengths)

    is_parameter = is_live & np.repeat(is_free & constraints.is_owner, given.sizes)
    smallest = np.finfo(float).smallest_subnormal  # A tiny prior's share may have underflowed.
    log_prior = float((prior_counts * np.log(np.maximum(values, smallest))).sum(where=is_parameter))
    for own, shared in tied:
        values[own], pooled[own], cases[own] = values[shared], pooled[shared], cases[shared]
    np.copyto(values, given.values, where=np.repeat(~is_free, given.sizes))
    fitted = given._replace(is_log=given.is_log & ~is_free, values=values)
    met = np.flatnonzero(counts)
    log_likelihood = float((counts[met] * fitted.log_values()[met]).sum())
    return fitted, pooled, cases, Iteration(1, log_likelihood, log_likelihood + log_prior, 0.0, None)
