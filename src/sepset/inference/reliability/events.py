"""The top event of a fault tree, and the basic events below it."""

from typing import NamedTuple

import numpy as np

from sepset.inference.conditioned import Conditioned
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.cells import reader_of
from sepset.model.model import scopes_of
from sepset.model.variables import Label, Variables, state_of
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
        raise ModelError(f"a basic event must have two labels, unlike {listing(variables.named(wrong))}")
    if hasattr(on, "keys"):
        variables.positions(on.keys(), "on=")
    top_failed, *failed = (_failed_state(variables, at, on) for at in [top, *basic.tolist()])
    return Events(top, top_failed, basic, np.array(failed, np.int64))


def _failed_state(variables: Variables, variable: int, on: Label) -> int:
    name, labels = variables.names[variable], variables.labels[variables.discrete(variable)]
    if (label := on.get(name) if hasattr(on, "keys") else on) is not None:
        return state_of(name, labels, label)
    reader = reader_of(variables, variable)  # It knows False and True as numbers and as text.
    if len(labels.values) != 2 or not (reader.fits(False) and (fits := reader.fits(True))):
        raise ModelError(f"say with on= which label of {name!r} means failed: {listing(labels.values)}")
    return fits[0]
