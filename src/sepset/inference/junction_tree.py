"""A model compiled once for many queries, and its clusters as a textbook draws them."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sepset.engine.job import WORK_LIMIT
from sepset.inference.orders import Cost, cost_of, order_of
from sepset.inference.planner import REUSED, Planner
from sepset.inference.posterior import Posterior
from sepset.inference.settings import Limits, Memory, Order, check_settings
from sepset.inference.stepwise.bucket_tree import BucketTree
from sepset.inference.stepwise.messages import Messages
from sepset.model.display import Displayed
from sepset.model.evidence import NO_EVIDENCE, Findings, Likelihoods, resolve
from sepset.model.model import Compound, Model, as_model, scopes_of
from sepset.model.variables import Name
from sepset.planning.clusters import Bucket, buckets_of
from sepset.planning.trees import width_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.pickles import Pickled
from sepset.runtime.progress import Progress
from sepset.runtime.properties import cached_property

if TYPE_CHECKING:
    from sepset.inference.batch.evaluator import Evaluator
    from sepset.inference.batch.given_findings import BatchFindings
    from sepset.inference.batch.given_logs import LogEntries


class JunctionTree(Pickled, Displayed):
    """A model prepared for many queries. The first query makes a plan, which then serves any evidence.

    Cluster i belongs to the variable `order[i]`. The variables of a cluster are in the model's order.

    Parameters
    ----------
    model
        Any model.
    order, memory, threads, work_limit, executor, progress
        As in `sepset.infer`. An order must name every variable.

    Examples
    --------
    >>> import sepset
    >>> tree = JunctionTree(sepset.load("examples/asia.bif"))
    >>> tree.width
    2
    >>> round(tree.infer({"smoker": "yes"})["cancer"]["yes"], 4)
    0.1
    """

    def __init__(
        self,
        model: Model | Compound,
        order: Order = None,
        *,
        memory: Memory = None,
        threads: int | None = None,
        work_limit: float = WORK_LIMIT,
        executor: Any = None,
        progress: Progress | None = None,
    ) -> None:
        limits = Limits(
            memory=memory, threads=threads, work_limit=work_limit, executor=executor, progress=progress
        )
        model = as_model(model)
        self._planner = Planner(model, check_settings(scopes_of(model).variables, order, **limits), REUSED)

    def infer(
        self,
        evidence: Findings | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        log_likelihoods: Likelihoods | None = None,
    ) -> Posterior:
        """Condition on evidence, given as in `sepset.infer`. Earlier posteriors stay valid."""
        resolved = resolve(self._planner.variables, evidence, likelihoods, log_likelihoods)
        return Posterior(self._planner, resolved)

    def evaluate(self, log_entries: "LogEntries", evidence: "BatchFindings" = None) -> tuple[Floats, Any]:
        """Log Z and its gradient (the factor marginals), for a batch of parameter vectors.

        Only the model's structure is used, and the plan is made once. A member of the batch with no possible
        assignment has a log Z of -inf and marginals of zero.

        Parameters
        ----------
        log_entries
            Of shape (..., entries), with each member of the batch laid out as `model.log_entries` is. The
            results have the shapes (...) and (..., entries). Or a mapping from each range or tuple of factor
            numbers to an array that broadcasts to `(..., factors, *table)`. What is shared stays shared,
            other factors keep the model's numbers, and each gradient has the key and the shape of its array.
        evidence
            Findings for all the members, as in `infer`, or a list with the findings of each.

        Examples
        --------
        >>> import numpy as np, sepset
        >>> tree = JunctionTree(sepset.Model({"coin": 2}, [sepset.Factor(["coin"], [1, 1])]))
        >>> log_z, marginals = tree.evaluate(np.log([[1, 3], [8, 2]]))
        >>> np.exp(log_z).round(6), marginals.round(6).tolist()
        (array([ 4., 10.]), [[0.25, 0.75], [0.8, 0.2]])
        >>> tree.evaluate({range(1): np.log([1, 3])})[1]
        {range(0, 1): array([0.25, 0.75])}
        """
        return self._evaluator.gradients(log_entries, evidence)

    def decode(self, log_entries: "LogEntries", evidence: "BatchFindings" = None) -> tuple[Floats, Ints]:
        """The best log score of each member of a batch, given as in `evaluate`, and states that reach it.

        The states, of shape (..., variables), are positions of labels. An impossible member's are all -1.

        >>> import sepset
        >>> tree = JunctionTree(sepset.Model({"coin": 2}, [sepset.Factor(["coin"], [1, 1])]))
        >>> tree.decode([[0, 3], [2, 1]])[1].tolist()
        [[1], [0]]
        """
        return self._evaluator.best_states(log_entries, evidence)

    @cached_property
    def _evaluator(self) -> "Evaluator":
        from sepset.inference.batch.evaluator import Evaluator

        return Evaluator(self._planner)

    def score(
        self,
        frame: Any,
        targets: Iterable[Name] = (),
        *,
        columns: Mapping[Any, Name] | None = None,
        ignore: Iterable[Any] = (),
        missing: Any = None,
        decimal: str | None = None,
        likeliest: bool = False,
    ) -> Any:
        """The targets' posteriors for each row of a pandas, Polars or PyArrow table, as a table of that kind.

        It has the columns that are not evidence, then `P(VAR=LABEL)` for each label of each target, then
        `log_evidence` and `status`. A real target has `mean(VAR)`.
        A row that is impossible or unreadable gets its reason and no numbers.

        Parameters
        ----------
        frame
            A case in each row. A column that is named after a variable is evidence, unless it is a target's.
        targets
            The variables to score.
        columns
            Maps a column's name to its variable, where the two names differ.
        ignore
            Columns to copy to the result without using them as evidence.
        missing
            The words or numbers that mark a missing value, in place of the usual ones such as "NA" and "?".
        decimal
            The decimal mark of numbers that are text, "." or ",". It is needed only if they leave a doubt.
        likeliest
            Add a column `likeliest(VAR)` with each target's most probable label.

        Examples
        --------
        >>> import pandas as pd, sepset
        >>> cases = pd.DataFrame({"id": [1, 2], "Smoker": ["yes", None]})
        >>> JunctionTree(sepset.load("examples/asia.bif")).score(cases, ["cancer"]).round(3)
           id  P(cancer=yes)  P(cancer=no)  log_evidence status
        0   1          0.100         0.900        -0.693     ok
        1   2          0.055         0.945         0.000     ok
        """
        from sepset.inference.batch.scoring import scored_frames

        wanted = scopes_of(self.model).variables.positions(targets, "the list of targets")
        reading = self._reading(frame, wanted, columns, ignore, missing, decimal)
        (scored,) = scored_frames(self._planner, reading, wanted, likeliest)
        return scored

    def impute(
        self,
        frame: Any,
        *,
        columns: Mapping[Any, Name] | None = None,
        ignore: Iterable[Any] = (),
        missing: Any = None,
        decimal: str | None = None,
        as_numbers: bool = False,
    ) -> Any:
        """A copy of a table, with each row's missing values set to their jointly most probable labels.

        Variables with no column are summed out. A row that is impossible or unreadable is left as it is, with
        a warning.

        Parameters
        ----------
        frame, columns, ignore, missing, decimal
            As for `score`.
        as_numbers
            Write the posterior mean in place of an interval's label, as for a real variable. A Polars or
            PyArrow column of numbers can hold no such label, so without this a gap in one is an error.

        Examples
        --------
        >>> import pandas as pd, sepset
        >>> cases = pd.DataFrame({"smoker": ["yes", "no"], "bronchitis": [None, None]})
        >>> JunctionTree(sepset.load("examples/asia.bif")).impute(cases)
          smoker bronchitis
        0    yes        yes
        1     no         no
        """
        from sepset.inference.batch.imputing import imputed_frames, unfilled_rows

        reading = self._reading(frame, [], columns, ignore, missing, decimal)
        (filled,) = imputed_frames(self._planner, reading, as_numbers)
        if reading.failed:
            warnings.warn(unfilled_rows(reading), stacklevel=2)
        return filled

    def _reading(self, frame: Any, targets: list[int], *options: Any) -> Any:
        # Imported on use, so that programs that only ask questions start no slower.
        from sepset.cases.matching import TableOptions, match
        from sepset.cases.reading import Reading
        from sepset.cases.table import table_of

        return Reading(
            *match(scopes_of(self.model).variables, table_of(frame), TableOptions(*options), targets)
        )

    def messages(
        self,
        evidence: Findings | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        log_likelihoods: Likelihoods | None = None,
    ) -> Messages:
        """The messages in both directions under some evidence, which also give each cluster's posterior."""
        resolved = resolve(self._planner.variables, evidence, likelihoods, log_likelihoods)
        return Messages(BucketTree(self._planner, resolved, self.buckets))

    @property
    def model(self) -> Model:
        """The model."""
        return self._planner.model

    @cached_property
    def cost(self) -> Cost:
        """The cost of a query with no evidence. Evidence only lowers it. This never raises `TooWideError`."""
        return cost_of(self._planner, NO_EVIDENCE, self._planner.general_job())

    @cached_property
    def order(self) -> tuple[Name, ...]:
        """The elimination order."""
        return self._planner.variables.named(self._order.tolist())

    @cached_property
    def width(self) -> int:
        """The most variables in any separator."""
        return width_of(self._planner.hypergraph(NO_EVIDENCE), self._order)

    @cached_property
    def clusters(self) -> tuple[tuple[Name, ...], ...]:
        """The variables of each cluster."""
        return tuple(self._planner.variables.named(bucket.cluster) for bucket in self.buckets)

    @cached_property
    def separators(self) -> tuple[tuple[Name, ...], ...]:
        """What each cluster shares with its parent. The root's is empty."""
        return tuple(self._planner.variables.named(bucket.separator) for bucket in self.buckets)

    @cached_property
    def parents(self) -> tuple[int | None, ...]:
        """The cluster that each cluster sends its message to. The last is the root, and has None."""
        return tuple(bucket.receiver if bucket.receiver >= 0 else None for bucket in self.buckets)

    @cached_property
    def cluster_factors(self) -> tuple[tuple[int, ...], ...]:
        """The factors of each cluster, as positions in `model.factors`."""
        return tuple(tuple(bucket.factors) for bucket in self.buckets)

    @cached_property
    def maximal_clusters(self) -> tuple[tuple[Name, ...], ...]:
        """The clusters that lie within no other."""
        absorbed = {
            bucket.receiver
            for bucket in self.buckets
            if bucket.receiver >= 0 and len(bucket.separator) == len(self.buckets[bucket.receiver].cluster)
        }
        return tuple(cluster for index, cluster in enumerate(self.clusters) if index not in absorbed)

    @cached_property
    def _order(self) -> Ints:
        return order_of(self._planner, NO_EVIDENCE, self._planner.general_job())

    @cached_property
    def buckets(self) -> list[Bucket]:
        """The clusters in positions, for the views."""
        return buckets_of(self._planner.hypergraph(NO_EVIDENCE), self._order)

    def _state(self) -> dict[str, Any]:
        return self._planner.state()

    def _restore(self, **state: Any) -> None:
        self._planner = Planner.from_state(**state)

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        return dict(attributes["_planner"].state())

    def __repr__(self) -> str:
        known = vars(self)
        cost = f", {self.cost}" if "cost" in known else f", width {self.width}" if "_order" in known else ""
        return f"<JunctionTree: {len(self.model.variables):,} clusters{cost}>"


def weighted_gradients(
    tree: JunctionTree, log_entries: "LogEntries", evidence: "BatchFindings", weights: Floats
) -> Any:
    """The gradients of `tree.evaluate`, with each member's log Z multiplied by its weight."""
    return tree._evaluator.gradients(log_entries, evidence, weights)[1]
