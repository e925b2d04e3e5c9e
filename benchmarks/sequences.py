"""Sequences: smoothing, the best path and EM against hmmlearn, online updates, and growth with length."""

import logging
import warnings
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from statistics import geometric_mean, median
from typing import Any

import numpy as np

import sepset
from benchmarks.isolation import timed
from benchmarks.report import Section, averages, duration, times
from sepset import DynamicModel, Factor, Lag
from sepset.runtime.kernels import process

# The number of steps for each number of states.
_CHAINS = {2: 200_000, 3: 200_000, 4: 200_000, 8: 100_000, 16: 50_000, 32: 20_000, 64: 5_000, 128: 2_000}
_SYMBOLS, _ITERATIONS, _REPEATS = 8, 5, 5
_FACTORIAL_STEPS, _UPDATES, _LENGTHS = 300, 20_000, (100_000, 1_000_000, 10_000_000)


def _seconds(call: Callable[[], Any], repeats: int = _REPEATS) -> tuple[float, Any]:
    """The median of some calls after a first one, and the result."""
    result = call()
    return median(timed(call)[0] for _ in range(repeats)), result


def _model(chains: int, states: int) -> DynamicModel:
    random, names = np.random.default_rng(states), [f"x{number}" for number in range(chains)]
    factors = [Factor([name], random.dirichlet(np.ones(states))) for name in names]
    factors += [Factor([Lag(name), name], random.dirichlet(np.ones(states), states)) for name in names]
    factors.append(Factor([*names, "y"], random.dirichlet(np.ones(_SYMBOLS), (states,) * chains)))
    return DynamicModel({**dict.fromkeys(names, states), "y": _SYMBOLS}, factors)


def _flattened(model: DynamicModel, implementation: str) -> Any:
    from hmmlearn.hmm import CategoricalHMM

    *tables, emissions = (factor.values for factor in model.factors)
    start, moves = (
        reduce(np.kron, part) for part in (tables[: len(tables) // 2], tables[len(tables) // 2 :])
    )
    options = {"n_features": _SYMBOLS, "init_params": "", "n_iter": _ITERATIONS, "tol": -np.inf}
    peer = CategoricalHMM(len(start), implementation=implementation, **options)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = start, moves, emissions.reshape(-1, _SYMBOLS)
    return peer


def _sepset(model: DynamicModel, seen: np.ndarray, task: str) -> tuple[float, Any]:
    if task == "smoothing":
        return _seconds(lambda: model.infer({"y": seen}).smoothed("x0"))
    if task == "best path":
        return _seconds(lambda: model.infer({"y": seen}).decode().log_score)
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = _seconds(
            lambda: sepset.fit(model, {"y": seen}, max_iterations=_ITERATIONS, starts=1, tolerance=0)
        )
    return seconds / _ITERATIONS, None


def _hmmlearn(model: DynamicModel, seen: np.ndarray, task: str) -> tuple[float, Any]:
    """The quicker of its two implementations, as a short trial finds."""

    def run(implementation: str, rows: np.ndarray) -> Any:
        peer = _flattened(model, implementation) if task == "EM iteration" else peers[implementation]
        if task == "smoothing":
            return peer.predict_proba(rows).reshape(len(rows), len(model.variables["x0"]), -1)
        return peer.decode(rows)[0] if task == "best path" else peer.fit(rows)

    peers, rows = {name: _flattened(model, name) for name in ("scaling", "log")}, seen[:, None]
    best = min(peers, key=lambda name: _seconds(partial(run, name, rows[: len(rows) // 20]), 1)[0])
    seconds, result = _seconds(partial(run, best, rows), 3 if task == "EM iteration" else _REPEATS)
    if task == "EM iteration":
        return seconds / _ITERATIONS, None
    return seconds, result.sum(axis=2) if task == "smoothing" else result


def _compare(section: Section, name: str, model: DynamicModel, steps: int) -> list[float]:
    seen, ratios = model.sample(steps, seed=0).states[:, -1].astype(np.int64), []
    for task in ("smoothing", "best path", "EM iteration"):
        (ours, answer), (theirs, expected) = _sepset(model, seen, task), _hmmlearn(model, seen, task)
        assert answer is None or np.allclose(answer, expected, rtol=1e-9, atol=1e-9), (name, task)
        ratios.append(theirs / ours)
        section.add(
            name, f"{steps:,}", task, duration(ours / steps), duration(theirs / steps), times(ratios[-1])
        )
    return ratios


def _update_seconds(model: DynamicModel) -> float:
    findings = [{"y": symbol} for symbol in model.sample(_UPDATES, seed=0).states[:, -1].tolist()]
    return _seconds(lambda: reduce(sepset.Filter.update, findings, model.filter()))[0] / _UPDATES


def sequences() -> str:
    """Sequences.

    Random hidden Markov models with 8 symbols, from an array of observations to an array of answers, on
    one thread. hmmlearn's `CategoricalHMM` runs with the quicker of its `scaling` and `log`
    implementations, and gets the factorial model flattened to 512 states. An EM iteration is a fifth of
    a whole fit of five. Smoothed probabilities and the paths' scores are checked against hmmlearn's.
    """
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    mode, process.mode = process.mode, "always"
    section = Section("Model", "Steps", "Task", "sepset, each step", "hmmlearn, each step", "Speed-up")
    ratios = [
        ratio
        for states, steps in _CHAINS.items()
        for ratio in _compare(section, f"{states} states", _model(1, states), steps)
    ]
    factorial = _compare(section, "3 chains of 8", _model(3, 8), _FACTORIAL_STEPS)
    small, each = _model(1, 3), []
    for steps in _LENGTHS:
        seen = small.sample(steps, seed=0).states[:, -1].astype(np.int64)
        each.append(_sepset(small, seen, "smoothing")[0] / steps)
        section.add("3 states", f"{steps:,}", "smoothing", duration(each[-1]), "-", "-")
    update, growth = _update_seconds(small), [10 * later / earlier for earlier, later in pairwise(each)]
    process.mode = mode
    section.target("2x hmmlearn, over 2 to 128 states", averages(ratios), geometric_mean(ratios) >= 2)
    section.target("None slower", f"at least {times(min(ratios))}", min(ratios) >= 1)
    section.target("10x on three factorial chains", f"at least {times(min(factorial))}", min(factorial) >= 10)
    section.target("An online update of 3 states in under 20 µs", duration(update), update < 20e-6)
    section.target(
        "Ten times the steps in at most 15 times the time", ", ".join(map(times, growth)), max(growth) <= 15
    )
    return section.markdown()
