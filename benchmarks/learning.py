"""Learning a structure from a frame, against pyAgrum's hill climbing."""

import math
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, typical
from benchmarks.questions import frame_of
from benchmarks.report import Section, averages, duration, times
from sepset.runtime.threads import CORES

_NETWORKS, _ROWS = ("alarm", "insurance", "hepar2"), 20_000


class _Learned(NamedTuple):
    seconds: float
    edges: int
    bic: float


def _frame(model: sepset.Model, rows: int) -> Any:
    """Labels get a prefix, so that both engines read them as plain text."""
    return "s" + frame_of(model, models.forward_samples(model, rows, np.random.default_rng(0)))


def _judged(seconds: float, frame: Any, parents: dict[str, list[str]]) -> _Learned:
    """One BIC for both engines, worked out by pandas."""
    bic = 0.0
    for child, own in parents.items():
        counts = frame.groupby([*own, child]).size()
        totals = counts.groupby(own).transform("sum") if own else len(frame)
        parameters = math.prod(frame[own].nunique()) * (frame[child].nunique() - 1)
        bic += (counts * np.log(counts / totals)).sum() - parameters * math.log(len(frame)) / 2
    return _Learned(seconds, sum(map(len, parents.values())), bic)


def _sepset(model: sepset.Model, rows: int) -> _Learned:
    models.warm_up()
    sepset.learn((frame := _frame(model, rows))[:1000])
    seconds, learned = typical(lambda: sepset.learn(frame), at_least=3)
    return _judged(seconds, frame, {name: [*learned.parents(name)] for name in frame})


def _pyagrum(model: sepset.Model, rows: int) -> _Learned:
    """With a prior too small to change the score, since it cannot fit a row that no case reaches."""
    import pyagrum

    def learn() -> Any:
        learner = pyagrum.BNLearner(frame)
        learner.setNumberOfThreads(CORES)
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        learner.useSmoothingPrior(1e-6)
        return learner.learnBN()

    frame = _frame(model, rows)
    seconds, network = typical(learn, at_least=3)
    parents = {name: [network.variable(at).name() for at in network.parents(name)] for name in frame}
    return _judged(seconds, frame, parents)


def learning(names: tuple[str, ...] = _NETWORKS) -> str:
    """Learning a structure.

    From a frame of 20,000 samples to a fitted model, against pyAgrum's greedy hill climbing on BIC.
    """
    section = Section("Model", "Rows", "Engine", "Frame to model", "Edges", "BIC")
    networks = {name: model for name, model, _ in models.bayesian_networks()}

    def measure(engine: str, name: str, rows: int) -> Any:
        found = isolated(_sepset if engine == "sepset" else _pyagrum, networks[name], rows)
        if isinstance(found, Failure):
            section.add(name, f"{rows:,}", engine, duration(found), "-", "-")
        else:
            section.add(name, f"{rows:,}", engine, duration(found.seconds), found.edges, f"{found.bic:,.0f}")
        return found

    jobs = (("sepset", _ROWS), ("pyAgrum", _ROWS), ("sepset", 10 * _ROWS))
    results = [[measure(engine, name, rows) for engine, rows in jobs] for name in names]
    goal = f"4x pyAgrum's hill climbing on {_ROWS:,} rows, at a BIC no worse"
    if any(isinstance(found, Failure) for row in results for found in row):
        section.target(goal, "not measured", False)
        return section.markdown()
    ratios = [theirs.seconds / ours.seconds for ours, theirs, _ in results]
    gain = min(ours.bic - theirs.bic for ours, theirs, _ in results)
    measured = f"{averages(ratios)}; least gain in BIC {gain:+,.0f}"
    section.target(goal, measured, geometric_mean(ratios) >= 4 and gain >= 0)
    growth = max(large.seconds / ours.seconds for ours, _, large in results)
    section.target(
        "Ten times the rows in at most ten times the time", f"at most {times(growth)}", growth <= 10
    )
    return section.markdown()
