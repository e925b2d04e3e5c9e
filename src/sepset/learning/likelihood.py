"""The log-likelihood of some cases or sequences, as a function of what a fit may change."""

import numpy as np

from sepset.learning.case_likelihood import CaseData
from sepset.learning.components import ComponentFit
from sepset.learning.expected_counts import Expected
from sepset.learning.parameters import Parameters
from sepset.learning.sequence_likelihood import SequenceData
from sepset.runtime.arrays import Floats


class Likelihood:
    """A function of the logs of some `parameters`, followed by the vector of any `components`."""

    def __init__(
        self, data: CaseData | SequenceData, parameters: Parameters, components: ComponentFit | None = None
    ) -> None:
        self.data, self.parameters, self.components = data, parameters, components
        # For each parameter, the count in the cases that observe all of its factor's variables.
        self.seen = parameters.pool(data.counts)
        self._latest: tuple[Floats, Expected] | None = None

    def counts(self, vector: Floats) -> Expected:
        """The cases' log weight, which in a Bayesian network is the log-likelihood, and expected counts."""
        # Each stage of a fit begins where the one before ended, and that needs no second pass.
        if not (self._latest and np.array_equal(self._latest[0], vector)):
            parameters, size = self.parameters, len(self.seen)
            normals = self.components.normals(vector[size:]) if self.components else {}
            tables = parameters.tables._replace(values=parameters.spread(vector[:size]))
            log_weight, counts, sums = self.data.expect(tables, normals)
            self._latest = vector, Expected(log_weight, parameters.pool(counts), sums)
        return self._latest[1]

    def gradient(self, logs: Floats) -> Expected:
        """The log-likelihood in a Markov network, and its gradient: the cases' counts less the model's."""
        assert isinstance(self.data, CaseData)
        log_weight, counts, _ = self.counts(logs)
        log_z, own_counts, _ = self.data.given_nothing(self.parameters.spread(logs))
        return Expected(log_weight - log_z, counts - self.parameters.pool(own_counts))
