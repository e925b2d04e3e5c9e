"""Wide models are refused before anything large is allocated, or answered from the part that matters."""

import itertools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracle import complete_graph, grid

import sepset
from sepset.engine.execution import arena
from sepset.runtime.memory import parse_bytes

QUESTIONS = [
    lambda p: p.log_z,
    lambda p: p.marginals(),
    lambda p: p[0],
    lambda p: p.decode("junction-tree"),
    lambda p: p.joint([0, 1]),
]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(("count", "memory"), [(29, "1MB"), (30, None), (90, None), (90, "1000PB")])
def test_too_wide_is_refused_before_allocating(question, count, memory):
    posterior = sepset.infer(complete_graph(count), memory=memory, order="min-fill")
    sepset.infer(grid(3, 3)).marginals()  # Loading the kernels allocates too.
    tracemalloc.start()
    with pytest.raises(
        sepset.TooWideError, match=r"width \d+ and 2\^\d+ operations; .*needs .*budget|budget.*needs"
    ):
        question(posterior)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000


def test_the_stated_cost_is_the_budget_that_marginals_need():
    model = grid(12, 12)
    needed = sepset.JunctionTree(model, order="min-fill").cost.bytes
    assert sepset.JunctionTree(model, order="min-fill", memory=needed).cost.bytes == needed
    assert sepset.JunctionTree(model, order="min-fill", memory=needed - 1).cost.bytes < needed


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "40MB", "20MB"])
def test_the_cost_predicts_what_is_allocated(memory):
    tree = sepset.JunctionTree(grid(17, 17), order=range(289), memory=memory)
    sepset.infer(grid(9, 9), memory=4096).marginals()  # Loading the kernels allocates too.
    arena._idle.clear()
    predicted = tree.cost.bytes
    tracemalloc.start()
    tree.infer().marginals()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak == pytest.approx(predicted, rel=0.25)
    assert peak <= (parse_bytes(memory) or math.inf)


def test_a_joint_too_large_to_store_is_refused():
    with pytest.raises(sepset.TooWideError):
        sepset.infer(grid(1, 50)).joint(range(50))


def test_evidence_can_rescue_a_tree_that_is_too_wide():
    tree = sepset.JunctionTree(complete_graph(90))
    marginal = tree.infer(dict.fromkeys(range(1, 90), 0))[0]
    assert marginal.values == pytest.approx(np.array([2.0**89, 1, 1]) / (2.0**89 + 2), rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
def test_a_wide_bayesian_network_answers_what_needs_only_a_narrow_part(compiled):
    roots = [sepset.Factor([root], [0.25, 0.75]) for root in range(120)]
    pairs = list(itertools.combinations(range(120), 2))
    both = [sepset.Factor([*pair, pair], [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]) for pair in pairs]
    model = sepset.Model.bayesian(dict.fromkeys([*range(120), *pairs], 2), roots + both)
    evidence = {(0, 1): 0}
    posterior = sepset.JunctionTree(model).infer(evidence) if compiled else sepset.infer(model, evidence)
    assert [posterior[root][1] for root in range(3)] == pytest.approx([3 / 7, 3 / 7, 3 / 4])
    assert math.exp(posterior.log_evidence) == pytest.approx(7 / 16)
    assert posterior.marginals()[0, 2][1] == pytest.approx(3 / 7 * 3 / 4)
    states = posterior.sample(3000, seed=0).states
    assert states[:, :3].mean(axis=0) == pytest.approx([3 / 7, 3 / 7, 3 / 4], abs=0.04)
    assert np.array_equal(states[:, 120:], states[:, pairs].prod(axis=-1))


def test_a_budget_that_no_slicing_could_meet_is_named_as_the_cause():
    with pytest.raises(sepset.TooWideError, match=r"However it is sliced.*budget is 2 MB"):
        sepset.infer(grid(1, 20_000), memory="2MB").marginals()


def test_slices_that_fall_back_to_logs_are_held_to_the_work_limit():
    edges = list(itertools.combinations(range(16), 2))
    model = sepset.Model.pairwise(np.zeros((16, 3)), edges, 300 * np.eye(3), log=True)
    limit = 3 * sepset.JunctionTree(model, "min-fill", memory="1MB").cost.seconds
    with pytest.raises(sepset.TooWideError, match="as logs"):
        sepset.infer(model, order="min-fill", memory="1MB", work_limit=limit).marginals()


def test_scoring_does_not_wait_long_for_the_models_own_z():
    tree = sepset.JunctionTree(complete_graph(25), "min-fill")
    assert tree.cost.is_feasible
    with pytest.warns(UserWarning, match="log_evidence is left empty"):
        scored = tree.score(pd.DataFrame(np.zeros((1, 24), int)), [24])
    assert scored["P(24=1)"][0] == pytest.approx(1 / (2**24 + 2))


def test_sensitivities_too_large_for_the_budget_are_refused():
    model = sepset.Model({0: 1000, 1: 1000}, [sepset.Factor([0, 1], np.ones((1000, 1000)))])
    with pytest.raises(sepset.TooWideError, match="derivatives by 1,000,000 entries"):
        sepset.infer(model, memory="60MB").sensitivity(0, 0)


@pytest.mark.parametrize(
    "option",
    [
        {"memory": "lots"},
        {"memory": -1},
        {"threads": 0},
        {"threads": 1.5},
        {"work_limit": 0},
        {"work_limit": "1h"},
        {"work_limit": math.nan},
        {"executor": 4},
        {"progress": True},
    ],
)
def test_bad_limits_are_refused(option):
    with pytest.raises(sepset.ModelError, match=next(iter(option))):
        sepset.infer(grid(2, 2), **option)


def test_a_model_that_needs_petabytes_whole_gets_advice_that_can_work():
    model = sepset.Model.pairwise(np.ones((46, 2)), list(itertools.combinations(range(46), 2)), 1 + np.eye(2))
    with pytest.raises(sepset.TooWideError, match=r" PB.*raise work_limit=") as refused:
        sepset.infer(model, order="min-fill", memory="8GB", threads=1).marginals()
    assert "memory=" not in str(refused.value)
    assert sepset.estimate(model, order="min-fill", memory="8GB", threads=1, work_limit=3e6).is_feasible
