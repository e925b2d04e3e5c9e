"""Keep every product within the range of a double, or find out that it cannot be done.

Each table carries bounds on its entries other than zero, as exponents of two, and a result's bounds follow
from its operands'. Only when the bounds cannot vouch for a step are its tables measured and scaled, by a
power of two, which is exact. So no entry is ever lost to underflow, however much later evidence makes it
matter.
"""

import math

from sepset.engine.weights import exponents_around
from sepset.runtime.arrays import Floats, Record
from sepset.runtime.kernels import helper, inlined
from sepset.runtime.machine import (
    add_product,
    load_vector,
    max_lanes,
    max_product,
    min_lanes,
    min_nonzero,
    repeat,
    store_vector,
    vector_length,
)

_LARGEST_EXPONENT = 1023
# Exponents of two. The upper limit leaves room to add up more terms than memory can hold.
_LEAST_PRODUCT, _MOST_PRODUCT = -1016, 964


@inlined
def can_multiply(first: Record, second: Record) -> bool:
    """Whether no product of two tables' entries can underflow or overflow."""
    return can_multiply_by(first, second["least"], second["most"])


@inlined
def can_multiply_by(table: Record, least: int, most: int) -> bool:
    """Whether a table's entries can safely be multiplied by numbers from 2**least to 2**most."""
    return bool(table["least"] + least > _LEAST_PRODUCT and table["most"] + most < _MOST_PRODUCT)


@inlined
def bound_product(result: Record, first: Record, second: Record, terms: int) -> None:
    """Set the bounds and scale of `result`, each of whose entries is a sum of `terms` products."""
    doublings = 0
    while 1 << doublings < terms:
        doublings += 1
    result["least"] = first["least"] + second["least"]
    result["most"] = first["most"] + second["most"] + doublings
    result["scale"] = first["scale"] + second["scale"]


@helper
def centre(memory: Floats, table: Record, in_logs: bool) -> float:
    """Bring a table's entries near 1. Returns the shift: a log if they are logs, else an exponent of two."""
    start, end = table["start"], table["start"] + table["size"]
    if in_logs:
        largest = -math.inf
        for at in range(start, end):
            largest = max(largest, memory[at])
        if largest == -math.inf:
            return 0.0
        for at in range(start, end):
            memory[at] -= largest
        table["scale"] += largest
        return largest

    lows, highs = repeat(math.inf), repeat(0.0)
    for at in range(start, end, vector_length()):
        entries = load_vector(memory, at, end - at)
        lows, highs = min_nonzero(lows, entries), max_product(highs, entries, repeat(1.0))
    least, most = exponents_around(min_lanes(lows), max_lanes(highs)) if max_lanes(highs) > 0 else (0, 0)
    exponent = max(-1000, min(1000, int((least + most) / 2)))
    if least - exponent <= _LEAST_PRODUCT or most - exponent > _LARGEST_EXPONENT:
        exponent = 0
    scale = math.ldexp(1.0, -exponent)
    for at in range(start, end, vector_length()):
        store_vector(
            memory, at, end - at, add_product(repeat(0.0), load_vector(memory, at, end - at), repeat(scale))
        )
    table["least"], table["most"] = least - exponent, most - exponent
    table["scale"] += exponent
    return float(exponent)
