"""Best assignments and single entries of gates that are too large to write out."""

import math
from functools import reduce
from itertools import combinations, count, pairwise

import numpy as np
import pytest
from gated import diagnostic_network, networks

import sepset
from sepset import Factor, Model, ModelError, TooWideError
from sepset.inference.decoding import gate_bounds, gate_maxima


def diagnostic(priors, chances, leak=0.01):
    factors = [Factor([at], [1 - prior, prior]) for at, prior in enumerate(priors)]
    factors.append(Factor.noisy_or("sign", dict(enumerate(chances)), leak))
    return Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)


@pytest.mark.parametrize("seed", range(12))
def test_bounded_gates_give_the_best_assignments_of_their_tables(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    labels = dict.fromkeys(range(6), 2) | {"or": 2, "max": 3, "any": 2}
    factors = [Factor([at], rng.dirichlet([3, 1])) for at in range(6)] + [
        Factor.noisy_or("or", dict(enumerate(rng.choice([0, 1e-12, 0.2, 0.3, 0.9, 1], 6))), seed % 2 / 10),
        Factor.noisy_max(
            "max", {at: rng.dirichlet([1, 1, 1], 2) for at in [4, "or", 0, 2]}, [0.7, 0.2, 0.1], [2, 0, 1]
        ),
        Factor.any_of("any", [1, 3]),
    ]
    gated = Model.bayesian(labels, factors)
    plain = Model.bayesian(labels, [Factor(factor.scope, factor.values) for factor in gated.factors])
    evidence = [{}, {"or": 1}, {"max": 0, 2: 1}, {"max": {0, 1}, "or": 1, "any": 1}][seed % 4]
    expected = sepset.infer(plain, evidence, {5: [0.5, 2]}).top(5)
    monkeypatch.setattr(gate_maxima, "MOST_WRITTEN_OUT", 1)
    monkeypatch.setattr(gate_maxima, "_SMALL", 1)
    found = sepset.infer(gated, evidence, {5: [0.5, 2]}).top(5)
    assert [each.probability for each in found] == pytest.approx([each.probability for each in expected])
    for each in found:
        assert each.method == "search"
        weight = math.log([0.5, 2][each.assignment[5]])
        assert each.log_score == pytest.approx(plain.log_score(each.assignment) + weight)


@pytest.mark.slow
def test_the_likeliest_causes_among_a_hundred():
    rng = np.random.default_rng(0)
    priors, chances = rng.uniform(0.001, 0.05, 100), rng.uniform(0.05, 0.9, 100)

    def log_score(causes):
        is_present = np.isin(range(100), causes)
        chance = 1 - 0.99 * np.prod(1 - chances[is_present])
        return np.log(np.where(is_present, priors, 1 - priors)).sum() + math.log(chance)

    # Three causes have odds below 0.053^3, which is under those of the leak alone.
    expected = sorted(
        (log_score(each) for k in range(3) for each in combinations(range(100), k)), reverse=True
    )
    posterior = sepset.infer(diagnostic(priors, chances), {"sign": 1})
    assert expected[2] > log_score(())
    assert [each.log_score for each in posterior.top(3)] == pytest.approx(expected[:3])
    best = posterior.decode()
    assert (best.exact, best.log_score, len(best.assignment)) == (True, pytest.approx(expected[0]), 101)


@pytest.mark.slow
def test_an_unproven_assignment_is_not_called_exact():
    model = diagnostic([0.49] * 50, np.linspace(0.001, 0.002, 50), leak=0)
    best = sepset.infer(model, {"sign": 1}).decode(seconds=1e-3)
    assert not best.exact
    assert best.log_score == pytest.approx(model.log_score(best.assignment))
    strongest = ({at: int(at >= first) for at in range(50)} | {"sign": 1} for first in range(50))
    assert best.upper_bound >= max(map(model.log_score, strongest))


@pytest.mark.parametrize("kind", ["noisy_or", "any_of"])
@pytest.mark.parametrize("has_unobserved_finding", [False, True])
def test_all_the_causes_of_a_finding_are_decoded_as_targets_or_gaps(kind, has_unobserved_finding):
    pl = pytest.importorskip("polars")
    rng, causes = np.random.default_rng(0), [f"c{at}" for at in range(50)]
    priors, chances = rng.uniform(0.001, 0.05, 50), rng.uniform(0.05, 0.9, 50) ** (kind == "noisy_or")
    factors = [Factor([name], [1 - prior, prior]) for name, prior in zip(causes, priors, strict=True)]
    links = dict(zip(causes, chances, strict=True))
    factors.append(Factor.noisy_or("sign", links) if kind == "noisy_or" else Factor.any_of("sign", causes))
    if has_unobserved_finding:
        factors.append(Factor.noisy_or("other", dict.fromkeys(causes, 0.5), 0.1))
    model = Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)
    # One cause is needed, and any two have lower odds than the best one.
    weights = priors / (1 - priors) * chances * np.prod(1 - priors)
    expected = {name: int(at == weights.argmax()) for at, name in enumerate(causes)}
    found = sepset.infer(model, {"sign": 1}).marginal_map(causes[::-1])
    assert (found.assignment, found.exact) == (expected, True)
    assert found.probability == pytest.approx(weights.max() / (1 - np.prod(1 - priors * chances)))
    rows = pl.DataFrame({name: [None, 0, None] for name in causes} | {"sign": [1, None, 0]})
    filled = sepset.JunctionTree(model).impute(rows).to_dicts()
    assert filled == [expected | {"sign": 1}, *[dict.fromkeys([*causes, "sign"], 0)] * 2]


@pytest.mark.parametrize("seed", range(20))
def test_marginal_map_of_gates_is_the_largest_entry_of_the_joint(seed, monkeypatch):
    monkeypatch.setattr(gate_maxima, "_FEW_BITS", 0)
    gated, plain = networks(seed)
    targets = [f"v{at}" for at in range(seed % 2, 4 + seed % 4)]
    soft = {"v0": np.arange(1, 1 + len(plain.variables["v0"]))}
    joint = sepset.infer(plain, None, soft).joint(targets).values
    found = sepset.infer(gated, None, soft).marginal_map(targets)
    assert [found.probability, joint[tuple(found.states)]] == pytest.approx([joint.max()] * 2)


def test_a_refusal_to_maximise_names_the_gate():
    with pytest.raises(TooWideError, match="noisy_or gate of 'sign' ties 29 unobserved inputs") as caught:
        sepset.infer(diagnostic([0.1] * 30, [0.5] * 30), {"sign": 1, 0: 0}).max_marginals()
    assert caught.type is TooWideError


def test_gates_are_not_written_out_beyond_the_memory_budget():
    posterior = sepset.infer(diagnostic([0.1] * 22, [0.5] * 22), {"sign": 1}, memory="4MB")
    with pytest.raises(TooWideError, match=r"gate of 'sign'.*raise memory="):
        posterior.max_marginals()
    assert posterior.decode().log_score == pytest.approx(math.log(0.1 * 0.9**21 * 0.505))


def test_entries_too_small_for_a_double_keep_their_logs():
    model, present = diagnostic([0.5] * 200, [0.99] * 200, leak=0), dict.fromkeys(range(200), 1)
    expected = 200 * math.log(0.5 * 0.01)
    assert model.log_score(present | {"sign": 0}) == pytest.approx(expected)
    assert sepset.infer(model, present).max_marginals()["sign"].log_values[0] == pytest.approx(expected)


def test_one_entry_of_a_large_gate_can_be_read():
    key = (1, 1, *[0] * 98, 1)
    assert diagnostic([0.5] * 100, [0.5] * 100).table("sign")[key] == pytest.approx(1 - 0.99 / 4)
    assert [Factor.at_least(k, "vote", range(100))[key] for k in (2, 3)] == [1, 0]


@pytest.mark.parametrize("levels", [{"none", "mild"}, 2, "ab"])
def test_levels_must_have_an_order(levels):
    with pytest.raises(ModelError, match="levels= must be a list from weakest to strongest"):
        Factor.noisy_max("pain", {"flu": {1: [0.5, 0.5]}}, levels=levels)


def test_inputs_and_present_labels_may_be_columns():
    pd = pytest.importorskip("pandas")
    gate = Factor.all_of("c", pd.Series(["a", "b"]), on=pd.Series({"a": 0, "b": 1, "c": 1}))
    model = Model(dict.fromkeys("abc", 2), [gate])
    assert model.factors[0].values[..., 1].tolist() == [[0, 1], [0, 0]]


def test_a_gate_keeps_its_own_copy_of_the_present_labels():
    on = {"a": 1, "c": 1}
    gate = Factor.any_of("c", ["a"], on)
    on["a"] = 0
    assert Model({"a": 2, "c": 2}, [gate]).factors[0].values.tolist() == [[1, 0], [0, 1]]


def test_whether_a_decoding_is_proven_does_not_depend_on_the_clock(monkeypatch):
    monkeypatch.setattr(gate_bounds, "clock", count(step=1e6).__next__)
    chances = np.linspace(0.1, 0.2, 24)
    best = sepset.infer(diagnostic([0.45] * 24, chances, leak=0), {"sign": 1}).decode("search")
    by_causes = [0.45**k * 0.55 ** (24 - k) * (1 - np.prod(1 - chances[-k:])) for k in range(1, 25)]
    assert (best.exact, best.log_score) == (True, pytest.approx(math.log(max(by_causes))))


def test_a_huge_constant_does_not_make_a_loose_bound_a_proof():
    model = diagnostic([0.45] * 24, np.linspace(0.1, 0.2, 24), leak=0)
    shifted = Model(model.variables, [*model.factors, Factor.from_log([], -1e12)])
    expected, found = (sepset.infer(each, {"sign": 1}).decode() for each in (model, shifted))
    assert found.assignment == expected.assignment


@pytest.mark.parametrize("leak", [0.01, 1])
def test_with_little_time_unobserved_findings_are_not_written_out(leak, monkeypatch):
    rng = np.random.default_rng(0)
    factors = [Factor([at], [0.7, 0.3]) for at in range(9)]
    factors += [Factor.noisy_or(at, dict(enumerate(rng.random(9))), leak) for at in range(9, 14)]
    model = Model.bayesian(dict.fromkeys(range(14), 2), factors)
    posterior = sepset.infer(model, {9: 1, 0: 1})
    optimum = posterior.decode().log_score
    monkeypatch.setattr(gate_maxima, "_LEAST_SET_UP", 0)
    found = posterior.decode(seconds=1e-4)
    assert (found.exact, found.assignment[9], found.assignment[0]) == (False, 1, 1)
    assert found.log_score == pytest.approx(model.log_score(found.assignment))
    assert -math.inf < found.log_score <= optimum + 1e-12 <= found.upper_bound + 2e-12


def greedy_log_score(model, diseases, positive):
    """Flip the disease that gains most until none does. Unobserved findings take their likelier labels."""
    findings = [model.table(name) for name in list(model.variables)[diseases:]]
    misses = np.zeros((len(findings), diseases + 1))
    for row, gate in zip(misses, findings, strict=True):
        row[[*(int(name[1:]) for name in gate.scope[:-1]), -1]] = np.log1p(-gate.parameters)
    priors = np.array([model.table(f"d{at}").log_values for at in range(diseases)])

    def log_score(states):
        absent = misses @ [*states, 1]
        present = np.log(-np.expm1(absent))
        likelier = np.maximum(absent, present)
        return priors[range(diseases), states].sum() + present[:positive].sum() + likelier[positive:].sum()

    states = np.zeros(diseases, int)
    while log_score(flipped := max(states ^ np.eye(diseases, dtype=int), key=log_score)) > log_score(states):
        states = flipped
    return log_score(states)


@pytest.mark.parametrize("causes", [12, 25])
def test_more_time_is_never_worse_and_beats_greedy_flipping(causes, monkeypatch):
    """The clock ticks whenever it is read, and there is never time to set up a search."""
    monkeypatch.setattr(gate_maxima, "clock", count(step=1e-3).__next__)
    monkeypatch.setattr(gate_maxima, "_can_set_up", lambda *_: False)
    model = diagnostic_network(1, 200, 400, causes, causes)
    posterior = sepset.infer(model, {f"f{at}": 1 for at in range(40)})
    short, long = (posterior.decode(seconds=seconds) for seconds in (0.01, 2))
    greedy = greedy_log_score(model, 200, 40)
    assert greedy - 1e-9 <= short.log_score <= long.log_score <= long.upper_bound <= short.upper_bound
    assert long.log_score > greedy + 1
    assert long.log_score == pytest.approx(model.log_score(long.assignment))


def test_a_search_that_runs_out_of_time_does_not_displace_a_better_incumbent():
    model = diagnostic_network(0, 60, 40, 25, 25)
    found = sepset.infer(model, {f"f{at}": 1 for at in range(20)}).decode(seconds=0.2)
    assert found.upper_bound >= found.log_score >= greedy_log_score(model, 60, 20) - 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_the_incumbent_of_a_small_network_is_its_best_assignment(seed, monkeypatch):
    monkeypatch.setattr(gate_maxima, "clock", lambda: 0.0)
    monkeypatch.setattr(gate_maxima, "_can_set_up", lambda *_: False)
    gated, plain = networks(seed, kinds=["noisy_or", "noisy_max"])
    soft = {"v0": np.arange(1, 1 + len(plain.variables["v0"]))}
    evidence = {"v1": {"a", "b"}, "v6": sepset.infer(plain, {"v1": {"a", "b"}})["v6"].likeliest()}
    expected = sepset.infer(plain, evidence, soft).decode().log_score
    found = sepset.infer(gated, evidence, soft).decode(seconds=10)
    assert found.log_score == pytest.approx(expected)
    assert found.upper_bound >= expected - 1e-9


def test_a_vote_of_many_holds_one_table_for_all_its_inputs():
    factors = [Factor([at], [0.6, 0.4]) for at in range(120)]
    on = {at: int(at >= 20) for at in range(120)} | {"vote": 1}
    factors.append(Factor.at_least(55, "vote", range(120), on))
    model = Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)
    counts = reduce(np.convolve, [[0.4, 0.6]] * 20 + [[0.6, 0.4]] * 100)
    assert sepset.infer(model)["vote"][1] == pytest.approx(counts[55:].sum())
    assert len(sepset.infer(model)._given.planner.tables.values) < 5 * 56**2


def two_layers(prior, leak, follows):
    """Twenty findings of ten causes each. A cause is present with the chance `follows` after one that is."""
    rng, causes = np.random.default_rng(0), [f"cause {at}" for at in range(100)]
    rows = [[1 - prior, prior], [1 - follows, follows]]
    factors = [Factor(causes[:1], rows[0])]
    factors += [Factor(pair, rows) if follows else Factor(pair[1:], rows[0]) for pair in pairwise(causes)]
    for at in range(20):
        links = zip(rng.choice(causes, 10, replace=False).tolist(), rng.uniform(0.1, 0.9, 10), strict=True)
        factors.append(Factor.noisy_or(f"sign {at}", dict(links), leak))
    return Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)


@pytest.mark.parametrize("constant", [0, -1e8, -1e16])
def test_a_constant_likelihood_does_not_move_the_marginals_of_gates(constant):
    model = two_layers(1e-5, 0, follows=0.5)
    found = sepset.infer(model, log_likelihoods={"cause 0": [constant] * 2}).marginals()["sign 0"]
    plain = model.remove([f"sign {at}" for at in range(1, 20)])
    plain = plain.replace(Factor(plain.table("sign 0").scope, plain.table("sign 0").values))
    assert found[1] == pytest.approx(sepset.infer(plain)["sign 0"][1], rel=1e-8)


def test_a_rare_finding_of_independent_causes_keeps_its_digits():
    model = two_layers(1e-13, 0, follows=0)
    links = model.table("sign 0").values[(*np.eye(10, dtype=int), 1)]
    assert sepset.infer(model).marginals()["sign 0"][1] == pytest.approx(1e-13 * links.sum(), rel=1e-9, abs=0)


@pytest.mark.parametrize("kind", [pytest.param("noisy_or", marks=pytest.mark.slow), "noisy_max"])
def test_factor_marginals_keep_gate_entries_too_small_for_a_double(kind):
    miss, count = (2.0**-53, 21) if kind == "noisy_or" else (1e-200, 2)
    effect = 1 - miss if kind == "noisy_or" else {1: [miss, 1]}
    gate = getattr(Factor, kind)("sign", dict.fromkeys(range(count), effect))
    factors = [*(Factor([at], [0.5, 0.5]) for at in range(count)), gate]
    model = Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)
    # The likelihood makes up for the one more cause that fails.
    posterior = sepset.infer(model, dict.fromkeys(range(1, count), 1) | {"sign": 0}, {0: [miss, 1]})
    assert posterior.factor_marginals()[0].values == pytest.approx([0.5, 0.5])
    assert model.table("sign").log_values[(*[1] * count, 0)] == pytest.approx(count * math.log(miss))
