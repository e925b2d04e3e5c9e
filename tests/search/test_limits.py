"""Decoding past the treewidth: the route that is taken, and the limits on time, work and memory."""

import csv
import json
import pickle
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hard_models import dense_glass, grid_glass, planted
from oracle import COMPILED_ONLY, grid_edges
from public_data import files

import sepset
from sepset.inference.decoding import by_search, routes
from sepset.planning import search as planning
from sepset.search import workspace

pytestmark = COMPILED_ONLY


def refusal_of(model, **limits):
    with pytest.raises(sepset.TooWideError) as raised:
        sepset.infer(model, **limits).decode()
    return raised.value


def test_a_model_far_past_the_treewidth_is_proven_by_default():
    model, expected = planted(60)
    best = sepset.infer(model).decode()
    assert (best.method, best.exact, best.log_score, best.upper_bound) == ("search", True, 0, 0)
    assert best.states.tolist() == expected.tolist()
    assert sepset.JunctionTree(model).infer({0: int(expected[0])}).decode().log_score == 0


def test_a_narrow_model_is_eliminated_with_or_without_a_time():
    posterior = sepset.infer(grid_glass(8))
    assert posterior.decode().method == posterior.decode(seconds=1e-9).method == "junction-tree"


def test_decoding_makes_the_usual_plan_and_no_greedy_order_twice(monkeypatch):
    orders, greedy_order = [], planning.greedy_order
    monkeypatch.setattr(planning, "greedy_order", lambda *how: orders.append(how[1:]) or greedy_order(*how))
    decoded, summed = (sepset.infer(grid_glass(17))._given for _ in range(2))
    routes.searched(by_search.AnytimeSearch(decoded, 1, None, 0.0), may_eliminate=True)
    assert len(orders) == len(set(orders)) > 1
    assert decoded.job.plan.operands.tolist() == summed.whole_job().plan.operands.tolist()


def test_a_wide_tree_searches_before_it_anneals_a_plan_for_the_evidence(monkeypatch):
    monkeypatch.setattr(planning, "LONGEST_SEARCH", 0.01)
    model, expected = planted(20)
    tree = sepset.JunctionTree(model)
    tree.infer().decode()
    monkeypatch.setattr(planning, "anneal", None)
    for seconds in (None, 60):
        assert tree.infer({0: int(expected[0])}).decode(seconds=seconds).states.tolist() == expected.tolist()


def test_a_long_list_of_runners_up_keeps_to_the_budget():
    nodes = np.random.default_rng(0).normal(size=(30, 30))
    chain = sepset.Model.pairwise(nodes, grid_edges((1, 30)), 0.1 * np.eye(30), log=True)
    given = sepset.infer(chain, memory="8MB")._given
    by_search.AnytimeSearch(given, 2, None, 0.0).finish()  # Loading machine code takes memory too.
    tracemalloc.start()
    try:
        ranked = by_search.AnytimeSearch(given, 500, None, 0.0).finish()
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
    expected = sepset.infer(chain).top(500)
    np.testing.assert_allclose([each.log_score for each in ranked], [each.log_score for each in expected])


def test_top_works_past_the_treewidth():
    model, expected = planted(56)
    neighbours = [
        model.log_score({**dict(enumerate(expected.tolist())), variable: label})
        for variable in range(56)
        for label in range(4)
    ]
    ranked = pickle.loads(pickle.dumps(sepset.infer(model, work_limit=60).top(6)))
    # Two changes cost more than any of the best single ones.
    np.testing.assert_allclose([found.log_score for found in ranked], sorted(set(neighbours))[:-7:-1])
    assert [found.probability for found in ranked] == [None] * 6


def test_top_by_search_has_probabilities_where_z_is_in_reach(monkeypatch):
    monkeypatch.setattr(routes, "_WORTH_A_SEARCH", 0)
    monkeypatch.setattr(routes, "NEGLIGIBLE", 0)
    monkeypatch.setattr(routes, "_TRIAL_SHARE", 1e6)
    posterior = sepset.infer(planted(7)[0])
    best = posterior.top(2)[0]
    assert best.method == "search"
    assert best.probability == pytest.approx(np.exp(-posterior.log_z))


def test_a_refusal_carries_the_best_assignment_and_repeats():
    model, shares = dense_glass(70), []
    error = pickle.loads(pickle.dumps(refusal_of(model, work_limit=6, progress=shares.append)))
    assert "give seconds=" in str(error)
    assert not error.best.exact
    assert error.best.log_score == pytest.approx(model.log_score(error.best.assignment))
    assert error.best.log_score < error.best.upper_bound < np.inf
    again = refusal_of(model, work_limit=6).best
    assert (again.states.tolist(), again.upper_bound) == (error.best.states.tolist(), error.best.upper_bound)
    assert len(shares) > 10
    assert shares == sorted(shares)


def test_the_work_limit_counts_a_pass_over_a_table_for_each_of_its_variables(monkeypatch):
    random, visited, sweep = np.random.default_rng(0), [], workspace.sweep
    factors = [
        sepset.Factor.from_log(random.permutation(80)[:14].tolist(), random.normal(size=[2] * 14))
        for _ in range(40)
    ]

    def counted(network, scratch, states, first, last, gap, assigns):
        visited.append(0 if assigns else abs(last - first) / network.size)
        return sweep(network, scratch, states, first, last, gap, assigns)

    monkeypatch.setattr(workspace, "sweep", counted)
    with pytest.raises(sepset.TooWideError, match="no proof in 50 ms"):
        sepset.infer(sepset.Model(dict.fromkeys(range(80), 2), factors), work_limit=3).decode("search")
    assert 0 < sum(visited) * 40 * 14 * 2**14 < 0.05 / workspace.PER_ENTRY


def test_local_search_alone_finds_the_optimum_of_a_spin_glass(monkeypatch):
    monkeypatch.setattr(by_search, "_HEAD_START", -np.inf)
    model = grid_glass(16)
    with pytest.raises(sepset.TooWideError) as raised:
        sepset.infer(model, work_limit=18).decode("search")
    optimum, best = sepset.infer(model).decode("junction-tree").log_score, raised.value.best
    assert best.log_score == pytest.approx(optimum)
    assert optimum < best.upper_bound


@pytest.mark.parametrize("seconds", [1e-9, 0.1])
def test_with_a_time_the_best_found_is_returned(seconds):
    model, shares = dense_glass(70), []
    best = sepset.infer(model, {3: 1}, progress=shares.append).decode(seconds=seconds)
    assert (best.exact, best.assignment[3], shares[-1]) == (False, 1, 1)
    assert best.log_score == pytest.approx(model.log_score(best.assignment))
    assert best.log_score < best.upper_bound < np.inf


def test_the_shortest_time_still_gives_an_assignment_that_needs_backtracking():
    rows, columns = np.triu_indices(16, 1)
    apart, gaps = abs(np.arange(16)[:, None] - np.arange(16)), (columns - rows)[:, None, None]
    queens = sepset.Model.pairwise(
        np.ones((16, 16)), np.c_[rows, columns], 1.0 * (apart != 0) * (apart != gaps)
    )
    assert queens.log_score(sepset.infer(queens).decode(seconds=1e-9).assignment) == 0


def test_an_assignment_that_the_zeros_forbid_is_never_returned():
    pigeons = sepset.Model.pairwise(np.ones((25, 24)), np.transpose(np.triu_indices(25, 1)), 1 - np.eye(24))
    with pytest.raises(sepset.TooWideError, match="no assignment that the zeros allow") as raised:
        sepset.infer(pigeons).decode(seconds=0.1)
    assert raised.value.best is None


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "1", True])
def test_a_bad_time_is_named(seconds):
    with pytest.raises(sepset.ModelError, match="seconds must be"):
        sepset.infer(grid_glass(2)).decode(seconds=seconds)


def test_a_method_that_cannot_stop_early_takes_no_time():
    with pytest.raises(sepset.ModelError, match="icm cannot stop early"):
        sepset.infer(grid_glass(2)).decode("icm", seconds=1)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [2_000_000, 6_000_000])
def test_search_keeps_to_its_budget(memory):
    posterior = sepset.infer(grid_glass(40), memory=memory)
    posterior.decode("search", seconds=0.1)  # Loading machine code takes memory too.
    tracemalloc.start()
    try:
        posterior.decode("search", seconds=0.3)
        assert tracemalloc.get_traced_memory()[1] < memory
    finally:
        tracemalloc.stop()


def test_a_budget_too_small_to_search_in_is_named():
    with pytest.raises(sepset.TooWideError, match=r"Search needs .* raise memory="):
        sepset.infer(grid_glass(100), memory="1MB").decode("search")


def test_a_shared_table_is_not_written_out_for_each_edge():
    nodes, pair = np.random.default_rng(0).normal(size=(900, 60)), -0.01 * np.eye(60)
    model = sepset.Model.pairwise(nodes, grid_edges((30, 30)), pair, log=True)
    assert sepset.infer(model, memory="12MB").decode("search").exact  # Written out, they take 50 MB.


@pytest.mark.slow
def test_the_command_prints_the_best_so_far_on_ctrl_c(tmp_path):
    sepset.save(dense_glass(70), path := tmp_path / "glass.json")
    code = (
        "import signal\n"
        "from sepset.inference.decoding.by_search import AnytimeSearch\n"
        "AnytimeSearch.report = lambda self, _: self.best_so_far() and signal.raise_signal(signal.SIGINT)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from sepset.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "decode", path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["exact"]) == (128 + signal.SIGINT, False)
    assert printed["log_score"] < printed["upper_bound"]
    assert "not proven best" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("path", [*files("map/Promedas_[2-6]*.gz"), *files("map/pdb1[ab]*.gz")])
def test_public_problems_reach_their_published_scores(path):
    with path.with_name("REFERENCE.tsv").open() as table:
        scores = {row["model"]: row["best_log_score"] for row in csv.DictReader(table, delimiter="\t")}
    model, findings = sepset.load(path), path.with_suffix(".evid")
    best = sepset.infer(model, sepset.load_evidence(findings, model) if findings.exists() else {}).decode()
    assert best.log_score == pytest.approx(float(scores[path.name.split(".")[0]]), abs=1e-4)
