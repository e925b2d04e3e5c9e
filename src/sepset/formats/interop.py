"""Models to and from the objects of pgmpy, pyAgrum and NetworkX, each imported only when it is used."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from sepset.decisions.information import information_arcs
from sepset.decisions.network import DecisionNetwork, from_arcs
from sepset.decisions.utility import Utility
from sepset.formats.models.writing import plain_values
from sepset.inference.possible import with_undefined_rows
from sepset.model.factor import Factor
from sepset.model.model import Model, arrays_of, scopes_of
from sepset.model.variables import Label, Name
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.extras import require_extra


def from_pgmpy(network: Any) -> Model:
    """A discrete Bayesian network, Markov network or factor graph. Tables are aligned by state name."""
    is_bayesian = hasattr(network, "cpds")
    tables = network.cpds if is_bayesian else getattr(network, "factors", None)
    if tables is None or not all(hasattr(table, "state_names") for table in tables):
        raise ModelError(f"expected a discrete pgmpy model with tables, not a {type(network).__name__}")
    variables: dict[Name, list[Label]] = {}
    factors = []
    for table in tables:
        values, scope = np.asarray(table.values), list(table.variables)
        for axis, name in enumerate(scope):
            own = list(table.state_names[name])
            labels = variables.setdefault(name, own)
            if len(own) != len(labels) or set(own) != set(labels):
                raise ModelError(
                    f"{name!r} has the states {listing(labels)} in one table and {listing(own)} in another"
                )
            values = values.take([own.index(label) for label in labels], axis)
        # pgmpy has the child first.
        factors.append(
            Factor([*scope[1:], scope[0]], np.moveaxis(values, 0, -1))
            if is_bayesian
            else Factor(scope, values)
        )
    nodes = _variable_nodes(network, variables)
    if bare := [node for node in nodes if node not in variables]:
        raise ModelError(f"{listing(bare)} is in no table, so its states are unknown")
    return (Model.bayesian if is_bayesian else Model)(
        {name: variables[name] for name in nodes} | variables, factors
    )


def _variable_nodes(network: Any, known: Container[Name]) -> list[Name]:
    """A pgmpy model's variable nodes. A factor's node is told by being joined to exactly some scope."""
    if not hasattr(network, "get_factor_nodes"):
        return list(network.nodes)
    scopes = {frozenset(table.variables) for table in network.factors}
    nodes = [node for node, joined in network.adjacency() if node in known or frozenset(joined) not in scopes]
    if loose := [node.variables for node in nodes if hasattr(node, "state_names")]:
        raise ModelError(
            f"the factor over ({listing(loose[0])}) needs an edge to each of these, and a call to add_factors"
        )
    return nodes


def to_pgmpy(model: Model) -> Any:
    """A `DiscreteBayesianNetwork` or a `DiscreteMarkovNetwork`."""
    arrays_of(model).variables.refuse_real("a discrete network of pgmpy")
    require_extra("pgmpy", None)
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

    network = DiscreteBayesianNetwork() if model.is_bayesian else DiscreteMarkovNetwork()
    network.add_nodes_from(model.variables)
    for factor in _distinct_factors(model):
        scope, values = list(factor.scope), plain_values(factor, "pgmpy")
        names = {name: list(model.variables[name]) for name in scope}
        network.add_edges_from(_edges(model, factor))
        if model.is_bayesian:
            rows, parents = values.reshape(-1, values.shape[-1]).T, scope[:-1] or None
            network.add_cpds(
                TabularCPD(scope[-1], len(rows), rows, parents, values.shape[:-1] or None, names)
            )
        else:
            network.add_factors(DiscreteFactor(scope, values.shape, values, names))
    return network


def from_pyagrum(network: Any, *, recall: bool = False) -> Model | DecisionNetwork:
    """A `BayesNet`, a `MarkovRandomField` or an `InfluenceDiagram`. Its labels are text.

    With `recall`, each decision knows all that the earlier ones knew, and not only its parents.
    """
    if (kind := type(network).__name__) not in ("BayesNet", "MarkovRandomField", "InfluenceDiagram"):
        raise ModelError(f"expected a pyAgrum BayesNet, MarkovRandomField or InfluenceDiagram, not a {kind}")
    names = {node: network.variable(node).name() for node in sorted(network.nodes())}
    variables = {name: network.variable(node).labels() for node, name in names.items()}
    if kind == "MarkovRandomField":
        return Model(variables, [_factor_of(network.factor(scope)) for scope in network.factors()])
    factors, decisions, utilities = [], {}, []
    for node, name in names.items():
        if kind == "BayesNet" or network.isChanceNode(node):
            factors.append(with_undefined_rows(_factor_of(network.cpt(node))))
        elif network.isDecisionNode(node):
            decisions[name] = [names[parent] for parent in sorted(network.parents(node))]
        else:
            del variables[name]
            table = network.utility(node)
            utilities.append(Utility(table.names[:0:-1], _entries_of(table)[..., 0], name))
    if kind == "BayesNet":
        return Model.bayesian(variables, factors)
    return from_arcs(variables, factors, decisions, utilities, recall=recall)


def _factor_of(table: Any) -> Factor:
    """pyAgrum lists a table's fastest variable first."""
    return Factor(table.names[::-1], _entries_of(table))


def _entries_of(table: Any) -> Any:
    """A pyAgrum table as an array. It is copied first, since `toarray` gives garbage for an OR gate."""
    full = type(table)()
    for variable in table.variablesSequence():
        full.add(variable)
    return full.fillWith(table).toarray()


def to_pyagrum(model: Model | DecisionNetwork) -> Any:
    """A `BayesNet`, a `MarkovRandomField` or an `InfluenceDiagram`. Names and labels become text."""
    if isinstance(model, DecisionNetwork):
        return _to_influence_diagram(model)
    arrays_of(model).variables.refuse_real("a network of pyAgrum")
    require_extra("pyagrum", None)
    import pyagrum
    from pyagrum.markov_random_field import MarkovRandomField

    network = pyagrum.BayesNet() if model.is_bayesian else MarkovRandomField()
    for variable in _agrum_variables(model.variables):
        network.add(variable)
    if not model.is_bayesian:
        network.beginTopologyTransformation()  # Or its graph is rebuilt for each factor.
    for factor in _distinct_factors(model):
        scope, values = list(map(str, factor.scope)), plain_values(factor, "pyAgrum")
        for parent in scope[:-1] if model.is_bayesian else ():
            network.addArc(parent, scope[-1])
        table = network.cpt(scope[-1]) if model.is_bayesian else network.addFactor(scope)
        _fill(table, scope, values)
    if not model.is_bayesian:
        network.endTopologyTransformation()
    return network


def _to_influence_diagram(network: DecisionNetwork) -> Any:
    require_extra("pyagrum", None)
    from pyagrum.influence_diagram import InfluenceDiagram

    diagram, parents = InfluenceDiagram(), information_arcs(network, remembered=True)
    nodes = {**network.variables, **{utility.name: ["0"] for utility in network.utilities}}
    for name, variable in zip(nodes, _agrum_variables(nodes), strict=True):
        add = diagram.addChanceNode if name in network.variables else diagram.addUtilityNode
        (diagram.addDecisionNode if name in parents else add)(variable)
    tables = [(each.scope, plain_values(each, "pyAgrum"), diagram.cpt) for each in network.factors]
    for each in network.utilities:
        if np.isnan(each.values).any():
            raise ModelError(f"pyAgrum cannot leave values of {each.name!r} undefined")
        tables.append(((*each.scope, each.name), each.weight * each.values[..., None], diagram.utility))
    for child, own in [*parents.items(), *((scope[-1], scope[:-1]) for scope, _, _ in tables)]:
        for parent in own:
            diagram.addArc(str(parent), str(child))
    for scope, values, table_of in tables:
        _fill(table_of(str(scope[-1])), list(map(str, scope)), values)
    return diagram


def _agrum_variables(variables: Mapping[Name, Sequence[Label]]) -> Iterator[Any]:
    import pyagrum

    spelled: set[str] = set()
    for name, labels in variables.items():
        if str(name) in spelled or len(set(map(str, labels))) < len(labels):
            raise ModelError(f"as text, {name!r} or two of its labels would be spelled like another")
        spelled.add(str(name))
        yield pyagrum.LabelizedVariable(str(name), "", list(map(str, labels)))


def _fill(table: Any, scope: list[str], values: Any) -> None:
    table.fillWith(values.transpose([scope.index(name) for name in table.names[::-1]]).ravel().tolist())


def to_networkx(model: Model) -> Any:
    """The model's graph, directed for a Bayesian network. Each node has its `labels` as an attribute."""
    scopes_of(model)
    require_extra("networkx", None)
    import networkx

    graph = networkx.DiGraph() if model.is_bayesian else networkx.Graph()
    graph.add_nodes_from((name, {"labels": labels}) for name, labels in model.variables.items())
    for factor in model.factors:
        graph.add_edges_from(_edges(model, factor))
    return graph


def _edges(model: Model, factor: Factor) -> list[tuple[Name, Name]]:
    if model.is_bayesian:
        return [(parent, factor.scope[-1]) for parent in factor.scope[:-1]]
    return list(combinations(factor.scope, 2))


def _distinct_factors(model: Model) -> list[Factor]:
    """Factors as pgmpy and pyAgrum need them: covering every variable, with distinct, non-empty scopes."""
    if model.is_bayesian:
        return list(model.factors)
    variables, factors = model.variables, list(model.factors)
    for number, factor in enumerate(factors):
        if not factor.scope:
            if not variables:
                raise ModelError("a model with no variables cannot be converted, since its Z would be lost")
            name = next(iter(variables))
            make, entry = (Factor.from_log, factor.log_values) if factor.is_log else (Factor, factor.values)
            factors[number] = make([name], np.full(len(variables[name]), entry))
    used = {name for factor in factors for name in factor.scope}
    ones = [Factor([name], np.ones(len(labels))) for name, labels in variables.items() if name not in used]
    return list(Model(variables, factors + ones).merge({}).factors)
