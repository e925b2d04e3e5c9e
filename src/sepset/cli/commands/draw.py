"""The command `sepset draw`."""

from pathlib import Path
from typing import Annotated

from sepset.cli.options import Around, picture_file
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import names_of
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.orders import elimination_order
from sepset.model.conditioning import conditioned
from sepset.model.model import Model
from sepset.runtime.errors import ModelError
from sepset.views import pictures


def draw(
    query: Query,
    output: Annotated[
        Path | None,
        Option(
            "--plot",
            "--output",
            "-o",
            metavar="FILE",
            type=picture_file,
            help="An SVG, PNG or DOT file, in place of DOT on standard output.",
        ),
    ] = None,
    kind: Annotated[str | None, Option(metavar="KIND", help=f"One of: {', '.join(pictures.KINDS)}.")] = None,
    group: Annotated[
        list[str] | None, Option(metavar="VAR,VAR,...", help="The members of a super node. May be repeated.")
    ] = None,
    around: Around = None,
    limit: Annotated[int, Option(metavar="COUNT", help="The most nodes to draw.")] = pictures.MOST_NODES,
) -> None:
    """A picture of the model, its posterior, super nodes, fill-in edges or junction tree."""
    model, centre = query.named, names_of(query.named, around or ())
    subject: pictures.Subject
    compound = query.network or query.file.dynamic
    if compound and kind in (None, "directed") and not (query.informed or group):
        subject = compound
    elif kind in pictures.ORDER_KINDS:
        order = elimination_order(
            query.model, query.options["order"], query.findings, likelihoods=query.likelihoods
        )
        subject = tree = JunctionTree(conditioned(query.model, query.findings, query.likelihoods), order)
        pictures.check_unobserved(model, tree.model, centre)
    elif kind == "posterior" or (query.informed and kind is None and not group):
        subject = query.posterior()
    elif query.informed and kind in (None, *pictures.MODEL_KINDS):
        raise ModelError("evidence shows only in the kinds 'posterior', 'fill-in' and 'junction-tree'")
    else:
        subject = query.model
    picture = pictures.draw(subject, kind, groups=_groups(model, group), around=centre, limit=limit)
    if output:
        picture.save(output)
    else:
        print(picture.dot, end="")


def _groups(model: Model, arguments: list[str] | None) -> pictures.Groups | None:
    """Each group is named after its members, as `propose_groups` names them."""
    groups = [names_of(model, argument.split(",")) for argument in arguments or ()]
    return {"+".join(map(str, members)): members for members in groups} or None
