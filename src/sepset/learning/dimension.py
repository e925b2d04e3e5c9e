"""The number of free parameters in a fitted model."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from sepset.learning.parameters import Constraints
from sepset.model.bayesian import row_lengths
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Ints, starts_of


def count_parameters(
    variables: Variables, given: Tables, is_free: Flags, constraints: Constraints, is_bayesian: bool
) -> int:
    """Tied factors count once. Fixed factors, and entries that were `given` as zero, do not count."""
    owners = np.flatnonzero(is_free & constraints.is_owner)
    if not len(owners):
        return 0
    tables = given.take(owners).end_to_end()
    is_live = tables.values > np.repeat(np.where(tables.is_log, -np.inf, 0), tables.sizes)
    lengths = row_lengths(variables, tables) if is_bayesian else tables.sizes
    entries = int(np.maximum(np.add.reduceat(is_live, starts_of(lengths)[:-1], dtype=np.int64) - 1, 0).sum())
    if is_bayesian:
        return entries
    return min(entries, _count_interactions(variables, given, is_free, constraints.tied_to))


def _count_interactions(variables: Variables, tables: Tables, is_free: Flags, tied_to: Ints) -> int:
    """Factors that share variables overlap, so each interaction among some variables counts just once.

    A group of tied factors changes several interactions as one.
    """
    groups: defaultdict[tuple[int, ...], list[tuple[int, ...]]] = defaultdict(list)
    for number in np.flatnonzero(is_free).tolist():
        scope = tables.scope(number)
        axes = [axis for axis, at in enumerate(scope) if variables.cardinalities[at] > 1]
        for part in (part for size in range(len(axes)) for part in combinations(axes, size + 1)):
            groups[tied_to.item(number), *part].append(tuple(sorted(scope[axis] for axis in part)))
    untied = {group[0] for group in groups.values() if len(group) == 1}
    tied = {tuple(sorted(each for each in group if each not in untied)) for group in groups.values()}
    interactions = [*untied, *(group[0] for group in tied if group)]
    return sum(math.prod(variables.cardinalities.item(at) - 1 for at in each) for each in interactions)
