"""The Chow-Liu tree, and naive Bayes with or without a tree among its features."""

import numpy as np

from sepset.learning.parent_sets import Parents
from sepset.learning.scores import Gains


def spanning_tree(gains: Gains, root: int, given: tuple[int, ...] = ()) -> Parents:
    """The spanning tree of most mutual information conditional on `given`, by Prim's algorithm.

    Edges point away from `root`. The `given` variables are not in the tree, and are parents of all that are.
    """
    count = len(gains.cardinalities)
    parents = [() if variable in given else given for variable in range(count)]
    is_waiting = ~np.isin(np.arange(count), [root, *given])
    best, nearest, latest = np.full(count, -np.inf), np.full(count, root), root
    while is_waiting.any():
        offers = gains(latest, given)
        nearest[offers > best], best = latest, np.maximum(best, offers)
        latest = int(np.where(is_waiting, best, -np.inf).argmax())
        is_waiting[latest] = False
        parents[latest] += (int(nearest[latest]),)
    return parents


def naive_bayes(count: int, target: int) -> Parents:
    """An edge from the target to each other variable."""
    return [() if variable == target else (target,) for variable in range(count)]


def tree_augmented(gains: Gains, target: int) -> Parents:
    """Naive Bayes, and the best tree among the features given the target."""
    first_feature = 1 if target == 0 else 0
    return spanning_tree(gains, first_feature, (target,))
