"""Intervals, unsupported shares and tornadoes, against closed forms and plain reruns."""

import itertools
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sepset
from sepset import DecisionNetwork, Factor, Model, ModelError, Utility


def random_network(seed, count=5):
    random = np.random.default_rng(seed)
    sizes, factors = {f"v{at}": int(random.integers(2, 4)) for at in range(count)}, []
    for at, name in enumerate(sizes):
        parents = [each for each in list(sizes)[:at] if random.random() < 0.5]
        table = random.dirichlet([1] * sizes[name], [*map(sizes.get, parents)])
        factors.append(Factor([*parents, name], table))
    return Model.bayesian(sizes, factors)


def blank(model):
    return Model.bayesian(model.variables, [Factor.blank(each.scope) for each in model.factors])


def test_the_interval_of_a_root_is_that_of_a_beta_distribution():
    fitted = sepset.fit(
        Model.bayesian({"a": 2}, [Factor.blank(["a"])]), pd.DataFrame({"a": [0] * 6 + [1] * 14}), prior=0.5
    )
    low, high = sepset.infer(fitted).interval("a", 0.8)
    assert (low[0], high[0]) == pytest.approx(stats.beta.interval(0.8, 6.5, 14.5), abs=0.015)
    low, high = sepset.infer(fitted).interval("a", 0.8, confidence=1.05)
    assert (low[0], high[0]) == pytest.approx(stats.beta.interval(0.8, 0.325, 0.725), abs=0.04)


@pytest.mark.slow
def test_intervals_contain_the_truth_as_often_as_they_say():
    hits = []
    for seed in range(300):
        truth = random_network(seed, 4)
        cases = sepset.infer(truth).sample(40, seed=seed).to_frame()
        low, high = sepset.infer(sepset.fit(blank(truth), cases, prior=1), {"v3": 0}).interval("v0", 0.9)
        hits.append(low[0] <= sepset.infer(truth, {"v3": 0})["v0"][0] <= high[0])
    assert 0.85 <= np.mean(hits) <= 0.95


def test_intervals_take_gates_likelihoods_and_measurements():
    roots = [Factor([name], [0.7, 0.3]) for name in "ab"]
    gate, gaussian = (
        Factor.noisy_or("c", {"a": 0.8, "b": 0.6}, leak=0.1),
        sepset.Gaussian(["b"], "x", [0, 1], 1),
    )
    model = Model.bayesian({"a": 2, "b": 2, "c": 2, "x": float}, [*roots, gate, gaussian])
    posterior = sepset.infer(model, {"x": 0.3}, {"c": [0.2, 0.9]})
    with pytest.warns(UserWarning, match="'x' have no counts"):
        low, high = posterior.interval("a", confidence=1e9)
    assert low.values == pytest.approx(posterior["a"].values, abs=1e-3)
    assert high.values == pytest.approx(posterior["a"].values, abs=1e-3)


def test_tied_tables_are_drawn_as_one(tmp_path):
    both = Factor(["a", "b", "both"], [[[1, 0], [1, 0]], [[1, 0], [0, 1]]])
    model = Model.bayesian({"a": 2, "b": 2, "both": 2}, [Factor.blank(["a"]), Factor.blank(["b"]), both])
    cases = pd.DataFrame({"a": [0, 1, 1, 1, 0], "b": [1, 1, 0, 1, 1]})
    sepset.save(sepset.fit(model, cases, tied=[["a", "b"]], fixed=["both"], prior=1), tmp_path / "m.json")
    low, high = sepset.infer(sepset.load(tmp_path / "m.json")).interval("both")
    assert (low[1], high[1]) == pytest.approx(np.square(stats.beta.interval(0.9, 8, 4)), abs=0.025)


def test_an_interval_needs_counts_or_a_confidence():
    with pytest.raises(ModelError, match="confidence="):
        sepset.infer(random_network(0)).interval("v0")


@pytest.mark.parametrize("seed", range(6))
def test_the_unsupported_share_matches_enumeration(seed):
    scopes = [["a"], ["b"], ["a", "b", "c"], ["c", "d"], ["a", "b", "leaf"]]
    model = Model.bayesian(dict.fromkeys(["a", "b", "c", "d", "leaf"], 3), [*map(Factor.blank, scopes)])
    cases = pd.DataFrame(np.random.default_rng(seed).integers(0, 3, (8, 5)), columns=[*model.variables])
    posterior = sepset.infer(sepset.fit(model, cases), {"d": 0})
    joint = posterior.joint(["a", "b", "c"])
    expected = sum(
        joint[a, b, c]
        for a, b, c in itertools.product(range(3), repeat=3)
        if not (((cases.a == a) & (cases.b == b)).any() and (cases.c == c).any())
    )
    assert posterior.unsupported("a") == pytest.approx(expected)
    assert sepset.infer(posterior.model).unsupported("a") == 0


def ends_of(swing, by, most=1):
    return swing.value - by * abs(swing.value), min(most, swing.value + by * abs(swing.value))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_bayesian", [True, False])
def test_a_tornado_equals_plain_reruns(seed, is_bayesian):
    model, evidence = random_network(seed), {"v4": 1, "v2": {0, 1}}
    model = model if is_bayesian else Model(model.variables, model.factors)
    found = sepset.infer(model, evidence).tornado("v1", 0, by=0.3)
    listed, answer = [each[:3] for each in found], found.answer
    for factor in model.factors:
        for (*states, label), value in zip(
            itertools.product(*factor.labels), factor.values.flat, strict=True
        ):
            entry = factor.scope[-1], dict(zip(factor.scope, states, strict=False)), label
            moved = sepset.infer(model.set(*entry[:2], {label: value / 2}), evidence)["v1"][0]
            assert entry in listed or moved == pytest.approx(answer, abs=1e-13)
    for swing in found:
        ends = ends_of(swing, 0.3, 1 if is_bayesian else math.inf)
        edits = (model.set(swing.variable, swing.given, {swing.label: end}) for end in ends)
        assert [swing.low, swing.high] == pytest.approx(
            [sepset.infer(each, evidence)["v1"][0] for each in edits]
        )
    frame = found.to_frame()
    assert list(frame) == ["variable", "given", "label", "value", "low", "high"]
    assert frame[["variable", "label", "low"]].values.tolist() == [
        [each.variable, each.label, each.low] for each in found
    ]
    assert (np.diff(abs(frame.high - frame.low)) < 1e-12).all()


def test_a_tornado_varies_the_parameters_of_gates():
    def posterior(chance):
        factors = [Factor(["a"], [0.7, 0.3]), Factor.noisy_or("b", {"a": chance}, leak=0.1)]
        return sepset.infer(Model.bayesian({"a": 2, "b": 2}, factors), {"b": 1})

    (swing,) = (each for each in posterior(0.5).tornado("a", 1) if each.given)
    assert (swing.low, swing.high) == pytest.approx((posterior(0.4)["a"][1], posterior(0.6)["a"][1]))


def random_decisions(seed):
    random = np.random.default_rng(seed)
    scopes = [["state"], ["state", "sign"], ["state", "first", "result"]]
    factors = [Factor(scope, random.dirichlet([1, 1], [2] * (len(scope) - 1))) for scope in scopes]
    utilities = [
        Utility(["state", "second"], random.normal(0, 10, (2, 2)), "gain"),
        Utility(["first"], random.normal(0, 0.3, 2), "cost", weight=-2),
    ]
    variables = dict.fromkeys(["state", "sign", "first", "result", "second"], 2)
    return DecisionNetwork(variables, factors, {"first": [], "second": ["result"]}, utilities)


@pytest.mark.parametrize("seed", range(4))
def test_a_decisions_tornado_and_thresholds_equal_plain_reruns(seed):
    network, evidence = random_decisions(seed), {"sign": 1}
    strategy = network.solve(evidence)

    def solved(swing, value):
        values = value if swing.label is None else {swing.label: value}
        return network.set(swing.variable, swing.given, values).solve(evidence)

    def best(strategy):
        return max((options := strategy.options("first")), key=options.get)

    for swing in strategy.tornado():
        is_payoff = swing.label is None
        ends = ends_of(swing, 0.2, math.inf if is_payoff else 1)
        assert [swing.low, swing.high] == pytest.approx([solved(swing, end).expected_utility for end in ends])
        reach = abs(swing.threshold - swing.value) * 0.999 if math.isfinite(swing.threshold) else 30
        for value in swing.value + np.linspace(-reach, reach, 5):
            assert best(solved(swing, value if is_payoff else np.clip(value, 1e-6, 1 - 1e-6))) == best(
                strategy
            )
        if math.isfinite(swing.threshold):
            assert best(solved(swing, swing.value + (swing.threshold - swing.value) * (1 + 1e-6))) != best(
                strategy
            )
    own = strategy.expected_utilities
    assert own["gain"] - 2 * own["cost"] == pytest.approx(strategy.expected_utility)


def test_acceptability_is_the_chance_that_an_option_is_best():
    utility = Utility(["rain", "act"], [[1, 0], [-1, 0]])
    network = DecisionNetwork(
        {"rain": 2, "act": ["go", "stay"]}, [Factor(["rain"], [0.6, 0.4])], {"act": []}, [utility]
    )
    shares = network.solve().acceptability(confidence=20)
    assert [*shares.values()] == pytest.approx(
        [stats.beta.sf(0.5, 12, 8), stats.beta.cdf(0.5, 12, 8)], abs=0.035
    )
    with pytest.raises(ModelError, match="confidence="):
        network.solve().acceptability()


def test_the_commands_give_what_the_library_does(command, tmp_path):
    asia, oil = (
        sepset.infer(sepset.load("examples/asia.bif"), {"xray": "yes"}),
        sepset.load("examples/oil.xdsl").solve(),
    )

    def document(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    found = document(
        "marginals",
        "examples/asia.bif",
        "-e",
        "xray=yes",
        "-t",
        "cancer",
        "--interval",
        0.9,
        "--confidence",
        50,
    )
    assert found["high"]["cancer"] == asia.interval("cancer", 0.9, 50)[1].to_dict()
    found = document(
        "tornado", "examples/asia.bif", "-e", "xray=yes", "-t", "cancer=yes", "--plot", tmp_path / "t.svg"
    )
    assert found["swings"][0]["low"] == asia.tornado("cancer", "yes")[0].low
    assert "20% lower" in (tmp_path / "t.svg").read_text()
    assert document("tornado", "examples/oil.xdsl")["swings"][0]["threshold"] == oil.tornado()[0].threshold
    assert document("decide", "examples/oil.xdsl", "--confidence", 30)["acceptability"] == oil.acceptability(
        30
    )


def test_setting_one_row_keeps_the_counts_of_the_others(tmp_path):
    model = Model.bayesian({"a": 2, "b": 2}, [Factor.blank(["a"]), Factor.blank(["a", "b"])])
    fitted = sepset.fit(model, pd.DataFrame({"a": [0] * 20, "b": [0, 1] * 10}), prior=1)
    sepset.save(fitted.set("b", {"a": 0}, [0.75, 0.25]), tmp_path / "edited.json")
    edited = sepset.load(tmp_path / "edited.json")
    assert edited.counts("b").values.tolist() == [[16.5, 5.5], [1, 1]]
    assert sepset.infer(edited, {"a": 1}).unsupported("b") == 1


def test_any_change_breaks_a_tie():
    utility = Utility(["a", "d"], [[10, 0], [0, 10]])
    found = (
        DecisionNetwork({"a": 2, "d": 2}, [Factor(["a"], [0.5, 0.5])], {"d": []}, [utility]).solve().tornado()
    )
    frame = pickle.loads(pickle.dumps(found))[:].to_frame()
    assert frame.threshold.tolist() == pytest.approx(frame.value.tolist())
