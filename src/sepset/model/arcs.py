"""A directed graph as a Bayesian network, so that it can be drawn, laid out and annotated like one."""

from collections.abc import Iterable, Sequence

import numpy as np

from sepset.model.model import Model, assemble
from sepset.model.tables import Tables
from sepset.model.variables import Name, Variables


def arcs_only(names: Iterable[Name], parents: Iterable[Sequence[int]]) -> Model:
    """Each node has one state, and the parents at some positions."""
    scopes = [[*own, node] for node, own in enumerate(parents)]
    tables = Tables.pack(scopes, [np.ones(1)] * len(scopes))
    return assemble(Variables.declare(dict.fromkeys(names, 1)), tables, bayesian=True)
