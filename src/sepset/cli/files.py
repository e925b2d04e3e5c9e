"""The commands that write files: tables of scores and of samples, models and pictures."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sepset.cases.columns import ColumnMatcher
from sepset.cli.cases import Cases, Columns, Ignored, Sheet, telling_how_read
from sepset.cli.query import Interventions, ModelFile, PlannedModel, Query
from sepset.cli.spelling import columns_of, intervened, intervened_network, names_of
from sepset.formats import save
from sepset.formats.images import read_image, write_image
from sepset.formats.tables.cases import read_cases
from sepset.formats.tables.results import write_frames, write_samples
from sepset.formats.tables.rows import Batch
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.questions.denoising import DEFAULT_SMOOTHNESS, two_tones
from sepset.model.model import Model
from sepset.model.printing import printable
from sepset.runtime.errors import ModelError
from sepset.runtime.extras import require_extra
from sepset.views.progress import progress_bar

Output = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT", help="A file, in place of CSV on standard output.")
]


def score(
    source: PlannedModel,
    cases: Cases,
    targets: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="VAR", help="A variable to score. May be repeated."),
    ] = None,
    likeliest: Annotated[bool, Option("--likeliest", help="Add each target's likeliest label.")] = False,
    output: Output = None,
    column: Columns = None,
    ignore: Ignored = None,
    sheet: Sheet = None,
    do: Interventions = None,
) -> None:
    """The targets' posteriors and the log evidence, for each row of a table."""
    model = intervened(source.model, do)
    with _reading(source, model, cases, sheet, output, "Scoring") as (tree, batches):
        names, columns = names_of(model, targets or []), columns_of(model, column or [])
        scorer = tree.scorer(names, columns, ignore or [], likeliest)
        scored = (
            scorer.score(frame, unreadable, round(len(frame) / done) if done else 0)
            for frame, unreadable, done in batches(scorer.matcher, scorer.numbers_per_row)
        )
        write_frames(scored, output)
    if scorer.failed:
        _fail(f"{scorer.failed:,} of {scorer.rows:,} rows were not scored; their status says why")


def impute(
    source: PlannedModel,
    cases: Cases,
    as_numbers: Annotated[
        bool, Option("--as-numbers", help="Write a number within each interval, in place of its label.")
    ] = False,
    output: Output = None,
    column: Columns = None,
    ignore: Ignored = None,
    sheet: Sheet = None,
) -> None:
    """Fill the gaps in each row of a table with their most probable joint labels."""
    with _reading(source, source.model, cases, sheet, output, "Filling") as (tree, batches):
        imputer = tree.imputer(columns_of(source.model, column or []), ignore or [], as_numbers)
        write_frames((imputer.impute(*batch[:2]) for batch in batches(imputer.matcher, 1)), output)
    if imputer.failed:
        _fail(imputer.shortfall(lambda row: f"row {row + 1} below the header"))


@contextmanager
def _reading(
    source: PlannedModel, model: Model, cases: Path, sheet: str | None, output: Path | None, title: str
) -> Iterator[tuple[JunctionTree, Callable[[ColumnMatcher, int], Iterator[Batch]]]]:
    """A tree, and a reader of the cases for a matcher and a number of results, that share a progress bar."""
    require_extra("polars", "tables")
    if source.network and source.network.decisions:
        print(
            "sepset: that policy is chosen with no evidence, and a row that departs from it is impossible",
            file=sys.stderr,
        )
    # The frame in hand takes the file from one share to another.
    since = until = 0.0

    def batches(matcher: ColumnMatcher, results: int) -> Iterator[Batch]:
        nonlocal since, until
        reader = read_cases(cases, matcher, sheet, source.encoding, source.options["memory"], results)
        for batch in readers.enter_context(closing(reader)):
            since, until = until, batch.done
            yield batch

    is_hidden = output is None and sys.stdout.isatty()
    with ExitStack() as readers, telling_how_read(), progress_bar(title, hidden=is_hidden) as show:
        tree = JunctionTree(
            model, **source.options, progress=lambda share: show(since + share * (until - since))
        )
        yield tree, batches


def _fail(shortfall: str) -> None:
    print(f"sepset: {printable(shortfall)}", file=sys.stderr)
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
