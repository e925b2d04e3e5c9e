"""Check the options of `learn` against a raw table, and set up its reading."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sepset.cases.headings import column_named
from sepset.cases.matching import TableOptions, with_roles
from sepset.cases.reading import Reading
from sepset.cases.table import table_of
from sepset.engine.job import WORK_LIMIT
from sepset.inference.settings import Memory, check_count
from sepset.learning.columns import Binning, ColumnOptions, infer_schema
from sepset.learning.structures import Edges, SearchOptions, Structure
from sepset.model.variables import Index, Name
from sepset.runtime.errors import EvidenceError, ModelError


class LearnOptions(NamedTuple):
    """The options of `learn`, whose docstring describes them."""

    structure: str | Edges = "search"
    target: Name = None
    sequence: Any = None
    time: Any = None
    bins: int | None = None
    cuts: Mapping[Name, Binning] | None = None
    categorical: Iterable[Name] = ()
    labels: Mapping[Name, Iterable[Any]] | None = None
    ignore: Iterable[Name] = ()
    missing: Any = None
    decimal: str | None = None
    weights: Any = None
    score: str | None = None
    equivalent_sample_size: float | None = None
    max_treewidth: int | None = None
    max_parents: int | None = None
    required: Edges | None = None
    forbidden: Edges | None = None
    tiers: Iterable[Iterable[Name]] | None = None
    prior: float | str | None = "auto"
    memory: Memory = None
    threads: int | None = None
    work_limit: float = WORK_LIMIT


def read_raw_table(
    frame: Any, options: LearnOptions, keeps_numbers: bool = False
) -> tuple[Reading, Structure]:
    """The table under the schema that its cells suggest, and the structure that is asked for."""
    table = table_of(frame)
    names, bins = table.names, options.bins
    if not (names and len(table.whole().lines)):
        raise EvidenceError(
            f"the table has no {'rows' if names else 'columns'}, so there is nothing to learn"
        )
    if repeated := Index(names).repeated():
        raise EvidenceError(f"the table has more than one column {repeated[0]!r}")
    target = None if options.target is None else column_named(options.target, names)
    is_dynamic = options.sequence is not None or options.time is not None
    if is_dynamic and options.weights is not None:
        raise ModelError("the fit of a dynamic model takes no weights=")
    search = SearchOptions(*(getattr(options, name) for name in SearchOptions._fields))
    wanted = Structure(options.structure, target, search, names, is_dynamic)
    ignored = _columns(options.ignore, names)
    given = TableOptions(
        None, ignored, options.missing, options.decimal, options.weights, options.sequence, options.time
    )
    table, roles = with_roles(table, given)
    ignored = ignored | {table.names[at] for at in roles.values()}
    if isinstance(bins, Iterable):
        raise ModelError("bins is a number of quantiles; give the edges of each column with cuts=")
    if bins is not None and not check_count(bins, "bins"):
        raise ModelError("bins must be at least 1")
    cuts, labels = _by_column(options.cuts, "cuts", names), _by_column(options.labels, "labels", names)
    categorical = _columns(options.categorical, names)
    needed = {*wanted.needed, *cuts, *labels, *categorical, *([] if target is None else [target])}
    if both := [name for name in names if name in needed and name in ignored]:
        raise ModelError(
            f"{both[0]!r} is named as a variable, but is ignored or holds the weights, ids or times"
        )
    columns = ColumnOptions(
        target, bins, cuts, labels, categorical, ignored, needed, keeps_numbers, wanted.kind == "auto"
    )
    return Reading(infer_schema(table, roles, given, columns), table), wanted


def _columns(given: Iterable[Name], names: list[Any]) -> set[Name]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return {column_named(name, names) for name in listed}


def _by_column(given: Any, role: str, names: list[Any]) -> dict[Name, Any]:
    if not isinstance(given, Mapping | None):
        raise ModelError(f"{role} must be a mapping with columns as its keys, not {given!r}")
    return {column_named(name, names): value for name, value in (given or {}).items()}
