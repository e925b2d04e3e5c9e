"""Solving generated decision networks, against pyAgrum's Shafer-Shenoy solver for influence diagrams."""

import math
from typing import Any

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, typical
from benchmarks.report import Section, averages, duration, times

# Nodes, decisions, and the states of each variable.
_SIZES = (
    (20, 1, 2), (20, 2, 3), (20, 4, 2), (20, 4, 3), (20, 8, 2), (40, 10, 2), (50, 3, 3), (50, 10, 2),
    (100, 5, 2), (100, 5, 3), (100, 10, 2), (200, 3, 4), (200, 5, 3), (200, 8, 2), (200, 10, 2),
)  # fmt: skip
# A node's parents are among this many before it, which bounds the treewidth.
_WINDOW = 6
_LIMIT = 8


def generated(nodes: int, decisions: int, states: int) -> sepset.DecisionNetwork:
    """Evenly spaced decisions. Each observes one recent variable and affects the next, and has one utility.

    Other variables have up to three parents, and a last utility is over the last two.
    """
    rng, size = np.random.default_rng([nodes, decisions, states]), nodes - decisions - 1
    places = {(number + 1) * size // (decisions + 1) for number in range(decisions)}
    names = [f"{'d' if at in places else 'x'}{at}" for at in range(size)]

    def recent(at: int, count: int, least: int = 0) -> list[str]:
        earlier = [name for name in names[max(least, at - _WINDOW) : at] if name[0] == "x"]
        return rng.permutation(earlier)[:count].tolist()

    factors, known, scopes = [], {}, [names[-2:]]
    for at, name in enumerate(names):
        if at in places:
            known[name] = recent(at, 1)
            scopes.append([name, *recent(min(at + 4, size), 1, least=at)])
        else:
            parents = recent(at, int(rng.integers(1, 4)))
            parents[:1] = [names[at - 1]] if at - 1 in places else parents[:1]
            rows = rng.dirichlet(np.ones(states), [states] * len(parents))
            factors.append(sepset.Factor([*parents, name], rows))
    utilities = [sepset.Utility(scope, rng.uniform(-50, 100, [states] * len(scope))) for scope in scopes]
    return sepset.DecisionNetwork(dict.fromkeys(names, states), factors, known, utilities)


def _sepset(network: sepset.DecisionNetwork) -> tuple[float, float]:
    models.warm_up()
    network.solve()
    seconds, value = typical(lambda: network.solve().expected_utility)
    return seconds, value


def _pyagrum(network: sepset.DecisionNetwork) -> tuple[float, float]:
    from pyagrum.influence_diagram import ShaferShenoyLIMIDInference

    diagram = sepset.to_pyagrum(network)

    def solve() -> Any:
        engine = ShaferShenoyLIMIDInference(diagram)
        engine.addNoForgettingAssumption(list(network.decisions))
        engine.makeInference()
        return engine.MEU()["mean"]

    return typical(solve, _LIMIT)


def decisions() -> str:
    """Decision networks.

    `benchmarks/decisions.py` generates each network: evenly spaced decisions that each observe one
    variable, and chance variables with up to three parents. Utilities count as nodes. Hidden variables
    link the decisions, so a policy can grow exponentially with their number; "Largest policy" counts
    its situations. Each time runs from the network in memory to the expected utility, with nothing
    reused. pyAgrum's `ShaferShenoyLIMIDInference` is given the order of decisions, and is stopped after
    8 s.
    """
    section = Section(
        "Nodes", "Decisions", "States", "Largest policy", "sepset", "pyAgrum", "pyAgrum / sepset"
    )
    ratios = []
    for nodes, count, states in _SIZES:
        network = generated(nodes, count, states)
        largest = max(map(len, network.solve().policy.values()))
        (seconds, value), peer = isolated(_sepset, network), isolated(_pyagrum, network)
        if not isinstance(peer, Failure):
            peer = peer[0] if math.isclose(peer[1], value, rel_tol=1e-9) else Failure("utilities differ")
        ratio = None if isinstance(peer, Failure) else peer / seconds
        ratios += [ratio] if ratio else []
        section.add(nodes, count, states, f"{largest:,}", duration(seconds), duration(peer), times(ratio))
    section.target(
        "2x pyAgrum, at equal expected utility",
        f"{averages(ratios)}, least {times(min(ratios))}",
        min(ratios) >= 2,
    )
    return section.markdown()
