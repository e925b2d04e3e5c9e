"""The top event of a fault tree, and the basic events below it."""

from typing import NamedTuple

import numpy as np

from sepset.inference.conditioned import Conditioned
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.gate_arguments import present_states
from sepset.model.model import scopes_of
from sepset.model.variables import Label
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import ModelError, listing


class Events(NamedTuple):
    """A `top` event and the unobserved roots below it, with the state in which each has failed."""

    top: int
    top_failed: int
    basic: Ints
    failed: Ints


def events_of(given: Conditioned, top: int, others: list[int], on: Label) -> Events:
    """The basic events are those below the top or below any of the `others`."""
    if not given.planner.model.is_bayesian:
        raise ModelError("a fault tree must be a Bayesian network, and this is a Markov network")
    variables, tables = scopes_of(given.planner.model)
    is_basic = np.zeros(len(variables), np.bool_)
    is_basic[children_of(tables)[np.diff(tables.scope_starts) == 1]] = True
    is_basic[list(given.evidence.observed)] = False
    basic = np.flatnonzero(is_basic & ancestors(tables, [top, *others]))
    if wrong := basic[variables.cardinalities[basic] != 2].tolist():
        raise ModelError(f"a basic event needs two labels, and {listing(variables.named(wrong))} has not")
    scope = [top, *basic.tolist()]
    names = variables.named(scope)
    on = {name: on.get(name) for name in names} if hasattr(on, "get") else on
    top_failed, *failed = present_states(names, [variables.labels[at] for at in scope], on)
    return Events(top, top_failed, basic, np.array(failed, np.int64))
