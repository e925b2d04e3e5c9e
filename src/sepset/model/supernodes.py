"""Super nodes: groups of variables as single variables, and the way in and out of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from itertools import product

import numpy as np

from sepset.model.evidence import Findings, Likelihoods, resolve, states_of
from sepset.model.factor import Factor
from sepset.model.tables import Factors, Tables, labelled
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.memory import require

_BYTES_PER_LABEL = 200
_ADVICE = "Merge smaller groups."


class SuperNodes:
    """How the variables of a merged model stand for the original ones.

    Examples
    --------
    >>> import sepset
    >>> model = sepset.Model({"C": ["T", "F"], "D": ["T", "F"]}, [Factor(["C", "D"], [[1, 2], [3, 4]])])
    >>> merged = model.merge({"CD": ["C", "D"]})
    >>> posterior = sepset.infer(merged, merged.super_nodes.merge_evidence({"D": "T"}))
    >>> merged.super_nodes.split_marginals(posterior.marginals())["C"].values
    array([0.25, 0.75])
    >>> merged.super_nodes.split_assignment(posterior.decode().assignment)
    {'C': 'F', 'D': 'T'}
    """

    def __init__(self, original: Variables, groups: Mapping[Name, Iterable[Name]]) -> None:
        self._original = original
        self._groups = checked_groups(original, groups)
        states = sum(math.prod(self._shape(members)) for members in self._groups.values())
        require(states * _BYTES_PER_LABEL, None, "Listing the states of these super nodes", _ADVICE)
        group_of = {member: name for name, members in self._groups.items() for member in members}
        # A super node takes the place of its first member.
        names = dict.fromkeys(group_of.get(variable, name) for variable, name in enumerate(original))
        self._members = [self._groups.get(name) or [original.position(name)] for name in names]
        self._node_of = {member: node for node, members in enumerate(self._members) for member in members}
        self._merged = Variables.declare(
            {
                name: product(*map(original.__getitem__, original.named(self._groups[name])))
                if name in self._groups
                else original[name]
                for name in names
            }
        )

    @property
    def groups(self) -> dict[Name, tuple[Name, ...]]:
        """The members of each super node."""
        return {name: self._original.named(members) for name, members in self._groups.items()}

    def merge_evidence(self, evidence: Findings) -> dict[Name, Label]:
        """Findings on the original variables, as findings on the merged model."""
        resolved = resolve(self._original, evidence)
        allowed = {variable: [state] for variable, state in resolved.observed.items()} | resolved.one_of
        masks = {
            variable: np.isin(np.arange(self._original.cardinalities[variable]), states).astype(float)
            for variable, states in allowed.items()
        }
        findings = {}
        for node, mask in self._spread(masks).items():
            labels = [self._merged.labels[node].values[state] for state in np.flatnonzero(mask).tolist()]
            findings[self._merged.names[node]] = labels[0] if len(labels) == 1 else set(labels)
        return findings

    def merge_likelihoods(self, likelihoods: Likelihoods) -> dict[Name, Floats]:
        """Likelihoods on the original variables, as likelihoods on the merged model."""
        try:
            spread = self._spread(resolve(self._original, None, likelihoods).likelihoods)
        except FloatingPointError:
            raise EvidenceError(
                "the likelihoods within a super node multiply to beyond the range of a double; rescale them"
            ) from None
        return {self._merged.names[node]: weights for node, weights in spread.items()}

    def merge_log_likelihoods(self, log_likelihoods: Likelihoods) -> dict[Name, Floats]:
        """Log-likelihoods on the original variables, as log-likelihoods on the merged model."""
        spread = self._spread(resolve(self._original, None, None, log_likelihoods).likelihoods, np.add)
        return {self._merged.names[node]: logs for node, logs in spread.items()}

    def split_assignment(self, assignment: Findings) -> dict[Name, Label]:
        """A full assignment of the merged model, as one of the original variables."""
        states: dict[int, int] = {}
        for members, state in zip(self._members, states_of(self._merged, assignment), strict=True):
            states.update(zip(members, map(int, np.unravel_index(state, self._shape(members))), strict=True))
        return {name: self._original.labels[at].values[states[at]] for at, name in enumerate(self._original)}

    def split_marginals(self, marginals: Mapping[Name, Factor]) -> dict[Name, Factor]:
        """Marginals of the merged model, as the marginals of the variables within them."""
        tables = {}
        for name, marginal in marginals.items():
            members = self._members[self._merged.position(name)]
            if marginal.values.shape != (math.prod(self._shape(members)),):
                raise ModelError(f"the table given for {name!r} is not a marginal of the merged model")
            joint = marginal.values.reshape(self._shape(members))
            for axis, member in enumerate(members):
                tables[member] = joint.sum(axis=tuple(other for other in range(joint.ndim) if other != axis))
        return {
            self._original.names[at]: labelled(self._original, [at], tables[at], False)
            for at in sorted(tables)
        }

    def _merge_tables(self, tables: Tables) -> tuple[Variables, Tables]:
        """The merged model's variables, and one table for each set of them that the factors touch."""
        factors = Factors(self._original, tables)
        together: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number in range(len(factors)):
            touched = {self._node_of[variable] for variable in tables.scope(number)}
            together[tuple(sorted(touched))].append(number)
        entries = sum(math.prod(self._merged.cardinalities[list(nodes)].tolist()) for nodes in together)
        require(entries * 8 * 3, None, "Building the tables of these super nodes", _ADVICE)
        merged = [
            self._product(nodes, [(tables.scope(number), factors[number]) for number in numbers])
            for nodes, numbers in together.items()
        ]
        products, is_log = [table for table, _ in merged], [flag for _, flag in merged]
        return self._merged, Tables.pack(list(together), products, is_log)

    def _product(self, nodes: Iterable[int], parts: list[tuple[list[int], Factor]]) -> tuple[Floats, bool]:
        """Some factors as one table, and whether it is in logs, as it is if any range would be lost."""
        axes = [member for node in nodes for member in self._members[node]]
        if not any(part.is_log for _, part in parts):
            with suppress(FloatingPointError):
                return self._combine(
                    axes, [(scope, part.values) for scope, part in parts], np.multiply
                ), False
        return self._combine(axes, [(scope, part.log_values) for scope, part in parts], np.add), True

    def _shape(self, members: list[int]) -> list[int]:
        return [int(self._original.cardinalities[member]) for member in members]

    def _spread(self, weights: Mapping[int, Floats], product: np.ufunc = np.multiply) -> dict[int, Floats]:
        """Weights on the states of original variables, as weights on the states of their super nodes."""
        parts = defaultdict(list)
        for variable, table in weights.items():
            parts[self._node_of[variable]].append(([variable], table))
        return {node: self._combine(self._members[node], tables, product) for node, tables in parts.items()}

    def _combine(self, axes: list[int], parts: list[tuple[list[int], Floats]], operation: np.ufunc) -> Floats:
        """Tables combined over `axes`, flat. Raises FloatingPointError if range would be lost."""
        # NumPy allows only so many axes, and those of length one change nothing.
        axes = [axis for axis in axes if self._original.cardinalities[axis] > 1]
        shape = self._shape(axes)
        aligned = []
        for scope, table in parts:
            places = [axes.index(variable) for variable in scope if variable in axes]
            lengths = [length if place in places else 1 for place, length in enumerate(shape)]
            aligned.append(table.squeeze().transpose(np.argsort(places)).reshape(lengths))
        with np.errstate(over="raise", under="raise"):
            return np.broadcast_to(reduce(operation, aligned), shape).flatten()


def checked_groups(original: Variables, groups: Mapping[Name, Iterable[Name]]) -> dict[Name, list[int]]:
    """The positions of each group's members, once the groups are known to be disjoint and well named."""
    if not isinstance(groups, Mapping):
        raise ModelError("groups must be a mapping from each super node's name to its variables")
    checked = {name: original.positions(members, f"group {name!r}") for name, members in groups.items()}
    owners: dict[int, Name] = {}
    for name, members in checked.items():
        if not members:
            raise ModelError(f"group {name!r} is empty")
        for member in members:
            if member in owners:
                raise ModelError(
                    f"{original.names[member]!r} is in two groups: {listing([owners[member], name])}"
                )
            owners[member] = name
    unmerged = {name for variable, name in enumerate(original) if variable not in owners}
    for name in checked.keys() & unmerged:
        raise ModelError(f"group {name!r} has the name of a variable that stays in the model")
    return checked
