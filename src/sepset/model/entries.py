"""The numbers of a model that a person chooses: its tables' entries, and its gates' parameters."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from sepset.model.decomposition import Place
from sepset.model.model import Model, decomposed_with_noise, gates_of, scopes_of
from sepset.model.results import entry_text
from sepset.model.tables import runs
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.properties import cached_property

# A label for each of some variables, of which the last is a table's child.
Entry = tuple[tuple[Name, Label], ...]


class Entries:
    """A model's entries, end to end. Those of factor f are from `starts[f]` on, and a Gaussian has none.

    `plain` is the model with ordinary tables in place of its gates, whose parts are at `gate_places`.
    Entry i is entry `places[i]` of its tables.
    """

    def __init__(self, model: Model, shares_inputs: bool = False) -> None:
        self.model, self.plain, self.gate_places = model, model, dict[int, Place]()
        if gates := gates_of(model):
            self.plain, decomposition = decomposed_with_noise(model, shares_inputs)
            self.gate_places.update(decomposition.places)
        variables, tables = scopes_of(self.plain)
        count, starts = len(model.factors), starts_of(tables.sizes)
        sizes = (tables.sizes * ~tables.touching(np.isin(np.arange(len(variables)), variables.real)))[:count]
        sizes[list(gates)] = [gate.parameters().size for gate in gates.values()]
        self.starts, self.places = starts_of(sizes), runs(starts[:count], sizes)
        for number, gate in gates.items():
            if gate.is_noisy:
                own = starts[self.gate_places[number].factors.start] + np.arange(
                    gate.leak.size + gate.effects.size
                )
                self.places[self.of_factor(number)] = gate.with_numbers(own).parameters().ravel()

    def __len__(self) -> int:
        return len(self.places)

    def of_factor(self, number: int) -> slice:
        return slice(self.starts.item(number), self.starts.item(number + 1))

    def factor_of(self, index: int) -> int:
        return int(self.starts.searchsorted(index, "right")) - 1

    @cached_property
    def values(self) -> Floats:
        return scopes_of(self.plain).tables.end_to_end().plain_values()[self.places]

    def labels_at(self, index: int) -> Entry:
        """The labels that an entry is about."""
        (variables, tables), number = scopes_of(self.model), self.factor_of(index)
        scope, index = tables.scope(number), index - self.starts.item(number)
        if gate := gates_of(self.model).get(number):
            states = gate.states_of_parameter(index)
        else:
            states = dict(enumerate(map(int, np.unravel_index(index, variables.cardinalities[scope]))))
        chosen = ((scope[axis], state) for axis, state in states.items())
        return tuple((variables.names[at], variables.labels[at].values[state]) for at, state in chosen)

    def columns(self, indices: Ints) -> NDArray[np.object_]:
        """Three rows: the last variable of some entries, their other labels as text, and their last label."""
        (variables, tables), columns = scopes_of(self.model), np.empty((3, len(indices)), object)
        order = np.argsort(indices)
        bounds = indices[order].searchsorted(self.starts)
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            places, scope = order[bounds[number] : bounds[number + 1]], tables.scope(number)
            if number in gates_of(self.model) or not scope:
                for place in places.tolist():
                    *given, (name, label) = self.labels_at(indices.item(place)) or [(None, None)]
                    columns[0, place], columns[1, place], columns[2, place] = name, entry_text(given), label
                continue
            *parents, child = scope
            labels = variables.labels[child].values
            rows, states = np.divmod(indices[places] - self.starts[number], len(labels))
            axes = (
                [entry_text([(variables.names[at], own)]) for own in variables.labels[at].values]
                for at in parents
            )
            columns[0, places] = np.fromiter([variables.names[child]], object)
            columns[1, places] = np.fromiter(map(", ".join, product(*axes)), object)[rows]
            columns[2, places] = np.fromiter(labels, object)[states]
        return columns
