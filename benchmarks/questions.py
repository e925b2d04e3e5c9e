"""Scoring tables against pyAgrum's row loop, and the questions beyond marginals."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import sepset
from benchmarks import models
from benchmarks.contestants import PyAgrum, pyagrum_settings
from benchmarks.isolation import isolated, time_limit, timed, typical
from benchmarks.report import Section, duration, times

_TABLES = {"alarm": (100_000, 200), "hepar2": (100_000, 200), "pigs": (20_000, 100), "munin": (20_000, 100)}
_UNTUNED = {"narrow-50": (100_000, 0), "sparse-400": (20_000, 0)}
_SECONDS_OF_ROWS = 3


def _cases(model: sepset.Model, count: int) -> tuple[dict[Any, np.ndarray], list[Any]]:
    """Each cell's state, or -1 if it is empty, and the targets."""
    random = np.random.default_rng(0)
    states, targets = (
        models.forward_samples(model, count, random),
        random.choice(list(model.variables), 3, replace=False).tolist(),
    )
    return {
        name: np.where(random.random(count) < 0.4, states[name], -1)
        for name in model.variables
        if name not in targets
    }, targets


def frame_of(model: sepset.Model, cases: dict[Any, np.ndarray]) -> Any:
    import pandas as pd

    return pd.DataFrame(
        {
            name: np.array([*map(str, model.variables[name]), ""], object)[states]
            for name, states in cases.items()
        }
    )


def _sepset(model: sepset.Model, count: int) -> tuple[float, np.ndarray]:
    models.warm_up()
    cases, targets = _cases(model, count)
    frame = frame_of(model, cases)
    seconds, scored = typical(lambda: sepset.JunctionTree(model).score(frame, targets), at_least=3)
    return seconds / count, scored.iloc[:, :-2].to_numpy()


def _pyagrum(model: sepset.Model, count: int, algorithm: str, threads: int) -> tuple[float, np.ndarray]:
    (cases, targets), peer = _cases(model, count), PyAgrum(model, algorithm, threads)
    engine, aliases = peer.algorithm(peer.network), [peer.names[name] for name in targets]
    engine.setTargets(set(aliases))
    spent, answers = 0.0, []
    while len(answers) < count and spent < _SECONDS_OF_ROWS:
        row = len(answers)
        evidence = {peer.names[name]: int(states[row]) for name, states in cases.items() if states[row] >= 0}
        with time_limit():
            start = time.perf_counter()
            engine.setEvidence(evidence)
            engine.makeInference()
            posteriors = [engine.posterior(alias) for alias in aliases]
            spent += time.perf_counter() - start
        answers.append(peer.numbers(posteriors))
    return spent / len(answers), np.array(answers)


def _write_distinct_cases(model: sepset.Model, count: int, path: Path) -> list[Any]:
    cases, targets = _cases(model, count + count // 50)
    frame = frame_of(model, cases).drop_duplicates().head(count)
    assert len(frame) == count
    frame.to_csv(path, index_label="id")
    return targets


def _command(arguments: list[Any]) -> tuple[float, int]:
    """From a small parent, since a child's peak starts at its parent's size."""
    seconds, (_, status, usage) = timed(lambda: os.wait4(subprocess.Popen(arguments).pid, 0), limit=120)
    assert status == 0
    return seconds, usage.ru_maxrss * 1024


def scoring() -> str:
    """Scoring a table.

    From a pandas frame of text labels to a pandas frame, for three random targets, with 40% of the
    other cells observed at random. sepset's time includes making the tree and its plan. pyAgrum loops
    over as many of the same rows as it can in 3 s, with its targets set, and is given each row's
    evidence ready made. Times are for each row. The last row of the table is the whole `sepset score`
    process, timed once.
    """
    section = Section("Network", "Rows", "sepset", "pyAgrum", "Ratio")
    problems = {name: model for name, model, _ in models.bayesian_networks() + models.generated_networks()}
    for name, (count, goal) in (_TABLES | _UNTUNED).items():
        _sepset(problems[name], 100)  # Compile here, where no limit on time applies.
        ours, answers = isolated(_sepset, problems[name], count)
        runs = [
            isolated(_pyagrum, problems[name], count, *options)
            for options in pyagrum_settings(problems[name])
        ]
        theirs, expected = min((run for run in runs if isinstance(run, tuple)), key=lambda run: run[0])
        assert np.allclose(answers[: len(expected)], expected, rtol=0, atol=1e-8), (
            f"the answers differ on {name}"
        )
        section.add(name, f"{count:,}", duration(ours), duration(theirs), times(theirs / ours))
        if goal:
            section.target(f"{goal}x pyAgrum on {name}", times(theirs / ours), theirs / ours >= goal)
    with tempfile.TemporaryDirectory() as folder:
        cases, count = Path(folder, "cases.csv"), 10**6
        targets = isolated(_write_distinct_cases, problems["alarm"], count, cases)
        command = [
            Path(sys.executable).with_name("sepset"),
            "score",
            models.data("bn/alarm.bif.gz")[0],
            cases,
        ]
        seconds, peak = isolated(
            _command, [*command, *(f"-t{name}" for name in targets), "-o", Path(folder, "out.csv")]
        )
    section.add("alarm, CSV to CSV", f"{count:,}", duration(seconds / count), "-", "-")
    section.target(
        "A million distinct rows in under 6 s and 500 MB",
        f"{duration(seconds)}, {peak / 1e6:.0f} MB",
        seconds < 6 and peak < 5e8,
    )
    return section.markdown()


def _questions(model: sepset.Model, evidence: dict[Any, Any], samples: int) -> dict[str, float]:
    tree, free = sepset.JunctionTree(model), [name for name in model.variables if name not in evidence]
    target = max(free[::20], key=lambda name: np.count_nonzero(tree.infer(evidence)[name].values))
    asks = {
        "marginals()": lambda posterior: posterior.marginals(),
        "decode()": lambda posterior: posterior.decode(),
        "top(100)": lambda posterior: posterior.top(100),
        "max_marginals()": lambda posterior: posterior.max_marginals(),
        "joint, 3 variables": lambda posterior: posterior.joint(free[:: len(free) // 3][:3]),
        "marginal_map, 5 variables": lambda posterior: posterior.marginal_map(free[:: len(free) // 5][:5]),
        "information": lambda posterior: posterior.information(target),
        "impacts": lambda posterior: posterior.impacts(target),
        "sensitivity": lambda posterior: posterior.sensitivity(target, model.variables[target][0]),
        "sample": lambda posterior: posterior.sample(samples, seed=0),
    }
    found = {
        name: typical(lambda ask=ask: ask(tree.infer(evidence)), limit=60, at_least=3)[0]
        for name, ask in asks.items()
    }
    return found | {"labels": np.count_nonzero(tree.infer(evidence)[target].values)}


def questions() -> str:
    """Other questions.

    On a compiled tree, with evidence on a tenth of the variables.
    """
    counts = {"alarm": 10**6, "munin": 10**4, "sparse-400": 10**4}
    problems = {name: rest for name, *rest in models.bayesian_networks() + models.generated_networks()}
    alarm, munin, _ = found = [isolated(_questions, *problems[name], count) for name, count in counts.items()]
    section = Section("Question", *counts)
    for question in list(alarm)[:-1]:
        sizes = [f" for {count:,}" * (question == "sample") for count in counts.values()]
        section.add(
            question,
            *(duration(seconds[question]) + size for seconds, size in zip(found, sizes, strict=True)),
        )
    section.target("A million samples of alarm in under 1 s", duration(alarm["sample"]), alarm["sample"] < 1)
    ratio = munin["top(100)"] / munin["decode()"]
    section.target("`top(100)` in at most 20x one `decode`, on munin", times(ratio), ratio <= 20)
    passes = munin["information"] / munin["marginals()"] / munin["labels"]
    section.target(
        "Ranking munin takes a few passes for each label",
        f"{times(passes)} `marginals()` for each of {munin['labels']}",
        passes <= 4,
    )
    return section.markdown()
