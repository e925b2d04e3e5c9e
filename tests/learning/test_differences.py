"""`set` and `compare`. Equivalence classes are checked by listing their members."""

import itertools
import json
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pytest

import sepset
from sepset import Factor, Lag, Model, ModelError


def network(edges, count=5):
    scopes = [[*(tail for tail, head in edges if head == node), node] for node in range(count)]
    return Model.bayesian(dict.fromkeys(range(count), 2), [*map(Factor.blank, scopes)])


def colliders(edges):
    joined = {*map(frozenset, edges)}
    pairs = itertools.combinations(sorted(edges), 2)
    return {(a, b, one) for (a, one), (b, other) in pairs if one == other and frozenset([a, b]) not in joined}


def directions(edges):
    """For each joined pair, the directions that it has in the equivalent networks."""
    found = {}
    for member in itertools.product(*((edge, edge[::-1]) for edge in edges)):
        try:
            TopologicalSorter({node: [a for a, b in member if b == node] for node in range(5)}).prepare()
        except CycleError:
            continue
        for edge in member if colliders(member) == colliders(edges) else ():
            found.setdefault(frozenset(edge), set()).add(edge)
    return found


@pytest.mark.parametrize("seed", range(40))
def test_the_distance_is_between_equivalence_classes(seed):
    random = np.random.default_rng(seed)
    pairs = (itertools.combinations(random.permutation(5).tolist(), 2) for _ in range(2))
    old, new = ([edge for edge in own if random.random() < 0.55] for own in pairs)
    first, second, found = directions(old), directions(new), sepset.compare(network(old), network(new))
    assert found.shd == sum(first.get(pair) != second.get(pair) for pair in first | second)
    assert {*old} - {*found.removed, *found.reversed} | {
        *found.added,
        *(edge[::-1] for edge in found.reversed),
    } == {*new}


@pytest.mark.parametrize(
    ("path", "name", "given", "values", "new"),
    [
        ("asia.bif", "cancer", {"smoker": "yes"}, [0.3, 0.7], {0.3, 0.7}),
        ("umbrella.json", "rain", {Lag("rain"): "no"}, {"yes": 0.25}, {0.25, 0.75}),
        ("umbrella.json", "rain", {}, {"yes": 0.25}, {0.25, 0.75}),
        ("oil.xdsl", "oil", {}, {"dry": 0.75}, {0.75}),
        ("oil.xdsl", "cost", {"test": "yes"}, -25, {-25}),
    ],
)
def test_compare_finds_the_one_row_that_was_set(path, name, given, values, new):
    old = sepset.load(f"examples/{path}")
    (row,) = (found := sepset.compare(old, old.set(name, given, values))).rows
    assert (row.variable, row.given, found.shd) == (name, given, 0)
    assert row.new in new
    assert len(found.to_frame()) == 1
    assert name in sepset.draw(found).svg()


def test_set_scales_the_rest_of_a_row_but_no_weights():
    table = Factor(["a"], [0.5, 0.3, 0.2])
    assert Model.bayesian({"a": 3}, [table]).set("a", {}, {0: 0}).factors[0].values == pytest.approx(
        [0, 0.6, 0.4]
    )
    markov = Model({"a": 2, "b": 2}, [Factor.from_log(["a", "b"], np.zeros((2, 2)))])
    changed = markov.set("a", {"b": 1}, {0: 3})
    assert changed.factors[0].values == pytest.approx(np.array([[1, 3], [1, 1]]))
    assert sepset.compare(markov, changed).rows[0].given == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("given", "values", "message"),
    [
        ({}, [0.5, 0.5], "a label for each of 'smoker'"),
        ({"smoker": "Yes"}, [0.5, 0.5], "no label 'Yes'"),
        ({"smoker": "yes"}, [0.5, 0.6], "sum to 1.1"),
        ({"smoker": "yes"}, {"yes": 1.2}, "over 1"),
        ({"smoker": "yes"}, {"yes": -1}, "at least 0"),
        ({"smoker": "yes"}, 0.5, "each of the 2 labels"),
    ],
)
def test_a_bad_row_is_refused(given, values, message):
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.load("examples/asia.bif").set("cancer", given, values)


def test_the_order_of_labels_and_parents_is_no_change():
    table = np.random.default_rng(0).dirichlet([1, 1], (2, 2))
    roots = [Factor(["a"], [0.5, 0.5]), Factor(["b"], [0.5, 0.5])]
    old = Model.bayesian(dict.fromkeys("abc", ("x", "y")), [*roots, Factor(["a", "b", "c"], table)])
    other = Factor(["b", "a", "c"], table.transpose(1, 0, 2)[:, ::-1])
    new = Model.bayesian({**old.variables, "a": ["y", "x"]}, [*roots, other])
    assert sepset.compare(old, new).rows == []
    assert sepset.compare(old, old.rename(labels={"a": {"x": "z"}})).not_compared == ["a", "c"]
    with pytest.raises(ModelError, match="one kind"):
        sepset.compare(old, Model(old.variables, old.factors))


def test_the_command_lists_edges_and_rows(command, tmp_path):
    sepset.save(
        sepset.load("examples/asia.bif").replace(Factor(["cancer"], [0.1, 0.9])), tmp_path / "new.json"
    )
    found = json.loads(command("compare", "examples/asia.bif", tmp_path / "new.json", "--json")[1])
    assert (found["removed"], found["rows"][0]["given"]) == ([["smoker", "cancer"]], {"smoker": "no"})
    assert "removed  smoker -> cancer" in command("compare", "examples/asia.bif", tmp_path / "new.json")[1]


def test_no_change_of_meaning_goes_unreported():
    pair, root = Factor(["a", "b"], [[1, 2], [3, 4]]), Factor(["a"], [0.3, 0.7])
    assert (
        len(sepset.compare(Model({"a": 2, "b": 2}, [root, pair]), Model({"a": 2, "b": 2}, [pair])).rows) == 2
    )
    huge = (Model({"a": 2}, [Factor.from_log(["a"], logs)]) for logs in ([-800, 900], [-900, 900]))
    assert [row.given for row in sepset.compare(*huge).rows] == [{"a": 0}]
    cut = (Model.bayesian({"a": sepset.Intervals([0, at, 5], ["low", "high"])}, [root]) for at in (1, 4))
    assert sepset.compare(*cut).not_compared == ["a"]
    chain = sepset.load("examples/umbrella.json")
    memoryless = sepset.DynamicModel(chain.variables, [chain.table("rain", step=0), chain.table("umbrella")])
    assert len(sepset.compare(chain, memoryless).rows) == 2


def test_of_two_labels_that_move_equally_far_the_first_is_named():
    old = sepset.Model.bayesian({"a": ["yes", "no"]}, [sepset.Factor(["a"], [0.3, 0.7])])
    for percent in range(31, 100):
        assert sepset.compare(old, old.set("a", {}, {"yes": percent / 100})).rows[0].label == "yes"
