"""Beside huge logs, every question is right or refused. The answers are from exact fractions."""

import itertools
import math
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from oracle import SEEDS, grid_edges

import sepset
from sepset import Factor, Model


def exact_logs(model, evidence):
    """The best log score, and each assignment's distance below it, with no rounding on the way."""
    names, scores = list(model.variables), {}
    for states in itertools.product(*model.variables.values()):
        if all(states[names.index(name)] == label for name, label in evidence.items()):
            picks = (
                f.log_values[tuple(states[names.index(name)] for name in f.scope)] for f in model.factors
            )
            scores[states] = sum(map(Fraction, picks))
    best, logs = max(scores.values()), np.full([*map(len, model.variables.values())], -np.inf)
    for states, score in scores.items():
        logs[states] = score - best
    return best, logs


def checks(model, evidence, **limits):
    best, logs = exact_logs(model, evidence)
    total = np.exp(logs).sum()
    joint, names, posterior = (
        np.exp(logs) / total,
        list(model.variables),
        sepset.infer(model, evidence, **limits),
    )
    first, name = joint.reshape(len(joint), -1).sum(axis=1), names[0]
    most = joint.reshape(len(joint), -1).max(axis=1)
    own_best, own_logs = exact_logs(model, {})
    log_evidence = float(best - own_best) + math.log(total / np.exp(own_logs).sum())
    tree = sepset.JunctionTree(model, names, **limits)

    def scored():
        return tree.score(pd.DataFrame([evidence or {names[-1]: None}] * 20), [name]).iloc[0]

    return [
        (lambda: posterior.log_z, float(best) + math.log(total)),
        (lambda: posterior.log_evidence, log_evidence),
        (lambda: posterior[name].values, first),
        (lambda: posterior.joint([name]).values, first),
        (lambda: posterior.probability({name: 0}), first[0]),
        (lambda: posterior.top(2)[0].probability, joint.max()),
        (lambda: posterior.marginal_map([name]).probability, first.max()),
        (lambda: first[posterior.marginal_map([name]).states[0]], first.max()),
        (lambda: logs[tuple(posterior.decode().states)], 0),
        (lambda: logs[tuple(posterior.decode("junction-tree").states)], 0),
        (lambda: logs[tuple(posterior.decode("graph-cut").states)], 0),
        (lambda: posterior.max_marginals()[name].normalized().values, most / most.sum()),
        (lambda: posterior.sensitivity(name, 0).probability, first[0]),
        (lambda: sepset.eliminate(model, None, evidence, [name], **limits).result.normalized().values, first),
        (lambda: tree.messages(evidence).joint(0).values.reshape(len(first), -1).sum(axis=1), first),
        (lambda: scored()[f"P({name}=0)"], first[0]),
        (lambda: scored()["log_evidence"], log_evidence),
    ]


def count_answers(model, evidence, **limits):
    answered = 0
    for ask, expected in checks(model, evidence, **limits):
        with suppress(sepset.ModelError):
            np.testing.assert_allclose(ask(), expected, rtol=1e-5, atol=1e-5)
            answered += 1
    return answered


def test_a_penalty_that_the_evidence_forces():
    factors = [Factor.from_log(["b"], [0, -1e16]), Factor(["a", "c"], [[1, 2], [3, 4]])]
    model = Model({"a": 2, "b": 2, "c": 2}, factors)
    assert 0 < count_answers(model, {"b": 1}) < count_answers(model, {"b": 0}) == 17
    with pytest.raises(sepset.ModelError, match="-inf"):
        sepset.infer(model, {"b": 1}).probability({"a": 0})


def test_penalties_that_every_state_pays_do_not_decide_the_best():
    factors = [Factor.from_log(["a"], [-1e30, 0]), Factor(["a"], [1, 9]), Factor.from_log(["a"], [0, -1e30])]
    with pytest.raises(sepset.ModelError, match="-inf"):
        sepset.infer(Model({"a": 2}, factors)).decode()
    with pytest.raises(sepset.ModelError, match="-inf"):
        sepset.decode_grid([[[-1e30, 0], [0, 2], [0, -1e30]]], 1e31)


@pytest.mark.slow
@settings(max_examples=60)
@given(SEEDS, st.sampled_from([1e16, 1e30]), st.sampled_from([None, 4096]))
def test_huge_penalties_rewards_and_constants_anywhere(seed, huge, memory):
    random = np.random.default_rng(seed)
    scopes = [*([at] for at in range(6)), *grid_edges((2, 3)).tolist(), [0, 5], [0, 4], [2, 3], [1, 3]]
    factors = [Factor.from_log(scope, random.normal(size=[2] * len(scope))) for scope in scopes]
    for number in random.integers(len(scopes), size=3):
        signs = random.choice([0, random.choice([-1, -1, 1])], [2] * len(scopes[number]))
        factors.append(Factor.from_log(scopes[number], huge * signs))
    evidence = {at: int(random.integers(2)) for at in range(1, 6) if random.random() < 0.3}
    answered = count_answers(Model(dict.fromkeys(range(6), 2), factors), evidence, memory=memory)
    # Where the best assignment meets no huge entry, there is nothing to refuse. Only a cut may not apply.
    huge_alone = Model(dict.fromkeys(range(6), 2), factors[len(scopes) :])
    if (
        max(factor.log_values.max() for factor in factors[len(scopes) :])
        == 0
        == exact_logs(huge_alone, evidence)[0]
    ):
        assert answered >= 16
