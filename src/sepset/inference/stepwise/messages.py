"""The messages of a junction tree, as a textbook draws them."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from sepset.inference.marginals.joints import joint
from sepset.inference.stepwise.bucket_tree import BucketTree
from sepset.model.factor import Factor
from sepset.model.results import Row, Tabular, entry_rows
from sepset.runtime.errors import UnknownNameError


class Messages(Mapping[tuple[int, int], Factor], Tabular):
    """`messages[i, j]` is the unnormalised message from cluster i to its neighbour j, computed on demand.

    Examples
    --------
    >>> from sepset import Factor, JunctionTree, Model
    >>> model = Model({"C": 2, "D": 2}, [Factor(["C", "D"], [[1, 2], [3, 4]]), Factor(["D"], [5, 0])])
    >>> messages = JunctionTree(model, order=["C", "D"]).messages()
    >>> messages[0, 1].values, messages[1, 0].values
    (array([4., 6.]), array([5., 0.]))
    >>> messages.joint(0).values
    array([[0.25, 0.  ],
           [0.75, 0.  ]])
    """

    _headings = ("sender", "receiver", "entry", "value")

    def __init__(self, bucket_tree: BucketTree) -> None:
        self._bucket_tree = bucket_tree

    def joint(self, cluster: int) -> Factor:
        """A cluster's posterior: its own factors times all its incoming messages, normalised."""
        bucket_tree = self._bucket_tree
        if not self._is_cluster(cluster):
            raise UnknownNameError(
                f"there is no cluster {cluster!r}; they are 0..{len(bucket_tree.buckets) - 1}"
            )
        return joint(bucket_tree.planner, bucket_tree.evidence, bucket_tree.buckets[cluster].cluster)

    def _rows(self) -> Iterable[Row]:
        return ((*edge, *row) for edge, message in self.items() for row in entry_rows(message))

    def _is_cluster(self, index: object) -> bool:
        return isinstance(index, int | np.integer) and bool(0 <= index < len(self._bucket_tree.buckets))

    def __getitem__(self, edge: tuple[int, int]) -> Factor:
        if edge not in self:
            raise UnknownNameError(f"{edge!r} is not a pair of neighbouring clusters")
        sender, receiver = edge
        return self._bucket_tree.upward(sender) if sender < receiver else self._bucket_tree.downward(receiver)

    def __contains__(self, edge: object) -> bool:
        if not (isinstance(edge, tuple) and len(edge) == 2 and all(map(self._is_cluster, edge))):
            return False
        return bool(self._bucket_tree.buckets[min(edge)].receiver == max(edge))

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """The edges in the order of the two sweeps."""
        inward = [(index, bucket.receiver) for index, bucket in enumerate(self._bucket_tree.buckets[:-1])]
        return iter(inward + [(receiver, sender) for sender, receiver in reversed(inward)])

    def __len__(self) -> int:
        return 2 * max(0, len(self._bucket_tree.buckets) - 1)
