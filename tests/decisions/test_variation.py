"""Many sets of numbers solved at once, against the same networks solved one at a time."""

import math

import numpy as np
import pytest
from decision_oracle import random_parts

import sepset
from sepset import DecisionNetwork, Factor, Utility
from sepset.decisions import problem, variation
from sepset.decisions.network import from_arcs


def by_entry(tornado):
    return {(swing.variable, *swing.given.values(), swing.label): swing for swing in tornado}


def solved_with(network, swing, value, evidence=None):
    values = value if swing.label is None else {swing.label: value}
    return network.set(swing.variable, swing.given, values).solve(evidence)


@pytest.mark.parametrize("entries_at_once", [1, 200, 2**20])
def test_each_end_has_a_best_policy_of_its_own_whatever_the_blocks(entries_at_once, monkeypatch):
    monkeypatch.setattr(variation, "_ENTRIES_AT_ONCE", entries_at_once)
    rng = np.random.default_rng(3)
    for _ in range(8):
        network = DecisionNetwork(*random_parts(rng, size=5))
        for swing in network.solve().tornado(0.9)[:12]:
            step, most = 0.9 * abs(swing.value), math.inf if swing.label is None else 1
            ends = swing.value - step, min(most, swing.value + step)
            expected = [solved_with(network, swing, end).expected_utility for end in ends]
            assert [swing.low, swing.high] == pytest.approx(expected, abs=1e-10)


def test_the_blocks_change_no_threshold_and_no_share(monkeypatch):
    strategy = sepset.load("examples/oil.xdsl").solve()
    thresholds = {key: swing.threshold for key, swing in by_entry(strategy.tornado()).items()}
    shares = strategy.acceptability(5)
    monkeypatch.setattr(variation, "_ENTRIES_AT_ONCE", 1000)
    again = {key: swing.threshold for key, swing in by_entry(strategy.tornado()).items()}
    assert again == pytest.approx(thresholds, nan_ok=True)
    assert strategy.acceptability(5) == pytest.approx(shares)


def test_of_two_thresholds_that_are_equally_near_the_lower_is_given():
    swings = by_entry(sepset.load("examples/oil.xdsl").solve().tornado())
    assert swings["payoff", "soaking", "yes", None].threshold == pytest.approx(75)  # The other is 325.


def test_hundreds_of_entries_and_their_thresholds_share_a_few_solves(monkeypatch):
    rng, solves, induce = np.random.default_rng(0), [], problem.induce
    factors = [Factor([0], [0.5, 0.3, 0.2])]
    factors += [Factor([at, at + 1], rng.dirichlet(np.ones(3), 3)) for at in range(30)]
    utility = Utility([30, "d"], rng.normal(size=(3, 2)))
    strategy = DecisionNetwork(
        dict.fromkeys(range(31), 3) | {"d": 2}, factors, {"d": [28]}, [utility]
    ).solve()
    monkeypatch.setattr(problem, "induce", lambda *given: solves.append(1) or induce(*given))
    assert len(strategy.tornado().to_frame()) == 279
    strategy.acceptability(50)
    assert len(solves) < 30


def test_an_end_that_makes_the_evidence_impossible_is_nan_and_an_idle_entry_moves_nothing():
    factors = [Factor(["a"], [0.4, 0.6]), Factor(["a", "sign"], np.eye(2)), Factor(["idle"], [0.3, 0.7])]
    labels = {"a": 2, "sign": 2, "idle": 2, "d": 2}
    network = DecisionNetwork(labels, factors, {"d": []}, [Utility(["a", "d"], [[0.1, 0], [0, 7]])])
    tornado = network.solve({"sign": 0}).tornado(1)
    swings = by_entry(tornado)
    assert math.isnan(swings["a", 0].low)
    assert swings["a", 0].high == swings["idle", 0].low == swings["idle", 1].high == tornado.answer


def test_an_end_that_relies_on_memory_is_refused():
    utility = Utility(["a", "second"], [[1, 0.9], [1, 0]])
    decisions = {"first": ["a"], "second": ["first"]}
    parts = {"a": 2, "first": 2, "second": 2}, [Factor(["a"], [0.5, 0.5])], decisions, [utility]
    strategy = from_arcs(*parts, recall=False).solve()
    assert len(strategy.tornado(0.01)) == 5
    with pytest.raises(sepset.ModelError, match="lacks the arcs into 'second' from 'a'"):
        strategy.tornado(0.2)


def test_more_solves_than_the_work_limit_allows_are_refused(monkeypatch):
    monkeypatch.setattr(variation, "_ENTRIES_AT_ONCE", 1)
    with pytest.raises(sepset.TooWideError, match="Solving the network 1,000 times"):
        sepset.load("examples/oil.xdsl").solve(work_limit=0.01).acceptability(50)
