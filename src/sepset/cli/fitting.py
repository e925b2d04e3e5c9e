"""The command that fits a model to a table of cases."""

import re
import sys
import warnings
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from sepset.cases.columns import ColumnMatcher
from sepset.cli.cases import Cases, Columns, Ignored, Sheet, telling_how_read
from sepset.cli.query import PlannedModel
from sepset.cli.questions import AsJson
from sepset.cli.spelling import columns_of
from sepset.cli.tracking import SequenceColumn
from sepset.formats import save
from sepset.formats.source import extension
from sepset.formats.tables.cases import read_cases
from sepset.formats.tables.steps import read_steps, require_readable
from sepset.learning.options import MAX_ITERATIONS, PENALTY, PRIOR, STARTS, TOLERANCE, Options
from sepset.model.model import Model, as_structure, outline_of
from sepset.runtime.errors import FormatError, ModelError, listing
from sepset.runtime.files import writable_status, write_error
from sepset.temporal.dynamic_model import DynamicModel, programs_of
from sepset.views.documents import dump
from sepset.views.progress import progress_bar

_NAMING = "each a child, a scope such as A+B, a pattern such as '*+*', or positions such as @4 or @4-9"


def _fitting(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Fitting")


def fit(
    source: PlannedModel,
    cases: Cases,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A file for the fitted model.")],
    sequence: SequenceColumn = None,
    weights: Annotated[
        str | None, _fitting(metavar="COLUMN", help="How many cases each row stands for.")
    ] = None,
    fixed: Annotated[
        list[str] | None, _fitting(metavar="FACTOR,...", help=f"Factors to leave as they are: {_NAMING}.")
    ] = None,
    tied: Annotated[
        list[str] | None, _fitting(metavar="FACTOR,...", help="Factors that get one table. May be repeated.")
    ] = None,
    prior: Annotated[
        float | None,
        _fitting(metavar="COUNT", help=f"Added to each count of a Bayesian network. By default, {PRIOR:g}."),
    ] = None,
    confidence: Annotated[
        float | None, _fitting(metavar="COUNT", help="Take each given row as a prior of so many cases.")
    ] = None,
    update: Annotated[
        bool, Option("--update", help="Add to the counts that the model has kept.", rich_help_panel="Fitting")
    ] = False,
    penalty: Annotated[
        float | None,
        _fitting(metavar="WEIGHT", help=f"The L2 penalty of a Markov network. By default, {PENALTY:g}."),
    ] = None,
    tolerance: Annotated[
        float, _fitting(metavar="GRADIENT", help="Stop once the gradient is this small.")
    ] = TOLERANCE,
    max_iterations: Annotated[int, _fitting(metavar="COUNT", help="Stop after so many.")] = MAX_ITERATIONS,
    starts: Annotated[int, _fitting(metavar="COUNT", help="Random starts for hidden variables.")] = STARTS,
    seed: Annotated[int, _fitting(metavar="NUMBER", help="Chooses those starts.")] = 0,
    column: Columns = None,
    ignore: Ignored = None,
    sheet: Sheet = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Do not list the iterations.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fit a model's tables to a table of cases."""
    from sepset.cases.observations import ObservationReader
    from sepset.learning.fitter import Fitter
    from sepset.learning.sequences import SequenceFitter

    if source.network:
        raise ModelError(
            "a decision network cannot be fitted; fit its chance variables as a Bayesian network"
        )
    model = source.named if source.dynamic else source.model
    is_directed = model.is_bayesian or source.dynamic is not None
    kept = [number for text in fixed or [] for number in _factors_of(model, text, is_directed)]
    groups = [_factors_of(model, text, is_directed) for text in tied or []]
    options = Options(
        kept, groups, prior, penalty, tolerance, max_iterations, starts, seed, confidence, update
    )
    tell = None if quiet else partial(print, file=sys.stderr)
    fitted: Model | DynamicModel
    if dynamic := source.dynamic:
        steps_fitter = SequenceFitter(dynamic, options, weights, **source.options)
        rehearse_saving(dynamic, output)
        matcher = ColumnMatcher(
            programs_of(dynamic).template.variables, columns_of(model, column or []), ignore or []
        )
        with telling_how_read():
            steps = read_steps(
                dynamic, cases, matcher, sequence, sheet, source.encoding, source.options["memory"]
            )
        fitted, report = steps_fitter.fit(require_readable(steps, cases), tell)
    elif sequence is not None:
        raise ModelError(f"{source.path}: is not a dynamic model, so it has no use for --sequence")
    else:
        fitter = Fitter(model, options, **source.options)
        rehearse_saving(model, output)
        reader = ObservationReader(
            fitter.variables,
            weights,
            columns_of(model, column or []),
            ignore or [],
            lambda row: f"{cases}, row {row + 1} below the header",
        )
        with telling_how_read(), progress_bar("Reading") as show, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "left out .* empty rows")  # They would change nothing here.
            for frame, unreadable, done in read_cases(
                cases, reader.matcher, sheet, source.encoding, source.options["memory"]
            ):
                reader.add(frame, unreadable)
                show(done)
        fitted, report = fitter.fit(reader, tell)
    save(fitted, output)
    iterations = [iteration._asdict() for iteration in report.iterations]
    fields = report._asdict() | {"iterations": iterations, "log_likelihood": report.log_likelihood}
    print(dump(**fields) if as_json else report)


def _factors_of(model: Model, text: str, is_directed: bool) -> list[int]:
    """The positions of the factors that an argument names."""
    variables, tables, _ = outline_of(model)
    scopes = [[*map(str, variables.named(tables.scope(number)))] for number in range(len(tables.sizes))]
    names = [scope[-1] if is_directed else "+".join(scope) for scope in scopes]

    def named_by(part: str) -> list[int]:
        if found := [at for at, scope in enumerate(scopes) if part in (names[at], "+".join(scope))]:
            return found
        if span := re.fullmatch(r"@(\d{1,18})(?:-(\d{1,18}))?", part):
            first, last = int(span[1]), int(span[2] or span[1])
            return list(range(first, last + 1)) if last < len(names) else []
        return [at for at, name in enumerate(names) if fnmatchcase(name, part)]

    numbers = []
    for part in [text] if text in names else map(str.strip, text.split(",")):
        if not (found := named_by(part)):
            raise ModelError(f"{part!r} names no factor; they are @0-{len(names) - 1}, or {listing(names)}")
        numbers += found
    return numbers


def rehearse_saving(model: Model | DynamicModel, output: Path) -> None:
    """A name or a folder that cannot take the model must be refused before a long fit, not after it."""
    if extension(output) == ".gr":
        raise FormatError(f"{output}: a PACE graph holds no tables, so the fit would be lost")
    try:
        writable_status(output)
        with TemporaryDirectory(dir=output.parent) as folder, warnings.catch_warnings(action="ignore"):
            save(as_structure(model) if isinstance(model, Model) else model, Path(folder, output.name))
    except OSError as error:
        raise write_error(output, error) from None
    except FormatError as error:
        raise FormatError(str(error).replace(str(Path(folder, output.name)), str(output))) from None
