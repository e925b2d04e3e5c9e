"""One-off decoding, against sepset's own marginals and toulbar2's branch and bound."""

from typing import Any

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, timed, typical
from benchmarks.report import Section, duration, times

_DECIMALS = 7
_FORBIDDEN = 1e7


def _sepset(model: sepset.Model, evidence: dict[Any, Any]) -> tuple[float, float, float]:
    models.warm_up()
    # Once untimed, so that neither question alone pays for the first touch of memory.
    sepset.infer(model, evidence).marginals()
    marginals, _ = typical(
        lambda: [each.values for each in sepset.infer(model, evidence).marginals().values()]
    )
    decode, assignment = typical(lambda: sepset.infer(model, evidence).decode().assignment, at_least=3)
    return marginals, decode, model.log_score(assignment)


def _toulbar2(model: sepset.Model, evidence: dict[Any, Any]) -> tuple[float, float]:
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
    seconds, (states, *_) = timed(network.Solve)
    return seconds, model.log_score(
        {name: model.variables[name][states[at]] for name, at in positions.items()}
    )


def decode() -> str:
    section = Section("Model", "Marginals", "Decode", "toulbar2", "toulbar2 / decode")
    shares, losses = {}, 0
    for name, model, evidence in models.bayesian_networks() + models.competition_models():
        marginals, seconds, score = isolated(_sepset, model, evidence)
        peer = isolated(_toulbar2, model, evidence)
        if not isinstance(peer, Failure):
            peer = peer[0] if abs(peer[1] - score) < 1e-4 else Failure("scores differ")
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
