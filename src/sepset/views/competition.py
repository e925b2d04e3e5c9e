"""Answers as the UAI competitions print them. Variables and states go by their positions."""

import math
from collections.abc import Mapping

from sepset.inference.decoding.assignments import Decoding
from sepset.model.factor import Factor
from sepset.model.model import Model, scopes_of
from sepset.model.variables import Name


def pr(log_z: float) -> str:
    """Log Z to base 10."""
    return f"PR\n{log_z / math.log(10)!r}"


def mar(marginals: Mapping[Name, Factor]) -> str:
    """A count, and then each variable's number of states and their probabilities."""
    parts = (
        f"{table.values.size} {' '.join(map(repr, table.values.tolist()))}" for table in marginals.values()
    )
    return f"MAR\n{' '.join([str(len(marginals)), *parts])}"


def map_(decoding: Decoding, model: Model) -> str:
    """A count, and then each variable's state."""
    scopes_of(model).variables.refuse_real("a UAI result")
    return f"MAP\n{' '.join(map(str, [len(decoding.states), *decoding.states.tolist()]))}"


def mmap(decoding: Decoding, model: Model) -> str:
    """A count, and then pairs of a variable and its state."""
    positions = map(scopes_of(model).variables.position, decoding.assignment)
    pairs = (
        f"{variable} {state}" for variable, state in zip(positions, decoding.states.tolist(), strict=True)
    )
    return f"MMAP\n{' '.join([str(len(decoding.states)), *pairs])}"
