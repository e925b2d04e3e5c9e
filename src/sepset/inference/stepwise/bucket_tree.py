"""The tables of a textbook's junction tree, for people who want to look at them.

They are jobs for the same engine that answers ordinary questions without ever forming them. Small ones are
computed in batches, and ahead of someone who looks at one after another.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import numpy as np

from sepset.engine.scaled import Scaled
from sepset.inference.marginals.joints import table_over, unnormalized
from sepset.inference.planner import Planner
from sepset.inference.stepwise.batches import BucketProduct, Table, results_of
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.model import assemble, scopes_of
from sepset.model.tables import flatten, labelled
from sepset.planning.clusters import Bucket

# Beyond this many entries in its product, a bucket's arithmetic outweighs the cost of a job of its own.
_SMALL_ENTRIES, _BATCH_ENTRIES = 1 << 14, 1 << 20
_LEAST_BATCH, _MOST_AHEAD = 8, 1024


class BucketTree:
    """The buckets of an order under some evidence. Messages are kept once they are computed."""

    def __init__(
        self, planner: Planner, evidence: Evidence, buckets: Sequence[Bucket], maximize: bool = False
    ) -> None:
        self.planner, self.evidence, self.buckets = planner, evidence, buckets
        self._maximize = maximize
        self._upward: dict[int, Factor] = {}
        self._downward: dict[int, Factor] = {}
        self._unbatched: set[int] = set()
        # The latest products, and the range of buckets whose products were looked at one after another.
        self._products: dict[int, Scaled] = {}
        self._seen = range(0)

    def upward(self, index: int) -> Factor:
        """τ: the message that a bucket sends on."""
        if index in self._upward:
            return self._upward[index]
        needed = [index]
        for waiting in needed:
            needed.extend(sender for sender in self.buckets[waiting].senders if sender not in self._upward)
        for batch in self._batches([*sorted(needed), *self._ready_after(index)]):
            if results := self._together(batch, are_messages=True):
                for bucket, table in results.items():
                    separator = self.buckets[bucket].separator
                    self._upward[bucket] = labelled(self.planner.variables, separator, *table.unscaled())
                continue
            for bucket in batch:
                if bucket > index:
                    return self._upward[index]
                self._upward[bucket] = self.combine(self.inputs(bucket), self.buckets[bucket].separator)
        return self._upward[index]

    def product(self, index: int) -> Scaled:
        """λ: the product of a bucket's inputs."""
        goes_on = index in (self._seen.stop - 1, self._seen.stop)
        self._seen = range(self._seen.start if goes_on else index, index + 1)
        if index not in self._products and len(self._seen) > _LEAST_BATCH and self._is_small(index):
            self.upward(index)
            ahead = range(index, index + min(len(self._seen), _MOST_AHEAD))
            batch = next(self._batches(takewhile(self._upward.__contains__, ahead)))
            self._products = self._together(batch, are_messages=False) or {}
        return self._products.get(index) or self.scaled(self.inputs(index), self.buckets[index].cluster)

    def downward(self, index: int) -> Factor:
        """τ': the message that a bucket gets back, from all the factors outside its subtree."""
        path = [index]
        while path[-1] >= 0 and path[-1] not in self._downward:
            path.append(self.buckets[path[-1]].receiver)
        for bucket in reversed(path[:-1]):
            if (receiver := self.buckets[bucket].receiver) < 0:
                self._downward[bucket] = self.combine([], [])
            else:
                outside = [*self._own_factors(receiver), self._downward[receiver]]
                self._answer(receiver, outside, self.buckets[receiver].senders)
        return self._downward[index]

    def inputs(self, index: int) -> list[Factor]:
        """What a bucket multiplies: its own factors, and the messages sent to it."""
        return [*self._own_factors(index), *map(self.upward, self.buckets[index].senders)]

    def _own_tables(self, index: int) -> list[Table]:
        bucket, variables, tables = self.buckets[index], self.planner.variables, self.planner.tables
        own: list[Table] = []
        for at in bucket.factors:
            if at in self.planner.gates:
                model = self.planner.model
                own.append((scopes_of(model).tables.scope(at), model.factors[at].values.ravel(), False))
            else:
                own.append((tables.scope(at), tables.entries(at), bool(tables.is_log[at])))
        # With no likelihood, ones: a variable in no factor must still be counted once for each state.
        weights = self.evidence.likelihoods.get(
            bucket.variable, np.ones(variables.cardinalities[bucket.variable])
        )
        return [*own, ([bucket.variable], weights, bucket.variable in self.evidence.in_logs)]

    def _own_factors(self, index: int) -> list[Factor]:
        return [labelled(self.planner.variables, *table) for table in self._own_tables(index)]

    def _entries(self, index: int) -> int:
        return math.prod(map(self.planner.variables.cardinalities.item, self.buckets[index].cluster))

    def _is_small(self, index: int) -> bool:
        return index not in self._unbatched and self._entries(index) <= _SMALL_ENTRIES

    def _ready_after(self, index: int) -> Iterator[int]:
        """Small buckets after `index` that are ready to compute ahead: at most as many as are done."""
        for bucket in range(index + 1, len(self.buckets))[: min(len(self._upward), _MOST_AHEAD)]:
            is_ready = all(
                sender >= index or sender in self._upward for sender in self.buckets[bucket].senders
            )
            if bucket in self._upward or not (is_ready and self._is_small(bucket)):
                return
            yield bucket

    def _batches(self, buckets: Iterable[int]) -> Iterator[list[int]]:
        """Group consecutive small buckets into batches. Every other bucket is a batch of one."""
        batch: list[int] = []
        total = 0
        for bucket in buckets:
            entries = self._entries(bucket) if self._is_small(bucket) else _BATCH_ENTRIES
            if batch and total + entries > _BATCH_ENTRIES:
                yield batch
                batch, total = [], 0
            batch.append(bucket)
            total += max(entries, _BATCH_ENTRIES // (4 * _MOST_AHEAD))
        yield batch

    def _together(self, batch: list[int], are_messages: bool) -> dict[int, Scaled] | None:
        """The messages or products of a batch from one run, or None if each bucket needs its own job."""
        if len(batch) < _LEAST_BATCH:
            return None
        products: dict[int, BucketProduct] = {}
        for index in batch:
            bucket, tables, earlier = self.buckets[index], self._own_tables(index), []
            for sender in bucket.senders:
                if are_messages and sender in products:
                    earlier.append(sender)
                    continue
                message = self._upward[sender]
                entries = message.log_values if message.is_log else message.values
                tables.append((self.buckets[sender].separator, entries, message.is_log))
            summed, scope = ([bucket.variable], bucket.separator) if are_messages else ([], bucket.cluster)
            products[index] = BucketProduct(tables, earlier, summed, scope)
        if (results := results_of(self.planner, self.evidence, products, self._maximize)) is None:
            self._unbatched.update(batch)
        return results

    def _answer(self, receiver: int, outside: list[Factor], senders: list[int]) -> None:
        """Send each sender the product of all but its own message. Halving keeps a hub near linear."""
        if len(senders) == 1:
            self._downward[senders[0]] = self.combine(outside, self.buckets[senders[0]].separator)
            return
        halves = senders[: len(senders) // 2], senders[len(senders) // 2 :]
        for half, other in (halves, halves[::-1]):
            factors = [*outside, *map(self.upward, other)]
            self._answer(
                receiver,
                [self.combine(factors, self.buckets[receiver].cluster)] if half[1:] else factors,
                half,
            )

    def combine(self, factors: Iterable[Factor], keep: list[int]) -> Factor:
        """The product of some factors under the findings, reduced to the kept variables."""
        return unnormalized(self.planner, self.scaled(factors, keep), keep, self._maximize)

    def scaled(self, factors: Iterable[Factor], keep: list[int]) -> Scaled:
        """The product of `factors` under the findings, reduced to `keep`, as a `Scaled` table."""
        everything, factors = self.planner.variables, list(factors)
        involved = list(
            dict.fromkeys(
                [*keep, *(everything.position(name) for factor in factors for name in factor.scope)]
            )
        )
        variables = everything.select(involved)
        planner = Planner(
            assemble(variables, flatten(variables, factors)), self.planner.settings._replace(order=None)
        )
        kept = list(range(len(keep)))
        return table_over(
            planner, planner.planned_job(self.evidence.within(involved), kept), kept, self._maximize
        )
