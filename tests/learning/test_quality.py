"""Learned models against the networks that generated their data."""

import json
import math
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from oracle import COMPILED_ONLY
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score

import sepset
from sepset import DynamicModel, Factor, Lag, Model
from sepset.sklearn import NetworkClassifier

pytestmark = COMPILED_ONLY
ASIA = sepset.load("examples/asia.bif")


def edges_of(model):
    return {(parent, child) for child in model.variables for parent in model.parents(child)}


def blank(model):
    kind = DynamicModel if isinstance(model, DynamicModel) else Model.bayesian
    return kind(model.variables, [Factor.blank(factor.scope) for factor in model.factors])


def family_bic(frame, child, parents):
    counts = frame.groupby([*parents, child], observed=True).size()
    totals = counts.groupby([*parents], observed=True).transform("sum") if parents else len(frame)
    size = math.prod(frame[[*parents]].nunique()) * (frame[child].nunique() - 1)
    return -2 * (counts * np.log(counts / totals)).sum() + size * math.log(len(frame))


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_best_of_all_networks(seed):
    names = np.random.default_rng(seed).choice(list(ASIA.variables), 5, replace=False).tolist()
    frame = sepset.infer(ASIA).sample(4000, seed=seed).to_frame()[names]
    scores = {
        child: {
            own: family_bic(frame, child, own)
            for size in range(5)
            for own in combinations([name for name in names if name != child], size)
        }
        for child in names
    }
    best = min(
        sum(
            min(s for own, s in scores[child].items() if {*own} <= {*order[:at]})
            for at, child in enumerate(order)
        )
        for order in permutations(names)
    )
    assert sepset.learn(frame, prior=0).fit_report.bic == pytest.approx(best)


def test_tiers_and_the_most_parents_hold():
    frame = sepset.infer(ASIA).sample(4000, seed=0).to_frame()
    names = list(frame)[::-1]
    model = sepset.learn(frame, tiers=[[name] for name in names], max_parents=1)
    assert len(edges_of(model)) > 4
    assert all(names.index(parent) < names.index(child) for parent, child in edges_of(model))
    assert max(len(model.parents(name)) for name in names) == 1
    with pytest.raises(sepset.ModelError, match="earlier tier"):
        sepset.learn(frame, tiers=[["cancer"], ["smoker"]], required=[("smoker", "cancer")])


def test_gaps_invent_no_edges():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(["a", "b", "c"], (5000, 5)), columns=[*"vwxyz"])
    frame["w"] = frame.v.where(random.random(5000) < 0.5, frame.w)
    gappy = frame.mask(random.random(frame.shape) < [0.3, 0.3, 0.3, 0.9, 0.98])
    assert {*map(frozenset, edges_of(sepset.learn(gappy)))} == {frozenset("vw")}


def test_an_effect_survives_many_confounders():
    random = np.random.default_rng(0)
    causes = random.integers(3, size=(3000, 8))
    tendency = (causes - 1).sum(axis=1) * 0.4
    is_treated = random.random(3000) < 1 / (1 + np.exp(-tendency))
    chances = [1 / (1 + np.exp(tendency - effect)) for effect in (0, 1)]
    is_well = random.random(3000) < np.where(is_treated, chances[1], chances[0])
    frame = pd.DataFrame(causes).add_prefix("c").assign(treated=is_treated, well=is_well)
    model = sepset.learn(frame, [(name, "well") for name in frame.columns[:-1]])
    low, high = (sepset.infer(model.do({"treated": each}))["well"][True] for each in (False, True))
    assert high - low == pytest.approx((chances[1] - chances[0]).mean(), abs=0.05)


def test_rare_latent_classes_are_not_distorted():
    items = [Factor(["class", f"q{at}"], [[0.97, 0.03], [0.03, 0.97]]) for at in range(6)]
    truth = Model.bayesian(
        {each: 2 for item in items for each in item.scope}, [Factor(["class"], [0.9, 0.1]), *items]
    )
    frame = sepset.infer(truth).sample(150, seed=0).to_frame().drop(columns="class")
    plain, auto, laplace = (
        np.array([factor.values for factor in sepset.fit(truth, frame, prior=prior).factors[1:]])
        for prior in (1e-9, "auto", 1)
    )
    assert abs(auto - plain).mean() < 0.6 * abs(laplace - plain).mean()


@pytest.mark.parametrize("seed", range(5))
def test_persistent_chains_are_found_from_blank_tables(seed):
    random, count = np.random.default_rng(seed), 4 + seed
    moves = 0.9 * np.eye(count) + 0.1 * random.dirichlet(np.ones(count), count)
    tables = [np.ones(count) / count, moves, random.dirichlet(np.full(12, 0.3), count)]
    truth = DynamicModel({"s": count, "o": 12}, map(Factor, [["s"], [Lag("s"), "s"], ["s", "o"]], tables))
    steps = truth.sample(4000, seed=seed).to_frame()[["o"]]
    best, found = (sepset.fit(model, steps).fit_report.log_likelihood for model in (truth, blank(truth)))
    assert found > best - 1


def test_a_panel_gives_back_its_dynamic_network():
    stay = [[0.9, 0.1], [0.2, 0.8]]
    factors = [Factor(["kind"], [0.5, 0.5]), Factor(["kind", "b"], stay), Factor(["a"], [0.5, 0.5])]
    factors += [Factor([Lag("a"), "a"], stay), Factor(["c"], [0.5, 0.5]), Factor([Lag("b"), "c"], stay)]
    truth = DynamicModel(dict.fromkeys(["kind", *"abc"], 2), factors, static=["kind"])
    panel = pd.concat(
        truth.sample(12, seed=at).to_frame()[["kind", *"abc"]].assign(id=at) for at in range(200)
    )
    learned = sepset.learn(panel, sequence="id")
    assert edges_of(learned) == edges_of(truth)
    np.testing.assert_allclose(learned.table("c").values, stay, atol=0.04)
    strengths = sepset.edge_strengths(panel, 5, sequence="id").query("strength == 1")
    assert {*zip(strengths.parent, strengths.child, strict=True)} == edges_of(truth)
    assert sepset.draw(learned, strengths=strengths).dot.count("1.00") == 3


def test_strengths_tell_real_edges_from_noise_whatever_the_threads():
    frame = sepset.infer(ASIA).sample(2000, seed=0).to_frame()[["smoker", "bronchitis", "asia"]]
    one, two = (sepset.edge_strengths(frame, 30, threads=threads) for threads in (1, 2))
    assert one.equals(two)
    assert ({*one.iloc[0, :2]}, one.strength[0]) == ({"smoker", "bronchitis"}, 1)
    assert (one.strength[1:] < 0.5).all()


def test_the_classifier_is_not_overconfident_on_redundant_features():
    features, classes = load_breast_cancer(return_X_y=True)
    auto, naive = (
        -cross_val_score(NetworkClassifier(kind), features, classes, scoring="neg_log_loss", cv=3).mean()
        for kind in ("auto", "naive")
    )
    assert auto < 0.5 * naive


def test_the_classifier_finds_an_interaction():
    bits = np.random.default_rng(0).choice(["a", "b"], (600, 6))
    fitted = NetworkClassifier().fit(bits[:400], bits[:400, 0] == bits[:400, 1])
    assert fitted.score(bits[400:], bits[400:, 0] == bits[400:, 1]) == 1


def noise(seed=0):
    random = np.random.default_rng(seed)
    columns = {name: random.choice(list("abcd"), 300) for name in "pqrstu"}
    return pd.DataFrame(columns | {"y": random.choice(["no", "yes"], 300)})


def test_the_chosen_predictor_ignores_row_order_and_slight_weights():
    frame = noise()
    plain = edges_of(sepset.learn(frame, "auto", "y"))
    assert edges_of(sepset.learn(frame[::-1], "auto", "y")) == plain
    assert edges_of(sepset.learn(frame.assign(w=1.001), "auto", "y", weights="w")) == plain


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: sepset.edge_strengths(noise(), structure="auto", target="y"), "cannot be resampled"),
        (lambda: sepset.edge_strengths(noise().assign(w=1 / 300), weights="w"), "scale them up"),
        (lambda: sepset.learn(noise().assign(w=1 / 300), weights="w", prior=0), "scale them up"),
        (lambda: sepset.learn(noise(), tiers={"p": 1, "q": 0}), "list of lists"),
    ],
)
def test_what_would_mislead_is_refused(act, message):
    with pytest.raises(sepset.SepsetError, match=message):
        act()


def test_a_constant_column_stays_static_in_a_given_edge(tmp_path, command):
    ids = np.repeat(np.arange(60), 5)
    panel = pd.DataFrame({"id": ids, "smoke": np.where(ids % 2, "yes", "no"), "cough": noise()["y"]})
    edges = [("smoke", "cough"), (sepset.Lag("cough"), "cough")]
    assert sepset.learn(panel, edges, sequence="id").static == ("smoke",)
    assert sepset.learn(panel, required=edges, sequence="id").static == ("smoke",)
    assert sepset.learn(panel, [("cough", "smoke")], sequence="id").static == ()
    panel.to_csv(tmp_path / "panel.csv", index=False)
    options = "--sequence", "id", "--required", "cough (t-1),cough", "--resamples", 2, "--json"
    _, out, _ = command("learn", tmp_path / "panel.csv", "-o", tmp_path / "model.json", *options)
    assert ["cough (t-1)", "cough"] in json.loads(out)["edges"]


def test_tied_markov_factors_share_their_interaction():
    chain = sepset.Model.pairwise(np.ones((3, 2)), [(0, 1), (1, 2)], [[1, 1], [1, 1]])
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (50, 3)))
    assert sepset.fit(chain, frame).fit_report.parameters == 5
    assert sepset.fit(chain, frame, tied=[[(0, 1), (1, 2)]]).fit_report.parameters == 4
