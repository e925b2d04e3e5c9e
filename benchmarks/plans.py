"""The quality of plans, and the speed at which the engine runs them."""

import threading
import time
from statistics import mean
from typing import Any

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import Failure, isolated, timed, typical
from benchmarks.report import Section, duration, times
from sepset.inference.planner import REUSED, Planner
from sepset.inference.settings import check_settings
from sepset.model.evidence import resolve
from sepset.runtime.kernels import kernel
from sepset.runtime.machine import atomic_read, atomic_write

SEARCH_SECONDS = 3
LARGE = ("CSP_11", "ObjectDetection_33", "barley", "munin1", "link")


def _plan(model: sepset.Model, evidence: dict[Any, Any]) -> tuple[float, float]:
    models.warm_up()
    # The whole plan, as the references are. A cost would count the repeated work of any slices.
    planner = Planner(model, check_settings(model.variables, None))
    seconds, job = timed(lambda: planner.planned_job(resolve(model.variables, evidence), runs=REUSED))
    return seconds, job.plan.log2_operations


def _cotengra(model: sepset.Model, evidence: dict[Any, Any]) -> float:
    import cotengra

    free = [name for name, labels in model.variables.items() if name not in evidence and len(labels) > 1]
    symbols = {name: cotengra.get_symbol(at) for at, name in enumerate(free)}
    scopes = [[symbols[name] for name in factor.scope if name in symbols] for factor in model.factors]
    sizes = {symbols[name]: len(model.variables[name]) for name in free}
    search = cotengra.HyperOptimizer(
        minimize="flops", max_time=SEARCH_SECONDS, max_repeats=10**6, parallel=False
    )
    return timed(lambda: search.search([scope for scope in scopes if scope], (), sizes))[1].contraction_cost(
        log=2
    )


def plans() -> str:
    """Plans.

    The log2 of one forward pass's multiply-adds, unsliced, after the search that a `JunctionTree`
    makes, under each model's evidence. The reference is the best of up to four annealing runs of 2 s,
    given to one decimal. cotengra's `HyperOptimizer` gets 3 s and its default methods, on the model
    less its evidence; unlike the other two, it does not drop the states that zeros rule out.
    """
    section = Section("Model", "Search", "sepset", "Reference", "Difference", "cotengra")
    reference, gaps, longest = models.reference(), {}, 0.0
    for name, model, evidence in models.competition_models(very_wide=True):
        seconds, found = isolated(_plan, model, evidence)
        peer, expected = isolated(_cotengra, model, evidence), float(reference[name]["log2_ops_annealed"])
        gaps[name], longest = found - expected, max(longest, seconds)
        shown = duration(peer) if isinstance(peer, Failure) else f"{peer:.1f}"
        section.add(name, duration(seconds), f"{found:.2f}", expected, f"{gaps[name]:+.2f}", shown)
    worst = max(gaps, key=gaps.__getitem__)
    section.target(
        "Within a factor of 2 of the reference", f"at most {gaps[worst]:+.2f}, on {worst}", gaps[worst] <= 1
    )
    section.target("Below it on average", f"{mean(gaps.values()):+.3f}", mean(gaps.values()) < 0)
    section.target(f"At most {SEARCH_SECONDS} s of search", duration(longest), longest <= SEARCH_SECONDS)
    return section.markdown()


@kernel
def _volley(counter: np.ndarray, side: int, rounds: int) -> None:
    for turn in range(side, 2 * rounds, 2):
        while atomic_read(counter, 0) != turn:
            pass
        atomic_write(counter, 0, turn + 1)


def _core_to_core() -> float:
    """The seconds that a cache line takes from one core to another: far more if they share no cache."""
    counter, rounds = np.zeros(1, np.int64), 200_000
    _volley(counter, 0, 0)
    other = threading.Thread(target=_volley, args=(counter, 1, rounds))
    other.start()
    start = time.perf_counter()
    _volley(counter, 0, rounds)
    other.join()
    return (time.perf_counter() - start) / (2 * rounds)


def _passes(model: sepset.Model) -> tuple[int, float, float, float, float]:
    models.warm_up()
    alone, shared = (sepset.JunctionTree(model, threads=threads) for threads in (1, 2))
    for tree in (alone, shared):
        tree.infer().marginals()
    both, _ = typical(lambda: alone.infer().marginals())
    forward, _ = typical(lambda: alone.infer().log_z)
    return (
        alone.cost.operations,
        both,
        forward,
        typical(lambda: shared.infer().marginals())[0],
        _core_to_core(),
    )


def steps() -> str:
    """Large steps.

    All marginals on a compiled tree with no evidence, on one thread. Each backward step is two
    products, so all marginals take three times the multiply-adds of Z. "Each" divides the time of both
    passes by the multiply-adds of the forward pass alone. "Core to core" is the time that a cache line
    takes from one core to the other. Near 170 ns, the two virtual cores share no cache, and a second
    thread gains little on steps that fit in one.

    The models that miss a target have steps with little arithmetic for each entry, so they wait on
    memory. One thread copies each gradient, reads off the beliefs and finds each table's range, which
    limits the gain from a second.
    """
    section = Section(
        "Model", "Multiply-adds", "Both passes", "Each", "Both / Z alone", "Two threads", "Core to core"
    )
    each, gains, extra = {}, {}, {}
    for name, model, _ in models.bayesian_networks() + models.competition_models():
        if name in LARGE:
            operations, both, forward, shared, hop = isolated(_passes, model)
            each[name], gains[name], extra[name] = both / operations * 1e9, both / shared, both / forward
            cells = f"{each[name]:.2f} ns", times(extra[name]), times(gains[name]), f"{hop * 1e9:.0f} ns"
            section.add(name, f"{operations:,}", duration(both), *cells)
    slow, unshared = (
        [name for name in LARGE if miss(name)]
        for miss in (lambda at: each[at] > 0.4, lambda at: gains[at] < 1.6)
    )
    section.target(
        "At most 0.4 ns for each multiply-add",
        f"over on {', '.join(slow)}" if slow else "on all five",
        not slow,
    )
    section.target(
        "Two threads 1.6x faster than one",
        f"under on {', '.join(unshared)}" if unshared else "on all five",
        not unshared,
    )
    section.target(
        "All marginals in at most 4x the time of Z",
        f"at most {times(max(extra.values()))}",
        max(extra.values()) <= 4,
    )
    return section.markdown()
