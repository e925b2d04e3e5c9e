"""What an explanation is about: the steps that it shows, and the engine's tables for them."""

from heapq import nlargest

import numpy as np

from sepset.inference.junction_tree import JunctionTree
from sepset.inference.posterior import Posterior
from sepset.inference.settings import Limits
from sepset.inference.stepwise.elimination import Step, eliminate
from sepset.model.factor import Factor
from sepset.model.tables import labelled
from sepset.runtime.properties import cached_property
from sepset.views.cluster_pictures import filled, nearest_clusters
from sepset.views.excerpts import Focus
from sepset.views.formulas import Formulas
from sepset.views.network_pictures import evidence_marks
from sepset.views.outline import Outline

# Past either of these, the steps are shown without their numbers.
MOST_STEPS, MOST_ENTRIES = 2_000, 2**25
# Of the steps that are shown, one in this many is chosen for its cost, and the rest are their neighbours.
_SHARE_FOR_COST = 4
# Weights that are equal on paper may differ by this share, after rounding.
_ROUNDING = 1e-12


class Story:
    """`tree` is of the model with the evidence of `posterior` written into its tables."""

    def __init__(
        self,
        posterior: Posterior,
        tree: JunctionTree,
        maximize: bool,
        focus: Focus,
        limits: Limits,
    ) -> None:
        self.posterior, self.tree, self.maximize = posterior, tree, maximize
        self._limits = limits
        self.marks, self.messages = evidence_marks(posterior), tree.messages()
        self.outline = outline = Outline(tree)
        self.notation = Formulas(outline, maximize, has_evidence=bool(self.marks))
        self.has_numbers = len(outline.buckets) <= MOST_STEPS and sum(outline.sizes) <= MOST_ENTRIES
        count = -(-focus.limit // _SHARE_FOR_COST)
        self.costliest = nlargest(count, range(len(outline.buckets)), key=outline.sizes.__getitem__)
        self.around = focus.around
        centre = focus.around or [outline.buckets[index].variable for index in self.costliest]
        self.clusters = nearest_clusters(outline, focus._replace(around=centre))
        shown = [outline.buckets[index] for index in self.clusters.nodes]
        seeds = [bucket.variable for bucket in shown] + [at for bucket in shown for at in bucket.separator]
        self.graph = filled(outline, seeds, 2 * focus.limit)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The forward pass."""
        model, order = self.tree.model, self.tree.order
        return eliminate(model, order, maximize=self.maximize, **self._limits).steps

    @cached_property
    def best_states(self) -> dict[int, int]:
        """The trace back, through the tables that are shown, since a decoding may break ties otherwise."""
        states: dict[int, int] = {}
        for bucket, step in zip(self.outline.buckets[::-1], self.steps[::-1], strict=True):
            states[bucket.variable] = int(np.asarray(step.best)[tuple(states[at] for at in bucket.separator)])
        return states

    def choice(self, index: int) -> Factor:
        """The weight of each label of a step's variable, once the trace back has chosen its separator."""
        bucket, table = self.outline.buckets[index], self.steps[index].product
        place = tuple(slice(None) if at == bucket.variable else self.best_states[at] for at in bucket.cluster)
        weights = (table.log_values if table.is_log else table.values)[place]
        return labelled(self.outline.variables, [bucket.variable], weights, table.is_log)

    @cached_property
    def ties(self) -> dict[int, list[int]]:
        """The steps at which the trace back has several best states, and those states."""
        logs = (self.choice(index).log_values for index in range(len(self.steps)))
        best = (np.flatnonzero(each >= each.max() - _ROUNDING * (1 + abs(each.max()))) for each in logs)
        return {index: states.tolist() for index, states in enumerate(best) if len(states) > 1}
