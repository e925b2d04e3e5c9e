"""The counts of a fitted Bayesian network in sepset's JSON: a table for each child that has some."""

import warnings
from typing import Any

import numpy as np

from sepset.formats.models.json_values import value_of
from sepset.model.bayesian import children_of
from sepset.model.model import Model, blanks_of, counts_of, gates_of, outline_of
from sepset.model.tables import table_shape
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError


def count_tables(model: Model) -> dict[Name, Any]:
    """Each child's counts as nested lists, with None for an entry that was given as zero."""
    variables, tables = outline_of(model)
    written = {}
    for number, counts in sorted(counts_of(model).items()):
        cells, scope = np.where(np.isnan(counts), np.array(None), counts), tables.scope(number)
        written[variables.names[scope[-1]]] = cells.reshape(table_shape(variables, scope)).tolist()
    return written


def read_counts(model: Model, given: Any) -> dict[int, Floats]:
    """Each factor's counts. Counts that no longer match their table are dropped with a warning."""
    (variables, tables), blanks = outline_of(model), blanks_of(model)
    if not model.is_bayesian:
        raise ModelError('only a Bayesian network has "counts"')
    table_of, found = np.argsort(children_of(tables)).tolist(), {}
    for name, cells in given.items() if isinstance(given, dict) else given:
        number = table_of[variables.position(name := value_of(name))]
        counts = np.array(cells, np.float64)
        if (counts < 0).any() or np.isinf(counts).any():
            raise ModelError(f"the counts of {name!r} must be finite, and at least 0")
        is_table = number not in blanks and number not in gates_of(model)
        if is_table and _agree(counts, model.factors[number].values):
            found[number] = counts.ravel()
        else:
            warnings.warn(f"the counts of {name!r} do not give its table, and are left out", stacklevel=1)
    return found


def _agree(counts: Floats, table: Floats) -> bool:
    if counts.shape != table.shape:
        return False
    counts = np.nan_to_num(counts)
    totals = counts.sum(axis=-1, keepdims=True)
    return bool((abs(table * totals - counts) <= 1e-9 * totals).all())
