"""Estimates and 95% intervals from independent groups of runs.

The spread between groups is a fair measure of error only if many particles carry the weight, and if workers
with different proposals agree. Otherwise the intervals take in every value that is possible.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from sepset.inference.approximation.live_model import ROUNDING
from sepset.inference.approximation.runs import Group, Tally
from sepset.runtime.arrays import Floats

_NORMAL_QUANTILE = 1.96
# Weights have heavy tails, so their sample variance is usually too small.
_MARGIN = 1.25
# The least effective number of groups whose spread is trusted.
_LEAST_GROUPS = 5
# The least effective number of first particles that have descendants.
_LEAST_FAMILIES = 30
# The most that one worker's log Z may differ from that of all.
_MOST_DISAGREEMENT = 0.7


class Estimates(NamedTuple):
    """Probabilities and log Z, each with the half-width of its interval, and certain bounds on log Z."""

    probabilities: Floats
    errors: Floats
    log_z: float
    log_z_error: float
    log_z_bounds: tuple[float, float]
    is_reliable: bool


def estimates_of(tallies: list[Tally], rounding: float) -> Estimates | None:
    """What some workers found together, or None if no particle survived. Each worker counts equally."""
    workers = [groups for tally in tallies if (groups := list(tally.groups.values()))]
    groups = [group for worker in workers for group in worker]
    if all(group.log_weight == -math.inf for group in groups):
        return None
    totals = [reduce(Group.pooled_with, worker) for worker in workers]
    divisors = np.repeat([total.particles * len(totals) for total in totals], list(map(len, workers)))
    efforts = np.array([group.particles for group in groups]) / divisors
    logs = np.array([group.log_weight for group in groups]) - np.log(divisors)
    mean_log_z = float(np.logaddexp.reduce(logs))
    shares, each = np.exp(logs - mean_log_z), np.array([group.probabilities for group in groups])
    probabilities = np.clip(shares @ each / shares.sum(), 0, 1)

    low, high = max(tally.low for tally in tallies), min(tally.high for tally in tallies)
    rounding += ROUNDING * max(abs(low), abs(high))
    low, high = low - rounding, high + rounding
    log_z = min(max(mean_log_z, low), high)
    widest, widest_log_z = np.maximum(probabilities, 1 - probabilities), max(high - log_z, log_z - low)
    effective_groups = 1 / float(shares @ shares)
    families = 1 / float(shares**2 @ [group.concentration for group in groups])
    disagreement = max(abs(total.log_weight - math.log(total.particles) - mean_log_z) for total in totals)
    has_enough = len(workers) > 1 and effective_groups >= _LEAST_GROUPS and families >= _LEAST_FAMILIES
    if not has_enough or disagreement > _MOST_DISAGREEMENT:
        return Estimates(probabilities, widest, log_z, widest_log_z, (low, high), False)

    # The jackknife: how far each estimate moves when one group is left out.
    quantile = _MARGIN * _student_quantile(effective_groups - 1)
    errors = quantile * np.sqrt((shares / (1 - shares)) ** 2 @ (each - probabilities) ** 2)
    for total in totals:
        errors = np.maximum(errors, np.abs(total.probabilities - probabilities))
    # Wilson's allowance for a state that no particle happened to take.
    errors += _NORMAL_QUANTILE**2 / (families + _NORMAL_QUANTILE**2)
    spread = quantile * float(np.linalg.norm(np.log1p(-shares) - np.log1p(-efforts)))
    log_z_error = min(max(spread, disagreement) + rounding, widest_log_z)
    return Estimates(probabilities, np.minimum(errors, widest), log_z, log_z_error, (low, high), True)


def _student_quantile(degrees: float) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion, which is within 1% from 4 degrees of freedom.

    >>> round(_student_quantile(10), 2)
    2.23
    """
    z = _NORMAL_QUANTILE
    return z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
