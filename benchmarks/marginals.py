"""All marginals, against pyAgrum and pgmpy: repeated queries on one tree, and one-off queries."""

from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks import models
from benchmarks.contestants import Evidence, Pgmpy, PyAgrum, Sepset, pyagrum_settings
from benchmarks.isolation import SECONDS, Failure, isolated, peak_bytes, timed, typical
from benchmarks.report import Section, averages, chart, duration, times

QUERIES = 200
SECONDS_OF_QUERIES = 3
PGMPY_SECONDS = 5
# pyAgrum is a thousand times slower on these, which would flatter the mean.
_OUTLIERS = ("link", "munin1")


class Result(NamedTuple):
    seconds: list[float]
    answers: list[np.ndarray]
    peak: int = 0


def _repeat(
    contestant: Any, model: sepset.Model, options: tuple[Any, ...], queries: list[Evidence]
) -> Result:
    limit = PGMPY_SECONDS if contestant is Pgmpy else SECONDS
    if contestant is Sepset:
        models.warm_up()
    engine = contestant(model, *options)
    first, *rest = map(engine.translate, queries)
    _, query = timed(engine.compile, limit)
    timed(lambda: query(first), limit)  # Every engine plans on its first query.
    result = Result([], [])
    for evidence in rest:
        seconds, answer = timed(lambda evidence=evidence: query(evidence), limit)
        result.seconds.append(seconds)
        result.answers.append(engine.numbers(answer))
        if sum(result.seconds) > SECONDS_OF_QUERIES:
            break
    return result


def _once(contestant: Any, model: sepset.Model, options: tuple[Any, ...], evidence: Evidence) -> Result:
    if contestant is Sepset:
        models.warm_up()
    engine = contestant(model, *options)
    translated = engine.translate(evidence)
    seconds, answer = typical(
        lambda: engine.one_off(translated), PGMPY_SECONDS if contestant is Pgmpy else SECONDS
    )
    return Result([seconds], [engine.numbers(answer)], peak_bytes())


def _ratio(peer: Result | Failure, ours: Result) -> float | Failure:
    """How many times longer a peer took, over the queries that both answered, if their answers agree."""
    if isinstance(peer, Failure):
        return peer
    count = min(len(peer.seconds), len(ours.seconds))
    if not np.allclose(peer.answers[:count], ours.answers[:count], rtol=0, atol=1e-8):
        return Failure("NaN" if np.isnan(peer.answers).any() else "answers differ")
    return sum(peer.seconds[:count]) / sum(ours.seconds[:count])


class Race(NamedTuple):
    seconds: dict[str, float | Failure]
    ratios: dict[str, float | None]
    peak: int

    def cells(self) -> list[str]:
        peers = [(duration(self.seconds[peer]), times(ratio)) for peer, ratio in self.ratios.items()]
        return [duration(self.seconds["sepset"]), *(cell for pair in peers for cell in pair)]


def _race(run: Any, model: sepset.Model, given: Any) -> Race:
    ours = isolated(run, Sepset, model, (), given)
    assert not isinstance(ours, Failure), f"sepset failed: {ours}"
    race = Race({"sepset": mean(ours.seconds)}, {}, ours.peak)
    for name, contestant, settings in (("pyAgrum", PyAgrum, pyagrum_settings(model)), ("pgmpy", Pgmpy, [()])):
        results = [isolated(run, contestant, model, options, given) for options in settings]
        outcomes = [(_ratio(result, ours), result) for result in results]
        ratio, best = min(
            outcomes, key=lambda outcome: np.inf if isinstance(outcome[0], Failure) else outcome[0]
        )
        failed = isinstance(ratio, Failure)
        race.seconds[name], race.ratios[name] = (ratio, None) if failed else (mean(best.seconds), ratio)
    return race


def _judge(section: Section, races: dict[str, Race], where: str, average: float, least: float) -> None:
    ratios = {name: ratio for name, race in races.items() if (ratio := race.ratios["pyAgrum"])}
    found, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    section.target(
        f"{where}: geometric mean {average}x pyAgrum",
        f"{averages(ratios.values())}, on {len(ratios)} models",
        found >= average,
    )
    section.target(
        f"{where}: none under {least}x", f"{times(ratios[worst])} on {worst}", ratios[worst] >= least
    )


def repeated() -> str:
    """Repeated queries.

    `JunctionTree(model)` once, then 200 queries. Each has new evidence on a random tenth of the
    variables, and fetches every posterior as an array. Times are means. An engine stops after 3 s of
    queries, and a ratio covers the queries that both engines answered. So for a slow peer it rests on
    few queries, and differs from the ratio of the two means.
    """
    section = Section("Network", "sepset", "pyAgrum", "Ratio", "pgmpy", "Ratio")
    groups = {
        "Public networks but link and munin1": models.bayesian_networks(),
        "Generated networks": models.generated_networks(),
    }
    races = {}
    for where, problems in groups.items():
        for name, model, _ in problems:
            races[name] = _race(_repeat, model, models.random_evidence(model, QUERIES + 1))
            section.add(name, *races[name].cells())
        usual = {problem.name: races[problem.name] for problem in problems if problem.name not in _OUTLIERS}
        _judge(section, usual, where, 100, 20)
    rows = [(name, race.seconds) for name, race in races.items()]
    return f"{chart('repeated', 'One query on a compiled tree', rows)}\n\n{section.markdown()}"


def one_off() -> str:
    """One-off queries.

    From a model in memory to all marginals in a warm process, planning included. The peak is that of
    the whole process. The libDAI and Merlin times are from `REFERENCE.tsv`, not from this run.
    linkage_15 and linkage_23 are under [Wide models](wide.md).
    """
    section = Section(
        "Model", "sepset", "pyAgrum", "Ratio", "pgmpy", "Ratio", "sepset's peak", "libDAI", "Merlin"
    )
    groups = {
        "Public models": models.bayesian_networks() + models.competition_models(),
        "Generated models": models.generated_networks() + models.generated_markov_networks(),
    }
    reference, races, leads = models.reference(), {}, {}
    for where, problems in groups.items():
        for name, model, evidence in problems:
            race = races[name] = _race(_once, model, evidence)
            earlier = [reference.get(name, {}).get(column, "-") for column in ("libdai_s", "merlin_s")]
            if finished := [float(cell) for cell in earlier if cell[0].isdigit()]:
                leads[name] = min(finished) / race.seconds["sepset"]
            shown = [
                duration(float(cell)) if cell[0].isdigit() else cell if cell == "-" else f"failed: {cell}"
                for cell in earlier
            ]
            section.add(name, *race.cells(), f"{race.peak / 1e6:,.0f} MB", *shown)
        _judge(section, {problem.name: races[problem.name] for problem in problems}, where, 10, 2)
    closest = min(leads, key=leads.__getitem__)
    section.target(
        "Ahead of libDAI and Merlin on every model",
        f"least {times(leads[closest])}, on {closest}",
        leads[closest] > 1,
    )
    slowest, largest = (
        max(race.seconds["sepset"] for race in races.values()),
        max(race.peak for race in races.values()),
    )
    section.target(
        "Each in under 3 s and 2 GB",
        f"at most {duration(slowest)} and {largest / 1e6:,.0f} MB",
        slowest < 3 and largest < 2e9,
    )
    rows = [(name, race.seconds) for name, race in races.items()]
    return f"{chart('one-off', 'All marginals, planning included', rows)}\n\n{section.markdown()}"
