"""Check the parts of a decision network, and put them in positions."""

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from sepset.decisions.expectations import Term
from sepset.decisions.problem import Problem
from sepset.decisions.relevance import Diagram, Schedule
from sepset.decisions.utility import Utility, placed
from sepset.inference.possible import can_arise
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.variables import Declared, Index, Name, Variables
from sepset.runtime.errors import ModelError, listing


def problem_of(declared: Declared, factors: Any, decisions: Any, utilities: Any, normalize: bool) -> Problem:
    """The arguments of a `DecisionNetwork`, checked in all but the order of the decisions."""
    variables = Variables.declare(declared)
    variables.refuse_real("a decision network")
    if not isinstance(decisions := {} if decisions is None else decisions, Mapping):
        raise ModelError("decisions must be a mapping from each decision to what is observed before it")
    schedule = {
        position: variables.positions(known, f"what is known at {name!r}")
        for position, (name, known) in zip(
            variables.positions(list(decisions), "decisions"), decisions.items(), strict=True
        )
    }
    tables = _listed(factors, Factor, "factors")
    refuse_tables_of(decisions, tables)
    for name in decisions:
        tables.append(Factor([name], np.full(options := len(variables[name]), 1 / options)))
    named = _named(_listed(utilities, Utility, "utilities"), variables)
    scopes = [variables.positions(utility.scope, "a utility") for utility in named]
    terms = [
        Term.of(scope, utility.weight * np.nan_to_num(utility.values))
        for scope, utility in zip(scopes, named, strict=True)
    ]
    model = Model.bayesian(variables, tables, normalize)
    for utility in named:
        _refuse_undefined_in_use(model, utility)
    return Problem(Diagram(model, scopes), schedule, terms, named=named)


def refuse_tables_of(decisions: Mapping[Name, Any], factors: list[Factor]) -> None:
    """Raise `ModelError` if a decision is the child of any of the factors."""
    for factor in factors:
        if factor.scope and factor.scope[-1] in decisions:
            raise ModelError(f"{factor.scope[-1]!r} is a decision, so it takes no table of probabilities")


def _refuse_undefined_in_use(model: Model, utility: Utility) -> None:
    if (is_undefined := np.isnan(utility.values)).any():
        for states in np.argwhere(is_undefined & can_arise(model, utility.scope))[:1]:
            pairs = zip(utility.scope, states, strict=True)
            row = ", ".join(f"{name}={model.variables[name][at]}" for name, at in pairs)
            raise ModelError(f"the table of {utility.name!r} has no numbers for ({row}), which can arise")


def _listed(given: Any, kind: type, role: str) -> list[Any]:
    listed = list(given) if isinstance(given, Iterable) else None
    for wrong in [given] if listed is None else (each for each in listed if not isinstance(each, kind)):
        raise ModelError(
            f"{role} must be a list of sepset.{kind.__name__}, but a {type(wrong).__name__} was given"
        )
    return listed or []


def _named(utilities: list[Utility], variables: Variables) -> tuple[Utility, ...]:
    try:
        taken = Index((*variables, *(each.name for each in utilities if each.name is not None)))
    except TypeError as error:
        raise ModelError(f"the name of a utility must be hashable: {error}") from None
    if repeated := taken.repeated():
        raise ModelError(f"each utility needs a name of its own, and {listing(repeated)} is used twice")
    defaults = chain(["utility"], (f"utility_{number}" for number in count(2)))
    free = (name for name in defaults if taken.find(name) < 0)
    return tuple(
        placed(each, variables, next(free) if each.name is None else each.name) for each in utilities
    )


def check_order(diagram: Diagram, schedule: Schedule) -> None:
    """Refuse a schedule in which a decision knows something that it, or a later one, causes."""
    order, names = list(schedule), diagram.variables.names
    latest = diagram.latest_causes(order)
    for place, (decision, known) in enumerate(schedule.items()):
        for variable in (at for at in known if latest[at] >= place):
            cause = order[latest[variable]]
            reason = "it" if cause == variable else f"it is a consequence of {names[cause]!r}, which"
            raise ModelError(
                f"{names[variable]!r} cannot be known before {names[decision]!r}: {reason} is not yet decided"
            )
