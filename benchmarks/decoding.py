"""One-off decoding, against sepset's own marginals and toulbar2's branch and bound.

`python -m benchmarks.decoding [--proven]` runs only the problems that are past the treewidth.
"""

import csv
import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, timed, typical
from benchmarks.report import Section, duration, times
from sepset.runtime.kernels import process

_DECIMALS = 7
_FORBIDDEN = 1e7
_SECONDS, _SAME_SCORE = 10, 1e-4
_FAMILIES = {"Promedas": "Promedas", "pdb": "protein", "Segmentation": "vision", "ImageAlignment": "vision"}


class _Result(NamedTuple):
    seconds: float
    log_score: float
    is_proven: bool
    upper_bound: float = math.inf


def _sepset(model: sepset.Model, evidence: dict[Any, Any]) -> tuple[float, float, float]:
    models.warm_up()
    # Once untimed, so that neither question alone pays for the first touch of memory.
    sepset.infer(model, evidence).marginals()
    marginals, _ = typical(
        lambda: [each.values for each in sepset.infer(model, evidence).marginals().values()]
    )
    decode, assignment = typical(lambda: sepset.infer(model, evidence).decode().assignment, at_least=3)
    return marginals, decode, model.log_score(assignment)


def _toulbar2(model: sepset.Model, evidence: dict[Any, Any], limit: int = 0) -> _Result:
    """Its search alone, without the time that it takes to be given the model."""
    import pytoulbar2

    network, names = pytoulbar2.CFN(_FORBIDDEN, resolution=_DECIMALS), list(model.variables)
    positions = {name: at for at, name in enumerate(names)}
    for name, labels in model.variables.items():
        network.AddVariable(f"v{positions[name]}", range(len(labels)))
    for factor in model.factors:
        costs = np.minimum(factor.log_values.max() - factor.log_values, _FORBIDDEN)
        network.AddFunction([positions[name] for name in factor.scope], costs.ravel().tolist())
    for name, seen in evidence.items():
        network.AddFunction(
            [positions[name]], [_FORBIDDEN * (label != seen) for label in model.variables[name]]
        )
    seconds, (states, *_) = timed(lambda: network.Solve(timeLimit=limit))
    assignment = {name: model.variables[name][states[at]] for name, at in positions.items()}
    return _Result(seconds, model.log_score(assignment), not 0 < 0.98 * limit < seconds)


def decode() -> str:
    """Decoding narrow models.

    One-off, with planning and fetching the answers included. toulbar2 is timed once, on its search
    alone.
    """
    section = Section("Model", "Marginals", "Decode", "toulbar2", "toulbar2 / decode")
    shares, losses = {}, 0
    for name, model, evidence in models.bayesian_networks() + models.competition_models():
        marginals, seconds, score = isolated(_sepset, model, evidence)
        peer = isolated(_toulbar2, model, evidence)
        if not isinstance(peer, Failure):
            peer = peer.seconds if abs(peer.log_score - score) < _SAME_SCORE else Failure("scores differ")
        ratio = None if isinstance(peer, Failure) else peer / seconds
        shares[name], losses = seconds / marginals, losses + (ratio is not None and ratio < 1)
        section.add(name, duration(marginals), duration(seconds), duration(peer), times(ratio))
    worst = max(shares, key=shares.__getitem__)
    section.target(
        "No slower than all marginals",
        f"at most {times(shares[worst])} their time, on {worst}",
        shares[worst] <= 1,
    )
    return f"{section.markdown()}\n\ntoulbar2 is faster on {losses} of these {len(shares)} models."


def _load(path: Path) -> tuple[sepset.Model, dict[Any, Any]]:
    model, findings = sepset.load(path), path.with_suffix(".evid")
    return model, sepset.load_evidence(findings, model) if findings.exists() else {}


def _sepset_past_the_treewidth(path: Path, seconds: float | None) -> _Result:
    model, evidence = _load(path)
    process.mode = "always"
    sepset.infer(model, evidence, threads=1).decode(seconds=0.5)  # Loads machine code.
    taken, best = typical(lambda: sepset.infer(model, evidence, threads=1).decode(seconds=seconds))
    return _Result(taken, best.log_score, best.exact, best.upper_bound)


def _toulbar2_past_the_treewidth(path: Path) -> _Result:
    model, evidence = _load(path)
    results = [_toulbar2(model, evidence, _SECONDS)]
    if results[0].seconds < 1:
        results += [_toulbar2(model, evidence, _SECONDS) for _ in range(2)]
    return sorted(results)[len(results) // 2]


def _problems(proven: bool) -> list[tuple[str, Path, float]]:
    """Each with its best known log score."""
    (table,) = models.data("map/REFERENCE.tsv")
    return [
        (row["model"], table.with_name(f"{row['model']}.uai.gz"), float(row["best_log_score"]))
        for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t")
        if (row["proven"] == "yes") == proven
    ]


def _time_to_prove(result: _Result | Failure, best: float) -> float | Failure:
    if isinstance(result, Failure):
        return result
    if not result.is_proven:
        return Failure("time")
    return result.seconds if abs(result.log_score - best) < _SAME_SCORE else Failure("scores differ")


def proofs() -> str:
    """Proving the best assignment.

    Problems of the UAI 2014 MAP track and the UAI 2008 evaluation whose optimum is known, on one
    thread. sepset was tuned on these.
    """
    section, ratios, longest = (
        Section("Model", "sepset", "toulbar2", "toulbar2 / sepset"),
        defaultdict(list),
        0.0,
    )
    for name, path, best in _problems(proven=True):
        ours = _time_to_prove(isolated(_sepset_past_the_treewidth, path, None), best)
        peer = _time_to_prove(isolated(_toulbar2_past_the_treewidth, path), best)
        ratio = None if isinstance(ours, Failure) or isinstance(peer, Failure) else peer / ours
        longest = max(longest, math.inf if isinstance(ours, Failure) else ours)
        for prefix, family in _FAMILIES.items():
            ratios[family] += [ratio] if ratio and name.startswith(prefix) else []
        section.add(name, duration(ours), duration(peer), times(ratio))
    section.target(
        f"Each is proved in under {_SECONDS} s", f"at most {duration(longest)}", longest < _SECONDS
    )
    mean = statistics.geometric_mean(ratio for family in ratios.values() for ratio in family)
    section.target("2x toulbar2 on Promedas, protein and vision (geometric mean)", times(mean), mean >= 2)
    means = {family: statistics.geometric_mean(found) for family, found in ratios.items()}
    listed = ", ".join(f"{family} {times(mean)}" for family, mean in means.items())
    section.target("No family is slower", listed, min(means.values()) >= 1)
    return section.markdown()


def best_found() -> str:
    """The best assignment found in a fixed time.

    The log score that each engine reaches in 10 s, on the problems of the UAI 2014 MAP track whose
    optimum is not known.
    """
    section = Section("Model", "sepset", "toulbar2", "Best known", "Below best known", "sepset's upper bound")
    shortfalls, losses = [], 0
    for name, path, best in _problems(proven=False):
        ours, peer = (
            isolated(_sepset_past_the_treewidth, path, _SECONDS),
            isolated(_toulbar2_past_the_treewidth, path),
        )
        score, theirs = (getattr(result, "log_score", -math.inf) for result in (ours, peer))
        shortfalls.append((best - score) / abs(best))
        losses += score < theirs - _SAME_SCORE
        scores = (f"{figure:.3f}" for figure in (score, theirs, best))
        section.add(
            name,
            *scores,
            f"{round(shortfalls[-1], 5) + 0:.3%}",
            f"{getattr(ours, 'upper_bound', math.inf):.3f}",
        )
    worst = round(max(shortfalls), 5) + 0
    section.target(
        f"Within 0.5% of the best known in {_SECONDS} s", f"at most {worst:.3%} below", worst <= 0.005
    )
    section.target("At least toulbar2's score", f"lower on {losses} of {len(shortfalls)}", losses == 0)
    return section.markdown()
