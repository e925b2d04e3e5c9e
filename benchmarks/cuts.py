"""Graph cuts and alpha-expansion against PyMaxflow, from arrays to labels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import sepset
from benchmarks.isolation import Failure, isolated, peak_bytes, reset_peak, typical
from benchmarks.report import Section, duration, times

_SEED_WEIGHT = 1e9
_LONGEST = 120


class Image(NamedTuple):
    scores: np.ndarray
    smoothness: Any


class Graph(NamedTuple):
    scores: np.ndarray
    edges: np.ndarray
    weights: np.ndarray


def _smooth_field(points: Any, waves: float) -> np.ndarray:
    """A sum of random waves, about `waves` of them to a side of the unit cube."""
    random = np.random.default_rng(1)
    return sum(
        np.sin(2 * np.pi * (sum(axis * random.normal(0, waves / 2) for axis in points) + random.random()))
        for _ in range(6)
    )


def _regions(shape: tuple[int, ...], labels: int) -> np.ndarray:
    points = [axis / length for axis, length in zip(np.indices(shape, sparse=True), shape, strict=True)]
    field = _smooth_field(points, 1 + shape[0] / 128)
    return np.digitize(field, np.quantile(field, np.arange(1, labels) / labels))


def noisy(shape: tuple[int, ...], noise: float, labels: int = 2) -> Image:
    """Regions of levels 0, 1... with Gaussian noise, scored by their true likelihood."""
    seen = _regions(shape, labels) + np.random.default_rng(0).normal(0, noise, shape)
    return Image(-((seen[..., None] - np.arange(labels)) ** 2) / (2 * noise**2), 2 / len(shape))


def seeded(side: int) -> Image:
    """A disc and its background with ten seed pixels each, and rewards that fall across edges."""
    random, (rows, columns) = np.random.default_rng(0), np.indices((side, side)) / side - 0.5
    radius = np.hypot(rows, columns)
    seen = (radius < 0.3) + random.normal(0, 0.05, radius.shape)
    scores = np.zeros((side, side, 2))
    for label, region in enumerate((radius < 0.25, radius > 0.35)):
        scores.reshape(-1, 2)[random.choice(np.flatnonzero(region), 10), label] = -np.inf
    return Image(scores, [np.exp(-(np.diff(seen, axis=axis) ** 2) / 0.125) for axis in (0, 1)])


def irregular(count: int) -> Graph:
    """A Delaunay mesh of random points, numbered along one axis, with noisy regions and random weights."""
    from scipy.spatial import Delaunay

    random = np.random.default_rng(0)
    points = random.random((count, 2))
    points = points[points[:, 0].argsort()]
    starts, heads = Delaunay(points).vertex_neighbor_vertices
    edges = np.column_stack([np.repeat(np.arange(count), np.diff(starts)), heads])
    edges = edges[edges[:, 0] < edges[:, 1]]
    seen = (_smooth_field(points.T, 8) > 0) + random.normal(0, 1, count)
    return Graph(-((seen[:, None] - np.arange(2)) ** 2) / 2, edges, random.uniform(0.3, 1, len(edges)))


def shuffled(count: int) -> Graph:
    """The same mesh, with its nodes numbered at random."""
    mesh, numbers = irregular(count), np.random.default_rng(2).permutation(count)
    return Graph(mesh.scores[numbers.argsort()], numbers[mesh.edges], mesh.weights)


def _sepset(problem: Image | Graph) -> np.ndarray:
    if isinstance(problem, Image):
        return sepset.decode_grid(
            *problem, method="expansion" if problem.scores.shape[-1] > 2 else None
        ).states
    pairs = np.zeros((len(problem.edges), 2, 2))
    pairs[:, 0, 0] = pairs[:, 1, 1] = problem.weights
    return sepset.infer(sepset.Model.pairwise(problem.scores, problem.edges, pairs, log=True)).decode().states


def _pymaxflow(problem: Image | Graph) -> np.ndarray:
    import maxflow

    shape, labels = problem.scores.shape[:-1], problem.scores.shape[-1]
    if labels > 2:
        return maxflow.fastmin.aexpansion_grid(-problem.scores, problem.smoothness * (1 - np.eye(labels)))
    count = int(np.prod(shape))
    graph = maxflow.Graph[float](
        count, len(problem.edges) if isinstance(problem, Graph) else count * len(shape)
    )
    nodes = graph.add_grid_nodes(shape)
    if isinstance(problem, Graph):
        graph.add_edges(problem.edges[:, 0], problem.edges[:, 1], problem.weights, problem.weights)
    elif isinstance(problem.smoothness, float):
        graph.add_grid_edges(
            nodes, problem.smoothness, maxflow.vonNeumann_structure(len(shape), directed=True), True
        )
    else:
        for axis, weights in enumerate(problem.smoothness):
            graph.add_edges(
                *(np.delete(nodes, end, axis).ravel() for end in (-1, 0)), weights.ravel(), weights.ravel()
            )
    graph.add_grid_tedges(nodes, *(np.minimum(-problem.scores[..., label], _SEED_WEIGHT) for label in (1, 0)))
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def _score(problem: Image | Graph, states: np.ndarray) -> float:
    own = np.take_along_axis(problem.scores, states.astype(int)[..., None], -1).sum()
    if isinstance(problem, Graph):
        return own + problem.weights[states[problem.edges[:, 0]] == states[problem.edges[:, 1]]].sum()
    rewards = (
        [problem.smoothness] * states.ndim if isinstance(problem.smoothness, float) else problem.smoothness
    )
    return own + sum(
        (reward * (np.diff(states, axis=axis) == 0)).sum() for axis, reward in enumerate(rewards)
    )


def _measure(
    solve: Callable[[Any], np.ndarray], small: Image | Graph, problem: Image | Graph
) -> tuple[float, int, float]:
    solve(small)
    idle = reset_peak()
    seconds, states = typical(lambda: solve(problem), _LONGEST, at_least=3)
    return seconds, peak_bytes() - idle, _score(problem, states)


def _race(problem: Image | Graph) -> list[tuple[float, int, float]]:
    shape = problem.scores.shape
    small = (
        irregular(5000)
        if isinstance(problem, Graph)
        else noisy((100, 100, 10)[: len(shape) - 1], 1, shape[-1])
    )
    _sepset(small)  # Compile here, where no limit on time applies.
    results = [isolated(_measure, solve, small, problem) for solve in (_sepset, _pymaxflow)]
    assert not any(isinstance(result, Failure) for result in results), results
    return results


def cuts() -> str:
    """Graph cuts.

    From arrays to labels, so sepset's time on the mesh includes `Model.pairwise`. The inputs are
    generated in `benchmarks/cuts.py`, and the two engines' scores must agree to 1e-11. A peak is the
    growth beyond the inputs. PyMaxflow is told its sizes in advance, and has one thread.
    """
    section = Section("Input", "sepset", "PyMaxflow", "Ratio", "sepset's peak", "PyMaxflow's peak")
    images = {
        f"{side * side / 1e6:.0f} MP, {name} noise": (noisy, (side, side), noise)
        for side in (1000, 2000)
        for name, noise in (("low", 0.4), ("high", 1.5))
    } | {"128³ volume": (noisy, (128,) * 3, 1.0)}
    others = {
        "mesh of 1,000,000 nodes": (irregular, 10**6),
        "that mesh, numbered at random": (shuffled, 10**6),
        "32 x 32": (noisy, (32, 32), 0.7),
        "1 MP, 20 seed pixels": (seeded, 1000),
    }
    ratios, memory = {}, {}
    for name, (build, *arguments) in (images | others).items():
        (ours, our_peak, our_score), (theirs, their_peak, their_score) = _race(build(*arguments))
        assert np.isclose(our_score, their_score, rtol=1e-11, atol=0), f"the scores differ on {name}"
        ratios[name], memory[name] = theirs / ours, our_peak / max(1, their_peak)
        peaks = (f"{peak / 1e6:,.0f} MB" for peak in (our_peak, their_peak))
        section.add(name, duration(ours), duration(theirs), times(ratios[name]), *peaks)
    worst, hungriest = min(images, key=ratios.get), max(images, key=memory.get)
    section.target(
        "4x PyMaxflow on noisy images and the volume",
        f"at least {times(ratios[worst])}, on {worst}",
        ratios[worst] >= 4,
    )
    section.target(
        "At most half its memory on those", f"at most {memory[hungriest]:.0%}", memory[hungriest] <= 0.5
    )
    for name, goal in zip(others, (2, 2, 0.5, 4), strict=True):
        section.target(f"{goal}x on {name}", times(ratios[name]), ratios[name] >= goal)
    mesh = next(iter(others))
    section.target("No more than its memory on the mesh", f"{memory[mesh]:.0%}", memory[mesh] <= 1)
    return section.markdown()


def expansion() -> str:
    """Alpha-expansion.

    Noisy images with a Potts reward. Both engines run until no move gains.
    """
    section, ratios, gaps = (
        Section("Input", "sepset", "PyMaxflow", "Ratio", "sepset's score is higher by"),
        [],
        [],
    )
    for side, labels, noise in ((256, 4, 0.7), (512, 8, 1.0), (400, 16, 2.0)):
        (ours, _, our_score), (theirs, _, their_score) = _race(noisy((side, side), noise, labels))
        ratios.append(theirs / ours)
        gaps.append((our_score - their_score) / abs(their_score))
        section.add(
            f"{side} x {side}, {labels} labels",
            duration(ours),
            duration(theirs),
            times(ratios[-1]),
            f"{gaps[-1]:+.4%}",
        )
    section.target("2x `fastmin.aexpansion_grid`", f"at least {times(min(ratios))}", min(ratios) >= 2)
    section.target("A score within 0.1%", f"at worst {min(gaps):+.4%}", min(gaps) >= -0.001)
    return section.markdown()
