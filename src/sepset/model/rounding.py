"""Whether a row of probabilities misses a sum of 1 by rounding, or by a slip."""

import numpy as np

from sepset.runtime.arrays import Flags, Floats, Ints, starts_of

# However few digits a row has, it may be off by no more than this.
ROW_TOLERANCE = 0.02
# Arithmetic in single precision may leave this much, which no count of digits explains.
_NOISE = 1e-4
_MOST_DIGITS = 8


def misses_one(weights: Floats, lengths: Ints) -> Flags:
    """For each of some rows that lie end to end, whether its sum is further from 1 than its digits explain.

    Each entry may have been rounded, or cut short, at its last digit.

    >>> misses_one(np.array([0.33, 0.33, 0.33, 0.02, 0.998]), np.array([3, 2])).tolist()
    [False, True]
    """
    with np.errstate(over="ignore"):
        errors = np.add.reduceat(weights, starts_of(lengths)[:-1]) - 1
    is_wrong: Flags = ~(abs(errors) <= ROW_TOLERANCE + 1e-12)
    if not (is_doubtful := ~is_wrong & (abs(errors) > _NOISE)).any():
        return is_wrong
    entries, lengths = weights[np.repeat(is_doubtful, lengths)], lengths[is_doubtful]
    starts, units = starts_of(lengths)[:-1], np.full(len(entries), 10.0**-_MOST_DIGITS)
    for digits in reversed(range(1, _MOST_DIGITS)):
        scaled = entries * 10.0**digits
        units[np.isclose(scaled, np.rint(scaled), rtol=1e-7, atol=1e-9)] = 10.0**-digits
    finest = np.minimum(np.minimum.reduceat(units, starts), 0.01)
    # An entry such as 0.5 or 1 has only lost its trailing zeros.
    slack = np.add.reduceat(np.where(units > 0.05, finest.repeat(lengths), units), starts)
    # Rounding moves an entry by half a unit. Cutting it short takes off less than a whole one.
    own = errors[is_doubtful]
    is_wrong[is_doubtful] = (own > slack / 2 + 1e-7) | (-own > slack - 1e-7)
    return is_wrong
