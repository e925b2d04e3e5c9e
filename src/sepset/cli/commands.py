"""One function for each command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from sepset.cli.query import Query, with_query
from sepset.cli.spelling import name_of
from sepset.formats.images import read_image, write_image
from sepset.inference.denoising import DEFAULT_SMOOTHNESS, two_tones
from sepset.inference.orders import estimate
from sepset.inference.posterior import DECODING_METHODS, infer
from sepset.views import documents, terminal

app = Typer(
    help="Exact inference in Markov networks, factor graphs and Bayesian networks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Method = Annotated[
    str | None,
    Option(help=f"One of: {', '.join(DECODING_METHODS)}. The last two are not exact, and never the default."),
]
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
def decode(query: Query, method: Method = None, as_json: AsJson = False) -> None:
    """A most probable assignment of all the variables."""
    decoding = infer(query.model, query.findings, **query.options).decode(method)
    print(documents.decoding_json(decoding) if as_json else terminal.show_decoding(decoding, query.informed))


@app.command()
@with_query
def plan(query: Query, as_json: AsJson = False) -> None:
    """The width, operations and memory that inference will take, without running it."""
    cost = estimate(query.model, query.findings, **query.options)
    print(documents.cost_json(cost) if as_json else terminal.show_cost(cost))


@app.command()
def denoise(
    picture: Annotated[Path, Argument(metavar="IN", help="A noisy picture that should have two tones.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Where to write the clean picture.")
    ],
    smoothness: Annotated[
        float, Option(help="The log-reward for equal neighbours. More removes more.")
    ] = DEFAULT_SMOOTHNESS,
) -> None:
    """Clean a two-tone picture by a graph cut."""
    write_image(two_tones(read_image(picture), smoothness), output)
