"""Which states a model allows, so that a table from a file may leave the others undefined."""

import numpy as np

from sepset.inference.posterior import infer
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of
from sepset.model.factor import Factor, GateFactor
from sepset.model.model import Model, gates_of, outline_of, substituted
from sepset.model.tables import Tables
from sepset.model.undefined import PartialFactor
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags, starts_of


def can_arise(model: Model, names: tuple[Name, ...]) -> Flags:
    """For each joint state of some variables, whether its probability is above zero."""
    variables, tables = outline_of(model)
    zeros = np.where(np.repeat(tables.is_log, tables.sizes), -np.inf, 0)
    rules_out = np.logical_or.reduceat(tables.values == zeros, starts_of(tables.sizes)[:-1])
    rules_out[list(gates_of(model))] = True
    # The other tables allow every state, and would only make the query wider.
    is_kept = rules_out & ancestors(tables, variables.positions(names, "parents"))[children_of(tables)]
    rules = substituted(model, np.flatnonzero(~is_kept).tolist(), variables, Tables.pack([], [], []))
    return np.asarray(infer(rules).joint(list(names)).log_values > -np.inf)


def with_undefined_rows(factor: Factor) -> Factor:
    """A conditional table as other programs mean it: a row of zeros is for states that cannot occur."""
    is_table = not (factor.is_blank or factor.is_log or isinstance(factor, GateFactor))
    if is_table and len(factor.scope) > 1 and not factor.values.any(axis=-1).all():
        return PartialFactor(factor, can_arise)
    return factor
