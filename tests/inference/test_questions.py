"""The questions beyond marginals and decoding, on random models, against brute force."""

import itertools
import math
import os
import pickle

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from oracle import (
    CASES,
    COMPILED_ONLY,
    SEEDS,
    Case,
    assert_logs_equal,
    assert_probabilities_equal,
    bayesian_cases,
    grid,
    large_step_cases,
    log_sum,
    orders,
    random_evidence,
)

import sepset
from sepset import Factor

POSSIBLE = CASES.filter(lambda case: case.log_z > -np.inf)
LARGE = large_step_cases(2_000 if os.environ["SEPSET_COMPILE"] == "never" else 200_000)
EITHER = st.one_of(POSSIBLE, POSSIBLE, LARGE.filter(lambda case: case.log_z > -np.inf))


def posterior_of(case, data):
    order = data.draw(orders(case))
    if data.draw(st.booleans()):
        return sepset.JunctionTree(case.model, order=order).infer(case.evidence, case.likelihoods)
    return sepset.infer(case.model, case.evidence, case.likelihoods, order=order)


@pytest.mark.slow
@given(POSSIBLE, SEEDS, st.data())
def test_the_probability_of_an_event(case, seed, data):
    event, _ = random_evidence(np.random.default_rng(seed), case.variables, "plain")
    inside = Case(case.variables, [Factor.from_log(case.names, case.logs)], event)
    posterior = posterior_of(case, data)
    assert_probabilities_equal(posterior.probability(event), math.exp(inside.log_z - case.log_z))
    assert_logs_equal(posterior.log_z, case.log_z)


@pytest.mark.slow
@given(EITHER, st.integers(0, 40), st.data())
def test_the_top_assignments(case, count, data):
    found = posterior_of(case, data).top(count)
    expected = np.sort(case.logs[case.logs > -np.inf])[::-1][:count]
    assert_logs_equal([decoding.log_score for decoding in found], expected)
    assert_logs_equal([case.score(decoding.assignment) for decoding in found], expected)
    assert_probabilities_equal([decoding.probability for decoding in found], np.exp(expected - case.log_z))
    assert len({tuple(decoding.states) for decoding in found}) == len(found)


@pytest.mark.slow
@given(EITHER, st.data())
def test_max_marginals(case, data):
    found = posterior_of(case, data).max_marginals()
    for name in case.names:
        assert_logs_equal(found[name].log_values, case.log_table([name], maximize=True))


@pytest.mark.slow
@given(EITHER, st.data())
def test_marginal_map(case, data):
    names = data.draw(st.lists(st.sampled_from(case.names), unique=True))
    found, table = posterior_of(case, data).marginal_map(names), case.log_table(names)
    assert list(found.assignment) == names
    assert_logs_equal([found.log_score, table[tuple(found.states)]], table.max())
    assert_probabilities_equal(found.probability, math.exp(table.max() - case.log_z))


@COMPILED_ONLY
def test_marginal_map_is_annealed_within_its_constraint_and_never_forms_the_joint():
    model = grid(9, 9, np.random.default_rng(0).uniform(0.2, 1, (81, 2)))
    names = list(range(0, 81, 5))
    posterior = sepset.infer(model)
    joint = posterior.joint(names).values
    assert posterior.marginal_map(names).probability == pytest.approx(joint.max(), rel=1e-11)
    # Summing out every other variable of a chain leaves a chain.
    nodes, pair = np.random.default_rng(0).uniform(0.2, 1, (201, 2)), np.array([[2.0, 1], [1, 3]])
    summed = sepset.Model.pairwise(
        nodes[::2], [(at, at + 1) for at in range(100)], np.einsum("ab,nb,bc->nac", pair, nodes[1::2], pair)
    )
    found = sepset.infer(grid(1, 201, nodes, pair), memory="1MB").marginal_map(range(0, 201, 2))
    assert found.states.tolist() == sepset.infer(summed).decode().states.tolist()


@pytest.mark.slow
@given(EITHER, SEEDS, st.data())
def test_samples_fit_the_posterior(case, seed, data):
    count = 200 if os.environ["SEPSET_COMPILE"] == "never" else 20_000
    states = posterior_of(case, data).sample(count, seed).states
    assert states.shape == (count, len(case.names))
    assert (case.logs[tuple(states.T)] > -np.inf).all()
    names = data.draw(st.lists(st.sampled_from(case.names), min_size=1, max_size=4, unique=True))
    expected = count * case.joint(names)
    cells = np.ravel_multi_index(tuple(states[:, case.names.index(name)] for name in names), expected.shape)
    observed, expected = np.bincount(cells, minlength=expected.size), expected.ravel()
    # Pearson's statistic, with the rare cells pooled, against a bound that chance exceeds once in a million.
    common = expected > 10
    observed, expected = (
        np.append(counts[common], counts[~common].sum() + 10) for counts in (observed, expected)
    )
    freedom, surprise = len(expected), math.log(1e6)
    assert ((observed - expected) ** 2 / expected).sum() < freedom + 2 * math.sqrt(
        freedom * surprise
    ) + 2 * surprise


def test_samples_repeat_with_a_seed_and_are_independent():
    posterior = sepset.infer(grid(3, 3), {4: 1})
    first, again, other = (posterior.sample(20_000, seed).states for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert abs(np.corrcoef(first[1:, 0], first[:-1, 0])[0, 1]) < 0.03
    assert posterior.sample(0).states.shape == (0, 9)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_samples_as_frames_of_labels(library):
    model = sepset.Model({"A": ["None", "x"], 7: [5, 3], "M": [(0, 1), "b"]}, [Factor(["A", 7], np.eye(2))])
    samples = sepset.infer(model).sample(50, seed=0)
    frame = samples.to_frame(library)
    columns = (
        frame.to_dict("list")
        if library == "pandas"
        else frame.to_pydict()
        if library == "pyarrow"
        else frame.to_dict(as_series=False)
    )
    for (name, labels), states, cells in zip(
        model.variables.items(), samples.states.T, columns.values(), strict=True
    ):
        expected = [labels[state] for state in states]
        assert cells == (expected if library == "pandas" or name != "M" else list(map(str, expected)))


@pytest.mark.slow
@given(POSSIBLE, st.data())
def test_mutual_information(case, data):
    target = data.draw(st.sampled_from(case.names))
    found = posterior_of(case, data).information(target)
    is_observed = [
        name for name, seen in case.evidence.items() if not isinstance(seen, set) or len(seen) == 1
    ]
    assert set(found) == set(case.names) - {target, *is_observed}
    assert list(found.values()) == sorted(found.values(), reverse=True)
    for name, nats in found.items():
        entropies = [
            -(table[table > 0] * np.log(table[table > 0])).sum()
            for table in map(case.joint, ([target], [name], [target, name]))
        ]
        assert nats == pytest.approx(entropies[0] + entropies[1] - entropies[2], abs=1e-10)


def without(case, names):
    evidence, likelihoods = (
        {name: part[name] for name in part if name not in names} for part in (case.evidence, case.likelihoods)
    )
    return Case(case.variables, case.factors, evidence, likelihoods)


@pytest.mark.slow
@given(POSSIBLE, st.data())
def test_the_impact_of_each_finding(case, data):
    target = data.draw(st.sampled_from(case.names))
    found = posterior_of(case, data).impacts(target)
    assert {impact.variable for impact in found} == {*case.evidence, *case.likelihoods}
    assert all(first.distance >= second.distance for first, second in itertools.pairwise(found))
    for impact in found:
        expected = without(case, [impact.variable]).joint([target])
        assert_probabilities_equal(impact.without.values, expected)
        assert impact.distance == pytest.approx(abs(expected - case.joint([target])).sum() / 2, abs=1e-10)


@pytest.mark.slow
@given(POSSIBLE.filter(lambda case: case.factors and not case.bayesian), st.data())
def test_derivatives_by_any_entry_match_enumeration(case, data):
    target, number = data.draw(st.sampled_from(case.names)), data.draw(st.integers(0, len(case.factors) - 1))
    state = data.draw(st.integers(0, len(case.variables[target]) - 1))
    found = posterior_of(case, data).sensitivity(target, case.variables[target][state])
    assert_probabilities_equal(found.probability, case.joint([target])[state])
    factor, others = case.factors[number], np.delete(np.arange(len(case.variables[target])), state)
    totals = np.append(case.log_table([target]), -np.inf)
    for entry in np.ndindex(factor.values.shape):
        # The weight is linear in the entry, so its slope is the weight with 1 there and 0 elsewhere.
        unit = np.zeros(factor.values.shape)
        unit[entry] = 1
        factors = [*case.factors[:number], Factor(factor.scope, unit), *case.factors[number + 1 :]]
        slopes = np.append(
            Case(case.variables, factors, case.evidence, case.likelihoods).log_table([target]), -np.inf
        )
        gain, loss = (
            slopes[state] + log_sum(totals[[*others, -1]]),
            log_sum(slopes[[*others, -1]]) + totals[state],
        )
        assume(max(gain, loss) - 2 * case.log_z < 700)
        gain, loss = math.exp(gain - 2 * case.log_z), math.exp(loss - 2 * case.log_z)
        assert found[number][entry] == pytest.approx(gain - loss, abs=1e-9 * max(gain, loss, 1e-290))


@pytest.mark.slow
@given(bayesian_cases().filter(lambda case: case.log_z > -8), st.data())
def test_derivatives_in_a_bayesian_network_match_finite_differences(case, data):
    target, number = data.draw(st.sampled_from(case.names)), data.draw(st.integers(0, len(case.factors) - 1))
    found = posterior_of(case, data).sensitivity(target, "s0")
    factor, step = case.factors[number], 1e-9
    for entry in itertools.islice(np.ndindex(factor.values.shape), 12):
        table, value = factor.values.copy(), factor.values[entry]
        if table.shape[-1] == 1:
            assert found[number][entry] == 0
            continue
        moved = value + (step if value < 0.5 else -step)
        rest = np.where(np.arange(table.shape[-1]) == entry[-1], 0, table[entry[:-1]] if value < 1 else 1)
        table[entry[:-1]], table[entry] = rest / rest.sum() * (1 - moved), moved
        factors = [*case.factors[:number], Factor(factor.scope, table), *case.factors[number + 1 :]]
        after = Case(case.variables, factors, case.evidence, case.likelihoods).joint([target])[0]
        assert found[number][entry] == pytest.approx(
            (after - case.joint([target])[0]) / (moved - value), rel=1e-4, abs=1e-5
        )


def test_the_most_influential_entries():
    found = sepset.infer(sepset.load("examples/asia.bif")).sensitivity("tuberculosis", "yes")
    first, second, third = found.top(3)
    assert first.derivative == pytest.approx(-second.derivative)
    assert (first.factor, first.entry["asia"], abs(first.derivative)) == (2, "no", pytest.approx(0.99))
    assert (third.factor, abs(third.derivative)) == (0, pytest.approx(0.04))


@pytest.mark.slow
@given(CASES, SEEDS, st.data())
def test_impossible_evidence_names_a_minimal_conflict(case, seed, data):
    random = np.random.default_rng(seed)
    evidence = {
        name: labels[random.integers(len(labels))]
        for name, labels in case.variables.items()
        if random.random() < 0.7
    }
    case = Case(case.variables, case.factors, case.evidence | evidence, case.likelihoods, case.bayesian)
    assume(case.log_z == -np.inf)
    name = case.names[0]
    questions = [
        lambda p: p.top(2),
        lambda p: p.top(0),
        lambda p: p.sample(2),
        lambda p: p.max_marginals(),
        lambda p: p.marginal_map([name]),
        lambda p: p.probability({}),
        lambda p: p.information(name),
        lambda p: p.impacts(name),
        lambda p: p.sensitivity(name, "s0"),
    ]
    with pytest.raises(sepset.ImpossibleEvidenceError) as caught:
        data.draw(st.sampled_from(questions))(posterior_of(case, data))
    conflict = pickle.loads(pickle.dumps(caught.value)).conflict
    others = set(case.names) - set(conflict)
    assert all(repr(name) in str(caught.value) for name in conflict)
    assert without(case, others).log_z == -np.inf
    assert all(without(case, {*others, name}).log_z > -np.inf for name in conflict)


def test_a_conflict_that_no_single_table_shows():
    # Three variables must all differ, and are each told to be one of the same two.
    model = sepset.Model.pairwise(np.ones((5, 3)), [(0, 1), (1, 2), (0, 2), (2, 3)], 1 - np.eye(3))
    with pytest.raises(sepset.ImpossibleEvidenceError) as caught:
        sepset.infer(model, {4: 0, 3: {1, 2}} | {name: {0, 1} for name in range(3)}).marginals()
    assert sorted(caught.value.conflict) == [0, 1, 2]


@pytest.mark.parametrize(
    "ask",
    [
        lambda p: p.top(-1),
        lambda p: p.top(2.5),
        lambda p: p.sample(True),
        lambda p: p.sample(5, seed=-1),
        lambda p: p.sample(5).to_frame("excel"),
    ],
)
def test_bad_counts_are_refused(ask):
    with pytest.raises(sepset.ModelError):
        ask(sepset.infer(grid(2, 2)))


def test_more_than_memory_can_hold_is_refused_but_more_than_exist_is_not():
    assert len(sepset.infer(grid(2, 2)).top(10**15)) == 16
    for ask in (lambda p: p.top(10**15), lambda p: p.sample(10**15)):
        with pytest.raises(sepset.TooWideError):
            ask(sepset.infer(grid(2, 40)))
