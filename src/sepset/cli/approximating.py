"""The option `--approximate`, which `sepset marginals` and `sepset z` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from sepset.cli.messages import tell
from sepset.cli.options import Style
from sepset.cli.query import Query
from sepset.cli.signatures import Option

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation


Approximate = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Answer in this time: exactly if that fits, or else with 95% intervals."),
]


def print_approximation(
    query: Query, seconds: float, style: Style, show: Callable[["Approximation"], str]
) -> None:
    """Print what is found in the time, or by Ctrl-C, and say so if it is unreliable."""
    from sepset.inference.approximation.result import ApproximationInterrupt

    def report(found: "Approximation") -> None:
        print(show(found), flush=True)
        if not found.reliable:
            tell(
                "warning: the runs disagree or too few particles survived, so nothing is known "
                "beyond the certain bounds on log Z. Allow more time or memory"
            )
        elif style == "uai" and not found.exact:
            tell("these are estimates, and a UAI result has no place for their errors")

    try:
        report(query.posterior().approximate(seconds, seed=0))
    except ApproximationInterrupt as interrupt:
        report(interrupt.best)
        tell("interrupted; these are the estimates so far")
        raise


def z_fields(found: "Approximation") -> dict[str, Any]:
    """Log Z with its error and its bounds, for JSON."""
    names = ("exact", "reliable", "log_z", "log_z_error", "log_z_bounds")
    return {name: getattr(found, name) for name in names}
