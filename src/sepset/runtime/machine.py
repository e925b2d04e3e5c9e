"""Processor operations that Python has no words for: vectors of doubles, and atomic counters.

Each body says what the operation means, and is what runs uncompiled.
"""

import time
from typing import Any, TypeAlias

import numpy as np

from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.kernels import native

# Both in doubles.
VECTOR_LENGTH, CACHE_LINE = 16, 8

Vector: TypeAlias = Floats


@native
def load_vector(memory: Floats, start: int, count: int) -> Vector:
    """`count` numbers and then zeros. `memory` must reach a whole vector past `start`."""
    return np.where(np.arange(VECTOR_LENGTH) < count, memory[start : start + VECTOR_LENGTH], 0.0)


@native
def store_vector(memory: Floats, start: int, count: int, vector: Vector) -> None:
    """Write the first `count` numbers, or the whole vector if that is shorter."""
    count = min(count, VECTOR_LENGTH)
    memory[start : start + count] = vector[:count]


@native
def repeat(value: float) -> Vector:
    """A vector of one value."""
    return np.full(VECTOR_LENGTH, value)


@native
def add_product(total: Vector, first: Vector, second: Vector) -> Vector:
    """A fused multiply-add in each lane."""
    return total + first * second


@native
def max_product(best: Vector, first: Vector, second: Vector) -> Vector:
    """The same with max for add."""
    return np.maximum(best, first * second)


@native
def min_nonzero(least: Vector, vector: Vector) -> Vector:
    """The smaller in each lane, passing over the zeros of `vector`."""
    return np.where((vector > 0) & (vector < least), vector, least)


@native
def min_lanes(vector: Vector) -> float:
    """The smallest number in a vector."""
    return float(vector.min())


@native
def sum_lanes(vector: Vector) -> float:
    """The sum of a vector."""
    return float(vector.sum())


@native
def max_lanes(vector: Vector) -> float:
    """The largest number in a vector."""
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
