"""Check a caller's array of numbers: that it is rectangular and real, and that it holds weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.labelled_arrays import has_labels, refuse_renumbering
from sepset.model.rounding import ROW_TOLERANCE
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError

# Logs are added together, and beyond this their sum could overflow.
_LARGEST_LOG = 1e290
WEIGHT_RULE = "weights must be finite and not negative"
CHILD_LAST = (
    "it seems to have the child first, as pgmpy does, and needs it last: transpose it, "
    "and give each parent an axis of its own"
)


def real_array(values: ArrayLike, place: object, copy: bool = True) -> Floats:
    """`values` as doubles of any sign, read by position."""
    try:
        given = np.asarray(values)
        _refuse_labels(values, given.ndim, place)
        is_masked = hasattr(values, "filled") and np.ma.is_masked(values)  # np.ma is slow to import.
        if given.dtype.kind not in "biufO" or is_masked:
            raise TypeError(f"it holds {'masked entries' if given.dtype.kind in 'biuf' else given.dtype}")
        return np.array(given, np.float64, order="C", copy=copy or None)
    except ModelError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{place} must be a rectangular array of real numbers: {error}") from None


def checked_table(values: ArrayLike, is_log: bool, place: object, copy: bool = True) -> Floats:
    """`values` as doubles, once they are known to be weights or logs of weights."""
    table = real_array(values, place, copy)
    if (index := first_invalid(table, is_log)) >= 0:
        entry = [int(at) for at in np.unravel_index(index, table.shape)]
        rule = f"logs must be -inf (for zero) or within ±{_LARGEST_LOG}" if is_log else WEIGHT_RULE
        raise ModelError(f"{place} has {table.flat[index]} at {entry}; {rule}")
    return table


def _refuse_labels(values: Any, axes: int, place: object) -> None:
    """Reading by position must not pass over labels that say otherwise."""
    if not isinstance(values, list | tuple):
        return refuse_renumbering(values, place)
    row = values
    for _ in range(axes - 1):
        if not (isinstance(row, list | tuple) and row):
            break
        if has_labels(row := row[0]):
            raise ModelError(f"{place} is a list of labelled rows; make them one DataFrame, or plain arrays")
    return None


def is_child_first(table: Floats) -> bool:
    """Whether a table of several axes is a distribution along its first."""
    return table.ndim > 1 and bool(np.allclose(table.sum(axis=0), 1, rtol=0, atol=ROW_TOLERANCE))


def first_invalid(table: Floats, is_log: bool) -> int:
    """The flat index of the first entry that is no weight (or no log of one), or -1."""
    least, most = table.min(initial=0), table.max(initial=0)
    if (most < _LARGEST_LOG and least > -_LARGEST_LOG) if is_log else (most < np.inf and least >= 0):
        return -1
    valid = (abs(table) < _LARGEST_LOG) | (table == -np.inf) if is_log else (table >= 0) & (table < np.inf)
    return -1 if valid.all() else int(valid.argmin())
