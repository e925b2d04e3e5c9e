"""Climb to the best parameters: by EM in a Bayesian network, and by L-BFGS in a Markov network."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.expected_counts import Expected
from sepset.model.fit_report import Iteration
from sepset.runtime.arrays import Floats, Ints

# A leap may move an entry's log this far beyond the plain step, so that none is thrown to nearly zero.
_LONGEST_LEAP = 2.0
_LEAP_GROWTH = 4.0
_REMEMBERED_STEPS = 30
# A slope this small is rounding error.
_NO_SLOPE = 1e-14

# From the parameters to a log-likelihood, and a count or a derivative for each parameter.
Evaluate = Callable[[Floats], Expected]


class Point(NamedTuple):
    """Some parameters, and the objective there with its gradient."""

    logs: Floats
    log_likelihood: float
    objective: float
    gradient: Floats


class Record:
    """The iterations so far. `scales` has the total row weight behind each parameter."""

    def __init__(
        self, scales: Floats, tolerance: float, most: int, progress: Callable[[Iteration], object] | None
    ) -> None:
        self.scales, self._tolerance, self._most, self._progress = scales, tolerance, most, progress
        self.iterations: list[Iteration] = []
        self.converged = False

    def is_last(self, point: Point) -> bool:
        """Note an iteration, and say whether to stop there."""
        slope = float(np.max(abs(point.gradient) / self.scales, initial=0))
        self.iterations.append(
            Iteration(len(self.iterations) + 1, point.log_likelihood, point.objective, slope)
        )
        if self._progress:
            self._progress(self.iterations[-1])
        self.converged = slope <= max(self._tolerance, _NO_SLOPE)
        return self.converged or len(self.iterations) >= self._most

    def shortfall(self) -> str:
        """Why the fit stopped before it converged."""
        number, _, _, slope = self.iterations[-1]
        return f"the fit did not converge: its slope is still {slope:.1e} at iteration {number:,}, " + (
            "the last that max_iterations= (--max-iterations) allows"
            if number >= self._most
            else "and doubles are too coarse to find a better step"
        )


class ExpectationMaximisation:
    """EM under a prior of so many counts in each entry. `rows` numbers each parameter's row of its table."""

    def __init__(self, expect: Evaluate, rows: Ints, prior: float) -> None:
        self._expect, self._rows, self._prior = expect, rows, prior

    def climb(self, start: Floats, record: Record) -> Floats:
        """From some positive counts. After two plain steps comes a leap along them (SQUAREM), if it gains."""
        _, logs = self.step(self._maximise(start))
        reach = 1.0
        while True:
            first, logs = self.step(logs)
            if record.is_last(first):
                return first.logs
            second, logs = self.step(logs)
            if record.is_last(second):
                return second.logs
            stride, target = self._leap(first, second, logs, reach)
            leap, onward = self.step(target)
            if leap.objective >= second.objective:
                logs, reach = onward, reach * _LEAP_GROWTH if stride == reach else reach
                if record.is_last(leap):
                    return leap.logs
            else:
                reach = max(1.0, stride / _LEAP_GROWTH)

    def step(self, logs: Floats) -> tuple[Point, Floats]:
        """The point at some parameters, and the next parameters."""
        log_likelihood, counts = self._expect(logs)
        counts = counts + self._prior
        objective = log_likelihood + (self._prior * float(logs.sum()) if self._prior else 0)
        gradient = counts - np.exp(logs) * self._totals(counts)
        return Point(logs, log_likelihood, objective, gradient), self._maximise(counts)

    def _maximise(self, counts: Floats) -> Floats:
        counts = np.where(self._totals(counts) > 0, counts, 1.0)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(counts) - np.log(self._totals(counts)))

    def _totals(self, counts: Floats) -> Floats:
        return np.asarray(np.bincount(self._rows, counts)[self._rows], np.float64)

    def _leap(self, first: Point, second: Point, third: Floats, reach: float) -> tuple[float, Floats]:
        """Lengths are measured between the roots of probabilities, so that entries near 0 have little say."""
        roots = np.exp(np.array([first.logs, second.logs, third]) / 2)
        speed, turn = ((np.diff(roots, order, axis=0)[0] ** 2).sum() for order in (1, 2))
        stride = min(reach, max(1.0, math.sqrt(speed / turn))) if turn else 1.0
        with np.errstate(invalid="ignore"):  # With no prior, a log may be -inf.
            move, bend = second.logs - first.logs, third - 2 * second.logs + first.logs
            beyond = np.nan_to_num(2 * (stride - 1) * move + (stride**2 - 1) * bend, posinf=0, neginf=0)
        return stride, self._maximise(np.exp(third + beyond.clip(-_LONGEST_LEAP, _LONGEST_LEAP)))


class PenalisedLikelihood:
    """The log-likelihood less half of `penalty` times the sum of the parameters' squares."""

    def __init__(self, differentiate: Evaluate, penalty: float) -> None:
        self._differentiate, self._penalty = differentiate, penalty

    def at(self, logs: Floats) -> Point:
        """The point at some parameters."""
        log_likelihood, gradient = self._differentiate(logs)
        objective = log_likelihood - self._penalty / 2 * float((logs**2).sum())
        return Point(logs, log_likelihood, objective, gradient - self._penalty * logs)

    def climb(self, start: Floats, record: Record) -> Floats:
        """The record says when to stop, so SciPy's own tests are turned off."""
        from scipy.optimize import minimize

        best = latest = self.at(start)
        if record.is_last(best):
            return start
        # In these units every parameter has about the same curvature, however many factors share it.
        units = np.sqrt(record.scales)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            nonlocal latest
            latest = self.at(scaled / units)
            return -latest.objective, -latest.gradient / units

        def watch(intermediate_result: Any) -> None:  # SciPy goes by this name.
            nonlocal best
            best = latest
            if record.is_last(best):
                raise StopIteration

        options = {
            "ftol": 0,
            "gtol": 0,
            "maxiter": 2**31 - 1,
            "maxfun": 2**31 - 1,
            "maxcor": _REMEMBERED_STEPS,
        }
        minimize(loss, start * units, jac=True, method="L-BFGS-B", callback=watch, options=options)
        return best.logs
