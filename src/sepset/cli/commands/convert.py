"""The command `sepset convert`."""

from pathlib import Path
from typing import Annotated

from sepset.cli.query import Interventions, ModelFile
from sepset.cli.signatures import Argument, Option
from sepset.cli.typed_names import intervened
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
    elif source.network:
        save(intervened(source.network, do), output)
    else:
        save(intervened(source.model, do), output)
