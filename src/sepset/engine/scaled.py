"""A table of weights that may lie beyond the range of a double."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, normalized


class Scaled(NamedTuple):
    """The weights `entries * 2**exponent * exp(log_scale)`, with `entries` as they are or `in_logs`."""

    entries: Floats
    in_logs: bool
    exponent: int = 0
    log_scale: float = 0.0

    def log_total(self, maximize: bool = False) -> float:
        """The log of the sum of the weights, or of the largest."""
        largest = float(self.entries.max())
        if largest == (-math.inf if self.in_logs else 0):
            return -math.inf
        rest = 0.0 if maximize else -math.log(self.probabilities().max())
        return (largest if self.in_logs else math.log(largest)) + rest + self._log_factor()

    def probabilities(self) -> Floats:
        """The weights divided by their sum, which must not be zero."""
        return normalized(self.entries, self.in_logs)

    def unscaled(self) -> tuple[Floats, bool]:
        """The weights themselves if doubles can hold them, else their logs, and whether they are logs."""
        if not self.in_logs:
            with np.errstate(over="raise", under="raise"), suppress(FloatingPointError, OverflowError):
                return np.asarray(np.ldexp(self.entries, self.exponent) * np.exp(self.log_scale)), False
        return self.logs(), True

    def logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray((self.entries if self.in_logs else np.log(self.entries)) + self._log_factor())

    def _log_factor(self) -> float:
        return self.exponent * math.log(2) + self.log_scale
