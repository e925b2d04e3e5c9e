"""Factor marginals, and batches of tables on one plan, against enumeration."""

import itertools
import pickle
import tracemalloc
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from oracle import (
    CASES,
    COMPILED_ONLY,
    SEEDS,
    Case,
    assert_logs_equal,
    assert_probabilities_equal,
    clique_case,
    complete_graph,
    large_step_cases,
    log_sum,
    orders,
    random_evidence,
    random_grid,
    wide_cases,
)

import sepset
from sepset.inference.batch.runner import Runner

FEWER = settings(max_examples=max(5, settings().max_examples // 4))


def flat_marginals(case):
    return np.concatenate([[], *(case.joint(factor.scope) for factor in case.factors)], axis=None)


def with_logs(case, logs, evidence):
    ends = np.cumsum([factor.values.size for factor in case.factors], dtype=int)
    factors = [
        sepset.Factor.from_log(factor.scope, part.reshape(factor.values.shape))
        for factor, part in zip(case.factors, np.split(logs, ends), strict=False)
    ]
    return Case(case.variables, factors, evidence)


def random_members(random, entries, count):
    """Some have zeros or masks, a wide range, or weights that are 1e300 times the others'."""
    logs = random.normal(size=(count, entries))
    for member in logs:
        kind, some = random.integers(12), random.random(entries) < 0.2
        if kind < 3:
            member[some] = [-np.inf, -1e4, -720][kind]
        elif kind < 5:
            member *= [30, 1000][kind - 3]
        elif kind < 7:
            member += np.log([1e300, 1e-300][kind - 5])
    return logs


def assert_members_right(tree, case, logs, evidence):
    (log_z, marginals), (scores, states) = tree.evaluate(logs, evidence), tree.decode(logs, evidence)
    for at, own in enumerate(evidence if isinstance(evidence, list) else [evidence] * len(logs)):
        member = with_logs(case, logs[at], own or {})
        assert_logs_equal([log_z[at], scores[at]], [member.log_z, member.logs.max()])
        if member.log_z == -np.inf:
            assert not marginals[at].any()
            assert (states[at] == -1).all()
        else:
            assert_probabilities_equal(marginals[at], flat_marginals(member))
            assert_logs_equal(member.logs[tuple(states[at])], member.logs.max())


def chain(length, labels):
    edges = list(itertools.pairwise(range(length)))
    return sepset.Model.pairwise(np.ones((length, labels)), edges, np.ones((labels, labels)))


def chain_log_z(logs, length, labels):
    nodes, pairs = logs[: length * labels].reshape(length, -1), logs[length * labels :]
    message = nodes[0]
    for node, pair in zip(nodes[1:], pairs.reshape(-1, labels, labels), strict=True):
        message = log_sum(message[:, None] + pair, axis=0) + node
    return log_sum(message)


@pytest.fixture
def run_alone(monkeypatch):
    """The members that did not share a sweep."""
    seen, run = [], Runner._run_alone
    monkeypatch.setattr(Runner, "_run_alone", lambda self, *given: seen.extend(given[1]) or run(self, *given))
    return seen


@pytest.mark.slow
@given(CASES, st.booleans())
def test_factor_marginals_match_enumeration(case, reuses_plan):
    evidence = case.evidence, case.likelihoods
    posterior = (
        sepset.JunctionTree(case.model).infer(*evidence)
        if reuses_plan
        else sepset.infer(case.model, *evidence)
    )
    if case.log_z == -np.inf:
        with pytest.raises(sepset.ImpossibleEvidenceError):
            posterior.factor_marginals()
        return
    found = posterior.factor_marginals()
    assert [table.scope for table in found] == [factor.scope for factor in case.factors]
    for table in found:
        assert_probabilities_equal(table.values, case.joint(table.scope))
    assert_probabilities_equal(found.flat, flat_marginals(case))


@COMPILED_ONLY
@settings(max_examples=10)
@given(st.one_of(st.tuples(wide_cases(), st.just(12_000)), st.tuples(large_step_cases(), st.none())))
def test_factor_marginals_in_slices_and_in_large_steps(case_and_memory):
    case, memory = case_and_memory
    if case.log_z > -np.inf:
        posterior = sepset.infer(case.model, case.evidence, case.likelihoods, memory=memory)
        assert_probabilities_equal(posterior.factor_marginals().flat, flat_marginals(case))


def test_a_huge_constant_does_not_swamp_factor_marginals_in_logs():
    plain = clique_case((0, 0, -5000))
    posterior = sepset.infer(plain.model.add({}, [sepset.Factor.from_log(["v1"], [1e200] * 3)]))
    assert_probabilities_equal(posterior.factor_marginals()[-1].values, plain.joint(["v1"]))


def test_log_entries_spell_out_shared_tables_and_are_a_copy():
    model = sepset.Model.pairwise([[1, 2], [3, 0], [1, 1]], [(0, 1), (2, 1)], [[4, 5], [6, 7]])
    model.log_entries[:] = 0
    np.testing.assert_allclose(np.exp(model.log_entries), [1, 2, 3, 0, 1, 1, 4, 5, 6, 7, 4, 5, 6, 7])


@FEWER
@given(CASES, SEEDS, st.sampled_from([1, 3, 7, 19]), st.booleans(), st.data())
def test_batches_match_enumeration(case, seed, count, has_own_evidence, data):
    """The model's own zeros are not those of the members."""
    random, tree = np.random.default_rng(seed), sepset.JunctionTree(case.model, data.draw(orders(case)))
    logs = random_members(random, len(case.model.log_entries), count)
    own = [random_evidence(random, case.variables, "plain")[0] or None for _ in logs]
    assert_members_right(tree, case, logs, own if has_own_evidence else case.evidence)


@FEWER
@given(CASES, SEEDS)
def test_marginals_are_the_finite_differences_of_log_z(case, seed):
    random, tree, step = np.random.default_rng(seed), sepset.JunctionTree(case.model), 1e-5
    logs = random_members(random, len(case.model.log_entries), 1)[0]
    log_z, marginals = tree.evaluate(logs, case.evidence)
    if log_z > -np.inf:
        directions = random.normal(size=(8, len(logs)))
        above, below = tree.evaluate([logs + step * directions, logs - step * directions], case.evidence)[0]
        np.testing.assert_allclose((above - below) / (2 * step), directions @ marginals, atol=1e-4)


def test_one_tree_serves_batches_of_changing_kinds():
    case, random = clique_case(), np.random.default_rng(0)
    tree = sepset.JunctionTree(case.model)
    for evidence in ({}, {"v0": "s1"}, {"v0": "s2"}, {"v0": {"s0", "s2"}}, [{"v1": "s0"}] * 4, {}):
        assert_members_right(tree, case, random.normal(size=(4, len(case.model.log_entries))), evidence)
    logs = random.normal(size=(4, len(case.model.log_entries)))
    tree.evaluate(logs)
    assert_members_right(pickle.loads(pickle.dumps(tree)), case, logs, {})


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 5), (3, 0, 2)])
@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64])
def test_results_have_the_shape_of_the_batch(shape, kind):
    tree = sepset.JunctionTree(chain(3, 2))
    logs = np.broadcast_to(np.arange(14, dtype=kind), (*shape, 14))
    (log_z, marginals), (scores, states) = tree.evaluate(logs), tree.decode(logs)
    assert (log_z.shape, marginals.shape, scores.shape, states.shape) == (
        shape,
        logs.shape,
        shape,
        (*shape, 3),
    )
    assert_logs_equal(log_z, chain_log_z(np.arange(14.0), 3, 2))


def test_evidence_broadcasts_against_the_tables():
    tree, logs = sepset.JunctionTree(chain(3, 2)), np.random.default_rng(0).normal(size=(3, 1, 14))
    findings = [{0: 0}, {0: 1, 2: 1}, None]
    expected = [[tree.evaluate(member[0], own)[0] for own in findings] for member in logs]
    assert_logs_equal(tree.evaluate(logs, findings)[0], expected)
    assert_logs_equal(tree.evaluate(logs[0, 0], findings)[0], expected[0])


@COMPILED_ONLY
@pytest.mark.parametrize("scale", [40, 1000, 1e6, 1e300])
def test_a_member_out_of_range_or_impossible_leaves_the_rest_in_their_blocks(scale, run_alone):
    logs = np.random.default_rng(0).normal(size=(40, 5400))
    logs[3] *= scale
    logs[21, 500:600] = -np.inf
    logs[30, 0:10], logs[30, 500:510] = [0] + [-np.inf] * 9, -np.inf
    log_z, marginals = sepset.JunctionTree(chain(50, 10)).evaluate(logs)
    assert set(run_alone) <= {3, 21}
    assert_logs_equal(log_z, [chain_log_z(member, 50, 10) for member in logs])
    np.testing.assert_allclose(marginals.sum(axis=1), np.where(log_z > -np.inf, 99, 0))


@pytest.mark.parametrize("mask", [-1e4, -1e30, np.finfo(float).min])
def test_finite_masks_stay_in_blocks(mask, run_alone):
    logs, tree = np.random.default_rng(0).normal(size=(5, 51)), sepset.JunctionTree(chain(5, 3))
    is_masked = np.arange(51) % 4 == 1
    found = tree.evaluate(np.where(is_masked, mask, logs))
    assert not run_alone
    np.testing.assert_equal(found, tree.evaluate(np.where(is_masked, -np.inf, logs)))


@COMPILED_ONLY
def test_members_that_drift_apart_along_a_chain_are_right():
    logs = np.random.default_rng(0).normal(size=(6, 6 * 1500 - 4)) * np.linspace(3, 6, 6)[:, None]
    logs[0] = 0
    log_z, _ = sepset.JunctionTree(chain(1500, 2)).evaluate(logs)
    assert_logs_equal(log_z, [chain_log_z(member, 1500, 2) for member in logs])


def test_logs_that_differ_by_1e300():
    tree, logs = sepset.JunctionTree(chain(3, 2)), np.random.default_rng(0).normal(size=(6, 14))
    logs[:3, :2] = 0
    log_z, marginals = tree.evaluate(logs)
    scores, states = tree.decode(logs)
    logs[0, :2], logs[1, :2] = 1e300, -1e300
    logs[4] *= 1e300
    found_log_z, found = tree.evaluate(logs)
    assert_logs_equal(found_log_z, [1e300, -1e300, *log_z[2:4], 1e300 * scores[4], log_z[5]])
    marginals[4] = tree.evaluate(np.zeros(14), dict(enumerate(states[4].tolist())))[1]
    assert_probabilities_equal(found, marginals)
    np.testing.assert_equal(tree.decode(logs)[1], states)


def test_a_member_whose_states_cannot_be_told_apart_is_left_empty():
    tree, logs = sepset.JunctionTree(chain(2, 2)), np.zeros((5, 8))
    logs[2] = [0, -1e20, 0, -1e20, -1e20, 1, 2, 0]
    with pytest.warns(UserWarning, match="member 2 are so large"):
        log_z, marginals = tree.evaluate(logs)
    assert np.isnan(marginals).any(axis=1).tolist() == [False, False, True, False, False]
    assert_logs_equal(log_z, np.where(np.arange(5) == 2, -1e20, np.log(4)))
    with pytest.raises(sepset.ModelError, match="cannot tell"):
        tree.evaluate(logs[2])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_entry_is_named(bad):
    logs = np.zeros((2, 3, 14))
    logs[1, 2, 12] = bad
    tree = sepset.JunctionTree(chain(3, 2))
    for batch, member in ((logs, r"member \(1, 2\)"), (logs[1], "member 2"), (logs[1, 2], "log_entries")):
        with pytest.raises(
            sepset.ModelError, match=rf"{member} has {bad} .*\[1, 0\] of factor 4, over \(1, 2\)"
        ):
            tree.evaluate(batch)


@pytest.mark.parametrize(
    ("logs", "evidence", "message"),
    [
        (np.zeros((2, 7)), None, "each member has 7 entries.* 14.* factor 3"),
        (np.zeros(15), None, "15 entries.* past factor 4"),
        ([[0] * 14, [0] * 13], None, "member 1 has 13 entries.* factor 4"),
        (["a"] * 14, None, "real numbers"),
        (0.0, None, "last axis"),
        (np.zeros((3, 14)), [{}, {}], r"shape \(3,\) and its evidence has shape \(2,\)"),
        (np.zeros((2, 14)), [{}, {0: 5}], "in member 1, .*5"),
        (np.zeros((3, 14)), {0: np.array([0, 1, 1])}, "a list with a mapping for each"),
        (np.zeros((3, 14)), {0: [0, 1, 1]}, "on 0 may be a column of labels"),
        (np.zeros((2, 14)), np.zeros((2, 3), int), r"member \(0, 0\) is of type int64, and not a mapping"),
        (np.zeros((2, 2, 14)), [[{}], [{}, {}]], "not rectangular"),
        (np.zeros((2, 14)), "x", "must be a mapping"),
    ],
)
def test_bad_batches_are_explained(logs, evidence, message):
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.JunctionTree(chain(3, 2)).evaluate(logs, evidence)


@COMPILED_ONLY
@pytest.mark.parametrize("memory", [100_000, 4_000_000])
def test_a_batch_keeps_within_its_memory(memory):
    model = random_grid(7, 7)
    logs = np.random.default_rng(0).normal(size=(300, len(model.log_entries))).astype(np.float32)
    expected, tree = sepset.JunctionTree(model).evaluate(logs), sepset.JunctionTree(model, memory=memory)
    tree.evaluate(logs[0])
    tracemalloc.start()
    log_z, marginals = tree.evaluate(logs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < marginals.nbytes + memory + 300_000  # The least arena, and the records of a tape.
    assert_logs_equal(log_z, expected[0])
    assert_probabilities_equal(marginals, expected[1])


@COMPILED_ONLY
def test_evidence_makes_a_wide_model_narrow_enough():
    model = complete_graph(40)
    tree, findings = sepset.JunctionTree(model, "min-fill"), [dict.fromkeys(range(36), at) for at in range(3)]
    with pytest.raises(sepset.TooWideError):
        tree.evaluate([model.log_entries] * 5)
    expected = [sepset.infer(model, own).log_z for own in findings]
    assert_logs_equal(tree.evaluate(model.log_entries, findings)[0], expected)


@COMPILED_ONLY
def test_threads_and_progress_change_nothing():
    model, shares = random_grid(6, 6), []
    logs = np.random.default_rng(0).normal(size=(200, len(model.log_entries)))
    expected = sepset.JunctionTree(model, threads=1, progress=shares.append).evaluate(logs)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(sepset.JunctionTree(model, threads=2).evaluate, [logs] * 6):
            np.testing.assert_equal(found, expected)
    with pytest.raises(sepset.TooWideError, match="A batch of 20,000"):
        sepset.JunctionTree(model, work_limit=2e-4, threads=1).evaluate(np.zeros((20_000, logs.shape[1])))


def test_weights_are_exact_to_rounding_over_their_whole_range():
    tree = sepset.JunctionTree(sepset.Model({"x": 2}, [sepset.Factor(["x"], [1, 1])]))
    logs = -np.geomspace(1e-3, 699.9, 500)
    found = tree.evaluate(np.stack([logs, 0 * logs], axis=1))[1][:, 0]
    np.testing.assert_allclose(found, np.exp(logs) / (1 + np.exp(logs)), rtol=1e-15)


@pytest.mark.parametrize("findings", [{}, {0: 1}, {0: [0, 1], 2: 0}])
def test_any_mapping_is_one_members_evidence(findings):
    model = chain(3, 2)
    found = sepset.JunctionTree(model).evaluate(model.log_entries, [UserDict(findings)] * 2)[0]
    assert found.tolist() == pytest.approx([sepset.infer(model, findings).log_z] * 2)


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="a long double is a double here")
def test_a_log_beyond_a_double_is_named():
    with pytest.raises(sepset.ModelError, match=r"member 0 has 1e\+400 at entry 0"):
        sepset.JunctionTree(chain(3, 2)).evaluate(np.full((2, 14), np.longdouble("1e400")))


def test_node_and_factor_marginals_take_turns_on_one_tree():
    model = chain(3, 2)
    tree, variables = sepset.JunctionTree(model), {name: [0, 1] for name in range(3)}
    cases = [Case(variables, list(model.factors), evidence) for evidence in ({}, {1: 0}, {0: 1}, {})]
    answers = [
        (tree.infer(case.evidence).factor_marginals(), tree.infer(case.evidence).marginals())
        for case in cases
    ]
    for case, (factors, nodes) in zip(cases, answers, strict=True):
        assert_probabilities_equal(factors.flat, flat_marginals(case))
        assert_probabilities_equal(nodes[2].values, case.joint([2]))


@pytest.mark.parametrize("method", ["evaluate", "decode"])
@pytest.mark.parametrize(
    "logs",
    [
        [1e308, 0, 1e308, 0, 0, 0, 0, 0],
        [-1e308, -1.5e308, -1e308, -1.5e308, 0, 0, 0, 0],
        [1e308, -1e308, 0, 0, -np.inf, -np.inf, 0, -np.inf],
    ],
)
def test_a_member_whose_logs_overflow_is_not_called_impossible(method, logs):
    impossible = [-1e308, -np.inf, 0, 0, -np.inf, -np.inf, 0, 0]
    with pytest.warns(UserWarning, match="the logs in member 0 are so large"):
        found = getattr(sepset.JunctionTree(chain(2, 2)), method)([logs, impossible, [0] * 8, [0] * 8])[0]
    np.testing.assert_allclose(found, [np.nan, -np.inf, *[np.log(4) * (method == "evaluate")] * 2])


def test_a_small_gate_has_marginals_and_takes_other_tables():
    variables = dict.fromkeys("abcdefg", 2)
    gate = sepset.Factor.noisy_or("g", dict.fromkeys("abcdef", 0.4), leak=0.1)
    model = sepset.Model.bayesian(
        variables, [*(sepset.Factor([name], [0.7, 0.3]) for name in "abcdef"), gate]
    )
    tables = [sepset.Factor(factor.scope, factor.values) for factor in model.factors]
    case, tree = Case({name: [0, 1] for name in variables}, tables, {"g": 1}), sepset.JunctionTree(model)
    for posterior in (sepset.infer(model, {"g": 1}), tree.infer({"g": 1})):
        assert_probabilities_equal(posterior.factor_marginals().flat, flat_marginals(case))
    assert_members_right(tree, case, model.log_entries * np.arange(1, 6)[:, None], {"g": 1})


@pytest.mark.slow
@COMPILED_ONLY
def test_the_crf_example_beats_thresholding(tmp_path):
    import crf

    error_rates = crf.main(tmp_path / "crf.png")
    assert error_rates["CRF"] < 0.4 * error_rates["Thresholding"]


def test_a_list_as_long_as_the_batch_is_refused_as_ambiguous():
    tree = sepset.JunctionTree(sepset.Model({0: 2}, [sepset.Factor([0], [1, 3])]))
    with pytest.raises(sepset.EvidenceError, match="give a set"):
        tree.evaluate(np.zeros((2, 2)), {0: [0, 1]})
    assert tree.evaluate(np.zeros((2, 2)), {0: {0, 1}})[0] == pytest.approx([np.log(2)] * 2)


def test_members_with_ties_stay_in_their_blocks(run_alone):
    case, random = clique_case(), np.random.default_rng(0)
    logs = random.integers(2, size=(40, len(case.model.log_entries))).astype(float)
    assert_members_right(sepset.JunctionTree(case.model), case, logs, {})
    assert not run_alone
