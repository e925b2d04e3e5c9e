"""Fit a model's gates as ordinary tables: those of the hidden level that each input draws."""

import numpy as np

from sepset.learning.parameters import Constraints
from sepset.model.fit_report import FitReport
from sepset.model.model import Model, decomposed_with_noise, gates_of, outline_of, with_tables
from sepset.model.tables import Tables
from sepset.runtime.errors import ModelError


class GatesAsTables:
    """The `model` to fit in place of one that may have gates, with its `constraints`."""

    def __init__(self, given: Model, constraints: Constraints) -> None:
        self._given, self.model, self.constraints = given, given, constraints
        if not (gates := gates_of(given)):
            return
        self.model, (_, tables, self._places, _) = decomposed_with_noise(given)
        tied_to, is_tied = constraints.tied_to, constraints.is_tied
        is_fixed = np.append(constraints.is_fixed, np.ones(len(tables.sizes) - len(tied_to), np.bool_))
        for number, gate in gates.items():
            if is_tied[number]:
                raise ModelError(f"{constraints.describe(number)} is a gate, and so cannot be tied")
            if gate.is_noisy and not is_fixed[number]:
                if not given.is_bayesian:
                    cause = "is a noisy gate, which in a Markov network must be fixed"
                    raise ModelError(f"{constraints.describe(number)} {cause}")
                is_fixed[self._places[number].factors.start :][: 1 + len(gate.cardinalities)] = False
            is_fixed[number] = True
        tied = [np.flatnonzero(tied_to == owner).tolist() for owner in np.unique(tied_to[is_tied])]
        self.constraints = Constraints(self.model, np.flatnonzero(is_fixed).tolist(), tied)

    def fitted(self, tables: Tables, report: FitReport) -> Model:
        """The given model with the numbers that were fitted to `model`."""
        if not (gates := dict(gates_of(self._given))):
            return with_tables(self._given, tables, report)
        values = tables.plain_values()
        given = outline_of(self._given).tables
        sources = np.arange(len(given.sizes))
        for number, gate in gates.items():
            if gate.is_noisy:
                gates[number] = gate.with_numbers(
                    values[tables.value_starts[self._places[number].factors.start] :]
                )
            sources[number] = len(tables.sizes) + number
        return with_tables(self._given, tables.extend(given).take(sources).end_to_end(), report, gates)
