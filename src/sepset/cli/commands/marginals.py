"""The command `sepset marginals`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from click import UsageError

from sepset.cli.approximating import Approximate, print_approximation, z_fields
from sepset.cli.options import SEVERAL_TARGETS, AsJson, Confidence, DrawSeed, Plot, Style, Styled, save_plot
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.model.model import case_counts_of, scopes_of
from sepset.model.printing import format_probability, printable
from sepset.model.variables import Name
from sepset.views import competition, terminal
from sepset.views.json_documents import dump, marginals_fields, means_fields

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation


_NOTABLE_SHARE = 0.01


def marginals(
    query: Query,
    targets: Annotated[list[str] | None, SEVERAL_TARGETS] = None,
    as_json: AsJson = False,
    style: Styled = "text",
    plot: Plot = None,
    approximate: Approximate = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Also give credible intervals, such as 0.9 for 90%.")
    ] = None,
    confidence: Confidence = None,
    seed: DrawSeed = 0,
) -> None:
    """The posterior probability of each label of each variable, and the mean of each real one."""
    if targets and style == "uai":
        raise UsageError("a UAI result lists every variable, so it takes no --target")
    names, style = names_of(query.model, targets or ()), "json" if as_json else style
    variables = scopes_of(query.model).variables
    if style == "uai":
        variables.refuse_real("a UAI result")
    if interval is None and confidence is not None:
        raise UsageError("--confidence says how wide the intervals are, so it needs --interval")
    if interval is not None and (approximate is not None or style == "uai" or query.best_policy):
        raise UsageError("--interval cannot go with --approximate, a UAI result, or a network of decisions")
    if approximate is not None:
        if plot:
            raise UsageError("a picture has no place for errors, so --plot cannot go with --approximate")
        if real := [name for name in names if variables[name] is float]:
            raise UsageError(f"--approximate gives no means, and {real[0]!r} is real")
        print_approximation(query, approximate, style, partial(_show_estimates, query, names, style))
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
    if style == "json":
        fields: dict[str, Any] = {
            "marginals": marginals_fields(found),
            **({"means": means} if means else {}),
        }
        fields |= {key: marginals_fields(end) for key, end in ends.items()}
        fields |= {"unsupported": unsupported} if unsupported else {}
        print(dump(log_z=posterior.log_z, **fields))
    elif style == "uai":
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
    if style == "json":
        errors = {
            name: dict(zip(table.labels[0], found.error(name).values.tolist(), strict=True))
            for name, table in chosen.items()
        }
        return dump(**z_fields(found), marginals=marginals_fields(chosen), errors=errors)
    if style == "uai":
        return competition.mar(chosen)
    column = ["+/-", *(f"{error:.2g}" for name in chosen for error in found.error(name).values)]
    table = terminal.marginals_table(chosen, query.informed, has_unicode(), [column])
    return table + terminal.show_estimated_z(found)
