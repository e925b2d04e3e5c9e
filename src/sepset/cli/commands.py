"""One function for each command."""

import sys
from typing import Annotated

from typer import Option, Typer

from sepset.cli.query import Query, with_query
from sepset.cli.spelling import name_of
from sepset.inference.orders import estimate
from sepset.inference.posterior import infer
from sepset.views import documents, terminal

app = Typer(
    help="Exact inference in Markov networks, factor graphs and Bayesian networks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Targets = Annotated[
    list[str] | None, Option("--target", "-t", metavar="VAR", help="Only this variable. May be repeated.")
]


@app.command()
@with_query
def marginals(query: Query, targets: Targets = None, as_json: AsJson = False) -> None:
    """The posterior probability of each label of each variable."""
    posterior = infer(query.model, query.findings, **query.options)
    found = posterior.marginals(
        dict.fromkeys(name_of(query.model, text) for text in targets) if targets else None
    )
    if as_json:
        print(documents.marginals_json(found, posterior.log_z))
    else:
        print(
            terminal.show_marginals(
                found, query.informed, posterior.log_z, "utf" in sys.stdout.encoding.lower()
            )
        )


@app.command()
@with_query
def z(query: Query, as_json: AsJson = False) -> None:
    """The partition function. For a Bayesian network, the probability of the evidence."""
    log_z = infer(query.model, query.findings, **query.options).log_z
    print(documents.z_json(log_z) if as_json else terminal.show_z(log_z))


@app.command()
@with_query
def decode(query: Query, as_json: AsJson = False) -> None:
    """A most probable assignment of all the variables."""
    decoding = infer(query.model, query.findings, **query.options).decode()
    print(documents.decoding_json(decoding) if as_json else terminal.show_decoding(decoding, query.informed))


@app.command()
@with_query
def plan(query: Query, as_json: AsJson = False) -> None:
    """The width, operations and memory that inference will take, without running it."""
    cost = estimate(query.model, query.findings, **query.options)
    print(documents.cost_json(cost) if as_json else terminal.show_cost(cost))
