"""The command `sepset tornado`."""

from itertools import islice
from typing import Annotated

from click import UsageError

import sepset
from sepset.cli.messages import tell
from sepset.cli.options import AsJson, Count, Plot
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.cli.typed_names import findings_of
from sepset.inference.settings import check_count
from sepset.views import reviews


def tornado(
    query: Query,
    target: Annotated[
        str | None,
        Option(
            "--target", "-t", metavar="VAR=LABEL", help="A probability. By default, the expected utility."
        ),
    ] = None,
    by: Annotated[float, Option(metavar="SHARE", help="How far to lower and raise each entry.")] = 0.2,
    count: Count = 10,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """How far a probability or an expected utility moves when each entry of the tables is varied."""
    query.file.refuse_time()
    if target:
        ((name, label),) = findings_of(query.model, (), [target], ()).items()
        found = query.posterior().tornado(name, label, by)
        if query.best_policy:
            tell("that policy is held fixed while the entries vary")
    elif query.network:
        found = query.network.solve(query.findings, query.likelihoods, **query.limits).tornado(by)
    else:
        raise UsageError("the model has no utilities, so name a probability with --target VAR=LABEL")
    # The tables of policies are not the user's.
    decisions = query.network.decisions if query.network else {}
    swings = [
        *islice((each for each in found if each.variable not in decisions), check_count(count, "--count"))
    ]
    if plot:
        sepset.Picture(str(reviews.tornado_picture(found, swings))).save(plot)
    print(reviews.tornado_json(found, swings) if as_json else reviews.show_tornado(found, swings))
