"""The counts of a fitted Bayesian network in sepset's JSON: a table for each child that has some."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sepset.formats.models.json_values import value_of
from sepset.model.bayesian import children_of
from sepset.model.fit_report import CaseCounts
from sepset.model.model import Model, blanks_of, case_counts_of, counts_of, gates_of, outline_of, with_counts
from sepset.model.tables import table_shape
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError

KEYS = ("counts", "case_counts", "auto_prior", "tied")


def count_sections(model: Model) -> dict[str, Any]:
    """What a file has under the `KEYS`. Counts are nested lists, with None for an entry given as zero."""
    variables, tables = outline_of(model)

    def by_child(arrays: Mapping[int, Floats]) -> dict[Name, Any]:
        written = {}
        for number, counts in sorted(arrays.items()):
            cells, scope = np.where(np.isnan(counts), np.array(None), counts), tables.scope(number)
            written[variables.names[scope[-1]]] = cells.reshape(table_shape(variables, scope)).tolist()
        return written

    cases = case_counts_of(model)
    automatic = variables.named(tables.scope(number)[-1] for number in sorted(cases) if cases[number].is_auto)
    groups = defaultdict(list)
    for number, counts in sorted(counts_of(model).items()):
        groups[id(counts)].append(variables.names[tables.scope(number)[-1]])
    tied = [names for names in groups.values() if len(names) > 1]
    of_cases = {at: own.counts for at, own in cases.items()}
    sections = by_child(counts_of(model)), by_child(of_cases), automatic, tied
    return {key: section for key, section in zip(KEYS, sections, strict=True) if section}


def read_counts(model: Model, document: Mapping[str, Any]) -> None:
    """Give a model its counts. Those that no longer match their table are dropped with a warning."""
    (variables, tables), blanks = outline_of(model), blanks_of(model)
    if not model.is_bayesian:
        raise ModelError('only a Bayesian network has "counts"')
    table_of = np.argsort(children_of(tables)).tolist()

    def by_factor(given: Any) -> Iterator[tuple[int, Name, Floats]]:
        for name, cells in given.items() if isinstance(given, dict) else given:
            number, counts = table_of[variables.position(name := value_of(name))], np.array(cells, np.float64)
            if (counts < 0).any() or np.isinf(counts).any():
                raise ModelError(f"the counts of {name!r} must be finite, and at least 0")
            yield number, name, counts

    found, of_cases = {}, {}
    automatic = variables.positions(value_of(document.get("auto_prior", [])), '"auto_prior"')
    for number, name, counts in by_factor(document["counts"]):
        is_table = number not in blanks and number not in gates_of(model)
        if is_table and _agree(counts, model.factors[number].values):
            found[number] = counts.ravel()
        else:
            warnings.warn(f"the counts of {name!r} do not give its table, and are left out", stacklevel=1)
    for number, name, counts in by_factor(document.get("case_counts", {})):
        if number in found:
            if counts.shape != model.factors[number].values.shape or np.isnan(counts).any():
                raise ModelError(f'the "case_counts" of {name!r} must be numbers, in the shape of its table')
            of_cases[number] = CaseCounts(counts.ravel(), variables.position(name) in automatic)
    for names in value_of(document.get("tied", [])):
        first, *rest = (table_of[at] for at in variables.positions(names, '"tied"'))
        for number in found.keys() & rest if first in found else ():
            if np.array_equal(found[number], found[first], equal_nan=True):
                found[number] = found[first]
    with_counts(model, found, of_cases)


def _agree(counts: Floats, table: Floats) -> bool:
    if counts.shape != table.shape:
        return False
    counts = np.nan_to_num(counts)
    totals = counts.sum(axis=-1, keepdims=True)
    return bool((abs(table * totals - counts) <= 1e-9 * totals).all())
