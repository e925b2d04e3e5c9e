"""The commands that print an answer."""

import sys
from typing import Annotated

from typer import BadParameter, Option

from sepset.cli.query import Query
from sepset.cli.spelling import findings_of, name_of, names_of
from sepset.inference.decoding import METHODS
from sepset.inference.orders import estimate
from sepset.views import documents, terminal

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Target = Annotated[str, Option("--target", "-t", metavar="VAR", help="The variable of interest.")]
_SEVERAL = Option("--target", "-t", metavar="VAR", help="A variable to ask about. May be repeated.")
Count = Annotated[int, Option("--count", "-k", help="How many to list.")]
Method = Annotated[
    str | None,
    Option(help=f"One of: {', '.join(METHODS)}. The last two are not exact, and never the default."),
]


def _has_unicode() -> bool:
    return "utf" in sys.stdout.encoding.lower()


def marginals(
    query: Query, targets: Annotated[list[str] | None, _SEVERAL] = None, as_json: AsJson = False
) -> None:
    """The posterior probability of each label of each variable."""
    posterior = query.posterior()
    found = posterior.marginals(names_of(query.model, targets) if targets else None)
    if as_json:
        print(documents.marginals_json(found, posterior.log_z))
    else:
        print(terminal.show_marginals(found, query.informed, posterior.log_z, _has_unicode()))


def joint(query: Query, targets: Annotated[list[str], _SEVERAL], as_json: AsJson = False) -> None:
    """The joint posterior of some variables."""
    table = query.posterior().joint(names_of(query.model, targets))
    print(documents.joint_json(table) if as_json else terminal.show_joint(table, _has_unicode()))


def probability(
    query: Query,
    event: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL", help="Part of the event. May be repeated.")
    ] = None,
    event_one_of: Annotated[
        list[str] | None, Option(metavar="VAR=LABEL,...", help="The same, for any of some labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The posterior probability of an event."""
    if not (event or event_one_of):
        raise BadParameter("give the event with --event or --event-one-of")
    found = query.posterior().probability(findings_of(query.model, (), event or (), event_one_of or ()))
    print(documents.dump(probability=found) if as_json else f"{found:.10g}")


def z(query: Query, as_json: AsJson = False) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    log_z = query.posterior().log_z
    print(documents.z_json(log_z) if as_json else terminal.show_z(log_z))


def decode(query: Query, method: Method = None, as_json: AsJson = False) -> None:
    """A most probable assignment of all the variables."""
    decoding = query.posterior().decode(method)
    print(documents.decoding_json(decoding) if as_json else terminal.show_decoding(decoding, query.informed))


def top(query: Query, count: Count = 5, as_json: AsJson = False) -> None:
    """The most probable assignments, in order."""
    found = query.posterior().top(count)
    print(documents.top_json(found) if as_json else terminal.show_top(found))


def max_marginals(query: Query, as_json: AsJson = False) -> None:
    """For each label of each variable, the log score of the best assignment that has it."""
    found = query.posterior().max_marginals()
    print(documents.max_marginals_json(found) if as_json else terminal.show_max_marginals(found))


def marginal_map(query: Query, targets: Annotated[list[str], _SEVERAL], as_json: AsJson = False) -> None:
    """The most probable joint state of some variables, with the rest summed out."""
    decoding = query.posterior().marginal_map(names_of(query.model, targets))
    print(documents.decoding_json(decoding) if as_json else terminal.show_decoding(decoding, query.informed))


def information(query: Query, target: Target, as_json: AsJson = False) -> None:
    """What to observe next: the unobserved variables, by their mutual information with a target."""
    found = query.posterior().information(name_of(query.model, target))
    print(documents.dump(information=found) if as_json else terminal.show_information(found, _has_unicode()))


def impacts(query: Query, target: Target, as_json: AsJson = False) -> None:
    """How far each finding moves a target."""
    posterior, name = query.posterior(), name_of(query.model, target)
    found = posterior.impacts(name)
    print(documents.impacts_json(found) if as_json else terminal.show_impacts(found, posterior[name]))


def sensitivity(
    query: Query,
    target: Annotated[
        str, Option("--target", "-t", metavar="VAR=LABEL", help="The probability of interest.")
    ],
    count: Count = 10,
    as_json: AsJson = False,
) -> None:
    """The table entries that a posterior probability depends on most."""
    ((name, label),) = findings_of(query.model, (), [target], ()).items()
    found = query.posterior().sensitivity(name, label)
    show = documents.sensitivity_json if as_json else terminal.show_sensitivity
    print(show(found.probability, found.top(count)))


def plan(query: Query, as_json: AsJson = False) -> None:
    """The width, operations and memory that inference will take, without running it."""
    cost = estimate(query.model, query.findings, likelihoods=query.likelihoods, **query.options)
    print(documents.cost_json(cost) if as_json else terminal.show_cost(cost))
