"""The array types that cross package boundaries. Kernels see only these, so each compiles once."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
SmallInts: TypeAlias = NDArray[np.int32]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Signs: TypeAlias = NDArray[np.int8]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any


def starts_of(lengths: Ints) -> Ints:
    """The offsets of segments of these `lengths` laid end to end, followed by the total length."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:])
    return starts


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that callers cannot write through."""
    view = array.view()
    view.setflags(write=False)
    return view


def owned(array: NDArray[Any]) -> NDArray[Any]:
    """A plain, writable array. Process pools deliver read-only ones, for which kernels compile again."""
    return np.require(array, requirements=["W", "E"])


def normalized(weights: Floats, in_logs: bool, axis: int | None = None) -> Floats:
    """Weights of any range divided by their sum, over one axis or over all. It is NaN if the sum is zero."""
    with np.errstate(under="ignore", invalid="ignore"):
        largest = weights.max(axis, keepdims=True)
        relative = np.exp(weights - largest) if in_logs else weights / largest
        return np.asarray(relative / relative.sum(axis, keepdims=True))


def whole_power_of_two(exponent: float) -> int:
    """2 ** exponent as a whole number, held to a size that doubles and JSON readers can take."""
    exponent = min(exponent, 1020)
    shift = max(0, int(exponent) - 52)
    return round(math.exp2(exponent - shift)) << shift
