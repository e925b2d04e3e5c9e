"""The command `sepset fit`."""

import re
import sys
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from sepset.cli.case_options import CasesFile, Columns
from sepset.cli.options import AsJson, Prior, SequenceColumn, TimeColumn
from sepset.cli.overwriting import rehearse_saving
from sepset.cli.query import PlannedModel
from sepset.cli.signatures import Option
from sepset.formats import save
from sepset.learning.fit import fit as fit_model
from sepset.learning.options import MAX_ITERATIONS, PENALTY, STARTS, TOLERANCE
from sepset.model.model import Model, outline_of
from sepset.runtime.errors import ModelError, listing
from sepset.temporal.dynamic_model import programs_of
from sepset.views.json_documents import dump

_NAMING = "each a child, a scope such as A+B, a pattern such as '*+*', or positions such as @4 or @4-9"
_fitting = partial(Option, panel="Fitting")


def fit(
    source: PlannedModel,
    table: CasesFile,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A file for the fitted model.")],
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    weights: Annotated[
        str | None, _fitting(metavar="COLUMN", help="How many cases each row stands for.")
    ] = None,
    fixed: Annotated[
        list[str] | None, _fitting(metavar="FACTOR,...", help=f"Factors to leave as they are: {_NAMING}.")
    ] = None,
    tied: Annotated[
        list[str] | None, _fitting(metavar="FACTOR,...", help="Factors that get one table. May be repeated.")
    ] = None,
    prior: Prior = "auto",
    confidence: Annotated[
        float | None, _fitting(metavar="COUNT", help="Take each given row as a prior of this many cases.")
    ] = None,
    update: Annotated[
        bool, Option(help="Add to the counts that the model has kept.", panel="Fitting")
    ] = False,
    penalty: Annotated[
        float | None,
        _fitting(metavar="WEIGHT", help=f"The L2 penalty of a Markov network. By default, {PENALTY:g}."),
    ] = None,
    tolerance: Annotated[
        float, _fitting(metavar="GRADIENT", help="Stop once the gradient is this small.")
    ] = TOLERANCE,
    max_iterations: Annotated[int, _fitting(metavar="COUNT", help="Stop after this many.")] = MAX_ITERATIONS,
    starts: Annotated[int, _fitting(metavar="COUNT", help="Random starts for hidden variables.")] = STARTS,
    seed: Annotated[int, _fitting(metavar="NUMBER", help="Chooses those starts.")] = 0,
    column: Columns = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Do not list the iterations.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fit a model's tables to a table of cases."""
    file = source.file
    if file.network:
        raise ModelError(
            "a decision network cannot be fitted; fit its chance variables as a Bayesian network"
        )
    model: Any = file.dynamic or file.named
    is_directed = file.named.is_bayesian or file.dynamic is not None
    kept = [number for text in fixed or [] for number in _factors_of(file.named, text, is_directed)]
    groups = [_factors_of(file.named, text, is_directed) for text in tied or []]
    rehearse_saving(model, output)
    variables = programs_of(model).template.variables if file.dynamic else outline_of(model).variables
    # Sequences are held in memory, since one's last row may be anywhere.
    results = None if file.dynamic else 0
    with table.opened(variables, column, file.encoding, source.options["memory"], results) as cases:
        fitted = fit_model(
            model,
            cases,
            sequence=sequence,
            time=time,
            weights=weights,
            fixed=kept,
            tied=groups,
            prior=prior,
            confidence=confidence,
            update=update,
            penalty=penalty,
            tolerance=tolerance,
            max_iterations=max_iterations,
            starts=starts,
            seed=seed,
            progress=None if quiet else partial(print, file=sys.stderr),
            **table.options,
            **source.options,
        )
    save(fitted, output)
    report = fitted.fit_report
    iterations = [iteration._asdict() for iteration in report.iterations]
    fields = report._asdict() | {"iterations": iterations, "log_likelihood": report.log_likelihood}
    print(dump(**fields) if as_json else report)


def _factors_of(model: Model, text: str, is_directed: bool) -> list[int]:
    """The positions of the factors that an argument names."""
    variables, tables = outline_of(model)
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
