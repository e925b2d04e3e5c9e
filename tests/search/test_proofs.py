"""Search against enumeration and elimination: its proofs, its rankings, and its bounds when stopped early."""

import itertools
import math
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from oracle import CASES, COMPILED_ONLY, Case, assert_logs_equal, clique_case, named_variables, wide_cases

import sepset
from sepset.inference.decoding import by_search, remainders
from sepset.inference.decoding.by_search import AnytimeSearch
from sepset.inference.decoding.routes import searched
from sepset.search import branching
from sepset.search.workspace import Attempt

ALL_CASES = st.one_of(CASES, wide_cases(), wide_cases())
# Each leaves the work of a small model to a part of the search that would otherwise see only large ones.
WAYS = {
    "as it is": [],
    "branching": [
        (branching, "_MOST_UNSHARED", -1),
        (branching, "MOST_WRITTEN", -1),
        (branching, "_STALL_AT_ROOT", 9),
    ],
    "handing over": [
        (branching, "_SHRUNK", 0),
        (branching, "_FIRST_ATTEMPT", 0),
        (remainders, "_WORTH_A_CUT", 0),
    ],
    "local search": [(branching, "_SHRUNK", 0), (by_search, "_HEAD_START", -0.003)],
}


@contextmanager
def working(way):
    with pytest.MonkeyPatch.context() as patches:
        for change in WAYS[way]:
            patches.setattr(*change)
        yield


def searcher_of(case, count=1):
    return AnytimeSearch(sepset.infer(case.model, case.evidence, case.likelihoods)._given, count, None, 0.0)


def assert_best(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-8)


@pytest.mark.slow
@given(ALL_CASES, st.sampled_from(list(WAYS)))
def test_search_finds_the_best_assignment(case, way):
    posterior = sepset.infer(case.model, case.evidence, case.likelihoods)
    with working(way):
        if case.log_z == -math.inf:
            with pytest.raises(sepset.ImpossibleEvidenceError):
                posterior.decode("search", seconds=60)
            return
        best = posterior.decode("search")
    assert (best.method, best.exact, best.upper_bound) == ("search", True, best.log_score)
    assert_best(best.log_score, case.logs.max())
    assert_logs_equal(case.score(best.assignment), best.log_score)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(ALL_CASES, st.sampled_from(list(WAYS)), st.sampled_from([2, 5, 30]))
def test_search_ranks_the_runners_up(case, way, count):
    if case.log_z == -math.inf:
        return
    with working(way):
        ranked = searched(searcher_of(case, count), may_eliminate=False)
    expected = np.sort(case.logs[case.logs > -math.inf])[::-1][:count]
    assert_best([case.score(found.assignment) for found in ranked], expected)
    assert len({found.states.tobytes() for found in ranked}) == len(expected)


@settings(max_examples=settings().max_examples // 2)
@given(ALL_CASES, st.sampled_from(list(WAYS)))
def test_the_score_and_the_bound_enclose_the_optimum_at_every_step(case, way):
    if case.log_z == -math.inf:
        return
    searcher = searcher_of(case)
    with working(way):
        while not searcher.try_for(0.0, 1.0):
            assert searcher._search.upper_bound >= case.logs.max()
            if best := searcher.best_so_far():
                assert not best.exact
                assert_logs_equal(case.score(best.assignment), best.log_score)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("penalty", [1e9, 1e16, 1e30, 1e200])
def test_penalties_that_can_be_avoided_cost_no_digits(penalty, way):
    unequal = [sepset.Factor.from_log([f"v{at}", f"v{at + 1}"], -penalty * np.eye(3)) for at in range(7)]
    case = clique_case((0, -penalty, 1e-6), unequal)
    with working(way):
        assert_best(sepset.infer(case.model).decode("search").log_score, case.logs.max())
        ranked = searched(searcher_of(case, 4), may_eliminate=False)
    assert_best([found.log_score for found in ranked], np.sort(case.logs, axis=None)[:-5:-1])


@pytest.mark.parametrize("penalty", [1e16, 1e30])
def test_a_penalty_that_cannot_be_avoided_is_refused(penalty):
    pairs = itertools.combinations(["v0", "v1", "v2", "v3"], 2)
    case = clique_case(extra=[sepset.Factor.from_log(pair, -penalty * np.eye(3)) for pair in pairs])
    with pytest.raises(sepset.ModelError, match="doubles cannot tell them apart"):
        sepset.infer(case.model).decode("search")


def test_a_huge_constant_in_a_table_changes_nothing():
    plain, offset = clique_case(), clique_case((1e30, 1e30, 1e30))
    best = sepset.infer(offset.model).decode("search")
    assert_best(plain.score(best.assignment), plain.logs.max())


def test_zeros_that_only_branching_can_refute_are_impossible_evidence():
    variables = named_variables([4] * 4 + [5])
    pairs = itertools.combinations(variables, 2)
    factors = [sepset.Factor(pair, 1 - np.eye(*(len(variables[name]) for name in pair))) for pair in pairs]
    case = Case(variables, factors, {"v4": {"s0", "s1", "s2", "s3"}})
    with working("branching"), pytest.raises(sepset.ImpossibleEvidenceError) as raised:
        sepset.infer(case.model, case.evidence).decode("search", seconds=60)
    assert raised.value.conflict == ("v4",)


@pytest.mark.slow
@COMPILED_ONLY
@pytest.mark.parametrize("seed", range(12))
def test_branching_alone_agrees_with_elimination_on_frustrated_parts(seed):
    random, labels, size = np.random.default_rng(seed), 2 + seed % 3, 16 - 3 * (seed % 3)
    clique = np.array(list(itertools.combinations(range(size), 2)))
    edges = np.concatenate([clique + size * part for part in range(1 + seed // 3)])
    pairs = random.normal(size=(len(edges), labels, labels)).round(seed % 2 * 9)
    pairs[random.random(pairs.shape) < 0.01] = -np.inf
    posterior = sepset.infer(
        sepset.Model.pairwise(np.zeros((edges.max() + 1, labels)), edges, pairs, log=True)
    )
    with patch(
        "sepset.inference.decoding.by_search.solve_remainder", return_value=Attempt(None, 0, math.inf)
    ):
        assert_best(posterior.decode("search").log_score, posterior.decode("junction-tree").log_score)


def test_a_model_with_no_variables_has_the_empty_assignment():
    best = sepset.infer(sepset.Model({}, [sepset.Factor([], 2.0)])).decode("search")
    assert (best.assignment, best.log_score) == ({}, math.log(2))
