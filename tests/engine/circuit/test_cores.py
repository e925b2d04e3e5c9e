"""Circuits with cores of every size, with one lane and with many, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from oracle import CASES, SEEDS, Case, assert_logs_equal, assert_probabilities_equal

import sepset
from sepset.engine.circuit import block_plan, building, narrow_part
from sepset.inference.batch import choose_blocks
from sepset.inference.batch.runner import Runner


def divide_at_random(patch, random):
    """Any set of nodes may be the core, so long as it has the parent of each."""

    def cheapest_core(operands, narrow, wide, loads, is_narrow):
        leaves = len(narrow) + 1
        for step, pair in enumerate(operands.reshape(-1, 2)):
            is_narrow[leaves + step] = is_narrow[pair].all() and random.random() < 0.7
        return -narrow_part.cost.PER_CORE + 1e-12

    patch.setattr(narrow_part, "_cheapest_core", cheapest_core)
    patch.setattr(choose_blocks, "circuit_seconds", lambda steps: 0)
    patch.setattr(building, "MOST_SHARED_TERMS", random.choice([2, 8, 256]))
    patch.setattr(block_plan, "_WORTH_AIMING", 0)


def random_findings(case, random, names):
    return {
        name: random.choice(np.array(case.variables[name], object)) for name in names if random.random() < 0.4
    }


@settings(max_examples=max(5, settings().max_examples // 2))
@given(CASES, SEEDS)
def test_one_tree_answers_queries_in_turn(case, seed):
    random, tree = np.random.default_rng(seed), sepset.JunctionTree(case.model)
    with pytest.MonkeyPatch.context() as patch:
        divide_at_random(patch, random)
        for _ in range(4):
            own = Case(case.variables, case.factors, random_findings(case, random, case.names))
            assert_logs_equal(tree.infer(own.evidence).log_z, own.log_z)
            for name in case.names[: 2 * (own.log_z > -np.inf)]:
                assert_probabilities_equal(tree.infer(own.evidence)[name].values, own.joint([name]))
            for name, found in tree.infer(own.evidence).marginals().items() if own.log_z > -np.inf else ():
                assert_probabilities_equal(found.values, own.joint([name]))


@settings(max_examples=max(5, settings().max_examples // 4))
@given(CASES, SEEDS, st.sampled_from([5, 37]))
def test_blocks_of_rows(case, seed, count):
    random, targets, columns = np.random.default_rng(seed), case.names[:2], case.names[2:]
    rows = [random_findings(case, random, columns) for _ in range(count)]
    frame = pd.DataFrame({name: pd.Series([row.get(name) for row in rows], dtype=object) for name in columns})
    with pytest.MonkeyPatch.context() as patch:
        divide_at_random(patch, random)
        scored = sepset.JunctionTree(case.model).score(frame, targets) if columns else frame
    for row, found in zip(rows, scored.to_numpy(), strict=False):
        if (own := Case(case.variables, case.factors, row)).log_z == -np.inf:
            assert found[-1] == "impossible evidence"
        else:
            assert_probabilities_equal(
                found[:-2].astype(float), np.concatenate([own.joint([at]) for at in targets])
            )
            assert_logs_equal(found[-2], own.log_z - own.model_log_z)


def test_rows_of_very_unlike_weight_share_a_block(monkeypatch):
    """Each lane has a scale of its own, so only a row whose own weights span too much runs alone."""
    features, alone, run = 400, [], Runner._run_alone
    monkeypatch.setattr(
        Runner, "_run_alone", lambda self, *given: alone.extend(given[1]) or run(self, *given)
    )
    tables = [[[1 - 1e-3, 1e-3], [1 - 2e-3, 2e-3]]] * features + [[[1, 1e-200], [1e-200, 1]]] * 4
    factors = [sepset.Factor(["class", at], table) for at, table in enumerate(tables)]
    model = sepset.Model.bayesian(
        dict.fromkeys(["class", *range(len(tables))], 2), [sepset.Factor(["class"], [0.5, 0.5]), *factors]
    )
    cells = (np.arange(features) < np.arange(0, features, 20)[:, None]).astype(int)
    scored = sepset.JunctionTree(model).score(pd.DataFrame(cells), ["class"])
    logs = np.log(tables[0])[:, cells].sum(axis=2) + np.log(0.5)
    assert not alone
    assert_logs_equal(scored["log_evidence"], np.logaddexp(*logs))
    np.testing.assert_allclose(scored["P(class=0)"], np.exp(logs[0] - np.logaddexp(*logs)), rtol=1e-9)
    extreme = pd.DataFrame([[0, 0, 1, 1]] * 20, columns=range(features, features + 4))
    np.testing.assert_allclose(sepset.JunctionTree(model).score(extreme, ["class"])["P(class=0)"], 0.5)
