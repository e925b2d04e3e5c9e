"""The model: variables, and factors whose product weighs each joint state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike

from sepset.model.bayesian import conditional_tables
from sepset.model.display import Displayed
from sepset.model.evidence import Findings, states_of
from sepset.model.factor import FIT_FIRST, Factor
from sepset.model.fit_report import FitReport
from sepset.model.pairwise import pairwise_tables
from sepset.model.supernodes import SuperNodes
from sepset.model.tables import Factors, Tables, flatten
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.errors import ModelError, listing

Declared: TypeAlias = Mapping[Name, int | Iterable[Label]]


class Model(Displayed):
    """A Markov network, factor graph or Bayesian network. It never changes once made.

    Parameters
    ----------
    variables
        Each name with its labels, or with a count k for the labels 0..k-1.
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

    _is_bayesian = False
    _saved_evidence: Findings | None = None
    _super_nodes: SuperNodes | None = None
    _blanks: frozenset[int] = frozenset()
    _fit_report: FitReport | None = None

    def __init__(self, variables: Declared, factors: Iterable[Factor]) -> None:
        self._variables = Variables.declare(variables)
        if not isinstance(factors, Iterable):
            raise ModelError(f"factors must be a list of sepset.Factor, not a {type(factors).__name__}")
        listed = list(factors)
        self._tables = flatten(self._variables, listed)
        self._blanks = frozenset(number for number, factor in enumerate(listed) if factor.is_blank)

    @classmethod
    def bayesian(cls, variables: Declared, factors: Iterable[Factor], normalize: bool = False) -> "Model":
        """A Bayesian network from one table for each variable, with the child last in its scope.

        A row whose sum is within 0.02 of 1 is divided by that sum. Any other row is refused,
        unless `normalize` is set, as for counts.

        >>> Model.bayesian({"Rain": 2}, [Factor(["Rain"], [0.2, 0.8])])
        <Bayesian network: 1 variable, 1 factor>
        """
        model = Model(variables, factors)
        model._tables = conditional_tables(model._variables, model._tables, normalize)
        model._is_bayesian = True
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
    def factors(self) -> Sequence[Factor]:
        """The factors, in the order given."""
        return Factors(self._variables, self._tables, self._blanks)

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
        """The way between this model's variables and those of the model that `merge` made it from."""
        return self._super_nodes or SuperNodes(self._variables, {})

    @property
    def fit_report(self) -> FitReport | None:
        """How the fit went, if `fit` made this model."""
        return self._fit_report

    def log_score(self, assignment: Findings) -> float:
        """The natural log of the product of all factors, given a label for every variable."""
        variables, tables = arrays_of(self)
        return tables.log_score(variables.cardinalities, states_of(variables, assignment))

    def merge(self, groups: Mapping[Name, Iterable[Name]]) -> "Model":
        """The same distribution with each group of variables as one super node.

        A super node's labels are tuples of its members' labels. Factors that end up over the same
        variables are multiplied. The result's `super_nodes` carries evidence in and answers out.

        >>> model = Model({"C": ["T", "F"], "D": ["T", "F"]}, [Factor(["C", "D"], [[1, 2], [3, 4]])])
        >>> model.merge({"CD": ["C", "D"]}).factors[0]["F", "T"]
        3.0
        """
        variables, tables = arrays_of(self)
        super_nodes = SuperNodes(variables, groups)
        merged = assemble(*super_nodes.merge_tables(tables))
        merged._super_nodes = super_nodes
        return merged

    def __repr__(self) -> str:
        counts = {"variable": len(self._variables), "factor": len(self._tables.sizes)}
        parts = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        parts += f", {len(self._blanks):,} blank" * bool(self._blanks)
        return f"<{'Bayesian' if self._is_bayesian else 'Markov'} network: {parts}>"


def assemble(variables: Variables, tables: Tables, bayesian: bool = False, normalize: bool = False) -> Model:
    """A model from flat arrays whose scopes, shapes and entries are already checked."""
    model = Model.__new__(Model)
    model._variables = variables
    model._tables = conditional_tables(variables, tables, normalize) if bayesian else tables
    model._is_bayesian = bayesian
    return model


def with_saved_evidence(model: Model, findings: Findings) -> Model:
    """Give a model that is still being read the findings that its file holds."""
    model._saved_evidence = findings
    return model


def with_tables(model: Model, tables: Tables, report: FitReport | None = None) -> Model:
    """A model of the same kind and structure, with other numbers that lie end to end."""
    changed = assemble(model._variables, tables, model._is_bayesian)
    changed._saved_evidence, changed._super_nodes = model._saved_evidence, model._super_nodes
    changed._fit_report = report
    return changed


def as_structure(model: Model) -> Model:
    """The model with uniform tables in place of any blank ones, for work that looks at no numbers."""
    _, tables, blanks = outline_of(model)
    return with_tables(model, tables) if blanks else model


def arrays_of(model: Model) -> tuple[Variables, Tables]:
    """The flat arrays behind a model, for the other packages. They must not be written to."""
    variables, tables, blanks = outline_of(model)
    if blanks:
        scope = listing(variables.named(tables.scope(min(blanks))))
        raise ModelError(f"the model has no numbers for factor {min(blanks)}, over ({scope}); {FIT_FIRST}")
    return variables, tables


def outline_of(model: Model) -> tuple[Variables, Tables, frozenset[int]]:
    """The same, and the positions of any blank factors, whose tables only hold their places."""
    if not isinstance(model, Model):
        raise ModelError(f"expected a sepset.Model, not a {type(model).__name__}; sepset.load reads a file")
    return model._variables, model._tables, model._blanks
