"""The number of free parameters in a fitted model."""

import math
from itertools import combinations

import numpy as np

from sepset.model.bayesian import row_lengths
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Ints, starts_of


def count_parameters(
    variables: Variables, given: Tables, is_free: Flags, tied_to: Ints, is_bayesian: bool
) -> int:
    """Tied factors count once. Fixed factors, and entries that were `given` as zero, do not count."""
    owners = np.flatnonzero(is_free & (tied_to == np.arange(len(tied_to))))
    if not len(owners):
        return 0
    tables = given.take(owners).end_to_end()
    is_live = tables.values > np.repeat(np.where(tables.is_log, -np.inf, 0), tables.sizes)
    lengths = row_lengths(variables, tables) if is_bayesian else tables.sizes
    entries = int(np.maximum(np.add.reduceat(is_live, starts_of(lengths)[:-1], dtype=np.int64) - 1, 0).sum())
    if is_bayesian or len(owners) < is_free.sum():
        return entries
    # Factors that share variables overlap, so each interaction among some variables counts just once.
    scopes = [
        sorted(at for at in tables.scope(number) if variables.cardinalities[at] > 1)
        for number in range(len(owners))
    ]
    interactions = {
        part for scope in scopes for size in range(len(scope)) for part in combinations(scope, size + 1)
    }
    return min(
        entries, sum(math.prod(variables.cardinalities.item(at) - 1 for at in part) for part in interactions)
    )
