"""The tables of a textbook's junction tree, one at a time, for people who want to look at them.

Each is a small job for the same engine that answers ordinary questions without ever forming them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from sepset.engine.scaled import Scaled
from sepset.inference.jobs import Solver
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.model import assemble
from sepset.model.tables import flatten, labelled
from sepset.planning.clusters import Bucket


class Textbook:
    """The buckets of an order under some evidence. Messages are kept once they are computed."""

    def __init__(
        self, solver: Solver, evidence: Evidence, buckets: Sequence[Bucket], maximize: bool = False
    ) -> None:
        self.solver, self.evidence, self.buckets = solver, evidence, buckets
        self._maximize = maximize
        self._upward: dict[int, Factor] = {}
        self._downward: dict[int, Factor] = {}

    def upward(self, index: int) -> Factor:
        """τ: the message that a bucket sends on."""
        needed = [index] if index not in self._upward else []
        for waiting in needed:
            needed.extend(sender for sender in self.buckets[waiting].senders if sender not in self._upward)
        for bucket in reversed(needed):
            self._upward[bucket] = self.combine(self.inputs(bucket), self.buckets[bucket].separator)
        return self._upward[index]

    def downward(self, index: int) -> Factor:
        """τ': the message that a bucket gets back, made from everything that its own message was not."""
        path = [index]
        while path[-1] >= 0 and path[-1] not in self._downward:
            path.append(self.buckets[path[-1]].receiver)
        for bucket in reversed(path[:-1]):
            receiver = self.buckets[bucket].receiver
            factors = (
                [*self.inputs(receiver, without=bucket), self._downward[receiver]] if receiver >= 0 else []
            )
            self._downward[bucket] = self.combine(factors, self.buckets[bucket].separator)
        return self._downward[index]

    def inputs(self, index: int, without: int = -1) -> list[Factor]:
        """What a bucket multiplies: its own factors, the likelihood of its variable, and messages."""
        bucket, own, variables = self.buckets[index], self.solver.model.factors, self.solver.variables
        factors = [own[number] for number in bucket.factors]
        # A variable in no factor must still be counted once for each of its states.
        ones = np.ones(variables.cardinalities[bucket.variable])
        factors.append(
            labelled(
                variables, [bucket.variable], self.evidence.likelihoods.get(bucket.variable, ones), False
            )
        )
        return factors + [self.upward(sender) for sender in bucket.senders if sender != without]

    def combine(self, factors: Iterable[Factor], keep: list[int]) -> Factor:
        """The product of some factors under the findings, reduced to the kept variables."""
        return labelled(self.solver.variables, keep, *self.scaled(factors, keep).unscaled())

    def scaled(self, factors: Iterable[Factor], keep: list[int]) -> Scaled:
        """As `combine`, in the engine's own form."""
        everything, factors = self.solver.variables, list(factors)
        involved = list(
            dict.fromkeys(
                [*keep, *(everything.position(name) for factor in factors for name in factor.scope)]
            )
        )
        variables = everything.select(involved)
        solver = Solver(
            assemble(variables, flatten(variables, factors)), self.solver.settings._replace(order=None)
        )
        kept = list(range(len(keep)))
        return solver.table_over(
            solver.planned_job(self.evidence.within(involved), kept), kept, self._maximize
        )
