"""Learn a Bayesian network from a raw table: its variables, its edges and its tables."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.cases.columns import column_named
from sepset.cases.frames import column_names
from sepset.cases.observations import ObservationReader
from sepset.cases.reader import plainly_encoded
from sepset.cases.weights import WeightReader, listed_weights, names_a_column
from sepset.engine.job import WORK_LIMIT
from sepset.inference.settings import Memory, check_count
from sepset.learning.columns import Binning, ColumnOptions, choose_variables
from sepset.learning.fitter import Fitter
from sepset.learning.options import Options
from sepset.learning.structures import Edges, SearchOptions, Structure
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.variables import Index, Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError


class TableOfFile(NamedTuple):
    """A frame that `learn` takes from the command, with the words for a row's position in an error."""

    frame: Any
    name_row: Callable[[int], str]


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
    weights, prior
        As for `fit`.
    score, equivalent_sample_size
        What the search maximises: "bic" by default, or "bdeu" with a prior of so many cases, by default 1.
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
    frame, name_row = frame if isinstance(frame, TableOfFile) else (frame, "row {} (counting from 0)".format)
    names = column_names(frame)
    if not (len(frame) and names):
        raise EvidenceError(
            f"the table has no {'rows' if names else 'columns'}, so there is nothing to learn"
        )
    if repeated := Index(names).repeated():
        raise EvidenceError(f"the table has more than one column {repeated[0]!r}")
    target = None if target is None else column_named(target, names)
    search = SearchOptions(score, equivalent_sample_size, max_treewidth, required, forbidden)
    wanted = Structure(structure, target, search, names)
    ignored = _columns(ignore, names)
    if weights is not None and names_a_column(weights):
        ignored.add(weights := column_named(weights, names))
    options = _column_options(
        names, target, bins, cuts, labels, _columns(categorical, names), ignored, wanted.needed
    )

    variables, encoded = choose_variables(frame, _rough_weights(frame, weights, names), options)
    reader = ObservationReader(
        variables, weights, None, [name for name in names if name not in variables], name_row
    )
    reader.add(frame, encoded=encoded)
    parents = wanted.parents(variables, reader.observations())
    blanks = [Factor.blank(variables.named([*own, child])) for child, own in enumerate(parents)]
    fitter = Fitter(
        Model.bayesian(variables, blanks),
        Options(prior=prior),
        None,
        memory=memory,
        threads=threads,
        work_limit=work_limit,
    )
    return fitter.fit(reader, None)[0]


def _columns(given: Iterable[Name], names: list[Any]) -> set[Name]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return {column_named(name, names) for name in listed}


def _by_column(given: Any, role: str, names: list[Any]) -> dict[Name, Any]:
    if not isinstance(given, Mapping | None):
        raise ModelError(f"{role} must be a mapping with columns as its keys, not {given!r}")
    return {column_named(name, names): value for name, value in (given or {}).items()}


def _column_options(
    names: list[Any],
    target: Name,
    bins: int | None,
    cuts: Any,
    labels: Any,
    categorical: set[Name],
    ignored: set[Name],
    in_edges: set[Name],
) -> ColumnOptions:
    if isinstance(bins, Iterable):
        raise ModelError("bins is a number of quantiles; give the edges of each column with cuts=")
    if bins is not None and not check_count(bins, "bins"):
        raise ModelError("bins must be at least 1")
    cuts, labels = _by_column(cuts, "cuts", names), _by_column(labels, "labels", names)
    needed = {*in_edges, *cuts, *labels, *categorical, *([] if target is None else [target])}
    if both := [name for name in names if name in needed and name in ignored]:
        raise ModelError(f"{both[0]!r} is named as a variable, but is ignored or holds the weights")
    return ColumnOptions(target, bins, cuts, labels, categorical, ignored, needed)


def _rough_weights(frame: Any, weights: Any, names: list[Any]) -> Floats:
    """A bad weight counts as 1 for now. The reader of the cases then refuses it, and says where it is."""
    if weights is None:
        return np.ones(len(frame))
    if names_a_column(weights):
        values, codes = plainly_encoded(frame, names.index(weights))
        numbers = WeightReader().numbers(values)[codes]
    else:
        numbers = listed_weights(weights, frame)
    if not numbers.any():
        raise EvidenceError("every weight is zero, so there is nothing to learn")
    return np.where((numbers >= 0) & (numbers < np.inf), numbers, 1.0)
