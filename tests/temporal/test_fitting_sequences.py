"""Fitting a dynamic model, against counts and against the unrolled network."""

import numpy as np
import pandas as pd
import pytest
from dynamic_models import chain, node, random_evidence, random_model, umbrella, unrolled
from numpy.testing import assert_allclose

import sepset
from sepset import DynamicModel, Factor, Lag
from sepset.temporal import passes
from sepset.temporal.dynamic_model import programs_of
from sepset.temporal.steps import Goal


def blank(model):
    return DynamicModel(
        model.variables, [Factor.blank(factor.scope) for factor in model.factors], model.static
    )


@pytest.mark.parametrize("seed", range(24))
def test_expected_counts_are_the_joints_of_the_unrolled_network(seed, monkeypatch):
    monkeypatch.setattr(passes, "_LARGEST_SPAN", 1 if seed % 2 else 10**6)
    random = np.random.default_rng(seed)
    model = random_model(random, 6 if seed % 3 == 1 else 3, 900 * (seed % 3 == 2))
    programs, steps = programs_of(model), 5
    observations, _ = random_evidence(random, model, steps)
    names = list(model.variables)
    # What has nothing observed at or below it is left out of the counts, unless it has a likelihood.
    partial = [name for name in names if None in observations.get(name, [None])]
    logs = {name: np.zeros((steps, len(model.variables[name]))) for name in partial}
    sequences, settings = (
        (track := model.infer(observations, log_likelihoods=logs))._sequences,
        track._settings,
    )
    counts = programs.run(programs.query(sequences, Goal.COUNT), sequences, settings).counts
    _, posterior = unrolled(model, observations, {}, steps)
    expected = [np.zeros(factor.values.shape) for factor in model.factors]
    for step in range(steps):
        for name, number in zip(names, programs.template.tables_at(step), strict=True):
            scope = [
                (each.name, step - each.steps) if isinstance(each, Lag) else node(model, each, step)
                for each in model.factors[number].scope
            ]
            expected[number] += posterior.joint(scope).values * (step == 0 or name not in model.static)
    assert_allclose(counts, np.concatenate(expected, axis=None), atol=1e-9)


def test_complete_sequences_are_counted_and_never_across_their_ends():
    frame = pd.DataFrame({"id": list("ababa"), "x": [0, 1, 0, 0, 1], "y": [0, 0, 1, 1, 1], "note": 0})
    fitted = sepset.fit(blank(chain([1, 0], np.eye(2), np.eye(2))), frame, sequence="id", prior=0)
    expected = [[0.5, 0.5], [[0.5, 0.5], [1, 0]], [[1 / 3, 2 / 3], [0.5, 0.5]]]
    for factor, table in zip(fitted.factors, expected, strict=True):
        assert_allclose(factor.values, table)
    report = fitted.fit_report
    assert (report.method, report.rows, report.unused_columns) == ("counting", 5, ("note",))
    assert report.log_likelihood == pytest.approx(fitted.infer(frame, sequence="id").log_evidence)


def test_em_with_gaps_ends_where_that_of_the_tied_unrolled_network_does():
    random, model, steps = np.random.default_rng(0), umbrella(), 4
    labels = np.array(["yes", "no", None])
    states = np.array([model.sample(steps, random).states for _ in range(30)])
    cells = labels[np.where(random.random(states.shape) < 0.3, 2, states)]
    cells[:10, 2:] = None  # These sequences end early.
    long = pd.DataFrame(cells.reshape(-1, 2), columns=["rain", "umbrella"]).assign(
        id=np.repeat(range(30), steps)
    )
    long = long[(long.id >= 10) | (long.index % steps < 2)]
    fitted = sepset.fit(model, long, sequence="id", tolerance=1e-10, prior=1)
    network = model.unroll(steps)
    wide = pd.DataFrame(cells.reshape(30, -1), columns=pd.Index(list(network.variables), tupleize_cols=False))
    expected = sepset.fit(network, wide, tied=[[2, 4, 6], [1, 3, 5, 7]], tolerance=1e-10, prior=1)
    for factor, number in zip(fitted.factors, (0, 2, 1), strict=True):
        assert_allclose(factor.values, expected.factors[number].values, atol=1e-6)


def test_a_hidden_chain_is_recovered_from_blank_tables():
    truth = chain([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]])
    seen = {"y": truth.sample(4000, seed=0).states[:, 1]}
    fitted = sepset.fit(blank(truth), seen)
    assert fitted.fit_report.hidden == ("x",)
    assert fitted.fit_report.log_likelihood == pytest.approx(fitted.infer(seen).log_evidence)
    assert fitted.fit_report.log_likelihood > truth.infer(seen).log_evidence
    assert sorted(np.diag(fitted.factors[1].values)) == pytest.approx([0.9, 0.95], abs=0.03)


def test_fixed_tables_and_zeros_stay():
    model = chain([1, 0], [[0.5, 0.5], [0, 1]], [[0.9, 0.1], [0.2, 0.8]])
    fitted = sepset.fit(model, {"y": [0, 0, 0, 0, 1, 1]}, fixed=["y"])
    assert_allclose(fitted.factors[2].values, model.factors[2].values, rtol=0)
    assert fitted.factors[1].values[1].tolist() == [0, 1]
    assert fitted.factors[1].values[0, 0] > 0.55
    by_scope = sepset.fit(model, {"y": [0, 0, 0, 1]}, fixed=[[Lag("x"), "x"]])
    assert by_scope.factors[1].values[0, 0] == 0.5
    for gap in (0, None):
        with pytest.raises(sepset.ImpossibleEvidenceError, match=r"step 2 .*stays zero"):
            sepset.fit(model, {"x": [0, 1, 0, gap], "y": [0] * 4})


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(sepset.EvidenceError, match="no row observes 'umbrella'"):
        sepset.fit(blank(umbrella()), {"rain": ["yes"]})
    with pytest.raises(sepset.ModelError, match="takes no weights="):
        sepset.fit(umbrella(), {"rain": ["yes"]}, weights=[2])
    with pytest.raises(sepset.ModelError, match="sequence= is for a dynamic model"):
        sepset.fit(umbrella().unroll(1), None, sequence="id")
    with pytest.raises(sepset.ModelError, match="no numbers"):
        blank(umbrella()).filter()


def two_chains():
    tables = [([name], [0.5, 0.5]) for name in "ab"]
    tables += [([Lag(name), name], [[0.9, 0.1], [0.2, 0.8]]) for name in "ba"]
    return sepset.DynamicModel({"a": 2, "b": 2}, [sepset.Factor(*table) for table in tables])


@pytest.mark.parametrize("group", [["a", "b"], [0, 1, 2, 3]])
def test_tied_variables_share_each_of_their_tables(group):
    fitted = sepset.fit(two_chains(), {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, tied=[group], prior=0)
    assert_allclose([factor.values for factor in fitted.factors[:2]], [[1, 0]] * 2)
    assert_allclose([factor.values for factor in fitted.factors[2:]], [[[0.25, 0.75], [0.5, 0.5]]] * 2)


@pytest.mark.parametrize("last", [0, None])
def test_confidence_counts_the_given_tables_as_cases(last):
    fitted = sepset.fit(two_chains(), {"a": [0, 0, 1, 1], "b": [0, 0, 0, last]}, confidence=10)
    assert_allclose(fitted.factors[3].values, [[10 / 12, 2 / 12], [2 / 11, 9 / 11]], atol=1e-5)


def test_a_blank_table_is_blank_at_every_step_that_uses_it():
    start, moves, emissions = umbrella().factors
    model = DynamicModel(umbrella().variables, [start, Factor.blank(moves.scope), emissions])
    assert [factor.is_blank for factor in model.unroll(2).factors] == [False, False, True, False]
