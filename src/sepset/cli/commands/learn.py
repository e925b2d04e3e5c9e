"""The command `sepset learn`."""

from pathlib import Path
from typing import Annotated, Any

from click import UsageError

from sepset.cli.case_options import CasesFile, Encoding
from sepset.cli.options import (
    AsJson,
    Memory,
    Plot,
    Prior,
    SequenceColumn,
    Threads,
    TimeColumn,
    WorkLimit,
    save_plot,
)
from sepset.cli.overwriting import rehearse_saving
from sepset.cli.signatures import Option
from sepset.cli.typed_names import items_of, lists_by_name
from sepset.engine.job import WORK_LIMIT
from sepset.formats import save
from sepset.learning.options import MAX_TREEWIDTH, QUANTILES, SAMPLE_SIZE, SCORES, STRUCTURES
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.printing import counted, printable
from sepset.model.results import ResultList
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import DynamicModel
from sepset.views import terminal
from sepset.views.json_documents import dump
from sepset.views.progress_bar import progress_bar


def _in(panel: str, metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, panel=panel)


_Texts = list[str] | None
_REPORTED = ("unused_columns", "rows", "log_likelihood", "parameters", "bic")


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
    max_parents: Annotated[int | None, _in("Structure", "COUNT", "The most parents of a variable.")] = None,
    tier: Annotated[
        _Texts, _in("Structure", "COLUMN,...", "Give one for each tier. No edge leads to an earlier one.")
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
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    prior: Prior = "auto",
    resamples: Annotated[
        int | None,
        _in("Checking", "COUNT", "Also list how often each edge is learned from so many resamples."),
    ] = None,
    seed: Annotated[int, _in("Checking", "NUMBER", "Chooses the resamples.")] = 0,
    plot: Plot = None,
    memory: Memory = None,
    threads: Threads = None,
    work_limit: WorkLimit = WORK_LIMIT,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Learn a Bayesian network from a raw table, or a dynamic one from sequences."""
    from sepset.learning import bootstrap, learn, raw_table

    if edge and structure:
        raise UsageError("give either --structure or --edge")
    if resamples is not None and (resamples < 1 or structure == "auto"):
        raise UsageError("--resamples must be at least 1, and cannot go with --structure auto")
    edges_by_column = {
        column: [*map(_number, parts)] for column, parts in lists_by_name(cuts, "COLUMN=NUMBER")
    }
    labels_by_column = dict(lists_by_name(labels, "COLUMN=LABEL"))
    options = raw_table.LearnOptions(
        _edges(edge) or structure or "search",
        target,
        sequence=sequence,
        time=time,
        bins=bins,
        cuts=edges_by_column,
        categorical=categorical or (),
        labels=labels_by_column,
        weights=weights,
        score=score,
        equivalent_sample_size=equivalent_sample_size,
        max_treewidth=max_treewidth,
        max_parents=max_parents,
        required=_edges(required),
        forbidden=_edges(forbidden),
        tiers=tier and [*map(items_of, tier)],
        prior=prior,
        memory=memory,
        threads=threads,
        work_limit=work_limit,
        **table.options,
    )
    kind: Any = Model.bayesian if sequence is None and time is None else DynamicModel
    rehearse_saving(kind({"x": 2}, [Factor.blank(["x"])]), output)
    with table.opened(None, None, encoding, memory) as cases:
        reading, wanted = raw_table.read_raw_table(cases, options)
        save(model := learn.learn_from(reading, wanted, options), output)
        strengths = None
        if resamples is not None:
            with progress_bar("Resampling") as progress:
                strengths = bootstrap.strengths_in(reading, wanted, resamples, seed, threads, progress)
    save_plot(plot, model, strengths=strengths)
    _describe(model, strengths, as_json)


def _describe(model: Model | DynamicModel, strengths: ResultList[Any] | None, as_json: bool) -> None:
    report, variables = model.fit_report, model.variables
    assert report is not None
    if as_json:
        fields = {name: getattr(report, name) for name in _REPORTED}
        if strengths is not None:
            fields["strengths"] = [each._asdict() for each in strengths]
        edges = [(parent, child) for child in variables for parent in model.parents(child)]
        print(dump(variables=dict(variables), edges=edges, **fields))
        return
    for name, labels in variables.items():
        parents = ", ".join(map(str, model.parents(name)))
        print(printable(f"{name} ({counted(len(labels), 'state')})" + (f" <- {parents}" if parents else "")))
    print(report)
    if strengths is not None:
        print(f"\n{terminal.show_rows(strengths)}")


def _edges(arguments: _Texts) -> list[tuple[str, str]] | None:
    if wrong := [text for text in arguments or () if len(items_of(text)) != 2]:
        raise ModelError(f"expected PARENT,CHILD, not {wrong[0]!r}")
    return [(parent, child) for parent, child in map(items_of, arguments)] if arguments else None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ModelError(f"the cut {text!r} is not a number") from None
