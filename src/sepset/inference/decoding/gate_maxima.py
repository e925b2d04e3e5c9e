"""Best assignments in a model with gates, whose helper variables must be summed and never shown."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sepset.engine.domain import allowed_states
from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding import gate_bounds, methods
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.planner import Planner
from sepset.inference.simplify import ancestors, apply_evidence, childless_gates
from sepset.model.bayesian import children_of
from sepset.model.gates import MOST_WRITTEN_OUT, Gate
from sepset.model.model import Model, gates_of, scopes_of, substituted
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.planning.cost import PER_WRITTEN_ENTRY
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import TooWideError
from sepset.runtime.kernels import clock
from sepset.runtime.memory import require_for_answer
from sepset.search.costs import costs_of
from sepset.search.gate_moves import improving

# Beside a gate that must be bounded, those of up to this many entries are still written out.
_SMALL = 256
# An entry that is written out is held this many times.
_COPIES = 5
# However little time is given, so many seconds may go to setting a search up, and to the incumbent.
_LEAST_SET_UP, _LEAST_CLIMB = 0.05, 0.05
# Marginal MAP by elimination is quick for targets that have up to this log2 of joint states.
_FEW_BITS = 16


def best(given: Conditioned, method: str | None, seconds: float | None) -> Decoding:
    """A best assignment of a model that may have gates."""
    methods.check_method(method, seconds)
    if seconds and _sizes(given):
        return _in_time(given, method, seconds)
    return _best(given, method, seconds)


def _best(given: Conditioned, method: str | None, seconds: float | None) -> Decoding:
    started, sizes = clock(), _sizes(given)
    if method not in (None, "search", "junction-tree") or _can_write_out(given, sizes, seconds):
        return _assignments(given, lambda plain: [methods.best(plain, method, seconds, started)])[0]
    found = [] if method == "junction-tree" else _searched(given, sizes, 1, seconds)
    if found and (found[0].exact or seconds is not None):
        return found[0]
    if method != "search" and seconds is None:
        with suppress(TooWideError):  # Elimination needs no table, and can go a slice at a time.
            return methods.marginal_map(given, list(range(len(given.planner.model.variables))))
    raise _refusal(given, found)


def top(given: Conditioned, count: int) -> list[Decoding]:
    """The best assignments in order, of a model that may have gates."""
    if _can_write_out(given, sizes := _sizes(given)):
        return _assignments(given, lambda plain: methods.top(plain, count))
    found = _searched(given, sizes, max(1, count), None)
    if not (found and found[0].exact):
        raise _refusal(given, [])
    return [replace(each, _probability=given.probability_of(each.log_score)) for each in found[:count]]


def marginal_map(given: Conditioned, targets: list[int]) -> Decoding:
    """The targets' best states, with the others summed out. Any way of decoding serves if none is left."""
    variables = scopes_of(given.planner.model).variables
    is_all = len({*targets, *given.evidence.observed}) == len(variables)
    if (part := given if is_all else part_to_decode(given, targets)) is None:
        return methods.marginal_map(given, targets)
    found = _trimmed(lambda: [best(part, None, None)], variables.select(targets), targets)
    return methods.with_probabilities(given, found)[0]


def part_to_decode(given: Conditioned, targets: list[int]) -> Conditioned | None:
    """A model whose best assignment has the marginal MAP of some targets, if only helpers need summing.

    Elimination sums a gate's helpers first, which ties its inputs together, so it suits only a few targets.
    """
    model, evidence = given.planner.model, given.evidence
    (variables, tables), free = scopes_of(model), list({*targets} - evidence.observed.keys())
    if not given.planner.gates or np.log2(variables.cardinalities[free]).sum() <= _FEW_BITS:
        return None
    is_needed = np.ones(len(variables), np.bool_)
    if model.is_bayesian:
        is_needed = ancestors(tables, [*targets, *evidence.variables()])
    if is_needed.sum() > len(free) + len(evidence.observed):
        return None
    if is_needed.all():
        return given
    barren = np.flatnonzero(~is_needed[children_of(tables)]).tolist()
    return _without(given, barren)


def _without(given: Conditioned, factors: Collection[int]) -> Conditioned:
    model = given.planner.model
    rest = substituted(model, factors, scopes_of(model).variables, Tables.pack([], [], []))
    return Conditioned(Planner(rest, given.planner.settings), given.evidence)


def for_maxima(given: Conditioned) -> Conditioned:
    """The same weights under the evidence, in a model whose helper variables follow from its own."""
    if not any(gate.is_noisy for gate in gates_of(given.planner.model).values()):
        return given
    if not _can_write_out(given, _sizes(given)):
        raise _refusal(given, [])
    return Conditioned(Planner(_written_out(given), given.planner.settings), given.evidence)


def _written_out(given: Conditioned, left_out: Collection[int] = ()) -> Model:
    """The model with each noisy gate as a table over what is not observed, or else `left_out`.

    One whose child is at its lowest level is just a product of one factor for each input.
    """
    model, observed = given.planner.model, given.evidence.observed
    variables, tables = scopes_of(model)
    noisy = {number: gate for number, gate in gates_of(model).items() if gate.is_noisy}
    scopes, entries, is_log = list[list[int]](), list[Floats](), list[bool]()
    inputs, chances = list[int](), [np.empty(0)]
    for number, gate in noisy.items():
        if number in left_out:
            continue
        scope = tables.scope(number)
        if is_absent := observed.get(scope[-1]) == gate.outputs.item(0):
            inputs += scope[:-1]
            chances.append(gate.effects[:, 0])
        fixed = {place: observed[at] for place, at in enumerate(scope) if at in observed}
        scopes.append([] if is_absent else [at for at in scope if at not in observed])
        entries.append(gate.leak[:1] if is_absent else gate.log_table(fixed))
        is_log.append(not is_absent)
    unary = Tables.unary(np.array(inputs, np.int64), variables.cardinalities[inputs], np.concatenate(chances))
    added = Tables.pack(scopes, entries, is_log)
    del entries  # They may be most of the memory.
    return substituted(model, noisy, variables, added.extend(unary))


def _sizes(given: Conditioned) -> dict[int, int]:
    """The entries of each gate that `_written_out` makes a table of."""
    if not given.planner.gates:
        return {}
    (variables, tables), observed = scopes_of(given.planner.model), given.evidence.observed
    extents = variables.cardinalities.copy()
    extents[list(observed)] = 1
    return {
        number: math.prod(extents[scope].tolist())
        for number, gate in gates_of(given.planner.model).items()
        if gate.is_noisy and observed.get((scope := tables.scope(number))[-1]) != gate.outputs.item(0)
    }


def _has_time(to_set_up: float, seconds: float) -> bool:
    return to_set_up <= max(seconds / 2, _LEAST_SET_UP)


def _can_write_out(given: Conditioned, sizes: dict[int, int], seconds: float | None = None) -> bool:
    if (largest := max(sizes.values(), default=0)) <= _SMALL or largest > MOST_WRITTEN_OUT:
        return largest <= _SMALL
    entries = sum(sizes.values())
    if seconds and not _has_time(PER_WRITTEN_ENTRY * entries, seconds):
        return False
    try:
        require_for_answer(_COPIES * 8 * entries, given.planner.settings.memory, "The gates", "")
    except TooWideError:
        return False
    return True


def _searched(given: Conditioned, sizes: dict[int, int], count: int, seconds: float | None) -> list[Decoding]:
    gates = gates_of(given.planner.model)
    large = {number: gates[number] for number, size in sizes.items() if size > _SMALL}
    return gate_bounds.search(given, _written_out(given, large), large, count, seconds)


def _can_set_up(given: Conditioned, seconds: float) -> bool:
    sizes, gates = _sizes(given), gates_of(given.planner.model)
    to_relax = gate_bounds.seconds_to_relax({at: gates[at] for at in sizes if sizes[at] > _SMALL})
    return _has_time(to_relax, seconds) or _can_write_out(given, sizes, seconds)


def _in_time(given: Conditioned, method: str | None, seconds: float) -> Decoding:
    """An incumbent first, and then each search that there is time to set up, which can only add to it."""
    deadline, leaves, settings = (
        clock() + seconds,
        childless_gates(given.planner.model, given.evidence),
        given.planner.settings,
    )
    quiet, found = Conditioned(given.planner.under(settings._replace(progress=None)), given.evidence), None
    try:
        with suppress(TooWideError):
            found = _incumbent(quiet, leaves, seconds)
            # No assignment scores more than the best without the unobserved findings.
            if found and leaves and _can_set_up(loose := _without(quiet, leaves), seconds / 4):
                bound = _best(loose, method, seconds / 4).upper_bound
                found = replace(found, _upper_bound=min(found.upper_bound, bound))
    except KeyboardInterrupt:  # An inner search's best is scored in another model.
        raise (SearchInterrupt(found) if found else KeyboardInterrupt()) from None
    left = max(seconds / 4, deadline - clock())
    if found is None:
        return _best(given, method, left)
    try:
        with suppress(TooWideError):
            if _can_set_up(given, left):
                return gate_bounds.better_of(found, _best(given, method, left))
    except KeyboardInterrupt as interrupt:
        raise SearchInterrupt(gate_bounds.better_of(found, getattr(interrupt, "best", found))) from None
    if settings.progress:
        settings.progress(1.0)
    return found


def _incumbent(given: Conditioned, leaves: dict[int, Gate], seconds: float) -> Decoding | None:
    """The best assignment without the noisy gates, which gives a bound, after moves that count them.

    None if its weight is zero.
    """
    model, evidence, started = given.planner.model, given.evidence, clock()
    (variables, tables), gates = scopes_of(model), {at: gates_of(model)[at] for at in _sizes(given)}
    planner = Planner(_written_out(given, gates), given.planner.settings)
    loose = methods.best(Conditioned(planner, evidence), None, seconds / 4)
    rest = planner.tables.extend(evidence.likelihood_tables())
    domain = apply_evidence(planner.variables, evidence)
    assert domain is not None  # The evidence allows `loose`.
    costs = costs_of(rest, domain.cardinalities, allowed_states(domain), math.inf)
    scopes, states = tables.take(np.array([*gates])), np.array(loose.states)
    is_leaf = np.isin(np.arange(len(states)), [tables.scope(number)[-1] for number in leaves])
    deadline = max(started + seconds / 2, clock() + _LEAST_CLIMB)
    for improved in improving(costs, scopes, [*gates.values()], is_leaf, states):
        states = improved
        if clock() > deadline:
            break
    log_score = rest.log_score(domain.cardinalities, states)
    for number, gate in gates.items():
        *inputs, child = tables.scope(number)
        logs = gate.log_row(states[inputs])
        states[child] = logs.argmax() if is_leaf[child] else states[child]
        log_score += logs.item(states[child])
    found = Decoding(variables, states[: len(variables)], log_score, "search", False, None, loose.upper_bound)
    return found if log_score > -math.inf else None


def _refusal(given: Conditioned, found: list[Decoding]) -> TooWideError:
    (variables, tables), sizes = scopes_of(given.planner.model), _sizes(given)
    number = max(sizes, key=sizes.__getitem__)
    *inputs, child = tables.scope(number)
    error = TooWideError(
        f"The {gates_of(given.planner.model)[number].kind} gate of {variables.names[child]!r} ties "
        f"{len({*inputs} - given.evidence.observed.keys()):,} unobserved inputs together, which is too many "
        "to maximise over here. You can observe more variables"
        + ("; raise memory=" if sizes[number] <= MOST_WRITTEN_OUT else "")
        + ("; take the best found in some time with seconds=" if found else "")
        + "; ask marginal_map for a few of them."
    )
    error.best = found[0] if found else None
    return error


def _assignments(given: Conditioned, ask: Callable[[Conditioned], list[Decoding]]) -> list[Decoding]:
    """What a question finds, or has found when it stops, over the model's own variables alone."""
    if not given.planner.gates:
        return ask(given)
    variables = scopes_of(given.planner.model).variables
    return _trimmed(lambda: ask(for_maxima(given)), variables, range(len(variables)))


def _trimmed(ask: Callable[[], list[Decoding]], variables: Variables, kept: Sequence[int]) -> list[Decoding]:
    def trimmed(found: Decoding) -> Decoding:
        return replace(found, _variables=variables, _states=found.states[list(kept)])

    try:
        return list(map(trimmed, ask()))
    except (TooWideError, SearchInterrupt) as error:
        if isinstance(unproven := getattr(error, "best", None), Decoding):
            error.best = trimmed(unproven)
        raise
