"""The oil wildcatter, hard numbers, large networks and refusals."""

import math
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from oil import network as oil

import sepset
from sepset import DecisionNetwork, Factor, Utility
from sepset.decisions import expectations
from sepset.decisions.best_policy import BestPolicy


@pytest.fixture(params=["one query", "a query each"])
def _either_way(request, monkeypatch):
    if request.param == "a query each":
        monkeypatch.setattr(expectations, "_SMALL_JOINT", 0)


def test_the_oil_wildcatter_tests_and_drills_unless_the_pattern_is_diffuse():
    strategy = pickle.loads(pickle.dumps(oil)).solve()
    assert strategy.expected_utility == pytest.approx(22.5)
    assert strategy.options("test") == pytest.approx({"yes": 22.5, "no": 20})
    assert strategy.options("drill") == pytest.approx({"yes": 20, "no": 0})
    assert strategy.policy["test"][()] == "yes"
    assert {key: option for key, option in strategy.policy["drill"].to_dict().items() if option} == {
        ("yes", "closed"): "yes",
        ("yes", "open"): "yes",
        ("yes", "diffuse"): "no",
        ("no", "none"): "yes",
    }
    assert oil.value_of_information("oil", before="drill") == pytest.approx(32.5)
    assert oil.value_of_information(["oil"], evidence={"test": "no"}) == pytest.approx(35)
    assert oil.value_of_information("result", before="drill") == 0


def test_a_policy_as_a_frame_has_the_situations_that_can_arise():
    policy = oil.solve().policy
    assert policy["drill"].to_frame().iloc[0].tolist() == ["yes", "closed", "yes", pytest.approx(87.5)]
    assert len(policy["drill"].to_frame("polars")) == 4
    assert policy["test"].to_frame().to_dict("records") == [{"test": "yes", "margin": pytest.approx(2.5)}]


def test_an_observation_that_cannot_matter_is_left_out_of_the_policy():
    factors = [Factor(["a"], [0.5, 0.5]), Factor(["a", "b"], [[0.9, 0.1], [0.2, 0.8]])]
    variables = {"a": sepset.Intervals([0, 1, 2]), "b": 2, "d": 2}
    policy = (
        DecisionNetwork(variables, factors, {"d": ["b", "a"]}, [Utility(["a", "d"], np.eye(2))])
        .solve()
        .policy
    )
    assert policy["d"].observations == ("a",)
    assert [policy["d"][0.5], policy["d"][1.5,], policy["d"][{"a": 1.5, "b": 0}]] == [0, 1, 1]


@pytest.mark.usefixtures("_either_way")
def test_options_that_differ_only_by_rounding_tie():
    payoffs = Utility(["x", "d"], [[7, 0, 0], [7, 0, 0], [0, 3, 2.999999]])
    strategy = DecisionNetwork(
        {"x": 3, "d": 3}, [Factor(["x"], [0.1, 0.2, 0.7])], {"d": []}, [payoffs]
    ).solve()
    assert strategy.policy["d"].best() == (0, 1)
    assert "0 or 1 (tie)" in repr(strategy.policy["d"])
    assert strategy.model.table("d").values.tolist() == [0.5, 0.5, 0]


@pytest.mark.usefixtures("_either_way")
def test_a_huge_penalty_does_not_round_the_other_options_away():
    payoffs = Utility(["x", "d"], [[-1e30, 1e-3, 2e-3], [0, 1e-3, 1e-3]])
    strategy = DecisionNetwork({"x": 2, "d": 3}, [Factor(["x"], [0.5, 0.5])], {"d": []}, [payoffs]).solve()
    assert strategy.policy["d"].best() == (2,)
    assert strategy.options("d") == pytest.approx({0: -5e29, 1: 1e-3, 2: 1.5e-3}, rel=1e-12)


@pytest.mark.usefixtures("_either_way")
def test_a_situation_too_rare_for_a_double_still_gets_its_advice():
    rare = [[1, 1e-200], [1, 3e-200]]
    factors = [Factor(["x"], [0.5, 0.5]), *(Factor(["x", name], rare) for name in "abc")]
    network = DecisionNetwork(
        dict.fromkeys("xabcd", 2), factors, {"d": list("abc")}, [Utility(["x", "d"], np.eye(2))]
    )
    assert network.solve().policy["d"].regrets((1, 1, 1)) == pytest.approx({0: 26 / 28, 1: 0})


def test_a_long_observed_chain_matches_value_iteration():
    rng, steps = np.random.default_rng(0), 150
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    network = DecisionNetwork(
        {("s", at): 3 for at in range(steps + 1)} | {("a", at): 2 for at in range(steps)},
        [Factor([("s", 0)], [1, 0, 0])]
        + [Factor([("s", at), ("a", at), ("s", at + 1)], moves) for at in range(steps)],
        {("a", at): [("s", at)] for at in range(steps)},
        [Utility([("s", at), ("a", at)], rewards) for at in range(steps)],
    )
    values, shares = np.zeros(3), []
    for _ in range(steps):
        values = (rewards + moves @ values).max(axis=1)
    strategy = network.solve(progress=shares.append)
    assert strategy.expected_utility == pytest.approx(values[0], rel=1e-12)
    assert strategy.policy["a", 70].observations == (("s", 70),)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_network_too_wide_for_one_shared_query_gets_several():
    rng, cells = np.random.default_rng(0), list(product(range(9), repeat=2))
    scopes = [[at for at in ((x - 1, y), (x, y - 1), (x, y)) if min(at) >= 0] for x, y in cells]
    factors = [Factor(scope, rng.dirichlet([1] * 3, [3] * (len(scope) - 1))) for scope in scopes]
    factors.append(Factor([cells[-1], "x"], [[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]))
    variables = dict.fromkeys(cells, 3) | {"x": 2}
    chances = sepset.infer(sepset.Model.bayesian(variables, factors))[cells[-1]].values
    network = DecisionNetwork(
        variables | {"d": 2}, factors, {"d": [cells[-1]]}, [Utility(["x", "d"], np.eye(2))]
    )
    assert network.solve().expected_utility == pytest.approx(chances @ [0.9, 0.8, 0.5])


@pytest.mark.usefixtures("_either_way")
def test_a_fully_observed_process_is_solved_as_by_value_iteration():
    rng, steps = np.random.default_rng(3), 12
    moves, rewards = rng.dirichlet(np.ones(3), (steps, 3, 2)), rng.normal(size=(steps, 2, 3))
    network = DecisionNetwork(
        {("x", at): 3 for at in range(steps + 1)} | {("d", at): 2 for at in range(steps)},
        [Factor([("x", 0)], [0.2, 0.3, 0.5])]
        + [Factor([("x", at), ("d", at), ("x", at + 1)], moves[at]) for at in range(steps)],
        {("d", at): [("x", at)] for at in range(steps)},
        [Utility([("d", at), ("x", at + 1)], rewards[at]) for at in range(steps)],
    )
    values = np.zeros(3)
    for at in reversed(range(steps)):
        values = (moves[at] * (rewards[at] + values)).sum(axis=2).max(axis=1)
    assert network.solve().expected_utility == pytest.approx(values @ [0.2, 0.3, 0.5])
    assert network.solve({("x", 0): 1}).expected_utility == pytest.approx(values[1])


def test_a_gate_of_many_causes_is_never_written_out():
    causes = [f"c{at}" for at in range(80)]
    factors = [Factor([cause], [0.99, 0.01]) for cause in causes]
    factors.append(Factor.noisy_or("outage", dict.fromkeys([*causes, "skimp"], 0.5)))
    utilities = [Utility(["outage"], [0, -100]), Utility(["skimp"], [0, 30])]
    network = DecisionNetwork(
        dict.fromkeys([*causes, "skimp", "outage"], 2), factors, {"skimp": ["c0"]}, utilities
    )
    strategy, safe = network.solve(), 0.995**79
    assert strategy.policy["skimp"].to_dict() == {0: 0, 1: 1}
    expected = 0.99 * -100 * (1 - safe) + 0.01 * (30 - 100 * (1 - safe / 4))
    assert strategy.expected_utility == pytest.approx(expected)
    assert sepset.infer(strategy.model)["skimp"][1] == pytest.approx(0.01)


def test_a_policy_beyond_the_budget_is_refused_by_name():
    signs = [f"s{at}" for at in range(70)]
    factors = [Factor(["x"], [0.5, 0.5]), *(Factor(["x", sign], [[0.6, 0.4], [0.3, 0.7]]) for sign in signs)]
    network = DecisionNetwork(
        dict.fromkeys(["x", "d", *signs], 2), factors, {"d": signs}, [Utility(["x", "d"], np.eye(2))]
    )
    with pytest.raises(sepset.TooWideError, match=r"policy for 'd', with 2\^70.0 situations"):
        network.solve()
    with pytest.raises(sepset.TooWideError, match="1,024 situations"):
        network.solve(dict.fromkeys(signs[10:], 0), memory="50KB")
    assert len(network.solve(dict.fromkeys(signs[10:], 0)).policy["d"]) == 1024


def test_a_labelled_utility_is_aligned_by_its_labels():
    payoffs = pd.DataFrame({"soaking": [0, 200], "dry": [0, -70], "wet": [0, 50]}, ["no", "yes"])
    payoffs = payoffs.rename_axis(index="drill", columns="oil")
    network = DecisionNetwork(
        oil.variables, oil.factors, oil.decisions, [oil.utilities[0], Utility(["oil", "drill"], payoffs)]
    )
    assert network.utilities[1]["dry", "yes"] == -70
    assert network.solve().expected_utility == pytest.approx(22.5)


def test_an_intervention_on_a_decision_leaves_its_observations_known():
    assert oil.do({"test": "no"}).solve().expected_utility == pytest.approx(20)
    network = DecisionNetwork(
        dict.fromkeys("xde", 2),
        [Factor(["x"], [0.5, 0.5])],
        {"d": ["x"], "e": []},
        [Utility(["x", "e"], np.eye(2))],
    )
    assert network.do({"d": 0}).solve().expected_utility == pytest.approx(1)


def changed(**parts):
    given = {name: getattr(oil, name) for name in ("variables", "factors", "decisions", "utilities")}
    return DecisionNetwork(**given | parts)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: oil.solve({"result": "open"}), "'result' is a consequence of the decision 'test'"),
        (lambda: oil.solve(likelihoods={"result": [1, 2, 3, 4]}), "consequence of the decision 'test'"),
        (lambda: oil.solve({"test": {"yes", "no"}, "result": "open"}), "consequence"),
        (lambda: oil.solve(likelihoods={"test": [1, 2]}), "'test' is a decision"),
        (lambda: oil.solve({"test": "no", "result": "open"}), "probability zero"),
        (lambda: oil.solve({"test": "no"}).options("drill", {"test": "yes"}), "both 'no' and 'yes'"),
        (lambda: oil.solve().options("oil"), "no decision 'oil'; the network has 'test', 'drill'"),
        (lambda: oil.solve().policy["drill"]["open"], r"one label for each of \('test', 'result'\)"),
        (lambda: oil.solve().policy["drill"][{"result": "open"}], "needs a label for 'test'"),
        (lambda: oil.value_of_information("result", before="test"), "consequence of 'test'"),
        (
            lambda: oil.value_of_information("oil", evidence={"test": "no", "drill": "no"}),
            "no decision is left",
        ),
        (lambda: sepset.infer(oil), r"solve\(\).model"),
        (lambda: sepset.treewidth(oil), r"solve\(\).model"),
        (
            lambda: changed(decisions={"drill": ["result"], "test": []}),
            "'result' cannot be known before 'drill'",
        ),
        (
            lambda: changed(decisions={"test": ["drill"], "drill": []}),
            "'drill' cannot be known before 'test'",
        ),
        (lambda: changed(decisions=["test", "drill"]), "must be a mapping"),
        (lambda: changed(decisions={"test": [], "drill": ["reslt"]}), "did you mean 'result'"),
        (lambda: changed(factors=[*oil.factors, Factor(["test"], [1, 0])]), "'test' is a decision"),
        (lambda: changed(utilities=[Factor(["test"], [1, 0])]), "list of sepset.Utility"),
        (lambda: changed(utilities=[Utility(["oil"], [1, 0])]), r"shape \(2,\) but needs \(3,\)"),
        (lambda: changed(utilities=[Utility(["test"], [1, 0], "oil")]), "'oil' is used twice"),
        (lambda: Utility(["test"], [1, -math.inf]), "must be finite"),
        (lambda: Utility(["test"], ["1", "2"]), "real numbers"),
        (lambda: Utility(["test"], [[1, 2]]), "one axis for each"),
    ],
)
def test_what_has_no_answer_is_refused_with_its_cause(act, message):
    with pytest.raises(sepset.SepsetError, match=message):
        act()


def test_the_policies_of_a_chain_share_a_query_and_keep_its_least_likely_situations(monkeypatch):
    steps, moves = 40, [[[1e-20, 1, 0]] * 2, [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    strategy = DecisionNetwork(
        {("s", at): 3 for at in range(steps + 1)} | {("a", at): 2 for at in range(steps)},
        [Factor([("s", 0)], [0.5, 0.5, 0])]
        + [Factor([("s", at), ("a", at), ("s", at + 1)], moves) for at in range(steps)],
        {("a", at): [("s", at)] for at in range(steps)},
        [Utility([("s", at), ("a", at)], [[1, 0], [0, 1], [1, 0]]) for at in range(steps)],
    ).solve()
    monkeypatch.delattr("sepset.decisions.expectations.table_over")
    assert [policy.to_dict() for policy in strategy.policy.values()] == [{0: 0, 1: 1, 2: None}] * steps


def test_more_evidence_narrows_a_set_of_labels():
    strategy = oil.solve({"oil": {"dry", "wet"}, "test": "no"})
    assert strategy.options("drill", {"oil": {"wet", "soaking"}}) == pytest.approx({"yes": 50, "no": 0})
    assert strategy.options("drill", {"test": {"yes", "no"}}) == pytest.approx({"yes": -25, "no": 0})


def test_impacts_near_certainty_are_those_of_the_chance_variables():
    labels = {"a": 2, "b": 2}
    tables = [sepset.Factor(["a"], [1, 1e-20]), sepset.Factor(["a", "b"], [[0.9, 0.1], [0.1, 0.9]])]
    network = sepset.DecisionNetwork(labels | {"d": 2}, tables, {"d": []}, [sepset.Utility(["d"], [0, 1])])
    (impact,), _ = BestPolicy(network, {"b": 1}, {}).impacts("a")
    assert impact.distance == pytest.approx(8e-20, rel=1e-9, abs=0)
