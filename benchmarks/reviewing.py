"""Credible intervals and tornadoes, beside one query."""

from functools import partial
from typing import Any

import sepset
from benchmarks.isolation import typical
from benchmarks.models import data, random_evidence
from benchmarks.report import Section, duration, times
from sepset.runtime.kernels import process

_TASKS = {
    "interval": ("alarm", 100, lambda posterior, name, label: posterior.interval(name)),
    "tornado": ("munin", 20, lambda posterior, name, label: posterior.tornado(name, label).to_frame()),
}


def _ask(model: sepset.Model, evidence: Any, question: Any, *more: Any) -> Any:
    return question(sepset.infer(model, evidence), *more)


def reviewing() -> str:
    """Intervals and tornadoes.

    Each is a one-off query under five sets of random evidence, for the first variable that has no finding,
    beside a one-off query of all marginals. The interval is of a fit to 2,000 samples.
    """
    mode, process.mode = process.mode, "always"
    section = Section("Task", "Network", "Findings", "Marginals", "The task", "Ratio")
    for task, (network, most, question) in _TASKS.items():
        model, ratios = sepset.load(data(f"bn/{network}.bif.gz")[0]), []
        if task == "interval":
            model = sepset.fit(model, sepset.infer(model).sample(2000, seed=0).to_frame())
        for evidence in random_evidence(model, 5):
            name = next(name for name in model.variables if name not in evidence)
            query, _ = typical(partial(_ask, model, evidence, sepset.Posterior.marginals))
            own, _ = typical(partial(_ask, model, evidence, question, name, model.variables[name][0]))
            ratios.append(own / query)
            section.add(task, network, len(evidence), duration(query), duration(own), times(ratios[-1]))
        section.target(
            f"The {task} in at most {most} queries' time",
            f"at most {times(max(ratios))}",
            max(ratios) <= most,
        )
    process.mode = mode
    return section.markdown()
