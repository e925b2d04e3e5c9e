"""A table of weights that may lie beyond the range of a double."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats


class Scaled(NamedTuple):
    """The weights `entries * 2**exponent * exp(log_scale)`. If wide, `entries` holds logs."""

    entries: Floats
    wide: bool
    exponent: int = 0
    log_scale: float = 0.0

    def log_total(self, maximize: bool = False) -> float:
        """The log of the sum of the weights, or of the largest."""
        largest = float(self.entries.max())
        if largest == (-math.inf if self.wide else 0):
            return -math.inf
        rest = 0.0 if maximize else math.log(self._relative().sum())
        return (largest if self.wide else math.log(largest)) + rest + self._log_factor()

    def probabilities(self) -> Floats:
        """The weights divided by their sum, which must not be zero."""
        relative = self._relative()
        with np.errstate(under="ignore"):
            return np.asarray(relative / relative.sum())

    def unscaled(self) -> tuple[Floats, bool]:
        """The weights themselves if doubles can hold them, else their logs, and whether they are logs."""
        if not self.wide:
            with np.errstate(over="raise", under="raise"), suppress(FloatingPointError, OverflowError):
                return np.asarray(np.ldexp(self.entries, self.exponent) * np.exp(self.log_scale)), False
        return self.logs(), True

    def logs(self) -> Floats:
        """The logs of the weights."""
        with np.errstate(divide="ignore"):
            return np.asarray((self.entries if self.wide else np.log(self.entries)) + self._log_factor())

    def plus(self, other: "Scaled") -> "Scaled":
        """The sum of two tables that are not wide, at the larger of their scales."""
        smaller, larger = sorted((self, other), key=Scaled._log_factor)
        with np.errstate(under="ignore"):
            added = smaller.entries * math.exp(smaller._log_factor() - larger._log_factor())
        return larger._replace(entries=larger.entries + added)

    def _log_factor(self) -> float:
        return self.exponent * math.log(2) + self.log_scale

    def _relative(self) -> Floats:
        with np.errstate(under="ignore"):
            largest = float(self.entries.max())
            return np.exp(self.entries - largest) if self.wide else self.entries / largest
