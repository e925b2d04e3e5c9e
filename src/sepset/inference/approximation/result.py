"""What `Posterior.approximate` returns."""

from collections.abc import Iterable, Iterator

from sepset.inference.answers import Marginals
from sepset.inference.approximation.intervals import Estimates
from sepset.model.factor import Factor
from sepset.model.results import Row, Tabular
from sepset.model.variables import Name, Variables


class Approximation(Tabular):
    """Estimates of all the marginals and of log Z, each with a 95% interval.

    Attributes
    ----------
    exact
        True if the exact answer fitted in the time. Every error is then 0.
    reliable
        False if the runs disagreed, or too few particles survived. The intervals then take in every possible
        value, and only `log_z_bounds` says anything.
    log_z
        The estimate of the natural log of Z.
    log_z_error
        The half-width of its 95% interval.
    log_z_bounds
        A lower and an upper bound on log Z. They are certain, and not statistical.
    """

    _headings = ("variable", "label", "probability", "error")

    def __init__(self, variables: Variables, estimates: Estimates, exact: bool) -> None:
        own = variables.state_starts[-1]  # The helper variables of gates follow.
        self._variables = variables
        self._marginals = Marginals(variables, estimates.probabilities[:own])
        self._errors = Marginals(variables, estimates.errors[:own])
        self.exact = exact
        self.reliable = estimates.is_reliable
        self.log_z = estimates.log_z
        self.log_z_error = estimates.log_z_error
        self.log_z_bounds = estimates.log_z_bounds

    def __getitem__(self, name: Name) -> Factor:
        """One variable's estimated posterior."""
        return self._marginals[name]

    __iter__ = None  # Python would otherwise iterate by asking for the variables 0, 1, 2...

    def marginals(self, variables: Iterable[Name] | None = None) -> Marginals:
        """The estimated marginal of every variable, or of those named."""
        if variables is None:
            return self._marginals.discrete()
        return self._marginals.only(
            [*map(self._variables.discrete, self._variables.positions(variables, "the list of targets"))]
        )

    def error(self, name: Name) -> Factor:
        """For each label of a variable, the half-width of a 95% interval around its probability."""
        return self._errors[name]

    def _rows(self) -> Iterator[Row]:
        for name, marginal in self.marginals().items():
            errors = self.error(name).values.tolist()
            for row in zip(self._variables[name], marginal.values.tolist(), errors, strict=True):
                yield name, *row

    def __repr__(self) -> str:
        if self.exact:
            return f"<Approximation: exact, log Z = {self.log_z:.10g}>"
        if not self.reliable:
            low, high = self.log_z_bounds
            return f"<Approximation: unreliable, log Z between {low:.6g} and {high:.6g}>"
        return f"<Approximation: log Z = {self.log_z:.6g} ± {self.log_z_error:.2g}>"


class ApproximationInterrupt(KeyboardInterrupt):
    """Ctrl-C, in sampling that had got as far as the approximation `best`."""

    def __init__(self, best: Approximation) -> None:
        super().__init__(best)
        self.best = best
