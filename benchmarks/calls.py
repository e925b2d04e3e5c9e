"""A call of every public function and every command, and generated inputs for them."""

import pickle
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import sepset
from benchmarks import models
from benchmarks.questions import frame_of

SIZES = (30, 10_000, 100_000)
# For each unit of size. Tables of cases are on a network of the least size.
_ROWS, _PIXELS = 10, 40
_SEQUENCE = 50
# A workbook holds up to 5,000 tables.
_VARIABLES_PER_SHEET = 25
# A decision's tornado solves the network under two other values of each of its numbers.
_VARIABLES_PER_VARIED = 100


def _gated(model: sepset.Model) -> sepset.Model:
    """Noisy-OR gates on the graph of a network."""
    gates = [
        sepset.Factor.noisy_or(child, dict.fromkeys(parents, 0.6), leak=0.1)
        if parents
        else sepset.Factor([child], [0.7, 0.3])
        for *parents, child in (factor.scope for factor in model.factors)
    ]
    return sepset.Model.bayesian(dict.fromkeys(model.variables, 2), gates)


def _with_decisions(model: sepset.Model, random: np.random.Generator) -> sepset.DecisionNetwork:
    """Three decisions along a network, each of which sees one variable and is paid by a later one."""
    places = {f"d{part}": part * len(model.variables) // 4 for part in (1, 2, 3)}
    utilities = [
        sepset.Utility([name, f"x{at + 4}"], random.normal(size=(3, len(model.variables[f"x{at + 4}"]))))
        for name, at in places.items()
    ]
    known = {name: [f"x{at}"] for name, at in places.items()}
    return sepset.DecisionNetwork(
        {**model.variables, **dict.fromkeys(places, 3)}, model.factors, known, utilities
    )


def _coupled_chains(random: np.random.Generator) -> sepset.DynamicModel:
    sizes, lag = {"a": 3, "b": 4, "seen": 5}, sepset.Lag
    scopes = [["a"], ["b"], [lag("a"), "a"], [lag("a"), lag("b"), "b"], ["a", "b", "seen"]]
    shapes = [[3], [4], [3, 3], [3, 4, 4], [3, 4, 5]]
    tables = [random.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]
    return sepset.DynamicModel(sizes, list(map(sepset.Factor, scopes, tables)))


def _fault_tree(events: int, random: np.random.Generator) -> sepset.Model:
    """Layers of OR and AND gates in turn. Neighbours in the first layer share an event."""
    below = [f"e{at}" for at in range(events)]
    factors = [
        sepset.Factor([name], [1 - p, p]) for name, p in zip(below, random.random(events) / 5, strict=True)
    ]
    for layer in count():
        gate, shared = sepset.Factor.all_of if layer % 2 else sepset.Factor.any_of, int(layer == 0)
        groups = [below[at : at + 3 + shared] for at in range(0, len(below), 3)]
        below = [f"g{layer}_{at}" for at in range(len(groups))] if len(groups) > 1 else ["top"]
        factors += map(gate, below, groups)
        if len(groups) == 1:
            break
    return sepset.Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)


def _gaussian_chain() -> sepset.DynamicModel:
    factors = [
        sepset.Factor(["state"], [1 / 3] * 3),
        sepset.Factor([sepset.Lag("state"), "state"], 0.05 + 0.85 * np.eye(3)),
        sepset.Gaussian(["state"], "level", mean=[0, 2, 5], sd=1),
    ]
    return sepset.DynamicModel({"state": 3, "level": float}, factors)


class Inputs:
    """Networks of `size` variables, a table of cases, sequences and a picture, in memory and in files."""

    def __init__(self, size: int, folder: Path) -> None:
        random, self.folder = np.random.default_rng(size), folder
        self.model, self.small = (models.banded_network(each, 7, 3, 0.0) for each in (size, SIZES[0]))
        self.names, self.evidence = list(self.model.variables), {"x3": 0, "x11": 1, f"x{size - 1}": 0}
        self.tables = [(factor.scope, factor.values) for factor in self.model.factors]
        states = models.forward_samples(self.small, _ROWS * size, random)
        cells = {name: np.where(random.random(len(at)) < 0.1, -1, at) for name, at in states.items()}
        self.frame = frame_of(self.small, cells)
        rows, columns = np.indices([round((_PIXELS * size) ** 0.5)] * 2)
        noisy = (np.sin(rows / 9) * np.cos(columns / 13) > 0) + random.normal(0, 0.5, rows.shape)
        self.scores = np.stack([-2 * noisy**2, -2 * (noisy - 1) ** 2], -1)
        self.gated, self.decisions = _gated(self.model), _with_decisions(self.model, random)
        self.dynamic, self.seen = _coupled_chains(random), random.integers(5, size=_ROWS * size)
        self.steps = pd.DataFrame({"id": np.arange(len(self.seen)) // _SEQUENCE, "seen": self.seen})
        self.logs = random.normal(size=(size // 10, len(self.small.log_entries)))
        self.fitted = sepset.fit(
            self.model, frame_of(self.model, models.forward_samples(self.model, 50, random)), prior=1
        )
        self.faults, self.gaussian = _fault_tree(size, random), _gaussian_chain()
        self.levels = self.gaussian.sample(_ROWS * size, seed=0).to_frame()[["level"]]
        self.panel = self.dynamic.sample(_ROWS * size, seed=0).to_frame().assign(id=self.steps["id"])
        self.sheets = models.banded_network(max(SIZES[0], size // _VARIABLES_PER_SHEET), 7, 3, 0.0)
        few = models.banded_network(max(SIZES[0], size // _VARIABLES_PER_VARIED), 7, 3, 0.0)
        self.few_decisions = _with_decisions(few, random)
        sepset.save(self.sheets, folder / "sheets.xlsx")
        self.levels.to_csv(folder / "levels.csv", index=False)
        networks = ("model", "small", "gated", "fitted", "faults")
        for name in (*networks, "decisions", "dynamic", "gaussian"):
            sepset.save(getattr(self, name), folder / f"{name}.json")
        self.steps.to_csv(folder / "steps.csv", index=False)
        self.frame.to_csv(folder / "cases.csv", index=False)
        Image.fromarray(np.clip(80 + 100 * noisy, 0, 255).astype(np.uint8)).save(folder / "noisy.png")


def functions(given: Inputs) -> dict[str, Callable[[], Any]]:
    model, names, folder = given.model, given.names, given.folder
    pairs = {
        f"{first}+{second}": [first, second] for first, second in zip(names[::2], names[1::2], strict=True)
    }
    assignment = dict.fromkeys(names, 0)

    def ask() -> sepset.Posterior:
        return sepset.infer(model, given.evidence)

    def track() -> sepset.Track:
        return given.dynamic.infer({"seen": given.seen})

    return {
        "Model.bayesian, with its factors": lambda: sepset.Model.bayesian(
            model.variables, [sepset.Factor(*table) for table in given.tables]
        ),
        "Model.pairwise": lambda: models.chain(len(names)),
        "list(model.factors)": lambda: list(model.factors),
        "model.log_score": lambda: model.log_score(assignment),
        "model.merge": lambda: model.merge(pairs),
        "model.log_entries": lambda: model.log_entries,
        "model.markov_blanket": lambda: model.markov_blanket("x5"),
        "model.independent": lambda: model.independent(names[0], names[-1], given=["x5"]),
        "model.replace": lambda: model.replace(model.table("x5")),
        "model.add": lambda: model.add({"more": 2}, [sepset.Factor(["more"], [0.5, 0.5])]),
        "model.remove": lambda: model.remove(names[-1:]),
        "model.rename": lambda: model.rename({"x5": "other"}),
        "model.do": lambda: model.do({"x5": 0}),
        "model.set": lambda: model.set("x0", {}, {0: 0.5}),
        "compare": lambda: sepset.compare(model, given.fitted).to_frame(),
        "Model.bayesian, with its gates": lambda: _gated(model),
        "propose_groups": lambda: sepset.propose_groups(model),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "save as JSON": lambda: sepset.save(model, folder / "saved.json"),
        "save as BIF": lambda: sepset.save(model, folder / "saved.bif"),
        "save as UAI": lambda: sepset.save(model, folder / "saved.uai"),
        "load": lambda: sepset.load(folder / "model.json"),
        "save as a workbook": lambda: sepset.save(given.sheets, folder / "saved.xlsx"),
        "to_networkx": lambda: sepset.to_networkx(model),
        "log_z": lambda: ask().log_z,
        "marginals": lambda: [marginal.values for marginal in ask().marginals().values()],
        "marginals().to_frame": lambda: ask().marginals().to_frame(),
        "marginals, with gates": lambda: sepset.infer(given.gated, given.evidence).marginals(),
        "factor_marginals": lambda: ask().factor_marginals(),
        "joint": lambda: ask().joint([names[0], names[-2]]),
        "probability": lambda: ask().probability({"x5": 0}),
        "decode": lambda: ask().decode().assignment,
        "decode(seconds=1)": lambda: ask().decode(seconds=1),
        "decode, with gates": lambda: sepset.infer(given.gated, given.evidence).decode(),
        "top(5)": lambda: ask().top(5),
        "max_marginals": lambda: ask().max_marginals(),
        "marginal_map": lambda: ask().marginal_map(names[:3]),
        "sample(100).to_frame": lambda: ask().sample(100, seed=0).to_frame(),
        "information": lambda: ask().information("x5"),
        "impacts": lambda: ask().impacts("x5"),
        "sensitivity": lambda: ask().sensitivity("x5", 0).top(10),
        "tornado": lambda: ask().tornado("x5", 0)[:10],
        "interval": lambda: sepset.infer(given.fitted, given.evidence).interval("x5"),
        "unsupported": lambda: sepset.infer(given.fitted, given.evidence).unsupported("x5"),
        "mean": lambda: ask().mean("x5"),
        "approximate(seconds=1)": lambda: ask().approximate(seconds=1),
        "importance": lambda: sepset.infer(given.faults).importance("top").to_frame(),
        "cut_sets": lambda: sepset.infer(given.faults).cut_sets("top"),
        "printing the marginals": lambda: [str(marginal) for marginal in ask().marginals().values()],
        "estimate": lambda: sepset.estimate(model),
        "elimination_order": lambda: sepset.elimination_order(model, "min-fill"),
        "width": lambda: sepset.width(model, names),
        "treewidth": lambda: sepset.treewidth(model, seconds=1),
        "eliminate, with its steps": lambda: [step.message for step in sepset.eliminate(model, names).steps],
        "tree.clusters": lambda: sepset.JunctionTree(model, names).clusters,
        "tree.score": lambda: sepset.JunctionTree(given.small).score(given.frame, ["x5"]),
        "fit": lambda: sepset.fit(given.small, given.frame, max_iterations=3),
        "tree.impute": lambda: sepset.JunctionTree(given.small).impute(given.frame),
        "tree.evaluate": lambda: sepset.JunctionTree(given.small).evaluate(given.logs),
        "learn": lambda: sepset.learn(given.frame),
        "learn, TAN": lambda: sepset.learn(given.frame, "tan", "x5"),
        "learn, auto": lambda: sepset.learn(given.frame, "auto", "x5"),
        "learn, on sequences": lambda: sepset.learn(given.panel, sequence="id"),
        "edge_strengths(resamples=3)": lambda: sepset.edge_strengths(given.frame, 3),
        "solve": lambda: given.decisions.solve().expected_utility,
        "value_of_information": lambda: given.decisions.value_of_information("x5", before="d1"),
        "strategy.tornado": lambda: given.few_decisions.solve().tornado()[:10],
        "acceptability": lambda: given.few_decisions.solve().acceptability(50),
        "smoothed": lambda: track().smoothed("a"),
        "filtered": lambda: track().filtered("a"),
        "forecast": lambda: track().forecast("a", 5),
        "best path": lambda: track().decode(),
        "filter().update, n times": lambda: reduce(
            lambda live, seen: live.update({"seen": seen}), given.seen[: len(names)], given.dynamic.filter()
        ),
        "unroll(n)": lambda: given.dynamic.unroll(len(names)),
        "fit, on sequences": lambda: sepset.fit(given.dynamic, given.steps, sequence="id", max_iterations=3),
        "track.mean": lambda: given.gaussian.infer(given.levels).mean("level"),
        "fit, with a Gaussian": lambda: sepset.fit(given.gaussian, given.levels, max_iterations=3),
        "decode_grid": lambda: sepset.decode_grid(given.scores, 1.0),
        "draw": lambda: sepset.draw(ask()).svg(),
        "explain": lambda: sepset.explain(model, names).html(),
        "notebook display": lambda: (model._repr_html_(), ask()._repr_html_()),
    }


def commands(given: Inputs) -> Iterator[tuple[str, list[str]]]:
    findings = [f"-e{name}={label}" for name, label in given.evidence.items()]
    for line in (
        "marginals",
        "marginals --json",
        "marginals --plot out.svg",
        "marginals --do x5=0",
        "z",
        "joint -t x0 -t x5",
        "probability --event x5=0",
        "decode --json",
        "top",
        "max-marginals",
        "marginal-map -t x0 -t x1",
        "information -t x5",
        "impacts -t x5",
        "sensitivity -t x5=0",
        "tornado -t x5=0",
        "marginals --approximate 1",
        "sample -n 100",
        "plan",
        "plan --compare",
        "explain -o out.html",
        "draw -o out.png",
    ):
        name, *options = line.split()
        yield f"sepset {line}", [name, "model.json", *findings, *options]
    for line in (
        "treewidth model.json --seconds 1",
        "convert model.json out.bif",
        "score small.json cases.csv -t x5 -o out.csv",
        "fit small.json cases.csv --max-iterations 3 -o out.json",
        "impute small.json cases.csv -o out.csv",
        "learn cases.csv -o out.json",
        "track dynamic.json steps.csv --sequence id -o out.csv",
        "compare model.json fitted.json",
        "importance faults.json",
        "cut-sets faults.json",
        "decide decisions.json",
        "denoise noisy.png -o out.png",
    ):
        yield f"sepset {line.split()[0]}", line.split()
    yield "sepset marginals, with gates", ["marginals", "gated.json", *findings]
    yield "sepset marginals --interval", ["marginals", "fitted.json", *findings, "-tx5", "--interval", "0.9"]
    yield "sepset convert, from a workbook", ["convert", "sheets.xlsx", "out.json"]
    yield "sepset track, with a Gaussian", ["track", "gaussian.json", "levels.csv", "-o", "out.csv"]
