"""Answers as JSON documents."""

import json
import math
from collections.abc import Mapping

from sepset.inference.answers import Decoding
from sepset.inference.orders import Cost
from sepset.model.factor import Factor
from sepset.model.variables import Name


def marginals_json(marginals: Mapping[Name, Factor], log_z: float) -> str:
    """Names and labels are keys, so they become text."""
    return _dump(log_z=log_z, marginals={name: marginal.to_dict() for name, marginal in marginals.items()})


def z_json(log_z: float) -> str:
    """JSON has no -inf, so the logs of zero are null."""
    if log_z == -math.inf:
        return _dump(log_z=None, log10_z=None)
    return _dump(log_z=log_z, log10_z=log_z / math.log(10))


def decoding_json(decoding: Decoding) -> str:
    """The assignment and how it was found."""
    return _dump(
        assignment=decoding.assignment,
        log_score=decoding.log_score,
        method=decoding.method,
        exact=decoding.exact,
    )


def cost_json(cost: Cost) -> str:
    """The figures of a plan, and its whole order."""
    return _dump(width=cost.width, log2_operations=cost.log2_operations, bytes=cost.bytes, order=cost.order)


def _dump(**fields: object) -> str:
    return json.dumps(fields, allow_nan=False)
