"""How sure an answer is, given how few cases may lie behind the tables."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.inference.batch.member_questions import Probabilities
from sepset.inference.batch.runner import Batch, Runner
from sepset.inference.conditioned import Conditioned
from sepset.inference.planner import Planner
from sepset.model.bayesian import children_of, is_random, row_lengths
from sepset.model.entries import Entries
from sepset.model.evidence import Evidence
from sepset.model.intervals import is_number
from sepset.model.model import Model, assemble, case_counts_of, counts_of, graph_of, scopes_of
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import ModelError, listing

# A few entries get many draws, and many entries get fewer, for about so many numbers in all.
_NUMBERS_DRAWN = 100_000
_FEWEST_DRAWS = 400
_MOST_DRAWS = 4000
# A block has about so many numbers, but enough draws to fill the lanes of a circuit.
_NUMBERS_IN_A_BLOCK, _FEWEST_IN_A_BLOCK = 1 << 21, 8
# Rows are drawn about so many numbers at a time, which stay in the cache.
_NUMBERS_AT_ONCE = 1 << 16
# No entry is drawn below this share of its mean. That changes no quantile, and keeps the runs out of logs.
_FLOOR = 1e-20
# A row with a weight under this many cases has none.
_HALF_A_CASE = 0.5


class TableDraws:
    """Draws of the `tables` of a Bayesian network that are `wanted`, from each row's Dirichlet distribution.

    With no `confidence`, a table that has no counts is `held` as it is.
    """

    def __init__(self, entries: Entries, wanted: Ints, confidence: Any) -> None:
        _check_confidence(confidence, counts := counts_of(entries.model))
        variables, tables = scopes_of(entries.plain)
        self.tables = tables = tables.take(wanted).end_to_end()
        self._means, self._lengths = tables.plain_values(), row_lengths(variables, tables)
        self._sources = np.arange(len(self._means))
        self._counts = self._means * (confidence or 0.0)
        has_counts = np.isin(wanted, list(counts))
        firsts: dict[int, slice] = {}
        for place in np.flatnonzero(has_counts).tolist():
            own = slice(start := tables.value_starts.item(place), start + tables.sizes.item(place))
            own_counts = counts[wanted.item(place)]
            # Tables that were tied in the fit share one array of counts, and so one draw.
            self._sources[own] = self._sources[firsts.setdefault(id(own_counts), own)]
            if confidence is None:
                self._counts[own] = own_counts.ravel()
        is_held = np.isin(children_of(tables), variables.real)
        if confidence is None:
            self._counts = _with_flat_rows(self._counts, self._lengths) * has_counts.repeat(tables.sizes)
            is_held = (is_held | is_random(tables)) & ~has_counts
        self.held = _owners(entries, wanted[is_held])

    def blocks(self, count: int, random: np.random.Generator) -> Iterator[Floats]:
        """`count` rows in all, each with every entry."""
        size = min(count, max(_FEWEST_IN_A_BLOCK, _NUMBERS_IN_A_BLOCK // max(1, len(self._means))))
        is_live = self._counts > 0
        lengths = np.add.reduceat(is_live, starts_of(self._lengths)[:-1], dtype=np.int64)
        drawn, lengths = np.flatnonzero(is_live & np.repeat(lengths > 1, self._lengths)), lengths[lengths > 1]
        starts = starts_of(lengths)
        cuts = np.flatnonzero(np.diff(starts[:-1] * size // _NUMBERS_AT_ONCE)) + 1
        parts = list(zip(np.split(drawn, starts[cuts]), np.split(lengths, cuts), strict=True))
        for first in range(0, count, size):
            block = np.tile(self._means, (min(size, count - first), 1))
            for entries, own_lengths in parts:
                rows = _dirichlet(self._counts[entries], own_lengths, len(block), random)
                block[:, entries] = np.maximum(rows.T, _FLOOR * self._means[entries])
            yield block.take(self._sources, axis=1)


def _check_confidence(confidence: Any, counts: Mapping[int, Floats]) -> None:
    if confidence is None and not counts:
        raise ModelError(
            "the model has no counts, which only a static Bayesian network keeps from its fit. Say how many "
            "cases each row is worth with confidence="
        )
    if not (confidence is None or (is_number(confidence) and 0 < confidence < math.inf)):
        raise ModelError(f"the value of confidence= must be a number of cases above 0, not {confidence!r}")


def _owners(entries: Entries, numbers: Ints) -> list[Any]:
    """The variables whose tables or gates some plain tables are, or are part of."""
    gate_of = {
        at: number for number, (_, own) in entries.gate_places.items() for at in range(own.start, own.stop)
    }
    owners = dict.fromkeys(gate_of.get(number, number) for number in numbers.tolist())
    return [entries.model.factors[number].scope[-1] for number in owners]


def _dirichlet(counts: Floats, lengths: Ints, draws: int, random: np.random.Generator) -> Floats:
    """A column for each draw of some rows that lie end to end."""
    starts, is_small = starts_of(lengths)[:-1], counts < 1
    weights = random.standard_gamma((counts + is_small)[:, None], (len(counts), draws))
    with np.errstate(under="ignore", over="ignore"):
        if is_small.any():
            # A gamma variate of a small shape underflows, so it is one of the shape plus 1, times a factor.
            logs = np.zeros(weights.shape)
            logs[is_small] = -random.standard_exponential((is_small.sum(), draws)) / counts[
                is_small, None
            ].clip(1e-200)
            weights *= np.exp(logs - np.maximum.reduceat(logs, starts).repeat(lengths, axis=0))
        return np.asarray(weights / np.add.reduceat(weights, starts).repeat(lengths, axis=0))


def warn_of_held(names: list[Any]) -> None:
    if names:
        warnings.warn(f"the tables of {listing(names)} have no counts, and are taken as exact", stacklevel=3)


def _with_flat_rows(counts: Floats, lengths: Ints) -> Floats:
    """Rows of counts, with 0 for an entry given as zero, and 1 for the others of an empty row."""
    is_empty = np.add.reduceat(np.nan_to_num(counts), starts_of(lengths)[:-1]) == 0
    return np.asarray(np.nan_to_num(counts + is_empty.repeat(lengths)))


def credible_intervals(
    given: Conditioned, targets: list[int], level: float, confidence: Any, random: np.random.Generator
) -> tuple[Floats, list[Any]]:
    """Two rows with the ends for each state of each target, and the variables whose tables were held."""
    if not (is_number(level) and 0 < level < 1):
        raise ModelError(f"the level of an interval must be between 0 and 1, such as 0.9, not {level!r}")
    if not targets:
        raise ModelError("an interval needs a target that has labels")
    entries, wanted = _requisite(given, targets)
    draws, found = TableDraws(entries, wanted, confidence), []
    logs = draws.tables._replace(
        is_log=np.ones(len(wanted), np.bool_), values=np.zeros(len(draws.tables.values))
    )
    planner, evidence, shared = _part(given, entries.plain, logs)
    question = Probabilities(planner.variables, targets)
    count = min(_MOST_DRAWS, max(_FEWEST_DRAWS, _NUMBERS_DRAWN // len(logs.values)))
    runner = Runner(planner, question, [], count, f"Drawing the tables {count:,} times", evidence=evidence)
    for block in draws.blocks(count, random):
        with np.errstate(divide="ignore"):
            answers = runner.run(
                Batch(np.empty((0, len(block)), np.int32), own_logs=np.log(block), shared_logs=shared)
            )
        found.append(answers.rows[answers.log_weights > -math.inf])
    return np.quantile(
        np.concatenate(found), [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull"
    ), draws.held


def unsupported(given: Conditioned, target: int) -> float:
    """1 less the share of Z that is left when the unreached rows of the requisite tables are made zeros."""
    entries, wanted = _requisite(given, [target])
    if not (cases := case_counts_of(entries.model)):
        raise ModelError("the model has no counts of cases, which it gets from fit or learn")
    variables, tables = scopes_of(entries.plain)
    tables = tables.take(wanted).end_to_end()
    warn_of_held(_owners(entries, wanted[is_random(tables) & ~np.isin(wanted, list(cases))]))
    logs, lengths = tables.log_values(), row_lengths(variables, tables)
    counts = [
        cases[at].counts if at in cases else np.ones(size)
        for at, size in zip(wanted.tolist(), tables.sizes.tolist(), strict=True)
    ]
    is_unreached = np.add.reduceat(np.concatenate(counts), starts_of(lengths)[:-1]) < _HALF_A_CASE
    if target in given.evidence.observed or not is_unreached.any():
        return 0.0

    def log_z(values: Floats) -> float:
        planner, evidence, _ = _part(
            given, entries.plain, tables._replace(is_log=np.ones_like(tables.is_log), values=values)
        )
        return Conditioned(planner, evidence).log_z()

    return max(0.0, -math.expm1(log_z(np.where(is_unreached.repeat(lengths), -np.inf, logs)) - log_z(logs)))


def _requisite(given: Conditioned, targets: Sequence[int]) -> tuple[Entries, Ints]:
    """The model's entries, and those of its plain tables that the targets' posteriors depend on."""
    if not (model := given.planner.model).is_bayesian:
        raise ModelError("only a Bayesian network has counts and rows, and this is a Markov network")
    given.log_normalizer()  # This refuses impossible evidence.
    entries, evidence = Entries(model, given.planner.decomposition.shares_inputs), given.evidence
    graph = graph_of(entries.plain)
    reached = graph.families_reached(
        targets, evidence.observed, graph.ancestors([*targets, *evidence.variables()])
    )
    return entries, np.array(sorted(map(graph.table_of, {*reached, *targets})), np.int64)


def _part(given: Conditioned, plain: Model, tables: Tables) -> tuple[Planner, Evidence, Floats]:
    """A planner for some tables of logs and then the likelihoods, the findings, and the likelihoods' logs."""
    variables, evidence = scopes_of(plain).variables, given.evidence
    is_used = np.isin(np.arange(len(variables)), tables.scopes)
    soft = [at for at in evidence.likelihoods if is_used[at]]
    likelihoods = Tables.pack(
        [[at] for at in soft], [*map(evidence.log_likelihood, soft)], [True] * len(soft)
    )
    model = assemble(
        Variables.numbered(np.where(is_used, variables.cardinalities, 1)), tables.extend(likelihoods)
    )
    observed = {at: state for at, state in evidence.observed.items() if is_used[at]}
    findings = Evidence(observed, {at: states for at, states in evidence.one_of.items() if is_used[at]}, {})
    return Planner(model, given.planner.settings._replace(order=None)), findings, likelihoods.values
