"""Refuse an answer whose digits were rounded away, because they were added to huge logs."""

import math

from sepset.runtime.errors import ModelError

# A log of 1e10 is rounded by about a millionth, and one of 1e14 by a hundredth. Probabilities need six
# digits, but a best assignment only needs to be the best within the rounding of its score.
_LARGEST_IN_SUMS, _LARGEST_IN_MAXIMA = 1e10, 1e14


def is_precise(log: float, maximize: bool = False) -> bool:
    """Whether weights can still be told apart after a log of this size has been added to theirs."""
    return not (_LARGEST_IN_MAXIMA if maximize else _LARGEST_IN_SUMS) < abs(log) < math.inf


def require_precision(log: float, maximize: bool = False) -> None:
    """Raise `ModelError` unless `is_precise`."""
    if not is_precise(log, maximize):
        raise ModelError(
            f"every state that the evidence allows has a log weight near {log:.0e} in it, so doubles cannot "
            "tell them apart; write a forbidden state as -inf, and take any huge constant out of its table"
        )
