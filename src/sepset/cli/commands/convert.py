"""The command `sepset convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sepset.cli.query import Interventions, ModelFile
from sepset.cli.typed_names import intervened, intervened_network
from sepset.formats import save
from sepset.runtime.errors import ModelError


def convert(
    source: ModelFile,
    output: Annotated[
        Path, Argument(metavar="OUT", help="A BIF, XMLBIF, NET, XDSL, DNE, UAI, FG, GR, JSON or XLSX file.")
    ],
    do: Interventions = None,
    unroll: Annotated[
        int | None,
        Option(metavar="STEPS", help="Write this many steps of a dynamic model as a Bayesian network."),
    ] = None,
) -> None:
    """Write a model in another format."""
    if unroll is not None:
        if source.dynamic is None:
            raise ModelError(f"{source.path}: is not a dynamic model, so it cannot be unrolled")
        save(intervened(source.dynamic.unroll(unroll), do), output)
    elif source.dynamic and not do:
        save(source.dynamic, output)
    else:
        save(
            intervened_network(source.network, do) if source.network else intervened(source.model, do), output
        )
