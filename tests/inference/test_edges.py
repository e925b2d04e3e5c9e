"""Answers and messages at the edges of the interface."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracle import Case, assert_logs_equal, complete_graph, grid, grid_edges

import sepset
from sepset import Factor, Model


@pytest.mark.parametrize("method", ["icm", "expansion"])
def test_local_search_never_returns_a_state_that_the_evidence_rules_out(method):
    model = Model({"a": 3, "b": 3}, [Factor(["a"], [1, 0, 0]), Factor(["a", "b"], 1 + np.eye(3))])
    with pytest.raises(sepset.ImpossibleEvidenceError):
        sepset.infer(model, {"a": {1, 2}}).decode(method)


def test_marginals_as_an_array_are_the_probabilities():
    posterior = sepset.infer(Model.pairwise([[1, 3], [1, 1], [4, 1]], [], np.ones((2, 2))))
    np.testing.assert_allclose(np.asarray(posterior.marginals()), [[0.25, 0.75], [0.5, 0.5], [0.8, 0.2]])
    np.testing.assert_allclose(np.asarray(posterior.max_marginals()), [[4, 12], [12, 12], [12, 3]])
    with pytest.raises(sepset.ModelError, match="different numbers of labels"):
        np.asarray(sepset.infer(Model({"a": 2, "b": 3}, [])).marginals())


def test_eliminate_takes_likelihoods():
    case = Case({"a": [0, 1], "b": [0, 1]}, [Factor(["a", "b"], [[1, 2], [3, 4]])], {}, {"a": [0.2, 0.7]})
    run = sepset.eliminate(case.model, keep=["b"], likelihoods=case.likelihoods)
    assert_logs_equal(run.result.log_values, case.log_table(["b"]))
    assert_logs_equal(run.steps[0].message.log_values, case.log_table(["b"]))


@pytest.mark.parametrize("function", [sepset.estimate, sepset.eliminate, sepset.compare_orders])
def test_a_misspelled_option_is_named(function):
    with pytest.raises(TypeError, match=r"^there is no option 'memroy'; .*'memory'"):
        function(Model({"a": 2}, []), memroy=1)


def test_counting_needs_only_a_few_copies_of_the_tables():
    names = ["a", "b", "c", "child"]
    blanks = [*(Factor.blank([name]) for name in names[:-1]), Factor.blank(names)]
    model, budget = Model.bayesian(dict.fromkeys(names, 30), blanks), 14 * 8 * 30**4
    frame = pd.DataFrame([[1, 2, 3, 4], [1, 2, 3, 4], [1, 2, 3, 5]], columns=names)
    sepset.fit(model, frame)  # Loading the kernels allocates too.
    tracemalloc.start()
    fitted = sepset.fit(model, frame, memory=budget)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < budget
    assert fitted.factors[-1][1, 2, 3, 4] > 10 * fitted.factors[-1][1, 2, 3, 6]


def test_a_posterior_next_to_one_still_shows_its_impacts_and_information():
    factors = [Factor(["target"], [1, 1e-20]), Factor(["target", "test"], [[3, 1], [1, 3]])]
    model = Model({"target": 2, "test": 2}, factors)
    assert sepset.infer(model, {"test": 1}).impacts("target")[0].distance == pytest.approx(
        2e-20, rel=1e-9, abs=0
    )
    # To first order, the rare state's weight times the divergence of the test's two rows.
    assert sepset.infer(model).information("target")["test"] == pytest.approx(
        0.5e-20 * np.log(3), rel=1e-6, abs=0
    )


@pytest.mark.parametrize("shape", [(1, 60), (8, 8), (30, 30)])
def test_the_impacts_of_many_findings_are_those_of_leaving_each_out(shape):
    random, edges, count = np.random.default_rng(0), grid_edges(shape), shape[0] * shape[1]
    model = Model.pairwise(
        random.uniform(0.2, 2, (count, 3)), edges, random.uniform(0.2, 2, (len(edges), 3, 3))
    )
    evidence = {at: int(random.integers(3)) for at in range(count) if at % 7} | {0: {0, 2}, 7: {1, 2}}
    likelihoods = {1: [1, 2, 3], 14: [0, 1, 4]}
    found = {each.variable: each for each in sepset.infer(model, evidence, likelihoods).impacts(0)}
    assert len(found) == len(evidence) + 1
    for variable in (0, 1, 2, 7, 14, shape[1] - 1):
        less = ({at: part[at] for at in part if at != variable} for part in (evidence, likelihoods))
        np.testing.assert_allclose(
            found[variable].without.values, sepset.infer(model, *less)[0].values, rtol=1e-9
        )


def test_the_runs_of_impacts_do_not_grow_with_the_findings():
    ends = []
    sepset.infer(grid(1, 500), dict.fromkeys(range(1, 500), 0), progress=ends.append).impacts(0)
    assert ends.count(1) == 3


@pytest.mark.parametrize(
    "ask",
    [
        lambda tree: tree.score(pd.DataFrame(np.zeros((500_000, 33), int), columns=range(0, 99, 3)), [1]),
        lambda tree: tree.infer().top(100_000),
        lambda tree: tree.infer().sample(2_000_000),
    ],
)
def test_the_work_limit_covers_all_the_runs_of_a_question(ask):
    tree = sepset.JunctionTree(grid(10, 10), "min-fill", work_limit=0.5)
    assert tree.cost.seconds < 0.01
    with pytest.raises(sepset.TooWideError, match="over the work limit of 500 ms"):
        ask(tree)


def test_the_work_limit_covers_the_queries_of_a_diagnosis():
    factors = [
        Factor([0, 1], np.ones((3000, 100))),
        *(Factor([1, at], np.ones((100, 2))) for at in range(2, 999)),
    ]
    model = Model({0: 3000, 1: 100} | dict.fromkeys(range(2, 999), 2), factors)
    posterior = sepset.infer(model, dict.fromkeys(range(2, 999), 0), work_limit=0.5)
    for ask in (posterior.impacts, posterior.information):
        with pytest.raises(sepset.TooWideError, match="over the work limit"):
            ask(0)


def test_a_refusal_names_only_remedies_that_could_work():
    with pytest.raises(sepset.TooWideError, match="observe more") as hopeless:
        sepset.infer(complete_graph(140)).marginals()
    assert not any(word in str(hopeless.value) for word in ("memory=", "executor=", "work_limit="))
    with pytest.raises(sepset.TooWideError, match=r"work_limit=.*executor="):
        sepset.infer(complete_graph(22), order="min-fill", work_limit=1).marginals()
