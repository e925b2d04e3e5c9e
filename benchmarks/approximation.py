"""Estimates on models that are too wide to sum, against their known answers."""

import csv
import json
from functools import partial
from typing import Any

import numpy as np

import sepset
from benchmarks.contestants import Peer
from benchmarks.isolation import Failure, isolated, time_limit, timed
from benchmarks.models import Problem, competition_models, data
from benchmarks.report import Section

_SECONDS = (0.5, 2, 5)
_PYAGRUM = ("LoopyBeliefPropagation", "GibbsSampling", "ImportanceSampling", "WeightedSampling")


def _wide_models() -> list[tuple[Problem, list[Any], float]]:
    found = []
    for path in data("wide/*.gz"):
        name, model = path.name.split(".")[0], sepset.load(path)
        known = json.loads(path.with_name(f"{name}.expected.json").read_text())
        names = {str(name): name for name in model.variables}
        evidence = {names[name]: label for name, label in known["evidence"].items()}
        found.append((Problem(name, model, evidence), known["marginals"], known["log_z"]))
    return found


def _unobserved(problem: Problem, values: list[Any]) -> list[Any]:
    pairs = zip(problem.model.variables, values, strict=True)
    return [value for name, value in pairs if name not in problem.evidence]


def _distances(problem: Problem, found: list[Any], truth: list[Any]) -> np.ndarray:
    distances = [np.abs(np.subtract(*pair)).sum() / 2 for pair in zip(found, truth, strict=True)]
    return np.array(_unobserved(problem, distances))


def _as_bayesian(problem: Problem) -> Problem:
    """A Markov network as uniform roots, with an observed child for each factor."""
    model = problem.model
    if model.is_bayesian:
        return problem
    factors = [sepset.Factor([name], np.ones(len(labels))) for name, labels in model.variables.items()]
    children = [("factor", at) for at in range(len(model.factors))]
    for child, factor in zip(children, model.factors, strict=True):
        chance = factor.values / factor.values.max()
        factors.append(sepset.Factor([*factor.scope, child], np.stack([1 - chance, chance], axis=-1)))
    network = sepset.Model.bayesian(
        {**model.variables, **dict.fromkeys(children, 2)}, factors, normalize=True
    )
    return Problem(problem.name, network, problem.evidence | dict.fromkeys(children, 1))


def _pyagrum_error(problem: Problem, truth: list[Any], algorithm: str) -> float:
    import pyagrum

    _, network, evidence = _as_bayesian(problem)
    peer = Peer(network)
    engine = getattr(pyagrum, algorithm)(sepset.to_pyagrum(peer.renamed))
    engine.setEvidence(peer.translate(evidence))
    engine.setMaxTime(_SECONDS[-1])
    with time_limit(2 * _SECONDS[-1]):
        engine.makeInference()
    found = [engine.posterior(peer.names[name]).toarray() for name in problem.model.variables]
    return float(_distances(problem, found, truth).mean())


def approximation() -> str:
    """Estimates for wide models.

    The mean total variation distance from the true marginals, over the unobserved variables, with the
    largest in brackets. Each is from one call with seed 0 in a warm process. pyAgrum's figure is the best
    of its loopy belief propagation and its Gibbs, importance and weighted sampling, each with 5 s. They
    take only Bayesian networks, so each factor of a Markov network becomes an observed child. A dash means
    that none gave an answer. Merlin's is the best of its four methods, measured earlier in up to about
    5 s. The intervals are checked on these calls, and on a call of 1 s for each narrower model of the
    UAI 2014 competition, with a work limit that rules out the exact answer.
    """
    section = Section("Model", *(f"sepset, {seconds} s" for seconds in _SECONDS), "pyAgrum", "Merlin")
    with data("wide/REFERENCE.tsv")[0].open() as file:
        merlin = {row.pop("model"): row for row in csv.DictReader(file, delimiter="\t")}
    checks, longest, overruns = [], [], []
    for problem, truth, log_z in _wide_models():
        posterior, cells = sepset.infer(problem.model, problem.evidence), []
        posterior.approximate(0.1)
        for seconds in _SECONDS:
            taken, rough = timed(partial(posterior.approximate, seconds, seed=0))
            distances = _distances(problem, [table.values for table in rough.marginals().values()], truth)
            cells.append(f"{distances.mean():.4f} ({distances.max():.3f})")
            checks.append(_check(problem, rough, truth, log_z))
            overruns.append(taken / seconds)
        longest.append((distances.mean(), distances.max()))
        peers = [isolated(_pyagrum_error, problem, truth, name) for name in _PYAGRUM]
        theirs = [
            [error for error in peers if not isinstance(error, Failure) and np.isfinite(error)],
            merlin.get(problem.name, {}).values(),
        ]
        section.add(
            problem.name, *cells, *(f"{min(map(float, each)):.4f}" if each else "-" for each in theirs)
        )
    for problem in competition_models():
        exact = sepset.infer(problem.model, problem.evidence)
        rough = sepset.infer(problem.model, problem.evidence, work_limit=1e-12).approximate(1, seed=0)
        checks.append(
            _check(problem, rough, [table.values for table in exact.marginals().values()], exact.log_z)
        )

    mean, worst = np.max(longest, axis=0)
    section.target(
        "In 5 s, a mean of 0.02 and no variable over 0.1",
        f"{mean:.4f} and {worst:.3f}",
        mean <= 0.02 and worst <= 0.1,
    )
    reliable = np.array([check[1:3] for check in checks if check[0]])
    for subject, share in zip(("marginals", "log Z"), reliable.mean(axis=0), strict=True):
        measured = f"{share:.1%}, in the {len(reliable)} of {len(checks)} calls that were reliable"
        section.target(f"90% of the intervals hold the truth, for {subject}", measured, share >= 0.9)
    bounded = sum(check[3] for check in checks)
    section.target("The certain bounds always hold", f"{bounded} of {len(checks)}", bounded == len(checks))
    section.target("At most a fifth over the time", f"{max(overruns):.2f} of the time", max(overruns) <= 1.2)
    return section.markdown()


def _check(
    problem: Problem, rough: sepset.Approximation, truth: list[Any], log_z: float
) -> tuple[bool, float, bool, bool]:
    """Whether a result is reliable, the share of its intervals that hold, and whether those on log Z do."""
    holds = [
        np.abs(rough[name].values - true) <= rough.error(name).values + 1e-9
        for name, true in zip(problem.model.variables, truth, strict=True)
    ]
    low, high = rough.log_z_bounds
    share = np.concatenate(_unobserved(problem, holds)).mean()
    return rough.reliable, share, abs(rough.log_z - log_z) <= rough.log_z_error, low <= log_z <= high
