"""Read evidence over time, from a table or from a mapping of lists, as sequences."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.cases.cases import Cases
from sepset.cases.frame_libraries import columns_of, index_of
from sepset.cases.matching import TableOptions, label_order, match
from sepset.cases.reading import Reading
from sepset.cases.table import Batch, Column, Table, is_listed, listed_column, shared_index, table_of
from sepset.cases.times import holds_times, times_in
from sepset.model.array_checks import checked_table
from sepset.model.cells import UNOBSERVED
from sepset.model.gaussian import log_densities
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.temporal.row_order import by_sequence, by_time, require_rising
from sepset.temporal.sequences import Sequences, group
from sepset.temporal.template import Template


def read_sequences(
    template: Template,
    evidence: Any,
    options: TableOptions,
    likelihoods: Mapping[Name, ArrayLike] | None = None,
    log_likelihoods: Mapping[Name, ArrayLike] | None = None,
    for_fit: bool = False,
) -> Sequences:
    """A frame, or a mapping of lists, as sequences. Any row that cannot be read is an error."""
    try:
        weights = [
            *_read_weights(template, likelihoods, False),
            *_read_weights(template, log_likelihoods, True),
        ]
        lengths = {place: len(logs) for place, _, logs, _ in weights}
        is_mapping = evidence is None or isinstance(evidence, Mapping)
        if isinstance(evidence, list | tuple | np.ndarray) and not isinstance(evidence, Table):
            kind = type(evidence).__name__
            raise ModelError(f"the evidence must be a frame, or a mapping from names to labels, not a {kind}")
        table = (
            _table_of_lists(template, evidence or {}, options, lengths) if is_mapping else table_of(evidence)
        )
    except ModelError as error:
        raise EvidenceError(str(error)) from None
    _common_length(lengths | {"the evidence": len(table.whole().lines)})
    shared_index({"the evidence": table.pandas_index} | {place: index for place, _, _, index in weights})
    needs_evidence = not (weights or is_mapping)
    reading = Reading(
        *match(
            template.variables, table, options, for_fit=for_fit, are_steps=True, needs_evidence=needs_evidence
        )
    )
    (cases,) = reading.faultless()
    logs = dict(cases.log_likelihoods)
    for _, variable, own, _ in weights:
        logs[variable] = logs[variable] + own if variable in logs else own
    return sequences_of(template, reading, cases._replace(log_likelihoods=logs), for_fit)


def sequences_of(template: Template, reading: Reading, cases: Cases, for_fit: bool = False) -> Sequences:
    """The cases as steps. One that has a fault observes nothing, and a row of totals or units is left out.

    A fit works out the densities of the measurements itself.
    """
    schema, index = reading.schema, reading.table.pandas_index
    states, logs, values = cases.states, cases.log_likelihoods, cases.values
    lines, ids, times = cases.lines, cases.ids, dict(cases.times)
    for level in range(0 if index is None or schema.time is not None else index.nlevels):
        own = index.get_level_values(level)
        if holds_times(own.name, own[:1], False):
            times[own.name or "the index"] = times_in(Column(None, own.to_series()), schema.notation)
    if (has_fault := cases.faults.status > 0).any():
        kept = cases.faults.are_cases()
        states, lines = np.where(has_fault, UNOBSERVED, states)[:, kept], np.asarray(lines)[kept]
        logs = {at: np.where(has_fault[:, None], 0.0, own)[kept] for at, own in logs.items()}
        values = {at: np.where(has_fault, np.nan, own)[kept] for at, own in values.items()}
        ids = ids and (ids[0], ids[1][kept])
        times = {name: [own[kept] for own in readings] for name, readings in times.items()}
    _common_length({"the table": len(lines)})

    def place(row: int) -> str:
        return reading.table.place(lines[row])

    order = by_sequence(ids, len(lines), place)
    if schema.time is not None:
        order = by_time(order, name := schema.names[schema.time], times.pop(name), place)
    require_rising(order, times, place, may_repeat=schema.time is not None)
    columns = dict(zip(schema.evidence.values(), states, strict=True))
    for at, own in () if for_fit else values.items():
        components = template.variables.components(at)
        logs = {**logs, at: log_densities(own, components.means, components.sds)}
    return group(template, columns, logs, values, *order)._replace(unused_columns=schema.unused)


def _table_of_lists(
    template: Template, given: Mapping[Name, Any], options: TableOptions, lengths: Mapping[str, int]
) -> Table:
    """A static variable's one label is repeated for each step. `lengths` are those of any other inputs."""
    if options.columns or options.ignore:
        raise EvidenceError("columns= and ignore= are for a frame; a mapping's keys must be variables")
    roles = [role for role in (options.sequence, options.time) if role is not None]
    sized = [len(role) for role in roles if is_listed(role) and isinstance(role, Sized)]
    columns, keys = {}, [role for role in roles if not is_listed(role)]
    for name, cells in given.items():
        variable = None if name in keys else template.variables.position(name)
        is_static = variable in template.static
        if is_listed(cells) and not (
            is_static and isinstance(cells, tuple) and cells in template.variables[name]
        ):
            columns[name] = listed_column(name, cells)
        elif not is_static:
            raise EvidenceError(f"{name!r} needs a list with a label or None for each step, not {cells!r}")
    lengths = {**lengths, **{repr(name): len(column.cells) for name, column in columns.items()}}
    count = _common_length(lengths or {"the ids": max(sized, default=0)})
    listed = [columns.get(name) or Column(name, [cells] * count) for name, cells in given.items()]
    index = shared_index({repr(name): index_of(cells) for name, cells in given.items()})
    return Table(list(given), lambda: [Batch(None, listed, range(count))], pandas_index=index)


def _common_length(lengths: Mapping[str, int]) -> int:
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{length:,} for {name}" for name, length in lengths.items())
        raise EvidenceError(f"the numbers of steps differ: {counts}. Write None for a gap")
    if not any(lengths.values()):
        raise EvidenceError(
            "there are no steps. For steps with no observation, give a variable a list of None"
        )
    return max(lengths.values())


def _read_weights(template: Template, given: Any, is_log: bool) -> list[tuple[str, int, Floats, Any]]:
    """For each variable's likelihoods: their name in a message, its position, their logs, and their index."""
    kind = "log-likelihood" if is_log else "likelihood"
    if not isinstance(given, Mapping | None):
        raise ModelError(f"the {kind}s must be a mapping from a name to a (steps, labels) array")
    found = []
    for name, rows in (given or {}).items():
        variable, place, index = template.variables.position(name), f"the {kind}s of {name!r}", index_of(rows)
        labels = template.variables.labels[template.variables.discrete(variable)].values
        if hasattr(rows, "columns"):
            if not (
                order := label_order(template.variables, variable, [each for each, _ in columns_of(rows)])
            ):
                raise ModelError(f"{place} need a column for each of {listing(labels)}, or a plain array")
            rows = np.asarray(rows)[:, order]
        weights = checked_table(rows, is_log, place, copy=False)
        if weights.shape[1:] != (len(labels),):
            raise ModelError(f"{place} need the shape (steps, {len(labels)}), not {weights.shape}")
        with np.errstate(divide="ignore"):
            found.append((place, variable, weights if is_log else np.log(weights), index))
    return found
