"""The command `sepset explain`."""

from pathlib import Path
from typing import Annotated

from sepset.cli.options import Around
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.streams import has_unicode
from sepset.cli.typed_names import names_of
from sepset.views import explanation, pictures


def explain(
    query: Query,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PAGE", help="An HTML page to step through, in place of text."),
    ] = None,
    maximize: Annotated[bool, Option("--max", help="Maximise, and trace back a best assignment.")] = False,
    around: Around = None,
    limit: Annotated[int, Option(metavar="COUNT", help="The most steps to show.")] = explanation.MOST_SHOWN,
) -> None:
    """Variable elimination and the junction tree, step by step."""
    if output:
        pictures.check_extension(output, explanation.PAGE_EXTENSIONS)
    steps = explanation.explain(
        query.model.annotate(title=query.model.title or query.file.path.name),
        evidence=query.findings,
        likelihoods=query.likelihoods,
        maximize=maximize,
        around=names_of(query.model, around or ()),
        limit=limit,
        **query.options,
    )
    if output:
        steps.save(output)
    else:
        print(steps.text(has_unicode()))
