"""Decision networks in the formats of Bayesian networks, whose checks and spelling they share.

For that, a decision passes for a uniform root, and a utility for a node with one state.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from sepset.decisions.information import information_arcs, skeleton_of
from sepset.decisions.network import DecisionNetwork, chance_model_of, from_arcs, with_notes
from sepset.decisions.utility import Utility, with_undefined_values
from sepset.formats.models.validation import (
    CHANCE,
    DECISION,
    UTILITY,
    Family,
    Fault,
    FileNode,
    Notes,
    build_network,
)
from sepset.formats.models.writing import Dialect, SpelledFamily, spelled_families
from sepset.model.factor import Factor
from sepset.model.model import Model, annotated, annotations_of
from sepset.model.tables import table_shape
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import FormatError, ModelError
from sepset.temporal.dynamic_model import DynamicModel, programs_of

Network: TypeAlias = Model | DecisionNetwork

# Netica's marks for an entry whose parents' states cannot occur together, or that was never filled in.
_GAPS = ("@imposs", "@undef", "*")
_PERCENT, _PERCENT_TOLERANCE = 100, 0.5


def build_diagram(
    nodes: Sequence[FileNode],
    families: Sequence[Family],
    fault: Fault,
    normalize: bool,
    notes: Notes,
    weights: Mapping[str, float] | None = None,
    recall: bool = True,
) -> Network:
    """Build a Bayesian or decision network from a file's nodes. A utility's unused entries become NaN."""
    kinds = {node.name: node.kind for node in nodes}
    if all(node.kind == CHANCE for node in nodes):
        return build_network(nodes, families, fault, normalize, notes)
    tables = _Tables(nodes)
    nodes = [node._replace(labels=[UTILITY], bounds=()) if node.kind == UTILITY else node for node in nodes]
    model = build_network(nodes, list(map(tables.stand_in, families)), fault, normalize, notes)
    names = dict(zip(kinds, model.variables, strict=True))
    parents = {family.child: [names[parent] for parent in family.parents] for family in families}
    try:
        network = from_arcs(
            {names[node]: model.variables[names[node]] for node in kinds if kinds[node] != UTILITY},
            [model.table(names[family.child]) for family in families if kinds[family.child] == CHANCE],
            {names[node]: parents[node] for node in kinds if kinds[node] == DECISION},
            [
                with_undefined_values(
                    Utility(parents[node], np.nan_to_num(values), names[node], (weights or {}).get(node, 1)),
                    np.isnan(values),
                )
                for node in kinds
                if (values := tables.payoffs.get(node)) is not None
            ],
            recall=recall,
        )
    except ModelError as error:
        raise next((each.fault for each in nodes if each.kind == DECISION), fault)(str(error)) from None
    return with_notes(network, annotations_of(model), model.saved_evidence)


class _Tables:
    """Converts decision and utility families to Bayesian stand-ins, and keeps the utilities' `payoffs`."""

    def __init__(self, nodes: Sequence[FileNode]) -> None:
        self._kinds = {node.name: node.kind for node in nodes}
        self._orders = {node.name: [*map(node.listed.index, node.labels)] for node in nodes if node.listed}
        self.payoffs: dict[str, Floats] = {}

    def stand_in(self, family: Family) -> Family:
        child, kind = family.child, self._kinds.get(family.child)
        for parent in family.parents:
            if self._kinds.get(parent) == UTILITY:
                raise family.fault(
                    f"the utility {parent!r} is a parent of {child!r}, and utilities can only add"
                )
            if parent not in self._kinds:
                raise family.fault(f"{child!r} has the parent {parent!r}, which is not declared")
        if kind == DECISION:  # Any table is a saved policy, which solving replaces.
            return family._replace(parents=[], table=_uniform)
        if family.table is None and kind == UTILITY:
            raise family.fault(f"the utility {child!r} has no numbers")
        if family.table is None or family.is_gate:
            return family
        return family._replace(table=partial(self._table, family))

    def _table(self, family: Family, variables: Variables, scope: list[int]) -> Floats:
        assert family.table
        table = np.asarray(family.table(variables, scope)).reshape(table_shape(variables, scope))
        if self._kinds[family.child] == UTILITY:
            for axis, parent in enumerate(family.parents):
                table = table.take(self._orders[parent], axis) if parent in self._orders else table
            self.payoffs[family.child] = table[..., 0]
            return np.ones(table.shape)
        # aGrUM's solver takes tables in any scale, so its users write some in per cent.
        sums = np.minimum(table, 2 * _PERCENT).sum(axis=-1, keepdims=True)
        is_in_per_cent = ((abs(sums - _PERCENT) <= _PERCENT_TOLERANCE) | (sums == 0)).all()
        return table / np.maximum(sums, 1) if is_in_per_cent else table


def _uniform(variables: Variables, scope: list[int]) -> Floats:
    (count,) = table_shape(variables, scope)
    return np.full(count, 1 / count)


def payoffs(words: list[str], variables: Variables, scope: list[int]) -> Floats:
    """A utility's numbers, one for each joint state of its parents."""
    if len(words) != (count := math.prod(table_shape(variables, scope))):
        raise ModelError(f"has {len(words):,} numbers where it needs {count:,}")
    return np.array([math.nan if word in _GAPS else finite(word) for word in words])


def finite(word: str) -> float:
    """Parse a finite number of any sign, or raise `ModelError`."""
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ModelError(f"has {word[:40]!r}, which is not a finite number")
    return number


def spelled_nodes(
    network: Network, dialect: Dialect, has_weights: bool = False, holds_undefined: bool = False
) -> list[SpelledFamily]:
    """Every node, of any kind, ready to write. Utilities are scaled by their weights unless `has_weights`."""
    if isinstance(network, Model):
        return spelled_families(network, dialect)
    utilities = {utility.name: utility for utility in network.utilities}
    model = chance_model_of(network).add(
        {name: [UTILITY] for name in utilities},
        [Factor([*each.scope, name], np.ones([*each.values.shape, 1])) for name, each in utilities.items()],
    )
    families = spelled_families(annotated(model, annotations_of(skeleton_of(network))._asdict()), dialect)
    ids = {family.variable: family.name for family in families}
    known = information_arcs(network, remembered=True)

    def restored(family: SpelledFamily) -> SpelledFamily:
        if (name := family.variable) in known:
            return family._replace(kind=DECISION, parents=[ids[parent] for parent in known[name]])
        if name in utilities:
            weight = 1 if has_weights else utilities[name].weight
            values = np.asarray(weight * utilities[name].values)
            if np.isnan(values).any() and not holds_undefined:
                raise FormatError(
                    f"{dialect.title} cannot leave values of {name!r} undefined; use .json or .dne"
                )
            return family._replace(kind=UTILITY, table=values)
        return family

    return list(map(restored, families))


def drawing_of(network: Network | DynamicModel) -> Model:
    """A model with every node and arc, and their titles and positions."""
    if isinstance(network, DynamicModel):
        return programs_of(network).template.network
    return network if isinstance(network, Model) else skeleton_of(network)
