"""The Chow-Liu tree, and naive Bayes with or without a tree among its features."""

import numpy as np

from sepset.learning.scores import Gains


def spanning_tree(gains: Gains, root: int, given: tuple[int, ...] = ()) -> list[tuple[int, int]]:
    """The spanning tree of most mutual information conditional on `given`, by Prim's algorithm.

    Edges point away from `root`. The `given` variables are not in the tree.
    """
    count = len(gains.cardinalities)
    is_waiting = ~np.isin(np.arange(count), [root, *given])
    best, parents, edges, latest = np.full(count, -np.inf), np.full(count, root), [], root
    while is_waiting.any():
        offers = gains(latest, given)
        parents[offers > best], best = latest, np.maximum(best, offers)
        latest = int(np.where(is_waiting, best, -np.inf).argmax())
        is_waiting[latest] = False
        edges.append((int(parents[latest]), latest))
    return edges


def naive_bayes(count: int, target: int) -> list[tuple[int, int]]:
    """An edge from the target to each other variable."""
    return [(target, feature) for feature in range(count) if feature != target]


def tree_augmented(gains: Gains, target: int) -> list[tuple[int, int]]:
    """Naive Bayes, and the best tree among the features given the target."""
    edges = naive_bayes(len(gains.cardinalities), target)
    return edges + spanning_tree(gains, edges[0][1], (target,)) if edges else []
