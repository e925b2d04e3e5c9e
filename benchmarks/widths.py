"""Treewidth: the time to a proof on small graphs, and upper bounds beside goatd's at equal time."""

import math
from itertools import combinations, product

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, timed
from benchmarks.report import Section, duration

# goatd may take twice its budget, so sepset is given the time that goatd really took.
GOATD_BUDGET_MS = 1000
PROOF_SECONDS = 10


def _graph(edges: list[tuple[int, int]]) -> sepset.Model:
    return sepset.Model.pairwise(np.ones((np.max(edges) + 1, 2)), edges, np.ones((2, 2)))


def _grid(side: int) -> sepset.Model:
    lines = list(product(range(side), range(side - 1)))
    across = [(side * row + column, side * row + column + 1) for row, column in lines]
    return _graph(across + [(side * row + column, side * (row + 1) + column) for column, row in lines])


def _petersen() -> sepset.Model:
    pairs = list(combinations(range(5), 2))
    return _graph([(a, b) for a, b in combinations(range(10), 2) if not {*pairs[a]} & {*pairs[b]}])


def _proof(model: sepset.Model) -> tuple[float, sepset.Treewidth]:
    return timed(lambda: sepset.treewidth(model, math.inf), 60)


def _contest(model: sepset.Model) -> tuple[float, int, float, sepset.Treewidth]:
    import goatd

    edges = {pair for factor in model.factors for pair in combinations(sorted(factor.scope), 2)}
    graph = goatd.Graph(len(model.variables), sorted(edges))
    allowed, theirs = timed(lambda: goatd.decompose(graph, budget_ms=GOATD_BUDGET_MS))
    sepset.treewidth(_grid(5))
    taken, found = timed(lambda: sepset.treewidth(model, allowed))
    assert sepset.width(model, found.order) == found.upper
    return allowed, theirs.treewidth, taken, found


def treewidth() -> str:
    """Treewidth.

    Each model's whole graph, without evidence, goes to goatd's default portfolio with a budget of 1 s,
    which it may overrun. sepset then gets the time that goatd really took, with its machine code
    already loaded. Both use one thread. Proofs are timed in a new process, loading included. sepset's
    annealing schedules were tuned partly on these models; on large or random graphs the two are about
    level.
    """
    section = Section("Model", "Variables", "goatd's time", "goatd", "sepset", "Lower bound", "sepset's time")
    sepset.treewidth(_grid(5))  # So that the processes below find machine code to load.
    gaps, proofs, failed = {}, 0, []
    for path in models.data("uai/*.uai.gz"):
        name, model = path.name.split(".")[0], sepset.load(path)
        if isinstance(outcome := isolated(_contest, model), Failure):
            failed.append(name)
            section.add(name, f"{len(model.variables):,}", duration(outcome), *"----")
            continue
        allowed, theirs, taken, found = outcome
        gaps[name], proofs = found.upper - theirs, proofs + found.exact
        lower = "proven" if found.exact else found.lower
        section.add(
            name, f"{len(model.variables):,}", duration(allowed), theirs, found.upper, lower, duration(taken)
        )
    wider, narrower = [name for name, gap in gaps.items() if gap > 0], sum(gap < 0 for gap in gaps.values())
    section.target(
        "No wider than goatd at equal time",
        f"of {len(gaps)}, {narrower} narrower and {proofs} proven; wider on {', '.join(wider) or 'none'}",
        not wider and not failed,
    )
    for name, model, expected in (
        ("The student network", sepset.load("examples/student.uai"), 3),
        ("The Petersen graph", _petersen(), 4),
        ("The 6 x 6 grid", _grid(6), 6),
        ("alarm", sepset.load(models.data("bn/alarm.bif.gz")[0]), 4),
    ):
        seconds, found = isolated(_proof, model)
        section.target(
            f"{name} proven {expected} in {PROOF_SECONDS} s, in a new process",
            f"{found}, in {duration(seconds)}",
            found.lower == found.upper == expected and seconds < PROOF_SECONDS,
        )
    return section.markdown()
