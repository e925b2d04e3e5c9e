"""Wide models: time and memory under a budget, refusals, and Dask workers."""

import math
import resource
import time

import numpy as np

import sepset
from benchmarks.isolation import apart, peak_bytes, reset_peak, timed
from benchmarks.models import data, warm_up
from benchmarks.report import Section, duration, times
from sepset.engine.execution import arena
from sepset.runtime.memory import format_bytes, parse_bytes

_LIMIT = 300
_BUDGETS = {
    "linkage_15": ("4GB", "128MB"),
    "linkage_23": ("4GB", "128MB"),
    "Grids_15": (None, "128MB", "16MB"),
    "linkage_11": (None, "128MB", "16MB"),
    "20 x 300 grid": ("4GB", "256MB"),
    "clique of 22": ("4GB", "16MB"),
}


def _model(name: str) -> sepset.Model:
    random = np.random.default_rng(0)
    if name.endswith("grid"):
        rows, _, columns, _ = name.split()
        index = np.arange(int(rows) * int(columns)).reshape(int(rows), -1)
        neighbours = ((index[1:], index[:-1]), (index[:, 1:], index[:, :-1]))
        edges, labels = np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in neighbours]), 2
    elif name.startswith("clique"):
        edges, labels = np.transpose(np.triu_indices(int(name.split()[-1]), 1)), 3
    else:
        (path,) = data(f"uai/{name}.uai.gz")
        return sepset.load(path)
    nodes, pairs = (
        random.uniform(0.5, 2, shape) for shape in ((edges.max() + 1, labels), (len(edges), labels, labels))
    )
    return sepset.Model.pairwise(nodes, edges, pairs)


def _warm(**options) -> None:
    warm_up()
    sepset.infer(_model("12 x 12 grid"), memory="20KB", **options).marginals()
    arena._idle.clear()


def _all_marginals(posterior: sepset.Posterior) -> np.ndarray:
    return np.concatenate([marginal.values for marginal in posterior.marginals().values()])


def _under_budget(name: str, memory: str | None) -> tuple[float, int, sepset.Cost, np.ndarray]:
    model = _model(name)
    _warm()
    seconds, found = timed(lambda: _all_marginals(sepset.infer(model, memory=memory)), _LIMIT)
    return seconds, *apart(_peak_and_cost, name, memory), found


def _peak_and_cost(name: str, memory: str | None) -> tuple[int, sepset.Cost]:
    tree = sepset.JunctionTree(_model(name), memory=memory)
    _warm()
    idle = reset_peak()
    tree.infer().marginals()
    return peak_bytes() - idle, tree.cost


def _capped(name: str) -> tuple[float, bool]:
    model = _model(name)
    _warm()
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    start = time.perf_counter()
    try:
        sepset.infer(model).marginals()
    except sepset.TooWideError:
        return time.perf_counter() - start, False
    return time.perf_counter() - start, True


def _on_dask(name: str, workers: int) -> tuple[float, float, np.ndarray]:
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(_warm)
        _warm()
        tree = sepset.JunctionTree(_model(name), executor=client)
        planning, _ = timed(lambda: tree.cost, _LIMIT)
        runs = [timed(lambda: _all_marginals(tree.infer()), _LIMIT) for _ in range(3)]
    return planning, sorted(seconds for seconds, _ in runs)[1], runs[0][1]


def wide() -> str:
    """Wide models.

    All marginals in a new, warm process. The time is one run of `infer`, planning included. The slices,
    the peak and its prediction are those of a `JunctionTree`, the peak being the growth of the
    process's resident memory, planning included. Dask times are the median of three queries on a tree
    that is already planned, with one thread for each worker.

    The competition's published answers for linkage_15 are not those of its file. They give probability
    zero to state 0 of variable 57, which an assignment of positive weight has, and log10 Z as -76.6058,
    where sepset and a plain elimination with `numpy.einsum` both find -73.872907. Every other model
    matches its published answers.
    """
    section = Section("Model", "Budget", "Slices", "One-off time", "Peak memory", "Predicted")
    seconds, answers, errors, shares, worst = {}, {}, [], [], 0.0
    for name, budgets in _BUDGETS.items():
        for memory in budgets:
            seconds[name, memory], peak, cost, found = apart(_under_budget, name, memory)
            worst = max(worst, float(abs(found - answers.setdefault(name, found)).max()))
            shares.append(peak / (parse_bytes(memory) or math.inf))
            errors += [abs(cost.bytes / peak - 1)] if peak > 50e6 else []
            time_taken = duration(seconds[name, memory])
            section.add(
                name,
                memory or "default",
                cost.slices,
                time_taken,
                format_bytes(peak),
                format_bytes(cost.bytes),
            )
    slowest = max(seconds[name, "4GB"] for name in ("linkage_15", "linkage_23"))
    section.target(
        "linkage_15 and linkage_23 in 4 GB: under 60 s", f"at most {duration(slowest)}", slowest < 60
    )
    ratio = max(seconds[name, "128MB"] / seconds[name, None] for name in ("Grids_15", "linkage_11"))
    section.target(
        "Grids_15 and linkage_11 in 128 MB: at most 8x as long", f"at most {times(ratio)}", ratio <= 8
    )
    section.target("The same marginals under every budget", f"within {worst:.0e}", worst < 1e-10)
    section.target("Peak memory within the budget", f"at most {max(shares):.0%} of it", max(shares) <= 1)
    section.target("Peaks over 50 MB predicted within 25%", f"within {max(errors):.0%}", max(errors) <= 0.25)
    for name, is_solved, most in (
        ("relational_1", False, 10),
        ("200 x 200 grid", False, 10),
        ("relational_5", True, 5),
    ):
        taken, was_solved = apart(_capped, name)
        goal = f"{name} {'solved' if is_solved else 'refused'} in {most} s, in a process capped at 4 GB"
        section.target(goal, duration(taken), was_solved == is_solved and taken < most)
    for name in ("linkage_23", "clique of 22"):
        (_, one, _), (planning, two, found) = apart(_on_dask, name, 1), apart(_on_dask, name, 2)
        measured = (
            f"{times(one / two)}: {duration(one)} and {duration(two)}, after {duration(planning)} of planning"
        )
        section.target(f"Two Dask workers 1.6x as fast as one on {name}", measured, one / two >= 1.6)
        difference = abs(found - answers[name]).max()
        section.target(
            f"The same marginals on Dask for {name}", f"within {difference:.0e}", difference < 1e-10
        )
    return section.markdown()
