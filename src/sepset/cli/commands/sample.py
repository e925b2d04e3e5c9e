"""The command `sepset sample`."""

from typing import Annotated

from sepset.cli.options import Output
from sepset.cli.query import Query
from sepset.cli.signatures import Option
from sepset.formats.tables.results import write_samples


def sample(
    query: Query,
    count: Annotated[int, Option("--count", "-n", metavar="COUNT", help="How many samples.")] = 1000,
    seed: Annotated[int | None, Option(metavar="NUMBER", help="Makes the samples repeat.")] = None,
    output: Output = None,
) -> None:
    """Exact, independent samples, as a table of labels."""
    write_samples(query.posterior().sample(count, seed), output)
