"""Which states a model allows, so that a table from a file may leave the others undefined."""

import numpy as np

from sepset.inference.posterior import infer
from sepset.model.factor import Factor, GateFactor
from sepset.model.model import Model, as_structure
from sepset.model.undefined import PartialFactor
from sepset.model.variables import Name
from sepset.runtime.arrays import Flags


def can_arise(model: Model, names: tuple[Name, ...]) -> Flags:
    """For each joint state of some variables, whether its probability is above zero."""
    return np.asarray(infer(as_structure(model)).joint(list(names)).log_values > -np.inf)


def with_undefined_rows(factor: Factor) -> Factor:
    """A conditional table as other programs mean it: a row of zeros is for states that cannot occur."""
    is_table = not (factor.is_blank or factor.is_log or isinstance(factor, GateFactor))
    if is_table and len(factor.scope) > 1 and not factor.values.any(axis=-1).all():
        return PartialFactor(factor, can_arise)
    return factor
