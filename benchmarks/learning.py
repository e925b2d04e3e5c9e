"""Learning a structure from a frame, against pyAgrum's MIIC and hill climbing."""

import math
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, timed, typical
from benchmarks.questions import frame_of
from benchmarks.report import Section, averages, duration, times
from sepset.runtime.threads import CORES

_NETWORKS = ("asia", "child", "insurance", "water", "alarm", "barley", "hepar2", "pathfinder")
_ROWS = 20_000


class _Learned(NamedTuple):
    seconds: float
    errors: int
    bic: float


def _frame(model: sepset.Model, rows: int) -> Any:
    """Labels get a prefix, so that both engines read them as plain text."""
    return "s" + frame_of(model, models.forward_samples(model, rows, np.random.default_rng(0)))


def _judged(seconds: float, truth: sepset.Model, frame: Any, parents: dict[str, list[str]]) -> _Learned:
    """One BIC for both engines, worked out by pandas."""
    bic = 0.0
    for child, own in parents.items():
        counts = frame.groupby([*own, child]).size()
        totals = counts.groupby(own).transform("sum") if own else len(frame)
        parameters = math.prod(frame[own].nunique()) * (frame[child].nunique() - 1)
        bic += (counts * np.log(counts / totals)).sum() - parameters * math.log(len(frame)) / 2
    blanks = [sepset.Factor.blank([*own, child]) for child, own in parents.items()]
    return _Learned(seconds, sepset.compare(truth, sepset.Model.bayesian(truth.variables, blanks)).shd, bic)


def _sepset(model: sepset.Model, rows: int) -> _Learned:
    models.warm_up()
    sepset.learn((frame := _frame(model, rows))[:1000])
    seconds, learned = typical(lambda: sepset.learn(frame), at_least=3)
    return _judged(seconds, model, frame, {name: [*learned.parents(name)] for name in frame})


def _pyagrum(model: sepset.Model, rows: int, method: str) -> _Learned:
    """With a prior too small to change the score, since it cannot fit a row that no case reaches."""
    import pyagrum

    def learn() -> Any:
        learner = pyagrum.BNLearner(frame)
        learner.setNumberOfThreads(CORES)
        getattr(learner, method)()
        learner.useScoreBIC()
        learner.useSmoothingPrior(1e-6)
        return learner.learnBN()

    frame = _frame(model, rows)
    seconds, network = timed(learn)
    parents = {name: [network.variable(at).name() for at in network.parents(name)] for name in frame}
    return _judged(seconds, model, frame, parents)


def learning(names: tuple[str, ...] = _NETWORKS) -> str:
    """Learning a structure.

    From a frame of 20,000 samples to a fitted model. Errors are the structural Hamming distance from the true
    network's equivalence class. A higher BIC score is better. The search was tuned on these networks.
    """
    section = Section("Model", "Rows", "Engine", "Frame to model", "Errors", "BIC score")
    networks = {name: model for name, model, _ in models.bayesian_networks()}

    def measure(name: str, engine: str, job: Any, rows: int, *more: str) -> Any:
        if isinstance(found := isolated(job, networks[name], rows, *more), Failure):
            section.add(name, f"{rows:,}", engine, duration(found), "-", "-")
        else:
            section.add(name, f"{rows:,}", engine, duration(found.seconds), found.errors, f"{found.bic:,.0f}")
        return found

    jobs = (
        ("sepset", _sepset, _ROWS),
        ("MIIC", _pyagrum, _ROWS, "useMIIC"),
        ("hill climbing", _pyagrum, _ROWS, "useGreedyHillClimbing"),
        ("sepset", _sepset, 10 * _ROWS),
    )
    results = [[measure(name, *job) for job in jobs] for name in names]
    if not (results := [row for row in results if not any(isinstance(found, Failure) for found in row)]):
        section.target("Twice as fast as MIIC", "not measured", False)
        return section.markdown()
    ratios = [miic.seconds / ours.seconds for ours, miic, _, _ in results]
    section.target("Twice as fast as MIIC", averages(ratios), geometric_mean(ratios) >= 2)
    errors, theirs = (sum(row[engine].errors for row in results) for engine in (0, 1))
    section.target("Half of MIIC's errors", f"{errors} against {theirs}", 2 * errors <= theirs)
    gain = min(ours.bic - max(miic.bic, climbed.bic) for ours, miic, climbed, _ in results)
    section.target("A BIC score no worse than either's", f"least gain {gain:+,.0f}", gain > -1e-3)
    growth = max(large.seconds / ours.seconds for ours, _, _, large in results)
    section.target(
        "Ten times the rows in at most ten times the time", f"at most {times(growth)}", growth <= 10
    )
    return section.markdown()
