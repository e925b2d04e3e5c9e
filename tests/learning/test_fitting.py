"""Fitting, against enumeration, finite differences and counts made by hand."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from oracle import CASES, SEEDS, Case, bayesian_cases, grid_edges, log_sum

import sepset
from sepset import Factor, Model
from sepset.cases.decimals import Decimals
from sepset.cases.observations import Observations
from sepset.cases.reading import Reading
from sepset.cases.schema import Schema
from sepset.cases.table import Table
from sepset.inference import planner
from sepset.inference.batch import runner
from sepset.inference.settings import check_settings
from sepset.learning.case_likelihood import CaseData
from sepset.learning.likelihood import Likelihood
from sepset.learning.optimizers import ExpectationMaximisation, PenalisedLikelihood
from sepset.learning.parameters import Parameters
from sepset.model.model import arrays_of
from sepset.model.notation import USUAL

WEATHER = {"Rain": ["yes", "no"], "Grass": ["wet", "damp", "dry"]}
STRUCTURE = Model.bayesian(WEATHER, [Factor.blank(["Rain"]), Factor.blank(["Rain", "Grass"])])
DAYS = {"Rain": ["yes", "yes", "no", "no", "no"], "Grass": ["wet", "wet", "dry", "damp", "dry"]}


def blank(model):
    factors = [Factor.blank(factor.scope) for factor in model.factors]
    return (Model.bayesian if model.is_bayesian else Model)(model.variables, factors)


def enumerated(model):
    return Case({name: list(labels) for name, labels in model.variables.items()}, list(model.factors))


def joint(model, names=None):
    return enumerated(model).joint(names or list(model.variables))


def draw(case, count, random, empty=0.0):
    """States drawn from the enumerated joint, with -1 for an empty cell."""
    weights = np.exp(case.logs - case.logs.max()).ravel()
    drawn = random.choice(weights.size, count, p=weights / weights.sum())
    states = np.column_stack(np.unravel_index(drawn, case.logs.shape))
    return np.where(random.random(states.shape) < empty, -1, states)


def frame_of(model, states):
    labels = {name: np.array([*labels, None], object) for name, labels in model.variables.items()}
    return pd.DataFrame({name: labels[name][column] for name, column in zip(labels, states.T, strict=True)})


def whole_distribution(model, names, cases):
    """Every joint state of some variables, weighted as so many exact samples would be on average."""
    frame = pd.DataFrame(product(*(model.variables[name] for name in names)), columns=names)
    return frame, cases * joint(model, names).ravel()


def expected_by_enumeration(case, states, weights):
    """The log-likelihood, and the mean over the cases of their posteriors."""
    log_likelihood, mixture = 0.0, np.zeros(case.logs.shape)
    for row, weight in zip(states, weights, strict=True):
        index = tuple(slice(None) if state < 0 else slice(state, state + 1) for state in row)
        log_z = float(log_sum(case.logs[index]))
        log_likelihood += weight * (log_z - case.model_log_z)
        mixture[index] += weight * np.exp(case.logs[index] - log_z)
    return log_likelihood, mixture


def table_of(case, weights, scope):
    return np.einsum(weights, range(weights.ndim), [case.names.index(name) for name in scope])


def likelihood_of(model, states, weights, leaders=None):
    variables, tables = arrays_of(model)
    count = len(tables.sizes)
    parameters = Parameters(tables, np.ones(count, bool), np.arange(count) if leaders is None else leaders)
    cases = Observations(states, weights, np.arange(len(states)))
    options = check_settings(variables, None)
    logs = parameters.tables.values[parameters.entries]
    table = Table([], list)
    data = CaseData(
        model,
        parameters.tables,
        Reading(Schema(variables, [], Decimals(USUAL), {}, {}), table),
        cases,
        0,
        {},
        options,
    )
    data.is_relevant[:] = data.is_informed[:] = True
    return Likelihood(data, parameters), logs


def small_grid(random, shared=False):
    edges = grid_edges((2, 3))
    pairs = random.normal(size=(3, 3) if shared else (len(edges), 3, 3))
    return Model.pairwise(random.normal(size=(6, 3)), edges, pairs / 2, log=True)


@pytest.fixture(scope="module")
def asia():
    return sepset.load("examples/asia.bif")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["blocks", "one plan", "a plan for each"])
@settings(max_examples=60)
@given(case=CASES, seed=SEEDS)
def test_expected_counts_are_those_of_enumeration(way, case, seed):
    case, random = Case(case.variables, case.factors), np.random.default_rng(seed)
    assume(case.model_log_z > -np.inf and case.factors)
    states = draw(case, 70, random, random.choice([0, 0.2, 0.7], len(case.names)))
    weights = random.uniform(0.1, 3, len(states))
    with pytest.MonkeyPatch.context() as patch:
        if way != "blocks":
            patch.setattr(runner, "plan_blocks", lambda *_: (None, 0))
        if way == "a plan for each":
            patch.setattr(planner, "fits_whole", lambda job: False)
        likelihood, logs = likelihood_of(case.model, states, weights)
        found, counts = likelihood.gradient(logs).log_weight, likelihood.counts(logs).counts
    log_likelihood, mixture = expected_by_enumeration(case, states, weights)
    expected = [table_of(case, mixture, f.scope)[f.log_values > -np.inf] for f in case.factors]
    assert found == pytest.approx(log_likelihood, abs=1e-8)
    np.testing.assert_allclose(counts, np.concatenate(expected), rtol=1e-9, atol=1e-200)


@pytest.mark.parametrize("empty", [0, 0.3])
@pytest.mark.parametrize("is_tied", [False, True])
def test_gradients_match_finite_differences(empty, is_tied):
    random = np.random.default_rng(0)
    model = small_grid(random)
    states, leaders = (
        draw(enumerated(model), 60, random, empty),
        np.minimum(np.arange(13), 6 if is_tied else 13),
    )
    likelihood, logs = likelihood_of(model, states, random.uniform(0.5, 2, len(states)), leaders)
    objective = PenalisedLikelihood(likelihood.gradient, 0.7, None, None)
    differences = [
        (objective.at(logs + step).objective - objective.at(logs - step).objective) / 2e-5
        for step in 1e-5 * np.eye(len(logs))
    ]
    np.testing.assert_allclose(objective.at(logs).gradient, differences, atol=1e-6)


@pytest.mark.slow
@settings(max_examples=40)
@given(case=bayesian_cases(), seed=SEEDS)
def test_em_never_lowers_its_objective_and_ends_at_a_fixed_point(case, seed):
    case, random = Case(case.variables, case.factors, bayesian=True), np.random.default_rng(seed)
    states, prior = draw(case, 40, random, 0.4), random.choice([0, 0.5, 2])
    assume((states >= 0).any(axis=0).all())
    states = states[(states >= 0).any(axis=1)]
    fitted = sepset.fit(case.model, frame_of(case.model, states), prior=prior, max_iterations=10_000)
    objectives = [iteration.objective for iteration in fitted.fit_report.iterations]
    assert np.diff(objectives).min(initial=0) > -1e-9

    log_likelihood, mixture = expected_by_enumeration(enumerated(fitted), states, np.ones(len(states)))
    assert fitted.fit_report.log_likelihood == pytest.approx(log_likelihood, abs=1e-9)
    for before, after in zip(case.factors, fitted.factors, strict=True):
        counts = table_of(case, mixture, after.scope) + prior * (before.values > 0)
        np.testing.assert_allclose(after.values * counts.sum(axis=-1, keepdims=True), counts, atol=1e-4)
        assert not after.values[before.values == 0].any()
        assert prior == 0 or after.values[before.values > 0].all()


def test_a_plain_step_of_em_gains_from_any_start(asia):
    random = np.random.default_rng(1)
    model = sepset.fit(blank(asia), frame_of(asia, draw(enumerated(asia), 3, random)))
    likelihood, logs = likelihood_of(model, draw(enumerated(asia), 300, random, 0.5), np.ones(300))
    method, objectives = ExpectationMaximisation(likelihood.counts, np.arange(len(logs)) // 2, 1.0), []
    for _ in range(10):
        point, logs = method.step(logs)
        objectives.append(point.objective)
    assert (np.diff(objectives) > 0).all()


@pytest.mark.parametrize("empty", [0, 0.3])
@pytest.mark.parametrize("kind", ["bayesian", "markov"])
def test_exact_samples_give_back_their_distribution(asia, kind, empty):
    random = np.random.default_rng(2)
    model = asia if kind == "bayesian" else small_grid(random)
    frame = frame_of(model, draw(enumerated(model), 40_000, random, empty))
    fitted = sepset.fit(blank(model), frame)
    assert fitted.fit_report.converged
    assert fitted.is_bayesian == model.is_bayesian
    assert [factor.scope for factor in fitted.factors] == [factor.scope for factor in model.factors]
    assert abs(joint(fitted) - joint(model)).sum() / 2 < 0.025


def test_without_a_penalty_factor_marginals_are_the_datas():
    random = np.random.default_rng(3)
    scopes = [["a", "b", "c"], ["c", "b", "d"], ["d", "a"], ["a", "d"], ["b"], []]
    variables = {"a": [0, 1], "b": [0, 1, 2], "c": [0, 1], "d": [0, 1, 2], "loose": [0, 1]}
    tables = [random.uniform(0.2, 1, [len(variables[name]) for name in scope]) for scope in scopes]
    tables[0][1, 2, 0] = tables[2][0, 0] = 0
    case = Case(variables, [*map(Factor, scopes, tables)])
    states = draw(case, 3000, random)
    fitted = sepset.fit(case.model, frame_of(case.model, states), penalty=0)
    _, counts = expected_by_enumeration(case, states, np.full(len(states), 1 / len(states)))
    for scope, table, factor in zip(scopes[:-1], tables, fitted.factors, strict=False):
        np.testing.assert_allclose(joint(fitted, scope), table_of(case, counts, scope), atol=1e-6)
        assert np.array_equal(factor.values == 0, table == 0)


def test_the_penalty_balances_the_counts_and_keeps_the_unseen_possible():
    random = np.random.default_rng(4)
    case = enumerated(small_grid(random))
    states = draw(case, 12, random, 0.2)
    fitted = sepset.fit(blank(case.model), frame_of(case.model, states), penalty=0.5)
    log_likelihood, counts = expected_by_enumeration(enumerated(fitted), states, np.ones(len(states)))
    assert fitted.fit_report.log_likelihood == pytest.approx(log_likelihood)
    for factor in fitted.factors:
        excess = table_of(case, counts - len(states) * joint(fitted), factor.scope)
        np.testing.assert_allclose(excess, 0.5 * factor.log_values, atol=1e-4)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_complete_rows_are_counted_under_the_prior(library):
    fitted = sepset.fit(STRUCTURE, library({**DAYS, "day": range(5)}), prior=1)
    np.testing.assert_allclose(fitted.factors[0].values, [3 / 7, 4 / 7])
    np.testing.assert_allclose(fitted.factors[1].values, [[3 / 5, 1 / 5, 1 / 5], [1 / 6, 2 / 6, 3 / 6]])
    report = fitted.fit_report
    assert (report.method, report.converged, report.rows, report.unused_columns) == (
        "counting",
        True,
        5,
        ("day",),
    )
    assert pickle.loads(pickle.dumps(fitted)).fit_report == report
    assert STRUCTURE.factors[0].is_blank


def test_with_no_prior_an_unseen_row_is_uniform():
    fitted = sepset.fit(STRUCTURE, pd.DataFrame(DAYS).head(2), prior=0)
    np.testing.assert_allclose(fitted.factors[1].values, [[1, 0, 0], [1 / 3] * 3])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [Model, Model.bayesian])
def test_a_weight_is_a_number_of_rows(library, kind):
    model, counts = kind(WEATHER, STRUCTURE.factors), [3, 0, 1, 2, 5]
    days = {**DAYS, "Rain": [None, *DAYS["Rain"][1:]]}
    repeated = sepset.fit(
        model, library({name: np.repeat(cells, counts).tolist() for name, cells in days.items()})
    )
    for fitted in (
        sepset.fit(model, library(days), weights=counts),
        sepset.fit(model, library({**days, "n": counts}), weights="n"),
        sepset.fit(model, library({**days, "n": [" 3", "0", "1.000", "2.0", "5e0"]}), weights="N"),
    ):
        np.testing.assert_allclose(joint(fitted), joint(repeated), atol=1e-6)


def test_fixed_factors_keep_every_digit_and_the_rest_adapt():
    random = np.random.default_rng(5)
    model = small_grid(random)
    factors = [*model.factors[:7], *(Factor.blank(factor.scope) for factor in model.factors[7:])]
    frame, weights = whole_distribution(model, list(model.variables), 1e9)
    scope = model.factors[6].scope
    fitted = sepset.fit(Model(model.variables, factors), frame, weights=weights, fixed=[*range(6), scope])
    for before, after in zip(model.factors[:7], fitted.factors, strict=False):
        assert np.array_equal(before.log_values, after.log_values)
    np.testing.assert_allclose(joint(fitted), joint(model), atol=1e-5)


def test_tied_edges_get_one_table():
    model = small_grid(np.random.default_rng(6), shared=True)
    frame, weights = whole_distribution(model, list(model.variables), 1e9)
    fitted = sepset.fit(blank(model), frame, weights=weights, tied=[grid_edges((2, 3))])
    assert all(np.array_equal(factor.values, fitted.factors[6].values) for factor in fitted.factors[7:])
    np.testing.assert_allclose(joint(fitted), joint(model), atol=1e-5)


def test_tied_conditional_tables_pool_their_counts_under_one_prior():
    scopes = [["a"], ["a", "b"], ["b", "c"], ["c", "unseen"]]
    chain = Model.bayesian(dict.fromkeys([*"abc", "unseen"], 2), map(Factor.blank, scopes))
    frame = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 1], "c": [0, 0, 1]})
    fitted = sepset.fit(chain, frame, tied=[["b", "c", "unseen"]], prior=1)
    for factor in fitted.factors[1:]:
        np.testing.assert_allclose(factor.values, [[3 / 5, 2 / 5], [2 / 5, 3 / 5]])


@pytest.mark.slow
@pytest.mark.parametrize("start", ["blank", "uniform"])
@pytest.mark.parametrize("kind", [Model, Model.bayesian])
def test_a_hidden_variable_leaves_a_symmetric_start(kind, start):
    names, tables = [*"abcd"], [[0.3, 0.7], *[[[0.9, 0.1], [0.2, 0.8]]] * 4]
    scopes, variables = [["class"], *(["class", name] for name in names)], dict.fromkeys(["class", *names], 2)
    model = kind(variables, map(Factor, scopes, tables))
    uniform = kind(variables, [Factor(scope, np.full([2] * len(scope), 0.5)) for scope in scopes])
    frame, weights = whole_distribution(model, names, 1e7)
    fitted = sepset.fit(blank(model) if start == "blank" else uniform, frame, weights=weights)
    assert fitted.fit_report.hidden == ("class",)
    np.testing.assert_allclose(joint(fitted, names), joint(model, names), atol=1e-4)
    np.testing.assert_allclose(sorted(joint(fitted, ["class"])), [0.3, 0.7], atol=0.01)


def test_two_hidden_variables_that_start_alike_come_apart():
    names = [*"abcdef"]

    def model(table_of):
        causes = [Factor([name], [0.5, 0.5]) for name in "gh"]
        effects = [
            Factor(["g", "h", name], np.stack([table_of(name), 1 - table_of(name)], -1)) for name in names
        ]
        return Model.bayesian(dict.fromkeys([*"gh", *names], 2), causes + effects)

    by_first = np.array([[0.9, 0.9], [0.1, 0.1]])
    truth = model(lambda name: by_first if name in "abc" else by_first.T)
    frame, weights = whole_distribution(truth, names, 1e7)
    fitted = sepset.fit(
        model(lambda _: np.array([[0.8, 0.5], [0.5, 0.2]])), frame, weights=weights, tolerance=1e-4
    )
    np.testing.assert_allclose(joint(fitted, names), joint(truth, names), atol=1e-3)


def test_given_numbers_decide_which_hidden_state_is_which():
    names = [*"abc"]

    def model(table):
        factors = [Factor(["h"], [0.4, 0.6]), *(Factor(["h", name], table) for name in names)]
        return Model.bayesian(dict.fromkeys(["h", *names], 2), factors)

    frame, weights = whole_distribution(model([[0.9, 0.1], [0.2, 0.8]]), names, 1e7)
    for start, first in (([[0.6, 0.4], [0.4, 0.6]], 0.9), ([[0.4, 0.6], [0.6, 0.4]], 0.2)):
        assert sepset.fit(model(start), frame, weights=weights).factors[1][0, 0] == pytest.approx(
            first, abs=1e-3
        )


@pytest.mark.parametrize("count", [3, 20])
def test_rows_far_below_the_range_of_a_double(count):
    """One hidden class with many children, whose posterior has a closed form. Rows differ by far too."""
    random, children = np.random.default_rng(7), 1200
    tables = random.dirichlet([3, 3, 0.3], (children, 2))
    factors = [
        Factor([children], [0.4, 0.6]),
        *(Factor([children, at], tables[at]) for at in range(children)),
    ]
    model = Model.bayesian({**dict.fromkeys(range(children), 3), children: 2}, factors)
    states = np.array([random.choice([0, 1, 2] if row % 2 else [0, 1], children) for row in range(count)])
    likelihood, logs = likelihood_of(
        model, np.pad(states, [(0, 0), (0, 1)], constant_values=-1), np.ones(count)
    )
    scores = np.log([0.4, 0.6]) + np.log(tables[np.arange(children), :, states]).sum(axis=1)
    totals = log_sum(scores, axis=1)
    assert totals.max() < -800
    assert np.ptp(totals) > 800
    found = likelihood.counts(logs)
    assert found.log_weight == pytest.approx(totals.sum(), rel=1e-12)
    np.testing.assert_allclose(found.counts[:2], np.exp(scores - totals[:, None]).sum(axis=0), rtol=1e-8)


def test_a_network_too_wide_to_query_is_fitted_through_its_rows():
    random, count = np.random.default_rng(8), 150
    scopes = [[*random.permutation(child)[:3].tolist(), child] for child in range(count)]
    model = Model.bayesian(dict.fromkeys(range(count), 3), map(Factor.blank, scopes))
    frame = frame_of(
        model, np.where(random.random((20, count)) < 0.05, -1, random.integers(3, size=(20, count)))
    )
    fitted = sepset.fit(model, frame, order="min-fill", memory="5MB")
    rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
    assert fitted.fit_report.log_likelihood == pytest.approx(
        sum(sepset.infer(fitted, row).log_z for row in rows)
    )
    with pytest.raises(sepset.TooWideError):
        sepset.fit(Model(model.variables, model.factors), frame, order="min-fill", memory="50MB")


def test_threads_and_the_order_of_rows_change_nothing(asia):
    frame = frame_of(asia, draw(enumerated(asia), 20_000, np.random.default_rng(9), 0.4))
    first, second = sepset.fit(asia, frame, threads=1), sepset.fit(asia, frame[::-1], threads=2)
    assert first.fit_report == second.fit_report


@pytest.mark.parametrize("kind", [Model, Model.bayesian])
def test_progress_is_told_and_an_early_stop_is_reported(asia, kind):
    frame, told = frame_of(asia, draw(enumerated(asia), 200, np.random.default_rng(10), 0.5)), []
    with pytest.warns(UserWarning, match="did not converge.*max_iterations"):
        fitted = sepset.fit(kind(asia.variables, asia.factors), frame, max_iterations=2, progress=told.append)
    assert not fitted.fit_report.converged
    assert tuple(told) == fitted.fit_report.iterations
    assert [iteration.number for iteration in told] == [1, 2]


@pytest.mark.parametrize("kind", [Model, Model.bayesian])
def test_a_table_that_the_cases_say_nothing_of_is_kept_or_refused(kind):
    variables, frame = {**WEATHER, "Moon": 2}, pd.DataFrame(DAYS)
    with pytest.warns(UserWarning, match="'Moon'.*left as given"):
        fitted = sepset.fit(kind(variables, [*STRUCTURE.factors, Factor(["Moon"], [0.1, 0.9])]), frame)
    assert fitted.factors[2].values.tolist() == [0.1, 0.9]
    np.testing.assert_allclose(
        joint(fitted, [*WEATHER]), joint(sepset.fit(kind(WEATHER, STRUCTURE.factors), frame))
    )
    with pytest.raises(sepset.EvidenceError, match="cannot be fitted, because no row observes 'Moon'"):
        sepset.fit(kind(variables, [*STRUCTURE.factors, Factor.blank(["Moon"])]), frame)


@pytest.mark.parametrize("kind", [Model, Model.bayesian])
@pytest.mark.parametrize("empty", [[], ["tuberculosis", "xray"]])
def test_an_impossible_row_is_named_with_its_columns(asia, kind, empty):
    frame = frame_of(asia, draw(enumerated(asia), 300, np.random.default_rng(11), 0.3 * bool(empty)))
    frame.loc[[17, 40], ["cancer", "either", *empty]] = ["yes", "no", *[None] * len(empty)]
    model, frame = kind(asia.variables, asia.factors), frame.rename(columns={"cancer": "Cancer"})
    with pytest.raises(
        sepset.ImpossibleEvidenceError, match=r"row 17 .*columns 'Cancer', 'either':"
    ) as caught:
        sepset.fit(model, frame)
    assert set(caught.value.conflict) == {"cancer", "either"}
    assert sepset.fit(model, frame, weights=~frame.index.isin([17, 40])).fit_report.converged


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (
            {"Grass": ["wet", "wet", "dry", "soggy", "dry"]},
            {},
            "row 3 .*column 'Grass': unknown label 'soggy'",
        ),
        ({"n": [1, 1, -2, 1, 1]}, {"weights": "n"}, "row 2 .*column 'n': the weight is -2"),
        ({"n": [1, None, 1, 1, 1]}, {"weights": "n"}, "row 1 .*column 'n': the weight is empty"),
        ({"n": ["1", "1,000", "1", "1", "1"]}, {"weights": "n"}, "row 1 .*'1,000' may be 1.000"),
        ({"n": ["1", "1.125", "2,5", "1", "1"]}, {"weights": "n"}, "'1.125'.*in thousands.*decimal="),
        ({"n": ["1", "1.250", "25", "1", "1"]}, {"weights": "n"}, "'1.250'.*in thousands.*decimal="),
        ({}, {"weights": [1, 1, 1, 1, np.inf]}, "row 4 .*the weight is inf"),
        ({}, {"weights": [0] * 5}, "nothing to fit"),
        ({}, {"weights": [1, 2]}, "5 rows"),
        ({}, {"weights": [0.2] * 5}, "default prior would swamp"),
        ({}, {"weights": pd.Series(range(5))[::-1]}, "index"),
        ({}, {"weights": "n"}, "no column 'n'"),
        ({}, {"weights": "Rain"}, "is a variable's column"),
        ({"Rain": [], "Grass": []}, {}, "has no rows"),
        ({"Rain": [""], "Grass": ["?"]}, {}, "nothing to fit"),
        ({"Rain": None, "Precipitation": DAYS["Rain"]}, {}, "'Precipitation'.*holds the labels of 'Rain'"),
        ({"Rain": None, "Rainy": [*"YYNNN"]}, {}, "'Rainy'.*looks like 'Rain', which has no column"),
        ({}, {"fixed": ["Rain"]}, "is fixed, but has no numbers"),
        ({}, {"fixed": ["Rian"]}, "did you mean 'Rain'"),
        ({}, {"fixed": [2]}, "no factor 2"),
        ({}, {"fixed": [["Grass", "Rain"]]}, "no factor is over"),
        ({}, {"tied": [[0, 1]]}, "shapes differ"),
        ({}, {"tied": [0, 1]}, "must be a list of factors"),
        ({}, {"tied": ["Rain", "Grass"]}, "at least two"),
        ({}, {"prior": -1}, "prior must be"),
        ({}, {"penalty": 1}, "takes no penalty"),
        ({}, {"max_iterations": 0}, "at least 1"),
        ({}, {"memory": 100}, "budget"),
    ],
)
def test_bad_input_is_refused(changes, options, message):
    columns = {name: cells for name, cells in (DAYS | changes).items() if cells is not None}
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.fit(STRUCTURE, pd.DataFrame(columns), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tied": [["a", "b"]]}, "zeros differ"),
        ({"tied": [["a", "c"]]}, "different orders"),
        ({"tied": [["a", "d"], ["d", "b"]]}, "in another group"),
        ({"tied": [["a", "d"]], "fixed": ["a"]}, "it is fixed"),
    ],
)
def test_ties_that_would_change_a_tables_meaning_are_refused(options, message):
    variables = {"a": ["x", "y"], "b": ["x", "y"], "c": ["y", "x"], "d": ["x", "y"]}
    model = Model(variables, [Factor([name], [1, name != "b"]) for name in variables])
    with pytest.raises(sepset.ModelError, match=message):
        sepset.fit(model, pd.DataFrame({name: ["x"] for name in variables}), **options)


def test_a_stray_column_can_be_mapped_or_set_aside():
    frame = pd.DataFrame({"Precipitation": DAYS["Rain"], "Grass": DAYS["Grass"]})
    assert sepset.fit(STRUCTURE, frame, columns={"Precipitation": "Rain"}, prior=1).factors[0][
        "yes"
    ] == pytest.approx(3 / 7)
    assert sepset.fit(STRUCTURE, frame, ignore=["Precipitation"]).fit_report.hidden == ("Rain",)


@pytest.mark.parametrize(
    "question",
    [
        sepset.infer,
        sepset.JunctionTree,
        sepset.eliminate,
        lambda model: model.log_score({"Rain": "yes", "Grass": "wet"}),
        lambda model: model.merge({}),
        lambda model: model.factors[1].values,
        lambda model: sepset.infer(pickle.loads(pickle.dumps(model))),
        lambda model: sepset.infer(Model(WEATHER, pickle.loads(pickle.dumps(list(model.factors))))),
    ],
)
def test_a_structure_answers_nothing(question):
    with pytest.raises(sepset.ModelError, match=r"no numbers.*sepset.fit"):
        question(STRUCTURE)


@pytest.mark.filterwarnings("ignore:.*has no names or labels")
def test_a_blank_structure_can_be_saved_costed_and_drawn(tmp_path):
    structure = sepset.Model.bayesian(
        {"A": 2, "B": 3}, [sepset.Factor.blank(["A"]), sepset.Factor.blank(["A", "B"])]
    )
    sepset.save(structure, tmp_path / "structure.json")
    assert [factor.is_blank for factor in sepset.load(tmp_path / "structure.json").factors] == [True, True]
    assert sepset.estimate(structure).width == sepset.width(structure, ["A", "B"]) == 1
    assert "->" in sepset.draw(structure).dot
    for name in ("bif", "xml", "net", "xdsl", "uai", "fg"):
        with pytest.raises(sepset.SepsetError, match="fit"):
            sepset.save(structure, tmp_path / f"structure.{name}")


def test_em_passes_over_the_cases_once_at_each_point(asia, monkeypatch):
    points, expect = [], CaseData.expect

    def watched(data, tables, normals):
        points.append(tables.values.tobytes())
        return expect(data, tables, normals)

    monkeypatch.setattr(CaseData, "expect", watched)
    sepset.fit(blank(asia), frame_of(asia, draw(enumerated(asia), 500, np.random.default_rng(0), 0.2)))
    assert len(set(points)) == len(points) > 2
