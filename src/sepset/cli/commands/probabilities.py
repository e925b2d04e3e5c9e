"""The commands `sepset marginals`, `joint`, `probability` and `z`."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from sepset.cli.messages import tell
from sepset.cli.options import SEVERAL_TARGETS, AsJson, Confidence, DrawSeed, Plot, Style, Styled, save_plot
from sepset.cli.query import Query
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import findings_of, names_of
from sepset.model.model import case_counts_of, scopes_of
from sepset.model.printing import format_probability, printable
from sepset.model.variables import Name
from sepset.views import competition, terminal
from sepset.views.json_documents import dump, marginals_fields, means_fields

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation

Approximate = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Answer in this time: exactly if that fits, or else with 95% intervals."),
]


_NOTABLE_SHARE = 0.01


def marginals(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    as_json: AsJson = False,
    style: Styled = Style.TEXT,
    plot: Plot = None,
    approximate: Approximate = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Also give credible intervals, such as 0.9 for 90%.")
    ] = None,
    confidence: Confidence = None,
    seed: DrawSeed = 0,
) -> None:
    """The posterior probability of each label of each variable, and the mean of each real one."""
    if targets and style == Style.UAI:
        raise BadParameter("a UAI result lists every variable, so it takes no --target")
    names, style = names_of(query.model, targets or ()), Style.JSON if as_json else style
    variables = scopes_of(query.model).variables
    if style == Style.UAI:
        variables.refuse_real("a UAI result")
    if interval is None and confidence is not None:
        raise BadParameter("--confidence says how wide the intervals are, so it needs --interval")
    if interval is not None and (approximate is not None or style == Style.UAI or query.best_policy):
        raise BadParameter("--interval cannot go with --approximate, a UAI result, or a network of decisions")
    if approximate is not None:
        if plot:
            raise BadParameter("a picture has no place for errors, so --plot cannot go with --approximate")
        if real := [name for name in names if variables[name] is float]:
            raise BadParameter(f"--approximate gives no means, and {real[0]!r} is real")
        _print_approximation(query, approximate, style, partial(_show_estimates, query, names, style))
        return
    posterior = query.posterior()
    found = posterior.marginals([name for name in names if variables[name] is not float] if names else None)
    means = means_fields(posterior, names or variables.named(variables.real))
    ends, unsupported = {}, {}
    if interval is not None:
        ends = dict(
            zip(("low", "high"), posterior.interval(list(found), interval, confidence, seed), strict=True)
        )
        unsupported = {name: posterior.unsupported(name) for name in found if case_counts_of(query.model)}
    save_plot(plot, posterior, around=names)
    if style == Style.JSON:
        fields: dict[str, Any] = {
            "marginals": marginals_fields(found),
            **({"means": means} if means else {}),
        }
        fields |= {key: marginals_fields(end) for key, end in ends.items()}
        fields |= {"unsupported": unsupported} if unsupported else {}
        print(dump(log_z=posterior.log_z, **fields))
    elif style == Style.UAI:
        print(competition.mar(found))
    else:
        columns = [[key, *map(format_probability, end.columns()[1])] for key, end in ends.items()]
        table = (
            terminal.marginals_table(found, query.informed, has_unicode(), columns)
            if found or not means
            else ""
        )
        print(terminal.means_table(means, query.informed) + table, end="")
        print(f"log Z = {terminal.format_log(posterior.log_z)}")
        for name, share in unsupported.items():
            if share >= _NOTABLE_SHARE:
                print(
                    f"{share:.0%} of the answer for {printable(name)} comes from rows that no case reached."
                )


def _show_estimates(query: Query, names: list[Name], style: Style, found: "Approximation") -> str:
    chosen = found.marginals(names or None)
    if style == Style.JSON:
        errors = {
            name: dict(zip(table.labels[0], found.error(name).values.tolist(), strict=True))
            for name, table in chosen.items()
        }
        return dump(**_z_fields(found), marginals=marginals_fields(chosen), errors=errors)
    if style == Style.UAI:
        return competition.mar(chosen)
    column = ["+/-", *(f"{error:.2g}" for name in chosen for error in found.error(name).values)]
    table = terminal.marginals_table(chosen, query.informed, has_unicode(), [column])
    return table + terminal.show_estimated_z(found)


def joint(query: Query, targets: Annotated[list[str], SEVERAL_TARGETS], as_json: AsJson = False) -> None:
    """The joint posterior of some variables."""
    table = query.posterior().joint(names_of(query.model, targets))
    if as_json:
        print(dump(variables=table.scope, labels=table.labels, probabilities=table.values.tolist()))
    else:
        print(terminal.show_joint(table, has_unicode()))


def probability(
    query: Query,
    event: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL", help="Part of the event. May be repeated.")
    ] = None,
    event_one_of: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL,...", help="Part of the event: any of these labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The posterior probability of an event."""
    if not (event or event_one_of):
        raise BadParameter("give the event with --event or --event-one-of")
    found = query.posterior().probability(findings_of(query.model, (), event or (), event_one_of or ()))
    print(dump(probability=found) if as_json else f"{found:.10g}")


def z(
    query: Query, as_json: AsJson = False, style: Styled = Style.TEXT, approximate: Approximate = None
) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    style = Style.JSON if as_json else style
    if approximate is not None:
        _print_approximation(query, approximate, style, partial(_show_estimated_z, style))
        return
    log_z = query.posterior().log_z
    if style == Style.JSON:
        print(dump(log_z=log_z, log10_z=log_z / math.log(10)))
    else:
        print(competition.pr(log_z) if style == Style.UAI else terminal.show_z(log_z))


def _show_estimated_z(style: Style, found: "Approximation") -> str:
    if style == Style.JSON:
        return dump(**_z_fields(found), log10_z=found.log_z / math.log(10))
    return competition.pr(found.log_z) if style == Style.UAI else terminal.show_estimated_z(found)


def _print_approximation(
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
        elif style == Style.UAI and not found.exact:
            tell("these are estimates, and a UAI result has no place for their errors")

    try:
        report(query.posterior().approximate(seconds, seed=0))
    except ApproximationInterrupt as interrupt:
        report(interrupt.best)
        tell("interrupted; these are the estimates so far")
        raise


def _z_fields(found: "Approximation") -> dict[str, Any]:
    """Log Z with its error and its bounds, for JSON."""
    names = ("exact", "reliable", "log_z", "log_z_error", "log_z_bounds")
    return {name: getattr(found, name) for name in names}
