"""One structure, many tables: factor marginals, and batches against PyTorch and against single queries."""

from itertools import pairwise
from typing import Any

import numpy as np

import sepset
from benchmarks import models
from benchmarks.isolation import apart, typical
from benchmarks.report import Section, duration, times
from sepset.runtime.threads import CORES

_NODES, _STEPS, _LABELS, _SIDE = 5_000, 50, 10, 10
_BATCHES = (32, 256)
_TAGS, _SENTENCES, _WORDS = (9, 37, 73), 64, 40


def _model(edges: Any, labels: int) -> sepset.Model:
    random, nodes = np.random.default_rng(0), np.max(edges) + 1
    pairs = random.normal(size=(len(edges), labels, labels))
    return sepset.Model.pairwise(random.normal(size=(nodes, labels)), edges, pairs, log=True)


def _chain() -> sepset.Model:
    return _model(list(pairwise(range(_STEPS))), _LABELS)


def _members(model: sepset.Model, count: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(count, len(model.log_entries)))


def _seconds(call: Any) -> tuple[float, Any]:
    call()  # The first call plans.
    return typical(call, at_least=5)


def _marginals(is_compiled: bool) -> tuple[float, float]:
    """Of all nodes and of all factors, on a random tree."""
    models.warm_up()
    random = np.random.default_rng(0)
    model = _model([(random.integers(node), node) for node in range(1, _NODES)], 3)
    infer = sepset.JunctionTree(model).infer if is_compiled else lambda: sepset.infer(model)
    return _seconds(lambda: infer().marginals())[0], _seconds(lambda: infer().factor_marginals().flat)[0]


def _chains(count: int, threads: int) -> tuple[float, np.ndarray]:
    models.warm_up()
    tree = sepset.JunctionTree(_chain(), threads=threads)
    logs = _members(tree.model, count)
    seconds, (_, gradient) = _seconds(lambda: tree.evaluate(logs))
    return seconds, gradient


def _chains_in_pytorch(count: int, threads: int, dtype: str) -> tuple[float, np.ndarray]:
    import torch

    torch.set_num_threads(threads)
    parts = np.split(_members(_chain(), count).astype(dtype), [_STEPS * _LABELS], axis=1)
    nodes = torch.tensor(parts[0].reshape(count, _STEPS, _LABELS), requires_grad=True)
    pairs = torch.tensor(parts[1].reshape(count, -1, _LABELS, _LABELS), requires_grad=True)

    def gradients() -> Any:
        # Indexing in the loop would make autograd fill a whole tensor at each step.
        message, *later = nodes.unbind(1)
        for node, pair in zip(later, pairs.unbind(1), strict=True):
            message = torch.logsumexp(message[:, :, None] + pair, 1) + node
        return torch.autograd.grad(torch.logsumexp(message, 1).sum(), (nodes, pairs))

    seconds, found = _seconds(gradients)
    return seconds, np.hstack([part.numpy().reshape(count, -1) for part in found])


def _sentences(tags: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    return random.normal(size=(_SENTENCES, _WORDS, tags)), random.normal(size=(tags, tags))


def _tagger(tags: int) -> tuple[float, list[np.ndarray]]:
    models.warm_up()
    chain = sepset.Model.pairwise(np.ones((_WORDS, tags)), [*pairwise(range(_WORDS))], np.ones((tags, tags)))
    tree, keys = sepset.JunctionTree(chain), (range(_WORDS), range(_WORDS, 2 * _WORDS - 1))
    given = dict(zip(keys, _sentences(tags), strict=True))
    return _seconds(lambda: list(tree.evaluate(given)[1].values()))


def _tagger_in_numpy(tags: int) -> tuple[float, list[np.ndarray]]:
    scores, transitions = _sentences(tags)

    def gradients() -> list[np.ndarray]:
        weights = np.exp(scores - scores.max(2, keepdims=True)).transpose(1, 0, 2)
        matrix, forward = np.exp(transitions - transitions.max()), np.empty(weights.shape)
        totals, backward, pairs = np.empty((_WORDS, _SENTENCES, 1)), np.ones(weights.shape), 0
        for word in range(_WORDS):
            message = weights[word] * (forward[word - 1] @ matrix if word else 1)
            totals[word] = message.sum(1, keepdims=True)
            forward[word] = message / totals[word]
        for word in range(_WORDS - 1, 0, -1):
            message = weights[word] * backward[word] / totals[word]
            backward[word - 1], pairs = message @ matrix.T, pairs + forward[word - 1].T @ message
        return [(forward * backward).transpose(1, 0, 2), pairs * matrix]

    return _seconds(gradients)


def _tagger_in_pytorch(tags: int) -> tuple[float, list[np.ndarray]]:
    import torch

    scores, transitions = (
        torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in _sentences(tags)
    )

    def gradients() -> list[np.ndarray]:
        message, *later = scores.unbind(1)
        for word in later:
            message = torch.logsumexp(message[:, :, None] + transitions, 1) + word
        found = torch.autograd.grad(torch.logsumexp(message, 1).sum(), (scores, transitions))
        return [each.numpy() for each in found]

    return _seconds(gradients)


def _grids(threads: int) -> tuple[float, float, float]:
    """A member of a batch, a query for the model's own marginals, and a member on its own."""
    models.warm_up()
    nodes = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    ends = [np.stack([rows[:-1], rows[1:]], -1).reshape(-1, 2) for rows in (nodes, nodes.T)]
    tree = sepset.JunctionTree(_model(np.concatenate(ends), 2), threads=threads)
    logs = _members(tree.model, _BATCHES[-1])
    return (
        _seconds(lambda: tree.evaluate(logs))[0] / len(logs),
        _seconds(lambda: tree.infer().marginals())[0],
        _seconds(lambda: tree.evaluate(logs[0]))[0],
    )


def batches() -> str:
    """Batches and gradients.

    The chains have 50 steps and 10 labels, and each member has its own node and pair tables. Both
    engines give log Z and its whole gradient, and the benchmark checks that the gradients agree.
    PyTorch runs a batched `logsumexp` recursion with autograd, and sepset computes in float64 against
    either of its widths. The grids are 10 x 10 and binary, and the tree is random with 3 labels. All
    logs are standard normal, and only the one-off row includes planning. The taggers have 64 sentences
    of 40 words and one shared table of transitions. NumPy runs the scaled forward-backward algorithm
    with a matrix product for each word, and PyTorch is in float32.
    """
    section = Section("Work", "Threads", "Time", "Against", "Its time", "Speed-up")

    def add(work: str, threads: int, seconds: float, other: str, theirs: float) -> float:
        section.add(work, threads, duration(seconds), other, duration(theirs), times(theirs / seconds))
        return theirs / seconds

    for title, is_compiled in (("one-off", False), ("compiled", True)):
        nodes, factors = apart(_marginals, is_compiled)
        add(f"Factor marginals of a {_NODES:,}-node tree, {title}", CORES, factors, "node marginals", nodes)
        goal = f"Factor marginals in at most 1.5x the time of node marginals, {title}"
        section.target(goal, times(factors / nodes), factors <= 1.5 * nodes)

    for count in _BATCHES:
        for threads in sorted({1, CORES}):
            (seconds, gradient), ratios = apart(_chains, count, threads), []
            for dtype in ("float64", "float32"):
                theirs, expected = apart(_chains_in_pytorch, count, threads, dtype)
                np.testing.assert_allclose(gradient, expected, atol=1e-12 if dtype == "float64" else 1e-4)
                ratios.append(add(f"{count} chains", threads, seconds, f"PyTorch, {dtype}", theirs))
        goal = f"2x PyTorch at its quicker width, for {count} chains on {CORES} threads"
        section.target(goal, times(min(ratios)), min(ratios) >= 2)

    for peer, run in (("NumPy", _tagger_in_numpy), ("PyTorch", _tagger_in_pytorch)):
        ratios = []
        for tags in _TAGS:
            (seconds, found), (theirs, expected) = apart(_tagger, tags), apart(run, tags)
            for pair in zip(found, expected, strict=True):
                np.testing.assert_allclose(*pair, atol=1e-4, rtol=1e-3)
            ratios.append(add(f"A tagger with {tags} tags", CORES, seconds, peer, theirs))
        section.target(f"Taggers 2x {peer}", f"least {times(min(ratios))}", min(ratios) >= 2)

    for threads in sorted({1, CORES}):
        member, query, alone = apart(_grids, threads)
        work = f"One of {_BATCHES[-1]} grids"
        add(work, threads, member, "`evaluate` of one", alone)
        ratio = add(work, threads, member, "`infer().marginals()`", query)
    section.target(f"A grid in a batch 5x a query on its own, on {CORES} threads", times(ratio), ratio >= 5)
    return section.markdown()
