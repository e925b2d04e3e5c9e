"""A diagnostic network of noisy-ORs, against Quickscore in 50 digits."""

from decimal import Decimal, localcontext
from functools import partial

import numpy as np

import sepset
from benchmarks.isolation import timed, typical
from benchmarks.report import Section, duration

_DISEASES, _FINDINGS, _NEGATIVE = [f"d{at}" for at in range(200)], [f"f{at}" for at in range(1000)], 60
_CHECKED = {12: 200, 20: 2}


def diagnostic_network(seed: int) -> sepset.Model:
    rng = np.random.default_rng(seed)
    priors = rng.uniform(0.001, 0.05, len(_DISEASES))
    factors = [
        sepset.Factor([name], [1 - prior, prior]) for name, prior in zip(_DISEASES, priors, strict=True)
    ]
    for name in _FINDINGS:
        causes = rng.choice(_DISEASES, rng.integers(10, 41), replace=False).tolist()
        chances = dict(zip(causes, rng.uniform(0.05, 0.9, len(causes)), strict=True))
        factors.append(sepset.Factor.noisy_or(name, chances, leak=rng.uniform(0.001, 0.02)))
    return sepset.Model.bayesian(dict.fromkeys(_DISEASES + _FINDINGS, 2), factors)


def quickscore(model: sepset.Model, evidence: dict[str, int], diseases: list[str]) -> list[float]:
    """Inclusion and exclusion over the positive findings, depth first so that a term changes few products."""
    gates = {name: model.table(name) for name in evidence}
    spared = {name: [1 - Decimal(chance) for chance in gate.parameters] for name, gate in gates.items()}
    priors = {name: tuple(map(Decimal, model.table(name).values)) for name in _DISEASES}
    present, totals = {name: prior[1] for name, prior in priors.items()}, [Decimal(0)] * (1 + len(diseases))

    def absent(
        finding: str, present: dict[str, Decimal], term: Decimal
    ) -> tuple[dict[str, Decimal], Decimal]:
        present = present.copy()
        for cause, chance in zip(gates[finding].scope[:-1], spared[finding], strict=False):
            before, present[cause] = priors[cause][0] + present[cause], present[cause] * chance
            term *= (priors[cause][0] + present[cause]) / before
        return present, term * spared[finding][-1]

    def add(positive: list[str], present: dict[str, Decimal], term: Decimal) -> None:
        shares = [1, *(present[name] / (priors[name][0] + present[name]) for name in diseases)]
        totals[:] = [total + term * share for total, share in zip(totals, shares, strict=True)]
        for at, finding in enumerate(positive):
            add(positive[at + 1 :], *absent(finding, present, -term))

    with localcontext(prec=50):
        term = Decimal(1)
        for finding in (name for name, label in evidence.items() if not label):
            present, term = absent(finding, present, term)
        add([name for name, label in evidence.items() if label], present, term)
        return [float(total / totals[0]) for total in totals[1:]]


def gates() -> str:
    """Gates.

    A generated diagnostic network: 200 diseases, and 1,000 findings that are each a noisy-OR of 10 to
    40 of them. 60 findings are negative. Times are of `infer`, planning included, in a warm process.
    The error is against Quickscore in 50-digit arithmetic, for every disease with 12 positive findings,
    and for the two likeliest with 20.
    """
    section = Section("Network", "Positive findings", "All diseases", "Relative error", "Ranking every test")
    slowest, errors, rankings = dict.fromkeys(_CHECKED, 0.0), [], []
    for seed in (1, 2, 3):
        model = diagnostic_network(seed)
        for positive, checked in list(_CHECKED.items())[
            : 1 + (seed == 3)
        ]:  # Quickscore takes a minute for 20.
            evidence = {name: int(at < positive) for at, name in enumerate(_FINDINGS[: positive + _NEGATIVE])}
            ask = partial(sepset.infer, model, evidence)
            seconds, found = typical(lambda ask=ask: ask().marginals(_DISEASES), 300)
            likeliest = sorted(_DISEASES, key=lambda name, found=found: -found[name][1])[:checked]
            exact = np.array(quickscore(model, evidence, likeliest))
            errors.append(abs(np.array([found[name][1] for name in likeliest]) / exact - 1).max())
            if is_ranked := positive == 12:
                rankings.append(timed(partial(ask().information, likeliest[0], _FINDINGS), 300)[0])
            slowest[positive] = max(slowest[positive], seconds)
            ranking = duration(rankings[-1]) if is_ranked else ""
            section.add(seed, positive, duration(seconds), f"{errors[-1]:.0e}", ranking)
    section.target("12 positive findings in under 30 ms", duration(slowest[12]), slowest[12] < 0.03)
    section.target("20 in under 10 s", duration(slowest[20]), slowest[20] < 10)
    section.target("Agreement with Quickscore to 1e-9", f"{max(errors):.0e}", max(errors) < 1e-9)
    section.target("Ranking every test in under 2 s", duration(max(rankings)), max(rankings) < 2)
    return section.markdown()
