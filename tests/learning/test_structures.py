"""Learned structures, against scikit-learn, NetworkX and scores that are worked out here."""

import math
import tracemalloc
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, xlogy
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import CategoricalNB

import sepset
from sepset import Factor, Model, ModelError


def samples(count=6, rows=400, seed=0, most_parents=2, most_states=3):
    random = np.random.default_rng(seed)
    names, states = [f"v{at}" for at in range(count)], random.integers(2, most_states + 1, count)
    columns = {}
    for child, name in enumerate(names):
        parents = random.permutation(child)[:most_parents]
        table = random.dirichlet([0.4] * states[child], states[parents])
        chances = table[tuple(columns[names[at]] for at in parents)]
        columns[name] = (random.random((rows, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=1)
    return pd.DataFrame(columns).map("abcdefgh".__getitem__)


def edges_of(model):
    return {(parent, child) for child in model.variables for parent in model.parents(child)}


def family_score(frame, child, parents, score):
    codes = [np.unique(frame[name], return_inverse=True)[1] for name in (*parents, child)]
    counts = np.zeros([column.max() + 1 for column in codes])
    np.add.at(counts, tuple(codes), 1)
    counts = counts.reshape(-1, counts.shape[-1])
    totals = counts.sum(axis=1)
    if score == "bic":
        fit = xlogy(counts, counts).sum() - xlogy(totals, totals).sum()
        return fit - math.log(len(frame)) / 2 * (counts.size - len(counts))
    entry, row = 1 / counts.size, 1 / len(counts)
    return (gammaln(counts + entry) - gammaln(entry)).sum() - (gammaln(totals + row) - gammaln(row)).sum()


def test_naive_bayes_equals_categorical_nb():
    frame = samples(most_states=4)
    codes = frame.apply(lambda column: np.unique(column, return_inverse=True)[1])
    totals = np.bincount(codes["v0"]) + 1  # The class's table is smoothed like any other.
    peer = CategoricalNB(class_prior=totals / totals.sum()).fit(codes.iloc[:, 1:], codes["v0"])
    for table in (frame, codes):
        model = sepset.learn(table, "naive", target="v0", prior=1)
        scored = sepset.JunctionTree(model).score(table, ["v0"]).filter(like="P(")
        np.testing.assert_allclose(scored, peer.predict_proba(codes.iloc[:, 1:]), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_is_the_maximum_spanning_tree(seed):
    frame, graph = samples(8, seed=seed), nx.Graph()
    graph.add_weighted_edges_from(
        (a, b, mutual_info_score(frame[a], frame[b])) for a, b in combinations(frame, 2)
    )
    model = sepset.learn(frame, "tree", target="v3")
    assert {*map(frozenset, edges_of(model))} == {*map(frozenset, nx.maximum_spanning_tree(graph).edges)}
    assert model.parents("v3") == ()


def test_tree_augmented_bayes_spans_the_information_given_the_target():
    frame, graph = samples(7, seed=4), nx.Graph()
    for a, b in combinations(frame.columns[1:], 2):
        parts = (len(part) * mutual_info_score(part[a], part[b]) for _, part in frame.groupby("v0"))
        graph.add_edge(a, b, weight=sum(parts))
    expected = [*nx.maximum_spanning_tree(graph).edges, *(("v0", name) for name in graph)]
    assert {*map(frozenset, edges_of(sepset.learn(frame, "tan", "v0")))} == {*map(frozenset, expected)}


@pytest.mark.parametrize("score", ["bic", "bdeu"])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_best_small_network(score, seed):
    frame = samples(4, seed=seed)
    scores = {
        (child, parents): family_score(frame, child, parents, score)
        for child in frame
        for size in range(4)
        for parents in combinations(frame.columns.drop(child), size)
    }
    best = max(
        sum(
            max(
                value
                for (own, parents), value in scores.items()
                if own == child and {*parents} <= {*order[:at]}
            )
            for at, child in enumerate(order)
        )
        for order in permutations(frame)
    )
    model = sepset.learn(frame, score=score)
    assert sum(scores[name, model.parents(name)] for name in frame) == pytest.approx(best)


@pytest.mark.slow
def test_the_width_limit_holds():
    frame = samples(8, rows=800, most_parents=4, most_states=2, seed=1)
    widths = [sepset.treewidth(sepset.learn(frame, max_treewidth=limit)).upper for limit in (0, 1, 2, 3, 8)]
    assert widths[:4] == [0, 1, 2, 3]
    assert widths[4] > 3


def test_the_search_repeats_whatever_the_order_of_the_rows():
    frame = samples()
    assert edges_of(sepset.learn(frame)) == edges_of(sepset.learn(frame.sample(frac=1, random_state=0)))


def test_required_edges_stay_and_forbidden_ones_stay_out():
    frame = samples()
    free = edges_of(sepset.learn(frame))
    required = [next(pair for pair in permutations(frame, 2) if not {pair, pair[::-1]} & free)]
    found = edges_of(sepset.learn(frame, required=required, forbidden=free))
    assert found >= set(required)
    assert not found & free


@pytest.mark.parametrize("structure", ["search", "tree", "tan"])
def test_a_weight_is_a_number_of_rows(structure):
    frame = samples(5, rows=150).assign(size=np.random.default_rng(0).normal(size=150))
    weights = np.random.default_rng(1).integers(0, 4, len(frame))
    weighed = sepset.learn(frame.assign(n=weights), structure, "v1", weights="n")
    repeated = sepset.learn(frame.loc[frame.index.repeat(weights)], structure, "v1")
    assert dict(weighed.variables) == dict(repeated.variables)
    for ours, theirs in zip(weighed.factors, repeated.factors, strict=True):
        assert ours.scope == theirs.scope
        np.testing.assert_allclose(ours.values, theirs.values)


@pytest.mark.slow
def test_gaps_add_no_edges():
    copy = [[0.9, 0.1], [0.1, 0.9]]
    links = [
        Factor(["a"], [0.5, 0.5]),
        Factor(["e"], [0.5, 0.5]),
        *(Factor([*pair], copy) for pair in ("ab", "bc", "cd")),
    ]
    frame = sepset.infer(Model.bayesian(dict.fromkeys("abcde", 2), links)).sample(4000, seed=0).to_frame()
    model = sepset.learn(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3))
    assert {"".join(sorted(edge)) for edge in edges_of(model)} == {"ab", "bc", "cd"}
    assert model.fit_report.method == "EM"


def test_given_edges_are_kept_in_their_order():
    model = sepset.learn(samples(4), [("v2", "v0"), ("V1", "v0")])
    assert [factor.scope for factor in model.factors] == [("v2", "v1", "v0"), ("v1",), ("v2",), ("v3",)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"structure": "forest"}, "structure must be"),
        ({"structure": "naive"}, "target="),
        ({"structure": [("v0", "v1"), ("v1", "v0")]}, "cycle"),
        ({"structure": ("v0", "v1")}, "pairs"),
        ({"structure": "tree", "required": [("v0", "v1")]}, "only the structure 'search'"),
        ({"required": [("v0", "v1")], "forbidden": [("v0", "v1")]}, "both required and forbidden"),
        ({"required": [("v0", "v2"), ("v1", "v2")], "max_treewidth": 1}, "required edges alone"),
        ({"score": "aic"}, "score must be"),
        ({"equivalent_sample_size": 3}, "bdeu"),
        ({"target": "v0", "ignore": ["v0"]}, "ignored"),
    ],
)
def test_a_bad_request_names_its_cause(options, cause):
    with pytest.raises(ModelError, match=cause):
        sepset.learn(samples(3, rows=30), **options)


@pytest.mark.parametrize("parents", [14, 16, 50])
def test_tables_that_are_over_the_budget_are_refused_before_they_are_made(parents):
    frame = pd.DataFrame({f"v{at}": list("abc") * 5 for at in range(parents + 1)})
    sepset.learn(frame, [])  # Imports are not counted.
    tracemalloc.start()
    try:
        with pytest.raises(sepset.TooWideError, match="budget is 100 MB"):
            sepset.learn(frame, [(name, "v0") for name in frame.columns[1:]], memory="100MB")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
