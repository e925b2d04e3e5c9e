"""Fitting: EM against pyAgrum's, EM on large networks, and a Markov grid."""

import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks import models
from benchmarks.contestants import PyAgrum
from benchmarks.isolation import Failure, isolated, timed, typical
from benchmarks.questions import frame_of
from benchmarks.report import Section, duration, times
from sepset.runtime.threads import CORES

_ROWS, _FEW_ROWS, _HELD_OUT, _EMPTY = 20_000, 500, 100_000, 0.2
_LARGER = {"hepar2": 20_000, "narrow-50": 20_000, "pigs": 1_000, "munin": 500}
_SIDE, _GRID_ROWS = 10, 10_000
_PEER_SECONDS = 200


class _Fit(NamedTuple):
    seconds: float
    iterations: int
    held_out: float

    @property
    def each(self) -> float:
        return self.seconds / self.iterations


def _blank(model: sepset.Model) -> sepset.Model:
    factors = [sepset.Factor.blank(factor.scope) for factor in model.factors]
    return (sepset.Model.bayesian if model.is_bayesian else sepset.Model)(model.variables, factors)


def _cases(model: sepset.Model, count: int) -> dict[Any, np.ndarray]:
    """Each cell's state, or -1 if it is empty."""
    random = np.random.default_rng(0)
    states = models.forward_samples(model, count, random)
    return {name: np.where(random.random(count) < _EMPTY, -1, states[name]) for name in model.variables}


def _held_out(model: sepset.Model, tables: list[np.ndarray]) -> float:
    """The mean log-likelihood of new, complete cases under tables laid out as the model's are."""
    states = models.forward_samples(model, _HELD_OUT, np.random.default_rng(1))
    return sum(
        np.log(table[tuple(states[name] for name in factor.scope)]).mean()
        for factor, table in zip(model.factors, tables, strict=True)
    )


def _sepset(model: sepset.Model, count: int, most: int) -> _Fit:
    """Reading and planning are timed too, and shared among the iterations."""
    models.warm_up()
    frame, structure = frame_of(model, _cases(model, count)), _blank(model)
    with warnings.catch_warnings(action="ignore"):
        seconds, fitted = typical(lambda: sepset.fit(structure, frame, max_iterations=most), limit=60)
    tables = [factor.values for factor in fitted.factors]
    return _Fit(seconds, len(fitted.fit_report.iterations), _held_out(model, tables))


def _pyagrum(model: sepset.Model, count: int, most: int) -> _Fit:
    """With the same prior as sepset's default. Reading its file is not timed."""
    import pandas as pd
    import pyagrum

    peer = PyAgrum(model, "LazyPropagation", CORES)
    pyagrum.initRandom(1)
    cells = {
        peer.names[name]: np.where(at < 0, "?", at.astype(str)) for name, at in _cases(model, count).items()
    }
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(cells).to_csv(path := Path(folder, "cases.csv"), index=False)
        learner = pyagrum.BNLearner(str(path), peer.network, ["?"])
    learner.useSmoothingPrior(1)
    learner.useEM(1e-4)
    learner.EMsetMaxIter(most)
    seconds, network = timed(lambda: learner.learnParameters(peer.network.dag(), False), _PEER_SECONDS)
    tables = []
    for scope in ([*factor.scope] for factor in peer.renamed.factors):
        table = network.cpt(scope[-1])
        tables.append(table.toarray().transpose([table.names[::-1].index(name) for name in scope]))
    return _Fit(seconds, learner.EMnbrIterations(), _held_out(model, tables))


def _grid(strength: float) -> tuple[float, int, bool]:
    """The logs of the tables that give the cases are normal, with `strength` as their deviation."""
    models.warm_up()
    random, nodes = np.random.default_rng(0), np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    ends = [np.stack([rows[:-1], rows[1:]], -1).reshape(-1, 2) for rows in (nodes, nodes.T)]
    edges = np.concatenate(ends)
    node_logs, pair_logs = (
        random.normal(0, strength, shape) for shape in [(nodes.size, 2), (len(edges), 2, 2)]
    )
    model = sepset.Model.pairwise(node_logs, edges, pair_logs, log=True)
    frame, structure = sepset.infer(model).sample(_GRID_ROWS, seed=0).to_frame(), _blank(model)
    seconds, fitted = typical(lambda: sepset.fit(structure, frame), at_least=3)
    return seconds, len(fitted.fit_report.iterations), fitted.fit_report.converged


def fitting() -> str:
    """Fitting.

    Cases are forward samples with 20% of their cells emptied, fitted from a blank structure with a
    prior of 1 in both engines. "Each" is the whole call divided by its iterations, so it includes
    starting up, and for sepset reading the frame and planning. On 20,000 rows pyAgrum is stopped after
    one iteration, which flatters sepset; on 500 both converge. The held-out figure is the mean
    log-likelihood of 100,000 new complete cases. The grids are fitted to exact samples, in a warm
    process.
    """
    section = Section("Model", "Rows", "Engine", "Iterations", "Each", "Held-out log-likelihood")
    problems = {name: model for name, model, _ in models.bayesian_networks() + models.generated_networks()}
    _sepset(problems["alarm"], 100, 1)  # Compile here, where no limit on time applies.

    def measure(engine: str, name: str, count: int, most: int = 1000) -> _Fit | Failure:
        found = isolated(_sepset if engine == "sepset" else _pyagrum, problems[name], count, most)
        if isinstance(found, Failure):
            section.add(name, f"{count:,}", engine, "-", duration(found), "-")
        else:
            section.add(
                name, f"{count:,}", engine, found.iterations, duration(found.each), f"{found.held_out:.4f}"
            )
        return found

    # On all the rows, pyAgrum has time for one iteration. On a few, it runs until it converges.
    for count, most in ((_ROWS, 1), (_FEW_ROWS, 1000)):
        ours, theirs = measure("sepset", "alarm", count), measure("pyAgrum", "alarm", count, most)
        goal = f"50x pyAgrum for each iteration on alarm, {count:,} rows, at no worse a held-out likelihood"
        goal += " (pyAgrum stopped after one)" * (most == 1)
        if isinstance(ours, Failure) or isinstance(theirs, Failure):
            section.target(goal, "not measured", False)
        else:
            ratio, gain = theirs.each / ours.each, round(ours.held_out - theirs.held_out, 4)
            section.target(goal, f"{times(ratio)}, {gain:+.4f} for each row", ratio >= 50 and gain >= 0)
    for name, count in _LARGER.items():
        measure("sepset", name, count)
    for title, strength in (("weak", 0.3), ("strong", 1.0)):
        seconds, iterations, converged = isolated(_grid, strength)
        name = f"{_SIDE} x {_SIDE} grid, {title} couplings"
        section.add(name, f"{_GRID_ROWS:,}", "sepset", iterations, duration(seconds / iterations), "-")
        section.target(f"A {name}, in under 2 s", duration(seconds), converged and seconds < 2)
    return section.markdown()
