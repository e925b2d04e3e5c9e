"""What makes a set of factors a Bayesian network: one table for each child, no cycle, rows that sum to 1."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from sepset.model.array_checks import CHILD_LAST, is_child_first
from sepset.model.rounding import misses_one
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Ints, starts_of
from sepset.runtime.errors import ModelError


class FamilyError(ModelError):
    """A fault in the conditional table of one variable. `child` is that variable's position, or -1."""

    def __init__(self, message: str, child: int = -1) -> None:
        super().__init__(message)
        self.child = child


def children_of(tables: Tables) -> Ints:
    """The last variable of each scope."""
    return tables.scopes[tables.scope_starts[1:] - 1]


def row_lengths(variables: Variables, tables: Tables) -> Ints:
    """The length of each row of each conditional table, in order."""
    lengths = variables.cardinalities[children_of(tables)]
    return np.repeat(lengths, tables.sizes // lengths)


def is_random(tables: Tables) -> Flags:
    """For each conditional table, whether any of its entries is neither 0 nor 1."""
    logs = tables.end_to_end().log_values()
    return np.asarray(np.logical_or.reduceat(np.isfinite(logs) & (logs != 0), starts_of(tables.sizes)[:-1]))


def conditional_tables(variables: Variables, tables: Tables, normalize: bool) -> Tables:
    """Check tables that lie end to end as a Bayesian network, and divide each row by its sum."""
    if (empty := np.flatnonzero(np.diff(tables.scope_starts) == 0)).size:
        raise ModelError(f"factor {empty[0]} has an empty scope, so it has no child")
    children = children_of(tables)
    counts = np.bincount(children, minlength=len(variables))
    if (wrong := np.flatnonzero(counts != 1)).size:
        child = int(wrong[0])
        raise FamilyError(
            f"{variables.names[child]!r} is the child (the last variable) of {counts[child]} tables; "
            "a Bayesian network has exactly one for each variable",
            child,
        )
    _refuse_cycles(variables, tables)
    return _divide_rows(variables, tables, children, normalize)


def topological_order(tables: Tables) -> list[int]:
    """The variables, each after its parents."""
    scopes = map(tables.scope, range(len(tables.sizes)))
    return list(TopologicalSorter({scope[-1]: scope[:-1] for scope in scopes}).static_order())


def _refuse_cycles(variables: Variables, tables: Tables) -> None:
    if np.array_equal(np.maximum.reduceat(tables.scopes, tables.scope_starts[:-1]), children_of(tables)):
        return  # Each child is declared after its parents, as is usual.
    try:
        topological_order(tables)
    except CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(map(repr, variables.named(cycle[:20]))) + " -> ..." * (len(cycle) > 20)
        raise FamilyError(f"the network has a cycle: {path}", cycle[0]) from None


def _divide_rows(variables: Variables, tables: Tables, children: Ints, normalize: bool) -> Tables:
    lengths = row_lengths(variables, tables)
    is_log = np.repeat(tables.is_log, tables.sizes)
    weights = tables.plain_values()
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(weights, starts_of(lengths)[:-1])
    is_divisible = (sums > 0) & (sums < np.inf)
    if (wrong := np.flatnonzero(~is_divisible if normalize else misses_one(weights, lengths))).size:
        first_rows = starts_of(tables.sizes // variables.cardinalities[children])
        factor = int(np.searchsorted(first_rows, wrong[0], side="right")) - 1
        *parents, child = tables.scope(factor)
        row = describe_row(variables, parents, int(wrong[0] - first_rows[factor]))
        cause = f"the probabilities of {variables.names[child]!r}{row} sum to {sums[wrong[0]]:.6g}, not 1"
        table = weights[tables.value_starts[factor] :][: tables.sizes[factor]]
        if parents and is_child_first(table.reshape(variables.cardinalities[child], -1)):
            cause += f"; {CHILD_LAST}"
        elif is_divisible[wrong[0]]:
            cause += "; if they are counts, use normalize=True"
        raise FamilyError(cause, child)
    # A row that is off by rounding alone is left, so that saving and loading changes no digit.
    values = np.repeat(np.where(abs(sums - 1) < 1e-14, 1.0, sums), lengths)
    logs = tables.values[is_log] - np.log(values[is_log])
    np.divide(tables.values, values, out=values)
    values[is_log] = logs
    return tables._replace(values=values)


def describe_row(variables: Variables, parents: list[int], row: int) -> str:
    """The parents' states in a row, as words to follow the child's name."""
    states = np.unravel_index(row, variables.cardinalities[parents]) if parents else ()
    given = ", ".join(
        f"{variables.names[parent]}={variables.labels[parent].values[int(state)]}"
        for parent, state in zip(parents, states, strict=True)
    )
    return f" given {given}" if given else ""
