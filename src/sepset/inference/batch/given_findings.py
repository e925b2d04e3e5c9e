"""The evidence that a caller gives for a batch, as columns of states."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.inference.batch.given_logs import member_name
from sepset.model.cells import UNOBSERVED
from sepset.model.evidence import Evidence, Findings, resolve
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, SmallInts
from sepset.runtime.errors import EvidenceError

BatchFindings: TypeAlias = Findings | Sequence["BatchFindings"] | None

_ONE_OR_EACH = "give one mapping for all the members, or a list with a mapping for each"


class Columns(NamedTuple):
    """The findings of a batch of some `shape` on some `variables`, as `Batch` takes them."""

    shape: tuple[int, ...]
    variables: range
    states: SmallInts
    subsets: Flags


def findings_given(variables: Variables, evidence: BatchFindings, shape: tuple[int, ...]) -> Columns:
    """The evidence for a batch of some shape, which is widened if the evidence has more members."""
    if evidence is None:
        return Columns(shape, range(0), np.empty((0, math.prod(shape)), np.int32), np.empty(0, np.bool_))
    if _is_list(evidence):
        findings, own_shape = _flattened(evidence)
        resolved = [
            _resolved(variables, each, member_name(at, own_shape)) for at, each in enumerate(findings)
        ]
    else:
        _refuse_columns(evidence, shape)
        resolved, own_shape = [resolve(variables, evidence)], ()  # type: ignore[arg-type]
    try:
        shape = np.broadcast_shapes(shape, own_shape)
    except ValueError:
        raise EvidenceError(
            f"the batch has shape {shape} and its evidence has shape {own_shape}; {_ONE_OR_EACH}"
        ) from None
    # Every variable is a column, so that batches with findings on other variables can share a runner.
    columns, subsets = range(len(variables) if any(own.variables() for own in resolved) else 0), list[bool]()
    states = np.full((len(columns), len(resolved)), UNOBSERVED, np.int32)
    for member, own in enumerate(resolved):
        states[list(own.observed), member] = list(own.observed.values())
        for variable, allowed in own.one_of.items():
            states[variable, member] = -2 - len(subsets)
            subsets += [state in allowed for state in range(variables.cardinalities[variable])]
    if len(resolved) != math.prod(shape):
        states = states[:, np.broadcast_to(np.arange(len(resolved)).reshape(own_shape), shape).ravel()]
    return Columns(shape, columns, states, np.array(subsets, np.bool_))


def _resolved(variables: Variables, findings: Any, member: str) -> Evidence:
    if findings is not None and not hasattr(findings, "items"):
        raise EvidenceError(
            f"the evidence of {member} is of type {type(findings).__name__}, "
            f"and not a mapping from names to labels; {_ONE_OR_EACH}"
        )
    try:
        return resolve(variables, findings)
    except EvidenceError as error:
        raise EvidenceError(f"in {member}, {error}") from None


def _refuse_columns(findings: Any, shape: tuple[int, ...]) -> None:
    """A list means any one of its labels, but one as long as the batch may be one for each member."""
    for name, labels in findings.items() if hasattr(findings, "items") else ():
        if (
            len(labels) > 1 and len(labels) in shape
            if isinstance(labels, list)
            else getattr(labels, "ndim", 0)
        ):
            advice = f"{_ONE_OR_EACH}. For one of some labels, give a set"
            raise EvidenceError(f"the evidence on {name!r} may be a column of labels; {advice}")


def _is_list(evidence: Any) -> bool:
    return isinstance(evidence, list | tuple) or (isinstance(evidence, np.ndarray) and evidence.ndim > 0)


def _flattened(evidence: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The items of nested lists, and their shape. NumPy would also unpack any mapping that is not a dict."""
    items, shape = list(evidence), [len(evidence)]
    while any(map(_is_list, items)):
        if not all(map(_is_list, items)) or len(set(map(len, items))) > 1:
            raise EvidenceError(f"the nested lists of evidence are not rectangular; {_ONE_OR_EACH}")
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return items, tuple(shape)
