"""Edits of a model. All that touch a factor end in `_rebuild`, which checks as the constructors do."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np

from sepset.model.annotations import HasAnnotations
from sepset.model.bayesian import children_of, conditional_tables
from sepset.model.evidence import Findings, resolve
from sepset.model.factor import Factor
from sepset.model.fit_report import CaseCounts, FitReport
from sepset.model.gates import Gate
from sepset.model.gaussian import as_discrete
from sepset.model.graph import HasGraph
from sepset.model.intervals import as_intervals, intervals_between
from sepset.model.rows import counts_under, given_labels, with_row, with_weights
from sepset.model.supernodes import SuperNodes
from sepset.model.tables import Factors, flatten, gates_among, require_factor
from sepset.model.undefined import Undefined, undefined_among, with_placeholders
from sepset.model.variables import Declared, Index, Label, Name, Variables, declare_labels, state_of
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import EvidenceError, ModelError, listing

Value = TypeVar("Value")


class Editable(HasGraph, HasAnnotations):
    """The edits of a `Model`, and all that they must carry over."""

    _blanks: frozenset[int] = frozenset()
    _gates: Mapping[int, Gate] = {}
    _counts: Mapping[int, Floats] = {}
    _case_counts: Mapping[int, CaseCounts] = {}
    _undefined: Mapping[int, Undefined] = {}
    _saved_evidence: Findings | None = None
    _super_nodes: SuperNodes | None = None
    _fit_report: FitReport | None = None

    @property
    def factors(self) -> Sequence[Factor]:
        """The factors, in the order given."""
        return Factors(self._variables, self._tables, self._blanks, self._gates, self._undefined)

    def replace(self, factors: Factor | Iterable[Factor], normalize: bool = False) -> Self:
        """A copy of the model in which some factors are replaced.

        Parameters
        ----------
        factors
            One factor, or a list. In a Bayesian network each replaces the table of its last variable, and
            may have other parents. In a Markov network each replaces the one factor over the same variables.
        normalize
            Whether to divide each row by its sum, as `Model.bayesian` does.

        Examples
        --------
        >>> asia().model.replace(Factor(["cancer"], [0.02, 0.98])).parents("cancer")
        ()
        """
        added, count, graph = listed_factors(factors), len(self._tables.sizes), self._graph
        replaced = []
        for number, factor in enumerate(added):
            scope = self._variables.positions(factor.scope, f"factor {number}")
            places = [graph.table_of(scope[-1])] if self._is_bayesian and scope else graph.factors_over(scope)
            if len(places) != 1:
                remedy = (
                    "so it is not clear which to replace" if places else "to replace; add puts in a new one"
                )
                raise ModelError(
                    f"the model has {len(places)} factors over ({listing(factor.scope)}) {remedy}"
                )
            replaced.append(places[0])
        require_distinct(replaced, "factors")
        sources = np.arange(count)
        sources[replaced] = count + np.arange(len(added))
        return self._over(self._variables)._rebuild(added, sources, normalize)

    def set(self, name: Name, given: Findings | None, values: Any) -> Self:
        """A copy of the model in which one row of one table is changed.

        Parameters
        ----------
        name
            The variable whose table it is. In a Markov network, the factor is the one over it and `given`.
        given
            A label for each of its parents.
        values
            The whole row as a list, or a mapping for some labels, and then the rest of a row of probabilities
            is scaled to fit. For a real variable, a mapping with "mean", "sd" or both.

        Examples
        --------
        >>> asia().model.set("cancer", {"smoker": "yes"}, {"yes": 0.2}).table("cancer").values[0]
        array([0.2, 0.8])
        """
        variables, given = self._variables, given_labels(given)
        if self._is_bayesian:
            number = self._graph.table_of(variables.position(name))
            edited = self.replace(with_row(self.factors[number], variables, given, values))
            if number in self._counts:
                counts = counts_under(self._counts[number], edited.factors[number].values)
                edited._counts = {**edited._counts, number: counts}
            if cases := self._case_counts.get(number):  # Choosing the prior again would undo the edit.
                edited._case_counts = {**edited._case_counts, number: cases._replace(is_auto=False)}
            return edited
        places = self._graph.factors_over(variables.positions([*given, name], "set"))
        if len(places) != 1:
            raise ModelError(
                f"the model has {len(places)} factors over ({listing([*given, name])}), and set needs one"
            )
        return self.replace(with_weights(self.factors[places[0]], name, variables, given, values))

    def add(
        self, variables: Declared, factors: Factor | Iterable[Factor] = (), normalize: bool = False
    ) -> Self:
        """A copy of the model with more variables and factors, which go last.

        Parameters
        ----------
        variables
            Each new name with its labels, as for `Model`. It may be empty.
        factors
            One factor, or a list. In a Bayesian network each new variable needs its table.
        normalize
            Whether to divide each row by its sum, as `Model.bayesian` does.

        Examples
        --------
        >>> cough = Factor(["bronchitis", "cough"], [[0.8, 0.2], [0.1, 0.9]])
        >>> asia().model.add({"cough": ["yes", "no"]}, [cough])
        <Bayesian network: 9 variables, 9 factors>
        """
        added = listed_factors(factors)
        edited = self._over(self._variables.extend(Variables.declare(variables)))
        return edited._rebuild(added, np.arange(len(self._tables.sizes) + len(added)), normalize)

    def remove(self, names: Name) -> Self:
        """A copy of the model without some variables, and without every factor over them.

        Nothing is summed out.

        Parameters
        ----------
        names
            A name, or a list of names. In a Bayesian network, a variable's children must be among them.

        Examples
        --------
        >>> asia().model.remove(["xray", "dyspnoea"])
        <Bayesian network: 6 variables, 6 factors>
        """
        variables, tables = self._variables, self._tables
        is_removed = np.zeros(len(variables), np.bool_)
        is_removed[self._positions(names, "remove")] = True
        is_dropped = tables.touching(is_removed)
        if (
            self._is_bayesian
            and (orphans := np.flatnonzero(is_dropped & ~is_removed[children_of(tables)])).size
        ):
            parent = next(at for at in tables.scope(int(orphans[0])) if is_removed[at])
            children = variables.named(children_of(tables)[orphans].tolist())
            raise ModelError(
                f"{variables.names[parent]!r} is a parent of {children[0]!r}, which would stay. "
                f"Remove {listing(children)} too, or first replace the table of each"
            )
        edited = self._over(left := variables.select(np.flatnonzero(~is_removed).tolist()))
        edited._tables = tables._replace(scopes=(np.cumsum(~is_removed) - 1)[tables.scopes])
        edited._saved_evidence = {name: label for name, label in self._saved() if name in left}
        edited._annotations = self._annotations.carried(left)
        return edited._rebuild([], np.flatnonzero(~is_dropped))

    def rename(
        self,
        names: Mapping[Name, Name] | None = None,
        labels: Mapping[Name, Mapping[Label, Label]] | None = None,
    ) -> Self:
        """A copy of the model with new names or labels. All change at once, so two can be swapped.

        Parameters
        ----------
        names
            The new name for each old one.
        labels
            For some variables, the new label for each old one. A variable goes by its old name, or else by
            its new one.

        Examples
        --------
        >>> asia().model.rename({"xray": "scan"}, labels={"xray": {"yes": "shadow"}}).variables["scan"]
        ('shadow', 'no')
        """
        old = self._variables
        edited = self._over(new := renamed_variables(old, names, labels))
        saved = resolve(old, self._saved_evidence)
        edited._saved_evidence = {
            **{new.names[at]: new.labels[at].values[state] for at, state in saved.observed.items()},
            **{new.names[at]: value for at, value in saved.measured.items()},
            **{
                new.names[at]: {new.labels[at].values[state] for state in states}
                for at, states in saved.one_of.items()
            },
        }
        edited._annotations = self._annotations.carried(new, names)
        return edited

    def do(self, settings: Findings) -> Self:
        """A copy of a Bayesian network after an intervention, which cuts variables from their parents.

        Parameters
        ----------
        settings
            The label that each of these variables is set to.

        Examples
        --------
        >>> asia().model.do({"cancer": "no"}).table("cancer").to_dict()
        {'yes': 0.0, 'no': 1.0}
        """
        self._directed("interventions")
        variables, chosen = self._variables, resolve(self._variables, settings, allows_missing=False)
        for variable in chosen.measured:
            raise EvidenceError(
                f"{variables.names[variable]!r} is real and has no children, so setting it changes nothing"
            )
        for variable in chosen.one_of:
            raise EvidenceError(
                f"an intervention sets {variables.names[variable]!r} to one label, not several"
            )
        edited = self.replace(
            Factor([variables.names[at]], np.arange(variables.cardinalities[at]) == state)
            for at, state in chosen.observed.items()
        )
        edited._saved_evidence = {
            name: label for name, label in self._saved() if variables.position(name) not in chosen.observed
        }
        return edited

    def _saved(self) -> Iterable[tuple[Name, Label]]:
        return (self._saved_evidence or {}).items()

    def _over(self, variables: Variables) -> Self:
        """A copy to be edited, without what an edit makes untrue."""
        edited = copy(self)
        edited._variables, edited._fit_report = variables, None
        edited._super_nodes = self._super_nodes if variables is self._variables else None
        return edited

    def _rebuild(self, added: list[Factor], sources: Ints, normalize: bool = False) -> Self:
        """Give a new copy the factors at `sources`, which counts its own and then the added ones."""
        (variables, plain), count = as_discrete(self._variables, added), len(self._tables.sizes)
        if variables is not self._variables and not self._is_bayesian and len(sources) > count:
            variables.refuse_real("a Markov network that factors are added to")
        self._variables, new = variables, flatten(variables, plain)
        self._tables = self._tables.extend(new).take(sources).compacted()
        blanks = [*self._blanks, *(count + at for at, factor in enumerate(added) if factor.is_blank)]
        self._blanks = frozenset(np.flatnonzero(np.isin(sources, blanks)).tolist())
        self._gates = _carried({**self._gates, **gates_among(variables, added, count)}, sources)
        self._counts = _carried(self._counts, sources)
        self._case_counts = _carried(self._case_counts, sources)
        if self._is_bayesian:
            undefined = undefined_among(variables, new, added, count)
            self._check_as_bayesian(_carried({**self._undefined, **undefined}, sources), normalize)
        elif normalize:
            raise ModelError("a Markov network has no rows to normalize")
        return self

    def _check_as_bayesian(self, undefined: Mapping[int, Undefined], normalize: bool) -> None:
        """No undefined row can arise in any model, so no question has to look out for one."""
        variables = self._variables
        tables = with_placeholders(variables, self._tables, undefined)
        self._tables, self._undefined = conditional_tables(variables, tables, normalize), undefined
        self._refuse_undefined_in_use()

    def _refuse_undefined_in_use(self) -> None:
        for number, rows in self._undefined.items():
            rows.require_unused(self, self._variables, self._tables.scope(number))


def require_distinct(replaced: Iterable[Hashable], role: str) -> None:
    """Refuse to replace one table twice in one edit."""
    firsts: dict[Hashable, int] = {}
    for number, table in enumerate(replaced):
        if (first := firsts.setdefault(table, number)) != number:
            raise ModelError(f"{role} {first} and {number} would both replace the same table")


def _carried(by_factor: Mapping[int, Value], sources: Ints) -> dict[int, Value]:
    return {
        at: by_factor[sources.item(at)] for at in np.flatnonzero(np.isin(sources, list(by_factor))).tolist()
    }


def listed_factors(factors: Factor | Iterable[Factor]) -> list[Factor]:
    """One factor or many, as a checked list."""
    listed = list(factors) if isinstance(factors, Iterable) else [factors]
    for number, factor in enumerate(listed):
        require_factor(factor, number)
    return listed


def renamed_variables(
    old: Variables, names: Mapping[Name, Name] | None, labels: Mapping[Name, Mapping[Label, Label]] | None
) -> Variables:
    """The variables with new names or labels, given as for `Model.rename`."""
    new_names, new_labels = list(old.names), list(old.labels)
    for name, new in _changes({} if names is None else names, "names"):
        new_names[old.position(name)] = new
    try:
        index = Index(tuple(new_names))
    except TypeError as error:
        raise ModelError(f"a name must be hashable: {error}") from None
    if repeated := index.repeated():
        raise ModelError(f"two variables would be named {repeated[0]!r}")
    for name, changes in _changes({} if labels is None else labels, "labels"):
        at = index.find(name) if name not in old and index.find(name) >= 0 else old.position(name)
        if new_labels[old.discrete(at)] is not old.labels[at]:
            raise ModelError(f"labels has {old.names[at]!r} under both its old name and its new one")
        new_labels[at] = _relabelled(name, old.labels[at], changes)
    return Variables(index, new_labels, old.cardinalities)


def _relabelled(name: Name, labels: Index, changes: Mapping[Label, Label]) -> Index:
    values = list(labels.values)
    for label, new in _changes(changes, f"the labels of {name!r}"):
        values[state_of(name, labels, label)] = new
    if labels.bins and (intervals := as_intervals(labels.values)):
        return declare_labels(
            name,
            intervals_between(intervals.bounds, values, intervals.closed, intervals.means, intervals.extent),
        )
    return declare_labels(name, values)


def _changes(given: Mapping[Name, Name], role: str) -> Iterable[tuple[Name, Name]]:
    if not hasattr(given, "items"):
        raise ModelError(f"{role} must be a mapping from old to new, not {type(given).__name__}")
    return given.items()
