"""What a fit tells its caller, as it goes and at the end."""

from typing import Any, NamedTuple

from sepset.model.printing import counted
from sepset.model.results import ResultTuple, Row
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import listing


class Iteration(NamedTuple):
    """One step of a fit.

    `objective` is `log_likelihood` with the prior or the penalty. `slope` is its largest derivative by the
    log of any entry, for each case, and the fit has converged when that is small enough.
    `start` says which start it came from, if there were several.
    """

    number: int
    log_likelihood: float
    objective: float
    slope: float
    start: int | None

    def _row(self) -> Row:
        return self.number, *map(float, (self.log_likelihood, self.objective, self.slope)), self.start or 1

    def __str__(self) -> str:
        start = f"start {self.start}, " if self.start else ""
        return (
            f"{start}iteration {self.number}: log-likelihood {self.log_likelihood:.4f}, "
            f"objective {self.objective:.4f}, slope {self.slope:.1e}"
        )


class CaseCounts(NamedTuple):
    """The part of a table's counts that came from cases. If `is_auto`, the rest was chosen to suit them."""

    counts: Floats
    is_auto: bool


class FitReport(NamedTuple):
    """How a fit went. The last of its `iterations` describes the fitted model.

    `method` is "counting", "EM" or "L-BFGS". `rows` counts those that observe something and have weight.
    `hidden` names the variables that none of them observes. `parameters` counts the free ones, and `bic` is
    -2 `log_likelihood` + `parameters` * log(cases), so that lower is better.
    """

    method: str
    converged: bool
    iterations: ResultTuple[Iteration]
    rows: int
    hidden: tuple[Name, ...]
    unused_columns: tuple[Any, ...]
    parameters: int | None = None
    bic: float | None = None

    @property
    def log_likelihood(self) -> float:
        """The natural log of the probability of the cases under the fitted model, weights included."""
        return self.iterations[-1].log_likelihood

    def to_frame(self, library: str = "pandas") -> Any:
        """A data frame of "pandas", "polars" or "pyarrow", with a row for each of the `iterations`."""
        return self.iterations.to_frame(library)

    def __repr__(self) -> str:
        summary = f"Fitted to {counted(self.rows, 'row')} by {self.method}"
        if self.method != "counting":
            ending = "converged" if self.converged else "did not converge"
            summary += f", which {ending} in {counted(len(self.iterations), 'iteration')}"
        lines = [summary, f"Log-likelihood: {self.log_likelihood:.4f}"]
        if self.bic is not None:
            lines += [f"Parameters: {self.parameters:,}", f"BIC: {self.bic:.4f}"]
        notes = {"Hidden variables": self.hidden, "Unused columns": self.unused_columns}
        return "\n".join(lines + [f"{title}: {listing(names)}" for title, names in notes.items() if names])
