"""Check what is asked of a structure, and find its edges."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.cases.headings import column_named
from sepset.cases.observations import Observations
from sepset.cases.reading import LOGGER
from sepset.inference.settings import check_count
from sepset.learning.completion import Completion
from sepset.learning.held_out import CrossValidation, best_predictor
from sepset.learning.options import MAX_TREEWIDTH, SAMPLE_SIZE, SCORES, SHARES_TOTAL, STRUCTURES
from sepset.learning.order_search import search
from sepset.learning.parent_sets import Parents, Rules, parents_in
from sepset.learning.scores import Gains
from sepset.learning.width_limit import MOST_LOG2_CARRIED, MOST_LOG2_ENTRIES, WidthLimit
from sepset.model.intervals import is_number
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Flags
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.temporal.template import Lag, unlagged

Edges: TypeAlias = Iterable[tuple[Name, Name]]

# Cases with gaps are completed and searched this many times.
_COMPLETIONS = 3


class SearchOptions(NamedTuple):
    """The options of the structure search, which the docstring of `learn` describes."""

    score: str | None = None
    equivalent_sample_size: float | None = None
    max_treewidth: int | None = None
    max_parents: int | None = None
    required: Edges | None = None
    forbidden: Edges | None = None
    tiers: Iterable[Iterable[Name]] | None = None


class Structure:
    """A kind of structure with its options, checked against a table's columns before any case is read."""

    def __init__(
        self, kind: str | Edges, target: Name, options: SearchOptions, names: Sequence[Any], is_dynamic: bool
    ) -> None:
        self.kind, self._target = kind if isinstance(kind, str) else None, target
        self.is_dynamic = is_dynamic
        kinds = ["search"] if is_dynamic else STRUCTURES
        if self.kind not in (None, *kinds):
            raise ModelError(f"structure must be {listing(kinds)} or a list of edges, not {kind!r}")
        if self.kind in ("naive", "tan", "auto") and target is None:
            raise ModelError(f"the structure {kind!r} needs a column to predict; name it with target=")
        for option, value in options._asdict().items():
            if value is not None and self.kind != "search":
                raise ModelError(
                    f"only the structure 'search' takes {option}=, and this is {self.kind or 'given'!r}"
                )
        score, size, width, most_parents, required, forbidden, tiers = options
        if score not in (None, *SCORES):
            raise ModelError(f"score must be one of {listing(SCORES)}, not {score!r}")
        if size is not None and not (score == "bdeu" and is_number(size) and 0 < size < math.inf):
            raise ModelError("the score 'bdeu' alone takes equivalent_sample_size=, which must be above 0")
        self._sample_size = float(size or SAMPLE_SIZE) if score == "bdeu" else 0.0
        self._width = check_count(MAX_TREEWIDTH if width is None else width, "max_treewidth")
        self._most_parents = self._width if most_parents is None else check_count(most_parents, "max_parents")
        lags = [*map(Lag, names)] if is_dynamic else []
        role, edges = ("required", required) if self.kind else ("structure", kind)
        self._edges = _edges(edges, role, names, lags)
        self._forbidden = _edges(forbidden, "forbidden", names, lags)
        self._tiers = _tiers(tiers, names)
        self.given_parents: dict[Name, list[Name]] = {}
        for parent, child in self._edges:
            if (parent, child) in self._forbidden:
                raise ModelError(f"the edge {parent!r} -> {child!r} is both required and forbidden")
            if self._tiers.get(parent, -1) > self._tiers.get(child, math.inf):
                raise ModelError(
                    f"the edge {parent!r} -> {child!r} is required, but leads to an earlier tier"
                )
            self.given_parents.setdefault(child, []).append(parent)
        _refuse_cycles(self.given_parents)
        self.needed = {unlagged(name) for edge in self._edges for name in edge}
        self._has_warned = False

    def rules(self, variables: Variables) -> Rules:
        """The options as matrices over some variables."""
        tiers = np.array([self._tiers.get(name, np.nan) for name in variables])
        forbidden = _matrix(variables, self._forbidden) | (tiers[:, None] < tiers)
        return Rules(_matrix(variables, self._edges), forbidden, min(self._most_parents, self._width))

    def parents(
        self,
        variables: Variables,
        cases: Observations,
        random: np.random.Generator,
        rules: Rules | None = None,
    ) -> Parents:
        """Each variable's parents. A search keeps to any `rules` in place of its own."""
        target = 0 if self._target is None else variables.position(self._target)
        match self.kind:
            case "search":
                return self._search(variables, cases, random, rules or self.rules(variables))
            case "auto":
                return self._best_predictor(variables, cases, target, random)
            case "tree" | "naive" | "tan":
                return _fixed_form(self.kind, variables, cases, target)
        # At the first step of a sequence, the lags are not among the variables.
        given = (self.given_parents.get(child, ()) for child in variables)
        return [tuple(variables.position(name) for name in own if name in variables) for own in given]

    def _best_predictor(
        self, variables: Variables, cases: Observations, target: int, random: np.random.Generator
    ) -> Parents:
        structures = {kind: _fixed_form(kind, variables, cases, target) for kind in ("naive", "tan")}
        structures["search"] = self._search(variables, cases, random, self.rules(variables))
        if (cases := cases.take(cases.states[:, target] >= 0)).states.min() < 0:
            # Gaps are filled without regard to the other cells, which favours no structure.
            cases = Completion(variables.cardinalities, cases, random).under([()] * len(variables))
        return best_predictor(CrossValidation(variables, cases, target, random), structures)

    def _search(
        self, variables: Variables, cases: Observations, random: np.random.Generator, rules: Rules
    ) -> Parents:
        require_counts_of_cases(cases)
        cardinalities = variables.cardinalities
        limit = WidthLimit(cardinalities, self._width, [isinstance(name, Lag) for name in variables])
        if not limit.allows(parents_in(rules.required)):
            raise ModelError(
                f"the required edges alone need a width over {self._width}, or a cluster of over "
                f"{2**MOST_LOG2_ENTRIES:,} entries; require fewer, or raise max_treewidth="
            )
        if (counts := rules.required.sum(axis=1)).max() > self._most_parents:
            raise ModelError(
                f"{variables.names[counts.argmax()]!r} has more required parents than max_parents="
            )

        def gains_in(cases: Observations) -> Gains:
            return Gains(cardinalities, cases, float(not self._sample_size), self._sample_size)

        if cases.states.min() >= 0:
            parents, was_limited = search(gains_in(cases), rules, limit, random)
        else:
            completion = Completion(cardinalities, cases, random)
            parents = _fixed_form("tree", variables, cases, 0)
            for _ in range(_COMPLETIONS):
                parents, was_limited = search(gains_in(completion.under(parents)), rules, limit, random)
            parents = _supported(parents, gains_in(cases), rules)
        if was_limited and not self._has_warned:
            self._has_warned = True
            lags = (
                f", and its lags have at most {2**MOST_LOG2_CARRIED:,} joint states"
                if self.is_dynamic
                else ""
            )
            LOGGER.info("some edges were left out, since the network is within max_treewidth=%s", lags)
        return parents


def require_counts_of_cases(cases: Observations) -> None:
    """Refuse weights that are shares of a whole, since scores and resamples need the number of cases."""
    if (total := cases.weights.sum()) < min(len(cases.weights), SHARES_TOTAL):
        raise EvidenceError(
            f"the weights add up to {total:.3g}. A weight is a number of cases: scale them up"
        )


def _fixed_form(kind: str, variables: Variables, cases: Observations, target: int) -> Parents:
    """Naive Bayes, the Chow-Liu tree, or naive Bayes with such a tree among its features.

    The tree has the most mutual information, by Prim's algorithm. Its root is the target, or in "tan" the
    first feature.
    """
    given, count = () if kind == "tree" else (target,), len(variables)
    parents: Parents = [() if variable == target else given for variable in range(count)]
    if kind == "naive":
        return parents
    gains, first_feature = Gains(variables.cardinalities, cases), 1 if target == 0 else 0
    latest = first_feature if given else target
    is_waiting = ~np.isin(np.arange(count), [latest, target])
    best, nearest = np.full(count, -np.inf), np.full(count, latest)
    while is_waiting.any():
        offers = gains(latest, given)
        nearest[offers > best], best = latest, np.maximum(best, offers)
        latest = int(np.where(is_waiting, best, -np.inf).argmax())
        is_waiting[latest] = False
        parents[latest] += (int(nearest[latest]),)
    return parents


def _supported(parents: Parents, gains: Gains, rules: Rules) -> Parents:
    """Drop each edge that the observed cells support neither alone nor beside the child's other parents.

    The gaps of a column that is nearly empty are filled from its parents, and so would confirm any.
    """

    def is_kept(parent: int, child: int) -> bool:
        others = tuple(other for other in parents[child] if other != parent)
        return bool(
            rules.required[child, parent] or max(gains(child)[parent], gains(child, others)[parent]) > 0
        )

    return [tuple(each for each in own if is_kept(each, child)) for child, own in enumerate(parents)]


def _edges(given: Any, role: str, names: Sequence[Any], lags: list[Lag]) -> dict[tuple[Name, Name], None]:
    """Each edge once, in order, by the columns' own names. A parent may be one of the `lags`, or its text."""
    edges: dict[tuple[Name, Name], None] = {}
    for edge in () if given is None else given if isinstance(given, Iterable) else [given]:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise ModelError(f"{role} must be a list of (parent, child) pairs, and {edge!r} is not one")
        lag = next((lag for lag in lags if str(lag) == str(edge[0])), None)
        if isinstance(edge[1], Lag) or (isinstance(edge[0], Lag) and not lag):
            raise ModelError(
                f"in {edge!r}, a Lag must be a parent, of one step, and of a column in a sequence"
            )
        edges[lag or column_named(edge[0], names), column_named(edge[1], names)] = None
    return edges


def _tiers(given: Any, names: Sequence[Any]) -> dict[Name, int]:
    """The tier of each column that has one."""
    if isinstance(given, str | Set | Mapping) or not isinstance(given, Iterable | None):
        raise ModelError(f"tiers must be a list of lists of columns, not {given!r}")
    tiers: dict[Name, int] = {}
    for number, tier in enumerate(() if given is None else given):
        for name in [tier] if isinstance(tier, str) or not isinstance(tier, Iterable) else tier:
            if tiers.setdefault(column_named(name, names), number) != number:
                raise ModelError(f"{name!r} is in more than one tier")
    return tiers


def _refuse_cycles(parents: Mapping[Name, list[Name]]) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise ModelError(f"the edges make a cycle: {' -> '.join(map(repr, error.args[1]))}") from None


def _matrix(variables: Variables, edges: Edges) -> Flags:
    """The edges as a matrix of child by parent. Edges of dropped columns are skipped."""
    matrix = np.zeros((len(variables), len(variables)), np.bool_)
    for parent, child in edges:
        if parent in variables and child in variables:
            matrix[variables.position(child), variables.position(parent)] = True
    return matrix
