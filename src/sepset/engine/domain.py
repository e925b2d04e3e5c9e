"""Find the states that evidence, and the zeros in the tables, leave possible."""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.offsets import Domain, list_live_entries, stride_factor
from sepset.engine.weights import Weights
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Ints
from sepset.runtime.kernels import helper, inlined, kernel, kernel_with
from sepset.runtime.machine import unsigned

# Dropping states only saves time, so it stops after this many scans of the tables.
_MOST_SCANS = 6
_NO_EXTENTS = np.empty(0, np.int64)


def empty_domain(cardinalities: Ints, state_starts: Ints) -> Domain:
    """An uninitialised domain, for `restrict` to fill."""
    return Domain(
        cardinalities, state_starts, np.empty_like(cardinalities), np.empty(state_starts[-1], np.int64)
    )


def slice_of(whole: Domain, variables: tuple[int, ...], number: int) -> Domain:
    """A copy with some variables fixed. Their joint states are numbered with the last variable fastest."""
    part = whole._replace(extents=whole.extents.copy(), states=whole.states.copy())
    for variable in reversed(variables):
        number, state = divmod(number, int(whole.extents[variable]))
        start = whole.state_starts[variable]
        part.extents[variable], part.states[start] = 0, whole.states[start + state]
    return part


class Scan(NamedTuple):
    """What `scan_for_zeros` reads, and its scratch arrays."""

    tables: Tables
    has_zeros: Flags
    # The extents of an enclosing domain that is already fully pruned, or an empty array.
    settled: Ints
    # The most entries to look at.
    patience: int
    # When each factor was last scanned, and when each variable last lost a state.
    scanned_at: Ints
    changed_at: Ints
    strides: Ints
    supported: Ints
    offsets: Ints
    seen: Ints


def scan_of(domain: Domain, weights: Weights, settled: Ints = _NO_EXTENTS) -> Scan:
    """Allocate the scratch arrays for `scan_for_zeros`."""
    variables, largest = len(domain.extents), 2 + weights.largest_near_zeros
    return Scan(
        weights.tables,
        weights.has_zeros,
        settled,
        _MOST_SCANS * weights.entries_near_zeros,
        np.empty(len(weights.has_zeros), np.int64),
        np.empty(variables, np.int64),
        np.empty(variables, np.int64),
        np.empty(len(domain.states), np.int64),
        np.empty(largest, np.int64),
        np.empty(largest, np.int64),
    )


def drop_unsupported(domain: Domain, weights: Weights, settled: Ints = _NO_EXTENTS) -> bool:
    """Drop each state at which some factor is all zeros. Returns False if a variable is left with none."""
    return weights.entries_near_zeros == 0 or scan_for_zeros(domain, scan_of(domain, weights, settled))


@kernel
def allowed_states(domain: Domain) -> Flags:
    """A flag for each state of each variable."""
    allowed = np.empty(len(domain.states), np.bool_)
    for variable in range(len(domain.extents)):
        start = domain.state_starts[variable]
        for state in range(domain.cardinalities[variable]):
            allowed[start + state] = False
        for live in range(max(1, domain.extents[variable])):
            allowed[start + domain.states[start + live]] = True
    return allowed


@kernel_with(steady=True)
def restrict(domain: Domain, allowed: Flags, findings: Ints) -> bool:
    """List the allowed states that agree with pairs of a variable and its state, which is -1 if unobserved.

    Returns False if that leaves a variable none.
    """
    for variable in range(len(domain.extents)):
        start, count = domain.state_starts[variable], 0
        for state in range(domain.cardinalities[variable]):
            domain.states[start + count] = state
            count += allowed[start + state]
        if count == 0:
            return False
        domain.extents[variable] = count if count > 1 else 0
    for at in range(0, len(findings), 2):
        variable, state = findings[at], findings[at + 1]
        if state < 0:
            continue
        if not allowed[domain.state_starts[variable] + state]:
            return False
        domain.extents[variable], domain.states[domain.state_starts[variable]] = 0, state
    return True


@kernel_with(lambda domain, scan: 0.2e-6 * scan.patience, steady=True)
def scan_for_zeros(domain: Domain, scan: Scan) -> bool:
    """Drop unsupported states by arc consistency. False if a factor has only zeros left."""
    tables, has_zeros, settled, patience, scanned_at, changed_at, strides, supported, offsets, seen = scan
    factors = len(tables.sizes)
    for factor in range(factors if patience else 0):
        scanned_at[factor] = 0 if len(settled) else -1
    for variable in range(len(changed_at) if patience else 0):
        changed_at[variable] = variable < len(settled) and domain.extents[variable] != settled[variable]

    clock, sweep, is_done = 1, 0, False
    while not is_done and patience > 0:
        is_done, sweep = True, sweep + 1
        patience -= factors
        for turn in range(factors):
            factor = turn if sweep % 2 else factors - 1 - turn
            if not has_zeros[factor]:
                continue
            first, last = tables.scope_starts[factor], tables.scope_starts[factor + 1]
            latest = 0
            for at in range(first, last):
                latest = max(latest, changed_at[tables.scopes[at]])
            if latest <= scanned_at[factor]:
                continue
            clock += 1
            scanned_at[factor] = clock
            start = tables.value_starts[factor] + stride_factor(domain, tables.scopes, first, last, strides)
            inner, outer, split = list_live_entries(domain, tables.scopes, first, last, strides, offsets)
            patience -= inner * outer
            if not _mark_nonzero(tables, factor, start, offsets, inner, outer, seen):
                return False
            # Each axis is cut down in turn, from the fastest, while its list is still as it was scanned.
            begin, count = 0, inner
            for at in range(last - 1, first - 1, -1):
                if at == split - 1:
                    begin, count = inner, outer
                variable = tables.scopes[at]
                if domain.extents[variable] > 0:
                    count //= domain.extents[variable]
                    if _keep_seen_states(domain, variable, seen, begin, count, supported):
                        changed_at[variable], is_done = clock, False
    return True


@helper
def _mark_nonzero(
    tables: Tables, factor: int, start: int, offsets: Ints, inner: int, outer: int, seen: Ints
) -> bool:
    """Flag the inner and the outer offsets that lead to an entry other than zero."""
    zero = -math.inf if tables.is_log[factor] else 0.0
    for at in range(inner):
        seen[at] = 0
    any_at_all = 0
    for row in range(inner, inner + outer):
        base, any_in_row = start + offsets[row], 0
        for at in range(inner):
            nonzero = tables.values[unsigned(base + offsets[at])] != zero
            seen[at] |= nonzero
            any_in_row |= nonzero
        seen[row] = any_in_row
        any_at_all |= any_in_row
    return any_at_all != 0


@inlined
def _keep_seen_states(
    domain: Domain, variable: int, seen: Ints, begin: int, rows: int, supported: Ints
) -> bool:
    """Fold a variable's axis, the fastest, out of `seen`. Returns whether the variable lost a state."""
    extent, start = domain.extents[variable], domain.state_starts[variable]
    for live in range(extent):
        supported[live] = 0
    for row in range(rows):
        any_in_row = 0
        for live in range(extent):
            supported[live] |= seen[unsigned(begin + row * extent + live)]
            any_in_row |= seen[unsigned(begin + row * extent + live)]
        seen[begin + row] = any_in_row
    count = 0
    for live in range(extent):
        domain.states[start + count] = domain.states[start + live]
        count += supported[live]
    domain.extents[variable] = count if count > 1 else 0
    return bool(count < extent)
