"""Make the schema of a table for a model's variables."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sepset.cases.decimals import survey_decimals
from sepset.cases.headings import ADVICE, HeadingMatcher, close_names, column_named, words_of
from sepset.cases.schema import Schema
from sepset.cases.table import Table, is_listed
from sepset.cases.times import holds_times
from sepset.model.cells import reader_of
from sepset.model.notation import USUAL, Notation
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import EvidenceError, listing

# A column with no role is judged by the commonest values among its first cells.
_SAMPLED_CELLS, _SAMPLED_VALUES = 200, 20


class TableOptions(NamedTuple):
    """The caller's options for a table. `weights`, `sequence` and `time` are headings, or whole columns.

    `log_likelihoods` has, for some variables by position, the heading of each label's column.
    """

    columns: Mapping[Any, Name] | None = None
    ignore: Iterable[Any] | None = ()
    missing: Any = None
    decimal: str | None = None
    weights: Any = None
    sequence: Any = None
    time: Any = None
    log_likelihoods: Mapping[int, list[Any]] = {}

    @property
    def notation(self) -> Notation:
        """The markers of missing values, before the decimal mark is known."""
        return USUAL if self.missing is None else USUAL.with_markers(self.missing)


def with_roles(table: Table, options: TableOptions) -> tuple[Table, dict[str, int]]:
    """The table with a column for each role that was given as values, and the column of each role."""
    roles = {}
    for role in ("weights", "sequence", "time"):
        if is_listed(given := getattr(options, role)):
            is_names = isinstance(given, list | tuple) and all(type(at) is str for at in given)
            if is_names and given and set(given) <= set(table.names):
                raise EvidenceError(f"{role}= takes one column, by name or by value; join several into one")
            table, roles[role] = table.with_column(f"{role}=", given), len(table.names)
        elif given is not None:
            roles[role] = table.names.index(column_named(given, table.names))
    return table, roles


def match(
    variables: Variables,
    table: Table,
    options: TableOptions,
    targets: Collection[int] = (),
    *,
    for_fit: bool = False,
    are_steps: bool = False,
    needs_evidence: bool = True,
) -> tuple[Schema, Table]:
    """The schema, and the table as `with_roles` gives it. A target's own column is not evidence.

    A fit would hide a variable whose column it missed, so `for_fit` refuses more of the doubtful columns.
    """
    table, roles = with_roles(table, options)
    names, matcher = table.names, HeadingMatcher(variables, options.columns, options.ignore)
    logs = {at: _label_columns(variables, at, own, names) for at, own in options.log_likelihoods.items()}
    taken = {*roles.values(), *chain.from_iterable(logs.values())}
    matched = matcher.match(names, taken)
    for role, at in roles.items():
        is_named = not is_listed(getattr(options, role))
        if is_named and set(matcher.candidates(names[at])).difference(matched.values()):
            raise EvidenceError(f"the column of {role}, {names[at]!r}, is a variable's column")
    evidence = {at: variable for at, variable in matched.items() if variable not in targets}
    if needs_evidence and not evidence and not logs:
        cause = "evidence, since a target's own column never is" if matched else "a variable"
        raise EvidenceError(
            f"no column is {cause}: the table has {listing(names) or 'none'}, and the model has "
            f"{listing(variables)}; {ADVICE}"
        )
    unmatched = set(range(len(variables))).difference(targets, matched.values())
    for level in () if table.pandas_index is None else table.pandas_index.names:
        if level is not None and unmatched.intersection(matcher.candidates(level)):
            raise EvidenceError(
                f"the index {level!r} is a variable. Make it a column with reset_index(), "
                "or take its name away with rename_axis(None) if it is not evidence"
            )
    unused = [
        at for at, name in enumerate(names) if not (at in matched or at in taken or name in matcher.ignored)
    ]
    if unused and unmatched:
        _refuse_near_misses(variables, sorted(unmatched), table, unused, options.notation, for_fit)
    numeric = [at for at, variable in matched.items() if variables.labels[variable].takes_numbers]
    measured = {at: variable for at, variable in evidence.items() if variables.labels[variable].is_real}
    numeric += taken - {roles.get("sequence")}
    decimals = survey_decimals(table, numeric, options.notation, options.decimal)
    schema = Schema(
        variables,
        names,
        decimals,
        matched,
        {at: variable for at, variable in evidence.items() if at not in measured},
        logs,
        **roles,
        unused_times=columns_of_times(table, unused if are_steps else [], options.notation, "time" in roles),
        may_have_missed_column=bool(unused and unmatched),
        measured=measured,
    )
    return schema, table


def columns_of_times(
    table: Table, columns: list[int], notation: Notation, only_dates: bool
) -> tuple[int, ...]:
    """Those of some columns that hold dates or times."""
    samples = _first_cells(table, columns, notation)
    return tuple(at for at, cells in samples.items() if holds_times(table.names[at], cells, only_dates))


def label_order(variables: Variables, variable: int, headings: list[Any]) -> list[int] | None:
    """Each label's index in `headings`, or None unless they name each label exactly once."""
    reader, labels = reader_of(variables, variable), variables.labels[variable].values
    named = [reader.fits(heading) or [*chain(*map(reader.fits, words_of(heading)))] for heading in headings]
    return (
        np.argsort([*chain(*named)]).tolist()
        if sorted(named) == [[at] for at in range(len(labels))]
        else None
    )


def _label_columns(variables: Variables, variable: int, headings: list[Any], names: list[Any]) -> list[int]:
    """The column of each label's log-likelihood: by name if the headings are the labels, or else in order."""
    place = f"the log-likelihoods of {variables.names[variable]!r}"
    labels = variables.labels[variables.discrete(variable)].values
    columns = [names.index(column_named(heading, names)) for heading in headings]
    if len(set(columns)) != len(columns) or len(columns) != len(labels):
        raise EvidenceError(f"{place} need a column for each of {listing(labels)}")
    if order := label_order(variables, variable, headings):
        return [columns[at] for at in order]
    for state, heading in enumerate(headings):
        if reader_of(variables, variable).fits(heading) not in ([], [state]):
            raise EvidenceError(f"{place} go in the order {listing(labels)}, and {heading!r} is out of place")
    return columns


def _refuse_near_misses(
    variables: Variables,
    unmatched: list[int],
    table: Table,
    unused: list[int],
    notation: Notation,
    for_fit: bool,
) -> None:
    """Raise for an unused column that resembles a variable in name and labels, or `for_fit` in either."""
    spelled = {"".join(words_of(variables.names[at])): at for at in unmatched}
    close = {at: close_names(table.names[at], spelled) for at in unused}
    labelled = {tuple(variables.labels[at].values): at for at in unmatched[::-1] if for_fit}
    for at, cells in _first_cells(table, [at for at in unused if for_fit or close[at]], notation).items():
        counts = Counter(cells).most_common(_SAMPLED_VALUES)
        others = [variable for variable in labelled.values() if not variables.labels[variable].takes_numbers]
        for variable in [*close[at], *others]:
            reader, name = reader_of(variables, variable), repr(variables.names[variable])
            known = sum(
                count
                for cell, count in counts
                if (reader.numbers_in(cell) if reader.labels.is_real else reader.state(cell) >= 0)
            )
            has_labels = 2 * known > sum(count for _, count in counts)
            if variable in close[at] and (has_labels or for_fit):
                likeness = f"looks like {name}" + (
                    " and holds its labels" if has_labels else ", which has no column"
                )
            elif has_labels:
                likeness = f"holds the labels of {name}, which has no column"
            else:
                continue
            raise EvidenceError(f"the column {table.names[at]!r} is no variable, but it {likeness}; {ADVICE}")


def _first_cells(table: Table, columns: list[int], notation: Notation) -> dict[int, list[Any]]:
    """The first cells that are not missing in each of some columns, however the table is cut into batches."""
    samples: dict[int, list[Any]] = {at: [] for at in columns}
    for batch in table.batches() if columns else ():
        for at, cells in samples.items():
            if batch.columns[at].has_plain_values:
                values, codes = batch.columns[at].coded
                cells += map(values.__getitem__, codes[codes >= 0][: _SAMPLED_CELLS - len(cells)])
        if all(len(cells) == _SAMPLED_CELLS for cells in samples.values()):
            break
    return {at: [cell for cell in cells if not notation.is_marker(cell)] for at, cells in samples.items()}
