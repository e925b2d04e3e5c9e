"""Tables that members or factors share, against the same tables written out for each."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from oracle import COMPILED_ONLY, assert_logs_equal, log_sum

import sepset

NODES, EDGES = range(4), range(4, 7)


def chain(length, tags):
    random = np.random.default_rng(0)
    tables = random.random((length, tags)), random.random((tags, tags))
    return sepset.Model.pairwise(tables[0], list(pairwise(range(length))), tables[1])


def enumerated(scores, transitions, allowed):
    """Log Z, the marginals of the nodes and of the edges, and the best path of one member."""
    paths = np.array(list(np.ndindex(3, 3, 3, 3)))
    logs = scores[range(4), paths].sum(1) + transitions[range(3), paths[:, :-1], paths[:, 1:]].sum(1)
    logs[~np.isin(paths[:, 1], list(allowed))] = -np.inf
    nodes, edges, weights = np.zeros((4, 3)), np.zeros((3, 3, 3)), np.exp(logs - log_sum(logs))
    for path, weight in zip(paths, weights, strict=True):
        nodes[range(4), path] += weight
        edges[range(3), path[:-1], path[1:]] += weight
    return log_sum(logs), nodes, edges, paths[logs.argmax()]


def summed_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)


@pytest.mark.parametrize("count", [1, 2, 21])
@pytest.mark.parametrize("spread", [1, 400])
@pytest.mark.parametrize(
    ("of_scores", "of_transitions"),
    [
        ((-1, 4, 3), (3, 3)),
        ((-1, 4, 3), (3, 3, 3)),
        ((-1, 1, 3), (-1, 1, 3, 3)),
        ((4, 3), (-1, 3, 1, 3)),
        ((-1, 4, 3), (1, 1, 3, 3)),
        ((3,), (3, 3)),
        ((-1, 4, 3), ()),
    ],
)
def test_each_way_of_sharing_matches_enumeration(count, spread, of_scores, of_transitions):
    random = np.random.default_rng(count)
    scores, transitions = (
        spread * random.normal(size=[count if length < 0 else length for length in shape])
        for shape in (of_scores, of_transitions)
    )
    allowed = [[{0, 1, 2}, {1}, {0, 2}][member % 3] for member in range(count)]
    evidence, tree = [{1: own} for own in allowed], sepset.JunctionTree(chain(4, 3))
    log_z, gradients = tree.evaluate(given := {EDGES: transitions, NODES: scores}, evidence)
    whole = np.broadcast_to(scores, (count, 4, 3)), np.broadcast_to(transitions, (count, 3, 3, 3))
    expected, nodes, edges, paths = map(np.array, zip(*map(enumerated, *whole, allowed), strict=True))
    assert list(gradients) == [EDGES, NODES]
    assert_logs_equal(log_z, expected)
    np.testing.assert_allclose(gradients[NODES], summed_to(nodes, scores.shape), atol=1e-9, strict=True)
    np.testing.assert_allclose(gradients[EDGES], summed_to(edges, transitions.shape), atol=1e-9, strict=True)
    if of_scores[1:2] == (4,):  # Otherwise paths may tie.
        np.testing.assert_equal(tree.decode(given, evidence)[1], paths)


@pytest.mark.parametrize("mask", [-np.inf, -1e4, -720])
def test_other_factors_keep_their_numbers_and_a_shared_table_may_have_masks(mask):
    model, transitions = chain(4, 3), np.where(np.eye(3), mask, 0.5)
    scores = np.random.default_rng(1).normal(size=(6, 2, 3))
    log_z, gradients = sepset.JunctionTree(model).evaluate(
        {(2, 0): scores, (6,): transitions, (): np.empty((0, 3))}
    )
    nodes, edges = np.log([each.values for each in model.factors[:4]]), np.log([model.factors[4].values] * 3)
    edges[2], total = transitions, 0
    for member, own in enumerate(scores):
        nodes[[2, 0]] = own
        expected, of_nodes, of_edges, _ = enumerated(nodes, edges, {0, 1, 2})
        assert_logs_equal(log_z[member], expected)
        np.testing.assert_allclose(gradients[2, 0][member], of_nodes[[2, 0]])
        total += of_edges[2]
    np.testing.assert_allclose(gradients[6,], total, atol=1e-300)
    assert gradients[()].shape == (0, 3)


@COMPILED_ONLY
@pytest.mark.parametrize("count", [1, 16])
def test_memory_does_not_grow_as_length_times_tags_squared(count):
    length, tags = 300, 150
    given = {range(length): np.zeros((count, length, tags)), range(length, 2 * length - 1): np.eye(tags)}
    tree = sepset.JunctionTree(chain(length, tags), threads=1)
    sepset.JunctionTree(chain(4, 3)).evaluate({NODES: np.zeros((8, 4, 3))})
    tracemalloc.start()
    log_z, _ = tree.evaluate(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 8 * 12 * length * tags  # A copy of the table for each word and member is 150 of these.
    assert_logs_equal(log_z, [np.log(tags) + (length - 1) * np.log(tags - 1 + np.e)] * count)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({0: np.zeros(3)}, r"key of log_entries\[0\] must be a range or a tuple"),
        ({range(8): np.zeros(3)}, "names factor 7, and the model has 7"),
        ({(-1,): np.zeros(3)}, "names factor -1"),
        ({range(5): np.zeros(3)}, r"one shape, but factor 0.* \(3,\) and factor 4.* \(3, 3\)"),
        ({NODES: np.zeros((2, 3))}, r"shape \(2, 3\), which does not broadcast .* \(\.\.\., 4, 3\)"),
        ({NODES: np.zeros(3), (1,): np.zeros(3)}, "factor 1, over \\(1\\) more than once"),
        ({NODES: np.zeros((2, 4, 3)), EDGES: np.zeros((5, 1, 3, 3))}, "batches of unlike shapes"),
        ({EDGES: np.where(np.eye(3)[::-1], np.nan, 0)}, r"range\(4, 7\)\] has nan at \[0, 2\]"),
        ({NODES: "abc"}, "real numbers"),
    ],
)
def test_a_bad_mapping_is_explained(given, message):
    with pytest.raises(sepset.ModelError, match=message):
        sepset.JunctionTree(chain(4, 3)).evaluate(given)
