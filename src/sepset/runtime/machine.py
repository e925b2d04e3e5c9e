"""Processor operations that Python has no words for: vectors of doubles, and atomic counters.

Each body says what the operation means, and is what runs uncompiled. There a vector is as long as its
numbers, or is one number that stands for all, so that NumPy takes a whole row at a time.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from sepset.runtime.arrays import Floats, Ints

# NumPy has looked at the processor already. Were it to move this, only speed would be lost.
_FEATURES = getattr(sys.modules.get("numpy._core._multiarray_umath"), "__cpu_features__", {})
HAS_AVX_512 = bool(_FEATURES.get("AVX512F"))
# Both are counted in doubles. A matrix product keeps six vectors, which must fit the processor's registers.
VECTOR_LENGTH, CACHE_LINE = 16 if HAS_AVX_512 else 8, 8
# exp() of anything within this of zero is a normal double.
LOG_REACH = 700.0
Vector: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])


def native(function: Function) -> Function:
    """Compile `function` to the LLVM instructions that `runtime.instructions` has under the same name."""
    vars(function)["compiled_as"] = "native"
    return function


@native
def vector_length() -> int:
    """The most numbers in a vector: `VECTOR_LENGTH`, when compiled."""
    return sys.maxsize >> 1


@native
def whole_vectors(count: int) -> int:
    """The step for a loop over `count` numbers, a multiple of `VECTOR_LENGTH`: that length, when compiled."""
    return count


@native
def load_vector(memory: Floats, start: int, count: int) -> Vector:
    """`count` numbers, and zeros in any other lanes. `memory` must reach `VECTOR_LENGTH` past `start`."""
    return memory[start : start + count]


@native
def store_vector(memory: Floats, start: int, count: int, vector: Vector) -> None:
    """Write the first `count` numbers, or the whole vector if that is shorter. `count` is not negative."""
    memory[start : start + count] = vector


@native
def repeat(value: float) -> Vector:
    """A vector of one value."""
    return value


@native
def add_product(total: Vector, first: Vector, second: Vector) -> Vector:
    """A fused multiply-add in each lane."""
    return total + first * second


@native
def max_product(best: Vector, first: Vector, second: Vector) -> Vector:
    """The larger of `best` and `first * second`, in each lane."""
    return np.maximum(best, first * second)


@native
def min_nonzero(least: Vector, vector: Vector) -> Vector:
    """The smaller in each lane, passing over the zeros of `vector`."""
    return np.where((vector > 0) & (vector < least), vector, least)


@native
def exp_vector(logs: Vector) -> Vector:
    """exp() in each lane, for logs of at most `LOG_REACH`. Those below `-LOG_REACH` give zero."""
    return np.where(logs >= -LOG_REACH, np.exp(logs), 0.0)


@native
def min_lanes(vector: Vector) -> float:
    """The smallest number in a vector that was made from loaded ones."""
    return float(vector.min())


@native
def sum_lanes(vector: Vector) -> float:
    """The sum of a vector that was made from loaded ones, and not by `repeat` alone."""
    return float(vector.sum())


@native
def max_lanes(vector: Vector) -> float:
    """The largest number in a vector that was made from loaded ones."""
    return float(vector.max())


@native
def prefetch(memory: Floats, index: int) -> None:
    """Start to bring a number into the cache. Any index is harmless."""


@native
def unsigned(index: int) -> int:
    """An index known not to be negative, which spares compiled code from counting it from the end."""
    return index


@native
def widened(index: Any) -> int:
    """An index that was stored in 32 bits, as an ordinary integer."""
    return int(index)


@native
def atomic_read(counters: Ints, index: int) -> int:
    """Read a counter, and with it everything that its writer wrote before."""
    return int(counters[index])


@native
def atomic_write(counters: Ints, index: int, value: int) -> None:
    """Set a counter, publishing everything written so far."""
    counters[index] = value


@native
def atomic_add(counters: Ints, index: int, amount: int) -> int:
    """Add to a counter and return what it held. Atomic only when compiled."""
    counters[index] += amount
    return int(counters[index]) - amount


@native
def yield_processor() -> None:
    """Let another thread have this core."""
    time.sleep(0)
