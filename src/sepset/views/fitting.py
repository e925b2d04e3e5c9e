"""The report of a fit, as JSON."""

from sepset.model.fit_report import FitReport
from sepset.views.documents import dump


def report_json(report: FitReport) -> str:
    """Each iteration is an object."""
    iterations = [iteration._asdict() for iteration in report.iterations]
    return dump(**report._asdict() | {"iterations": iterations, "log_likelihood": report.log_likelihood})
