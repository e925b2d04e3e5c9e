"""Learn a Bayesian network from a raw table: its variables, its edges and its tables."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from sepset.cases.headings import column_named
from sepset.cases.matching import TableOptions, with_roles
from sepset.cases.observations import observations_in
from sepset.cases.reading import Reading
from sepset.cases.table import table_of
from sepset.engine.job import WORK_LIMIT
from sepset.inference.settings import Limits, Memory, check_count
from sepset.learning.columns import Binning, ColumnOptions, infer_schema
from sepset.learning.fitter import Fitter, require_room_to_fit
from sepset.learning.options import Options
from sepset.learning.structures import Edges, SearchOptions, Structure
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.variables import Index, Name
from sepset.runtime.errors import EvidenceError, ModelError
from sepset.runtime.memory import parse_bytes


def learn(
    frame: Any,
    structure: str | Edges = "search",
    target: Name = None,
    *,
    bins: int | None = None,
    cuts: Mapping[Name, Binning] | None = None,
    categorical: Iterable[Name] = (),
    labels: Mapping[Name, Iterable[Any]] | None = None,
    ignore: Iterable[Name] = (),
    missing: Any = None,
    decimal: str | None = None,
    weights: Any = None,
    score: str | None = None,
    equivalent_sample_size: float | None = None,
    max_treewidth: int | None = None,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    prior: float | None = None,
    memory: Memory = None,
    threads: int | None = None,
    work_limit: float = WORK_LIMIT,
    _keeps_numbers: bool = False,
) -> Model:
    """Learn a Bayesian network from a raw table: its variables, its edges and its tables.

    Arrows do not imply causation. Columns of ids, dates or free text are dropped. The logger "sepset.cases"
    reports how each column is treated, with a warning if it is dropped.

    Parameters
    ----------
    frame
        A pandas, Polars or PyArrow table with a case in each row. Cells may be empty.
    structure
        "search" for a tabu search, "tree" for the Chow-Liu tree, "naive" for naive Bayes, "tan" for
        tree-augmented naive Bayes, or a list of (parent, child).
    target
        The column to predict. Numeric columns are discretised to predict it, or without one into 5 quantiles.
    bins
        Discretise numeric columns into this many quantiles, with or without a target.
    cuts
        For some columns, the edges between their intervals, or `Intervals`, or a number of quantiles.
    categorical, labels, ignore
        Columns whose cells are labels whatever they look like, the labels of some columns in order, and
        columns to leave out.
    missing, decimal, weights, prior
        As for `fit`.
    score, equivalent_sample_size
        What the search maximises: "bic" by default, or "bdeu" with a prior of this many cases, by default 1.
    max_treewidth
        The search keeps the treewidth within this. It is 8 by default.
    required, forbidden
        Lists of (parent, child) that the search must and must not have.
    memory, threads, work_limit
        As for `fit`.

    Returns
    -------
    Model
        The fitted network, which reads the same raw table.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"sky": ["grey", "blue"] * 20, "rain": [7.5, 0.0] * 20})
    >>> learn(days, "naive", target="sky").table("rain").values.round(2)
    array([[0.95, 0.05],
           [0.05, 0.95]])
    """
    table = table_of(frame)
    names = table.names
    if not (names and len(table.whole().lines)):
        raise EvidenceError(
            f"the table has no {'rows' if names else 'columns'}, so there is nothing to learn"
        )
    if repeated := Index(names).repeated():
        raise EvidenceError(f"the table has more than one column {repeated[0]!r}")
    target = None if target is None else column_named(target, names)
    search = SearchOptions(score, equivalent_sample_size, max_treewidth, required, forbidden)
    wanted = Structure(structure, target, search, names)
    given = TableOptions(missing=missing, decimal=decimal, weights=weights)
    table, roles = with_roles(table, given)
    ignored = _columns(ignore, names) | {table.names[at] for at in roles.values()}
    if isinstance(bins, Iterable):
        raise ModelError("bins is a number of quantiles; give the edges of each column with cuts=")
    if bins is not None and not check_count(bins, "bins"):
        raise ModelError("bins must be at least 1")
    cuts, labels = _by_column(cuts, "cuts", names), _by_column(labels, "labels", names)
    categorical = _columns(categorical, names)
    needed = {*wanted.needed, *cuts, *labels, *categorical, *([] if target is None else [target])}
    if both := [name for name in names if name in needed and name in ignored]:
        raise ModelError(f"{both[0]!r} is named as a variable, but is ignored or holds the weights")
    options = ColumnOptions(target, bins, cuts, labels, categorical, ignored, needed, _keeps_numbers)

    reading = Reading(infer_schema(table, roles.get("weights"), given, options), table)
    variables, (cases, rows) = reading.schema.variables, observations_in(reading)
    parents = wanted.parents(variables, cases)
    # Even a blank table takes its room in a model, so the budget comes first.
    sizes = (math.prod(variables.cardinalities[[*own, child]].tolist()) for child, own in enumerate(parents))
    require_room_to_fit(sum(sizes), "counting", parse_bytes(memory))
    blanks = [Factor.blank(variables.named([*own, child])) for child, own in enumerate(parents)]
    limits = Limits(memory=memory, threads=threads, work_limit=work_limit)
    fitter = Fitter(Model.bayesian(variables, blanks), Options(prior=prior), None, **limits)
    return fitter.fit_observations(reading, cases, rows, None)


def _columns(given: Iterable[Name], names: list[Any]) -> set[Name]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return {column_named(name, names) for name in listed}


def _by_column(given: Any, role: str, names: list[Any]) -> dict[Name, Any]:
    if not isinstance(given, Mapping | None):
        raise ModelError(f"{role} must be a mapping with columns as its keys, not {given!r}")
    return {column_named(name, names): value for name, value in (given or {}).items()}
