"""Variable elimination, with every step open to inspection."""

import math
from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from sepset.inference.conflicts import impossible
from sepset.inference.marginals.joints import table_over, unnormalized
from sepset.inference.orders import order_of
from sepset.inference.planner import Planner
from sepset.inference.posterior import Posterior
from sepset.inference.settings import Limits, Order, check_settings
from sepset.inference.stepwise.bucket_tree import BucketTree
from sepset.model.display import Displayed
from sepset.model.evidence import Evidence, Findings, Likelihoods, resolve
from sepset.model.factor import Factor
from sepset.model.model import Model, scopes_of
from sepset.model.printing import format_table
from sepset.model.results import ResultTuple, Row
from sepset.model.variables import Label, Name, Variables, states_at
from sepset.planning.clusters import Bucket, buckets_of
from sepset.planning.trees import width_of
from sepset.runtime.arrays import Ints, read_only
from sepset.runtime.errors import listing
from sepset.runtime.properties import cached_property


def eliminate(
    model: Model,
    order: Order = None,
    evidence: Findings | None = None,
    keep: Iterable[Name] = (),
    maximize: bool = False,
    *,
    likelihoods: Likelihoods | None = None,
    log_likelihoods: Likelihoods | None = None,
    **limits: Unpack[Limits],
) -> "Elimination":
    """Sum out, or maximise out, one variable after another.

    Parameters
    ----------
    model
        Any model.
    order
        Every variable that is neither kept nor observed, or the name of a method, as in `infer`.
    evidence
        Observed variables are fixed in every factor first, and get no step.
    keep
        The variables that `result` is over.
    maximize
        Whether to take maxima in place of sums.
    likelihoods, log_likelihoods, memory, threads, work_limit, executor, progress
        As in `infer`.

    Examples
    --------
    >>> from sepset import Factor, Model
    >>> model = Model(
    ...     {"C": ["T", "F"], "D": ["T", "F"]},
    ...     [Factor(["C"], [2, 1.2]), Factor(["C", "D"], [[0.5, 1], [1, 2]])],
    ... )
    >>> eliminate(model, ["C", "D"]).steps[0].message
    D  value
    T    2.2
    F    4.4
    >>> eliminate(model, ["C", "D"], maximize=True).steps[0].best
    D  best C
    T       F
    F       F
    """
    variables, _ = scopes_of(model)
    resolved = resolve(variables, evidence, likelihoods, log_likelihoods)
    kept = variables.positions(keep, "keep")
    settings = check_settings(variables, order, [*resolved.observed, *kept], **limits)
    return Elimination(Planner(model, settings), resolved, kept, maximize)


class Elimination(Displayed):
    """A finished run of variable elimination. Its steps' tables are computed when they are looked at."""

    def __init__(self, planner: Planner, evidence: Evidence, keep: list[int], maximize: bool) -> None:
        self._planner, self._evidence, self._keep, self._maximize = planner, evidence, keep, maximize
        job = planner.planned_job(evidence, keep)
        self._table = table_over(planner, job, keep, maximize)
        self._order = order_of(planner, evidence, job, keep)

    @property
    def model(self) -> Model:
        """The model."""
        return self._planner.model

    @property
    def order(self) -> tuple[Name, ...]:
        """The variables that were eliminated, in order."""
        return self._planner.variables.named(self._order.tolist())

    @property
    def width(self) -> int:
        """The most variables in any step's message."""
        return width_of(self._planner.hypergraph(self._evidence, self._keep), self._order)

    @property
    def log_z(self) -> float:
        """The natural log of the total weight or, when maximising, of the largest. -inf if that is zero."""
        return self._table.log_total(self._maximize)

    @property
    def result(self) -> Factor:
        """The unnormalised table over the kept variables. Its `normalized()` is their joint posterior."""
        if self.log_z == -math.inf:
            raise impossible(self._planner, self._evidence)
        return unnormalized(self._planner, self._table, self._keep, self._maximize)

    @property
    def assignment(self) -> dict[Name, Label] | None:
        """When maximising, a best label for every variable, kept and observed ones too. Otherwise None."""
        return self._posterior.decode("junction-tree").assignment if self._maximize else None

    @cached_property
    def _posterior(self) -> Posterior:
        settings = self._planner.settings._replace(
            order=np.array([*self._order.tolist(), *self._keep], np.int64)
        )
        planner = (
            self._planner if self._planner.settings.order is None else Planner(self._planner.model, settings)
        )
        return Posterior(planner, self._evidence)

    @cached_property
    def steps(self) -> ResultTuple["Step"]:
        """One step for each variable of `order`."""
        bucket_tree = BucketTree(self._planner, self._evidence, self.buckets, self._maximize)
        steps = (Step(bucket_tree, index, self._maximize) for index in range(len(self.buckets)))
        return ResultTuple(steps, ("variable", "scope", "factors", "incoming"))

    @cached_property
    def buckets(self) -> list[Bucket]:
        """The steps as buckets, with positions in place of names, for the views."""
        return buckets_of(self._planner.hypergraph(self._evidence, self._keep), self._order)

    def __repr__(self) -> str:
        return f"<Elimination: {len(self._order):,} steps, width {self.width}, log Z {self.log_z:.6g}>"


class Step:
    """The elimination of one variable. The axes of its tables are in the model's order."""

    def __init__(self, bucket_tree: BucketTree, index: int, maximize: bool) -> None:
        self._bucket_tree, self._index, self._maximize = bucket_tree, index, maximize
        self._bucket, self._variables = bucket_tree.buckets[index], bucket_tree.planner.variables

    @property
    def variable(self) -> Name:
        """The variable that this step removes."""
        return self._variables.names[self._bucket.variable]

    @property
    def scope(self) -> tuple[Name, ...]:
        """The variables of its product, known without computing it."""
        return self._variables.named(self._bucket.cluster)

    @property
    def factors(self) -> tuple[int, ...]:
        """The positions in `model.factors` of the factors that it multiplies."""
        return tuple(self._bucket.factors)

    @property
    def incoming(self) -> tuple[int, ...]:
        """The positions of the earlier steps whose messages it multiplies."""
        return tuple(self._bucket.senders)

    @property
    def product(self) -> Factor:
        """The product of the step's `factors` and `incoming` messages, which `explain` calls λ."""
        product = self._bucket_tree.product(self._index)
        return unnormalized(self._bucket_tree.planner, product, self._bucket.cluster, self._maximize)

    @property
    def message(self) -> Factor:
        """The product with the variable summed or maximised out, which `explain` calls τ."""
        return self._bucket_tree.upward(self._index)

    @property
    def best(self) -> "BestStates | None":
        """When maximising, the variable's best state for each entry of the message. Otherwise None."""
        if not self._maximize:
            return None
        product = self._bucket_tree.product(self._index)
        states = product.entries.argmax(axis=self._bucket.cluster.index(self._bucket.variable))
        return BestStates(self._variables, self._bucket, np.asarray(states))

    def _row(self) -> Row:
        return self.variable, *(
            ", ".join(map(str, each)) for each in (self.scope, self.factors, self.incoming)
        )

    def __repr__(self) -> str:
        return f"<Step: {self.variable!r} out of ({listing(self._variables.named(self._bucket.cluster))})>"


class BestStates:
    """A table of one variable's best label, indexed by labels like a factor. `states` has their positions."""

    def __init__(self, variables: Variables, bucket: Bucket, states: Ints) -> None:
        self.variable = variables.names[bucket.variable]
        self.scope = variables.named(bucket.separator)
        self.states = read_only(states)
        self._labels = variables.labels[bucket.variable].values
        self._axes = [variables.labels[variable] for variable in bucket.separator]

    def __getitem__(self, key: Any) -> Label:
        return self._labels[self.states[states_at(self.scope, self._axes, key)]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Ints:
        return np.array(self.states, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        cells = (str(self._labels[state]) for state in self.states.flat)
        return format_table(self.scope, [axis.values for axis in self._axes], f"best {self.variable}", cells)
