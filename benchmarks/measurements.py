"""Fitting Gaussian hidden Markov models, against hmmlearn."""

import logging
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import sepset
from benchmarks.isolation import timed, typical
from benchmarks.report import Section, averages, duration, times
from sepset import DynamicModel, Factor, Gaussian, Lag
from sepset.runtime.kernels import process

# The number of steps for each number of states.
_CHAINS = {2: 50_000, 3: 50_000, 4: 50_000, 8: 20_000, 16: 10_000, 32: 5_000}


class _Reached(Exception):
    pass


def _values(states: int, steps: int) -> np.ndarray:
    random = np.random.default_rng(states)
    moves = 0.8 * np.eye(states) + 0.2 * random.dirichlet(np.ones(states), states)
    emission = Gaussian(
        ["s"], "x", np.cumsum(random.uniform(1.5, 4, states)), random.uniform(0.6, 1.2, states)
    )
    tables = [Factor(["s"], np.full(states, 1 / states)), Factor([Lag("s"), "s"], moves), emission]
    return DynamicModel({"s": states, "x": float}, tables).sample(steps, seed=0).to_frame()["x"].to_numpy()


def _blank(states: int) -> DynamicModel:
    tables = [Factor.blank(["s"]), Factor.blank([Lag("s"), "s"]), Gaussian(["s"], "x")]
    return DynamicModel({"s": states, "x": float}, tables)


def _fit(states: int, values: np.ndarray, goal: float = np.inf) -> float:
    def watch(iteration: Any) -> None:
        if iteration.log_likelihood >= goal:
            raise _Reached

    try:
        fitted = sepset.fit(_blank(states), {"x": values}, progress=watch)
    except _Reached:
        return goal
    return fitted.fit_report.log_likelihood


def _iteration_seconds(values: np.ndarray) -> float:
    """The number of iterations depends on the data, and not on their size."""
    iterations: list[Any] = []
    return timed(lambda: sepset.fit(_blank(3), {"x": values}, progress=iterations.append))[0] / len(
        iterations
    )


def _hmmlearn(states: int, values: np.ndarray) -> float:
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(states, n_iter=1000, implementation="scaling", random_state=0)
    return peer.fit(values[:, None]).monitor_.history[-1]


def measurements() -> str:
    """Gaussian hidden Markov models.

    Each engine fits a random chain with one measurement, from no starting values. hmmlearn's `GaussianHMM`
    has its quicker `scaling` implementation, and runs to its default tolerance. sepset has its defaults,
    which try several starts. It is timed until it is within a nat of hmmlearn's log-likelihood, and also to
    the end. The starts were tuned on chains of this kind.
    """
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    mode, process.mode = process.mode, "always"
    section = Section(
        "States", "Steps", "hmmlearn", "sepset, as far", "Speed-up", "To the end", "Nats gained"
    )
    _fit(2, _values(2, 500)), _hmmlearn(2, _values(2, 500))
    ratios = []
    for states, steps in _CHAINS.items():
        theirs, goal = timed(partial(_hmmlearn, states, values := _values(states, steps)))
        ours, reached = typical(partial(_fit, states, values, goal - 1), at_least=3)
        whole, best = timed(partial(_fit, states, values))
        ratios.append(theirs / ours if reached >= goal - 1 else 1e-3)
        cells = duration(theirs), duration(ours), times(ratios[-1]), duration(whole), f"{best - goal:+,.1f}"
        section.add(states, f"{steps:,}", *cells)
    small, large = (_iteration_seconds(_values(3, steps)) for steps in (100_000, 1_000_000))
    process.mode = mode
    section.target("3x hmmlearn", averages(ratios), geometric_mean(ratios) >= 3)
    section.target("None under 2x", f"at least {times(min(ratios))}", min(ratios) >= 2)
    section.target(
        "Ten times the steps in at most 15 times the time for each iteration",
        times(large / small),
        large <= 15 * small,
    )
    return section.markdown()
