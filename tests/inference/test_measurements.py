"""Real variables, against enumeration with densities."""

import itertools
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import sepset
from sepset import Factor, Gaussian, Model, ModelError


def random_model(seed):
    random = np.random.default_rng(seed)
    counts = {f"v{at}": int(random.integers(2, 4)) for at in range(4)}
    names, factors = list(counts), []
    for at, name in enumerate(names):
        parents = [each for each in names[:at] if random.random() < 0.5]
        factors.append(
            Factor([*parents, name], random.dirichlet([1] * counts[name], [*map(counts.get, parents)]))
        )
    for name in "xyz":
        parents = [str(each) for each in random.permutation(names)[: random.integers(0, 3)]]
        shape = [*map(counts.get, parents)]
        factors.append(Gaussian(parents, name, random.normal(0, 3, shape), random.uniform(0.3, 2, shape)))
    return Model.bayesian(counts | dict.fromkeys("xyz", float), factors)


def enumerated(model, evidence):
    """Each joint state of the discrete variables, and its log weight."""
    names = [name for name in model.variables if model.variables[name] is not float]
    states = [
        dict(zip(names, own, strict=True)) for own in itertools.product(*map(model.variables.get, names))
    ]
    states = [own for own in states if all(evidence.get(name, own[name]) == own[name] for name in names)]
    logs = np.zeros(len(states))
    for at, own in enumerate(states):
        for factor in model.factors:
            row, child = tuple(own[name] for name in factor.scope[:-1]), factor.scope[-1]
            if child in own:
                logs[at] += math.log(factor.values[(*row, own[child])])
            elif child in evidence:
                logs[at] += norm.logpdf(evidence[child], factor.mean[row], factor.sd[row])
    return states, logs


def expected_mean(model, evidence, name):
    states, logs = enumerated(model, evidence)
    table = model.table(name)
    means = [table.mean[tuple(own[parent] for parent in table.scope[:-1])] for own in states]
    return np.exp(logs - logsumexp(logs)) @ means


def mixture():
    return Model.bayesian(
        {"state": 2, "x": float}, [Factor(["state"], [0.5, 0.5]), Gaussian(["state"], "x", [0, 10], [1, 3])]
    )


@pytest.mark.parametrize("seed", range(12))
def test_answers_match_enumeration(seed):
    model, evidence = random_model(seed), {"x": 1.5, "y": -2.25, **({"v1": 1} if seed % 2 else {})}
    states, logs = enumerated(model, evidence)
    weights = np.exp(logs - logsumexp(logs))
    for posterior in (sepset.infer(model, evidence), sepset.JunctionTree(model).infer(evidence)):
        assert posterior.log_evidence == pytest.approx(logsumexp(logs))
        for name, marginal in posterior.marginals().items():
            expected = np.bincount([own[name] for own in states], weights, len(marginal.values))
            assert marginal.values == pytest.approx(expected)
        assert posterior.mean("z") == pytest.approx(expected_mean(model, evidence, "z"))
        assert posterior.mean("x") == 1.5
        best = posterior.decode()
        assert best.log_score == pytest.approx(logs.max())
        assert states[logs.argmax()].items() <= best.assignment.items()
        assert [each.log_score for each in posterior.top(3)] == pytest.approx(sorted(logs)[::-1][:3])
        assert posterior.factor_marginals()[-1].values.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_tables_of_cases_match_enumeration(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    frame = sepset.infer(model).sample(12, seed=seed).to_frame()[["v1", "x", "y", "z"]].astype(float)
    frame = frame.mask(random.random(frame.shape) < 0.35)
    rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
    tree = sepset.JunctionTree(model)
    means = [row.get("z", expected_mean(model, row, "z")) for row in rows]
    expected = [logsumexp(enumerated(model, row)[1]) for row in rows]
    assert tree.score(frame).log_evidence.tolist() == pytest.approx(expected)
    predicted = [expected_mean(model, {name: row[name] for name in row.keys() - "z"}, "z") for row in rows]
    assert tree.score(frame, ["z"])["mean(z)"].tolist() == pytest.approx(predicted)
    assert tree.impute(frame)["z"].tolist() == pytest.approx(means)


def test_a_far_measurement_does_not_underflow():
    posterior = sepset.infer(mixture(), {"x": -1e6})
    assert posterior["state"].values.tolist() == [0, 1]
    assert posterior.log_evidence == pytest.approx(math.log(0.5) + norm.logpdf(-1e6, 10, 3))


def test_samples_have_the_mean_and_sd():
    posterior = sepset.infer(mixture())
    drawn = posterior.sample(20_000, seed=0).to_frame()["x"]
    assert (posterior.mean("x"), posterior.sd("x")) == pytest.approx((5, math.sqrt(30)))
    assert (drawn.mean(), drawn.std()) == pytest.approx((5, math.sqrt(30)), abs=0.15)


def test_numbers_and_intervals_have_means():
    model = Model.bayesian(
        {"dose": [0, 5, 20], "age": sepset.Intervals([0, 10, 30]), "sex": ["f", "m"]},
        [Factor(["dose"], [0.5, 0.3, 0.2]), Factor(["age"], [0.25, 0.75]), Factor(["sex"], [0.5, 0.5])],
    )
    posterior = sepset.infer(model)
    assert (posterior.mean("dose"), posterior.mean("age")) == pytest.approx((5.5, 16.25))
    with pytest.raises(ModelError, match="not a number"):
        posterior.mean("sex")


def test_json_and_pickles_keep_gaussians(tmp_path):
    model = random_model(3)
    sepset.save(model, tmp_path / "model.json")
    for copy in (sepset.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for name in "xyz":
            assert copy.variables[name] is float
            assert np.array_equal(copy.table(name).mean, model.table(name).mean)
            assert np.array_equal(copy.table(name).sd, model.table(name).sd)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda _: Gaussian(["state"], "x", [0, 1], [1, 0]), "positive"),
        (lambda _: mixture().add({"y": 2}, Factor(["x", "y"], np.eye(2))), "no children"),
        (lambda _: sepset.infer(mixture())["x"], "ask for its mean"),
        (lambda _: sepset.infer(mixture(), {"x": "tall"}), "one number"),
        (lambda _: sepset.explain(mixture()), "real variable 'x'"),
        (lambda _: sepset.DecisionNetwork(mixture().variables, mixture().factors), "real variable 'x'"),
        (lambda folder: sepset.save(mixture(), folder / "model.bif"), "cannot hold the real variable 'x'"),
    ],
)
def test_what_cannot_be_done_is_refused(act, message, tmp_path):
    with pytest.raises(sepset.SepsetError, match=message):
        act(tmp_path)


def test_pictures_and_notebooks_show_the_mean():
    assert "5 ± 5.477" in sepset.draw(sepset.infer(mixture())).svg()
    assert "10 ± 3" in mixture().table("x")._repr_html_()


def test_commands_take_and_give_numbers(tmp_path, command):
    def run(name, *arguments):
        code, out, err = command(name, tmp_path / "model.json", *arguments)
        assert code == 0, err
        return out

    sepset.save(mixture(), tmp_path / "model.json")
    assert json.loads(run("marginals", "--json"))["means"]["x"]["mean"] == pytest.approx(5)
    odds = norm.pdf(4.2, 10, 3) / norm.pdf(4.2)
    assert json.loads(run("marginals", "-e", "x=4.2", "--json"))["marginals"]["state"]["0"] == pytest.approx(
        1 / (1 + odds)
    )
    run("sample", "-n", 2000, "--seed", 0, "-o", tmp_path / "cases.csv")
    cases = pd.read_csv(tmp_path / "cases.csv")
    assert cases.groupby("state")["x"].mean().tolist() == pytest.approx([0, 10], abs=0.3)
    run("fit", tmp_path / "cases.csv", "-o", tmp_path / "fitted.json")
    assert sepset.load(tmp_path / "fitted.json").table("x").mean == pytest.approx(
        cases.groupby("state")["x"].mean()
    )


def test_an_approximation_finds_its_targets_after_a_real_variable():
    factors = [Gaussian(["a"], "x", [0, 1], 1), Factor(["a"], [0.1, 0.9]), Factor(["b"], [0.3, 0.7])]
    rough = sepset.infer(Model.bayesian({"x": float, "a": 2, "b": 2}, factors)).approximate(seconds=1)
    found = rough.marginals(["b"])
    assert list(found) == ["b"]
    np.testing.assert_allclose(found["b"].values, [0.3, 0.7])
    assert rough.to_frame()["variable"].tolist() == ["a", "a", "b", "b"]
    with pytest.raises(ModelError, match="'x' is real"):
        rough.marginals(["x"])


@pytest.mark.parametrize("question", ["importance", "cut_sets"])
def test_a_real_variable_is_no_top_event(question):
    factors = [Factor(["a"], [0.1, 0.9]), Gaussian(["a"], "x", [0, 1], 1)]
    with pytest.raises(ModelError, match="'x' is real"):
        getattr(sepset.infer(Model.bayesian({"a": 2, "x": float}, factors)), question)("x")


def test_cut_sets_name_a_measurement_that_they_cannot_take():
    factors = [Factor(["a"], [0.1, 0.9]), Gaussian(["a"], "x", [0, 1], 1), Factor.any_of("top", ["a"])]
    model = Model.bayesian({"a": 2, "x": float, "top": 2}, factors)
    assert [each.events for each in sepset.infer(model).cut_sets("top")] == [("a",)]
    with pytest.raises(ModelError, match="no measurement, such as that of 'x'"):
        sepset.infer(model, {"x": 0.3}).cut_sets("top")
