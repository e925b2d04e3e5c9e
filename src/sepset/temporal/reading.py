"""Read evidence over time from lists, arrays or a frame."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.cases.binning import bin_numbers, bin_values
from sepset.cases.cells import UNKNOWN, UNOBSERVED, CellReader
from sepset.cases.columns import ColumnMatcher, column_named
from sepset.cases.frames import column_names, encode
from sepset.cases.reader import CaseReader, plainly_encoded
from sepset.model.factor import checked_table
from sepset.model.frames import Coded
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats, SmallInts
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.temporal.sequences import Sequences, group
from sepset.temporal.template import Template

_ROW = "row {} (counting from 0)".format
_ONE_LABEL = "Pass weights as likelihoods=, and several sequences end to end with sequence="


def read_sequences(
    template: Template,
    matcher: ColumnMatcher,
    evidence: Any,
    sequence: Any = None,
    likelihoods: Mapping[Name, ArrayLike] | None = None,
    log_likelihoods: Mapping[Name, ArrayLike] | None = None,
) -> Sequences:
    """`sequence` names a column or a key that says which sequence each row is of, or is such a column."""
    states: Mapping[int, SmallInts | int]
    unused: tuple[Any, ...] = ()
    try:
        logs = _read_likelihoods(template, likelihoods, False)
        for variable, more in _read_likelihoods(template, log_likelihoods, True).items():
            if variable in logs and len(logs[variable]) != len(more):
                name = template.variables.names[variable]
                raise ModelError(f"the likelihoods and the log-likelihoods of {name!r} differ in length")
            logs[variable] = logs[variable] + more if variable in logs else more
        if evidence is None or isinstance(evidence, Mapping):
            states, ids = _read_mapping(template, matcher, evidence or {}, sequence)
        else:
            states, ids, unused = _read_frame(matcher, evidence, sequence, not logs)
    except ModelError as error:
        raise EvidenceError(str(error)) from None
    return group(template, states, logs, ids, _ROW)._replace(unused_columns=unused)


def frame_reader(
    matcher: ColumnMatcher,
    names: list[Any],
    sequence: Any,
    targets: Iterable[int] = (),
    needs_evidence: bool = True,
    also_used: Collection[int] = (),
) -> CaseReader:
    """The reader of a frame's evidence. `sequence` is the name of its column of ids, if it has one."""
    if sequence is not None:
        if matcher.candidates(sequence):
            raise EvidenceError(f"the column of sequences, {sequence!r}, is a variable's column")
        matcher.ignored.add(sequence)
    reader = CaseReader(matcher, names, set(targets), needs_evidence=needs_evidence)
    reader.report_columns(also_used)
    return reader


def unused_columns(reader: CaseReader, names: list[Any], sequence: Any) -> tuple[Any, ...]:
    """The columns that hold neither evidence nor the ids."""
    return tuple(
        name for column, name in enumerate(names) if column not in reader.evidence and name != sequence
    )


def _read_frame(
    matcher: ColumnMatcher, frame: Any, sequence: Any, needs_evidence: bool
) -> tuple[dict[int, SmallInts], Coded | None, tuple[Any, ...]]:
    if isinstance(frame, list | tuple | np.ndarray):
        raise EvidenceError(
            f"the evidence must be a frame, or a mapping from each name to its label at every step, "
            f"not a {type(frame).__name__}"
        )
    names = column_names(frame)
    if sequence is None or _is_column(sequence):
        column, ids = None, _given_ids(sequence, names)
    else:
        column = column_named(sequence, names)
        ids = plainly_encoded(frame, names.index(column))
    reader = frame_reader(matcher, names, column, needs_evidence=needs_evidence)
    cells, reasons, status = reader.read(frame)
    if status.any():
        row = int(np.flatnonzero(status)[0])
        raise EvidenceError(f"{_ROW(row)}: {reasons[status[row]]}")
    return dict(zip(reader.evidence.values(), cells, strict=True)), ids, unused_columns(reader, names, column)


def _read_mapping(
    template: Template, matcher: ColumnMatcher, given: Mapping[Name, Any], sequence: Any
) -> tuple[dict[int, SmallInts | int], Coded | None]:
    if matcher.mapped or matcher.ignored:
        raise EvidenceError("columns= and ignore= are for a frame; a mapping's keys must be variables")
    if sequence is not None and not _is_column(sequence):
        if sequence not in given:
            raise EvidenceError(f"the evidence has no key {sequence!r}; it has {listing(given)}")
        given, sequence = {name: cells for name, cells in given.items() if name != sequence}, given[sequence]
    states: dict[int, SmallInts | int] = {}
    for name, cells in given.items():
        variable = template.variables.position(name)
        reader = matcher.cells(variable)
        if variable in template.static and (reader.labels.find(cells) >= 0 or not _is_column(cells)):
            states[variable] = int(read_cells(name, reader, [cells])[0])
        elif _is_column(cells):
            states[variable] = read_cells(name, reader, cells)
        else:
            raise EvidenceError(f"{name!r} needs a list with a label or None for each step, not {cells!r}")
    return states, _given_ids(sequence, list(given))


def _given_ids(ids: Any, names: list[Any]) -> Coded | None:
    """`names` are the evidence's columns, some of which a caller may have listed as for `groupby`."""
    if ids is None:
        return None
    are_names = (
        isinstance(ids, list | tuple) and ids and all(isinstance(at, str) and at in names for at in ids)
    )
    if are_names or hasattr(ids, "columns"):
        raise EvidenceError("sequence= takes one column, by its name or its values; join several into one")
    # Coded as arrays are, a MultiIndex would keep only its first level, and dates would become integers.
    is_dated = isinstance(ids, np.ndarray) and ids.dtype.kind in "mM"
    return _coded(list(ids) if is_dated or hasattr(ids, "levels") else ids)


def read_cells(name: Name, reader: CellReader, cells: Any) -> SmallInts:
    """The state that each cell names."""
    labels, bins = reader.labels.values, reader.labels.bins
    if type(cells) is np.ndarray and cells.size and cells.dtype.kind in "iuf":
        if (
            isinstance(labels, range)
            and cells.dtype.kind != "f"
            and 0 <= cells.min() <= cells.max() < len(labels)
        ):
            return _flat(cells).astype(np.int32, copy=False)
        if bins:
            return _known(*bin_numbers(name, bins, _flat(cells)), np.arange(cells.size))
    values, codes = _coded(cells)
    if bins:
        return _known(*bin_values(name, bins, reader, values), codes)
    states = np.fromiter(map(reader.state, values), np.int32, len(values))
    return _known(states, lambda at: reader.fault(name, values[at]), codes)


def _known(states: SmallInts, fault: Any, codes: NDArray[Any]) -> SmallInts:
    column: SmallInts = np.append(states, np.int32(UNOBSERVED))[codes]
    if (column == UNKNOWN).any():
        row = int((column == UNKNOWN).argmax())
        raise EvidenceError(f"{_ROW(row)}: " * (len(codes) > 1) + fault(codes[row]))
    return column


def _is_column(given: Any) -> bool:
    is_ordered = not isinstance(given, str | bytes | Mapping | set | frozenset)
    return is_ordered and isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0


def _flat(cells: NDArray[Any]) -> NDArray[Any]:
    if cells.ndim != 1 and cells.shape[1:] != (1,):
        raise EvidenceError(
            f"the evidence needs one label for each step, not an array of shape {cells.shape}. {_ONE_LABEL}"
        )
    return cells.reshape(-1)


def _coded(cells: Any) -> Coded:
    """As `encode`, for a column that is in no frame."""
    if hasattr(cells, "to_frame"):
        return encode(cells.to_frame(), 0)
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        values, codes = np.unique(_flat(np.ma.getdata(cells)), return_inverse=True)
        listed = list(values) if values.dtype == np.float32 else values.tolist()
        return listed, np.where(_flat(np.ma.getmaskarray(cells)), -1, codes)
    if isinstance(cells, np.ndarray):
        cells = _flat(cells)
    elif hasattr(cells, "to_pylist"):
        cells = cells.to_pylist()
    found: dict[tuple[type, Any], int] = {}  # With their types, since True and 1 would be one value.
    try:
        codes = np.array([found.setdefault((type(cell), cell), len(found)) for cell in cells], np.intp)
    except TypeError:
        raise EvidenceError(
            f"the evidence needs one label for each step, not a list or a set. {_ONE_LABEL}"
        ) from None
    return [cell for _, cell in found], codes


def _read_likelihoods(template: Template, given: Any, is_log: bool) -> dict[int, Floats]:
    """Their logs, by variable."""
    if not isinstance(given, Mapping | None):
        raise ModelError(
            f"{'log_' * is_log}likelihoods must be a mapping from a name to a (steps, labels) array"
        )
    return dict(_read_logs(template, name, rows, is_log) for name, rows in (given or {}).items())


def _read_logs(template: Template, name: Name, given: Any, is_log: bool) -> tuple[int, Floats]:
    variable, place = template.variables.position(name), f"the {'log-' * is_log}likelihood of {name!r}"
    labels = template.variables.labels[variable]
    if hasattr(given, "columns"):
        reader = CellReader(labels)
        states = [reader.state(column) for column in column_names(given)]
        if sorted(states) != list(range(len(labels.values))):
            raise ModelError(f"{place} needs a column for each of {listing(labels.values)}, or a plain array")
        given = np.asarray(given)[:, np.argsort(states)]
    weights = checked_table(given, is_log, place, copy=False)
    if weights.shape[1:] != (len(labels.values),):
        raise ModelError(f"{place} needs the shape (steps, {len(labels.values)}), not {weights.shape}")
    with np.errstate(divide="ignore"):
        return variable, weights if is_log else np.log(weights)
