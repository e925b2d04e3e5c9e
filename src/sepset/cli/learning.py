"""The command that learns a model from a raw table."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from sepset.cases.cells import MAY_BE_THOUSANDS, is_gap
from sepset.cases.columns import column_named
from sepset.cli.cases import Cases, Encoding, Sheet, telling_how_read
from sepset.cli.fitting import rehearse_saving
from sepset.cli.limits import Memory, Threads, WorkLimit
from sepset.cli.lists import items_of, lists_by_name
from sepset.cli.questions import AsJson
from sepset.engine.job import WORK_LIMIT
from sepset.formats import save
from sepset.formats.tables.cases import read_cases
from sepset.learning.options import MAX_TREEWIDTH, PRIOR, QUANTILES, SAMPLE_SIZE, SCORES, STRUCTURES
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.printing import counted, printable
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.views.documents import dump
from sepset.views.progress import progress_bar


def _in(panel: str, metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


_Texts = list[str] | None
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$"


def learn(
    cases: Cases,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="A file for the model, such as m.json.")
    ],
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")
    ] = None,
    structure: Annotated[
        str | None, _in("Structure", "|".join(STRUCTURES), "How to find the edges. By default, search.")
    ] = None,
    edge: Annotated[
        _Texts, _in("Structure", "PARENT,CHILD", "Give the edges instead. May be repeated.")
    ] = None,
    required: Annotated[
        _Texts, _in("Structure", "PARENT,CHILD", "An edge that the search must keep.")
    ] = None,
    forbidden: Annotated[_Texts, _in("Structure", "PARENT,CHILD", "An edge that it must not add.")] = None,
    score: Annotated[
        str | None, _in("Structure", "|".join(SCORES), "What it maximises. By default, bic.")
    ] = None,
    equivalent_sample_size: Annotated[
        float | None, _in("Structure", "COUNT", f"The prior of bdeu. By default, {SAMPLE_SIZE:g}.")
    ] = None,
    max_treewidth: Annotated[
        int | None, _in("Structure", "WIDTH", f"The search's limit. By default, {MAX_TREEWIDTH}.")
    ] = None,
    bins: Annotated[
        int | None, _in("Columns", "COUNT", f"Quantiles for numbers. With no target, {QUANTILES} by default.")
    ] = None,
    cuts: Annotated[
        _Texts, _in("Columns", "COLUMN=NUMBER,...", "The edges between a column's intervals.")
    ] = None,
    categorical: Annotated[
        _Texts, _in("Columns", "COLUMN", "A column of labels, whatever it looks like.")
    ] = None,
    labels: Annotated[_Texts, _in("Columns", "COLUMN=LABEL,...", "A column's labels, in order.")] = None,
    ignore: Annotated[_Texts, _in("Columns", "COLUMN", "A column to leave out.")] = None,
    weights: Annotated[str | None, _in("Columns", "COLUMN", "How many cases each row stands for.")] = None,
    prior: Annotated[
        float | None, _in("Fitting", "COUNT", f"Added to each count. By default, {PRIOR:g}.")
    ] = None,
    memory: Memory = None,
    threads: Threads = None,
    work_limit: WorkLimit = WORK_LIMIT,
    sheet: Sheet = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Learn a Bayesian network from a raw table."""
    from sepset.learning import raw_tables

    if edge and structure:
        raise BadParameter("give either --structure or --edge")
    edges_by_column = {
        column: [*map(_number, parts)] for column, parts in lists_by_name(cuts, "COLUMN=NUMBER")
    }
    labels_by_column = dict(lists_by_name(labels, "COLUMN=LABEL"))
    rehearse_saving(Model.bayesian({"x": 2}, [Factor.blank(["x"])]), output)

    def name_row(row: int) -> str:
        return f"{cases}, row {row + 1} below the header"

    with telling_how_read():
        frame = _whole_table(cases, sheet, encoding, memory, name_row)
        as_written = {column_named(name, frame.columns) for name in [*(categorical or ()), *labels_by_column]}
        frame = frame.with_columns(_typed(cells) for cells in frame if cells.name not in as_written)
        model = raw_tables.learn(
            raw_tables.TableOfFile(frame, name_row),
            _edges(edge) or structure or "search",
            target,
            bins=bins,
            cuts=edges_by_column,
            categorical=categorical or (),
            labels=labels_by_column,
            ignore=ignore or (),
            weights=weights,
            score=score,
            equivalent_sample_size=equivalent_sample_size,
            max_treewidth=max_treewidth,
            required=_edges(required),
            forbidden=_edges(forbidden),
            prior=prior,
            memory=memory,
            threads=threads,
            work_limit=work_limit,
        )
    save(model, output)
    _describe(model, as_json)


def _whole_table(
    path: Path, sheet: str | None, encoding: str | None, memory: str | None, name_row: Any
) -> Any:
    frames: list[Any] = []
    with progress_bar("Reading") as show, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "left out .* empty rows")  # They would change nothing here.
        for frame, unreadable, done in read_cases(path, None, sheet, encoding, memory):
            if unreadable:
                row = min(unreadable)
                raise EvidenceError(f"{name_row(sum(map(len, frames)) + row)}: {unreadable[row]}")
            frames.append(frame)
            show(done)
    import polars as pl

    return pl.concat(frames)


def _typed(cells: Any) -> Any:
    """A column of text as numbers, if it has no other reading. That is many times quicker to learn from."""
    import polars as pl

    if cells.dtype != pl.String:
        return cells
    text = cells.alias("")  # Polars would take a name like ^id$ for a pattern.
    is_number = text.str.contains(_PLAIN_NUMBER)
    if not (is_number.any() and all(map(is_gap, text.filter(~is_number).unique()))):
        return cells
    decimals = text.filter(text.str.contains(".", literal=True))
    if len(decimals) and decimals.str.contains(f"^{MAY_BE_THOUSANDS.pattern}$").all():
        return cells
    return text.cast(pl.Float64, strict=False).alias(cells.name)


def _describe(model: Model, as_json: bool) -> None:
    report, variables = model.fit_report, model.variables
    assert report is not None
    edges = [(parent, child) for child in variables for parent in model.parents(child)]
    if as_json:
        fields = {"rows": report.rows, "log_likelihood": report.log_likelihood}
        print(dump(variables=dict(variables), edges=edges, unused_columns=report.unused_columns, **fields))
        return
    for name, labels in variables.items():
        parents = ", ".join(map(str, model.parents(name)))
        print(printable(f"{name} ({counted(len(labels), 'state')})" + f" <- {parents}" * bool(parents)))
    print(report)


def _edges(arguments: _Texts) -> list[tuple[str, str]] | None:
    if wrong := [text for text in arguments or () if len(items_of(text)) != 2]:
        raise ModelError(f"expected PARENT,CHILD, not {wrong[0]!r}")
    return [(parent, child) for parent, child in map(items_of, arguments)] if arguments else None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ModelError(f"the cut {text!r} is not a number") from None
