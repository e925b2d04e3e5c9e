"""The shape of an elimination or a junction tree, with no numbers: what there is to draw."""

import math

from sepset.inference.junction_tree import JunctionTree
from sepset.inference.stepwise.elimination import Elimination
from sepset.model.model import scopes_of
from sepset.runtime.properties import cached_property


class Outline:
    """A bucket for each step, with variables as their positions in the model."""

    def __init__(self, source: Elimination | JunctionTree) -> None:
        self.variables, self.tables = scopes_of(source.model)
        self.width, self.buckets = source.width, source.buckets

    def entries(self, scope: list[int]) -> int:
        """The size of a table over some variables."""
        return math.prod(map(self.variables.cardinalities.item, scope))

    @cached_property
    def sizes(self) -> list[int]:
        """The size of each cluster's table."""
        return [self.entries(bucket.cluster) for bucket in self.buckets]

    @cached_property
    def largest(self) -> list[int]:
        """The first step that has the largest table, as a list, since there may be no steps."""
        return [self.sizes.index(max(self.sizes))] if self.buckets else []

    @cached_property
    def step_of(self) -> dict[int, int]:
        """The step that removes each variable, counted from 0."""
        return {bucket.variable: index for index, bucket in enumerate(self.buckets)}

    def neighbours(self, index: int) -> list[int]:
        """The clusters next to one in the tree."""
        bucket = self.buckets[index]
        return [bucket.receiver, *bucket.senders] if bucket.receiver >= 0 else bucket.senders
