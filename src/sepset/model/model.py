"""The model: variables, and factors whose product weighs each joint state."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.annotations import Annotations
from sepset.model.bayesian import conditional_tables
from sepset.model.decomposition import Decomposition, decompose
from sepset.model.display import Displayed
from sepset.model.editing import Editable
from sepset.model.evidence import Findings, resolve, states_of
from sepset.model.factor import FIT_FIRST, Factor
from sepset.model.fit_report import CaseCounts, FitReport, Iteration
from sepset.model.gates import Gate
from sepset.model.gaussian import as_discrete, with_components
from sepset.model.graph import Graph
from sepset.model.pairwise import pairwise_tables
from sepset.model.printing import counted
from sepset.model.results import ResultTuple
from sepset.model.supernodes import SuperNodes
from sepset.model.tables import Tables, components_of, flatten, gates_among, labelled
from sepset.model.undefined import Undefined, undefined_among, without_placeholders
from sepset.model.variables import Components, Declared, Label, Name, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.collector import collector_paused
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.pickles import Pickled


class Model(Editable, Displayed, Pickled):
    """A Markov network, factor graph or Bayesian network. It never changes once made.

    Parameters
    ----------
    variables
        Each name with its labels, or with a count k for the labels 0..k-1, with `Intervals`, or with `float`
        for a real variable, which takes a `Gaussian`.
    factors
        Tables whose product is the weight of a joint state. Those made by `Factor.blank` are left for `fit`.

    Examples
    --------
    >>> model = Model(
    ...     {"C": ["T", "F"], "D": ["T", "F"]},
    ...     [Factor(["C"], [2, 1.2]), Factor(["C", "D"], [[0.5, 1], [1, 2]])],
    ... )
    >>> model
    <Markov network: 2 variables, 2 factors>
    >>> model.log_score({"C": "T", "D": "T"})
    0.0
    """

    _decomposition: Decomposition | None = None

    @collector_paused()
    def __init__(self, variables: Declared, factors: Iterable[Factor]) -> None:
        self._variables = Variables.declare(variables)
        if not isinstance(factors, Iterable):
            raise ModelError(f"factors must be a list of sepset.Factor, not {type(factors).__name__}")
        listed = list(factors)
        self._variables, plain = as_discrete(self._variables, listed)
        self._tables = flatten(self._variables, plain)
        self._blanks = frozenset(number for number, factor in enumerate(listed) if factor.is_blank)
        self._gates = gates_among(self._variables, listed)

    @classmethod
    def bayesian(cls, variables: Declared, factors: Iterable[Factor], normalize: bool = False) -> "Model":
        """A Bayesian network, from one conditional table for each variable.

        Parameters
        ----------
        variables
            As for `Model`.
        factors
            A table or a gate for each variable, with that variable last in its scope. A row that misses 1
            by rounding is divided by its sum, and any other row is an error.
        normalize
            Whether to divide every row by its sum, whatever that is, as for counts.

        Examples
        --------
        >>> Model.bayesian({"Rain": 2}, [Factor(["Rain"], [0.2, 0.8])])
        <Bayesian network: 1 variable, 1 factor>
        """
        listed = list(factors) if isinstance(factors, Iterable) else factors
        model = Model(variables, listed)
        model._is_bayesian = True
        model._check_as_bayesian(undefined_among(model._variables, model._tables, listed), normalize)
        return model

    @classmethod
    def pairwise(cls, nodes: ArrayLike, edges: ArrayLike, pairs: ArrayLike, log: bool = False) -> "Model":
        """A pairwise Markov network on the variables 0..n-1, each with the labels 0..k-1.

        Parameters
        ----------
        nodes
            Node potentials, of shape (n, k).
        edges
            The two ends of each edge, of shape (m, 2).
        pairs
            One (k, k) table for all edges, or (m, k, k). Rows belong to an edge's first end.
        log
            Whether `nodes` and `pairs` hold natural logs.

        Examples
        --------
        >>> Model.pairwise([[1, 3], [9, 1]], [(0, 1)], [[2, 1], [1, 2]])
        <Markov network: 2 variables, 3 factors>
        """
        return assemble(*pairwise_tables(nodes, edges, pairs, log))

    @property
    def variables(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, by name."""
        return self._variables

    @property
    def log_entries(self) -> Floats:
        """The parameter vector, which is every factor's log table, flattened in C order and concatenated.

        Examples
        --------
        >>> Model({"C": 2}, [Factor(["C"], [1, 0]), Factor.from_log(["C"], [2, 3])]).log_entries
        array([  0., -inf,   2.,   3.])
        """
        self._variables.refuse_real("a model that is given as log entries")
        return arrays_of(self).tables.end_to_end().log_values()

    @property
    def is_bayesian(self) -> bool:
        """Whether the factors are known to be the conditional tables of a Bayesian network."""
        return self._is_bayesian

    @property
    def saved_evidence(self) -> dict[Name, Label]:
        """The findings saved in the model's file. They apply only when passed as evidence."""
        return dict(self._saved_evidence or {})

    @property
    def super_nodes(self) -> SuperNodes:
        """Translates evidence and answers between this merged model and the original one."""
        return self._super_nodes or SuperNodes(self._variables, {})

    @property
    def fit_report(self) -> FitReport | None:
        """How the fit went, if `fit` made this model."""
        return self._fit_report

    def table(self, name: Name) -> Factor:
        """A variable's conditional table in a Bayesian network, with its parents first.

        Examples
        --------
        >>> asia().model.table("cancer")["yes", "no"]
        0.9
        """
        return self.factors[self._directed("conditional tables").table_of(self._variables.position(name))]

    def counts(self, name: Name) -> Factor | None:
        """The counts behind a variable's table, the prior's included, if `fit` made that table."""
        number = self._directed("counts").table_of(self._variables.position(name))
        if (counts := self._counts.get(number)) is None:
            return None
        return labelled(self._variables, self._tables.scope(number), np.nan_to_num(counts), False)

    def _annotated(self, changes: Mapping[str, Any]) -> "Model":
        return annotated(copy(self), changes)

    def log_score(self, assignment: Findings) -> float:
        """The natural log of the product of all factors, given a label for every variable.

        A real variable adds the log of its density, or nothing if it is left out.

        Examples
        --------
        >>> Model({"C": 2}, [Factor.from_log(["C"], [2, 3])]).log_score({"C": 1})
        3.0
        """
        variables, tables = scopes_of(self)
        states, log_score = states_of(variables, assignment), 0.0
        is_table = np.ones(len(tables.sizes), np.bool_)
        measured = resolve(variables, assignment).likelihoods if variables.real else {}
        for number in range(len(tables.sizes)) if variables.real else ():
            if (scope := tables.scope(number)) and variables.labels[child := scope.pop()].is_real:
                row = np.ravel_multi_index(tuple(states[scope]), variables.cardinalities[scope].tolist())
                states[child] = components_of(variables, tables, number).start + row
                log_score += float(measured[child][states[child]]) if child in measured else 0.0
        for number, gate in self._gates.items():
            is_table[number] = False
            log_score += gate.log_entry(states[tables.scope(number)].tolist())
        rest = tables.select(is_table) if self._gates else tables
        return log_score + rest.log_score(variables.cardinalities, states)

    def merge(self, groups: Mapping[Name, Iterable[Name]]) -> "Model":
        """The same distribution with each group of variables as one super node.

        A super node's labels are tuples of its members' labels. Factors that end up over the same
        variables are multiplied. The result's `super_nodes` carries evidence in and answers out.

        Examples
        --------
        >>> model = Model({"C": ["T", "F"], "D": ["T", "F"]}, [Factor(["C", "D"], [[1, 2], [3, 4]])])
        >>> model.merge({"CD": ["C", "D"]}).factors[0]["F", "T"]
        3.0
        """
        variables, tables = arrays_of(self)
        variables.refuse_real("a model with super nodes")
        super_nodes = SuperNodes(variables, groups)
        merged = assemble(*super_nodes._merge_tables(tables))
        merged._super_nodes = super_nodes
        merged._annotations = self._annotations.carried(merged._variables)
        return merged

    def _state(self) -> dict[str, Any]:
        return {name.removeprefix("_"): value for name, value in vars(copy(self)).items()}

    def _restore(self, **state: Any) -> None:
        vars(self).update({f"_{name}": value for name, value in state.items()})

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        state = {name.removeprefix("_"): value for name, value in attributes.items()}
        if report := state.get("fit_report"):
            state["fit_report"] = report._replace(
                iterations=ResultTuple(report.iterations, Iteration._fields)
            )
        return state

    def __copy__(self) -> Self:
        """Copies are made to be edited, so they have none of the caches."""
        copied = super().__copy__()
        for cache in ("_graph", "_decomposition"):
            vars(copied).pop(cache, None)
        return copied

    def __repr__(self) -> str:
        parts = f"{counted(len(self._variables), 'variable')}, {counted(len(self._tables.sizes), 'factor')}"
        if self._blanks:
            parts += f", {len(self._blanks):,} blank"
        return f"<{'Bayesian' if self._is_bayesian else 'Markov'} network: {parts}>"


class Compound(Displayed, Pickled):
    """A network made of a model and more. A question on it is refused, unless the model settles it."""

    _way_to_a_model: str

    def _as_model(self) -> Model:
        raise self._refusal()

    def _refusal(self) -> ModelError:
        return ModelError(f"expected a sepset.Model, not {type(self).__name__}; {self._way_to_a_model}")


def as_model(subject: Model | Compound) -> Model:
    """The model that a question on `subject` is about."""
    return subject._as_model() if isinstance(subject, Compound) else subject


def graph_of(model: Model) -> Graph:
    """A model's graph in positions, for the other packages."""
    return model._graph


def assemble(variables: Variables, tables: Tables, bayesian: bool = False, normalize: bool = False) -> Model:
    """A model from flat arrays whose scopes, shapes and entries are already checked."""
    model = Model.__new__(Model)
    model._variables = variables
    model._tables = conditional_tables(variables, tables, normalize) if bayesian else tables
    model._is_bayesian = bayesian
    return model


def arcs_only(names: Iterable[Name], parents: Iterable[Sequence[int]]) -> Model:
    """A directed graph as a network whose nodes have one state, to be drawn and annotated like one."""
    scopes = [[*own, node] for node, own in enumerate(parents)]
    tables = Tables.pack(scopes, [np.ones(1)] * len(scopes))
    return assemble(Variables.declare(dict.fromkeys(names, 1)), tables, bayesian=True)


def substituted(model: Model, dropped: Collection[int], variables: Variables, added: Tables) -> Model:
    """A Markov network in which tables take the place of some factors. Any new `variables` come last."""
    is_kept = np.ones(len(model._tables.sizes), np.bool_)
    is_kept[list(dropped)] = False
    changed, numbers = assemble(variables, model._tables.select(is_kept).extend(added)), is_kept.cumsum() - 1
    changed._gates = {numbers.item(at): gate for at, gate in model._gates.items() if is_kept[at]}
    return changed


def with_saved_evidence(model: Model, findings: Findings) -> Model:
    """Give a model that is still being read the findings that its file holds."""
    model._saved_evidence = findings
    return model


def with_counts(model: Model, counts: Mapping[int, Floats], of_cases: Mapping[int, CaseCounts]) -> Model:
    """Give a model that is still being made the counts behind some tables. Undefined rows have none."""
    model._counts, model._case_counts = dict(counts), dict(of_cases)
    for number in counts.keys() & model._undefined.keys():
        rows = model._undefined[number].rows
        model._counts[number] = (counts[number].reshape(len(rows), -1) * ~rows[:, None]).ravel()
    return model


def counts_of(model: Model) -> Mapping[int, Floats]:
    """By the position of each factor that has them. An entry that was given as zero has NaN."""
    return model._counts


def case_counts_of(model: Model) -> Mapping[int, CaseCounts]:
    """By the position of each factor that has them. A fit by version 0.2.0 kept none."""
    return model._case_counts


def annotated(model: Model, changes: Mapping[str, Any]) -> Model:
    """Change the annotations of a model that is still being made, by the fields of `Annotations`."""
    model._annotations = model._annotations.updated(model._variables, changes)
    return model


def annotations_of(model: Model) -> Annotations:
    """All that a model carries for people, for the writers."""
    return model._annotations


def with_tables(
    model: Model, tables: Tables, report: FitReport | None = None, gates: Mapping[int, Gate] | None = None
) -> Model:
    """A model of the same kind and structure, with other numbers that lie end to end."""
    changed = assemble(model._variables, tables, model._is_bayesian)
    changed._saved_evidence, changed._super_nodes = model._saved_evidence, model._super_nodes
    changed._gates, changed._undefined = dict(gates or model._gates), dict(model._undefined)
    changed._fit_report, changed._annotations = report, model._annotations
    if report:  # A fit may have raised a zero.
        changed._refuse_undefined_in_use()
    return changed


def with_variables(model: Model, variables: Variables) -> Model:
    """Give a model that is still being made other components for its real variables."""
    model._variables = variables
    return model


def as_structure(model: Model) -> Model:
    """The model with uniform tables in place of any blank ones, for work that looks at no numbers."""
    variables, tables = outline_of(model)
    if not model._blanks:
        return model
    components = {at: variables.components(at) for at in variables.real}
    filled = {
        at: Components(np.nan_to_num(own.means), np.nan_to_num(own.sds, nan=1))
        for at, own in components.items()
    }
    return with_variables(
        with_tables(model, tables), with_components(variables, filled) if filled else variables
    )


def gates_of(model: Model) -> Mapping[int, Gate]:
    """The gates, by their positions among the factors."""
    return model._gates


def undefined_of(model: Model) -> Mapping[int, Undefined]:
    """The undefined rows, by the positions of their factors."""
    return model._undefined


def with_observed_roots(model: Model, observed: Mapping[int, int]) -> Model:
    """A root that is observed needs no table, and Netica's users leave it out. It is set, as by `do`."""
    variables, tables = outline_of(model)
    scopes = map(tables.scope, model._blanks if model.is_bayesian else ())
    roots = [scope[0] for scope in scopes if len(scope) == 1 and scope[0] in observed]
    settings = {variables.names[at]: variables.labels[at].values[observed[at]] for at in roots}
    return model.do(settings) if settings else model


def decomposition_of(model: Model, choose: Callable[[Model], Decomposition]) -> Decomposition:
    """The arrays that inference runs on, with each gate as small tables. They are chosen once, and kept."""
    if model._decomposition is None:
        model._decomposition = choose(model) if model._gates else Decomposition(*scopes_of(model), {})
    return model._decomposition


def decomposed_with_noise(model: Model, shares_inputs: bool = False) -> tuple[Model, Decomposition]:
    """A model with no gates, in which their parameters are the entries of ordinary tables."""
    found = decompose(*outline_of(model), model._gates, shares_inputs, has_noise=True)
    plain = assemble(found.variables, found.tables)
    plain._is_bayesian, plain._blanks = model._is_bayesian, model._blanks
    return plain, found


class Arrays(NamedTuple):
    """The flat arrays behind a model. They must not be written to."""

    variables: Variables
    tables: Tables


def arrays_of(model: Model) -> Arrays:
    """A model's arrays with every entry: gates are written out, and undefined rows are zeros."""
    variables, tables = scopes_of(model)
    tables = without_placeholders(variables, tables, model._undefined)
    if not model._gates:
        return Arrays(variables, tables)
    scopes, sources = [*map(tables.scope, model._gates)], np.arange(len(tables.sizes))
    children = [variables.names[scope[-1]] for scope in scopes]
    written, is_log = zip(*map(Gate.entries, model._gates.values(), children), strict=True)
    sources[list(model._gates)] = len(sources) + np.arange(len(scopes))
    both = tables.extend(Tables.pack(scopes, written, is_log))
    return Arrays(variables, both.take(sources).end_to_end())


def scopes_of(model: Model) -> Arrays:
    """A model's arrays with a placeholder for each gate's table. Raises `ModelError` if a factor is blank."""
    arrays = outline_of(model)
    if model._blanks:
        scope = listing(arrays.variables.named(arrays.tables.scope(first := min(model._blanks))))
        raise ModelError(f"the model has no numbers for factor {first}, over ({scope}); {FIT_FIRST}")
    return arrays


def outline_of(model: Model) -> Arrays:
    """A model's arrays with a placeholder for the table of each gate and of each blank factor."""
    if isinstance(model, Compound):
        raise model._refusal()
    if not isinstance(model, Model):
        raise ModelError(f"expected a sepset.Model, not {type(model).__name__}; sepset.load reads a file")
    return Arrays(model._variables, model._tables)


def blanks_of(model: Model) -> frozenset[int]:
    """The positions of the factors that have no numbers yet."""
    return model._blanks
