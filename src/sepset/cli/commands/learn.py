"""The command `sepset learn`."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from sepset.cli.case_options import CasesFile, Encoding
from sepset.cli.commands.fit import rehearse_saving
from sepset.cli.limits import Memory, Threads, WorkLimit
from sepset.cli.lists import items_of, lists_by_name
from sepset.cli.options import (
    AsJson,
)
from sepset.engine.job import WORK_LIMIT
from sepset.formats import save
from sepset.learning.options import MAX_TREEWIDTH, PRIOR, QUANTILES, SAMPLE_SIZE, SCORES, STRUCTURES
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.printing import counted, printable
from sepset.runtime.errors import ModelError
from sepset.views.json_documents import dump


def _in(panel: str, metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


_Texts = list[str] | None


def learn(
    table: CasesFile,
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
    weights: Annotated[str | None, _in("Columns", "COLUMN", "How many cases each row stands for.")] = None,
    prior: Annotated[
        float | None, _in("Fitting", "COUNT", f"Added to each count. By default, {PRIOR:g}.")
    ] = None,
    memory: Memory = None,
    threads: Threads = None,
    work_limit: WorkLimit = WORK_LIMIT,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Learn a Bayesian network from a raw table."""
    from sepset.learning import learn

    if edge and structure:
        raise BadParameter("give either --structure or --edge")
    edges_by_column = {
        column: [*map(_number, parts)] for column, parts in lists_by_name(cuts, "COLUMN=NUMBER")
    }
    labels_by_column = dict(lists_by_name(labels, "COLUMN=LABEL"))
    rehearse_saving(Model.bayesian({"x": 2}, [Factor.blank(["x"])]), output)
    with table.opened(None, None, encoding, memory) as cases:
        model = learn.learn(
            cases,
            _edges(edge) or structure or "search",
            target,
            bins=bins,
            cuts=edges_by_column,
            categorical=categorical or (),
            labels=labels_by_column,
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
            **table.options,
        )
    save(model, output)
    _describe(model, as_json)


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
        print(printable(f"{name} ({counted(len(labels), 'state')})" + (f" <- {parents}" if parents else "")))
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
