"""Of the many tables that give a Markov network one distribution, find those with the least squared logs.

A function of the variables that two factors share can be added to one's logs and taken from the other's.
Only the penalty feels such a shift, and so faintly that L-BFGS would take thousands of steps to settle it.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from sepset.learning.parameters import Parameters
from sepset.model.tables import Tables, table_shape
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints

# A ridge term, which keeps the normal equations solvable when shifts are linearly dependent.
_RIDGE = 1e-9


def balancer(variables: Variables, parameters: Parameters) -> Callable[[Floats], Floats]:
    """A projection of the parameters, by sparse least squares over the shifts."""
    from scipy.sparse import coo_array, identity
    from scipy.sparse.linalg import splu

    tables = parameters.tables
    factors = np.searchsorted(tables.value_starts, parameters.entries, "right") - 1
    # The first shifts add a constant to one table.
    entries, shifts, signs, count = [parameters.entries], [factors], [1.0], len(tables.sizes)
    for pair in _neighbours(tables, np.unique(factors[parameters.shares == 1]).tolist()):
        shared = sorted(set(tables.scope(pair[0])) & set(tables.scope(pair[1])))
        for factor, sign in zip(pair, (1.0, -1.0), strict=True):
            entries.append(tables.value_starts[factor] + np.arange(tables.sizes[factor]))
            shifts.append(count + _joint_states(variables, tables.scope(factor), shared))
            signs.append(sign)
        count += math.prod(table_shape(variables, shared))
    cells = np.repeat(signs, [*map(len, entries)]), (np.concatenate(entries), np.concatenate(shifts))
    matrix = coo_array(cells, shape=(len(tables.values), count)).tocsr()[parameters.entries]
    transposed = matrix.T.tocsr()
    normal = (transposed @ matrix + _RIDGE * identity(count)).tocsc()
    solve = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
    return lambda logs: np.asarray(logs - matrix @ solve(transposed @ logs))


def _neighbours(tables: Tables, factors: list[int]) -> Iterator[tuple[int, int]]:
    """Pair each factor with the latest earlier factor that has each of its variables, or pairs of them."""
    latest: dict[tuple[int, ...], int] = {}
    for factor in factors:
        scope = sorted(tables.scope(factor))
        keys = [*combinations(scope, 1), *combinations(scope, 2)]
        yield from ((earlier, factor) for earlier in sorted({latest[key] for key in keys if key in latest}))
        latest.update(dict.fromkeys(keys, factor))


def _joint_states(variables: Variables, scope: list[int], shared: list[int]) -> Ints:
    """For each entry of a table over `scope`, the index of its joint state of the `shared` variables."""
    shape = table_shape(variables, scope)
    states = np.unravel_index(np.arange(math.prod(shape)), shape)
    chosen = [states[scope.index(variable)] for variable in shared]
    return np.asarray(np.ravel_multi_index(chosen, table_shape(variables, shared)))
