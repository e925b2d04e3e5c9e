"""Marginals of Bayesian networks that are too wide to sum in one run."""

import numpy as np
import pytest

import sepset
from sepset import Factor, ImpossibleEvidenceError, Model
from sepset.engine.execution import arranging
from sepset.inference.marginals import childless_gates, routes


def two_layers(roots):
    random = np.random.default_rng(0)
    factors = [Factor([at], random.dirichlet([1, 1])) for at in range(roots)]
    for child in range(roots, 4 * roots):
        parents = random.choice(roots, 3, replace=False).tolist()
        factors.append(Factor([*parents, child], random.dirichlet([1, 1], (2, 2, 2))))
    return Model.bayesian(dict.fromkeys(range(4 * roots), 2), factors)


@pytest.mark.parametrize("targets", [None, range(60, 240)])
def test_a_hopeless_plan_is_neither_annealed_nor_sliced(targets, monkeypatch):
    model = two_layers(60)
    monkeypatch.setattr(routes, "annealed", None)
    monkeypatch.setattr(arranging, "_search", None)
    marginals = sepset.infer(model, {0: 1}).marginals(targets)
    priors = [[0, 1], *(factor.values for factor in model.factors[1:60])]
    for factor in model.factors[60:]:
        expected = np.einsum("abcx,a,b,c", factor.values, *(priors[at] for at in factor.scope[:-1]))
        assert marginals[factor.scope[-1]].values == pytest.approx(expected)


def test_pieces_refuse_impossible_evidence():
    model = two_layers(60).replace(Factor([0], [1, 0]))
    with pytest.raises(ImpossibleEvidenceError):
        sepset.infer(model, {0: 1}).marginals()


@pytest.mark.parametrize("seed", range(4))
def test_childless_gates_have_the_marginals_of_their_tables(seed, monkeypatch):
    random, labels = np.random.default_rng(seed), dict.fromkeys(range(9), 2) | {9: 3}
    factors = [Factor([at], random.dirichlet([2] * labels[at])) for at in range(1, 10)]
    factors.append(Factor([9, 0], random.dirichlet([1, 1], 3)))
    for child in range(10, 22):
        inputs = random.choice(10, 3, replace=False).tolist()
        if child % 3:
            gate = Factor.noisy_or(child, dict(zip(inputs, random.random(3), strict=True)), 0.05, on=1)
        else:
            rows = {at: random.dirichlet([1, 1, 1], labels[at]) for at in inputs}
            gate = Factor.noisy_max(child, rows, [0.8, 0.1, 0.1], levels=[2, 0, 1])
        labels[child] = 2 if child % 3 else 3
        factors.append(gate)
    gated = Model.bayesian(labels, factors)
    plain = Model.bayesian(labels, [Factor(factor.scope, factor.values) for factor in gated.factors])
    evidence, likelihoods = [{}, {10: 1, 11: 0}, {12: {0, 1}, 3: 1}, {13: 0, 14: 0}][seed], {5: [1, 3]}
    monkeypatch.setattr(childless_gates, "_FEWEST_INPUTS", 1)
    found, expected = (sepset.infer(model, evidence, likelihoods).marginals() for model in (gated, plain))
    for name in labels:
        assert found[name].values == pytest.approx(expected[name].values, abs=1e-13)


def test_a_narrow_network_of_many_childless_gates_takes_one_run(monkeypatch):
    factors = [Factor([0], [0.7, 0.3])]
    for at in range(1, 400):
        factors.append(Factor.noisy_or(at, {at - 1: 0.6}, 0.1))
        factors.append(Factor.noisy_or(-at, {at - 1: 0.5, at: 0.5}))
    monkeypatch.setattr(childless_gates, "_mean_products", None)
    marginals = sepset.infer(Model.bayesian({factor.scope[-1]: 2 for factor in factors}, factors)).marginals()
    steady = 0.1 / (1 - 0.54)
    assert marginals[-300][1] == pytest.approx(steady * (0.64 * 0.75 + 0.36 * 0.5) + (1 - steady) * 0.1 * 0.5)


def test_a_network_that_is_only_long_is_not_tried_in_pieces(monkeypatch):
    monkeypatch.setattr(routes, "_WORTH_DIVIDING", 0)
    monkeypatch.delattr(routes.Pieces, "take_less_than")
    links = [sepset.Factor([at, at + 1], [[0.9, 0.1], [0.2, 0.8]]) for at in range(500)]
    model = sepset.Model.bayesian(dict.fromkeys(range(501), 2), [sepset.Factor([0], [1, 0]), *links])
    assert sepset.infer(model).marginals()[500][0] == pytest.approx(2 / 3)
