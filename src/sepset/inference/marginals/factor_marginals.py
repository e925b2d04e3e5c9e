"""The joint posterior of each factor's variables."""

from collections.abc import Iterable

import numpy as np

from sepset.engine import questions
from sepset.engine.kernels.backward import normalize_factors
from sepset.inference.conditioned import Conditioned
from sepset.model.gaussian import with_components
from sepset.model.model import arrays_of, assemble
from sepset.model.results import Row, Tabular, entry_rows
from sepset.model.tables import Factors, Tables
from sepset.model.variables import Index, Variables
from sepset.runtime.arrays import Floats, Ints, read_only, starts_of


class FactorMarginals(Factors, Tabular):
    """A table of probabilities for each of a model's factors, over the same variables."""

    _headings = ("factor", "entry", "probability")

    def __init__(self, variables: Variables, tables: Tables, starts: Ints, probabilities: Floats) -> None:
        is_log = np.zeros(len(tables.is_log), np.bool_)
        # A real variable's axis has the rows of its Gaussian.
        rows = {at: Index(range(variables.cardinalities[at])) for at in variables.real}
        variables = with_components(variables, rows) if rows else variables
        super().__init__(
            variables, tables._replace(value_starts=starts[:-1], is_log=is_log, values=probabilities)
        )

    @property
    def flat(self) -> Floats:
        """All the tables as one vector, the gradient of log Z with respect to `model.log_entries`."""
        return read_only(self._tables.values)

    def _rows(self) -> Iterable[Row]:
        return ((number, *row) for number, factor in enumerate(self) for row in entry_rows(factor))


def factor_marginals(given: Conditioned) -> FactorMarginals:
    """From one forward and one backward sweep."""
    planner = given.planner
    variables, tables = arrays_of(planner.model)
    if planner.tables is not tables:  # It has decomposed some factors, and their marginals need them whole.
        job = planner.over(assemble(variables, tables)).planned_job(given.evidence)
    elif (circuit := given.circuit(of_factors=True)) and (
        found := circuit.run_one(given.evidence.observed, None)
    ):
        normalize_factors(found[1], starts := starts_of(tables.sizes), False)
        return FactorMarginals(variables, tables, starts, found[1])
    else:
        job = given.whole_job()
    answer = given.possible(questions.FactorProbabilities(tables.sizes)(job))
    return FactorMarginals(variables, tables, starts_of(tables.sizes), answer.value)
