"""Tell whether a network can be shown to be narrow enough for exact inference."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from sepset.planning.graphs.adjacency import clique_hypergraph
from sepset.planning.greedy import greedy_order
from sepset.planning.hypergraph import Hypergraph
from sepset.planning.trees import measure_buckets
from sepset.runtime.arrays import Ints, starts_of

# A narrow cluster can still be too large, if its variables have many labels.
MOST_LOG2_ENTRIES = 24
# A dynamic model carries one table over all its lagged variables from each step to the next.
MOST_LOG2_CARRIED = 18


class WidthLimit:
    """Checks a width limit by finding an elimination order: the last that worked, or else by min-fill."""

    def __init__(self, cardinalities: Ints, width: int, is_lag: Sequence[bool]) -> None:
        self._lags = frozenset(np.flatnonzero(is_lag).tolist())
        self._cardinalities, self._width = cardinalities, width
        self._may_be_large = np.log2(np.sort(cardinalities)[-width - 1 :]).sum() > MOST_LOG2_ENTRIES
        self._order = np.arange(len(cardinalities))

    def allows(self, parents: Sequence[tuple[int, ...]]) -> bool:
        """Whether the network in which each variable has these parents is within the limit."""
        if self._lags:
            carried = {
                at for child, own in enumerate(parents) if child not in self._lags for at in own
            } & self._lags
            if np.log2(self._cardinalities[list(carried)]).sum() > MOST_LOG2_CARRIED:
                return False
        families = [(*own, child) for child, own in enumerate(parents)]
        starts = starts_of(np.fromiter(map(len, families), np.int64))
        members = np.fromiter(chain.from_iterable(families), np.int64)
        graph = clique_hypergraph(starts, members, np.zeros(len(parents), np.bool_))
        if self._is_proof(graph, self._order):
            return True
        if is_proof := self._is_proof(graph, order := greedy_order(graph, "min-fill").order):
            self._order = order
        return is_proof

    def _is_proof(self, graph: Hypergraph, order: Ints) -> bool:
        if _largest_cluster(graph, order) > self._width + 1.5:
            return False
        sized = graph._replace(extents=self._cardinalities)
        return not self._may_be_large or _largest_cluster(sized, order) <= MOST_LOG2_ENTRIES


def _largest_cluster(graph: Hypergraph, order: Ints) -> float:
    """The base-2 log of the number of entries in an order's largest cluster."""
    separators = measure_buckets(graph, order)[1].tables[len(graph.sources) : -1]
    return float((separators + np.log2(graph.extents[order])).max())
