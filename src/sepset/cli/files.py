"""The commands that write files: tables of scores and of samples, models and pictures."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from sepset.cli.cases import CasesFile, Columns
from sepset.cli.flags import with_flags
from sepset.cli.query import Interventions, ModelFile, PlannedModel, Query
from sepset.cli.spelling import intervened, intervened_network, names_of
from sepset.formats import save
from sepset.formats.images import read_image, write_image
from sepset.formats.tables.results import write_frames, write_samples
from sepset.inference.planner import REUSED, Planner
from sepset.inference.questions.denoising import DEFAULT_SMOOTHNESS, two_tones
from sepset.inference.settings import check_settings
from sepset.model.model import Model, scopes_of
from sepset.model.printing import printable
from sepset.runtime.errors import ModelError
from sepset.views.progress import progress_bar

if TYPE_CHECKING:
    from sepset.cases.reading import Reading

Output = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT", help="A file, in place of CSV on standard output.")
]


def score(
    source: PlannedModel,
    table: CasesFile,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="VAR", help="A variable to score. May be repeated."),
    ] = None,
    likeliest: Annotated[bool, Option("--likeliest", help="Add each target's likeliest label.")] = False,
    output: Output = None,
    column: Columns = None,
    do: Interventions = None,
) -> None:
    """The targets' posteriors and the log evidence, for each row of a table."""
    from sepset.inference.batch.scoring import scored_frames

    model = intervened(source.model, do)
    wanted = scopes_of(model)[0].positions(names_of(model, targets or []), "the list of targets")
    with _reading(source, model, table, column, wanted, output, "Scoring") as (planner, reading):
        write_frames(_ungrouped(scored_frames(planner, reading, wanted, likeliest), reading), output)
    if reading.failed:
        fail(
            f"{reading.failed:,} of {reading.rows:,} rows were not scored. The first is {reading.first_fault}"
        )


def impute(
    source: PlannedModel,
    table: CasesFile,
    as_numbers: Annotated[
        bool, Option("--as-numbers", help="Write a number within each interval, in place of its label.")
    ] = False,
    output: Output = None,
    column: Columns = None,
) -> None:
    """Fill the gaps in each row of a table with their most probable joint labels."""
    from sepset.inference.batch.imputing import imputed_frames, unfilled_rows

    with _reading(source, source.model, table, column, [], output, "Filling") as (planner, reading):
        frames = imputed_frames(planner, reading, as_numbers)
        write_frames(frames if reading.schema.decimals.is_evident else _ungrouped(frames, reading), output)
    if reading.failed:
        fail(unfilled_rows(reading))


@contextmanager
def _reading(
    source: PlannedModel,
    model: Model,
    file: CasesFile,
    columns: list[str] | None,
    targets: list[int],
    output: Path | None,
    title: str,
) -> Iterator[tuple[Planner, "Reading"]]:
    """A planner and the cases, which share a progress bar."""
    from sepset.cases.matching import TableOptions, match
    from sepset.cases.reading import Reading

    if source.network and source.network.decisions:
        print(
            "sepset: that policy is chosen with no evidence, and a row that departs from it is impossible",
            file=sys.stderr,
        )
    variables, is_hidden = scopes_of(model)[0], output is None and sys.stdout.isatty()
    results = 1 + int(variables.cardinalities[targets].sum())
    with (
        file.opened(variables, columns, source.encoding, source.options["memory"], results) as table,
        progress_bar(title, hidden=is_hidden) as show,
    ):
        reading = Reading(*match(variables, table, TableOptions(**file.options), targets))
        settings = check_settings(
            variables,
            source.options["order"],
            **source.limits,
            progress=lambda share: show(reading.done(share)),
        )
        yield Planner(model, settings, REUSED), reading


def _ungrouped(frames: Iterator[Any], reading: "Reading") -> Iterator[Any]:
    """Frames with 61000 for a variable's 61.000 in thousands, which would be read back as a decimal."""
    schema = reading.schema
    numeric = [
        schema.names[at] for at, variable in schema.matched.items() if schema.variables.labels[variable].bins
    ]
    for frame in frames:
        columns = (column for column in frame if column.name in numeric and column.dtype.to_python() is str)
        whole = (
            column.cast(str).str.replace(r"^(\s*[+-]?[1-9]\d{0,2})\.(\d{3}\s*)$", "$1$2")
            for column in columns
        )
        yield frame.with_columns(whole) if schema.notation.thousands == "." else frame


def fail(shortfall: str) -> None:
    """End a command that has written what it could."""
    print(f"sepset: {with_flags(printable(shortfall))}", file=sys.stderr)
    raise Exit(1)


def sample(
    query: Query,
    count: Annotated[int, Option("--count", "-n", help="How many samples.")] = 1000,
    seed: Annotated[int | None, Option(help="Makes the samples repeat.")] = None,
    output: Output = None,
) -> None:
    """Exact, independent samples, as a table of labels."""
    write_samples(query.posterior().sample(count, seed), output)


def convert(
    source: ModelFile,
    output: Annotated[
        Path, Argument(metavar="OUT", help="A BIF, XMLBIF, NET, XDSL, DNE, UAI, FG, GR or JSON file.")
    ],
    do: Interventions = None,
    unroll: Annotated[
        int | None,
        Option(metavar="STEPS", help="Write so many steps of a dynamic model as a Bayesian network."),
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
