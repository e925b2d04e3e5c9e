"""Find the best parameters: by EM in a Bayesian network, and by L-BFGS in a Markov network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sepset.learning.expected_counts import Expected
from sepset.model.fit_report import Iteration
from sepset.runtime.arrays import Floats, Ints

# Extrapolating may move a log this far beyond the plain step, so that no entry is thrown to nearly zero.
_LONGEST_EXTRAPOLATION = 2.0
_STRIDE_GROWTH = 4.0
_TRIAL_ITERATIONS = 15
_KEPT_STEPS, _NO_LIMIT = 20, 2**31 - 1
# An entry that is never seen is scaled as if this share of the cases had it.
_LEAST_SHARE = 1e-4
# A gradient norm this small is rounding error.
_ROUNDING_NORM = 1e-14

# From the parameters to a log-likelihood, and a count or a derivative for each parameter.
Evaluate = Callable[[Floats], Expected]


class Point(NamedTuple):
    """Some parameters, and the objective there with its gradient."""

    logs: Floats
    log_likelihood: float
    objective: float
    gradient: Floats


class StoppingRule(NamedTuple):
    """When to stop, and the progress callback. `scales` has each parameter's weight of cases and prior."""

    scales: Floats
    tolerance: float
    max_iterations: int
    progress: Callable[[Iteration], object] | None


class History:
    """The iterations from one start."""

    def __init__(self, rule: StoppingRule, start: int | None) -> None:
        self.rule, self._start = rule, start
        self.iterations: list[Iteration] = []

    def add(self, point: Point) -> bool:
        """Record an iteration. Returns True if the fit should stop."""
        norm = float(np.max(abs(point.gradient) / self.rule.scales, initial=0))
        number = len(self.iterations) + 1
        self.iterations.append(Iteration(number, point.log_likelihood, point.objective, norm, self._start))
        if self.rule.progress:
            self.rule.progress(self.iterations[-1])
        return self.is_over()

    def has_converged(self) -> bool:
        """Whether the last gradient norm is within the tolerance."""
        return self.iterations[-1].slope <= max(self.rule.tolerance, _ROUNDING_NORM)

    def is_over(self) -> bool:
        """Whether the fit has converged or run out of iterations."""
        return self.has_converged() or len(self.iterations) >= self.rule.max_iterations

    def shortfall(self) -> str:
        """Why the fit stopped before it converged."""
        last, cause = self.iterations[-1], "and doubles are too coarse to find a better step"
        if self.is_over():
            cause = "the last that max_iterations= allows"
        slope = f"its slope is still {last.slope:.1e} at iteration {last.number:,}"
        return f"the fit did not converge: {slope}, {cause}"


def best_of_starts(
    optimise: Callable[[Floats, History], Floats], starts: list[Floats], rule: StoppingRule
) -> tuple[Floats, History]:
    """Run each start for a few iterations, then the better half for twice as many, until one is left."""
    runs = [(start, History(rule, at + 1 if len(starts) > 1 else None)) for at, start in enumerate(starts)]
    iterations = _TRIAL_ITERATIONS

    def advance(logs: Floats, history: History, until: int) -> tuple[Floats, History]:
        history.rule = rule._replace(max_iterations=min(rule.max_iterations, until))
        return logs if history.iterations and history.is_over() else optimise(logs, history), history

    while len(runs) > 1:
        runs = [advance(*run, iterations) for run in runs]
        runs.sort(key=lambda run: -run[1].iterations[-1].objective)
        runs, iterations = runs[: (len(runs) + 1) // 2], 2 * iterations
    return advance(*runs[0], rule.max_iterations)


def log_prior(counts: Floats | float, logs: Floats) -> float:
    """The log density of a Dirichlet prior with these pseudo-counts, up to a constant."""
    return float((counts * np.where(counts > 0, logs, 0)).sum())


@dataclass
class ExpectationMaximisation:
    """EM with a Dirichlet `prior` of pseudo-counts. `rows` has each parameter's row of its table.

    A row with no counts at all is in proportion to `fallback`. The log of the prior includes a `constant`.
    """

    expect: Evaluate
    rows: Ints
    prior: Floats | float
    fallback: Floats | float = 1.0
    constant: float = 0.0

    def optimise(self, start: Floats, history: History) -> Floats:
        """Run EM. Every two steps are extrapolated (SQUAREM), and the result is kept if it is no worse."""
        _, logs = self.step(start if history.iterations else self._feasible(start))
        reach = 1.0
        while True:
            first, logs = self.step(logs)
            if history.add(first):
                return first.logs
            second, logs = self.step(logs)
            if history.add(second):
                return second.logs
            stride, target = self._extrapolate(first, second, logs, reach)
            extrapolation, onward = self.step(target)
            if extrapolation.objective >= second.objective:
                logs, reach = onward, reach * _STRIDE_GROWTH if stride == reach else reach
                if history.add(extrapolation):
                    return extrapolation.logs
            else:
                reach = max(1.0, stride / _STRIDE_GROWTH)

    def step(self, logs: Floats) -> tuple[Point, Floats]:
        """One EM step: the objective and gradient at `logs`, and the updated parameters."""
        return self._step_from(logs, self.expect(logs))

    def _step_from(self, logs: Floats, expected: Expected) -> tuple[Point, Floats]:
        counts = expected.counts + self.prior
        objective = expected.log_weight + log_prior(self.prior, logs) + self.constant
        gradient = counts - np.exp(logs) * self._totals(counts)
        return Point(logs, expected.log_weight, objective, gradient), self._maximise(counts)

    def _feasible(self, logs: Floats) -> Floats:
        return self._maximise(np.exp(logs))

    def _coordinates(self, logs: Floats) -> Floats:
        """Where lengths are measured. Root probabilities discount the entries near 0."""
        return np.exp(logs / 2)

    def _maximise(self, counts: Floats) -> Floats:
        counts = np.where(self._totals(counts) > 0, counts, self.fallback)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(counts) - np.log(self._totals(counts)))

    def _totals(self, counts: Floats) -> Floats:
        return np.asarray(np.bincount(self.rows, counts)[self.rows], np.float64)

    def _extrapolate(self, first: Point, second: Point, third: Floats, reach: float) -> tuple[float, Floats]:
        """The SQUAREM step length and target."""
        roots = np.array([*map(self._coordinates, (first.logs, second.logs, third))])
        speed, turn = ((np.diff(roots, order, axis=0)[0] ** 2).sum() for order in (1, 2))
        stride = min(reach, max(1.0, math.sqrt(speed / turn))) if turn else 1.0
        with np.errstate(invalid="ignore"):  # With no prior, a log may be -inf.
            move, bend = second.logs - first.logs, third - 2 * second.logs + first.logs
            beyond = np.nan_to_num(2 * (stride - 1) * move + (stride**2 - 1) * bend, posinf=0, neginf=0)
        return stride, self._feasible(third + beyond.clip(-_LONGEST_EXTRAPOLATION, _LONGEST_EXTRAPOLATION))


@dataclass
class PenalisedLikelihood:
    """The log-likelihood less half of `penalty` times the sum of the parameters' squares.

    `counts` says about how often each parameter occurs, and `balance` lowers the penalty at no cost.
    """

    differentiate: Evaluate
    penalty: float
    counts: Evaluate
    balance: Callable[[Floats], Floats]

    def at(self, logs: Floats) -> Point:
        """The objective and its gradient at `logs`."""
        log_likelihood, gradient, _ = self.differentiate(logs)
        objective = log_likelihood - self.penalty / 2 * float((logs**2).sum())
        return Point(logs, log_likelihood, objective, gradient - self.penalty * logs)

    def optimise(self, start: Floats, history: History) -> Floats:
        """Maximise by SciPy's L-BFGS. `history` says when to stop, so SciPy's own tests are turned off."""
        from scipy.optimize import minimize
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

        best = latest = self.at(self.balance(start))
        if not history.iterations and history.add(best):
            return best.logs
        # In these units every parameter has about the same curvature, however rare it is.
        curvatures = self.counts(start).counts + self.penalty + _LEAST_SHARE * history.rule.scales
        size = curvatures.max()  # SciPy's first step is of length 1, whatever the rows weigh.
        units = np.sqrt(curvatures / size)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            nonlocal latest
            latest = self.at(self.balance(scaled / units))
            return -latest.objective / size, -latest.gradient / size / units

        def watch(_: Floats) -> None:
            nonlocal best
            best = latest
            if history.add(best):
                raise StopIteration

        options = {"ftol": 0, "gtol": 0, "maxiter": _NO_LIMIT, "maxfun": _NO_LIMIT, "maxcor": _KEPT_STEPS}
        # Its matrices are tiny, and idle BLAS threads spin, which on a busy machine takes most of the time.
        with threadpool_limits(1, "blas"):
            minimize(loss, best.logs * units, jac=True, method="L-BFGS-B", callback=watch, options=options)
        return best.logs
