"""A model's entries in the two forms that the engine computes with: plain doubles, and logs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import LOG_REACH, unsigned
from sepset.runtime.properties import cached_property


class Entries(NamedTuple):
    """Factor f's entries begin at `values[starts[f]]`.

    Unless they are logs, `bounds[2 * f:]` holds exponents of two that enclose all but the zeros.
    """

    starts: Ints
    values: Floats
    bounds: NDArray[np.int16]


class Weights:
    """Tables as doubles and as logs. Both omit a factor `exp(log_scale)`, which could swamp differences."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        has_logs = tables.is_log.any()
        converted = tables.values.copy() if has_logs else np.empty(0)
        bounds, log_scales = np.empty(2 * len(tables.sizes), np.int16), np.zeros(len(tables.sizes))
        self.has_zeros = np.empty(len(tables.sizes), np.bool_)
        representable, self.entries_near_zeros, self.largest_near_zeros = _linearise(
            tables, converted, bounds, log_scales, self.has_zeros
        )
        self._log_scales = log_scales if has_logs and representable else None
        self.log_scale = 0.0 if self._log_scales is None else math.fsum(log_scales)
        values = converted if has_logs else tables.values
        # None if some log table spans more than doubles can.
        self.linear = Entries(tables.value_starts, values, bounds) if representable else None

    @cached_property
    def logs(self) -> Entries:
        """Every entry as its natural log."""
        tables = self.tables
        if self.linear:
            tables = tables._replace(values=self.linear.values, is_log=np.zeros_like(tables.is_log))
        return Entries(tables.value_starts, tables.log_values(), np.zeros(2 * len(tables.sizes), np.int16))

    def restore_scales(self, log_gradients: Floats, factors: Flags) -> None:
        """Add to each chosen factor's log gradient, in place, the log scales of all the other factors."""
        if self._log_scales is not None:
            log_gradients += np.repeat(self.log_scale - self._log_scales[factors], self.tables.sizes[factors])


@inlined
def exponents_around(least: float, most: float) -> tuple[int, int]:
    """The exponents of the nearest powers of two that enclose a range of positive numbers."""
    mantissa, exponent = math.frexp(most)
    return math.frexp(least)[1] - 1, exponent - (mantissa == 0.5)


@kernel
def _linearise(
    tables: Tables, values: Floats, bounds: NDArray[np.int16], log_scales: Floats, has_zeros: Flags
) -> tuple[bool, int, int]:
    """Returns whether doubles can hold every table, and the total and largest size of those with zeros."""
    representable, entries_near_zeros, largest = True, 0, 0
    done, exponents, scale, any_zero = -1, (0, 0), 0.0, False
    for factor in range(len(tables.sizes)):
        start, size = tables.value_starts[factor], tables.sizes[factor]
        if start != done:  # Neighbours may share one table.
            zero = -math.inf if tables.is_log[factor] else 0.0
            done, least, most, scale, any_zero = start, math.inf, zero, 0.0, False
            for at in range(start, start + size):
                value = tables.values[unsigned(at)]
                any_zero |= value == zero
                least, most = min(least, math.inf if value == zero else value), max(most, value)
            if most == zero:
                least = most = 0.0 if tables.is_log[factor] else 1.0
            if tables.is_log[factor]:
                representable &= most - least <= 2 * LOG_REACH
                scale = min(most, least + LOG_REACH)
                for at in range(start, start + size):
                    values[at] = math.exp(min(tables.values[at] - scale, LOG_REACH))
                least, most = math.exp(least - scale), math.exp(min(most - scale, LOG_REACH))
            exponents = exponents_around(least, most)
        bounds[2 * factor], bounds[2 * factor + 1] = exponents
        log_scales[factor], has_zeros[factor] = scale, any_zero
        entries_near_zeros, largest = entries_near_zeros + size * any_zero, max(largest, size * any_zero)
    return representable, entries_near_zeros, largest
