"""Estimates, intervals and bounds, against enumeration and exact inference.

A tiny work limit rules the exact route out, and a tiny memory budget splits the buckets of a small model.
"""

import itertools
import json
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from oracle import CASES, COMPILED_ONLY, Case, assert_probabilities_equal, grid_edges, random_grid

import sepset
from sepset.inference.approximation import runs
from sepset.inference.approximation.intervals import estimates_of
from sepset.inference.approximation.runs import Group, Tally

pytestmark = COMPILED_ONLY


def sampled(model, *evidence, seconds=0.2, seed=0, **limits):
    rough = sepset.infer(model, *evidence, work_limit=1e-12, **limits).approximate(seconds, seed)
    assert not rough.exact
    return rough


def assert_near(rough, marginals, log_z):
    """Within three times the half-widths, which a sound interval all but never misses."""
    low, high = rough.log_z_bounds
    assert low <= log_z <= high
    assert abs(rough.log_z - log_z) <= 3 * rough.log_z_error
    for name, expected in marginals.items():
        assert rough[name].values.sum() == pytest.approx(1)
        assert (abs(rough[name].values - expected) <= 3 * rough.error(name).values + 1e-12).all()


def assert_near_exact(rough, posterior):
    assert_near(rough, {name: table.values for name, table in posterior.marginals().items()}, posterior.log_z)


def spin_glass(side, strength):
    random, edges = np.random.default_rng(0), grid_edges((side, side))
    couplings = random.uniform(-strength, strength, (len(edges), 1, 1)) * [[1, -1], [-1, 1]]
    return sepset.Model.pairwise(random.uniform(0.5, 2, (side * side, 2)), edges, np.exp(couplings))


@given(CASES)
@settings(max_examples=100)
def test_any_small_model_is_exact_or_within_its_intervals(case):
    if case.log_z == -math.inf:
        with pytest.raises(sepset.ImpossibleEvidenceError):
            sepset.infer(case.model, case.evidence, case.likelihoods).approximate()
        return
    exact = sepset.infer(case.model, case.evidence, case.likelihoods).approximate()
    assert (exact.exact, exact.log_z_error, exact.log_z_bounds) == (True, 0, (exact.log_z, exact.log_z))
    for name in case.names:
        assert_probabilities_equal(exact[name].values, case.joint([name]))
        assert not exact.error(name).values.any()
    rough = sampled(case.model, case.evidence, case.likelihoods, seconds=0.02)
    assert_near(rough, {name: case.joint([name]) for name in case.names}, case.log_z)


@pytest.mark.parametrize("seed", range(4))
def test_split_buckets_with_zeros_and_every_kind_of_evidence(seed):
    random = np.random.default_rng(seed)
    variables = {name: list(range(2 + name % 2)) for name in range(12)}
    factors = []
    for pair in itertools.combinations(variables, 2):
        table = random.uniform(0.3, 2, [len(variables[name]) for name in pair])
        table[-1, -1] *= random.random() > 0.15
        factors.append(sepset.Factor(pair, table))
    case = Case(variables, factors, {0: 0, 1: {0, 2}}, {3: [0.1, 3, 1]})
    rough = sampled(case.model, case.evidence, case.likelihoods, memory="100KB", seed=seed)
    assert rough.log_z_bounds[1] > case.log_z + 0.01
    assert rough.reliable
    assert_near(rough, {name: case.joint([name]) for name in case.names}, case.log_z)


def test_gates_with_and_without_evidence():
    random, causes = np.random.default_rng(0), [f"d{at}" for at in range(14)]
    factors = [sepset.Factor([name], [0.9, 0.1]) for name in causes]
    for at in range(20):
        chances = {name: random.uniform(0.2, 0.9) for name in random.choice(causes, 8, False).tolist()}
        factors.append(sepset.Factor.noisy_or(f"f{at}", chances, leak=0.01))
    model = sepset.Model.bayesian(dict.fromkeys([factor.scope[-1] for factor in factors], 2), factors)
    evidence = {f"f{at}": int(at < 9) for at in range(12)}
    rough = sampled(model, evidence, memory="500KB", seconds=0.4)
    assert rough.reliable
    assert list(rough.marginals()) == list(model.variables)
    assert_near_exact(rough, sepset.infer(model, evidence))


@pytest.mark.parametrize("limits", [{"threads": 1}, {}, {"executor": ThreadPoolExecutor(3)}])
def test_a_grid_on_one_thread_on_several_and_on_an_executor(limits):
    model, shares = spin_glass(14, 1), []
    rough = sampled(model, memory="3MB", seconds=0.5, progress=shares.append, **limits)
    assert rough.reliable
    assert_near_exact(rough, sepset.infer(model))
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_it_keeps_to_the_memory_budget():
    posterior = sepset.infer(spin_glass(40, 1), memory="24MB")
    posterior.approximate(0.05)
    tracemalloc.start()
    try:
        posterior.approximate(2)
        assert tracemalloc.get_traced_memory()[1] < 24e6
    finally:
        tracemalloc.stop()


def test_a_hopeless_model_says_that_nothing_is_known():
    rough = sepset.infer(spin_glass(50, 20), memory="8MB").approximate(0.2, seed=0)
    low, high = rough.log_z_bounds
    assert not rough.reliable
    assert rough.log_z_error == pytest.approx(max(high - rough.log_z, rough.log_z - low))
    assert rough.error(0).values == pytest.approx([rough[0].values.max()] * 2)
    assert "unreliable" in repr(rough)


def test_workers_that_disagree_widen_the_intervals():
    def worker(log_z, probability):
        group = Group(1000, log_z + math.log(1000), np.array([probability]), 1e-3)
        return Tally(-10, 10, dict.fromkeys(range(16), group))

    assert estimates_of([worker(0, 0.2), worker(0, 0.2)], 0).errors < 0.001
    assert estimates_of([worker(0, 0.2), worker(0, 0.6)], 0).errors > 0.2
    assert not estimates_of([worker(0, 0.2), worker(3, 0.2)], 0).is_reliable


def test_one_worker_alone_is_not_trusted():
    group = Group(1000, math.log(1000), np.array([0.2]), 1e-3)
    assert not estimates_of([Tally(-10, 10, dict.fromkeys(range(16), group)), Tally()], 0).is_reliable


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_hold_with_huge_logs(seed):
    edges, random = grid_edges((3, 3)), np.random.default_rng(seed)
    factors = [sepset.Factor.from_log(list(edge), random.normal(0, 1e8, (2, 2))) for edge in edges]
    model = sepset.Model(dict.fromkeys(range(9), 2), factors)
    low, high = sampled(model, seconds=0.05).log_z_bounds
    assert low <= sepset.infer(model).log_z <= high


def test_evidence_that_no_particle_satisfies_is_an_error():
    pigeons = sepset.Model.pairwise(
        np.ones((21, 20)), list(itertools.combinations(range(21), 2)), 1 - np.eye(20)
    )
    with pytest.raises(sepset.TooWideError, match="found a joint state with any weight"):
        sepset.infer(pigeons).approximate(0.1)


def test_search_gives_the_lower_bound_if_no_particle_survives(monkeypatch):
    run = runs.run_particles
    monkeypatch.setattr(runs, "run_particles", lambda *given: run(*given)._replace(log_mean=-math.inf))
    posterior = sepset.infer(model := random_grid(3, 3), {0: 1}, {1: [0.5, 3]})
    rough = sampled(model, {0: 1}, {1: [0.5, 3]}, seconds=0.05, executor=ThreadPoolExecutor(1))
    assert not rough.reliable
    assert rough.log_z_bounds == pytest.approx((posterior.decode().log_score, posterior.log_z))
    assert (rough.error(0)[1], rough.error(1)[1]) == (0, 1)


def test_ctrl_c_gives_the_estimates_so_far(monkeypatch):
    model, run, finished = random_grid(8, 8), runs.run_particles, []

    def interrupted(*arguments):
        if len(finished) == 3:
            raise KeyboardInterrupt
        finished.append(run(*arguments))
        return finished[-1]

    monkeypatch.setattr(runs, "run_particles", interrupted)
    with pytest.raises(sepset.ApproximationInterrupt) as raised:
        sampled(model, seconds=30, threads=1)
    assert_near_exact(raised.value.best, sepset.infer(model))


def test_the_result_as_a_frame_and_as_a_pickle():
    rough = sampled(sepset.load("examples/asia.bif"), {"xray": "yes"}, seconds=0.05)
    frame = pickle.loads(pickle.dumps(rough)).to_frame().set_index(["variable", "label"])
    assert frame.loc["cancer", "yes"].tolist() == [rough["cancer"]["yes"], rough.error("cancer")["yes"]]
    assert frame.loc["xray", "yes"].tolist() == [1, 0]
    assert list(rough.marginals(["cancer"])) == ["cancer"]


@pytest.mark.parametrize("seconds", [0, -1, math.inf, math.nan, "5", None])
def test_a_bad_time_is_refused(seconds):
    with pytest.raises(sepset.ModelError, match="seconds must be"):
        sepset.infer(random_grid(2, 2)).approximate(seconds)


def test_the_commands(command, tmp_path):
    asia = ("examples/asia.bif", "-e", "xray=yes", "--approximate", 0.2)
    assert "The answer is exact" in command("marginals", *asia)[1]
    found = json.loads(command("marginals", *asia, "--work-limit", 1e-12, "--json", "-t", "cancer")[1])
    assert not found["exact"]
    assert abs(found["marginals"]["cancer"]["yes"] - 0.488711) < 3 * found["errors"]["cancer"]["yes"] < 0.2
    assert json.loads(command("z", *asia, "--json")[1])["log_z"] == pytest.approx(math.log(0.11029004))

    sepset.save(spin_glass(50, 20), path := tmp_path / "glass.uai")
    assert "--approximate SECONDS" in command("z", path, "--order", "min-fill")[2]
    status, out, err = command("z", path, "--approximate", 0.2, "--memory", "8MB")
    assert (status, "unreliable" in out, "nothing is known" in err) == (0, True, True)
