"""Grids with many labels, or with a matrix of rewards."""

import itertools

import numpy as np
import pytest
from oracle import COMPILED_ONLY, grid_edges, grid_model

import sepset
from sepset.inference.decoding import by_search


def score_of(scores, matrix, states):
    first, second = states.reshape(-1)[grid_edges(states.shape).T]
    return np.take_along_axis(scores, states[..., None], -1).sum() + matrix[first, second].sum()


@pytest.mark.parametrize("method", [None, "search", "junction-tree"])
@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 2, 2), (2, 1, 3, 3), (1, 1, 4)])
def test_any_matrix_of_rewards_is_decoded_exactly(shape, method):
    random, labels = np.random.default_rng(0), shape[-1]
    scores, matrix = random.normal(size=shape), random.normal(size=(labels, labels))
    matrix[0, 1] = -np.inf
    every = itertools.product(range(labels), repeat=scores.size // labels)
    expected = max(score_of(scores, matrix, np.reshape(states, shape[:-1])) for states in every)
    best = sepset.decode_grid(scores, matrix.tolist(), method)
    assert best.exact
    assert best.log_score == pytest.approx(expected) == score_of(scores, matrix, best.states)


def test_many_labels_with_a_reward_for_each_pair_are_decoded_exactly():
    random = np.random.default_rng(1)
    scores, smoothness = random.normal(size=(4, 5, 3)), [random.random((3, 5)), random.random((4, 4)).round()]
    expected = sepset.infer(grid_model(scores, smoothness)).decode("junction-tree")
    best = sepset.decode_grid(scores, smoothness, "search")
    assert best.states.ravel().tolist() == expected.states.tolist()
    assert best.log_score == pytest.approx(expected.log_score)


def test_an_attractive_matrix_of_two_labels_is_cut():
    scores = np.random.default_rng(2).normal(size=(6, 6, 2))
    best = sepset.decode_grid(scores, 0.7 * np.eye(2))
    assert (best.method, best.states.tolist()) == (
        "graph-cut",
        sepset.decode_grid(scores, 0.7).states.tolist(),
    )


@COMPILED_ONLY
def test_what_is_left_of_a_grid_is_cut_once_two_labels_remain(monkeypatch):
    scores = np.random.default_rng(3).normal(size=(60, 60, 3)) * 0.2
    scores[..., 2] = -np.inf
    scores[0, 0, 2] = -1e4
    monkeypatch.setattr(by_search, "SEARCH_SHARE", 1e-3)
    model = sepset.Model.pairwise(scores.reshape(-1, 3), grid_edges((60, 60)), np.eye(3), log=True)
    expected = sepset.decode_grid(scores[..., :2], 1.0).log_score
    assert sepset.infer(model).decode("search").log_score == pytest.approx(expected)


@pytest.mark.slow
@COMPILED_ONLY
def test_a_search_of_a_large_grid_is_no_worse_than_expansion():
    scores = np.random.default_rng(4).normal(size=(50, 50, 5))
    best = sepset.decode_grid(scores, 1.0, seconds=1)
    assert sepset.decode_grid(scores, 1.0, "expansion").log_score <= best.log_score + 1e-9
    assert best.log_score == pytest.approx(score_of(scores, np.eye(5), best.states))


@COMPILED_ONLY
def test_a_refusal_carries_a_labelling_in_the_shape_of_the_grid(monkeypatch):
    monkeypatch.setattr(by_search, "SEARCH_SHARE", 1e-5)
    random = np.random.default_rng(5)
    with pytest.raises(sepset.TooWideError) as raised:
        sepset.decode_grid(
            random.normal(size=(8, 8, 8, 6)), 3 * np.roll(np.eye(6), 1, axis=0) + 3 * np.eye(6), "search"
        )
    assert raised.value.best.states.shape == (8, 8, 8)


def test_a_matrix_of_the_wrong_shape_is_named():
    with pytest.raises(sepset.ModelError, match=r"matrix of shape \(3, 3\)"):
        sepset.decode_grid(np.zeros((4, 4, 3)), np.eye(2))


def test_a_matrix_that_allows_no_labelling_is_impossible():
    with pytest.raises(sepset.ImpossibleEvidenceError):
        sepset.decode_grid(np.zeros((1, 3, 2)), [[-np.inf, 0], [-np.inf, -np.inf]])


def test_a_cut_of_many_labels_is_refused_in_the_terms_of_the_grid():
    with pytest.raises(sepset.ModelError, match="2 labels, not 3"):
        sepset.decode_grid(np.zeros((2, 2, 3)), np.eye(3), "graph-cut")
